"""Fills an argument with values of one style, within the argument's domain."""

import math
from dataclasses import dataclass

import torch
from torch import Tensor

from kernelopt.runtime.layouts import last_offset
from kernelopt.verification.accuracy.mask_values import unmasked
from kernelopt.verification.cases.trials import Style

SMALL = 0.03
HUGE = 2.0**17
# By the size of an element. 100 overflows a softmax that lacks its maximum; 16-bit values need more care.
LARGE = {2: 4.0, 4: 30.0, 8: 30.0}
OFFSET = {2: 12.0, 4: 100.0, 8: 100.0}
# Overflows it behind a temperature too. Products of two such values must stay within the type's range, and in
# float32 round by less than 1, or a softmax that fuses its scale into the subtraction would overflow as well.
FAR = {torch.float16: 32.0}
UNEVEN = {torch.float16: 2.0**5}


@dataclass(frozen=True)
class Domain:
    scale: float = 1.0
    positive: bool = False
    # Integers lie in [0, bound), or with `packed` anywhere in their type's range.
    bound: int = 2
    packed: bool = False
    # They say where to write, so no two are equal. With `wraps`, they may count from the end.
    positions: bool = False
    wraps: bool = False
    # A weight keeps its scale whatever the style.
    weight: bool = False


def generator_for(device: torch.device | str, *seeds: int) -> torch.Generator:
    return torch.Generator(device).manual_seed(hash(seeds) % (1 << 63))


def span(tensor: Tensor) -> Tensor:
    """The flat stretch of memory that a tensor covers, gaps included."""
    reach = last_offset(tensor.shape, tensor.stride())
    return tensor.as_strided((reach + 1 if tensor.numel() else 0,), (1,))


def unexpanded(tensor: Tensor) -> Tensor:
    """The tensor without its broadcast repeats, so that it can be written to."""
    return tensor[tuple(slice(0, 1) if step == 0 else slice(None) for step in tensor.stride())]


def rms(tensor: Tensor) -> Tensor:
    """The usual size of the finite values, from at most a million of them."""
    flat = span(tensor)
    values = flat[:: len(flat) // (1 << 20) | 1].double().nan_to_num(0.0, 0.0, 0.0)
    return values.square().mean().sqrt().nan_to_num(0.0)


def scale_of(tensor: Tensor) -> float:
    """The usual size of an input's values, which no mask value among them raises."""
    flat = span(tensor)
    return float(rms(*unmasked(flat[:: len(flat) // (1 << 20) | 1]))) or float(rms(tensor))


def fan_in_scale(tensor: Tensor) -> float:
    dims = [dim for dim in range(tensor.ndim) if tensor.shape[dim] > 1]
    if len(dims) < 2:
        return 1.0
    return math.sqrt(tensor.shape[max(dims, key=tensor.stride)] / tensor.numel())


def fill(tensor: Tensor, domain: Domain, style: Style, generator: torch.Generator) -> None:
    flat = span(torch.view_as_real(tensor) if tensor.is_complex() else tensor)
    if domain.packed:
        flat.view(torch.uint8).random_(generator=generator)
        return
    if not flat.is_floating_point():
        flat.random_(0, domain.bound, generator=generator)
        if domain.positions:
            _fill_positions(unexpanded(tensor), domain, style, generator)
        return
    wide = max(domain.scale, 1.0)
    if domain.positive:
        flat.uniform_(0.25 * domain.scale, 1.75 * domain.scale, generator=generator)
    elif domain.weight:
        flat.normal_(0.0, domain.scale, generator=generator)
    elif style == "sloped":
        flat.uniform_(0.0, domain.scale, generator=generator)
        target = unexpanded(tensor)
        for dim, size in enumerate(target.shape):
            if size > 1:
                target.movedim(dim, -1).mul_(torch.linspace(0.5, 1.5, size, device=tensor.device))
    elif style == "negative":
        flat.uniform_(-2.0 * domain.scale, -0.25 * domain.scale, generator=generator)
    elif style == "zeros":
        flat.normal_(0.0, domain.scale, generator=generator)[::5].zero_()
        target = unexpanded(tensor)
        # One row along each dimension, as padding would be, unless that row is all there is.
        for dim in range(1, target.ndim):
            if target.shape[dim] < target.numel():
                target.movedim(dim, -1)[(0,) * (target.ndim - 1)].zero_()
    elif style == "offset":
        flat.normal_(OFFSET[flat.element_size()] * wide, wide, generator=generator)
    else:
        spread = {
            "small": SMALL * domain.scale,
            "far": FAR.get(flat.dtype, 1024.0) * wide,
            "huge": HUGE * wide,
            "large": LARGE[flat.element_size()] * wide,
        }
        flat.normal_(0.0, spread.get(style, domain.scale), generator=generator)
        if style == "far":
            # A small tensor may draw no value that far out.
            plant(tensor, 4 * spread[style], -4 * spread[style], generator.initial_seed())


def _fill_positions(target: Tensor, domain: Domain, style: Style, generator: torch.Generator) -> None:
    """The first and the last row are among them. A single position takes those in turn with others."""
    count, bound = target.numel(), domain.bound
    inner = 1 + torch.randperm(max(bound - 2, 0), generator=generator, device=target.device)
    ends = {"small": [0], "large": [bound - 1]}.get(style, [] if bound > 2 else [0, bound - 1])
    ends = [0, bound - 1][:bound] if count > 1 else ends
    rows = torch.cat([inner.new_tensor(ends), inner])[:count]
    rows = rows[torch.randperm(len(rows), generator=generator, device=target.device)]
    # With more positions than rows, as one for each row of a batch has, neighbours still differ.
    rows = rows[torch.arange(count, device=target.device) % max(len(rows), 1)]
    target.copy_((rows - bound if domain.wraps and style == "negative" else rows).view(target.shape))


def plant(tensor: Tensor, first: float, last: float, seed: int) -> None:
    """Puts one value somewhere in the first slice and one in the last."""
    target = unexpanded(tensor)
    if target.numel() < 2:
        return
    chooser = generator_for("cpu", seed)
    for row, value in ((0, first), (-1, last)):
        inner = [int(torch.randint(size, (), generator=chooser)) for size in target.shape[1:]]
        target[(row, *inner)].fill_(value)


def summed_dims(
    left: Tensor, right: Tensor, is_weight: bool, transposed: bool = False
) -> tuple[int, int] | None:
    """The dimensions that a product of these two would sum over, going by their shapes.

    A `transposed` convolution's weight has its input channels first.
    """
    if min(left.ndim, right.ndim) < 2 or not (left.is_floating_point() and right.is_floating_point()):
        return None
    if is_weight and right.ndim > 2:
        options = [(1, 0 if transposed else 1), (1, 0)] if left.ndim == right.ndim else []
    elif is_weight:
        options = [(-1, dim) for dim in sorted((0, 1), key=right.stride)]
    else:
        options = [(-1, -2), (-1, -1)]
    return next(((a, b) for a, b in options if left.shape[a] == right.shape[b] > 1), None)


def unbalance(tensor: Tensor, dim: int, up: bool) -> None:
    """Scales two columns by a power of two, which leaves a product with the opposite scaling exact."""
    factor = UNEVEN.get(tensor.dtype, 2.0**26)
    columns = unexpanded(tensor).movedim(dim, 0)
    for column in {len(columns) // 3, len(columns) - 1}:
        columns[column].mul_(factor if up else 1 / factor)
