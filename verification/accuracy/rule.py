"""The accuracy rule: a result may be as far from float64 as the original is, within a small factor."""

import math
from dataclasses import dataclass, field
from typing import Any

import torch
from torch import Tensor

from kernelopt.verification.accuracy.mask_values import beyond, levels, with_constants_of
from kernelopt.verification.accuracy.samples import fetched

FACTOR = 3.0
FLOOR = 1e-5
ROW_LENGTH = 32
ROW_SHARE = 0.1
# The share of its own size that a mask value may be off by, however inexact the other values are.
MASK_SHARE = 0.01
PLAIN_TOLERANCE = 1e-3
PLAIN_RHO = 1.5
AMPLIFIED, ERRATIC_SHARE, USUAL_SHARE = 10, 0.01, 0.75


@dataclass(frozen=True)
class Mismatch:
    """What is wrong, at which element of the tensor that was compared."""

    index: tuple[int, ...]
    text: str


@dataclass(frozen=True)
class Lenience:
    """What honest implementations do differently when an input holds NaN, infinity or zeros."""

    # inf - inf, 0 * inf and 0 / 0 depend on the order of operations, so a NaN born of them binds nobody.
    indeterminate: bool = False
    # Winograd, FFT and padded-channel convolutions carry a NaN to neighbouring outputs.
    spreads: bool = False


STRICT = Lenience()


def _peak(values: Tensor) -> Tensor:
    return values.abs().nan_to_num(0.0, 0.0, 0.0).max() if values.numel() else values.sum()


def largest(values: Tensor) -> float:
    """The largest finite magnitude."""
    return float(_peak(values))


def _same_kind(one: Tensor, other: Tensor) -> Tensor:
    return (one.isfinite() & other.isfinite()) | (one == other) | (one.isnan() & other.isnan())


def _worst(score: Tensor) -> tuple[int, ...]:
    flat = int(score.flatten().argmax())
    index: list[int] = []
    for size in reversed(score.shape):
        flat, rest = divmod(flat, size)
        index.insert(0, rest)
    return tuple(index)


def _first(wrong: Tensor) -> tuple[int, ...]:
    return _worst(wrong.to(torch.uint8))


def _count(wrong: Tensor) -> str:
    return f"{int(wrong.sum())} of {wrong.numel()} compared values"


def values_mismatch(
    got: Tensor, truth: Tensor, allowed: Any, binding: Tensor, lenience: Lenience
) -> Mismatch | None:
    """Where `binding`: NaN and infinity by position, and finite values within `allowed`."""
    wrong = binding & ~_same_kind(got, truth)
    if lenience.indeterminate:
        wrong &= ~truth.isnan()
    if lenience.spreads:
        wrong &= ~got.isnan()
    error = (got - truth).abs().nan_to_num(0.0, 0.0, 0.0) * binding
    misplaced, inaccurate = fetched([wrong.any(), (error > allowed).any()])
    if misplaced:
        at = _first(wrong)
        return Mismatch(
            at,
            f"got {float(got[at]):.6g} where the original has {float(truth[at]):.6g}; "
            f"NaN or infinity is misplaced in {_count(wrong)}",
        )
    if not inaccurate:
        return None
    wrong = error > allowed
    at = _worst(error * wrong)
    limit = float(allowed[at]) if isinstance(allowed, Tensor) else allowed
    return Mismatch(
        at,
        f"got {float(got[at]):.8g}, expected {float(truth[at]):.8g}: off by {float(error[at]):.3g} "
        f"where {limit:.3g} is allowed; {_count(wrong)} are beyond that",
    )


@dataclass
class Expected:
    """One output of the original, its float64 twin, and how far equally good results stray from that."""

    reference: Tensor
    truth: Tensor
    # Per element, the largest error of the original and of every witness.
    noise: Tensor = field(init=False)
    # The original's error on other draws.
    pooled: float = 0.0
    # On yet more draws, where it is erratic. That counts only for a result whose usual error is as small.
    rare: float = 0.0
    # Values of this size and more are a mask's. By default, a wide gap in the sizes shows which those are.
    level: float | None = None
    binding: Tensor = field(init=False)

    def __post_init__(self) -> None:
        self.dtype = self.reference.dtype
        self.floating = self.dtype.is_floating_point
        if self.floating:
            self.reference = self.reference.double()
            self.truth = with_constants_of(self.reference, self.truth.double())
        self.noise = torch.zeros_like(self.truth)
        self.binding = torch.ones_like(self.truth, dtype=torch.bool)
        # The least and the greatest integer that any witness has anywhere, with 0.
        self._reach = (0, 0)
        # What rows that are masked as a whole go into. There the original rounds its scores away.
        self.absorbed = ~self.binding
        # Where a mask that is added, instead of filled in, lets NaN through.
        self.leaks = ~self.binding
        self.levels = levels(self.truth) if self.floating else []
        # A mask value may lie beyond the type's range, or get there when a score is added.
        self.capped: Tensor | None = None
        if self.levels and ((large := beyond(self.truth, self.levels[0])) & self.reference.isinf()).any():
            self.capped = large
            self.truth = self._capped(self.truth)
            self.levels = levels(self.truth)
        self.set_level(self.level or min(self.levels, default=math.inf))
        self.admit(self.reference)

    def set_level(self, level: float) -> None:
        self.level, self.has_masks = level, level < math.inf
        self.masked = beyond(self.truth, level) if self.has_masks else torch.zeros_like(self.binding)
        self._sizes: list[float] = []

    def absorb(self, where: Tensor) -> None:
        self.absorbed, self._sizes = where, []

    def _capped(self, values: Tensor) -> Tensor:
        if self.capped is None:
            return values
        limit = torch.finfo(self.dtype).max
        return torch.where(self.capped, values.clamp(-limit, limit), values)

    def admit(self, witness: Tensor) -> None:
        """Takes in a result that is as right as the original."""
        if not self.floating:
            # An integer that rounding can change is a tie.
            self.bind(witness == self.truth)
            if witness.numel():
                low, high = map(int, witness.long().aminmax())
                self._reach = min(low, self._reach[0]), max(high, self._reach[1])
            return
        witness = self._capped(with_constants_of(self.reference, witness.double()))
        agrees = _same_kind(witness, self.truth)
        # Where the original itself overflows, the rest of its row is no standard either.
        self.bind(agrees.all(-1, keepdim=True) if agrees.ndim > 1 else agrees)
        self.noise = torch.maximum(self.noise, (witness - self.truth).abs().nan_to_num(0.0, 0.0, 0.0))

    def bind(self, where: Tensor) -> None:
        """Holds a result to the original only here."""
        self.binding &= where
        self._sizes = []

    def _measured(self) -> list[float]:
        """The size of the unmasked values, the error of the usual ones, and that of the absorbed ones."""
        if not self._sizes:
            plain = self.binding & ~self.masked
            parts = self.truth * plain, self.noise * self._usual, self.noise * (plain & self.absorbed)
            self._sizes = fetched([_peak(part) for part in parts])
        return self._sizes

    @property
    def _usual(self) -> Tensor:
        return self.binding & ~self.masked & ~self.absorbed

    @property
    def own_error(self) -> float:
        """On this draw alone."""
        return self._measured()[1]

    @property
    def absorbed_error(self) -> float:
        return self._measured()[2]

    @property
    def floor(self) -> float:
        return max(FLOOR, torch.finfo(self.dtype).eps)

    @property
    def scale(self) -> float:
        return self._measured()[0]

    @property
    def reference_error(self) -> float:
        return max(self.own_error, self.pooled, self.rare)

    @property
    def allowed(self) -> float:
        return self._allowed_beside(self.reference_error)

    def _allowed_beside(self, reference_error: float) -> float:
        return FACTOR * reference_error + self.floor * self.scale

    def _widened(self, allowed: float) -> float | Tensor:
        """Mask values and absorbed rows get an allowance of their own, which serves no other value."""
        if not (self.has_masks or self.absorbed_error):
            return allowed
        sizes = torch.where(self.masked, self.truth.abs(), 0.0)
        usual = min(self.reference_error / self.scale, MASK_SHARE) if self.scale else 0.0
        share = FACTOR * max(largest(self.noise * self.binding / sizes), usual) + self.floor
        return allowed + share * sizes + FACTOR * self.absorbed_error * self.absorbed.double()

    def _allowed_for(self, got: Tensor) -> float:
        sound = self._usual & self.truth.isfinite()
        if not (self.rare and sound.any()):
            return self.allowed
        rank = math.ceil(USUAL_SHARE * int(sound.sum()))
        sizes = (got - self.truth, self.noise, self.truth)
        error, own, size = fetched([each[sound].abs().kthvalue(rank).values for each in sizes])
        if error <= FACTOR * own + self.floor * size:
            return self.allowed
        return self._allowed_beside(max(self.own_error, self.pooled))

    def owed_to_witnesses(self, got: Tensor) -> tuple[float, float] | None:
        """The error of `got` and the original's own, if that alone would not have allowed it."""
        error, own = fetched([_peak((each - self.truth) * self._usual) for each in (got, self.reference)])
        return (error, own) if error > self._allowed_beside(max(own, self.pooled)) else None

    @property
    def erratic(self) -> bool:
        """Whether a few values hold an error far above rounding, as in a recurrence that amplifies it."""
        if not self.floating:
            return False
        if self.own_error <= AMPLIFIED * self.floor * self.scale:
            return False
        holders = (self.noise * self._usual > self.own_error / 4).sum() / (~self.masked).sum()
        return float(holders) < ERRATIC_SHARE

    @property
    def informative(self) -> bool:
        """False when zeros would pass."""
        if not self.floating:
            return bool(self.binding.any())
        return self.scale > self.allowed or (self.has_masks and not self.scale)

    def mismatch(self, got: Tensor, lenience: Lenience = STRICT) -> Mismatch | None:
        if not self.floating:
            # The witnesses need not have met every side of a tie, but none lies far from them all.
            low, high = self._reach
            wide = got.double()
            wrong = (got != self.truth) & (self.binding | (wide < 2.0 * low) | (wide > 2.0 * high + 1))
            if not wrong.any():
                return None
            at = _first(wrong)
            return Mismatch(
                at, f"got {got[at].item()}, expected {self.truth[at].item()}; {_count(wrong)} differ"
            )
        got = self._capped(got.double())
        binding = self.binding & (got.isfinite() | ~self.leaks)
        found = values_mismatch(got, self.truth, self._widened(self._allowed_for(got)), binding, lenience)
        if found or got.ndim == 0 or got.shape[-1] < ROW_LENGTH or got.numel() == 0:
            return found
        rows, size = self._rows()
        noise = (self.noise * ~self.masked).amax(-1, keepdim=True)
        suspect = rows & ~self.masked & ((got - self.truth).abs() > FACTOR * noise + ROW_SHARE * size)
        flushed = self._flushed(got)
        suspects, zeros = fetched([suspect.any(), flushed.sum()])
        if suspects and (found := self._row_mismatch(got, rows, size, noise)):
            return found
        if zeros < 4:
            return None
        at = _worst(self.truth.nan_to_num(0.0, 0.0, 0.0) * flushed)
        return Mismatch(
            at, f"got 0, expected {float(self.truth[at]):.6g}; {_count(flushed)} are flushed to zero"
        )

    def _rows(self) -> tuple[Tensor, Tensor]:
        """The rows without exact zeros, and every row's size."""
        sound = self.binding & self.truth.isfinite() & (self.truth != 0) & (self.reference != 0)
        size = (self.truth.abs() * ~self.masked).amax(-1, keepdim=True)
        long = (~self.masked).sum(-1, keepdim=True) >= ROW_LENGTH
        return sound.all(-1, keepdim=True) & long & (size > 16 * torch.finfo(self.dtype).tiny), size

    def _row_mismatch(self, got: Tensor, rows: Tensor, size: Tensor, noise: Tensor) -> Mismatch | None:
        """A wrong row can hide beside large ones."""
        # One row's own error is a single draw, so what the worse rows suffer is granted to all.
        shares = (noise / size)[rows]
        usual = float(shares.kthvalue(max(1, round(0.99 * len(shares)))).values)
        allowed = FACTOR * torch.maximum(noise, usual * size) + ROW_SHARE * size
        binding = rows & got.isfinite() & ~self.masked
        found = values_mismatch(got, self.truth, allowed.expand_as(got), binding, STRICT)
        return found and Mismatch(found.index, f"its row is small and wrong: {found.text}")

    def _flushed(self, got: Tensor) -> Tensor:
        """Probabilities that the original gets right to the last digits must not come back as zero."""
        normal = self.binding & (self.truth > 1024 * torch.finfo(self.dtype).tiny)
        other_kind = ((self.truth < 0) | (normal & (self.noise > 0.05 * self.truth))).any()
        return normal & (got == 0) & ~other_kind

    def figures(self, got: Tensor) -> dict[str, float]:
        got, reference, truth = got.double(), self.reference.double(), self.truth.double()
        gaps = [got - reference, got - truth, reference - truth]
        gaps = gaps if self.floating else [gap * self.binding for gap in gaps]
        # The paper's rho counts mask values too.
        gaps = [gaps[0], gaps[2], *(gap * ~(self.masked | self.absorbed) for gap in gaps[1:])]
        difference, whole, error, reference_error = fetched([_peak(gap) for gap in gaps])
        rho = difference / (whole + 1e-6)
        return {"rho": rho, "difference": difference, "error": error, "reference_error": reference_error}


def plainly_close(got: Tensor, reference: Tensor) -> bool:
    """The plain rule of gate 2."""
    return torch.allclose(got.double(), reference.double(), rtol=PLAIN_TOLERANCE, atol=PLAIN_TOLERANCE)


def plainly_accurate(figures: dict[str, float]) -> bool:
    """The plain rule of gate 3."""
    return not (figures["rho"] > PLAIN_RHO and figures["difference"] > PLAIN_TOLERANCE)
