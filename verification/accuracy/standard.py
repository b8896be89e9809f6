"""What one trial's outputs are held to. Further witnesses are called only after a mismatch."""

import copy
import math
import weakref
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any

import torch
from torch import Tensor

from kernelopt.tools.device.gpu_lock import is_full
from kernelopt.tools.workload.modes import current_tf32_flags
from kernelopt.verification.accuracy.handover import described
from kernelopt.verification.accuracy.hidden_rows import HiddenRows
from kernelopt.verification.accuracy.mask_values import beyond, unmasked, with_constants_of
from kernelopt.verification.accuracy.numerics import (
    Absorption,
    AddedMasks,
    PlainAttention,
    Tf32Rounding,
    without_tf32,
)
from kernelopt.verification.accuracy.rule import STRICT, Expected, Lenience, largest, values_mismatch
from kernelopt.verification.accuracy.samples import CHUNK_ELEMENTS, Sample, fetched
from kernelopt.verification.accuracy.truth import Truth
from kernelopt.verification.cases.draws import generator_for, span
from kernelopt.verification.cases.problem import NoFloat64, Problem
from kernelopt.verification.cases.trials import Trial
from kernelopt.verification.sums import Sums

# The error of an output with fewer elements is too few draws of one distribution to bound another's.
FEW_ELEMENTS = 1024
USUAL_DRAWS, POOLED_DRAWS = 3, 16
# Beyond this, float64 computed something else, as it does where random numbers depend on the type.
UNRELATED = 0.2
UNSATURATED = 1e3
# When the inputs change by the first share, a mask value changes by less than the second.
RESCALING, STAYS = 1 / 16, 0.025
# An error of this many floors may come from rows that are masked as a whole.
SUSPECT = 4


@dataclass
class Reading:
    """One tensor of one call, shrunk."""

    values: Tensor
    sums: Tensor | None


class Standard:
    def __init__(
        self,
        problem: Problem,
        truth: Truth,
        trial: Trial,
        *,
        tf32: bool,
        simulates: bool = False,
        original: Callable[[], Any] | None = None,
    ) -> None:
        """Runs the original on a trial that is loaded.

        `tf32` says whether the flags mean anything here. With `simulates`, the rounding that they allow
        counts as the original's error, whether or not it has any.
        """
        self.problem, self.truth, self.trial = problem, truth, trial
        self._original, self._simulates = original or problem.reference, simulates
        self.tf32 = tf32 and any(current_tf32_flags())
        self.lenience = Lenience(
            trial.style in ("infinite", "zeros") or trial.masking, trial.special and problem.has_convolution
        )
        tensors = self._measured_call()
        self.described = {name: described(name, tensor) for name, tensor in tensors.items()}
        self.changed = {name for name in tensors if not name.startswith("output")}
        self.samples = {
            name: Sample(tensor.shape, tensor.dtype, trial.seed) for name, tensor in tensors.items()
        }
        reference = {name: self.samples[name].take(tensor) for name, tensor in tensors.items()}
        self.sums = {
            name: Sums(self.samples[name], tensors[name]) for name in tensors if not self.samples[name].whole
        }
        del tensors
        self.in_float64, self.simulated_tf32 = True, False
        # The tensors that values far beyond the usual ones go into.
        self._swamped = set(reference) if trial.style == "huge" else set()
        exact = self._exact(trial, reference)
        self.expected = {name: Expected(reference[name], exact[name]) for name in reference}
        self._find_absorbed(self.expected, trial)
        # In a cycle with its generator, each trial's gigabytes would wait for the garbage collector.
        self._witnesses = Standard._call_witnesses(weakref.proxy(self))
        self._untouched = self._find_untouched()

    def _find_untouched(self) -> dict[str, Reading]:
        """Which values of each written tensor's sample, and which of its runs, must stay as they were."""
        if not self.changed:
            return {}
        self.problem.load(self.trial)
        found = {}
        for name, kept in self.problem.untouched().items():
            if sample := self.samples.get(name):
                found[name] = Reading(
                    sample.take(kept), None if sample.whole else sample.peaks((~kept).half()) == 0
                )
        return found

    def _measured_call(self) -> dict[str, Tensor]:
        on_gpu = self.problem.device == "cuda"
        if on_gpu:
            torch.cuda.reset_peak_memory_stats()
        held = torch.cuda.memory_allocated() if on_gpu else 0
        tensors = self.problem.observe(self._original, self.trial.seed)
        used = torch.cuda.max_memory_allocated() - held if on_gpu else sum(t.nbytes for t in tensors.values())
        self.footprint = 1 + used + sum(self.problem.inputs[at].nbytes for at in self.problem.activations)
        return tensors

    def _exact(self, trial: Trial, reference: dict[str, Tensor]) -> dict[str, Tensor]:
        if trial.style == "far":
            # Only overflow is looked for, which takes no float64.
            self.in_float64 = False
            return reference
        if self.changed:
            self.problem.load(trial)
        try:
            exact = self.truth.compute(self.samples, reference, trial.seed, self.footprint)
            if not any(self._unrelated(reference[name], exact[name]) for name in reference):
                return exact
            why = "its results are unrelated to the original's"
        except NoFloat64 as error:
            why = str(error)
        self.in_float64 = False
        self.truth.notes.add(
            f"float64 could not be used ({why}): the standard is the original with TF32 off, "
            "and its error is how far it moves when its inputs move in their last bits"
        )
        if not (self.tf32 and self.problem.activations):
            return reference
        with without_tf32():
            self.problem.load(trial)
            return {name: reading.values for name, reading in self._read(trial).items()}

    def _unrelated(self, reference: Tensor, exact: Tensor) -> bool:
        if reference.shape != exact.shape:
            return True
        if not reference.is_floating_point():
            return bool((reference != exact).double().mean() > 0.5) and reference.numel() > 4
        dtype = reference.dtype
        reference, exact = unmasked(reference.double(), with_constants_of(reference, exact.double()))
        if self.problem.is_random:
            # Other random numbers, even in a few places, would pass for an error that anything may have.
            return largest(reference - exact) > max(0.01, 16 * torch.finfo(dtype).eps) * largest(exact)
        # Most of the larger values, since underflow and a few ill-conditioned ones are no such sign.
        size = exact.abs().nan_to_num(0.0, 0.0, 0.0)
        sound = reference.isfinite() & (size > 0.01 * size.max()) if size.numel() else size > 0
        count, far = fetched([sound.sum(), (sound & ((reference - exact).abs() > UNRELATED * size)).sum()])
        return count > 4 and far > count / 2

    def _read(self, trial: Trial) -> dict[str, Reading]:
        tensors = self.problem.observe(self._original, trial.seed)
        tensors = self.problem.watched() | tensors
        return {
            name: Reading(sample.take(tensors[name]), None if sample.whole else sample.sums(tensors[name]))
            for name, sample in self.samples.items()
        }

    def readings(self) -> dict[str, Reading]:
        """The original's own result."""
        return {
            name: Reading(each.reference, self.sums[name].values if name in self.sums else None)
            for name, each in self.expected.items()
        }

    def _find_absorbed(self, expected: dict[str, Expected], trial: Trial) -> None:
        """Float64 keeps the scores that the original loses in -1e9, which is no error of the other rows."""
        usual = trial.from_source or trial.style in ("signed", "sloped", "negative", "zeros", "small")
        if not (usual and self.in_float64 and self.problem.has_softmax):
            return
        floats = {name: each for name, each in expected.items() if each.floating}
        if not any(each.own_error > SUSPECT * each.floor * each.scale for each in floats.values()):
            return
        self.problem.load(trial)
        reference = {name: each.reference for name, each in expected.items()}
        try:
            # A failure here must not cost the other trials their float64.
            rounded = copy.copy(self.truth).compute(
                self.samples, reference, trial.seed, self.footprint, partial(_written_out, Absorption)
            )
        except NoFloat64:
            return
        for name, each in floats.items():
            each.absorb((rounded[name] - each.truth).abs() > 1e-3 * each.floor * each.scale)

    def informative(self) -> bool:
        return any(each.informative and not self._saturates(name) for name, each in self.expected.items())

    def _saturates(self, name: str) -> bool:
        """Rounding errors on such inputs flip a saturating function, so only overflow is looked for."""
        expected = self.expected[name]
        unsaturated = expected.floating and expected.scale > UNSATURATED
        return self.trial.style == "far" or (name in self._swamped and not unsaturated)

    def mismatch(self, name: str, got: Reading) -> str | None:
        """Where one tensor is wrong and by how much, or None."""
        if found := self._disturbed(name, got):
            return f"{found}, where the original writes nothing"
        while (found := self._mismatch(name, got)) and next(self._witnesses, False):
            pass
        return found

    def _disturbed(self, name: str, got: Reading) -> str | None:
        """No rounding excuses a change there, since a cache would collect it with every call."""
        if (kept := self._untouched.get(name)) is None:
            return None
        sample, own = self.samples[name], self.expected[name].reference
        if found := values_mismatch(got.values.double(), own.double(), 0.0, kept.values, STRICT):
            return f"{name}{sample.locate(found.index) or ''}: {found.text}"
        if got.sums is None or kept.sums is None:
            return None
        if found := values_mismatch(got.sums, self.sums[name].values, 0.0, kept.sums, STRICT):
            return f"{name} changed in the {sample.run} values from {sample.locate_run(found.index[1])} on"
        return None

    def owed_to_tf32(self, name: str, got: Reading) -> tuple[float, float] | None:
        """For a tensor that passed only beside simulated TF32: its error, and the original's."""
        expected = self.expected[name]
        judged = self.simulated_tf32 and expected.floating and not self._saturates(name)
        return expected.owed_to_witnesses(got.values) if judged else None

    def _mismatch(self, name: str, got: Reading) -> str | None:
        expected, sample = self.expected[name], self.samples[name]
        # Zeros tie, and no change in the last bits moves them.
        tied = self.trial.style == "zeros" and expected.dtype != torch.bool
        if (self.trial.special or tied) and not expected.floating:
            return None
        if self._saturates(name):
            beyond_its_own_range = self.trial.style == "far" and not expected.truth.isfinite().all()
            if beyond_its_own_range or not expected.floating:
                return None
            found = values_mismatch(got.values, expected.truth, math.inf, expected.binding, self.lenience)
            return f"{name}{sample.locate(found.index) or ''}: {found.text}" if found else None
        if found := expected.mismatch(got.values, self.lenience):
            return f"{name}{sample.locate(found.index) or ''}: {found.text}"
        if got.sums is None:
            return None
        if found := self.sums[name].mismatch(got.sums, expected, self.lenience, self.trial.special):
            start = sample.locate_run(found.index[1])
            return f"{name}, the signed sum of {sample.run} values from {start} on: {found.text}"
        return None

    def _call_witnesses(self) -> Iterator[bool]:
        """Each step admits one more result that is as right as the original."""
        trial, expected = self.trial, self.expected
        few = any(each.truth.numel() < FEW_ELEMENTS and each.floating for each in expected.values())
        if any(each.has_masks for each in expected.values()):
            self._confirm_mask_values()
            yield True
        if trial.special:
            self._free_independent()
            yield True
            self._find_leaks()
            yield True
        if trial.style == "left-padded" and self.problem.has_softmax:
            self._free_hidden_rows()
            yield True
        if trial.style == "uneven":
            self._swamped = self._uncancelled()
            yield True
        if self._simulates and self.tf32 and self.in_float64:
            reference = {name: each.reference for name, each in expected.items()}
            for rounding in range(POOLED_DRAWS if few else 2):
                self.problem.load(trial)
                try:
                    rounded = self.truth.compute(
                        self.samples, reference, trial.seed, self.footprint, partial(Tf32Rounding, rounding)
                    )
                except NoFloat64:
                    break
                self.simulated_tf32 = True
                for name, values in rounded.items():
                    expected[name].admit(values)
                yield True
        ties = any(not each.floating for each in expected.values())
        if ties or self.sums or not self.in_float64:
            for draw in range(POOLED_DRAWS if ties or few else 2):
                self._admit_nudged(draw)
                yield True
        if self.in_float64:
            usual = POOLED_DRAWS if few else USUAL_DRAWS
            for draw in range(1, usual):
                for name, error in self._errors_on(draw).items():
                    expected[name].pooled = max(expected[name].pooled, error)
                yield True
            # With TF32 on, its rounding would pass for an amplified error.
            erratic = {name for name, each in expected.items() if not self.tf32 and each.erratic}
            for draw in range(usual, POOLED_DRAWS if erratic else 0):
                for name, error in self._errors_on(draw).items():
                    if name in erratic:
                        expected[name].rare = max(expected[name].rare, error)
                yield True

    def _movable(self, piece: Tensor) -> Tensor:
        """An input's values, with zeros for those that a witness must leave as they are."""
        finite = piece.nan_to_num(0.0, 0.0, 0.0)
        return unmasked(finite)[0] if self.trial.from_source else finite

    def _confirm_mask_values(self) -> None:
        """Large values that follow the inputs are results like the others."""
        suspects = {name: each for name, each in self.expected.items() if each.has_masks}
        stay = {name: torch.zeros_like(each.binding) for name, each in suspects.items()}
        # Which positions are masked may depend on the inputs too. One direction keeps most of them.
        for step in (-RESCALING, RESCALING):
            self.problem.load(self.trial)
            for tensor in self.problem.floats():
                for piece in span(tensor).split(CHUNK_ELEMENTS):
                    piece.add_(self._movable(piece), alpha=step)
            readings = self._read(self.trial)
            for name, each in suspects.items():
                moved = readings[name].values.double()
                stay[name] |= (moved == each.reference) | ((moved / each.reference - 1).abs() < STAYS)
        for name, each in suspects.items():
            bands = {at: beyond(each.truth, at) & ~beyond(each.truth, 8 * at) for at in each.levels}
            kept = [at for at, band in bands.items() if 2 * (stay[name] & band).sum() >= band.sum()]
            each.set_level(min(kept, default=math.inf))

    def _find_leaks(self) -> None:
        """PyTorch defines attention with an added mask, which hides no NaN. Its fused kernels hide some."""
        self.problem.load(self.trial)
        try:
            with _written_out(AddedMasks):
                readings = self._read(self.trial)
        except RuntimeError as error:
            if is_full(error) or isinstance(error, torch.AcceleratorError):
                raise
            return
        for name, reading in readings.items():
            self.expected[name].leaks = reading.values.isnan() & ~self.expected[name].truth.isnan()
            if reading.sums is not None:
                self.sums[name].binding &= ~reading.sums.isnan() | self.sums[name].values.isnan()

    def _free_hidden_rows(self) -> None:
        """Attention to no key at all has no right answer, and nor has what depends on it."""
        readings = []
        for share in (1.0, -1.0):
            self.problem.load(self.trial)
            try:
                with _written_out(partial(HiddenRows, share)):
                    readings.append(self._read(self.trial))
            except RuntimeError as error:
                if is_full(error) or isinstance(error, torch.AcceleratorError):
                    raise
                return
        for name, expected in self.expected.items():
            high, low = (reading[name] for reading in readings)
            expected.bind(high.values == low.values)
            if name in self.sums:
                self.sums[name].binding &= high.sums == low.sums

    def _uncancelled(self) -> set[str]:
        """What the original gives otherwise without the scaling, as it does around a skip connection."""
        even = self.trial.model_copy(update={"style": "signed"})
        self.problem.load(even)
        readings = self._read(even)
        return {
            name
            for name, each in self.expected.items()
            if (
                not largest((readings[name].values - each.reference) * ~each.masked) <= UNRELATED * each.scale
                if each.floating
                else (readings[name].values != each.reference).double().mean() > UNRELATED
            )
        }

    def _free_independent(self) -> None:
        """An output that doesn't depend on the special value got it by 0 * NaN, which algebra may skip."""
        readings = []
        for instead in (64.0, -64.0):
            self.problem.load(self.trial, instead)
            readings.append(self._read(self.trial))
        for name, expected in self.expected.items():
            high, low = (reading[name] for reading in readings)
            expected.bind(expected.truth.isfinite() | (high.values != low.values))
            if name in self.sums:
                self.sums[name].binding &= self.sums[name].values.isfinite() | (high.sums != low.sums)

    def _admit_nudged(self, draw: int) -> None:
        self.problem.load(self.trial)
        for at, tensor in enumerate(self.problem.floats()):
            step = torch.finfo(tensor.dtype).eps * (4 if tensor.element_size() > 2 else 1)
            generator = generator_for(tensor.device, self.trial.seed, at, draw)
            for piece in span(tensor).split(CHUNK_ELEMENTS):
                piece.addcmul_(
                    self._movable(piece),
                    torch.empty_like(piece).uniform_(-step, step, generator=generator),
                )
        for name, reading in self._read(self.trial).items():
            expected = self.expected[name]
            if not (self.in_float64 and expected.floating):
                expected.admit(reading.values)
            if reading.sums is not None:
                sums = self.sums[name]
                sums.noise = torch.maximum(
                    sums.noise, (reading.sums - sums.values).abs().nan_to_num(0.0, 0.0)
                )

    def _errors_on(self, draw: int) -> dict[str, float]:
        """The original's, on other inputs of this kind."""
        style = {"given": "fresh", "nan": "signed", "infinite": "signed"}.get(
            self.trial.style, self.trial.style
        )
        other = self.trial.model_copy(update={"style": style, "seed": self.trial.seed + 7919 * draw})
        self.problem.load(other)
        reference = {name: reading.values for name, reading in self._read(other).items()}
        self.problem.load(other)
        try:
            exact = self.truth.compute(self.samples, reference, other.seed, self.footprint)
        except NoFloat64:
            return {}
        others = {
            name: Expected(reference[name], exact[name], level=each.level)
            for name, each in self.expected.items()
        }
        self._find_absorbed(others, other)
        errors = {}
        for name, expected in self.expected.items():
            if expected.floating:
                drawn = others[name]
                # A scalar can come out near zero by chance, and its error doesn't shrink with it.
                shrink = (
                    1.0 if expected.truth.numel() < 4 else min(1.0, expected.scale / (drawn.scale or 1.0))
                )
                errors[name] = shrink * drawn.own_error
        return errors


@contextmanager
def _written_out(mode: Callable[[], Any]) -> Iterator[None]:
    """The mode sees the steps of fused attention too."""
    with mode(), PlainAttention():
        yield
