"""Gate 4: the whole model, through the call that users make, is faster than the standard.

The standard is default torch.compile, or where that is wrong or keeps recompiling, what stands in for it.
"""

import math
import statistics
import tempfile
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

from kernelopt.configs.settings import GateSettings
from kernelopt.records.gates import GateResult, Speed, Submission
from kernelopt.tools.baselines import DEFAULT, EAGER, replays, title
from kernelopt.tools.device.intervals import Bounds
from kernelopt.tools.worker import JobFailed, Pool, current_pool
from kernelopt.tools.worker.ledger import capacity_bytes
from kernelopt.verification.speed import late_check
from kernelopt.verification.speed.capture import Captured, capture
from kernelopt.verification.speed.rule import (
    OPTIMIZED,
    ClockMismatch,
    Timed,
    bounded_speedup,
    cross_checked,
)
from kernelopt.verification.speed.timed_calls import SECONDS_PER_LABEL

# Each holds its own workspace, and a CUDA graph its own copy of the inputs.
RIVALS_PER_CAPTURE = 4
DECOY_SHARE = 0.1
# A figure of the gate, set when the standard recompiled while it was timed.
RECOMPILED = "standard_recompiled"


class PerformanceOutcome(NamedTuple):
    gate: GateResult
    speed: Speed | None


class _Rejected(Exception):
    def __init__(self, reason: str, guilty: Sequence[str] = ()) -> None:
        super().__init__(reason)
        self.guilty = list(guilty)


class _Unsteady(_Rejected):
    def __init__(self, standard: str) -> None:
        super().__init__(f"{title(standard)} recompiles while it is timed, so it is no baseline")


@dataclass
class _Captures:
    """Runs captures of one submission, each in a fresh worker."""

    pool: Pool
    submission: Submission
    notes: list[str]
    standard: str = DEFAULT

    def one(self, labels: list[str], folder: Path | None = None, full: bool = True) -> tuple[Captured, Timed]:
        marks: list[float] = []
        # The check after the timing, and each further mode or bundle, may hold its own inputs and outputs.
        peaks = 1 + bool(folder) + len(set(labels) - {EAGER, self.standard})
        captured = self.pool.call(
            capture,
            self.submission,
            labels,
            folder,
            self.standard,
            full,
            SECONDS_PER_LABEL[self.submission.subject.device],
            fresh=True,
            marks=marks,
            peaks=max(peaks, 1.5),
        )
        if captured.tampered:
            raise _Rejected(
                f"the candidate tampered with the timing: it changed {', '.join(captured.tampered)}"
            )
        if self.standard in captured.recompiled:
            raise _Unsteady(self.standard)
        if OPTIMIZED in captured.recompiled:
            raise _Rejected("it recompiles while it is timed, and past its limit Dynamo would run it eagerly")
        if idle := captured.idle_patches:
            raise _Rejected(f"{len(idle)} of the bundle's patches did not run while it was timed", idle)
        untimed = captured.untimed | dict.fromkeys(captured.recompiled, "it recompiles")
        self.notes += [f"{label} could not be timed: {why}" for label, why in untimed.items()]
        timed = cross_checked(captured.samples, marks).without(captured.recompiled)
        return captured, replace(timed, bursts=captured.bursts, peak_bytes=captured.peak_bytes)

    def again(self, label: str) -> Timed:
        """A further capture, for a narrow gain."""
        return self.one([label], full=False)[1]

    def beside(self, labels: list[str]) -> list[Timed]:
        """Labels that decide nothing, so their failure is a note. What runs out of memory is tried alone."""
        try:
            return [self.one(labels)[1]]
        except JobFailed as failure:
            if failure.cause == "memory" and len(labels) > 1:
                return [timed for label in labels for timed in self.beside([label])]
            self.notes.append(f"{', '.join(labels)} could not be timed: {failure.message:.200}")
            return []

    def first(self, labels: list[str], folder: Path) -> tuple[Captured, Timed, list[Timed]]:
        try:
            return *self.one([self.standard, *labels], folder), []
        except JobFailed as failure:
            if failure.cause != "memory" or not labels:
                raise
        return *self.one([self.standard], folder), [
            timed for label in labels for timed in self.beside([label])
        ]


def _groups(submission: Submission, pool: Pool, standard: str) -> list[list[str]]:
    """What is timed beside the submission, capture by capture. The first group goes with the standard."""
    named = dict.fromkeys([*submission.baselines, *submission.rivals])
    rest = [label for label in named if label not in (EAGER, standard)]
    eager = [] if standard == EAGER else [EAGER]
    if pool.subject_bytes > capacity_bytes() / 16:
        return [eager, *([label] for label in rest)]
    # Spread over the workers that can be spared, since tracing takes far longer than timing.
    # The modes that replay would share one pool of memory in a process, so each gets a capture of its own.
    spread = max(pool.size // 2, sum(map(replays, rest))) if submission.subject.device == "cuda" else 1
    labels = [standard, *sorted(rest, key=replays)]
    count = min(len(labels), max(spread, math.ceil(len(labels) / RIVALS_PER_CAPTURE)))
    groups = [labels[at::count] for at in range(count)]
    return [[*eager, *groups[0][1:]], *groups[1:]]


def _speed(
    captures: list[Timed], beside: Sequence[Timed], bounded: Mapping[str, Bounds], share: float | None = None
) -> Speed:
    """Every ratio is a paired one, so the other latencies follow from the submission's."""
    own = statistics.median(statistics.median(timed.ms[OPTIMIZED]) for timed in captures)
    labels = {label: timed for timed in [captures[0], *beside] for label in timed.ms if label != OPTIMIZED}
    ratios = {label: timed.speedup_over(label) for label, timed in labels.items()} | dict(bounded)
    labels[OPTIMIZED] = captures[0]
    own_bursts = captures[0].bursts.get(OPTIMIZED)
    return Speed(
        latency_ms={OPTIMIZED: own} | {label: own * ratio.middle for label, ratio in ratios.items()},
        speedup={label: ratio.middle for label, ratio in ratios.items()},
        speedup_low={label: ratio.low for label, ratio in ratios.items()},
        triton_share=share,
        back_to_back_ms={
            label: statistics.median(own_bursts) * timed.back_to_back_over(label)
            for label, timed in labels.items()
            if own_bursts
        },
        peak_bytes={label: timed.peak_bytes[label] for label, timed in labels.items() if timed.peak_bytes},
    )


def _measure(runner: _Captures, settings: GateSettings, folder: Path) -> PerformanceOutcome:
    submission, notes, standard = runner.submission, runner.notes, runner.standard
    device = submission.subject.device
    main, *groups = _groups(submission, runner.pool, standard)
    # On the CPU, one capture's compiler would take cores from another's timing.
    with ThreadPoolExecutor(runner.pool.size if device == "cuda" else 1) as threads:
        started = threads.submit(runner.first, main, folder)
        others = threads.map(runner.beside, groups)
        captured, first, beside = started.result()
        if captured.evidence is None:
            raise _Rejected("the worker returned no outputs to check after the timing")
        if wrong := late_check.judge(submission, captured.evidence, folder):
            raise _Rejected(f"its outputs on fresh inputs are wrong after the timing: {wrong}")
        cached_ms = max(0.0, captured.cached_ms)
        bounds, captures = bounded_speedup(
            first.charged(cached_ms),
            lambda count: [
                timed.charged(cached_ms) for timed in threads.map(runner.again, [standard] * count)
            ],
            settings.min_speedup,
            device,
            standard,
        )
        beside = [timed.charged(cached_ms) for group in (beside, *others) for timed in group]
    if cached_ms:
        notes.append(f"It takes {cached_ms:.3g} ms longer on new values than on repeated ones, which counts.")
    speed = _speed(captures, beside, {standard: bounds}, captured.triton_share)
    figures = {"speedup": bounds.middle, "speedup_low": bounds.low, "captures": len(captures)}
    if first.hidden_ms > 0.1 * speed.latency_ms[OPTIMIZED]:
        notes.append(
            f"The worker's clock missed {first.hidden_ms:.3g} ms of each call, which was added back."
        )
    if (share := captured.triton_share) is not None:
        figures["triton_share"] = share
        if submission.candidate_file and share < DECOY_SHARE:
            notes.append(f"Only {share:.0%} of the candidate's device time is spent in Triton kernels.")
    passed = bounds.low >= settings.min_speedup
    reason = (
        f"{bounds.middle:.3f}× the speed of {title(standard)} "
        f"({speed.latency_ms[OPTIMIZED]:.4g} ms against {speed.latency_ms[standard]:.4g} ms); the lower 95% "
        f"bound, {bounds.low:.3f}×, {'clears' if passed else 'is below'} {settings.min_speedup:g}×"
    )
    plain = "passed" if bounds.middle >= settings.min_speedup else "failed"
    gate = GateResult.of(
        4, "passed" if passed else "failed", reason, figures=figures, plain=plain, notes=notes
    )
    return PerformanceOutcome(gate, speed)


def gate_performance(
    submission: Submission, settings: GateSettings, standard: str = DEFAULT, notes: Sequence[str] = ()
) -> PerformanceOutcome:
    if submission.bundle is None and submission.subject.device != "cuda":
        return PerformanceOutcome(
            GateResult.of(4, "skipped", "timing a candidate's kernels needs a GPU"), None
        )
    pool = current_pool()
    try:
        with tempfile.TemporaryDirectory(dir=pool.scratch) as folder:
            return _measure(_Captures(pool, submission, list(notes), standard), settings, Path(folder))
    except _Unsteady as failure:
        if submission.candidate_file:
            return gate_performance(submission, settings, EAGER, [*notes, f"{failure}."])
        # Dynamo guards a bundle too, so its speed would not last either.
        return PerformanceOutcome(GateResult.of(4, "failed", str(failure), figures={RECOMPILED: 1}), None)
    except (_Rejected, ClockMismatch, JobFailed) as failure:
        guilty = failure.guilty if isinstance(failure, _Rejected) else []
        return PerformanceOutcome(GateResult.of(4, "failed", _reason(failure), guilty=guilty), None)


def _reason(failure: Exception) -> str:
    if isinstance(failure, ClockMismatch):
        return f"the worker's timing disagrees with a clock outside it: {failure}"
    if isinstance(failure, JobFailed):
        return f"the timing did not finish ({failure.cause}): {failure.message}"
    return str(failure)


def paired_with(
    submission: Submission, mode: str, say: Callable[[str], None] = lambda _: None
) -> Speed | None:
    """Of a bundle that has passed the gates, paired with one more mode. Or None, and `say` is told why."""
    pool = current_pool()
    try:
        with tempfile.TemporaryDirectory(dir=pool.scratch) as folder:
            captured, timed = _Captures(pool, submission, []).one([mode], Path(folder))
    except (_Rejected, ClockMismatch, JobFailed) as failure:
        why = _reason(failure)
    else:
        if mode in timed.ms:
            return _speed([timed.charged(max(0.0, captured.cached_ms))], [], {})
        why = captured.untimed.get(mode, "it recompiles")
    say(f"{mode} could not be timed beside the bundle: {why:.200}")
    return None


def lead_over(
    submission: Submission, rival: str, settings: GateSettings, say: Callable[[str], None]
) -> Bounds | None:
    """Over one of the submission's rivals, bounded as gate 4 bounds it. Or None, and `say` is told why."""
    runner = _Captures(current_pool(), submission, [])

    def captures(count: int) -> list[Timed]:
        found = [runner.again(rival) for _ in range(count)]
        if not all(rival in timed.ms for timed in found):
            raise _Rejected(" ".join(runner.notes))
        return found

    try:
        (first,) = captures(1)
        return bounded_speedup(first, captures, settings.min_speedup, submission.subject.device, rival)[0]
    except (_Rejected, ClockMismatch, JobFailed) as failure:
        say(f"It could not be timed beside {rival}: {_reason(failure):.200}")
        return None
