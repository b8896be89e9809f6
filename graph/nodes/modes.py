"""The times of torch.compile's modes at one shape. The max-autotune modes are the slow ones to compile."""

from concurrent.futures import wait
from typing import cast

from kernelopt.graph.context import Context
from kernelopt.graph.state import State
from kernelopt.memory.baselines import recall_baseline, remember_baseline
from kernelopt.records.base import digest
from kernelopt.records.generation import COMPILED_GENERATE
from kernelopt.records.result import RECOMPILES
from kernelopt.records.subject import Subject
from kernelopt.runtime.calls import torch_version
from kernelopt.tools.baselines import DEFAULT, EAGER, FREEZING, STANDARDS, modes_for, remedy_in
from kernelopt.tools.worker import JobFailed
from kernelopt.verification.speed.baseline_check import Examined, faults, findings, latencies
from kernelopt.verification.speed.contenders import CLOSE


def standard_in(state: State) -> str:
    return state.get("standard", DEFAULT)


def modes_at(subject: Subject, slow: bool, weights: bool = True) -> list[str]:
    """A step is hundreds of launches on inputs that stay put, so there a CUDA graph only ever gains."""
    beaten = DEFAULT + FREEZING if subject.is_step and subject.device == "cuda" else None
    return [mode for mode in modes_for(subject.device, slow, weights) if mode != beaten]


def missing_modes(state: State, context: Context, slow: bool = True) -> list[str]:
    """Those of the run's baselines that have neither a time nor a failure yet."""
    failed = state["failed_modes"]
    # Every mode has the same guards.
    if RECOMPILES in map(failed.get, STANDARDS):
        return []
    slow = slow and context.settings.max_autotune
    every = modes_at(context.subject, slow, state["capture"].has_weights)
    return [mode for mode in every if mode not in (DEFAULT, *state["baselines_ms"], *failed)]


def with_quick_modes(state: State, context: Context) -> State:
    if "standard" not in state:
        times = {EAGER: state["capture"].eager_ms, DEFAULT: state["candidates"][0].latency_ms}
        state = cast(State, state | {"baselines_ms": times, "failed_modes": {}})
    state = _with_modes(state, context, missing_modes(state, context, slow=False))
    # Gate 4 would compile it a second time.
    context.wait_for(COMPILED_GENERATE)
    return state


def with_slow_modes(state: State, context: Context) -> State:
    """Only times are remembered. A failure or a wrong result may be due to the machine or the weights."""
    memory, missing = context.memory, missing_modes(state, context)
    if not (memory and missing):
        return _with_modes(state, context, missing)
    standard_ms, recalled = state["baselines_ms"][standard_in(state)], {}
    # A workload's best mode is that of a sum, to which the time of every call adds.
    is_summed = context.subject.call is not None and len(context.subjects) > 1
    for mode in [] if is_summed else missing:
        if found := recall_baseline(memory.path, _key(state, context, mode)):
            ms, standard_then_ms = found
            if ms * min(1.0, standard_ms / standard_then_ms) > CLOSE * _best_ms(state):
                recalled[mode] = ms
    state = _with_modes(state, context, [mode for mode in missing if mode not in recalled])
    for mode in state["baselines_ms"].keys() & missing:
        remember_baseline(memory.path, _key(state, context, mode), state["baselines_ms"][mode], standard_ms)
    notes = [f"The time of {mode} is an earlier run's. It is too slow to be the best." for mode in recalled]
    update = {"baselines_ms": state["baselines_ms"] | recalled, "notes": [*state["notes"], *notes]}
    return cast(State, state | update)


def _best_ms(state: State) -> float:
    """No less than the best mode's time in the result, which is gate 4's wherever that has one."""
    speed = state["verdicts"][-1].speed if state["verdicts"] else None
    paired = speed.latency_ms if speed else {}
    times = [max(ms, paired.get(mode, ms)) for mode, ms in state["baselines_ms"].items() if mode != EAGER]
    return min(times, default=float("inf"))


def _key(state: State, context: Context, mode: str) -> str:
    """The graphs hold the model's code, and the capture its TF32 flags, card and versions."""
    capture, subject = state["capture"], context.subject
    return digest(
        mode,
        [state["signature"].model.structure, str(state["signature"].call), subject.entry, subject.precision],
        [graph.listing() for graph in capture.graphs],
        [capture.matmul_tf32, capture.cudnn_tf32],
        [state["signature"].card, capture.machine.versions, torch_version()],
    )


def _with_modes(state: State, context: Context, modes: list[str]) -> State:
    failed, notes = dict(state["failed_modes"]), list(state["notes"])
    examined: dict[str, Examined] = {}

    def examine(modes: list[str]) -> None:
        jobs = {mode: context.baseline(mode) for mode in modes}
        while left := [mode for mode in modes if not jobs[mode].done()]:
            context.bar(f"Compiling and timing {', '.join(left)}", len(modes) - len(left), len(modes))
            wait(jobs.values(), timeout=0.5)
        context.bar("", len(modes), len(modes))
        for mode, job in jobs.items():
            try:
                examined[mode] = job.result()
            except JobFailed as failure:
                failed[mode] = failure.cause
                notes.append(
                    f"torch.compile's {mode} mode failed ({failure.cause}), so it is no baseline: "
                    f"{failure.message[:200]}"
                )

    if modes:
        context.say(f"Timing torch.compile's other modes: {', '.join(modes)}")
    examine(modes)
    # Users could give the other modes the options that mend the default, so the result must beat those too.
    if remedy := remedy_in(standard_in(state)):
        examine([mode + remedy for mode in faults(examined)])
    update = {
        "baselines_ms": state["baselines_ms"] | latencies(examined),
        "failed_modes": failed | faults(examined),
        "notes": [*notes, *findings(examined)],
    }
    return cast(State, state | update)
