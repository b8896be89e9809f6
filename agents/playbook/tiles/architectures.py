"""The tilings of products and attention for each kind of tensor core.

Hopper's were tuned on an H100. The others are chosen to fit and to spill few registers, and a run times
them like any variant. Their times are estimates on an H100's scale, which only rank them.
"""

from typing import NamedTuple

from kernelopt.records.subject import Machine


class Product(NamedTuple):
    """A tiling of the float32 matmul, under the names that its launcher reads."""

    split: int
    BM: int
    BN: int
    BK: int
    warps: int
    stages: int
    TMA: int
    sums: int
    registers: int = 255


class Timed(NamedTuple):
    tiling: Product
    # How many of its programs share a multiprocessor.
    together: int
    # For 64 of k, alone on a multiprocessor and sharing it.
    alone_us: float
    sharing_us: float
    # To start and to finish.
    fixed_us: float


class Flash(NamedTuple):
    BM: int
    BN: int
    warps: int
    stages: int


class Persistent(NamedTuple):
    """A tiling of large 16-bit products. Two teams hide a long epilogue, and one team's tile reads less."""

    rows: int
    columns: int
    stages: int
    teams: int
    # For 64 of k.
    step_us: float


class Tilings(NamedTuple):
    products: tuple[Timed, ...] = ()
    # Each with the longest k that it serves. A program is then mostly its start and its end, and fewer
    # registers let more overlap.
    short_products: tuple[tuple[int, Product], ...] = ()
    # For the one product that has TF32's accuracy. Their `sums` of -1 says that three would not fit.
    single_products: tuple[Product, ...] = ()
    persistent: tuple[Persistent, ...] = ()
    # In float32 for heads of up to 64 features and for wider ones.
    narrow_attention: tuple[Flash, ...] = ()
    wide_attention: tuple[Flash, ...] = ()


HOPPER = Tilings(
    products=(
        Timed(Product(1, 128, 128, 64, 8, 3, 1, 1), 1, 1.13, 1.13, 4.0),
        Timed(Product(1, 64, 128, 64, 4, 2, 1, 1), 2, 0.9, 1.4, 3.5),
        Timed(Product(1, 64, 64, 64, 4, 3, 0, 2), 2, 0.42, 0.85, 3.0),
        Timed(Product(0, 128, 128, 64, 8, 3, 1, 1), 1, 1.45, 1.45, 6.0),
        Timed(Product(0, 64, 128, 64, 4, 2, 1, 1), 2, 1.0, 1.5, 4.0),
        Timed(Product(0, 64, 64, 64, 4, 3, 0, 2), 2, 0.6, 1.05, 3.8),
        Timed(Product(0, 64, 32, 64, 4, 4, 0, 2), 2, 0.42, 0.7, 3.2),
        Timed(Product(0, 16, 32, 64, 4, 6, 0, 2), 3, 0.35, 0.6, 3.0),
    ),
    short_products=(
        (64, Product(1, 128, 128, 64, 8, 1, 1, 0, 128)),
        (192, Product(0, 64, 64, 32, 4, 3, 0, 0, 128)),
    ),
    single_products=(Product(1, 128, 256, 64, 8, 4, 1, -1), Product(1, 128, 128, 64, 4, 3, 1, -1)),
    persistent=(
        Persistent(128, 128, 6, 2, 0.35),
        Persistent(128, 256, 4, 1, 0.71),
        Persistent(64, 128, 8, 2, 0.25),
    ),
    narrow_attention=(Flash(64, 64, 4, 2), Flash(64, 32, 4, 3)),
    wide_attention=(Flash(128, 32, 8, 2), Flash(64, 32, 4, 2)),
)
# Sums live in tensor memory, which can't hold those of 128 queries of a wide head.
BLACKWELL = HOPPER._replace(wide_attention=HOPPER.wide_attention[1:], single_products=(), persistent=())
# Operands pass through registers, which leaves fewer for sums, and no tiling needs TMA.
AMPERE = HOPPER._replace(
    products=(
        Timed(Product(1, 128, 128, 32, 8, 3, 0, 0), 1, 1.4, 1.4, 4.0),
        Timed(Product(1, 128, 64, 64, 8, 3, 0, 1), 1, 0.75, 0.75, 3.5),
        Timed(Product(0, 128, 64, 32, 8, 4, 0, 1), 1, 0.95, 0.95, 4.0),
        *(each for each in HOPPER.products if not each.tiling.TMA),
    ),
    short_products=((64, Product(1, 128, 64, 64, 8, 1, 0, 0)), HOPPER.short_products[1]),
    single_products=(),
    persistent=(),
)
# By the major number of the compute capability. Ada and the GeForce Blackwells multiply as Ampere does.
_BY_MAJOR = {9: HOPPER, 10: BLACKWELL, 11: BLACKWELL}


def tilings_for(machine: Machine) -> Tilings:
    return _BY_MAJOR.get(machine.arch // 10, AMPERE) if machine.has_tensor_cores else Tilings()
