"""What the three parts of a split graph call: which tokens are live, and their rows. Inductor traces it."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor

from kernelopt.runtime.tokens.axes import Axes

# As `finfo.min` of float16. Softmax gives such a key no weight beside one whose mask value is 0.
_HIDDEN = -65504.0


def as_rows(tensor: Tensor, rank: int, axes: Axes, batch: int, length: int) -> Tensor:
    """One row for each token, of an operand that may be broadcast to `rank` dimensions."""
    tensor = tensor[(None,) * (rank - tensor.dim())].movedim(axes, tuple(range(len(axes))))
    tokens = (batch, length) if axes[1:] else (batch * length,)
    return tensor.expand(*tokens, *tensor.shape[len(axes) :]).reshape(batch * length, -1).contiguous()


def from_rows(rows: Tensor, live: Tensor, axes: Axes, rest: Sequence[int]) -> Tensor:
    """The inverse, with zeros for the tokens that were left out."""
    rows = torch.where(live.reshape(-1, 1), rows, rows.new_zeros(()))
    tokens = live.shape if axes[1:] else rows.shape[:1]
    return rows.reshape(*tokens, *rest).movedim(tuple(range(len(axes))), axes)


def passed(gate: Tensor, rank: int, axes: Axes, batch: int, length: int) -> Tensor:
    """The tokens for which some value of the gate is true, or not zero."""
    return as_rows(gate != 0, rank, axes, batch, length).any(1).reshape(batch, length)


def picked(
    pick: Callable[..., Tensor], args: Sequence[Any], shape: Sequence[int], axes: Axes, blank: Tensor
) -> Tensor:
    """The tokens of which an op that only selects takes a value. It is run on the tokens' numbers."""
    numbers = torch.arange(blank.numel(), device=blank.device)
    numbers = numbers.reshape(*(blank.shape if axes[1:] else numbers.shape), *[1] * (len(shape) - len(axes)))
    taken = pick(numbers.movedim(tuple(range(len(axes))), axes).expand(*shape), *args)
    return blank.flatten().index_put((taken.flatten(),), blank.new_ones(())).reshape(blank.shape)


def plan(needed: Tensor, masks: Sequence[tuple[Tensor | None, bool]]) -> list[Tensor]:
    """From the tokens that an output reads, and from each distinct mask with whether it is causal too.

    It returns the count of live tokens, which tokens those are, how many there are up to each, and for each
    mask a table of every token's first key, the end of its keys, and its sequence. The count is -1 unless
    those ranges say all that the masks do.
    """
    batch, length = needed.shape
    place = torch.arange(length, device=needed.device)
    live, read = needed, []
    for mask, causal in masks:
        mask = needed.new_zeros((), dtype=torch.float32) if mask is None else mask
        mask = mask[(None,) * (4 - mask.dim())][:, 0].expand(batch, length, length)
        mask = torch.where(place[:, None] >= place, mask, -torch.inf) if causal else mask
        read.append((mask == 0, (mask == 0) | (mask <= _HIDDEN)))
        live = live | (mask == 0).any(1)
    counts = live.sum(1, keepdim=True)
    ends = (live.cumsum(1) + counts.cumsum(0) - counts).int()
    sequence = torch.arange(batch, device=needed.device, dtype=torch.int32)[:, None].expand(batch, length)
    sound, tables = torch.ones_like(live), []
    for seen, plain in read:
        first = torch.where(seen, ends[:, None] - 1, torch.iinfo(torch.int32).max).amin(2)
        end = torch.where(seen, ends[:, None], 0).amax(2)
        # A query without any key fails too, since backends differ in what they give it.
        sound = sound & plain.all(2) & (end - first == seen.sum(2))
        tables.append(torch.stack([first * live, end * live, sequence], 2).reshape(-1, 3))
    return [torch.where((sound | ~live).all(), counts.sum(), -1), live, ends.flatten(), *tables]
