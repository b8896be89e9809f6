"""One query token's attention over a cache: split over the keys that the mask leaves, then merged.

A unit is one sequence's key head. A rule supplies these functions of the tuple `operands`:

- `positions` gives whether all indices are in range, the row to write (or -1), and the other indices.
- `vectors` gives a unit's queries, its new key and its new value.
- `caches` gives where a unit's keys and values start.
- `scores` turns scaled products into what the softmax takes. Of zeros, it gives the mask.
"""

from typing import Any, NamedTuple

import torch
import triton
import triton.language as tl
from triton.language.extra.cuda import gdc_launch_dependents

from kernelopt.tools.kernels.conv.convolution import prefetch
from kernelopt.tools.kernels.conv.geometry import follow


class Sizes(NamedTuple):
    # The heads that share a unit, and those of them that one program serves.
    group: int
    heads: int
    keys: int
    # The features of a key and of a value.
    d: int
    e: int
    # The strides from key to key and from feature to feature, and the same for the values.
    steps: tuple[int, ...]
    scale: float
    writes: bool
    # Whether `scores` only adds the mask.
    adds: bool
    # Whether a row whose keys are all -inf gives 0, and not NaN.
    safe: bool


class Tiles(NamedTuple):
    """A tile has `bn` keys. `rows`, `bd`, `be` and `turns` are rounded up to powers of two."""

    rows: int
    bn: int
    bd: int
    be: int
    splits: int
    turns: int
    # Where the last turn's keys end.
    end: int
    # 1 if the new key has a split of its own.
    apart: int
    # Whether a program's first tile is fetched before the wait.
    fetches: bool


@triton.jit
def checked_index(Index: tl.tensor, SIZE: tl.constexpr, WRAPS: tl.constexpr) -> tuple[tl.tensor, tl.tensor]:
    """An index that is safe to use, and whether it was in range. No load then waits for an assertion."""
    at = tl.load(Index).to(tl.int64)
    if WRAPS:
        at = tl.where(at < 0, at + SIZE, at)
    inside = (at >= 0) & (at < SIZE)
    return tl.where(inside, at, 0), inside


@triton.jit
def _mask(row: tl.tuple, head: tl.tensor, n: tl.tensor, SCORES: tl.constexpr) -> tl.tensor:
    """What the mask adds to these keys. NaN hides nothing."""
    added = SCORES(tl.zeros(n.shape, tl.float32), row[0], row[1], row[2], head, n)
    return tl.where(added == added, added, 0.0)


@triton.jit
def _within(n: tl.tensor, N: tl.constexpr, END: tl.constexpr) -> tl.tensor:
    """Past the last key, its mask is read again."""
    return tl.minimum(n, N - 1) if END > N else n


@triton.jit
def _hiding(
    peak: tl.tensor, row: tl.tuple, head: tl.tensor, SCORES: tl.constexpr, N: tl.constexpr
) -> tl.tensor:
    """The greatest mask value that hides a key. A finite one does only if another key's lies far above it.

    `peak` is that of one key. Only where that key is hidden is the rest of the row read.
    """
    start = 0
    while (peak <= -32768.0) & (start < N):
        peak = tl.max(_mask(row, head, tl.minimum(start + tl.arange(0, 1024), N - 1), SCORES))
        start += 1024
    return tl.where(peak > -32768.0, -65504.0, float("-inf"))


@triton.jit
def _either(one: tl.tensor, other: tl.tensor) -> tl.tensor:
    return one | other


@triton.jit
def _highest_bit(bits: tl.tensor) -> tl.tensor:
    """A float's exponent: negative for no bit, and one too many where a long run of ones rounds up."""
    return (bits.to(tl.float32).to(tl.int32, bitcast=True) >> 23) - 127


@triton.jit
def _share(score: tl.tensor, top: tl.tensor) -> tl.tensor:
    return tl.exp2((score - tl.where(top == float("-inf"), 0.0, top)) * 1.4426950408889634)


@triton.jit
def _normalized(total: tl.tensor, weight: tl.tensor, SAFE: tl.constexpr) -> tl.tensor:
    return total * tl.where(weight == 0, 0.0 if SAFE else float("nan"), 1.0 / weight)


@triton.jit
def _fetch(
    Cache: tl.tensor, STEP: tl.constexpr, WIDTH: tl.constexpr, N: tl.constexpr, BN: tl.constexpr
) -> None:
    """Starts a program's first tile on its way to the L2 cache, 32 features at a time."""
    PIECES: tl.constexpr = triton.next_power_of_2((WIDTH + 31) // 32)
    cell = tl.arange(0, BN * PIECES)
    n = tl.minimum(tl.program_id(1) * BN + cell // PIECES, N - 1)
    prefetch(Cache + n * STEP + tl.minimum(cell % PIECES * 32, WIDTH - 1))


@triton.jit
def _with_tile(
    sums: tl.tuple, q: tl.tensor, Caches: tl.tuple, row: tl.tuple, head: tl.tensor, n: tl.tensor,
    wanted: tl.tensor, SCORES: tl.constexpr, S: tl.constexpr, T: tl.constexpr,
) -> tl.tuple:  # fmt: skip
    """The softmax's greatest score, weights and total, with the keys `n`. The weights are added up later."""
    d, e = tl.arange(0, T.bd)[:, None], tl.arange(0, T.be)[None, :]
    wanted = wanted & (n < S.keys) if T.end > S.keys else wanted
    seen = wanted & (n != row[1][1].to(tl.int32)) if T.apart else wanted
    keys = _within(n, S.keys, T.end)[None, :]
    # Behind the product's barrier, this load would wait for memory again.
    added = SCORES(0.0, row[0], row[1], row[2], head, keys) if S.adds else 0.0
    k = tl.load(Caches[0] + n[None, :] * S.steps[0] + d * S.steps[1], wanted[None, :] & (d < S.d), 0.0)
    v = tl.load(Caches[1] + n[:, None] * S.steps[2] + e * S.steps[3], seen[:, None] & (e < S.e), 0.0)
    score = tl.dot(q, k.to(q.dtype), input_precision="ieee") * S.scale
    score = score + added if S.adds else SCORES(score, row[0], row[1], row[2], head, keys)
    score = tl.where(seen[None, :], score, float("-inf"))
    top = tl.max(score, 1, keep_dims=True)
    if sums is None:
        weights = _share(score, top)
        sums = top, weights, tl.dot(weights.to(q.dtype), v.to(q.dtype), input_precision="ieee")
    else:
        top = tl.maximum(top, sums[0])
        weights, fade = _share(score, top), _share(sums[0], top)
        total = tl.dot(weights.to(q.dtype), v.to(q.dtype), sums[2] * fade, input_precision="ieee")
        sums = top, sums[1] * fade + weights, total
    return sums


@triton.jit
def _store_row(
    Caches: tl.tuple, at: tl.tuple, owns: tl.tensor, key: tl.tensor, value: tl.tensor, S: tl.constexpr,
    T: tl.constexpr,
) -> None:  # fmt: skip
    """Where several programs share a unit's heads, each stores the same values."""
    row, d, e = tl.arange(0, T.rows)[:, None], tl.arange(0, T.bd)[None, :], tl.arange(0, T.be)[None, :]
    slot, stores = at[1] + 0 * row, at[0] & owns & (row == 0)
    tl.store(Caches[0] + slot * S.steps[0] + d * S.steps[1], key, stores & (d < S.d))
    tl.store(Caches[1] + slot * S.steps[2] + e * S.steps[3], value, stores & (e < S.e))


@triton.jit
def _hand_over(
    Out: tl.tensor, Sums: tl.tensor, heads: tl.tensor, top: tl.tensor, weight: tl.tensor, total: tl.tensor,
    S: tl.constexpr, T: tl.constexpr,
) -> None:  # fmt: skip
    slot, real = heads * (T.splits + T.apart) + tl.program_id(1), tl.arange(0, T.rows)[:, None] < S.heads
    e = tl.arange(0, T.be)[None, :]
    if Sums is None:
        total = _normalized(total, weight, S.safe)
    else:
        tl.store(Sums + 2 * slot, top, real)
        tl.store(Sums + 2 * slot + 1, weight, real)
    tl.store(Out + slot * S.e + e, total, real & (e < S.e))


@triton.jit
def attend_split(
    operands: tl.tuple, Out: tl.tensor, Sums: tl.tensor, POSITIONS: tl.constexpr, VECTORS: tl.constexpr,
    CACHES: tl.constexpr, SCORES: tl.constexpr, TYPE: tl.constexpr, S: tl.constexpr, T: tl.constexpr,
    PDL: tl.constexpr,
) -> None:  # fmt: skip
    """Bound by latency for one sequence and by memory for many. A program serves some heads of one unit.

    The splits take the tiles in turn, so a short live range is spread over all of them. With several turns,
    a program reads its mask first and skips what is hidden. With one, it loads its tile together with the
    queries, and the new key gets a split of its own.
    """
    block, split = tl.program_id(0).to(tl.int64), tl.program_id(1)
    unit, first_head = block // (S.group // S.heads), block % (S.group // S.heads) * S.heads
    head = first_head + tl.arange(0, T.rows)[:, None] % S.heads
    real, Caches = tl.arange(0, T.bd)[None, :] < S.d, CACHES(operands, unit)
    if T.fetches:
        _fetch(Caches[0], S.steps[0], S.d, S.keys, T.bn)
        _fetch(Caches[1], S.steps[2], S.e, S.keys, T.bn)
    follow(PDL)
    # Any earlier, the next product's weights would be ahead of this kernel's loads in the memory's queues.
    if PDL:
        gdc_launch_dependents()
    at = POSITIONS(operands)
    row = operands, at, unit
    if T.apart and split == T.splits:
        added = SCORES(0.0, operands, at, unit, head, at[1]) if S.adds else 0.0
        query, key, value = VECTORS(operands, at, unit, head)
        own = tl.where(real, query.to(TYPE).to(tl.float32) * key.to(TYPE).to(tl.float32), 0.0)
        own = tl.sum(own, 1, keep_dims=True) * S.scale
        own = own + added if S.adds else SCORES(own, operands, at, unit, head, at[1])
        share = _share(own, own)
        _store_row(Caches, at, True, key, value, S, T)
        _hand_over(Out, Sums, unit * S.group + head, own, share, share * value.to(TYPE).to(tl.float32), S, T)
    else:
        n, cell = split * T.bn + tl.arange(0, T.bn), tl.arange(0, T.turns * T.bn)
        keys = (cell // T.bn * T.splits + split) * T.bn + cell % T.bn
        mask = _mask(row, first_head, _within(keys, S.keys, T.turns * T.splits * T.bn), SCORES)
        witness = _mask(row, first_head, tl.maximum(at[1], 0) + tl.arange(0, 1), SCORES)
        q, new_key, new_value = VECTORS(operands, at, unit, head)
        q = tl.where(real & (head >= 0), q, 0.0).to(TYPE)
        if S.writes and not T.apart:
            _store_row(Caches, at, at[1].to(tl.int32) // T.bn % T.splits == split, new_key, new_value, S, T)
            tl.debug_barrier()
        if T.turns == 1:
            sums = _with_tile(None, q, Caches, row, head, n, n >= 0, SCORES, S, T)
        else:
            live = (mask > _hiding(tl.max(witness), row, first_head, SCORES, S.keys)) & (keys < S.keys)
            bits = tl.reduce(live.to(tl.uint32) << (cell // T.bn).to(tl.uint32), 0, _either)
            first = tl.maximum(_highest_bit(bits ^ (bits & (bits - 1))), 0)
            zero = tl.zeros(head.shape, tl.float32)
            sums = zero - float("inf"), zero + 0 * n[None, :], zero + 0 * tl.arange(0, T.be)[None, :]
            # Triton 3.9 loads single elements in a loop whose start is not a constant.
            for step in range(tl.minimum(_highest_bit(bits) + 1, T.end // (T.splits * T.bn)) - first):
                turn = first + step
                shown = tl.broadcast_to((bits >> tl.cast(turn, tl.uint32)) & 1 != 0, n.shape)
                sums = _with_tile(sums, q, Caches, row, head, n + turn * T.splits * T.bn, shown, SCORES, S, T)
        weight = tl.sum(sums[1], 1, keep_dims=True)
        _hand_over(Out, Sums, unit * S.group + head, sums[0], weight, sums[2], S, T)
    tl.device_assert(at[0], "an index is outside the cache or its table")


@triton.jit
def merge_splits(
    Parts: tl.tensor, Sums: tl.tensor, Out: tl.tensor, E: tl.constexpr, SAFE: tl.constexpr,
    SPLITS: tl.constexpr, BS: tl.constexpr, BE: tl.constexpr, PDL: tl.constexpr,
) -> None:  # fmt: skip
    """Bound by latency: a program has all splits of BE features of one head in flight at once."""
    head, split = tl.program_id(0).to(tl.int64), tl.arange(0, BS)[:, None]
    slot, real = head * SPLITS + split, split < SPLITS
    e = tl.program_id(1) * BE + tl.arange(0, BE)[None, :]
    follow(PDL, True)
    top, weight = tl.load(Sums + 2 * slot, real, float("-inf")), tl.load(Sums + 2 * slot + 1, real, 0.0)
    parts = tl.load(Parts + slot * E + e, real & (e < E), 0.0)
    share = _share(top, tl.max(top, 0, keep_dims=True))
    total, weight = tl.sum(parts * share, 0, keep_dims=True), tl.sum(weight * share, 0, keep_dims=True)
    tl.store(Out + head * E + e, _normalized(total, weight, SAFE), e < E)


def split_attention(
    out: torch.Tensor, operands: Any, functions: Any, dtype: Any, sizes: Sizes, config: dict[str, int]
) -> torch.Tensor:
    """The products take operands of `dtype`."""
    fit, bn, splits, pdl = triton.next_power_of_2, config["BN"], config["splits"], bool(config["pdl"])
    count, e, turns = out.numel() // sizes.e, sizes.e, triton.cdiv(sizes.keys, bn * splits)
    apart = int(sizes.writes and splits > 1 and turns == 1)
    # The interpreter has no assembly.
    fetches = pdl and out.is_cuda and sizes.steps[1] == sizes.steps[3] == 1
    # With a row for each warp, the queries' norm needs no barrier.
    rows, widths = max(fit(sizes.heads), config["warps"]), (max(16, fit(sizes.d)), max(16, fit(e)))
    tiles = Tiles(rows, bn, *widths, splits, fit(turns), turns * splits * bn, apart, fetches)
    shares = splits + apart
    parts = out.new_empty((count, shares, e), dtype=torch.float32) if splits > 1 else out
    sums = out.new_empty((count, shares, 2), dtype=torch.float32) if splits > 1 else None
    # Triton keeps assertions only with `debug`, which would also check every integer operation.
    attend_split[(count // sizes.heads, shares)](
        operands, parts, sums, *functions, dtype, sizes, tiles, pdl, num_warps=config["warps"],
        num_stages=config["stages"], maxnreg=config["registers"], launch_pdl=pdl, debug=True,
        sanitize_overflow=False,
    )  # fmt: skip
    if splits > 1:
        across = min(fit(e), max(16, 256 // fit(shares)))
        merge_splits[(count, triton.cdiv(e, across))](
            parts, sums, out, e, sizes.safe, shares, fit(shares), across, pdl,
            num_warps=min(8, max(1, fit(shares) * across // 1024)), launch_pdl=pdl,
        )  # fmt: skip
    return out
