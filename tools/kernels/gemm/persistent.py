"""Large 16-bit linear layers and convolutions on Hopper, written in Gluon, Triton's explicit dialect.

The operand is `x[sample, line, position, depth]`. A linear layer has one line. A convolution reads a shifted
tile for each tap, and TMA supplies the zeros of its padding.

One program stays on each multiprocessor. A warp of it only loads, into a ring of stages, and the others
multiply. As two teams they take tiles in turn, so that one's epilogue runs beside the other's products.
"""

from typing import Any, NamedTuple

import torch
import triton
import triton.language as tl
from triton.experimental import gluon
from triton.experimental.gluon import language as gl
from triton.experimental.gluon.language.nvidia import hopper
from triton.experimental.gluon.language.nvidia.hopper import mbarrier, tma
from triton.experimental.gluon.nvidia.hopper import TensorDescriptor

from kernelopt.tools.kernels.activations import no_epilogue
from kernelopt.tools.kernels.conv.geometry import follow, is_wide

# Later versions of Triton have the shorter names.
_fetch = tma.async_load if hasattr(tma, "async_load") else tma.async_copy_global_to_shared
_send = tma.async_store if hasattr(tma, "async_store") else tma.async_copy_shared_to_global


class Tiling(NamedTuple):
    """A tile's `rows` lie on `lines` lines. Operands arrive, and results leave, 64 columns at a time."""

    rows: int
    columns: int
    stages: int
    teams: int
    programs: int
    lines: int = 1


class Product(NamedTuple):
    """What the kernel knows when it is compiled."""

    columns: int
    depth: int
    taps: tuple[int, int]
    padding: tuple[int, int]
    is_wide: bool


@triton.jit
def _corner(tile: tl.tensor, sizes: tl.tuple, P: tl.constexpr, T: tl.constexpr) -> tl.tuple:
    """A tile's sample, line, position and column. Bands of 8 tiles' rows share their operands in L2."""
    ACROSS: tl.constexpr = (P.columns + T.columns - 1) // T.columns
    ALONG: tl.constexpr = T.rows // T.lines
    lines, positions = tl.cdiv(sizes[1], T.lines), tl.cdiv(sizes[2], ALONG)
    band, inside = tile // (8 * ACROSS) * 8, tile % (8 * ACROSS)
    height = tl.minimum(sizes[0] * lines * positions - band, 8)
    row = band + inside % height
    line = row // positions
    return line // lines, line % lines * T.lines, row % positions * ALONG, inside // height * T.columns


@gluon.jit
def _load_tiles(
    X: gl.tensor, Weights: gl.tuple, ring: gl.tuple, sizes: gl.tuple, P: gl.constexpr, T: gl.constexpr
) -> None:
    xs, ws, filled, emptied, _ = ring
    count = 0
    for tile in range(gl.program_id(0), sizes[3], gl.num_programs(0)):
        sample, line, position, column = _corner(tile, sizes, P, T)
        for tap in range(P.taps[0] * P.taps[1]):
            down, along = line + tap // P.taps[1] - P.padding[0], position + tap % P.taps[1] - P.padding[1]
            for k in range(0, P.depth, 64):
                stage = count % T.stages
                mbarrier.wait(emptied.index(stage), (count // T.stages & 1) ^ 1)
                arrived = filled.index(stage)
                mbarrier.expect(arrived, X.block_type.nbytes + len(Weights) * Weights[0].block_type.nbytes)
                _fetch(X, [sample, down, along, k], arrived, xs.index(stage))
                for at in gl.static_range(len(Weights)):
                    place = ws.index(stage).slice(at * T.columns, T.columns)
                    _fetch(Weights[at], [column, tap * P.depth + k], arrived, place)
                count += 1


@gluon.jit
def _parts(x: gl.tensor) -> gl.tuple:
    """The tile's columns in runs of 64. No value leaves its register."""
    if x.shape[1] == 64:
        return (gl.convert_layout(x, gl.NVMMADistributedLayout([3, 0], [gl.num_warps(), 1], [16, 64, 16])),)
    else:
        left, right = x.reshape(x.shape[0], 2, x.shape[1] // 2).permute(0, 2, 1).split()
        return _parts(left) + _parts(right)


@gluon.jit
def _biased(
    x: gl.tensor, Biases: gl.tuple, AT: gl.constexpr, column: gl.tensor, N: gl.constexpr
) -> gl.tensor:
    if len(Biases) > 0:
        x += gl.load(Biases[AT] + column, column < N, 0.0).to(gl.float32)
    return x


@gluon.jit
def _store_tile(
    total: gl.tensor, ending: gl.tuple, staged: gl.tensor, tile: gl.tensor, sizes: gl.tuple, P: gl.constexpr,
    T: gl.constexpr, EPILOGUE: gl.constexpr,
) -> None:  # fmt: skip
    Out, Biases, operands = ending
    sample, line, position, first = _corner(tile, sizes, P, T)
    parts = _parts(total)
    LAYOUT: gl.constexpr = parts[0].type.layout
    row = gl.arange(0, T.rows, gl.SliceLayout(1, LAYOUT))[:, None]
    down, along = line + row // (T.rows // T.lines), position + row % (T.rows // T.lines)
    start = (
        ((sample.to(gl.int64) if P.is_wide else sample) * sizes[1] + down) * sizes[2] + along
    ) * P.columns
    live = (down < sizes[1]) & (along < sizes[2])
    for at in gl.static_range(T.columns // 64):
        column = first + at * 64 + gl.arange(0, 64, gl.SliceLayout(0, LAYOUT))[None, :]
        present = column < P.columns
        given = _biased(parts[at], Biases, 0, column, P.columns)
        if total.shape[1] > T.columns:
            given = (given, _biased(parts[at + T.columns // 64], Biases, 1, column, P.columns))
        result = EPILOGUE(given, operands, column, present, start + column, live & present).to(Out.dtype)
        tma.store_wait(0)
        staged.reshape(result.shape).store(result)
        hopper.fence_async_shared()
        _send(Out, [sample, line, position, first + at * 64], staged)


@gluon.jit
def _multiply_tiles(
    ending: gl.tuple, staged: gl.tensor, ring: gl.tuple, sizes: gl.tuple, P: gl.constexpr, T: gl.constexpr,
    EPILOGUE: gl.constexpr, TEAM: gl.constexpr,
) -> None:  # fmt: skip
    xs, ws, filled, emptied, turns = ring
    ROWS: gl.constexpr = T.rows
    COLUMNS: gl.constexpr = ws.shape[1]
    STEPS: gl.constexpr = P.taps[0] * P.taps[1] * ((P.depth + 63) // 64)
    LAYOUT: gl.constexpr = gl.NVMMADistributedLayout([3, 0], [gl.num_warps(), 1], [16, COLUMNS, 16])
    for own in range(TEAM, gl.cdiv(sizes[3] - gl.program_id(0), gl.num_programs(0)), T.teams):
        first = own * STEPS
        # A barrier tells only odd rounds from even ones, so no team may look ahead in the ring.
        mbarrier.wait(turns.index(TEAM), (own // T.teams & 1) ^ (1 - TEAM))
        total = gl.zeros((ROWS, COLUMNS), gl.float32, LAYOUT)
        for step in range(STEPS):
            stage = (first + step) % T.stages
            mbarrier.wait(filled.index(stage), (first + step) // T.stages & 1)
            x, weight = xs.index(stage).reshape([ROWS, 64]), ws.index(stage).permute((1, 0))
            total = hopper.warpgroup_mma_wait(1, (hopper.warpgroup_mma(x, weight, total, is_async=True),))
            mbarrier.arrive(emptied.index((first + step + T.stages - 1) % T.stages), pred=step > 0)
        mbarrier.arrive(turns.index((TEAM + 1) % T.teams))
        total = hopper.warpgroup_mma_wait(0, (total,))
        mbarrier.arrive(emptied.index((first + STEPS - 1) % T.stages))
        _store_tile(total, ending, staged, gl.program_id(0) + own * gl.num_programs(0), sizes, P, T, EPILOGUE)
    tma.store_wait(0)


@gluon.jit
def _barriers(COUNT: gl.constexpr) -> gl.tensor:
    barriers = gl.allocate_shared_memory(gl.int64, [COUNT, 1], mbarrier.MBarrierLayout())
    for at in gl.static_range(COUNT):
        mbarrier.init(barriers.index(at), count=1)
    return barriers


@gluon.jit
def _buffers(COUNT: gl.constexpr, Like: gl.tensor) -> gl.tensor:
    BOX: gl.constexpr = Like.block_type.shape
    return gl.allocate_shared_memory(Like.dtype, [COUNT, BOX[0], BOX[1], BOX[2], BOX[3]], Like.layout)


@gluon.jit(do_not_specialize=["samples", "lines", "positions", "tiles"])
def persistent_product(
    X: gl.tensor, Weight: gl.tensor, Second: gl.tensor, Out: gl.tensor, Biases: gl.tuple, operands: gl.tuple,
    samples: gl.tensor, lines: gl.tensor, positions: gl.tensor, tiles: gl.tensor, P: gl.constexpr,
    T: gl.constexpr, EPILOGUE: gl.constexpr,
) -> None:  # fmt: skip
    """Bound by the tensor cores. A gate's two weights lie in one stage, so one product serves both.

    All 384 threads start with 168 registers, and the loading warp gives most of its own to the teams.
    """
    Weights = (Weight,) if Second is None else (Weight, Second)
    SHAPE: gl.constexpr = [T.stages, len(Weights) * T.columns, 64]
    ws = gl.allocate_shared_memory(X.dtype, SHAPE, Weight.layout)
    ring = (_buffers(T.stages, X), ws, _barriers(T.stages), _barriers(T.stages), _barriers(T.teams))
    staged, ending, sizes = (
        _buffers(T.teams, Out),
        (Out, Biases, operands),
        (samples, lines, positions, tiles),
    )
    follow(True)
    if T.teams == 1:
        gl.warp_specialize([
            (_multiply_tiles, (ending, staged.index(0), ring, sizes, P, T, EPILOGUE, 0)),
            (_load_tiles, (X, Weights, ring, sizes, P, T)),
        ], [1], [40])  # fmt: skip
    else:
        gl.warp_specialize([
            (_multiply_tiles, (ending, staged.index(0), ring, sizes, P, T, EPILOGUE, 0)),
            (_multiply_tiles, (ending, staged.index(1), ring, sizes, P, T, EPILOGUE, 1)),
            (_load_tiles, (X, Weights, ring, sizes, P, T)),
        ], [4, 1], [232, 40])  # fmt: skip


def _described(tensor: torch.Tensor, box: list[int]) -> TensorDescriptor:
    """TMA needs a start and strides that are multiples of 16 bytes. An axis of one may have any stride."""
    if tensor.data_ptr() % 16:
        tensor = tensor.clone(memory_format=torch.contiguous_format)
    steps = [step if size > 1 else 8 for size, step in zip(tensor.shape, tensor.stride(), strict=True)]
    layout = gl.NVMMASharedLayout(min(128, 2 * box[-1]), 16, len(box))
    return TensorDescriptor(tensor, list(tensor.shape), steps, box, layout)


def persistent(
    x: torch.Tensor, weights: tuple[torch.Tensor, ...], biases: tuple[torch.Tensor, ...], tile: Tiling,
    epilogue: Any = no_epilogue, operands: Any = (), taps: tuple[int, int] = (1, 1),
    padding: tuple[int, int] = (0, 0),
) -> torch.Tensor:  # fmt: skip
    """Each weight has a row of taps by depth for each column. With two, the epilogue gets a pair of tiles,
    as a gate does. Under several taps the depth is a multiple of 64."""
    lines, positions = (x.shape[1 + at] + 2 * padding[at] - taps[at] + 1 for at in range(2))
    columns, along = len(weights[0]), tile.rows // tile.lines
    out = x.new_empty((len(x), lines, positions, columns))
    tiles = len(x) * -(-lines // tile.lines) * -(-positions // along) * -(-columns // tile.columns)
    weight, second = (*(_described(each, [tile.columns, 64]) for each in weights), None)[:2]
    box, product = [1, tile.lines, along, 64], Product(columns, x.shape[3], taps, padding, is_wide(out))
    persistent_product[(min(tiles, tile.programs),)](
        _described(x, box), weight, second, _described(out, box), biases, operands,
        len(x), lines, positions, tiles, product, tile, epilogue, num_warps=8 // tile.teams, maxnreg=168,
        launch_pdl=True,
    )  # fmt: skip
    return out


def windows(x: torch.Tensor, taps: int, stride: int) -> torch.Tensor:
    """A view of channels-last `x[sample, channel, position]` with one row for each window. Rows overlap."""
    return x.mT.flatten(1).unfold(1, taps * x.shape[1], stride * x.shape[1])[:, None]
