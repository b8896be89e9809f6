"""A job: one of torch.compile's modes goes through a check's trials, and is then timed."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from kernelopt.records.base import Record
from kernelopt.records.subject import Subject
from kernelopt.tools.baselines import EAGER, Recompiles, baseline, replays, steady_ms, with_room
from kernelopt.tools.device import gpu_lock
from kernelopt.tools.workload import Built, build, running
from kernelopt.tools.workload.passes import rewind_for
from kernelopt.verification.cases import weights
from kernelopt.verification.cases.model_problem import ModelProblem
from kernelopt.verification.cases.trials import Evidence
from kernelopt.verification.harness.checks import Check
from kernelopt.verification.harness.runner import Session


class BaselineRun(Record):
    evidence: Evidence = Evidence()
    latency_ms: float | None = None
    # Why there is no latency.
    recompiles: str | None = None


class _ReplayedProblem(ModelProblem):
    """The CUDA graph modes are allowed to overwrite their last outputs."""

    def observe(self, call: Callable[[], Any], seed: int) -> dict[str, Tensor]:
        return {name: tensor.clone() for name, tensor in super().observe(call, seed).items()}


def _draws(op: str) -> bool:
    """Attention has the tag whatever its dropout, and Inductor leaves its random numbers to it."""
    packet = getattr(torch.ops.aten, op, None)
    tags = [tag for name in packet.overloads() for tag in getattr(packet, name).tags] if packet else []
    return torch.Tag.nondeterministic_seeded in tags and "attention" not in op


def _tried(check: Check, mode: str, built: Built, usual: Callable[..., Any]) -> Evidence:
    """The outputs in the trials. `usual` is the mode as users call it."""
    problem = (_ReplayedProblem if replays(mode) else ModelProblem)(check.subject, built, check.survey)
    # Inductor's own random numbers are as good as eager's, but can't be compared with them.
    seeded = problem.is_random or any(map(_draws, check.survey.ops))
    # With its counters put back before each trial, a mode that recompiles would take itself for settled.
    call = baseline(built.model, mode, seeded=seeded) if seeded or check.survey.attributes else usual
    session = Session(problem, lambda: problem.call(call), Path(check.folder), guarded=False)
    session.run(check.trials)
    if built.rewind:
        built.rewind()
    return Evidence(observations=session.observations)


def eager_evidence(check: Check) -> Evidence:
    with running(check.subject):
        built = build(check.subject)
        return _tried(check, EAGER, built, built.model)


def run_baseline(subject: Subject, mode: str, check: Check | None) -> BaselineRun:
    """One compile serves both. It leaves the mode in the compile caches."""
    with running(subject), with_room():
        built, evidence = build(check.subject if check else subject), Evidence()
        model, rewind = built.model, built.rewind
        call = baseline(model, mode)
        if check and not subject.is_step:
            evidence = _tried(check, mode, built, call)
            # The trials left other weights and inputs, and a time may depend on their values.
            built = build(subject)
            with gpu_lock.shared():
                weights.restore(model, weights.state_of(built.model))
            # That one's rewind is for another model's state.
            rewind = built.rewind and rewind_for(model, built.args, built.kwargs, subject.call is not None)
        args, kwargs, step = built.args, built.kwargs, built if subject.is_step else None
        del built
        try:
            latency_ms = steady_ms(lambda: call(*args, **kwargs), subject.device, rewind)
        except Recompiles as error:
            return BaselineRun(evidence=evidence, recompiles=str(error))
        if step and replays(mode):
            # As gate 4 times the best of these. Alone, their guards would hide which that is.
            latency_ms = step.step_ms(lambda: call(*args, **kwargs), subject.device)
        if check and step:
            # Afterwards, since a language model may not fit twice.
            if rewind:
                rewind()
            evidence = _tried(check, mode, step, call)
        return BaselineRun(evidence=evidence, latency_ms=latency_ms)
