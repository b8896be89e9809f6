"""Matrix products on tensor cores with float32's accuracy: `a[batch, m, k] @ b[batch, n, k].mT`.

Each product is three float16 products of the operands' halves. An operand is split beforehand by `halve`, or
in registers as it is loaded. A tile whose result shows that the halves' range was too narrow is done again
with three TF32 products, which have float32's range.
"""

from collections.abc import Sequence
from typing import Any

import torch
import triton
import triton.language as tl
from triton.tools.tensor_descriptor import TensorDescriptor

from kernelopt.tools.kernels.activations import no_epilogue
from kernelopt.tools.kernels.gemm.halves import doubtful, halve, halves_dot, loose_halves, magnitude_bits


@triton.jit
def _place(M: tl.tensor, N: tl.tensor, BM: tl.constexpr, BN: tl.constexpr) -> tuple[tl.tensor, ...]:
    """This program's batch, first row and first column. Bands of 8 tile rows share operands in L2."""
    down, across = tl.cdiv(M, BM), tl.cdiv(N, BN)
    tile = tl.program_id(0) % (down * across)
    band = tile // (8 * across) * 8
    height = tl.minimum(down - band, 8)
    inside = tile % (8 * across)
    return tl.program_id(0) // (down * across), (band + inside % height) * BM, inside // height * BN


@triton.jit
def _narrowed(
    first: tl.tensor, last: tl.tensor, start: tl.tensor, SIZE: tl.constexpr, SIDE: tl.constexpr
) -> tuple[tl.tensor, tl.tensor]:
    """The part of a range of k where an operand's rows from `start` can hold more than zeros."""
    if SIDE > 0:
        first = tl.maximum(first, start // 128 * 128)
    if SIDE < 0:
        last = tl.minimum(last, start + SIZE)
    return first, last


@triton.jit
def _loaded(
    X: tl.tensor, step: tl.tensor, live: tl.tensor, start: tl.tensor, K: tl.tensor, BK: tl.constexpr
) -> tl.tensor:
    k = start + tl.arange(0, BK)[None, :]
    return tl.load(X[:, None] + k.to(tl.int64) * step, live[:, None] & (k < K), 0.0)


@triton.jit
def _halves_tile(
    Halves: tl.tensor, batch: tl.tensor, row0: tl.tensor, rows: tl.tensor, k: tl.tensor,
    K: tl.tensor, BR: tl.constexpr, BK: tl.constexpr, TMA: tl.constexpr,
) -> tl.tensor:  # fmt: skip
    if TMA:
        return Halves.load([batch, row0, k]).reshape(BR, BK)
    else:
        row = batch.to(tl.int64) * rows + (row0 + tl.arange(0, BR)[:, None]) % rows
        return tl.load(Halves + row * (tl.cdiv(K, 64) * 64) + (k + tl.arange(0, BK)[None, :]))


@triton.jit
def _finish(
    x: tl.tensor, Out: tl.tensor, Bias: tl.tensor, operands: tl.tuple, batch: tl.tensor, m: tl.tensor,
    n: tl.tensor, M: tl.tensor, N: tl.tensor, EPILOGUE: tl.constexpr, KEPT: tl.constexpr,
) -> None:  # fmt: skip
    """Stores a tile. Where k is split, `Out` has one plane of partial sums for each share."""
    plane = batch.to(tl.int64) * tl.num_programs(1) + tl.program_id(1)
    offset = (plane * M + m[:, None]) * N + n[None, :]
    mask = (m < M)[:, None] & (n < N)[None, :]
    if Bias is not None:
        x += tl.load(Bias + n, n < N, 0.0)[None, :]
    if KEPT != 0:
        x = tl.where((n[None, :] - m[:, None]) * KEPT >= 0, x, 0.0)
    tl.store(Out + offset, EPILOGUE(x, operands, n[None, :], (n < N)[None, :], offset, mask), mask)


@triton.jit
def _size_key(x: tl.tensor) -> tl.tensor:
    """Integers that order like |x|, but for infinity and NaN, which wrap around to the smallest."""
    return x.to(tl.uint32, bitcast=True) * 2 + (1 << 24)


@triton.jit
def _falls_short(
    total: tl.tensor, limit: tl.tensor, rows: tl.tensor, columns: tl.tensor, height: tl.tensor,
    width: tl.tensor, ZEROS: tl.constexpr,
) -> tl.tensor:  # fmt: skip
    """Whether a row or a column of the tile has no result above the limit, or one that is not finite.

    A line of under 8 results may be small by chance, and counts only when the other direction is as short.
    """
    size = magnitude_bits(total)
    across, down = tl.max(size, 1), tl.max(size, 0)
    if ZEROS:
        rows, columns = rows & (across > 0), columns & (down > 0)
    redo = doubtful(across, rows, tl.where((width >= 8) | (height < 8), limit, 0.0))
    return redo | doubtful(down, columns, tl.where(height >= 8, limit, 0.0))


@triton.jit
def halves_product(
    A: tl.tensor, Ah: tl.tensor, AInverse: tl.tensor, B: tl.tensor, Bh: tl.tensor, BInverse: tl.tensor,
    Out: tl.tensor, Bias: tl.tensor, operands: tl.tuple, a_strides: tl.tuple, b_strides: tl.tuple,
    a_batches: tl.tensor, b_batches: tl.tensor, M: tl.tensor, N: tl.tensor, K: tl.tensor,
    EPILOGUE: tl.constexpr, KEPT: tl.constexpr, A_SIDE: tl.constexpr, B_SIDE: tl.constexpr, LOW: tl.constexpr,
    BM: tl.constexpr, BN: tl.constexpr, BK: tl.constexpr, TMA: tl.constexpr, SUMS: tl.constexpr,
    ONCE: tl.constexpr,
) -> None:  # fmt: skip
    """Bound by the tensor cores when large: four tiles feed three products.

    Tensor cores truncate as they add, so the high product of each step is added outside them. The two small
    products may build up there, in SUMS sums of their own, which lets them run while that addition is made.
    """
    batch, m0, n0 = _place(M, N, BM, BN)
    m, n = m0 + tl.arange(0, BM), n0 + tl.arange(0, BN)
    A += batch.to(tl.int64) * a_strides[0] + m.to(tl.int64) * a_strides[1]
    B += batch.to(tl.int64) * b_strides[0] + n.to(tl.int64) * b_strides[1]
    a_batch, b_batch = batch % a_batches, batch % b_batches
    share = tl.cdiv(tl.cdiv(K, 128), tl.num_programs(1)) * 128
    begin = tl.program_id(1) * share
    end = tl.minimum(begin + share, K)
    if KEPT != 0:
        end = tl.where(m0 >= n0 + BN if KEPT > 0 else n0 >= m0 + BM, 0, end)
    first, last = _narrowed(begin, end, m0, BM, A_SIDE)
    first, last = _narrowed(first, last, n0, BN, -B_SIDE)
    a_inverse = 1.0 if Ah is None else tl.load(AInverse + a_batch.to(tl.int64) * M + m, m < M, 0.0)
    b_inverse = 1.0 if Bh is None else tl.load(BInverse + b_batch.to(tl.int64) * N + n, n < N, 0.0)
    total = tl.zeros((BM, BN), tl.float32)
    cross, other = tl.zeros_like(total), tl.zeros_like(total)
    a_peak, b_peak = tl.zeros((BM, BK), tl.float16), tl.zeros((BN, BK), tl.float16)
    for step in range(first // BK, tl.cdiv(last, BK)):
        k = step * BK
        if Ah is None:
            a_high, a_low = loose_halves(_loaded(A, a_strides[2], m < M, k, K, BK))
        else:
            a_high = _halves_tile(Ah, a_batch, m0, M, k, K, BM, BK, TMA)
            if LOW:
                a_low = _halves_tile(Ah, a_batch + a_batches, m0, M, k, K, BM, BK, TMA)
        if Bh is None:
            b_high, b_low = loose_halves(_loaded(B, b_strides[2], n < N, k, K, BK))
            a_peak, b_peak = tl.maximum(a_peak, tl.abs(a_high)), tl.maximum(b_peak, tl.abs(b_high))
        else:
            b_high = _halves_tile(Bh, b_batch, n0, N, k, K, BN, BK, TMA)
            if LOW:
                b_low = _halves_tile(Bh, b_batch + b_batches, n0, N, k, K, BN, BK, TMA)
        if not LOW:
            total = tl.dot(a_high, b_high.T, total)
        elif ONCE:
            total = halves_dot(a_high, a_low, b_high.T, b_low.T)
        elif SUMS == 0:
            total += halves_dot(a_high, a_low, b_high.T, b_low.T)
        else:
            # Halves that were split in registers are used up first, to free them.
            if Ah is None and SUMS == 1:
                cross = tl.dot(a_low, b_high.T, cross)
            part = tl.dot(a_high, b_high.T)
            if Ah is not None or SUMS == 2:
                cross = tl.dot(a_low, b_high.T, cross)
            if SUMS == 1:
                cross = tl.dot(a_high, b_low.T, cross)
            else:
                other = tl.dot(a_high, b_low.T, other)
            # Triton would move a plain addition into the product.
            total = tl.fma(part, 1.0, total)
    if LOW and SUMS > 0 and not ONCE:
        total += (cross + other if SUMS > 1 else cross) * (1 / 2048)
    # An element's error of 2^-36, times the largest partner that it can have, must vanish in 22 bits of the
    # result.
    partner = (
        tl.max(a_peak).to(tl.float32) + tl.max(b_peak).to(tl.float32) + 2.0**-14 if Bh is None else 65536.0
    )
    limit = tl.sqrt(tl.maximum(last - first, 0).to(tl.float32)) * partner / 16384
    rows, columns = (m < M) & (a_inverse != 0), (n < N) & (b_inverse != 0)
    if Ah is None:
        redo = _falls_short(total, limit, rows, columns, M - m0, N - n0, False)
    else:
        # Scaled rows leave so much room that single results rarely come near the limit.
        redo = tl.min(_size_key(total)) < _size_key(limit)
        if redo:
            redo = _falls_short(total, limit, rows, columns, M - m0, N - n0, True)
        total *= tl.expand_dims(a_inverse, 1)
    if Bh is not None:
        total *= tl.expand_dims(b_inverse, 0)
    if A_SIDE != 0 or B_SIDE != 0:
        # Zeros that were skipped would have turned infinity into NaN.
        redo |= tl.minimum(tl.min(a_inverse), tl.min(b_inverse)) < 0
    if redo:
        total = tl.zeros((BM, BN), tl.float32)
        for start in tl.range(begin, end, 16, num_stages=1):
            left, right = (
                _loaded(A, a_strides[2], m < M, start, K, 16),
                _loaded(B, b_strides[2], n < N, start, K, 16),
            )
            total = tl.dot(left, right.T, total, input_precision="tf32x3")
    _finish(total, Out, Bias, operands, batch, m, n, M, N, EPILOGUE, KEPT)


@triton.jit
def sum_shares(
    Parts: tl.tensor, Out: tl.tensor, Bias: tl.tensor, operands: tl.tuple, M: tl.tensor, N: tl.tensor,
    EPILOGUE: tl.constexpr, SHARES: tl.constexpr, BM: tl.constexpr, BN: tl.constexpr,
) -> None:  # fmt: skip
    """Bound by L2: adds the partial sums in a fixed order, so results repeat exactly."""
    batch, m0, n0 = _place(M, N, BM, BN)
    m, n = m0 + tl.arange(0, BM), n0 + tl.arange(0, BN)
    total = tl.zeros((BM, BN), tl.float32)
    for share in tl.range(SHARES, loop_unroll_factor=min(SHARES, 8)):
        at = ((batch.to(tl.int64) * SHARES + share) * M + m[:, None]) * N + n[None, :]
        total += tl.load(Parts + at, (m < M)[:, None] & (n < N)[None, :], 0.0)
    _finish(total, Out, Bias, operands, batch, m, n, M, N, EPILOGUE, 0)


def matmul(
    a: torch.Tensor, b: torch.Tensor, config: dict[str, int], b_halves: Sequence[torch.Tensor] = (),
    bias: Any = None, epilogue: Any = no_epilogue, operands: Any = (),
    sides: tuple[int, int, int] = (0, 0, 0), follow_flag: bool = True,
) -> torch.Tensor:  # fmt: skip
    """`b_halves` is `halve(b)` for a weight. `sides` says which triangle, the upper (1) or the lower (-1),
    is kept of the result, and is all there is of `a` and of `b.mT`."""
    (batch, m, k), n, shares = a.shape, b.shape[1], config["shares"]
    low = not follow_flag or torch.backends.cuda.matmul.fp32_precision != "tf32"
    if low and config["sums"] < 0:
        # This tiling has room for one product only, and the flag has changed since it was chosen.
        config = config | {"BN": 128, "warps": 8, "stages": 3, "sums": 1}
    bm, bn, bk = config["BM"], config["BN"], config["BK"]
    split = config["split"] or any(sides[1:])
    ah: Any
    bh: Any
    ah, a_inverse = halve(a, low) if split else (None, None)
    bh, b_inverse = b_halves or (halve(b, low) if split else (None, None))
    batches = [1 if each is None else len(each) for each in (a_inverse, b_inverse)]
    if config["TMA"] and ah is not None:
        ah = TensorDescriptor.from_tensor(ah.flatten(0, 1), [1, bm, bk])
    if config["TMA"] and bh is not None:
        bh = TensorDescriptor.from_tensor(bh.flatten(0, 1), [1, bn, bk])
    out = a.new_empty((batch, m, n))
    parts = a.new_empty((batch, shares, m, n)) if shares > 1 else None
    ending = (out, bias, operands) if parts is None else (parts, None, ())
    halves_product[batch * -(-m // bm) * -(-n // bn), shares](
        a, ah, a_inverse, b, bh, b_inverse, *ending, a.stride(), b.stride(), *batches, m, n, k,
        epilogue if parts is None else no_epilogue, *sides, low, bm, bn, bk, config["TMA"], config["sums"],
        k <= bk, maxnreg=config["registers"], num_warps=config["warps"], num_stages=config["stages"],
    )  # fmt: skip
    if parts is not None:
        bn = min(512, 1 << (n - 1).bit_length())
        bm = 512 // bn
        sum_shares[(batch * -(-m // bm) * -(-n // bn),)](
            parts, out, bias, operands, m, n, epilogue, shares, bm, bn
        )
    return out
