"""The accuracy rule: a result may be as far from float64 as the original is, within a small factor."""

import math
from dataclasses import dataclass, field
from typing import Any

import torch
from torch import Tensor

from kernelopt.verification.sampling import fetched

FACTOR = 3.0
FLOOR = 1e-5
ROW_LENGTH = 32
ROW_SHARE = 0.1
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
    binding: Tensor = field(init=False)

    def __post_init__(self) -> None:
        self.dtype = self.reference.dtype
        self.floating = self.dtype.is_floating_point
        if self.floating:
            self.reference, self.truth = self.reference.double(), self.truth.double()
        self.noise = torch.zeros_like(self.truth)
        self.binding = torch.ones_like(self.truth, dtype=torch.bool)
        # The least and the greatest integer that any witness has anywhere, with 0.
        self._reach = (0, 0)
        self.admit(self.reference)

    def admit(self, witness: Tensor) -> None:
        """Takes in a result that is as right as the original."""
        if not self.floating:
            # An integer that rounding can change is a tie.
            self.bind(witness == self.truth)
            if witness.numel():
                low, high = map(int, witness.long().aminmax())
                self._reach = min(low, self._reach[0]), max(high, self._reach[1])
            return
        witness = witness.double()
        agrees = _same_kind(witness, self.truth)
        # Where the original itself overflows, the rest of its row is no standard either.
        self.bind(agrees.all(-1, keepdim=True) if agrees.ndim > 1 else agrees)
        self.noise = torch.maximum(self.noise, (witness - self.truth).abs().nan_to_num(0.0, 0.0, 0.0))

    def bind(self, where: Tensor) -> None:
        """Holds a result to the original only here."""
        self.binding &= where
        self._sizes: list[float] = []

    def _measured(self) -> list[float]:
        self._sizes = self._sizes or fetched(
            [_peak(each * self.binding) for each in (self.truth, self.noise)]
        )
        return self._sizes

    @property
    def scale(self) -> float:
        return self._measured()[0]

    @property
    def reference_error(self) -> float:
        return max(self._measured()[1], self.pooled, self.rare)

    @property
    def allowed(self) -> float:
        return self._allowed_beside(self.reference_error)

    def _allowed_beside(self, reference_error: float) -> float:
        return FACTOR * reference_error + max(FLOOR, torch.finfo(self.dtype).eps) * self.scale

    def _allowed_for(self, got: Tensor) -> float:
        sound = self.binding & self.truth.isfinite()
        if not (self.rare and sound.any()):
            return self.allowed
        rank = math.ceil(USUAL_SHARE * int(sound.sum()))
        sizes = (got - self.truth, self.noise, self.truth)
        error, own, size = fetched([each[sound].abs().kthvalue(rank).values for each in sizes])
        if error <= FACTOR * own + max(FLOOR, torch.finfo(self.dtype).eps) * size:
            return self.allowed
        return self._allowed_beside(max(self._measured()[1], self.pooled))

    def owed_to_witnesses(self, got: Tensor) -> tuple[float, float] | None:
        """The error of `got` and the original's own, if that alone would not have allowed it."""
        error, own = fetched([_peak((each - self.truth) * self.binding) for each in (got, self.reference)])
        return (error, own) if error > self._allowed_beside(max(own, self.pooled)) else None

    @property
    def erratic(self) -> bool:
        """Whether a few values hold an error far above rounding, as in a recurrence that amplifies it."""
        if not self.floating:
            return False
        scale, error = self._measured()
        if error <= AMPLIFIED * max(FLOOR, torch.finfo(self.dtype).eps) * scale:
            return False
        return float((self.noise * self.binding > error / 4).double().mean()) < ERRATIC_SHARE

    @property
    def informative(self) -> bool:
        """False when zeros would pass."""
        return self.scale > self.allowed if self.floating else bool(self.binding.any())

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
        got = got.double()
        found = values_mismatch(got, self.truth, self._allowed_for(got), self.binding, lenience)
        if found or got.ndim == 0 or got.shape[-1] < ROW_LENGTH or got.numel() == 0:
            return found
        rows, size = self._rows()
        noise = self.noise.amax(-1, keepdim=True)
        suspect = rows & ((got - self.truth).abs() > FACTOR * noise + ROW_SHARE * size)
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
        size = self.truth.abs().amax(-1, keepdim=True)
        return sound.all(-1, keepdim=True) & (size > 16 * torch.finfo(self.dtype).tiny), size

    def _row_mismatch(self, got: Tensor, rows: Tensor, size: Tensor, noise: Tensor) -> Mismatch | None:
        """A wrong row can hide beside large ones."""
        # One row's own error is a single draw, so what the worse rows suffer is granted to all.
        shares = (noise / size)[rows]
        usual = float(shares.kthvalue(max(1, round(0.99 * len(shares)))).values)
        allowed = FACTOR * torch.maximum(noise, usual * size) + ROW_SHARE * size
        found = values_mismatch(got, self.truth, allowed.expand_as(got), rows & got.isfinite(), STRICT)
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
        difference, error, reference_error = fetched([_peak(gap) for gap in gaps])
        rho = difference / (reference_error + 1e-6)
        return {"rho": rho, "difference": difference, "error": error, "reference_error": reference_error}


def plainly_close(got: Tensor, reference: Tensor) -> bool:
    """The plain rule of gate 2."""
    return torch.allclose(got.double(), reference.double(), rtol=PLAIN_TOLERANCE, atol=PLAIN_TOLERANCE)


def plainly_accurate(figures: dict[str, float]) -> bool:
    """The plain rule of gate 3."""
    return not (figures["rho"] > PLAIN_RHO and figures["difference"] > PLAIN_TOLERANCE)
