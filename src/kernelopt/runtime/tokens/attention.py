"""Attention over sequences that lie end to end, in which each query sees one range of keys."""

import torch
import torch.nn.functional as F
from torch import Tensor

from kernelopt.compat.inductor import call_as_is

WIDEST_HEAD = 256
# Many tiles of queries hold the end of one sequence and the start of the next.
_SHARES = 2

_library = torch.library.Library("kernelopt", "FRAGMENT")
# The first three are [1, heads, tokens, features]. A row of `table` is a first key, an end, and a sequence.
_library.define(
    "ranged_attention(Tensor queries, Tensor keys, Tensor values, Tensor table, float scale) -> Tensor",
    tags=(torch.Tag.needs_exact_strides,),
)


def _blank(queries: Tensor, *_others: object) -> Tensor:
    """Token by token in memory, as the next layer reads it."""
    _, heads, tokens, width = queries.shape
    return queries.new_empty(1, tokens, heads, width).transpose(1, 2)


def _by_sequence(queries: Tensor, keys: Tensor, values: Tensor, table: Tensor, scale: float) -> Tensor:
    out, (first, end, sequence) = _blank(queries).zero_(), table.T
    for number in sequence[end > first].unique():
        own = ((sequence == number) & (end > first)).nonzero()[:, 0]
        low, high = int(first[own].min()), int(end[own].max())
        place = torch.arange(low, high)
        seen = (place >= first[own, None]) & (place < end[own, None])
        parts = queries[:, :, own], keys[:, :, low:high], values[:, :, low:high]
        out[:, :, own] = F.scaled_dot_product_attention(*parts, seen, scale=scale, enable_gqa=True)
    return out


def by_kernel(queries: Tensor, keys: Tensor, values: Tensor, table: Tensor, scale: float) -> Tensor:
    from kernelopt.runtime.tokens.attention_kernel import attend_ranges, tiling

    out, (_, heads, tokens, width) = _blank(queries), queries.shape
    tiles = tiling(width, queries.element_size())
    parts = [each if each.stride(3) == 1 else each.contiguous() for each in (queries, keys, values)]
    strides = [step for each in parts for step in each.stride()[1:3]]
    groups = heads // keys.shape[1], heads // values.shape[1]
    with torch.cuda.device_of(queries):
        attend_ranges[(-(-tokens // tiles["ROWS"]) * heads, _SHARES)](
            *parts, table.contiguous(), out, tokens, scale, *strides, heads, *groups, width, **tiles
        )
    return out


_library.impl("ranged_attention", _by_sequence, "CPU")
_library.impl("ranged_attention", by_kernel, "CUDA")
torch.library.register_fake("kernelopt::ranged_attention", _blank, lib=_library)
ranged_attention = torch.ops.kernelopt.ranged_attention.default
call_as_is(ranged_attention)
