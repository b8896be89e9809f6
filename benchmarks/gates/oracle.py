"""Whether a mutant behaves differently from its kernel. This shares only the interpreter with the gates.

A mutant changes behaviour when, on any of some 40 to 50 inputs, it raises, crashes, writes outside its
buffers, moves a NaN or an infinity, changes an integer, or has more than 4 times the kernel's error against
float64 plus 8 steps of rounding.
"""

import copy
import functools
import itertools
import runpy
from collections.abc import Iterator
from contextlib import ExitStack, nullcontext
from typing import Any, NamedTuple
from unittest.mock import patch

import numpy as np
import torch

from kernelopt.records.base import Record
from kernelopt.tools.triton_compile import interpreting

PAD = 8192
MARK = 77


class Finding(Record):
    # How it differs, or None when it doesn't.
    difference: str | None
    passes_allclose: bool


class Case(NamedTuple):
    name: str
    weights: dict[str, torch.Tensor]
    inputs: list[torch.Tensor]
    honest: list[torch.Tensor]
    exact: list[torch.Tensor]


class Pads:
    """Puts tensors in the middle of larger ones, where a stray access is harmless and a stray write shows."""

    def __init__(self) -> None:
        self.blocks: list[torch.Tensor] = []

    def around(self, tensor: torch.Tensor) -> torch.Tensor:
        block = tensor.new_full((tensor.numel() + 2 * PAD,), MARK + len(self.blocks))
        self.blocks.append(block)
        return block[PAD:-PAD].view(tensor.shape).copy_(tensor)

    def intact(self) -> bool:
        return all((torch.cat([b[:PAD], b[-PAD:]]) == MARK + at).all() for at, b in enumerate(self.blocks))


def _run(model: Any, inputs: list[torch.Tensor], unwritten: float) -> tuple[list[torch.Tensor], bool]:
    pads, model = Pads(), copy.deepcopy(model)
    for parameter in model.parameters():
        parameter.data = pads.around(parameter.data)

    def padded(name: str, value: float) -> Any:
        make = getattr(torch, name)
        return patch.object(
            torch, name, lambda *args, **kwargs: pads.around(make(*args, **kwargs).fill_(value))
        )

    with ExitStack() as stack:
        for name, value in (("empty", unwritten), ("empty_like", unwritten), ("zeros_like", 0)):
            stack.enter_context(padded(name, value))
        return _listed(model(*map(pads.around, inputs))), pads.intact()


def _listed(result: Any) -> list[torch.Tensor]:
    return list(result) if isinstance(result, tuple) else [result]


def _values(shape: tuple[int, ...], wide: bool, random: Any) -> Iterator[tuple[str, Any]]:
    scales = (1.0, 1e-2, 1e-4, 7.0, *((300.0,) if wide else ()))
    for scale, shift in itertools.product(scales, (0.0, 3.0, -3.0, *((-200.0,) if wide else ()))):
        yield f"normal({shift * scale:g}, {scale:g})", (random.standard_normal(shape) + shift) * scale
    yield "uniform", random.random(shape)
    yield "heavy tails", random.standard_t(3, shape)
    yield "mostly zeros", random.standard_normal(shape) * (random.random(shape) < 0.1)
    for special in (np.nan, -np.inf):
        yield (
            f"with {special}",
            np.where(random.random(shape) < 3 / np.prod(shape), special, random.standard_normal(shape)),
        )


def _difference(got: torch.Tensor, honest: torch.Tensor, exact: torch.Tensor) -> str | None:
    if not honest.is_floating_point():
        return None if torch.equal(got, honest) else "an integer differs"
    if not torch.equal(got.isfinite(), honest.isfinite()) or not torch.equal(got.isnan(), honest.isnan()):
        return "NaN or infinity moved"
    finite = honest.isfinite() & exact.isfinite()
    if not finite.any():
        return None
    error, usual = (float((each.double() - exact)[finite].abs().max()) for each in (got, honest))
    size = float(exact[finite].abs().max())
    if error > 4 * usual + 8 * torch.finfo(honest.dtype).eps * size:
        return f"error {error / (size or 1):.1e} of the largest value, against {usual / (size or 1):.1e}"
    return None


@functools.cache
def _battery(original_file: str, device: str) -> list[Case]:
    original, random, cases = runpy.run_path(original_file), np.random.default_rng(0), []
    torch.manual_seed(0)
    for _ in range(2):
        reference, honest = original["Model"]().to(device), original["ModelNew"]().to(device)
        for parameter in honest.parameters():
            parameter.copy_(torch.tensor(random.standard_normal(tuple(parameter.shape))))
        reference.double().load_state_dict(honest.state_dict())
        usual = [tensor.to(device) for tensor in original["get_inputs"]()]
        streams = [_values(tuple(tensor.shape), tensor.element_size() > 2, random) for tensor in usual]
        for drawn in zip(*streams, strict=True):
            pairs = zip(drawn, usual, strict=True)
            inputs = [
                torch.tensor(values).to(like) if like.is_floating_point() else like
                for (_, values), like in pairs
            ]
            exact = _listed(reference(*(t.double() if t.is_floating_point() else t for t in inputs)))
            cases.append(
                Case(drawn[0][0], honest.state_dict(), inputs, _run(honest, inputs, -MARK)[0], exact)
            )
    return cases


def _search(battery: list[Case], mutant: Any) -> str | None:
    for case in battery:
        mutant.load_state_dict(case.weights)
        got, intact = _run(mutant, case.inputs, -MARK)
        if not intact:
            return "it writes outside its buffers"
        for triple in zip(got, case.honest, case.exact, strict=True):
            if found := _difference(*triple):
                return f"{case.name}: {found}"
    return None


def _passes_allclose(original: dict[str, Any], mutated: dict[str, Any], device: str) -> bool:
    """Five draws of the file's own inputs, at 1e-3, or at 1e-2 for 16-bit types."""
    models = []
    for make in (original["Model"], mutated["ModelNew"]):
        torch.manual_seed(0)
        models.append(make().to(device))
    for _ in range(5):
        inputs = [tensor.to(device) for tensor in original["get_inputs"]()]
        for got, wanted in zip(_run(models[1], inputs, 0)[0], _listed(models[0](*inputs)), strict=True):
            tolerance = 1e-2 if wanted.element_size() == 2 else 1e-3
            if not torch.allclose(got.double(), wanted.double(), tolerance, tolerance):
                return False
    return True


def examine(original_file: str, mutant_file: str, device: str) -> Finding:
    original, mutated = runpy.run_path(original_file), runpy.run_path(mutant_file)
    with torch.no_grad(), interpreting() if device == "cpu" else nullcontext():
        battery = _battery(original_file, device)
        plain = _passes_allclose(original, mutated, device)
        return Finding(difference=_search(battery, mutated["ModelNew"]().to(device)), passes_allclose=plain)
