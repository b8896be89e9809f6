"""Matrix products on tensor cores with float32's accuracy: `a[batch, m, k] @ b[batch, n, k].mT`.

`halves_matmul` takes three float16 products of operands that `halve` has split. `direct_matmul` takes three TF32
products of the operands as they are: half the rate, but one launch and no limit on the range of values.
"""

from typing import Any

import torch
import triton
import triton.language as tl
from triton.tools.tensor_descriptor import TensorDescriptor

from kernelopt.tools.kernels.activations import no_epilogue
from kernelopt.tools.kernels.halves import halve, loose_halves, magnitude_bits


def matmul_tf32() -> bool:
    return torch.backends.cuda.matmul.fp32_precision == "tf32"


@triton.jit
def _place(M: tl.tensor, N: tl.tensor, BM: tl.constexpr, BN: tl.constexpr) -> tuple[tl.tensor, tl.tensor, tl.tensor]:
    """This program's batch, first row and first column. Bands of 8 tile rows share operands in L2."""
    down, across = tl.cdiv(M, BM), tl.cdiv(N, BN)
    tile = tl.program_id(0) % (down * across)
    band = tile // (8 * across) * 8
    height = tl.minimum(down - band, 8)
    inside = tile % (8 * across)
    return tl.program_id(0) // (down * across), (band + inside % height) * BM, inside // height * BN


@triton.jit
def _span(K: tl.tensor, m0: tl.tensor, n0: tl.tensor, BM: tl.constexpr, BN: tl.constexpr, TRIANGLE: tl.constexpr) -> tuple[tl.tensor, tl.tensor]:
    """This program's share of k, which is empty for a tile outside the result's triangle."""
    share = tl.cdiv(tl.cdiv(K, 64), tl.num_programs(1)) * 64
    first = tl.program_id(1) * share
    last = tl.minimum(first + share, K)
    if TRIANGLE > 0:
        last = tl.where(m0 >= n0 + BN, first, last)
    if TRIANGLE < 0:
        last = tl.where(n0 >= m0 + BM, first, last)
    return first, last


@triton.jit
def _direct_tile(
    A: tl.tensor, B: tl.tensor, a_strides: tl.tensor, b_strides: tl.tensor, batch: tl.tensor, m: tl.tensor, n: tl.tensor, M: tl.tensor, N: tl.tensor, first: tl.tensor,
    last: tl.tensor, BK: tl.constexpr, STAGES: tl.constexpr, PRECISION: tl.constexpr,
) -> tl.tensor:  # fmt: skip
    A += batch.to(tl.int64) * a_strides[0] + m.to(tl.int64)[:, None] * a_strides[1]
    B += batch.to(tl.int64) * b_strides[0] + n.to(tl.int64)[None, :] * b_strides[1]
    total = tl.zeros((m.shape[0], n.shape[0]), tl.float32)
    for start in tl.range(first // BK, tl.cdiv(last, BK), num_stages=STAGES):
        k = start * BK + tl.arange(0, BK)
        # `first` is a multiple of 64, so only the end of k needs a mask.
        a = tl.load(A + k.to(tl.int64)[None, :] * a_strides[2], (m < M)[:, None] & (k < last)[None, :], 0.0)
        b = tl.load(B + k.to(tl.int64)[:, None] * b_strides[2], (n < N)[None, :] & (k < last)[:, None], 0.0)
        total = tl.dot(a, b, total, input_precision=PRECISION)
    return total


@triton.jit
def _finish(
    x: tl.tensor, Out: tl.tensor, Bias: tl.tensor, operands: tl.tensor, batch: tl.tensor, m: tl.tensor, n: tl.tensor, M: tl.tensor, N: tl.tensor,
    EPILOGUE: tl.constexpr, TRIANGLE: tl.constexpr,
) -> None:  # fmt: skip
    """Stores a tile. Where k is split, `Out` has one plane of partial sums for each share."""
    plane = batch.to(tl.int64) * tl.num_programs(1) + tl.program_id(1)
    offset = (plane * M + m[:, None]) * N + n[None, :]
    mask = (m < M)[:, None] & (n < N)[None, :]
    if Bias is not None:
        x += tl.load(Bias + n, n < N, 0.0)[None, :]
    if TRIANGLE != 0:
        x = tl.where((n[None, :] - m[:, None]) * TRIANGLE >= 0, x, 0.0)
    tl.store(Out + offset, EPILOGUE(x, operands, n[None, :], (n < N)[None, :], offset, mask), mask)


@triton.jit
def _too_small(largest: tl.tensor, limit: tl.tensor) -> tl.tensor:
    return tl.max(((largest > 0) & (largest < limit)).to(tl.int32)) > 0


@triton.jit
def halves_product(
    Ah: tl.tensor, AInverse: tl.tensor, ASmall: tl.tensor, Bh: tl.tensor, BInverse: tl.tensor, BSmall: tl.tensor, A: tl.tensor, B: tl.tensor, a_strides: tl.tensor,
    b_strides: tl.tensor, Out: tl.tensor, Bias: tl.tensor, operands: tl.tensor, M: tl.tensor, N: tl.tensor, K: tl.tensor, a_batches: tl.tensor, b_batches: tl.tensor,
    EPILOGUE: tl.constexpr, TRIANGLE: tl.constexpr, LOW: tl.constexpr, BM: tl.constexpr, BN: tl.constexpr,
    BK: tl.constexpr, TMA: tl.constexpr, RUN: tl.constexpr,
) -> None:  # fmt: skip
    """Bound by the tensor cores: four tiles in shared memory feed three products."""
    batch, m0, n0 = _place(M, N, BM, BN)
    first, last = _span(K, m0, n0, BM, BN, TRIANGLE)
    m, n = m0 + tl.arange(0, BM), n0 + tl.arange(0, BN)
    a_batch, b_batch = batch % a_batches, batch % b_batches
    a_row, b_row = a_batch.to(tl.int64) * M + m % M, b_batch.to(tl.int64) * N + n % N
    if not TMA:
        padded = tl.cdiv(K, 64) * 64
        ap = Ah + a_row[:, None] * padded + tl.arange(0, BK)[None, :]
        bp = Bh + b_row[None, :] * padded + tl.arange(0, BK)[:, None]
        a_plane, b_plane = tl.cast(padded, tl.int64) * a_batches * M, tl.cast(padded, tl.int64) * b_batches * N
    total = tl.zeros((BM, BN), tl.float32)
    part = tl.zeros((BM, BN), tl.float32)
    third = tl.zeros((BM, BN), tl.float32)
    for step in range(first // BK, tl.cdiv(last, BK)):
        k = step * BK
        if TMA:
            a_high = Ah.load([a_batch, m0, k]).reshape(BM, BK)
            b_high = Bh.load([b_batch, n0, k]).reshape(BN, BK).T
            if LOW:
                a_low = Ah.load([a_batches + a_batch, m0, k]).reshape(BM, BK)
                b_low = Bh.load([b_batches + b_batch, n0, k]).reshape(BN, BK).T
        else:
            a_high, b_high = tl.load(ap + k), tl.load(bp + k)
            if LOW:
                a_low, b_low = tl.load(ap + a_plane + k), tl.load(bp + b_plane + k)
        if not LOW:
            total = tl.dot(a_high, b_high, total)
        elif RUN == 1:
            # Tensor cores truncate as they add. Short runs, summed outside them, keep that from building up.
            total += tl.dot(a_high, b_high, tl.dot(a_high, b_low, tl.dot(a_low, b_high)))
        elif RUN == 0:
            part = tl.dot(a_high, b_low, tl.dot(a_low, b_high, part))
            total = tl.dot(a_high, b_high, total)
        elif RUN == -2:
            part = tl.dot(a_low, b_high, part)
            third = tl.dot(a_high, b_low, third)
            total = tl.dot(a_high, b_high, total)
        elif RUN == -4:
            third = tl.dot(a_high, b_low, tl.dot(a_low, b_high, third))
            part = tl.dot(a_high, b_high, part)
            if step % 8 == 7:
                total += part
                part = tl.zeros((BM, BN), tl.float32)
        elif RUN < 0:
            total = tl.dot(a_high, b_high, tl.dot(a_high, b_low, tl.dot(a_low, b_high, total)))
        else:
            part = tl.dot(a_high, b_high, tl.dot(a_high, b_low, tl.dot(a_low, b_high, part)))
            if step % RUN == RUN - 1:
                total += part
                part = tl.zeros((BM, BN), tl.float32)
    if LOW and RUN != 1 and RUN != -1:
        total += part + third
    a_inverse, b_inverse = tl.load(AInverse + a_row), tl.load(BInverse + b_row)
    redo = tl.minimum(tl.min(a_inverse), tl.min(b_inverse)) < 0
    # Each small element costs at most 2^-24 * 2^15. Together they must stay under float32's rounding of the
    # largest result in each row, and in each column that is long enough to hold a typical value.
    small = tl.max(tl.load(ASmall + a_row)) + tl.max(tl.load(BSmall + b_row))
    if small > 0:
        limit = small.to(tl.float32) * (8192.0 if LOW else 4.0)
        redo |= _too_small(tl.max(tl.abs(total), 1), limit) & ((N - n0 >= 8) | (M - m0 < 8))
        redo |= _too_small(tl.max(tl.abs(total), 0), limit) & (M - m0 >= 8)
    if redo:
        total = _direct_tile(A, B, a_strides, b_strides, batch, m, n, M, N, first, last, 16, 1, "tf32x3")
    else:
        total = total * a_inverse[:, None] * b_inverse[None, :]
    _finish(total, Out, Bias, operands, batch, m, n, M, N, EPILOGUE, TRIANGLE)


@triton.jit
def _doubtful(size: tl.tensor, live: tl.tensor, limit: tl.tensor) -> tl.tensor:
    """Whether any of these magnitudes, given as bits, is under the limit or not finite."""
    return tl.max((live & ((size < magnitude_bits(limit)) | (size >= 0x7F800000))).to(tl.int32)) > 0


@triton.jit
def loose_product(
    A: tl.tensor, B: tl.tensor, a_strides: tl.tuple, b_strides: tl.tuple, Bh: tl.tensor, BInverse: tl.tensor,
    Out: tl.tensor, Bias: tl.tensor, operands: tl.tuple, M: tl.tensor, N: tl.tensor, K: tl.tensor,
    EPILOGUE: tl.constexpr, TRIANGLE: tl.constexpr, BM: tl.constexpr, BN: tl.constexpr, BK: tl.constexpr,
) -> None:  # fmt: skip
    """For products bound by memory or by launches: operands are split in registers, but for a weight `Bh`."""
    batch, m0, n0 = _place(M, N, BM, BN)
    first, last = _span(K, m0, n0, BM, BN, TRIANGLE)
    m, n = m0 + tl.arange(0, BM), n0 + tl.arange(0, BN)
    ap = A + batch.to(tl.int64) * a_strides[0] + m.to(tl.int64)[:, None] * a_strides[1]
    if Bh is None:
        bp = B + batch.to(tl.int64) * b_strides[0] + n.to(tl.int64)[None, :] * b_strides[1]
    else:
        padded = tl.cast(tl.cdiv(K, 64) * 64, tl.int64)
        bp = Bh + (n % N)[None, :] * padded
    total = tl.zeros((BM, BN), tl.float32)
    for step in range(first // BK, tl.cdiv(last, BK)):
        k = step * BK + tl.arange(0, BK)
        a = tl.load(ap + k.to(tl.int64)[None, :] * a_strides[2], (m < M)[:, None] & (k < K)[None, :], 0.0)
        a_high, a_low = loose_halves(a)
        if Bh is None:
            b = tl.load(bp + k.to(tl.int64)[:, None] * b_strides[2], (n < N)[None, :] & (k < K)[:, None], 0.0)
            b_high, b_low = loose_halves(b)
            part = tl.dot(a_high, b_low, tl.dot(a_low, b_high)) * (1 / 2048)
            total += tl.dot(a_high, b_high, part)
        else:
            b_high, b_low = tl.load(bp + k[:, None]), tl.load(bp + padded * N + k[:, None])
            part = tl.dot(a_low, b_high) * (1 / 2048)
            total += tl.dot(a_high, b_high, tl.dot(a_high, b_low, part))
    size = magnitude_bits(total)
    limit = tl.sqrt(tl.cast(K, tl.float32)) * 2.0
    if Bh is None:
        limit *= 1 / 4096
    redo = _doubtful(tl.max(size, 1), m < M, limit) | _doubtful(tl.max(size, 0), n < N, limit)
    if Bh is not None:
        total *= tl.load(BInverse + n % N)[None, :]
    if redo:
        total = _direct_tile(A, B, a_strides, b_strides, batch, m, n, M, N, first, last, 16, 1, "tf32x3")
    _finish(total, Out, Bias, operands, batch, m, n, M, N, EPILOGUE, TRIANGLE)


@triton.jit
def direct_product(
    A: tl.tensor, B: tl.tensor, a_strides: tl.tensor, b_strides: tl.tensor, Out: tl.tensor, Bias: tl.tensor, operands: tl.tensor, M: tl.tensor, N: tl.tensor, K: tl.tensor,
    EPILOGUE: tl.constexpr, TRIANGLE: tl.constexpr, PRECISION: tl.constexpr, BM: tl.constexpr, BN: tl.constexpr,
    BK: tl.constexpr, STAGES: tl.constexpr,
) -> None:  # fmt: skip
    """For products bound by memory or by launches, where a pass to split the operands would not pay."""
    batch, m0, n0 = _place(M, N, BM, BN)
    first, last = _span(K, m0, n0, BM, BN, TRIANGLE)
    m, n = m0 + tl.arange(0, BM), n0 + tl.arange(0, BN)
    total = _direct_tile(A, B, a_strides, b_strides, batch, m, n, M, N, first, last, BK, STAGES, PRECISION)
    _finish(total, Out, Bias, operands, batch, m, n, M, N, EPILOGUE, TRIANGLE)


@triton.jit
def sum_shares(
    Parts: tl.tensor, Out: tl.tensor, Bias: tl.tensor, operands: tl.tensor, M: tl.tensor, N: tl.tensor, EPILOGUE: tl.constexpr,
    SHARES: tl.constexpr, BM: tl.constexpr, BN: tl.constexpr,
) -> None:  # fmt: skip
    """Bound by L2: adds the partial sums in a fixed order, so results repeat exactly."""
    batch, m0, n0 = _place(M, N, BM, BN)
    m, n = m0 + tl.arange(0, BM), n0 + tl.arange(0, BN)
    total = tl.zeros((BM, BN), tl.float32)
    for share in tl.range(SHARES, loop_unroll_factor=min(SHARES, 8)):
        at = ((batch.to(tl.int64) * SHARES + share) * M + m[:, None]) * N + n[None, :]
        total += tl.load(Parts + at, (m < M)[:, None] & (n < N)[None, :], 0.0)
    _finish(total, Out, Bias, operands, batch, m, n, M, N, EPILOGUE, 0)


def _in_shares(
    launch: Any, a: torch.Tensor, b: torch.Tensor, config: dict[str, int], bias: Any, epilogue: Any, operands: Any
) -> torch.Tensor:
    """Calls `launch(grid, out, bias, operands, epilogue)`, and sums its results where k is split."""
    (batch, m, _), n, shares = a.shape, b.shape[1], config.get("shares", 1)
    out = a.new_empty((batch, m, n))
    grid = (batch * -(-m // config["BM"]) * -(-n // config["BN"]), shares)
    if shares == 1:
        launch(grid, out, bias, operands, epilogue)
        return out
    parts = a.new_empty((batch, shares, m, n))
    launch(grid, parts, None, (), no_epilogue)
    bn = min(512, 1 << (n - 1).bit_length())
    bm = 512 // bn
    sum_shares[(batch * -(-m // bm) * -(-n // bn),)](parts, out, bias, operands, m, n, epilogue, shares, bm, bn)
    return out


def halves_matmul(
    a: torch.Tensor, b: torch.Tensor, config: dict[str, int], a_halves: Any = None, b_halves: Any = None,
    bias: Any = None, epilogue: Any = no_epilogue, operands: Any = (), triangle: int = 0,
) -> torch.Tensor:  # fmt: skip
    """`a_halves` and `b_halves` are what `halve` made of a weight. `triangle` keeps the upper (1) or lower (-1) one."""
    low = not matmul_tf32()
    ah, *a_rows = a_halves or halve(a, low)
    bh, *b_rows = b_halves or halve(b, low)
    bm, bn, bk = config["BM"], config["BN"], config["BK"]
    sizes = (a.shape[1], b.shape[1], a.shape[2], ah.shape[1], bh.shape[1])
    if config["TMA"]:
        ah = TensorDescriptor.from_tensor(ah.flatten(0, 1), [1, bm, bk])
        bh = TensorDescriptor.from_tensor(bh.flatten(0, 1), [1, bn, bk])

    def launch(grid: Any, out: Any, bias: Any, operands: Any, epilogue: Any) -> None:
        halves_product[grid](
            ah, *a_rows, bh, *b_rows, a, b, a.stride(), b.stride(), out, bias, operands, *sizes, epilogue,
            triangle, low, bm, bn, bk, config["TMA"], config["RUN"],
            num_warps=config["warps"], num_stages=config["stages"],
        )  # fmt: skip

    return _in_shares(launch, a, b, config, bias, epilogue, operands)


def direct_matmul(
    a: torch.Tensor, b: torch.Tensor, config: dict[str, int], bias: Any = None, epilogue: Any = no_epilogue,
    operands: Any = (), triangle: int = 0,
) -> torch.Tensor:  # fmt: skip
    precision = "tf32" if matmul_tf32() else "tf32x3"

    def launch(grid: Any, out: Any, bias: Any, operands: Any, epilogue: Any) -> None:
        direct_product[grid](
            a, b, a.stride(), b.stride(), out, bias, operands, a.shape[1], b.shape[1], a.shape[2], epilogue,
            triangle, precision, config["BM"], config["BN"], config["BK"], config["stages"],
            num_warps=config["warps"],
        )  # fmt: skip

    return _in_shares(launch, a, b, config, bias, epilogue, operands)


def loose_matmul(a, b, config, b_halves=None, bias=None, epilogue=no_epilogue, operands=(), triangle=0):
    bh, inverse = b_halves[:2] if b_halves else (None, None)

    def launch(grid: Any, out: Any, bias: Any, operands: Any, epilogue: Any) -> None:
        loose_product[grid](
            a, b, a.stride(), b.stride(), bh, inverse, out, bias, operands, a.shape[1], b.shape[1], a.shape[2],
            epilogue, triangle, config["BM"], config["BN"], config["BK"], num_stages=config["stages"],
            num_warps=config["warps"],
        )  # fmt: skip

    return _in_shares(launch, a, b, config, bias, epilogue, operands)
