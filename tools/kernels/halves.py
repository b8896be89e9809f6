"""Float32 rows as sums of two float16 rows, which tensor cores multiply without losing float32's accuracy.

Each row is scaled by a power of two, so that its largest element lies in [2^14, 2^15). `high + low` then holds
every element down to 2^-3 with 22 bits and a sign for the remainder. Smaller ones are off by at most 2^-24, and
are counted, so that whoever multiplies the rows can tell whether that mattered.
"""

import torch
import triton
import triton.language as tl

# Rows are padded with zeros to a multiple of this, so loops over them need no mask.
HALVES_PAD = 64


@triton.jit
def magnitude_bits(x: tl.tensor) -> tl.tensor:
    """Integers that order like |x|, with NaN above infinity."""
    return x.to(tl.int32, bitcast=True) & 0x7FFFFFFF


@triton.jit
def power_scales(peak: tl.tensor) -> tuple[tl.tensor, tl.tensor]:
    """The factor that takes a magnitude into [2^14, 2^15), and its inverse.

    The inverse is -1 outside 2^-60 to 2^60, where undoing two such factors could overflow.
    """
    exponent = peak >> 23
    held = tl.minimum(tl.maximum(exponent, 67), 187)
    scale = ((268 - held) << 23).to(tl.float32, bitcast=True)
    inverse = ((held - 14) << 23).to(tl.float32, bitcast=True)
    return scale, tl.where((held == exponent) | (peak == 0), inverse, -1.0)


@triton.jit
def loose_halves(x: tl.tensor) -> tuple[tl.tensor, tl.tensor]:
    """`x` as `high + low / 2048`, with no pass to find a scale. Below 2^-14 it is off by up to 2^-36, and
    above 65504 it is not finite: the caller must look for both in its result."""
    high = x.to(tl.float16)
    return high, ((x - high.to(tl.float32)) * 2048.0).to(tl.float16)


@triton.jit
def _store_halves(x: tl.tensor, scale: tl.tensor, high_at: tl.tensor, plane: tl.tensor, mask: tl.tensor, LOW: tl.constexpr) -> tl.tensor:
    """Stores the scaled tile, and counts the small elements of each row."""
    size = tl.abs(x) * scale[:, None]
    small = (size < 0.125) & (x != 0)
    # Nothing rounds to zero, so a product of zero is exact.
    size = tl.where(small, tl.maximum(size, 5.9604644775390625e-08), size)
    x = tl.where(x < 0, -size, size)
    high = x.to(tl.float16)
    tl.store(high_at, high, mask)
    if LOW:
        tl.store(high_at + plane, (x - high.to(tl.float32)).to(tl.float16), mask)
    return tl.sum(small.to(tl.int32), 1)


@triton.jit
def halve_rows(
    X: tl.tensor, Halves: tl.tensor, Inverse: tl.tensor, Small: tl.tensor, rows: tl.tensor, depth: tl.tensor, padded: tl.tensor, plane: tl.tensor,
    stride_b: tl.tensor, stride_r: tl.tensor, stride_k: tl.tensor, BR: tl.constexpr, BK: tl.constexpr, LOW: tl.constexpr,
) -> None:  # fmt: skip
    """Bound by memory: whole rows stay in registers, so each element is read once."""
    tiles = tl.cdiv(rows, BR)
    batch = (tl.program_id(0) // tiles).to(tl.int64)
    r = (tl.program_id(0) % tiles).to(tl.int64) * BR + tl.arange(0, BR)
    k = tl.arange(0, BK)[None, :]
    live = r < rows
    at = batch * stride_b + r[:, None] * stride_r + k.to(tl.int64) * stride_k
    x = tl.load(X + at, live[:, None] & (k < depth), 0.0)
    scale, inverse = power_scales(tl.max(magnitude_bits(x), 1))
    row = batch * rows + r
    small = _store_halves(x, scale, Halves + row[:, None] * padded + k, plane, live[:, None] & (k < padded), LOW)
    tl.store(Inverse + row, inverse, live)
    tl.store(Small + row, small, live)


@triton.jit
def row_peaks(
    X: tl.tensor, Peaks: tl.tensor, rows: tl.tensor, depth: tl.tensor, stride_b: tl.tensor, stride_r: tl.tensor, stride_k: tl.tensor,
    BR: tl.constexpr, BK: tl.constexpr,
) -> None:  # fmt: skip
    """Bound by memory: the first of two passes over rows that are too long for registers, or strided."""
    tiles = tl.cdiv(rows, BR)
    batch = (tl.program_id(0) // tiles).to(tl.int64)
    r = (tl.program_id(0) % tiles).to(tl.int64) * BR + tl.arange(0, BR)
    peak = tl.zeros((BR, BK), tl.int32)
    for start in range(tl.program_id(1) * BK, depth, tl.num_programs(1) * BK):
        k = start + tl.arange(0, BK)[None, :]
        at = batch * stride_b + r[:, None] * stride_r + k.to(tl.int64) * stride_k
        peak = tl.maximum(peak, magnitude_bits(tl.load(X + at, (r < rows)[:, None] & (k < depth), 0.0)))
    tl.atomic_max(Peaks + batch * rows + r, tl.max(peak, 1), r < rows, sem="relaxed")


@triton.jit
def halve_tiles(
    X: tl.tensor, Peaks: tl.tensor, Halves: tl.tensor, Inverse: tl.tensor, Small: tl.tensor, rows: tl.tensor, depth: tl.tensor, padded: tl.tensor, plane: tl.tensor,
    stride_b: tl.tensor, stride_r: tl.tensor, stride_k: tl.tensor, BR: tl.constexpr, BK: tl.constexpr, LOW: tl.constexpr,
) -> None:  # fmt: skip
    """Bound by memory: the second pass. It runs backwards, to find the first pass's end in the cache."""
    steps, tiles = tl.cdiv(padded, BK), tl.cdiv(rows, BR)
    program = tl.num_programs(0) - 1 - tl.program_id(0)
    batch = (program // steps // tiles).to(tl.int64)
    r = (program // steps % tiles).to(tl.int64) * BR + tl.arange(0, BR)
    k = (program % steps) * BK + tl.arange(0, BK)[None, :]
    live, row = r < rows, batch * rows + r
    at = batch * stride_b + r[:, None] * stride_r + k.to(tl.int64) * stride_k
    x = tl.load(X + at, live[:, None] & (k < depth), 0.0)
    scale, inverse = power_scales(tl.load(Peaks + row, live, 0))
    small = _store_halves(x, scale, Halves + row[:, None] * padded + k, plane, live[:, None] & (k < padded), LOW)
    tl.store(Inverse + row, inverse, live & (program % steps == 0))
    tl.atomic_add(Small + row, small, live & (small > 0), sem="relaxed")


def halve(x: torch.Tensor, low: bool = True) -> tuple[torch.Tensor, torch.Tensor, torch.Tensor]:
    """For `x[batch, row, k]` of any strides: the halves `[2, batch, row, padded k]`, then each row's inverse
    scale and its count of small elements. Without `low` there is one half, with TF32's 11 bits."""
    if x.stride(0) == 0:
        x = x[:1]
    batch, rows, depth = x.shape
    padded = -(-depth // HALVES_PAD) * HALVES_PAD
    halves = x.new_empty((1 + low, batch, rows, padded), dtype=torch.float16)
    inverse = x.new_empty((batch, rows))
    sizes = (rows, depth, padded, batch * rows * padded, *x.stride())
    along_k = x.stride(2) == 1 or rows == 1
    if padded <= (16384 if along_k else 256):
        small = x.new_empty((batch, rows), dtype=torch.int32)
        bk = 1 << (padded - 1).bit_length()
        br = max(1, 1024 // bk) if along_k else 32
        halve_rows[(batch * -(-rows // br),)](
            x, halves, inverse, small, *sizes, br, bk, low, num_warps=min(16, max(4, br * bk // 512))
        )
        return halves, inverse, small
    peaks, small = x.new_zeros((2, batch, rows), dtype=torch.int32)
    br, bk = (1, 4096) if along_k else (64, 64)
    tiles, steps = batch * -(-rows // br), -(-padded // bk)
    row_peaks[tiles, min(steps, -(-2048 // tiles))](x, peaks, rows, depth, *x.stride(), br, bk, num_warps=8)
    halve_tiles[(tiles * steps,)](x, peaks, halves, inverse, small, *sizes, br, bk, low, num_warps=8)
    return halves, inverse, small
