"""Which tilings of the matmul and of attention are worth timing on a card. There may be none."""

from collections.abc import Iterable, Iterator

from kernelopt.agents.playbook.emit.proposal import Config
from kernelopt.agents.playbook.tiles.architectures import Flash, Product, tilings_for
from kernelopt.agents.playbook.tiles.shared_memory import fitted
from kernelopt.records.subject import Machine
from kernelopt.tools.kernels.conv.blocks import power_of_two

# The widest head whose tiles fit a program's registers.
FLASH_FEATURES = 128

# On the scale of the tilings' own times.
_BYTES_PER_US = 2.8e6
_LAUNCH_US = 2.5


def _product(tiling: Product, k: int, machine: Machine) -> list[Config]:
    # In a product of one step, the sums leave tensor memory while the stages are still held.
    sums = tiling.BM * tiling.BN * 4 if k <= tiling.BK and machine.has_tensor_memory else 0
    return fitted(tiling._asdict(), (tiling.BM + tiling.BN) * tiling.BK * 4, machine, sums)


def _estimates(
    batch: int, m: int, n: int, k: int, weight: bool, machine: Machine
) -> Iterator[tuple[float, Config]]:
    chip = machine.multiprocessors
    for tiling, together, alone_us, sharing_us, fixed_us in tilings_for(machine).products:
        if tiling.BM < 64 < m and weight:
            # Padding repeats a row, so a column of a low tile is often small throughout, and is done again.
            continue
        tiles, blocks = batch * -(-m // tiling.BM) * -(-n // tiling.BN), -(-k // 128)
        split_us = sum(
            _LAUNCH_US + 8 * batch * rows * k / _BYTES_PER_US for rows in ((m,) if weight else (m, n))
        )
        slower = 1.0
        if not (weight or tiling.split):
            # Splitting both operands leaves no registers for a second sum.
            tiling, slower = tiling._replace(TMA=0, sums=0), 1.4
        memory_us = 4 * batch * (m * k + n * k + m * n) / _BYTES_PER_US
        timed = []
        for shares in {1, *(max(1, min(blocks, each * chip // tiles)) for each in (1, together, 2))}:
            steps = min(2 * -(-blocks // shares), -(-k // 64))
            shares, programs = -(-k // (64 * steps)), tiles * -(-k // (64 * steps))
            waves = -(-programs // (together * chip))
            step_us = alone_us if programs <= chip else sharing_us
            summing_us = (shares > 1) * (_LAUNCH_US + 8 * shares * batch * m * n / _BYTES_PER_US)
            product_us = max(waves * (fixed_us + steps * step_us * slower), memory_us)
            timed.append((product_us + summing_us + tiling.split * split_us, shares))
        time_us, shares = min(timed)
        yield from ((time_us, config | {"shares": shares}) for config in _product(tiling, k, machine))


def matmul_configs(batch: int, m: int, n: int, k: int, weight: bool, machine: Machine) -> list[Config]:
    """The few tilings that may be the fastest, the likeliest first. `weight`: the second operand comes
    split."""
    ranked = sorted(_estimates(batch, m, n, k, weight, machine), key=lambda pair: pair[0])
    configs = [config for time_us, config in ranked[:3] if time_us <= 1.25 * ranked[0][0]]
    if batch * m * n >= 1 << 22:
        short = (tiling for most, tiling in tilings_for(machine).short_products if k <= most)
        configs += [config | {"shares": 1} for tiling in short for config in _product(tiling, k, machine)]
    return configs


def tf32_configs(batch: int, m: int, n: int, k: int, machine: Machine) -> list[Config]:
    """Further tilings for where the flags allow TF32. One product then leaves room for larger tiles."""
    return [
        tiling._asdict() | {"shares": 1}
        for tiling in tilings_for(machine).single_products
        if 2 * batch * -(-m // tiling.BM) * -(-n // tiling.BN) >= machine.multiprocessors
        and min(m, n, k) >= 128
    ]


def _attention(tilings: Iterable[Flash], features: int, itemsize: int, machine: Machine) -> list[Config]:
    """A stage holds keys, values and a tile of the mask. The queries and their weights lie beside them."""
    width, configs = max(power_of_two(features), 16), []
    for each in tilings:
        stage, other = each.BN * (2 * width + each.BM), each.BM * (width + each.BN)
        configs += fitted(each._asdict(), stage * itemsize, machine, other * itemsize)
    return configs


def attention_configs(features: int, machine: Machine) -> list[Config]:
    known = tilings_for(machine)
    tilings = known.narrow_attention if features <= 64 else known.wide_attention
    return _attention(tilings, features, 4, machine)


def is_small(m: int, n: int, k: int) -> bool:
    """Whether a 16-bit product is bound by latency, so that launches and not tensor cores decide its time."""
    return m * n < 1 << 21 and m * n * k < 1 << 29


def _linear_shapes(m: int, n: int, k: int, chip: int) -> list[tuple[int, ...]]:
    block = 32 if k % 64 else 64
    if -(-m // 128) * -(-n // 128) >= chip:
        return [(128, 128, block, 8, 3, 1), (128, 64, block, 4, 3, 1)]
    ranked = []
    for columns in (16, 32, 64, 128):
        tiles, depth = -(-m // 64) * -(-n // columns), 128 if k % 128 == 0 and columns <= 32 else block
        steps, timed = -(-k // depth), []
        for split in range(1, min(max(steps // 2, 1), 8) + 1):
            # A multiprocessor reads about 100 kB of the L2 cache in a microsecond.
            read = -(-tiles * split // chip) * -(-steps // split) * depth * (64 + columns) * 2
            timed.append((read / 1e5 + (split > 1) * (1 + split * 64 * columns * 4 / 1e5), split))
        time_us, split = min(timed)
        ranked.append((time_us, (64, columns, depth, 4, 4, split)))
    return [shape for _, shape in sorted(ranked)[:3]]


def linear_tiles(m: int, n: int, k: int, machine: Machine) -> list[Config]:
    """For a linear layer in 16 bits. Two programs fit a multiprocessor, so one can hide the other's ends."""
    configs = []
    for shape in _linear_shapes(m, n, k, machine.multiprocessors):
        tile = dict(zip(("rows", "columns", "depth", "warps", "stages", "split"), shape, strict=True))
        configs += fitted(tile, (tile["rows"] + tile["columns"]) * tile["depth"] * 2, machine)
    return configs


def persistent_tiles(rows: tuple[int, ...], n: int, machine: Machine, gated: bool = False) -> list[Config]:
    """For a large product in 16 bits over these samples, lines and positions, the likeliest first."""
    (samples, lines, positions), chip, ranked = rows, machine.multiprocessors, []
    for height, width, stages, teams, step_us in tilings_for(machine).persistent:
        columns = width // (1 + gated)
        count, down = min(
            (samples * -(-lines // down) * -(-positions * down // height), down) for down in (1, 2, 4, 8, 16)
        )
        tile = {"rows": height, "columns": columns, "stages": stages, "teams": teams, "lines": down}
        ranked.append((-(-count * -(-n // columns) // chip) * step_us, tile | {"programs": chip}))
    return [tile for _, tile in sorted(ranked, key=lambda pair: pair[0])[:2]]
