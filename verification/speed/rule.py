"""Gate 4's decision: from timed calls to a bounded speedup, and how many captures that takes.

A capture is one process that builds, compiles and times both sides. Its rounds bound the noise within it. Two
captures can still differ steadily, by where their memory lies, so a narrow gain is bounded over several.
"""

import statistics
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace

from kernelopt.records.result import OPTIMIZED as OPTIMIZED
from kernelopt.tools.baselines import DEFAULT
from kernelopt.tools.device.intervals import Bounds, geomean_bounds, median_bounds
from kernelopt.tools.device.timer import Sample

# A bound this far above the bar is more than two captures differ by.
WIDE_MARGIN = 1.05
# Noise alone shows an excess in at most 1 timing in 40, and so in three running at most once in 64,000.
CONFIRMATIONS = 3
# Totals of captures after which a narrow gain is judged.
STAGES = {"cuda": (4, 8), "cpu": (4,)}


class ClockMismatch(Exception):
    """The worker reported times that the clock outside it rules out."""


@dataclass(frozen=True)
class Timed:
    """One capture: milliseconds per call for each label, one value a round."""

    ms: dict[str, list[float]]
    # What the worker's clock missed of each of the submission's calls. It is included above.
    hidden_ms: float = 0.0
    # The same for calls back to back, and each label's peak of GPU memory, where those were measured.
    bursts: dict[str, list[float]] = field(default_factory=dict)
    peak_bytes: dict[str, int] = field(default_factory=dict)

    def speedup_over(self, label: str) -> Bounds:
        return _ratio(self.ms, label)

    def back_to_back_over(self, label: str) -> float:
        return _ratio(self.bursts, label).middle

    def without(self, labels: Sequence[str]) -> "Timed":
        return replace(self, ms={label: ms for label, ms in self.ms.items() if label not in labels})

    def charged(self, extra_ms: float) -> "Timed":
        """With this much added to each of the submission's calls."""
        ms, bursts = (
            {label: [each + extra_ms * (label == OPTIMIZED) for each in times[label]] for label in times}
            for times in (self.ms, self.bursts)
        )
        return replace(self, ms=ms, bursts=bursts)


def _ratio(ms: dict[str, list[float]], label: str) -> Bounds:
    return median_bounds([other / own for other, own in zip(ms[label], ms[OPTIMIZED], strict=True)])


def confirmed_excess_ms(timed: Callable[[], tuple[Sequence[float], Sequence[float]]]) -> float:
    """By how much the first of two paired series is slower by over 1%, time after time. Otherwise 0."""
    excesses = []
    for _ in range(CONFIRMATIONS):
        pairs = list(zip(*timed(), strict=True))
        if median_bounds([first / second for first, second in pairs]).low <= 1.01:
            return 0.0
        excesses.append(statistics.median(first - second for first, second in pairs))
    return statistics.median(excesses)


def cross_checked(samples: Sequence[Sample], marks: Sequence[float]) -> Timed:
    """Holds the worker's times against `marks`, which a process without candidate code read around them.

    From outside, each sample is longer by two messages. Where that gap is larger for the submission than for
    the baseline, the difference is time that the submission hid, and is added back.
    """
    labels = dict.fromkeys(sample.label for sample in samples)
    ms = {label: [sample.ms for sample in samples if sample.label == label] for label in labels}
    if len(marks) != 2 * len(samples) or OPTIMIZED not in ms or len(set(map(len, ms.values()))) != 1:
        raise ClockMismatch(f"it reported {len(samples)} timings, and {len(marks) // 2} were seen to run")
    gaps: dict[str, list[float]] = {label: [] for label in labels}
    for sample, start, end in zip(samples, marks[::2], marks[1::2], strict=True):
        outside = (end - start) * 1e3
        if not (sample.calls > 0 and 0 < sample.ms <= sample.total_ms <= outside * 1.001):
            raise ClockMismatch(f"it reported {sample.total_ms:.3g} ms for calls that took {outside:.3g} ms")
        gaps[sample.label].append(outside - sample.total_ms)
    # A low quantile against a median: a busy machine widens some gaps of every label.
    own = sorted(gaps[OPTIMIZED])
    baseline = DEFAULT if DEFAULT in gaps else next((each for each in gaps if each != OPTIMIZED), OPTIMIZED)
    excess = own[len(own) // 3] - statistics.median(gaps[baseline])
    hidden = max(0.0, excess) / min(sample.calls for sample in samples if sample.label == OPTIMIZED)
    return Timed(ms, hidden).charged(hidden)


def bounded_speedup(
    first: Timed,
    more: Callable[[int], Sequence[Timed]],
    min_speedup: float,
    device: str,
    standard: str = DEFAULT,
) -> tuple[Bounds, list[Timed]]:
    """The speedup over the standard, and the captures behind it. `more(n)` makes n further ones."""
    captures = [first]
    bounds = first.speedup_over(standard)
    if (
        bounds.low >= min_speedup * WIDE_MARGIN
        or bounds.high < min_speedup
        or bounds.middle < min_speedup / WIDE_MARGIN
    ):
        return bounds, captures
    for total in STAGES[device]:
        captures += more(total - len(captures))
        bounds = geomean_bounds([capture.speedup_over(standard).middle for capture in captures])
        if bounds.low >= min_speedup or bounds.middle < min_speedup:
            break
    return bounds, captures
