"""Products of a few rows with live weights, as in a step of generation. Reading the weights bounds them.

A rule writes two functions for these kernels: `row_norm` waits for the launch before and computes a row for
the products, and `row_results` finishes and stores a tile of one result. Tiles are [columns, rows].

Every launch may start before those ahead of it have ended. Until it has waited, it touches only the weights.
"""

import itertools
from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
import triton
import triton.language as tl
from triton.language.extra.cuda import gdc_launch_dependents

from kernelopt.tools.kernels.conv.geometry import follow


class Layers(NamedTuple):
    """The weights of one launch. Tuples have an entry for each result."""

    rows: int
    depth: int
    widths: tuple[int, ...]
    # Each result's first tile, and its weights' strides along the depth and from column to column.
    starts: tuple[int, ...]
    down: tuple[int, ...]
    across: tuple[int, ...]


class Norm(NamedTuple):
    """What comes before the products. `kept` are the tensors of it that others read too."""

    function: Any
    kept: tuple[torch.Tensor, ...]


@triton.jit
def own_columns(
    Weights: tl.tuple, tile: tl.tensor, within: tl.tensor, L: tl.constexpr, BN: tl.constexpr
) -> tl.tuple:
    """The result that a tile belongs to, its columns there, and that result's weights.

    It selects and doesn't branch, so that all programs share one loop and one wait.
    """
    which, start, W = 0, 0, Weights[0]
    width, down, across = L.widths[0], L.down[0], L.across[0]
    for at in tl.static_range(1, len(Weights)):
        later = tile >= L.starts[at]
        which, start = tl.where(later, at, which), tl.where(later, L.starts[at], start)
        W, width = tl.where(later, Weights[at], W), tl.where(later, L.widths[at], width)
        down, across = tl.where(later, L.down[at], down), tl.where(later, L.across[at], across)
    column = (tile - start) * BN + within
    return which, column, W, (column.to(tl.int64) * across, down, column < width)


@triton.jit
def weight_tile(
    W: tl.tensor, lines: tl.tuple, k: tl.tensor, DEPTH: tl.constexpr, RAGGED: tl.constexpr
) -> tl.tensor:
    """Each weight is read once, so it should not push the activations out of the caches."""
    offset, down, mask = lines
    if RAGGED:
        mask = mask & (k < DEPTH)
    return tl.load(W + offset + k.to(tl.int64) * down, mask, 0.0, eviction_policy="evict_first")


@triton.jit
def inverse_root(x: tl.tensor) -> tl.tensor:
    """As torch's `rsqrt` on a GPU. An exact root has a branch, which costs registers and time."""
    tiny = x < 2.0**-100
    return tl.rsqrt(tl.where(tiny, x * 2.0**64, x)) * tl.where(tiny, 2.0**32, 1.0)


@triton.jit
def multiplied(tile: tl.tensor, x: tl.tensor) -> tl.tensor:
    """With rows `x`, the tile still holds the weights."""
    if x is None:
        product = tile
    elif len(x.shape) == 3:
        product = tl.sum(tl.dot(tile, x, input_precision="ieee"), 0)
    else:
        product = tl.sum(tile.to(tl.float32) * x, 1, keep_dims=True)
    return product


@triton.jit
def fetch_runs(pointers: tl.tensor, count: tl.tensor) -> None:
    """Starts `count` weights from each pointer on their way to the L2 cache, in whole pieces of 16 bytes."""
    size = count * (pointers.dtype.element_ty.primitive_bitwidth // 8) & -16
    tl.inline_asm_elementwise(
        """{ .reg .pred any; .reg .b64 at, policy; // $0
        setp.gt.s32 any, $2, 0; and.b64 at, $1, -16; createpolicy.fractional.L2::evict_first.b64 policy;
        @any cp.async.bulk.prefetch.L2.global.L2::cache_hint [at], $2, policy; }""",
        "=r,l,r", [pointers, size], tl.int32, False, 1,
    )  # fmt: skip


@triton.jit
def whole_columns(
    Weights: tl.tuple, Up: tl.tensor, tile: tl.tensor, k: tl.tensor, L: tl.constexpr, BN: tl.constexpr
) -> tl.tuple:
    which, column, W, lines = own_columns(Weights, tile, tl.arange(0, BN)[:, None], L, BN)
    RAGGED: tl.constexpr = k.numel > L.depth
    w = weight_tile(W, lines, k, L.depth, RAGGED)
    return which, column, w, w if Up is None else weight_tile(Up, lines, k, L.depth, RAGGED)


@triton.jit
def whole_rows_product(
    X: tl.tensor, Weights: tl.tuple, Up: tl.tensor, Outs: tl.tuple, operands: tl.tuple, Kept: tl.tuple,
    results: tl.constexpr, norm: tl.constexpr, L: tl.constexpr, BN: tl.constexpr, LANES: tl.constexpr,
    TURNS: tl.constexpr, PDL: tl.constexpr,
) -> None:  # fmt: skip
    """A program holds whole rows, so it takes their norm itself, once for its TURNS tiles of whole columns.

    It loads the first tile before it waits. Without LANES it holds one row. With them, each warp multiplies
    its own part of the depth on tensor cores, and the tiles pass through shared memory.
    """
    BK: tl.constexpr = triton.next_power_of_2(L.depth)
    BM: tl.constexpr = max(8, triton.next_power_of_2(L.rows)) if LANES else 1
    tile, row, whole = tl.program_id(0), tl.arange(0, BM)[None, :], tl.arange(0, BK)[None, :]
    k = whole
    if LANES:
        k = tl.arange(0, LANES)[:, None, None] * (BK // LANES) + tl.arange(0, BK // LANES)[None, None, :]
    if PDL:
        gdc_launch_dependents()
    which, column, w, up = whole_columns(Weights, Up, tile, k, L, BN)
    line = tl.arange(0, BM)[:, None] if L.rows > 1 else 0
    if X is None:
        x = norm(operands, Kept, line, whole, (tile == 0) & (line < L.rows), PDL)
        x = tl.where(whole < L.depth, x, 0.0)
    else:
        follow(PDL)
        x = tl.load(X + line * L.depth + whole, (whole < L.depth) & (line < L.rows), 0.0).to(tl.float32)
    if LANES:
        x = tl.broadcast_to(x.to(w.dtype), (BM, BK)).reshape(BM, LANES, BK // LANES).permute(1, 2, 0)
    results(which, Outs, operands, row, column, w, up, x)
    for turn in tl.range(1, TURNS, num_stages=2 if LANES else 1):
        later = whole_columns(Weights, Up, tile + turn * tl.num_programs(0), k, L, BN)
        results(later[0], Outs, operands, row, later[1], later[2], later[3], x)


@triton.jit
def few_rows_product(
    X: tl.tensor, Weights: tl.tuple, Up: tl.tensor, Parts: tl.tensor, Outs: tl.tuple, operands: tl.tuple,
    results: tl.constexpr, L: tl.constexpr, BN: tl.constexpr, BK: tl.constexpr, STEPS: tl.constexpr,
    RAGGED: tl.constexpr, AHEAD: tl.constexpr, THREADS: tl.constexpr, PDL: tl.constexpr,
) -> None:  # fmt: skip
    """The weights are the tensor cores' large operand, so that few rows waste little of them.

    Before it waits, a program has the L2 cache fetch the first AHEAD weights of each of its columns.
    """
    tile, start = tl.program_id(0), tl.program_id(1) * (STEPS * BK)
    which, column, W, lines = own_columns(Weights, tile, tl.arange(0, BN)[:, None], L, BN)
    if AHEAD > 0:
        # In a tensor shorter than the program, several threads would fetch each column.
        thread = tl.arange(0, max(THREADS, BN))
        _, _, _, own = own_columns(Weights, tile, thread % BN, L, BN)
        count = tl.where(own[2] & (thread < BN), tl.minimum(AHEAD, L.depth - start), 0)
        fetch_runs(W + own[0] + start, count)
        if Up is not None:
            fetch_runs(Up + own[0] + start, count)
    follow(PDL, True)
    BM: tl.constexpr = max(8, triton.next_power_of_2(L.rows))
    row = tl.arange(0, BM)[None, :]
    first, second = tl.zeros((BN, BM), tl.float32), tl.zeros((BN, BM), tl.float32)
    for step in range(STEPS):
        k = start + step * BK + tl.arange(0, BK)
        x = tl.load(X + row * L.depth + k[:, None], (row < L.rows) & (k[:, None] < L.depth), 0.0)
        first = tl.dot(weight_tile(W, lines, k[None, :], L.depth, RAGGED), x, first, input_precision="ieee")
        if Up is not None:
            up = weight_tile(Up, lines, k[None, :], L.depth, RAGGED)
            second = tl.dot(up, x, second, input_precision="ieee")
    if Parts is None:
        results(which, Outs, operands, row, column, first, second, None)
    else:
        line = (tile * tl.num_programs(1) + tl.program_id(1)) * (1 + (Up is not None)) * L.rows + row
        cells = Parts + line * BN + tl.arange(0, BN)[:, None]
        tl.store(cells, first, row < L.rows)
        if Up is not None:
            tl.store(cells + L.rows * BN, second, row < L.rows)


@triton.jit
def few_rows_sum(
    Weights: tl.tuple, Parts: tl.tensor, Outs: tl.tuple, operands: tl.tuple, results: tl.constexpr,
    L: tl.constexpr, BN: tl.constexpr, SPLIT: tl.constexpr, GATED: tl.constexpr, PDL: tl.constexpr,
) -> None:  # fmt: skip
    """Bound by latency. It adds the shares of the depth in their order, so every run gives the same."""
    follow(PDL, True)
    which, column, _, _ = own_columns(Weights, tl.program_id(0), tl.arange(0, BN)[:, None], L, BN)
    BM: tl.constexpr = min(8, triton.next_power_of_2(L.rows))
    row = tl.program_id(1) * BM + tl.arange(0, BM)[None, :]
    first, second = tl.zeros((BN, BM), tl.float32), tl.zeros((BN, BM), tl.float32)
    for part in tl.static_range(SPLIT):
        line = (tl.program_id(0) * SPLIT + part) * (1 + GATED) * L.rows + row
        cells = Parts + line * BN + tl.arange(0, BN)[:, None]
        first += tl.load(cells, row < L.rows, 0.0)
        if GATED:
            second += tl.load(cells + L.rows * BN, row < L.rows, 0.0)
    results(which, Outs, operands, row, column, first, second, None)


@triton.jit
def few_rows_norm(
    Out: tl.tensor, operands: tl.tuple, Kept: tl.tuple, norm: tl.constexpr, DEPTH: tl.constexpr,
    PDL: tl.constexpr,
) -> None:  # fmt: skip
    """Bound by latency: a program holds one row."""
    if PDL:
        gdc_launch_dependents()
    row, column = tl.program_id(0), tl.arange(0, triton.next_power_of_2(DEPTH))[None, :]
    tl.store(Out + row * DEPTH + column, norm(operands, Kept, row, column, row >= 0, PDL), column < DEPTH)


def few_rows(
    x: torch.Tensor | Norm, weights: Sequence[torch.Tensor], up: torch.Tensor | None, results: Any,
    operands: tuple[torch.Tensor, ...], outs: tuple[torch.Tensor, ...], config: dict[str, int],
) -> None:  # fmt: skip
    """Fills the dense `outs`, one for each of the `weights`, which are [depth, width] of any strides.

    `up` is laid out like the only weight, and `results` gets both products.
    """
    (depth, _), widths = weights[0].shape, tuple(weight.shape[1] for weight in weights)
    rows, bn, pdl = outs[0].numel() // widths[0], config["BN"], bool(config["pdl"])
    *starts, tiles = itertools.accumulate((triton.cdiv(width, bn) for width in widths), initial=0)
    layers = Layers(
        rows, depth, widths, tuple(starts), *zip(*(each.stride() for each in weights), strict=True)
    )
    gated, launch = up is not None, {"PDL": pdl, "launch_pdl": pdl}
    norm, given = (x, None) if isinstance(x, Norm) else (Norm(None, ()), x.contiguous())
    if turns := config.get("turns"):
        whole_rows_product[(triton.cdiv(tiles, turns),)](
            given, tuple(weights), up, outs, operands, norm.kept, results, norm.function, layers, bn,
            config["lanes"], turns, num_warps=config["warps"], **launch,
        )  # fmt: skip
        return

    if given is None:
        given, warps = weights[0].new_empty((rows, depth)), min(16, triton.next_power_of_2(1 + depth // 513))
        few_rows_norm[(rows,)](given, operands, norm.kept, norm.function, depth, num_warps=warps, **launch)
    steps = triton.cdiv(depth, (bk := config["BK"]) * config["split"])
    split = triton.cdiv(depth, bk * steps)
    parts = (
        outs[0].new_empty(tiles * split * (1 + gated) * rows * bn, dtype=torch.float32) if split > 1 else None
    )
    # The interpreter has no assembly.
    ahead = config["ahead"] * (pdl and weights[0].is_cuda and set(layers.down) == {1})
    few_rows_product[(tiles, split)](
        given, tuple(weights), up, parts, outs, operands, results, layers, bn, bk, steps,
        split * steps * bk > depth, ahead, 32 * config["warps"], num_warps=config["warps"],
        num_stages=config["stages"], **launch,
    )  # fmt: skip
    if split > 1:
        few_rows_sum[(tiles, triton.cdiv(rows, 8))](
            tuple(weights), parts, outs, operands, results, layers, bn, split, gated, **launch
        )
