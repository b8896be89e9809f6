"""Gate 4 on `generate()`: a token must come faster than from transformers' own, compiled where it can be."""

import statistics
from collections.abc import Mapping, Sequence

from kernelopt.records.gates import GateResult, Submission
from kernelopt.records.generation import COMPILED_GENERATE, EAGER_GENERATE, Generation, Pace
from kernelopt.records.subject import Machine
from kernelopt.tools.baselines import timeout_for
from kernelopt.tools.device.intervals import median_bounds
from kernelopt.tools.worker import JobFailed, current_pool
from kernelopt.verification.gates import crashed
from kernelopt.verification.generation.paces import STEP, Paces, first_of, time_generation
from kernelopt.verification.speed.rule import OPTIMIZED, cross_checked


def token_times(ms: Mapping[str, Sequence[float]], label: str, steps: int) -> list[float]:
    """For each round. Noise only adds time, so the prompt's is taken to be its least."""
    first = min(ms.get(first_of(label), [0.0]))
    return [(whole - first if whole > first else whole) / steps for whole in ms[label]]


def token_time(ms: Mapping[str, Sequence[float]], label: str, steps: int) -> float:
    """In the fastest round. In any other, the tokens would also be charged with the prompt's noise."""
    return min(token_times(ms, label, steps))


def verdict_on(
    paces: Paces,
    ms: Mapping[str, Sequence[float]],
    sizes: Mapping[str, int],
    mode: str,
    machine: Machine,
    bar: float,
) -> tuple[GateResult, Generation | None]:
    if OPTIMIZED in paces.skipped:
        return GateResult.of(4, "failed", f"generate() is not steady: {paces.skipped[OPTIMIZED]}"), None
    times = {
        label: token_times(ms, label, steps)
        for label, steps in paces.steps.items()
        if label not in paces.skipped
    }
    floor_ms = machine.bandwidth_gb_s and paces.floor_bytes / machine.bandwidth_gb_s / 1e6
    rivals = [label for label in (EAGER_GENERATE, COMPILED_GENERATE) if label in times]
    token_ms = {label: token_time(ms, label, paces.steps[label]) for label in times}
    optimized, *others = (
        Pace(
            first_token_ms=statistics.median(ms[first_of(label)]),
            token_ms=token_ms[label],
            tokens_per_s=1e3 * sizes["batch"] / token_ms[label],
            floor_share=floor_ms and floor_ms / token_ms[label],
            peak_bytes=paces.peak_bytes.get(label),
        )
        for label in [OPTIMIZED, *rivals]
    )
    lows = {
        label: median_bounds(
            [other / own for other, own in zip(times[label], times[OPTIMIZED], strict=True)]
        ).low
        for label in rivals
    }
    hardest = min(lows, key=lows.__getitem__)
    generation = Generation(
        batch=sizes["batch"],
        context=sizes["context"],
        prompt_tokens=paces.prompt_tokens,
        new_tokens=paces.steps[OPTIMIZED] + 1,
        optimized=optimized,
        baselines=dict(zip(rivals, others, strict=True)),
        skipped={"compiled step" if label == STEP else label: why for label, why in paces.skipped.items()},
        best_mode=mode if STEP in times else None,
        best_step_ms=token_ms.get(STEP),
        floor_ms=floor_ms,
        speedup_low=lows[hardest],
    )
    clears = lows[hardest] >= bar
    reason = (
        f"in generate(), {generation.comparison}; the lower 95% bound over transformers' {hardest}, "
        f"{lows[hardest]:.3f}×, {'clears' if clears else 'is below'} {bar:g}×"
    )
    notes = [f"The baseline `{label}` was skipped: {why}." for label, why in generation.skipped.items()]
    figures = {"token_ms": optimized.token_ms, "generation_speedup_low": lows[hardest]}
    return GateResult.of(
        4, "passed" if clears else "failed", reason, figures=figures, notes=notes
    ), generation


def gate_generation(
    submission: Submission, mode: str, machine: Machine, bar: float
) -> tuple[GateResult, Generation | None]:
    """`mode` is the fastest in which torch.compile runs the step."""
    pool, marks = current_pool(), list[float]()
    # It compiles the step three times.
    timeout_s = timeout_for(mode, 2 * pool.settings.timeout_s)
    try:
        paces = pool.call(
            time_generation, submission, mode, fresh=True, marks=marks, timeout_s=timeout_s, peaks=3
        )
    except JobFailed as failure:
        return crashed(4, failure, "the timing of generate()"), None
    return verdict_on(
        paces, cross_checked(paces.samples, marks).ms, submission.subject.sizes, mode, machine, bar
    )
