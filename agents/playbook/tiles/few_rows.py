"""The tilings worth timing for products of a few rows.

Their order comes from chains of a layer's kernels. Timed behind itself a kernel ranks differently, so only
tilings that do well in such a chain are offered.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from kernelopt.agents.playbook.emit.proposal import Config, power_of_two
from kernelopt.agents.playbook.tiles.shared_memory import fits, fitted
from kernelopt.records.subject import Machine

# A thread's loads of 16 bytes along the row, and in a tile.
_LONG_ROW, _SHORT_ROW = (2, 8), (4, 16)
_SHORT_ROW_BYTES = 4096
_LANES, _HELD_ROWS, _HELD_DEPTH, _HELD_TILE_BYTES, _HELD_TURNS = 8, 8, 2048, 64 * 1024, 8
# With more tiles than this for each SM, as in a head, a program takes several to share its norm.
_MANY_TILES, _TURNS = 128, 4
# Columns, depth and warps of a tile, then the programs for each SM that splitting the depth aims at.
_SEVERAL_ROWS = ((64, 128, 4, 2), (64, 128, 4, 1), (32, 256, 4, 0))
# It leads for a small batch. With more rows, two of its programs no longer fit an SM.
_DEEP = (64, 256, 4, 2)
# With half of an SM's shared memory, the next launch's programs find room beside this one's.
_STAGES, _STAGED_BYTES = 5, 100 * 1024
_MOST_SHARES, _MOST_WARPS, _LOAD_BYTES, _WARP_LOAD_BYTES = 16, 16, 16, 512
# The row in float32 and a tile of weights must leave some of an SM's registers.
_REGISTER_BYTES = 192 * 1024


class Sizes(NamedTuple):
    rows: int
    depth: int
    widths: Sequence[int]
    element_bytes: int
    gated: bool
    # Whether the weights are stored [in, out].
    across: bool


def _tiles(sizes: Sizes, bn: int) -> int:
    return sum(-(-width // bn) for width in sizes.widths)


def _ahead(sizes: Sizes, columns: int, machine: Machine) -> int:
    """How many weights of each of these columns a launch may fetch before it waits."""
    return machine.l2_bytes // 6 // (columns * (1 + sizes.gated) * sizes.element_bytes)


def _one_row(sizes: Sizes, machine: Machine) -> Iterator[Config]:
    """Many short programs beat few long ones, since the next launch's programs move in as they leave."""
    padded = power_of_two(sizes.depth)
    column = padded * sizes.element_bytes * (1 + sizes.gated)
    least = _LOAD_BYTES // sizes.element_bytes if sizes.across else 1
    short = padded * sizes.element_bytes <= _SHORT_ROW_BYTES
    for along, loads in (_SHORT_ROW, _LONG_ROW) if short else (_LONG_ROW, _SHORT_ROW):
        wanted = max(padded * sizes.element_bytes // along, least * column // loads) // _WARP_LOAD_BYTES
        warps = max(1, min(wanted, _MOST_WARPS))
        bn = max(least, min(warps * loads * _WARP_LOAD_BYTES // column, power_of_two(max(sizes.widths))))
        turns = _TURNS if _tiles(sizes, bn) > _MANY_TILES * machine.multiprocessors else 1
        if bn * column + 4 * padded <= _REGISTER_BYTES:
            yield {"BN": bn, "warps": warps, "lanes": 0, "turns": turns}


def _held_rows(sizes: Sizes, machine: Machine) -> Iterator[Config]:
    """A tile of whole columns waits in shared memory, and the norm needs no launch of its own."""
    padded = power_of_two(sizes.depth)
    usable = machine.has_tensor_cores and sizes.element_bytes == 2 and not sizes.across
    if usable and 1 < sizes.rows <= _HELD_ROWS and 16 * _LANES <= padded <= _HELD_DEPTH:
        bn = 8 if sizes.gated else 16
        tile = bn * (1 + sizes.gated) * padded * 2
        turns = -(-_tiles(sizes, bn) // (2 * machine.multiprocessors * (_HELD_TILE_BYTES // tile)))
        if turns <= _HELD_TURNS and fits(tile + (_HELD_ROWS + 1) * padded * 2, machine):
            yield {"BN": bn, "warps": _LANES, "lanes": _LANES, "turns": turns}


def _several_rows(sizes: Sizes, machine: Machine) -> Iterator[Config]:
    tilings = (_DEEP, *_SEVERAL_ROWS) if sizes.rows <= _HELD_ROWS else (*_SEVERAL_ROWS, _DEEP)
    for bn, bk, warps, fill in tilings:
        # Float32 is multiplied in registers, without tensor cores.
        bk //= (8 if sizes.element_bytes == 4 else 1) * (1 + sizes.gated)
        bk, tiles = max(16, min(bk, power_of_two(sizes.depth))), _tiles(sizes, bn)
        stage = (bn * (1 + sizes.gated) + max(16, power_of_two(sizes.rows))) * bk * sizes.element_bytes
        config = {"BN": bn, "BK": bk, "warps": warps, "stages": max(3, min(_STAGES, _STAGED_BYTES // stage))}
        # Each share costs a store and a load, so it is at least two steps long.
        split = max(1, min(fill * machine.multiprocessors // tiles, sizes.depth // (2 * bk), _MOST_SHARES))
        ahead = min(sizes.depth // split, _ahead(sizes, tiles * bn * split, machine)) // bk * bk
        yield from fitted(config | {"split": split, "ahead": ahead}, stage, machine)


def with_launches(configs: Sequence[Config], early: bool) -> list[Config]:
    """A dependent launch gains behind the other kernels of a step, so timing one alone must not decide."""
    return [{**config, "pdl": int(early)} for config in configs]


def few_rows_tiles(sizes: Sizes, machine: Machine) -> list[Config]:
    held, streamed = [*_held_rows(sizes, machine)], [*_several_rows(sizes, machine)]
    configs = [*_one_row(sizes, machine)] * (sizes.rows == 1) or (held + streamed[:1] if held else streamed)
    return [config for at, config in enumerate(configs) if config not in configs[:at]]
