"""Fills a dense tensor of short rows, such as attention's heads, from a function of their numbers."""

from typing import Any

import torch
import triton
import triton.language as tl


@triton.jit
def head_rows(
    Out: tl.tensor, operands: tl.tuple, VALUES: tl.constexpr, ROWS: tl.constexpr, WIDTH: tl.constexpr,
    BR: tl.constexpr, BC: tl.constexpr,
) -> None:  # fmt: skip
    """Bound by memory. `VALUES` loads without masks, so rows past the end repeat the first ones."""
    row, column = tl.program_id(0) * BR + tl.arange(0, BR)[:, None], tl.arange(0, BC)[None, :]
    values = VALUES(operands, row if ROWS % BR == 0 else row % ROWS)
    tl.store(Out + row * WIDTH + column, values, (row < ROWS) & (column < WIDTH))


def write_heads(
    out: torch.Tensor, values: Any, operands: Any, lanes: int, config: dict[str, int]
) -> torch.Tensor:
    rows, down = out.numel() // out.shape[-1], config["tile"] // lanes
    head_rows[(triton.cdiv(rows, down),)](
        out, operands, values, rows, out.shape[-1], down, lanes, num_warps=config["warps"]
    )
    return out
