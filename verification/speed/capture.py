"""Gate 4 inside a fresh worker: builds the submission and its rivals, and times them side by side."""

import gc
import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from torch import nn

from kernelopt.errors import UncoveredCallError
from kernelopt.records.base import Record
from kernelopt.records.gates import Submission
from kernelopt.runtime.bundle import read_bundle
from kernelopt.runtime.loader import applied, load
from kernelopt.tools.baselines import DEFAULT, EAGER, Recompiles, baseline, warm_up, with_room
from kernelopt.tools.device import gpu_lock, timer
from kernelopt.tools.device.peak_memory import held_bytes, peak_bytes
from kernelopt.tools.workload import Built, build, running
from kernelopt.verification.cases.trials import Evidence
from kernelopt.verification.harness.candidate import loaded
from kernelopt.verification.harness.tamper import Seal
from kernelopt.verification.speed import late_check
from kernelopt.verification.speed.result_cache import cached_ms
from kernelopt.verification.speed.rule import OPTIMIZED
from kernelopt.verification.speed.timed_calls import CompileWatch, Inputs, in_turn, input_sets, timed_calls

# For each side's calls back to back.
_BURSTS_S = 0.15


class Captured(Record):
    samples: list[timer.Sample] = []
    # By label: milliseconds per call in each round of calls back to back, and the peak of GPU memory.
    bursts: dict[str, list[float]] = {}
    peak_bytes: dict[str, int] = {}
    # What each call of the submission saved by meeting values that it had seen.
    cached_ms: float = 0.0
    # Ids of the bundle's patches that did not run.
    idle_patches: list[str] = []
    # What candidate code replaced in this process.
    tampered: list[str] = []
    # Why a label could not be timed, by label.
    untimed: dict[str, str] = {}
    # The labels that kept Dynamo compiling, so that their times mean nothing.
    recompiled: list[str] = []
    triton_share: float | None = None
    evidence: Evidence | None = None


def _idle_patches(submission: Submission, model: Any) -> list[str]:
    if submission.bundle is None:
        return []
    bundle = read_bundle(submission.bundle)
    listed = filter(None, [*bundle.manifest.covers, bundle.manifest.between])
    covers = [coverage for coverage in listed if coverage.subject == submission.subject]
    expected = covers[0].patches if covers else [patch.id for patch in bundle.patches]
    return sorted(set(expected) - applied(model))


def _triton_share(built: Built, model: Any) -> float | None:
    """The share of device time in Triton kernels, which shows up a decoy beside a torch fallback."""
    kernels = built.kernel_times(model, "cuda", calls=1)
    names: set[str] = set()
    if triton := sys.modules.get("triton"):
        names = {item.__name__ for item in gc.get_objects() if issubclass(type(item), triton.JITFunction)}
    total = sum(kernel.duration_us for kernel in kernels)
    own = sum(k.duration_us for k in kernels if k.name in names or k.name.startswith("triton_"))
    return own / total if total else None


class _Sides:
    """The calls to be timed, each warmed up when it is entered."""

    def __init__(self, built: Built, device: str, weighed: bool) -> None:
        self._built, self._weighed = built, weighed and device == "cuda"
        self._model_bytes = held_bytes() if self._weighed else 0
        given = built.args, built.kwargs
        self._sets: Sequence[Inputs] = [given] if built.rewind else input_sets(*given, device)
        self.calls: dict[str, timer.Call] = {}
        self.peak_bytes: dict[str, int] = {}

    def enter(self, label: str, model: Callable[..., Any]) -> None:
        built, call = self._built, in_turn(model, self._sets)
        others_bytes = held_bytes() - self._model_bytes if self._weighed else 0
        if label == EAGER:
            built.call(model)
        else:
            warm_up(call, built.rewind)
        if self._weighed:
            if built.rewind:
                built.rewind()
            self.peak_bytes[label] = peak_bytes(call) - others_bytes
        self.calls[label] = call


def _enter_others(
    sides: _Sides, submission: Submission, built: Built, labels: Sequence[str], standard: str
) -> dict[str, str]:
    """Returns why each of those that it left out can't be timed."""
    untimed = {}
    # Baselines first: they are compiled before any candidate code is in the process.
    for label in sorted(labels, key=lambda label: label in submission.rivals):
        try:
            rival = submission.rivals.get(label)
            sides.enter(
                label, load(built.model, rival, strict=True) if rival else baseline(built.model, label)
            )
        except Exception as error:
            if label == standard or gpu_lock.is_full(error):
                raise
            untimed[label] = f"{type(error).__name__}: {error!s:.200}"
    return untimed


def capture(
    submission: Submission,
    labels: list[str],
    folder: Path | None,
    standard: str = DEFAULT,
    full: bool = False,
    seconds: float | None = None,
) -> Captured:
    """A job. With a folder, it also leaves outputs there that were computed after the timing.

    `full` adds what is reported and decides nothing: calls back to back, and peak memory. Each side is timed
    for `seconds`.
    """
    device = submission.subject.device
    with running(submission.subject), with_room():
        built = build(submission.subject)
        # Weighing frees cuBLAS's workspaces, which a `ModelNew`'s own CUDA graph may still use.
        sides = _Sides(built, device, weighed=full and submission.bundle is not None)
        seal, start = Seal(), late_check.Start(built.model)
        try:
            untimed = _enter_others(sides, submission, built, labels, standard)
        except Recompiles:
            return Captured(recompiled=[standard])
        with loaded(submission, built) as model:
            if submission.candidate_file and isinstance(model, nn.Module):
                start.add_twin(model)
            try:
                sides.enter(OPTIMIZED, model)
            except Recompiles:
                return Captured(recompiled=[OPTIMIZED])
            except UncoveredCallError:
                if idle := _idle_patches(submission, model):
                    return Captured(idle_patches=idle)
                raise
            # Checked on both sides of the timing, in case a change undoes itself.
            if tampered := seal.broken():
                return Captured(tampered=tampered)
            watch = CompileWatch()
            # One turn for both, since each turn first waits for all other work on the card.
            with gpu_lock.exclusive():
                samples = timed_calls(sides.calls, device, watch, built.rewind, seconds)
                # A model that compiles a part of itself is still what its users run.
                recompiled = sorted(watch.compiled() - {EAGER})
                if built.rewind or not full:
                    bursts = {}
                elif device == "cuda":
                    bursts = timer.back_to_back(sides.calls, device, budget_s=_BURSTS_S * len(sides.calls))
                else:
                    # A call on the CPU has ended when it returns, so there is nothing else to time.
                    bursts = {
                        label: [one.ms for one in samples if one.label == label] for label in sides.calls
                    }
            original = baseline(built.model, standard)
            return Captured(
                samples=samples,
                bursts=bursts,
                peak_bytes=sides.peak_bytes,
                cached_ms=cached_ms(model, original, built, device, seconds) if folder else 0.0,
                idle_patches=_idle_patches(submission, model),
                untimed=untimed,
                recompiled=recompiled,
                triton_share=_triton_share(built, model) if folder and device == "cuda" else None,
                evidence=late_check.collect(submission, built, model, start, folder) if folder else None,
                tampered=seal.broken(),
            )
