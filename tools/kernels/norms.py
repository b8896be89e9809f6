"""Softmax and norms, which need a whole row's statistic before they write any of it, in one read of memory.

A rule supplies two functions of a tile's `row` and `column` indices. `VALUE` returns what is summarized, and
a tuple of the tiles that it read or computed. `RESULT` gets that tuple and the statistic, and stores the
tile. `EVICT` is the cache policy of their loads and stores.
"""

from typing import Any

import torch
import triton
import triton.language as tl

from kernelopt.tools.kernels.statistics import merge, summarize


@triton.jit
def resident_rows(
    Out: tl.tensor, operands: tl.tuple, VALUE: tl.constexpr, RESULT: tl.constexpr, KIND: tl.constexpr,
    LENGTH: tl.constexpr, BR: tl.constexpr, BC: tl.constexpr,
) -> None:  # fmt: skip
    """Bound by memory: whole rows stay in one program's registers."""
    row = tl.program_id(0) * BR + tl.arange(0, BR)[:, None]
    column = tl.arange(0, BC)[None, :]
    x, held = VALUE(operands, row, column, "")
    first, second = summarize(x, column < LENGTH, LENGTH, KIND)
    RESULT(Out, operands, row, column, held, first, second, "")


@triton.jit
def _piece(ticket: tl.tensor, PIECES: tl.constexpr, BC: tl.constexpr) -> tuple[tl.tensor, tl.tensor]:
    return tl.full((1, 1), ticket // PIECES, tl.int32), ticket % PIECES * BC + tl.arange(0, BC)[None, :]


@triton.jit
def streamed_rows(
    Out: tl.tensor, operands: tl.tuple, Pairs: tl.tensor, VALUE: tl.constexpr, RESULT: tl.constexpr,
    KIND: tl.constexpr, ROWS: tl.constexpr, LENGTH: tl.constexpr, BC: tl.constexpr, LAG: tl.constexpr,
    BP: tl.constexpr, FINISH: tl.constexpr,
) -> None:  # fmt: skip
    """Bound by memory: a program summarizes one piece of a row, and finishes one once its row's pairs are all
    in.

    With a LAG of 0 that is its own piece, still in registers, so a row's programs must fit on the GPU
    together. Otherwise it is the piece LAG before it, from L2. Tickets give out pieces in the order that
    programs start.
    """
    PIECES: tl.constexpr = (LENGTH + BC - 1) // BC
    ticket = tl.atomic_add(Pairs + ROWS * PIECES, 1, sem="relaxed").to(tl.int32)
    row, column = _piece(ticket, PIECES, BC)
    x, held = VALUE(operands, row, column, "evict_last" if LAG else "")
    first, second = summarize(x, column < LENGTH, tl.minimum(LENGTH - ticket % PIECES * BC, BC), KIND)
    # One 64-bit store needs no fence. Its sign bit, which `second` doesn't use, says that it has arrived.
    pair = (second.to(tl.int32, bitcast=True) | -0x80000000).to(tl.int64) << 32
    tl.store(
        Pairs + ticket + tl.zeros_like(row), pair | first.to(tl.uint32, bitcast=True).to(tl.int64), row < ROWS
    )
    if FINISH and ticket >= LAG:
        if LAG:
            row, column = _piece(ticket - LAG, PIECES, BC)
            x, held = VALUE(operands, row, column, "evict_first")
        piece = tl.arange(0, BP)[None, :]
        at = Pairs + (ticket - LAG) // PIECES * PIECES + piece
        pairs = tl.load(at, piece < PIECES, -1, volatile=True)
        while tl.max(pairs) >= 0:
            pairs = tl.load(at, piece < PIECES, -1, volatile=True)
        whole = pairs.to(tl.int32).to(tl.float32, bitcast=True)
        spread = ((pairs >> 32).to(tl.int32) & 0x7FFFFFFF).to(tl.float32, bitcast=True)
        whole, spread = merge(whole, spread, tl.minimum(LENGTH - piece * BC, BC), LENGTH, KIND)
        RESULT(Out, operands, row, column, held, whole, spread, "evict_first" if LAG else "")


def normalize(
    out: torch.Tensor, operands: Any, value: Any, result: Any, kind: str, rows: int, length: int,
    config: dict[str, int],
) -> torch.Tensor:  # fmt: skip
    bc, warps = config["BC"], config["warps"]
    if "lag" not in config:
        br = config["BR"]
        resident_rows[(-(-rows // br),)](out, operands, value, result, kind, length, br, bc, num_warps=warps)
        return out
    pieces = -(-length // bc)
    # A multiprocessor has 2^16 registers. Programs that wait for later ones may take only half of the GPU's.
    together = 65536 // (32 * warps * config["registers"])
    fits = (
        not out.is_cuda
        or 2 * pieces <= together * torch.cuda.get_device_properties(out.device).multi_processor_count
    )
    lag = pieces + config["lag"] if config["lag"] or not fits else 0
    pairs = out.new_zeros(rows * pieces + 1, dtype=torch.int64)
    # With a pair for every thread no two threads read the same one, so they agree on when to stop waiting.
    width = max(32 * warps, 1 << (pieces - 1).bit_length())

    def launch(finish: bool) -> None:
        streamed_rows[(rows * pieces + lag,)](
            out, operands, pairs, value, result, kind, rows, length, bc, lag, width, finish, num_warps=warps,
            maxnreg=config["registers"],
        )  # fmt: skip

    if not (out.is_cuda or lag):
        # Triton's interpreter runs programs one after another, so there the pairs need a launch of their own.
        launch(False)
        pairs[-1] = 0
    launch(True)
    return out
