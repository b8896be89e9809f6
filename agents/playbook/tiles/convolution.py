"""Which kernels and tiles are worth timing for a convolution, from its sizes and the chip's."""

import itertools
import math
from collections.abc import Iterator

from kernelopt.agents.playbook.emit import convolution_patches as patches
from kernelopt.agents.playbook.emit.convolution_patches import Config, Site
from kernelopt.agents.playbook.emit.offer import Offer
from kernelopt.agents.playbook.emit.proposal import spec_of
from kernelopt.agents.playbook.match.convolution_tail import Aftermath
from kernelopt.agents.playbook.match.layers import Layer, layout_of
from kernelopt.agents.playbook.match.match import Match
from kernelopt.agents.playbook.tiles.gemm import persistent_tiles
from kernelopt.agents.playbook.tiles.shared_memory import fits, fitted
from kernelopt.records.subject import Machine
from kernelopt.tools.kernels.conv.blocks import Axis, Blocking, period, plan, power_of_two

# Below this many multiply-adds a layer is bound by latency, and every extra launch costs as much as it does.
_SMALL = 400_000_000
_LARGE = 8_000_000_000
# About how many variants one graph gets.
_COMPILES = 64
# The depthwise kernel unrolls its taps for each line, and the time to compile grows faster than their number.
_UNROLLED = 400


def variants(site: Site) -> Iterator[Offer]:
    """The more distinct layers a graph has, the fewer tiles each gets."""
    layer, match, machine = site.layer, site.match, site.match.machine
    most = min(max(_COMPILES // match.search.regions, 1), 4)
    if not site.after.is_pointwise:
        yield patches.blocked(site, blockings(layer, site.after, machine)[:most])
        return
    if layer.is_depthwise and math.prod(layer.taps) <= _UNROLLED:
        yield patches.depthwise(site, _strips(site, machine)[:most])
        return
    small = _work(layer) < _SMALL and spec_of(layer.node).numel < 2**21
    gathers = has_tensor_cores(layer, match) and not layer.transposed and layer.rows < 2**31
    laid_out = site.given == site.result == "channels_last" and not site.shortcut
    if large := laid_out and persistent_tiles_for(layer, machine):
        yield patches.persistent(site, large[: max(most - 1, 1)])
        most = 1
    # Staging is a pass of its own. It pays where it also changes the layout, or the tensor cores bind.
    pays = _work(layer) >= (_SMALL if _is_planar(site) and site.result == "contiguous" else _LARGE)
    staged = layer.transposed or (pays and max(layer.taps) > 1 and not large)
    staged = staged and not site.shortcut and can_block(layer, site.after, match)
    # Where variants are scarce: deep windows over a planar input gather slowly, and staging does it once.
    scarce = most < 4
    gathers = gathers and not (staged and scarce and _is_planar(site) and layer.depth >= 512)
    if gathers:
        tiles = _tiles(site, machine)[: 1 if staged else most]
        yield patches.gathered(site, tiles, in_place=_reads_in_place(site, small))
    if staged:
        # In a network of many layers cuDNN's variant counts against the share too.
        left = most - gathers - scarce
        yield patches.blocked(site, blockings(layer, site.after, machine)[: max(left, 1)])
    if not site.shortcut and not (gathers and (small or layer.channels < 8)):
        fused = patches.vendor_fused(site)
        yield from [fused] if fused else []
        # Some of cuDNN's fused kernels swallow NaN, and gate 2 then needs another variant to turn to.
        if not gathers or (not fused and layer.depth >= 512):
            yield patches.vendor(site)


def persistent_tiles_for(layer: Layer, machine: Machine) -> list[Config]:
    """For a large channels-last layer in 16 bits, whose windows TMA can read."""
    out = spec_of(layer.node)
    plain = layer.groups == max(layer.setting("dilation")) == 1 and not (layer.transposed or layer.norm)
    if (
        not plain
        or _work(layer) < _SMALL
        or out.dtype == "float32"
        or layer.columns % 8
        or layer.channels % 8
    ):
        return []
    if len(layer.taps) == 1 and layer.setting("padding") == (0,):
        return persistent_tiles((out.shape[0], 1, out.shape[2]), layer.columns, machine)
    if len(layer.taps) == 2 and layer.setting("stride") == (1, 1) and layer.channels % 64 == 0:
        return persistent_tiles((out.shape[0], *out.shape[2:]), layer.columns, machine)
    return []


def can_block(layer: Layer, after: Aftermath, match: Match) -> bool:
    """Offsets within a sample, and row numbers, have 32 bits, with room for padding."""
    x, out = spec_of(layer.x), spec_of(layer.node)
    span = sum(size * step for size, step in zip(x.shape[1:], x.stride[1:], strict=True))
    is_short = max(span, out.numel // out.shape[0], layer.rows) < 2**30 and math.prod(layer.taps) <= 1024
    usable = is_short and has_tensor_cores(layer, match) and (layer.groups == 1 or layer.channels > 2)
    return usable and bool(blockings(layer, after, match.machine))


def has_tensor_cores(layer: Layer, match: Match) -> bool:
    return match.machine.has_tensor_cores and (
        spec_of(layer.x).dtype != "float32" or match.search.brief.capture.cudnn_tf32
    )


def _work(layer: Layer) -> int:
    return spec_of(layer.node).numel * layer.depth


def _is_planar(site: Site) -> bool:
    """Whether the input's channels lie apart in memory."""
    return site.given == "recorded" and layout_of(spec_of(site.layer.x)) != "channels_last"


def _reads_in_place(site: Site, small: bool) -> bool:
    """A 1x1 layer's weights are already a matrix. Rounding them in the kernel is free while latency binds."""
    layer, weight = site.layer, spec_of(site.layer.weight)
    matrix = max(layer.taps) == 1 and layer.depth % 8 == 0 and layout_of(weight) is not None
    return matrix and not site.shortcut and (small or weight.dtype != "float32")


def _split(tiles: int, steps: int, programs: int) -> int:
    """The fewest parts that make the depth as short as this many programs can."""
    most = max(1, min(programs // tiles, steps // 2, 16))
    return -(-steps // -(-steps // most))


def _tiles(site: Site, machine: Machine) -> list[Config]:
    """Rows, columns, depth, warps, stages, and the most programs that splitting the depth may lead to."""
    layer, chip = site.layer, machine.multiprocessors
    deep = 32 if spec_of(layer.x).dtype == "float32" else 64
    depth = layer.depth + (site.shortcut.depth if site.shortcut else 0)

    def count(rows: int, columns: int) -> int:
        return -(-layer.rows // rows) * -(-layer.columns // columns) * layer.groups

    if layer.channels % 4 or (_is_planar(site) and max(layer.taps) > 1):
        shapes = [(128, 64, 16, 4, 3, chip), (256, 64, 16, 8, 3, 0), (64, 64, 16, 4, 4, chip)]
        if layer.depth <= 32:
            shapes.insert(0 if layer.columns <= 32 else 1, (128, 64, 32, 4, 1, 0))
    elif count(64, 64) < 2 * chip and _work(layer) < 3 * _SMALL:
        shapes = [(64, 32, 64, 4, 5, chip * 3 // 2), (64, 32, 128, 4, 4, chip), (64, 64, 64, 4, 4, 2 * chip)]
        if _work(layer) > _SMALL:
            shapes = [(64, 64, 64, 4, 4, 2 * chip), (64, 128, deep, 4, 4, 2 * chip), shapes[0]]
        elif max(layer.taps) > 1:
            shapes.append(shapes.pop(1))
        elif count(64, 64) >= chip and depth > 128:
            shapes.insert(0, (64, 64, deep, 4, 3, 0))
    elif depth <= 4 * deep:
        shapes = [(64, 64, deep, 4, 2, 0), (64, 64, deep, 4, 4, 0), (128, 64, deep, 8, 3, 0)]
    else:
        shapes = [(64, 128, deep, 4, 4, 2 * chip), (128, 64, deep, 4, 3, 0), (128, 128, deep, 8, 3, 2 * chip)]
        shapes.append((64, 64, deep, 4, 4, 3 * chip))
    configs: list[Config] = []
    for rows, columns, block, warps, stages, programs in shapes:
        columns = min(columns, max(power_of_two(layer.columns), 16))
        block = min(block, max(power_of_two(layer.depth), 16))
        split = _split(count(rows, columns), -(-depth // block), programs)
        config = {
            "rows": rows,
            "columns": columns,
            "depth": block,
            "warps": warps,
            "stages": stages,
            "split": split,
        }
        stage_bytes = (rows + columns) * block * 128 // deep
        configs += [each for each in fitted(config, stage_bytes, machine) if each not in configs]
    return configs


def classifier_tiles(rows: int, columns: int, depth: int, machine: Machine) -> list[Config]:
    down, configs = 16 if rows <= 16 else 32, []
    for across, block in ((32, 64), (64, 32)):
        tiles = -(-rows // down) * -(-columns // across)
        split = _split(tiles, -(-depth // block), 2 * machine.multiprocessors)
        tile = {"rows": down, "columns": across, "depth": block, "warps": 4, "stages": 3, "split": split}
        configs += fitted(tile, (down + across) * block * 4, machine)
    return configs


def dense_block_tiles(machine: Machine) -> list[Config]:
    """A stage has 32 channels of the rows and of up to 64 columns."""
    configs = []
    for rows, waves, stages in ((64, 4, 4), (128, 3, 3), (64, 2, 6)):
        tile = {"rows": rows, "programs": waves * machine.multiprocessors, "stages": stages}
        configs += fitted(tile, (rows + 64) * 32 * 4, machine)
    return configs


def _strips(site: Site, machine: Machine) -> list[Config]:
    out = spec_of(site.layer.node)
    height = out.shape[2] if len(out.shape) == 4 else 1
    if _is_planar(site):
        shapes = (
            [(128, 1, 8), (256, 1, 8), (128, 1, 16), (256, 1, 4)]
            if height > 1
            else [(512, 1, 1), (1024, 1, 1)]
        )
    else:
        across = 64 if out.shape[1] % 64 == 0 else min(32, power_of_two(out.shape[1]))
        # Each pair is the values in a program's line, and its lines. A thread holds 1/128 of those values.
        if out.numel >= 4096 * machine.multiprocessors:
            sizes = [(256, -(-height // -(-height // 7))), (512, 2), (512, 4)]
        else:
            sizes = [(128, 2), (512, 2)] if math.prod(site.layer.taps) > 9 else [(512, 1), (512, 2)]
        # Without lines to share its loads, a thread needs wide ones.
        shapes = [((values if height > 1 else 512) // across, across, lines) for values, lines in sizes]
    most = min(height, _UNROLLED // math.prod(site.layer.taps))
    distinct = dict.fromkeys((positions, channels, min(lines, most)) for positions, channels, lines in shapes)
    return [
        dict(zip(("positions", "channels", "lines", "warps"), (*shape, 4), strict=True)) for shape in distinct
    ]


def blockings(layer: Layer, after: Aftermath, machine: Machine) -> list[Config]:
    """Ways to cut the layer into blocks and tiles, the most promising first."""
    axes = patches.axes_of(layer, after)
    whole_row = after.softmax or after.reduce not in (None, "positions")
    ranked: list[tuple[float, Blocking]] = []
    for folds in itertools.product(
        *(_folds(axis, at == 2, bool(after.pool)) for at, axis in enumerate(axes))
    ):
        cuts, held = plan(axes, folds, layer.channels)
        slots = math.prod(cut.slots for cut in cuts)
        # A pooling may allow no wider block, and a tile has at least 16 columns.
        widest = max(power_of_two(layer.columns), 8, 16 // slots if after.pool else 0)
        depths = [d * h * cuts[2].counts[0] * held for d in cuts[0].counts for h in cuts[1].counts]
        pitch = math.prod(cut.cells * cut.member_slots for cut in cuts)
        for rows, channels in itertools.product(
            (64, 128), {widest} if whole_row else {widest, 128, 64, 32, 16}
        ):
            columns = slots * channels
            if channels > widest or not 16 <= columns <= (256 if whole_row or slots > 16 else 128):
                continue
            if not _holds_sums(rows, columns, machine):
                continue
            tiles = (
                -(-spec_of(layer.x).shape[0] * pitch // rows) * -(-layer.columns // channels) * layer.groups
            )
            cost, block = min((_cost(rows, columns, block, depths), -block) for block in (16, 32, 64))
            waves = max(tiles * len(depths) / machine.multiprocessors, 1.0) / len(depths)
            # Folding an outer axis alone spreads a tile's reads and stores over more lines.
            cost *= 1.1 if folds[2] < max(folds) else 1
            warps = 8 if rows == 128 and columns > 128 else 4
            ranked.append(
                (cost * waves, Blocking(folds, rows, channels, -block, warps, 3 if block < -32 else 4))
            )
    order = [blocking for _, blocking in sorted(ranked)]
    # Beside the cheapest: a tile small enough for other programs to hide its epilogue, then more threads.
    wider = [each._replace(warps=8) for each in order[:1] if each.rows == 128]
    light = [each for each in order if each.rows * each.channels * math.prod(each.folds) <= 8192]
    return [each._asdict() for each in dict.fromkeys([*order[:1], *light[:1], *wider, *order[1:3]])]


def _holds_sums(rows: int, columns: int, machine: Machine) -> bool:
    """They pass through shared memory as they change layout, and take more of it than the stages do.

    Tensor memory must hold those of the three products of a paired tile.
    """
    return fits(rows * columns * 4, machine) and (columns <= 128 or not machine.has_tensor_memory)


def _folds(axis: Axis, last: bool, pools: bool) -> list[int]:
    """The innermost axis has no phases, so that a tile's stores are contiguous. Under a pooling no axis has
    any, and a block lies within one window."""
    least = period(axis)
    folds = {least, 2 * least, 4 * least, 8} if last else {1, max(least, 2)}
    usable = [fold for fold in folds if fold % least == 0 or (fold == 1 and not pools)]
    return sorted(
        fold for fold in usable if fold <= max(axis.out, least) and (not pools or axis.window % fold == 0)
    )


def _cost(rows: int, columns: int, block: int, depths: list[int]) -> float:
    """Of one tile in each phase, in bytes read from the L2 cache: these bind before the tensor cores do."""
    steps = sum(-(-depth // block) for depth in depths)
    return steps * ((rows + columns) * block * 2 + 2048) + len(depths) * (rows * columns * 4 + 16384)
