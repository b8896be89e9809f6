"""Which of torch.compile's modes are paired with a bundle, so that no time taken alone names the best."""

import math
from collections.abc import Callable, Collection, Mapping

from kernelopt.records.gates import Speed
from kernelopt.tools.baselines import EAGER
from kernelopt.verification.speed.rule import OPTIMIZED

# Modes were timed beside other work, so one that is this close to the fastest may be the fastest.
CLOSE = 1.1


def with_contenders(
    speed: Speed,
    alone_ms: Mapping[str, float],
    paired: Callable[[str], Speed | None],
    close: Collection[str] = (),
) -> Speed:
    """Pairs the `close` modes, and each that would otherwise be named the best by a time taken alone.

    Gate 4's times follow from the result's own. Where that was disturbed, a slow mode's earlier time wins.
    """
    modes = sorted(alone_ms.keys() - {EAGER}, key=alone_ms.__getitem__)
    for mode in modes:
        latency_ms = speed.latency_ms
        best_ms = min((latency_ms[other] for other in modes if other in latency_ms), default=math.inf)
        contends = mode in close or alone_ms[mode] < best_ms
        if mode not in latency_ms and contends and (pair := paired(mode)):
            speed = _joined(speed, pair, mode)
    return speed


def _joined(speed: Speed, pair: Speed, mode: str) -> Speed:
    """The mode's times keep their ratios to the bundle's, which were taken in another process."""

    def scaled(known: dict[str, float], new: dict[str, float]) -> dict[str, float]:
        return known | {mode: known[OPTIMIZED] * new[mode] / new[OPTIMIZED]} if known and new else known

    update = {
        "latency_ms": scaled(speed.latency_ms, pair.latency_ms),
        "speedup": speed.speedup | {mode: pair.speedup[mode]},
        "back_to_back_ms": scaled(speed.back_to_back_ms, pair.back_to_back_ms),
        "peak_bytes": pair.peak_bytes | speed.peak_bytes,
    }
    return speed.model_copy(update=update)
