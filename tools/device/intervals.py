"""Two-sided 95% confidence intervals for ratios."""

import math
import statistics
from collections.abc import Sequence
from typing import NamedTuple

_TAIL = 0.025


class Bounds(NamedTuple):
    low: float
    middle: float
    high: float


def geomean_bounds(ratios: Sequence[float]) -> Bounds:
    """By Student's t, for independent ratios. One alone bounds nothing."""
    # Slow to import, and few runs come here.
    from scipy.special import stdtrit

    logs = [math.log(ratio) for ratio in ratios]
    mean = statistics.fmean(logs)
    if len(logs) < 2:
        return Bounds(0.0, math.exp(mean), math.inf)
    half = float(stdtrit(len(logs) - 1, 1 - _TAIL)) * statistics.stdev(logs) / math.sqrt(len(logs))
    return Bounds(math.exp(mean - half), math.exp(mean), math.exp(mean + half))


def median_bounds(ratios: Sequence[float]) -> Bounds:
    """From the sign test, which assumes no distribution, so outliers can't move it. It needs six values."""
    ordered, count = sorted(ratios), len(ratios)
    rank, ways = 0, 1
    while ways / 2**count <= _TAIL:
        rank += 1
        ways += math.comb(count, rank)
    middle = statistics.median(ordered)
    return Bounds(ordered[rank - 1], middle, ordered[-rank]) if rank else Bounds(0.0, middle, math.inf)
