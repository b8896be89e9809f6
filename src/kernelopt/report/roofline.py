"""The geometry of the roofline plot: arithmetic per byte against arithmetic per second, on log axes."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from kernelopt.records.blocks import Block
from kernelopt.records.subject import Machine


@dataclass(frozen=True)
class Axis:
    """Whole decades, laid out between two pixel positions."""

    low: int
    high: int
    start: float
    end: float

    @classmethod
    def around(cls, values: Sequence[float], start: float, end: float) -> "Axis":
        low, high = math.log10(min(values) / 1.3), math.log10(max(values) * 1.3)
        return cls(math.floor(low), math.ceil(high), start, end)

    def at(self, value: float) -> float:
        fraction = (math.log10(value) - self.low) / (self.high - self.low)
        return round(self.start + fraction * (self.end - self.start), 1)

    @property
    def ticks(self) -> list[tuple[float, str]]:
        return [(self.at(10.0**power), f"{10.0**power:g}") for power in range(self.low, self.high + 1)]


@dataclass(frozen=True)
class Point:
    block: Block
    intensity: float
    tflops: float
    radius: float


@dataclass(frozen=True)
class Roof:
    label: str
    # Intensity and TFLOP/s of the slope's foot, the ridge and the right end.
    corners: list[tuple[float, float]]


@dataclass(frozen=True)
class Roofline:
    x: Axis
    y: Axis
    points: list[Point]
    roofs: list[Roof]


def _positive(*values: float | None) -> bool:
    return all(value is not None and 0 < value < math.inf for value in values)


def _peaks(machine: Machine) -> dict[str, float]:
    """Arithmetics of about one speed share a line, or their labels would overlap."""
    peaks: dict[str, float] = {}
    for name, peak in sorted(machine.peak_tflops.items(), key=lambda item: item[1]):
        if _positive(peak):
            close = next((other for other, lower in peaks.items() if peak < 1.25 * lower), None)
            peaks.pop(close or "", None)
            peaks[f"{close}, {name}" if close else name] = peak
    return peaks


def roofline(blocks: Sequence[Block], machine: Machine | None) -> Roofline | None:
    """None when the machine's ceilings, or every block's arithmetic, are unknown."""
    known = [
        (block, block.flops or 0, block.bytes_moved or 0, block.time_us or 0)
        for block in blocks
        if _positive(block.flops, block.bytes_moved, block.time_us)
    ]
    if not known or machine is None or not _positive(machine.bandwidth_gb_s) or not _peaks(machine):
        return None
    longest = max(time for *_, time in known)
    points = [
        Point(block, flops / moved, flops / time / 1e6, round(3 + 8 * math.sqrt(time / longest), 1))
        for block, flops, moved, time in sorted(known, key=lambda entry: -entry[3])
    ]
    slope, peaks = (machine.bandwidth_gb_s or 0) / 1e3, _peaks(machine)
    x = Axis.around(
        [*(point.intensity for point in points), *(peak / slope for peak in peaks.values())], 60, 940
    )
    y = Axis.around([*(point.tflops for point in points), *peaks.values()], 340, 12)
    foot = max(10.0**x.low, 10.0**y.low / slope)
    roofs = [
        Roof(name, [(foot, foot * slope), (peak / slope, peak), (10.0**x.high, peak)])
        for name, peak in peaks.items()
    ]
    return Roofline(x, y, points, roofs)
