"""Group norm of a channels-last tensor, with the pointwise nodes after it.

A group's values lie in short runs there, so tiles span channels, and groups appear only where their moments
are merged.
"""

from typing import Any

import torch
import triton
import triton.language as tl

from kernelopt.tools.kernels.conv.geometry import follow, has_dependent_launch, is_wide


@triton.jit
def _place(
    sample: tl.tensor, positions: tl.tensor, row: tl.tensor, C: tl.constexpr, WIDE: tl.constexpr
) -> tl.tensor:
    return ((sample.to(tl.int64) if WIDE else sample) * positions + row) * C


@triton.jit
def _scaled(
    x: tl.tensor, Weight: tl.tensor, Bias: tl.tensor, scale: tl.tensor, channel: tl.tensor, present: tl.tensor
) -> tl.tensor:
    if Weight is not None:
        scale *= tl.load(Weight + channel, present, 0.0).to(tl.float32)
    return x * scale if Bias is None else x * scale + tl.load(Bias + channel, present, 0.0).to(tl.float32)


@triton.jit
def resident_groups(
    X: tl.tensor, Weight: tl.tensor, Bias: tl.tensor, operands: tl.tuple, Out: tl.tensor,
    positions: tl.tensor, EPS: tl.constexpr, C: tl.constexpr, WIDTH: tl.constexpr, BR: tl.constexpr,
    BC: tl.constexpr, EPILOGUE: tl.constexpr, WIDE: tl.constexpr, PDL: tl.constexpr,
) -> None:  # fmt: skip
    """Bound by latency: a program holds one group of one sample."""
    row, lane = tl.arange(0, BR)[:, None], tl.arange(0, BC)[None, :]
    channel, present = tl.program_id(0) % (C // WIDTH) * WIDTH + lane, lane < WIDTH
    offset = _place(tl.program_id(0) // (C // WIDTH), positions, row, C, WIDE) + channel
    mask = (row < positions) & present
    follow(PDL, True)
    x = tl.load(X + offset, mask, 0.0).to(tl.float32)
    x = tl.where(mask, x - tl.sum(x) / (positions * WIDTH), 0.0)
    scale = 1.0 / tl.sqrt_rn(tl.sum(x * x) / (positions * WIDTH) + EPS)
    normed = _scaled(x, Weight, Bias, scale, channel, present)
    tl.store(Out + offset, EPILOGUE(normed, operands, channel, present, offset, mask), mask)


@triton.jit
def _strip(
    positions: tl.tensor, length: tl.tensor, C: tl.constexpr, BC: tl.constexpr, BACK: tl.constexpr
) -> tl.tuple:
    """This program's sample, its strip of `length` positions, and its channels."""
    ACROSS: tl.constexpr = (C + BC - 1) // BC
    program = tl.num_programs(0) - 1 - tl.program_id(0) if BACK else tl.program_id(0)
    strip, strips = program // ACROSS, tl.cdiv(positions, length)
    return strip // strips, strip % strips, program % ACROSS * BC + tl.arange(0, BC)[None, :]


@triton.jit
def strip_moments(
    X: tl.tensor, Moments: tl.tensor, positions: tl.tensor, length: tl.tensor, C: tl.constexpr,
    BR: tl.constexpr, BC: tl.constexpr, WIDE: tl.constexpr, PDL: tl.constexpr,
) -> None:  # fmt: skip
    """Bound by memory: each channel's mean and squared deviations along a strip. Each of BR lanes keeps
    its own by Welford's method, so that neither an offset nor an outlier cancels."""
    sample, strip, channel = _strip(positions, length, C, BC, False)
    count = tl.minimum(length, positions - strip * length)
    X += _place(sample, positions, strip * length, C, WIDE) + channel
    follow(PDL, True)
    lane = tl.arange(0, BR)[:, None]
    means, squares = tl.zeros((BR, BC), tl.float32), tl.zeros((BR, BC), tl.float32)
    for start in tl.range(0, count, BR, loop_unroll_factor=4):
        row = start + lane
        x = tl.load(X + (row.to(tl.int64) if WIDE else row) * C, (row < count) & (channel < C), 0.0)
        apart = tl.where(row < count, x.to(tl.float32) - means, 0.0)
        means += apart * (1.0 / (start // BR + 1))
        squares += apart * (x.to(tl.float32) - means)
    taken = (count - lane + BR - 1) // BR
    mean = tl.sum(means * taken, 0, keep_dims=True) / count
    squares += taken * (means - mean) * (means - mean)
    Moments += (sample * tl.cdiv(positions, length) + strip) * 2 * C + channel
    tl.store(Moments, mean, channel < C)
    tl.store(Moments + C, tl.sum(squares, 0, keep_dims=True), channel < C)


@triton.jit
def group_moments(
    Moments: tl.tensor, Terms: tl.tensor, positions: tl.tensor, length: tl.tensor, EPS: tl.constexpr,
    C: tl.constexpr, WIDTH: tl.constexpr, BS: tl.constexpr, BC: tl.constexpr, PDL: tl.constexpr,
) -> None:  # fmt: skip
    """Bound by latency: a program merges one group of one sample, and gives each channel its two terms."""
    sample, strip, lane = (
        tl.program_id(0) // (C // WIDTH),
        tl.arange(0, BS)[:, None],
        tl.arange(0, BC)[None, :],
    )
    channel, count = (
        tl.program_id(0) % (C // WIDTH) * WIDTH + lane,
        tl.minimum(length, positions - strip * length),
    )
    mask = (count > 0) & (lane < WIDTH)
    Moments += (sample * tl.cdiv(positions, length) + strip) * 2 * C + channel
    follow(PDL, True)
    means, squares = tl.load(Moments, mask, 0.0), tl.load(Moments + C, mask, 0.0)
    mean = tl.sum(means * count) / positions / WIDTH
    spread = tl.sum(tl.where(mask, squares + count * (means - mean) * (means - mean), 0.0))
    Terms += sample * 2 * C + channel
    tl.store(Terms, mean, lane < WIDTH)
    tl.store(Terms + C, 1.0 / tl.sqrt_rn(spread / positions / WIDTH + EPS), lane < WIDTH)


@triton.jit
def normalize_strips(
    X: tl.tensor, Terms: tl.tensor, Weight: tl.tensor, Bias: tl.tensor, operands: tl.tuple, Out: tl.tensor,
    positions: tl.tensor, C: tl.constexpr, BR: tl.constexpr, BC: tl.constexpr, EPILOGUE: tl.constexpr,
    WIDE: tl.constexpr, PDL: tl.constexpr,
) -> None:  # fmt: skip
    """Bound by memory. It runs backwards, since the first pass left the end of `X` in L2."""
    sample, strip, channel = _strip(positions, BR, C, BC, True)
    row, present = strip * BR + tl.arange(0, BR)[:, None], channel < C
    offset, mask = _place(sample, positions, row, C, WIDE) + channel, (row < positions) & present
    Terms += sample * 2 * C + channel
    follow(PDL)
    x = tl.load(X + offset, mask, 0.0).to(tl.float32) - tl.load(Terms, present, 0.0)
    normed = _scaled(x, Weight, Bias, tl.load(Terms + C, present, 0.0), channel, present)
    tl.store(Out + offset, EPILOGUE(normed, operands, channel, present, offset, mask), mask)


def group_norm(
    x: torch.Tensor, groups: int, weight: Any, bias: Any, eps: float, epilogue: Any, operands: Any,
    config: dict[str, int],
) -> torch.Tensor:  # fmt: skip
    """About `config["programs"]` programs take the moments, and a second pass follows. 0 means one pass."""
    (samples, channels), positions = x.shape[:2], x[0, 0].numel()
    out, width, wide, pdl = torch.empty_like(x), channels // groups, is_wide(x), has_dependent_launch(x)
    lanes = triton.next_power_of_2(width)
    if not config["programs"]:
        rows = triton.next_power_of_2(positions)
        resident_groups[(samples * groups,)](
            x, weight, bias, operands, out, positions, eps, channels, width, rows, lanes, epilogue, wide, pdl,
            num_warps=min(32, max(1, rows * lanes // 1024)), launch_pdl=pdl,
        )  # fmt: skip
        return out
    across = min(triton.next_power_of_2(channels), max(channels & -channels, 64), 128)
    columns, rows = samples * triton.cdiv(channels, across), 1024 // across
    length = (
        triton.cdiv(positions, 4 * rows * max(1, min(config["programs"] // columns, 8192 // lanes)))
        * 4
        * rows
    )
    strips = triton.cdiv(positions, length)
    moments = x.new_empty((samples, strips, 2, channels), dtype=torch.float32)
    terms = x.new_empty((samples, 2, channels), dtype=torch.float32)
    strip_moments[(columns * strips,)](
        x, moments, positions, length, channels, rows, across, wide, pdl, launch_pdl=pdl
    )
    group_moments[(samples * groups,)](
        moments, terms, positions, length, eps, channels, width, triton.next_power_of_2(strips), lanes, pdl,
        launch_pdl=pdl,
    )  # fmt: skip
    rows *= 4
    normalize_strips[(columns * triton.cdiv(positions, rows),)](
        x,
        terms,
        weight,
        bias,
        operands,
        out,
        positions,
        channels,
        rows,
        across,
        epilogue,
        wide,
        pdl,
        launch_pdl=pdl,
    )
    return out
