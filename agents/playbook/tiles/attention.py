"""Which tilings of attention in 16 bits are worth timing on a card, the likeliest first."""

from typing import NamedTuple

from kernelopt.agents.playbook.emit.proposal import Config, power_of_two
from kernelopt.agents.playbook.tiles.shared_memory import fitted
from kernelopt.records.subject import Machine

# The widest head whose sums fit a program's registers.
HALF_FEATURES = 256
# Up to here, a program is mostly its start and its end.
FEW_KEYS = 512


class Tiling(NamedTuple):
    BM: int
    BN: int
    warps: int
    stages: int
    TMA: int = 0
    # The most for each thread, so that more programs share a multiprocessor. 0 sets no limit.
    registers: int = 0


_SHORT = Tiling(64, 64, 4, 3), Tiling(128, 64, 8, 3)
# By the width of a head's tiles.
_HOPPER = {
    64: (Tiling(64, 64, 4, 3, 1, 168), Tiling(64, 64, 4, 2, 1, 128), Tiling(128, 64, 8, 3, 1, 128)),
    128: (Tiling(64, 64, 4, 3, 1), Tiling(128, 128, 8, 3, 1)),
    256: (Tiling(64, 64, 4, 3, 1), Tiling(128, 64, 8, 2, 1)),
}
_OTHERS = {64: _SHORT[::-1], 128: _SHORT[::-1], 256: (Tiling(64, 32, 4, 2), Tiling(32, 32, 4, 2))}


def half_attention_configs(
    queries: int, keys: int, features: int, machine: Machine, mask_bytes: int = 0, spans: bool = False
) -> list[Config]:
    """A stage holds keys, values and a tile of the mask."""
    width, hopper = max(power_of_two(features), 16), machine.arch == 90
    tilings = (_HOPPER if hopper else _OTHERS)[max(width, 64)]
    if keys <= FEW_KEYS and width <= 128:
        tilings = (_SHORT[0], *tilings[:2], _SHORT[1])
    # With spans, the loop that reads the mask has two stages, which on Hopper always fit.
    mask_bytes, configs = 0 if spans and hopper else mask_bytes, []
    for each in dict.fromkeys(tilings):
        stage = each.BN * (4 * width + each.BM * mask_bytes)
        # The queries lie beside the stages, and so does a tile on its way to another layout.
        other = 2 * each.BM * (width + each.BN * bool(mask_bytes or not hopper))
        if each.BM == 64 or queries > each.BM // 2:
            configs += fitted(each._asdict(), stage, machine, other)
    return configs
