"""Rotary embedding of many tokens, with the norm over each head before it, in one pass."""

import math

from kernelopt.agents.playbook.emit.coordinates import Coordinate, unravelled
from kernelopt.agents.playbook.emit.elements import Elements, is_computable, lanes, padded, sole_index
from kernelopt.agents.playbook.emit.pointwise import blank
from kernelopt.agents.playbook.emit.proposal import spec_of
from kernelopt.agents.playbook.match.neighbours import sources
from kernelopt.agents.playbook.match.pattern import Many, Op, Sized, Step
from kernelopt.agents.playbook.match.pointwise import is_private
from kernelopt.agents.playbook.match.terms import gives, gpu_activation
from kernelopt.agents.playbook.rule import Match, Offer, Offers, Rule
from kernelopt.ir.aten import GETITEM, TensorSpec

FAMILY = "rotary"
APPROACH = "Normalize and rotate each head while it is in registers"

MIN_ELEMENTS = 1 << 18
_WIDEST_HEAD = 512


def _with_sources(match: Match) -> Match | None:
    """Tables that all layers share stay outside, and so do the views of a product."""
    index, inside, found = match.index, {node.name for node in match.nodes}, []
    for node in sources(index, inside):
        own = is_private(index, node.name, inside) and not (node.value and node.value.weight)
        if own and match.is_free(node) and is_computable(index, node) and not sole_index(index, node):
            inside.add(node.name)
            found.append(node)
    # A piece of a split can't be had without the split, even if others read its other pieces.
    found += [index.nodes[node.operands[0]] for node in found if node.op == GETITEM]
    return match.holding(found, None) if all(is_computable(index, node) for node in match.nodes) else None


def _negates(match: Match) -> bool:
    return any(match.index.nodes[name].op == "aten.neg.default" for name in match.end.operands)


# Inductor is faster where neighbouring features are the pairs, which a `stack` joins.
_TURN = Op("cat").when(_negates) >> Op("mul") >> Op("add") >> Many(Op("_to_copy"))
PATTERN = Sized(_TURN.when(gives(gpu_activation()))) >> Step(_with_sources)


def _reach(spec: TensorSpec) -> int:
    return sum(size * step for size, step in zip(spec.shape, spec.stride, strict=True))


def guard(match: Match) -> bool:
    spec, specs = spec_of(match.end), match.cut.region.specs
    small = max(map(_reach, [spec, *specs])) < 1 << 31
    return small and spec.numel >= MIN_ELEMENTS and spec.stride[-1] == 1 and spec.shape[-1] <= _WIDEST_HEAD


def write(match: Match) -> Offers:
    functions = Elements(match.nodes, match.index, unrounded=frozenset(node.name for node in match.nodes))
    spec = spec_of(match.end)
    *outer, width = spec.shape
    # Heads innermost, as a product leaves them, so that a tile shares its rows of the tables.
    order = sorted(range(len(outer)), key=lambda dim: -spec.stride[dim])
    place = unravelled(Coordinate.of("row", math.prod(outer)), [outer[dim] for dim in order])
    element = (*(place[order.index(dim)] for dim in range(len(outer))), lanes(width))
    functions.begin("head_values(operands, row)")
    try:
        functions.line(f"return {functions.element(match.end, element)}")
    except ValueError:  # A norm over part of a head doesn't fit the tile.
        return
    operands = functions.arguments(match)
    yield Offer(
        f"Rotate {math.prod(outer)} heads of {width} features in one pass",
        f"out = {blank(spec)}\nreturn write_heads(out, head_values, {operands}, {padded(width)}, CONFIG)",
        ["heads"],
        functions.source(),
        [{"tile": 1024, "warps": 4}, {"tile": 2048, "warps": 4}],
    )


RULES = [Rule(FAMILY, APPROACH, PATTERN, write, guard)]
