"""Gate 4 on `generate()` inside a fresh worker: the bundle's, transformers' own, and a compiled step."""

import functools
import random
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

import torch

from kernelopt.compat.dynamo import frame_counter
from kernelopt.compat.transformers import cache_keyword
from kernelopt.errors import PatchError
from kernelopt.records.base import Record
from kernelopt.records.gates import Submission
from kernelopt.records.generation import COMPILED_GENERATE, EAGER_GENERATE
from kernelopt.records.subject import Subject
from kernelopt.runtime.generation.state import State
from kernelopt.runtime.generation.step import Step
from kernelopt.runtime.loader import load
from kernelopt.tools.baselines import EAGER, baseline, warm_up, with_room
from kernelopt.tools.device import gpu_lock, timer
from kernelopt.tools.device.frames import with_frame_room
from kernelopt.tools.worker import mark
from kernelopt.tools.workload import running
from kernelopt.tools.workload.buckets import timed_request
from kernelopt.tools.workload.builder import build_root, generator_in, stepped
from kernelopt.tools.workload.modes import seeded
from kernelopt.verification.generation.floor import floor_bytes
from kernelopt.verification.generation.scripts import request
from kernelopt.verification.harness.tamper import Seal
from kernelopt.verification.speed.rule import OPTIMIZED
from kernelopt.verification.speed.timed_calls import CompileWatch

STEP = "step"
# Eager steps are slow, and all other workers stop while they are timed.
_EAGER_TOKENS = {"cuda": 8, "cpu": 16}
STATIC = {"cache_implementation": "static"}


def first_of(label: str) -> str:
    """The label of the same request for one token."""
    return f"{label}, first token"


def static_generate(model: Any, arguments: Mapping[str, Any]) -> Callable[..., Any]:
    """transformers' `generate` on a static cache, which it compiles.

    A decoder keeps the first request's cache. A new one may lie elsewhere, and the timed call would then
    record CUDA graphs again: with a sliding window, one for each token.
    """
    if model.config.is_encoder_decoder:
        return functools.partial(model.generate, **arguments, **STATIC)
    cache = model.generate(**arguments, **STATIC, return_dict_in_generate=True).past_key_values

    def generate(**changes: Any) -> Any:
        cache.reset()
        return model.generate(**{**arguments, **changes, cache_keyword(model): cache})

    return generate


class Paces(Record):
    samples: list[timer.Sample]
    prompt_tokens: int
    # By label: the tokens that a call makes after the first, and the GPU memory that it takes.
    steps: dict[str, int]
    peak_bytes: dict[str, int]
    skipped: dict[str, str]
    floor_bytes: float


@dataclass
class Contest:
    """Ways to generate, each warmed up when it is entered."""

    model: Any
    calls: dict[str, timer.Call] = field(default_factory=dict)
    steps: dict[str, int] = field(default_factory=dict)
    peak_bytes: dict[str, int] = field(default_factory=dict)
    skipped: dict[str, str] = field(default_factory=dict)

    def enter(self, label: str, model: Any, arguments: Mapping[str, Any], compiles: bool = False) -> None:
        on_gpu, frames = model.device.type == "cuda", frame_counter()
        held, before = torch.cuda.memory_allocated() if on_gpu else 0, frames()
        whole = (
            static_generate(model, arguments) if compiles else functools.partial(model.generate, **arguments)
        )
        warm_up(whole)
        if compiles and frames() == before:
            self.skipped[label] = (
                f"transformers doesn't compile this model's generate() on {model.device.type}"
            )
            return
        if on_gpu:
            torch.cuda.reset_peak_memory_stats()
            whole()
            weights = sum(each.nbytes for each in [*self.model.parameters(), *self.model.buffers()])
            self.peak_bytes[label] = weights + torch.cuda.max_memory_allocated() - held
        first = functools.partial(whole, max_new_tokens=1)
        warm_up(first)
        self.calls |= {label: whole, first_of(label): first}
        self.steps[label] = arguments["max_new_tokens"] - 1

    def enter_step(self, label: str, step: Step, state: State, mode: str, steps: int) -> None:
        """Back to back, with no loop around them that waits."""
        compiled, slot = baseline(step, mode), int(state.slot)

        def run() -> None:
            state.slot.fill_(slot)
            state.positions.fill_(slot)
            for _ in range(steps):
                compiled(state)

        warm_up(run)
        self.calls[label], self.steps[label] = run, steps

    def attempt(self, enter: Callable[..., None], label: str, *args: Any) -> None:
        try:
            enter(label, *args)
        except Exception as error:
            # The model's own code runs here, under a compiler.
            if gpu_lock.is_full(error):
                raise
            self.skipped[label] = f"{type(error).__name__}: {' '.join(str(error).split()):.200}"

    @with_frame_room
    def timed(self) -> list[timer.Sample]:
        """These calls are long, so they need no untimed ones between them."""
        device, samples, watch = self.model.device.type, [], CompileWatch()
        with gpu_lock.exclusive():
            for _ in range(timer.MIN_ROUNDS):
                # One hush would end before all rounds have.
                with timer.alone(hush=device == "cuda"):
                    for label in random.sample(list(self.calls), len(self.calls)):
                        watch(label)
                        mark()
                        ms = timer.mean_ms(self.calls[label], timer.synchronizer(device))
                        mark()
                        samples.append(timer.Sample(label=label, ms=ms, calls=1, total_ms=ms))
        self.skipped |= dict.fromkeys(watch.compiled() & self.steps.keys(), "it recompiles while it is timed")
        return samples


def timed_arguments(model: Any, subject: Subject) -> dict[str, Any]:
    timed = timed_request(subject)
    return request(model, subject.sizes["batch"], timed.prompt, timed.steps + 1)


def compile_generate(subject: Subject) -> None:
    """A job that leaves transformers' compiled `generate` in the caches, where gate 4 finds it."""
    with running(subject), with_room():
        model = generator_in(build_root(subject), subject)
        model.generate(**timed_arguments(model, subject), **STATIC)


def time_generation(submission: Submission, mode: str) -> Paces:
    """A job. `mode` is the one in which the step is compiled."""
    subject = submission.subject
    assert submission.bundle
    with running(subject), with_room():
        (prompt, slot, steps, fitted), root = timed_request(subject), build_root(subject)
        built, model = stepped(root, fitted), generator_in(root, subject)
        (state,), step, contest = built.args, built.model, Contest(model)
        assert isinstance(step, Step)
        with seeded(submission.seed, subject.device):
            arguments = timed_arguments(model, subject)
        floor = floor_bytes(step, state, slot + steps // 2, prompt)
        state.slot.fill_(slot)
        seal = Seal()
        # Baselines first: they are compiled before any candidate code is in the process.
        few = min(steps, _EAGER_TOKENS[subject.device])
        contest.enter(EAGER_GENERATE, model, arguments | {"max_new_tokens": few + 1})
        if mode == EAGER:
            contest.skipped = dict.fromkeys(
                (COMPILED_GENERATE, STEP), "torch.compile is no baseline for this model"
            )
        else:
            contest.attempt(contest.enter, COMPILED_GENERATE, model, arguments, True)
            contest.attempt(contest.enter_step, STEP, step, state, mode, steps)
        contest.enter(OPTIMIZED, generator_in(load(root, submission.bundle), subject), arguments)
        samples = contest.timed()
        if broken := seal.broken():
            raise PatchError(f"it tampered with the timing: it changed {', '.join(broken)}")
    return Paces(
        samples=samples,
        prompt_tokens=prompt,
        steps=contest.steps,
        peak_bytes=contest.peak_bytes,
        skipped=contest.skipped,
        floor_bytes=floor,
    )
