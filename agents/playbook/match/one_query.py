"""Attention of one query token, as one op or written out, and the caches that it reads."""

import math
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from kernelopt.agents.playbook.emit.coordinates import (
    RESHAPES,
    Coordinate,
    Element,
    axes_of,
    behind,
    broadcast,
    offset,
    rearranges,
    unravelled,
)
from kernelopt.agents.playbook.emit.elements import is_computable, lanes
from kernelopt.agents.playbook.emit.proposal import FLOATS, spec_of
from kernelopt.agents.playbook.match.match import Match
from kernelopt.agents.playbook.match.pattern import Op, Step
from kernelopt.agents.playbook.match.terms import gives, gpu_activation, read_by
from kernelopt.ir.aten import GETITEM, GraphIndex, Node
from kernelopt.ir.masks import FUSED
from kernelopt.ir.ops import name_of

# What each gives for a row whose keys are all -inf.
_SOFTMAX = {"aten._softmax.default": "nan", "aten._safe_softmax.default": "0"}


@dataclass(frozen=True)
class Attention:
    """`heads` counts those of all sequences. The operands' last two dimensions are a matrix for each."""

    first: Node
    queries: Node
    keys: Node
    values: Node
    heads: int
    length: int
    widths: tuple[int, int]
    scale: float = 1.0
    bias: Node | None = None
    # Where it is written out: the nodes from the first product to the softmax, both left out.
    chain: Sequence[Node] = ()
    empty: str = "0"

    @property
    def is_fused(self) -> bool:
        return name_of(self.first.op) != "bmm"

    def element(self, node: Node, head: Coordinate, row: Coordinate, column: Coordinate) -> Element:
        """Of an operand. One with fewer heads than the queries serves several of them with each."""
        shape, lead = spec_of(node).shape, unravelled(head, spec_of(self.queries).shape[:-2])
        if self.is_fused and node is not self.bias:
            lead = lead[0], divmod(lead[1], spec_of(self.queries).shape[1] // shape[1])[0]
        return broadcast((*lead, row, column), shape)


class Cache(NamedTuple):
    """Keys or values where they are stored, and the nodes through which attention sees them."""

    node: Node
    trail: Sequence[Node]
    element: Element
    # The offset of a unit's first element, and the strides from key to key and from feature to feature.
    start: Coordinate
    steps: tuple[int, int]


def is_cast(node: Node) -> bool:
    return name_of(node.op) == "_to_copy" and spec_of(node).dtype in FLOATS


def factor_of(node: Node) -> float | None:
    """For a product with a plain number, that number."""
    number = node.args.get("other")
    if not isinstance(number, int | float) or not number:
        return None
    return {"mul": number, "div": None if "rounding_mode" in node.args else 1 / number}.get(name_of(node.op))


def _keeps_order(match: Match, node: Node) -> bool:
    """Whether it only gives the same elements another shape or type."""
    if not (node.value and node.operands and is_computable(match.index, node)) or node.op == GETITEM:
        return False
    shape = read_by(match, node).shape
    if axes := axes_of(node, len(shape)):
        return (long := [axis for axis in axes if shape[axis] > 1]) == sorted(long)
    return (name_of(node.op) in (*RESHAPES, "expand") or is_cast(node)) and node.value.numel == math.prod(
        shape
    )


def _following(match: Match, node: Node, joins: Callable[[Node, Node], object]) -> Iterator[Node]:
    """Each node's only reader, for as long as it `joins` the one before."""
    while (reader := match.index.only_user(node)) and match.is_free(reader) and joins(reader, node):
        yield (node := reader)


def _shifts(match: Match, node: Node, scores: Node) -> bool:
    """Whether it scales, caps, adds to or replaces the scores. A mask's value then stays a mask's value."""
    if not (node.value and is_computable(match.index, node) and node.value.shape == spec_of(scores).shape):
        return False
    kind, reads = name_of(node.op), [key for key, value in node.args.items() if value == {"ref": scores.name}]
    either = kind in ("add", "mul", "tanh", "maximum", "where", "masked_fill") and len(reads) == 1
    return node.value.dtype in FLOATS and (either or (kind in ("sub", "div") and reads == ["self"]))


def _written_out(match: Match) -> Match | None:
    first, index = match.end, match.index
    heads, rows, length = spec_of(first).shape

    def reshapes(node: Node, _: Node) -> bool:
        return _keeps_order(match, node) and spec_of(node).shape[-1:] == (length,)

    chain = list(_following(match, first, lambda *pair: reshapes(*pair) or _shifts(match, *pair)))
    softmax = index.only_user([first, *chain][-1])
    if rows != 1 or not softmax or softmax.op not in _SOFTMAX:
        return None
    weights = [softmax, *_following(match, softmax, reshapes)]
    second = index.only_user(weights[-1])
    if not second or second.op != first.op or second.operands[:-1] != [weights[-1].name]:
        return None
    if softmax.args["dim"] not in (-1, len(spec_of(softmax).shape) - 1) or len(first.operands) != 2:
        return None
    queries, keys, values = (index.nodes[name] for name in (*first.operands, second.operands[1]))
    widths = spec_of(queries).shape[2], spec_of(values).shape[2]
    found = Attention(
        first, queries, keys, values, heads, length, widths, 1.0, None, chain, _SOFTMAX[softmax.op]
    )
    return match.holding([*chain, *weights, second], found, second)


def _fused(match: Match) -> Match | None:
    node, index = match.value, match.index
    queries, keys, values = (index.nodes[node.args[name]["ref"]] for name in ("query", "key", "value"))
    (batch, heads, rows, width), (length, wide) = spec_of(queries).shape, spec_of(values).shape[2:]
    scale = width**-0.5 if node.args["scale"] is None else node.args["scale"]
    bias = index.operand(node, "attn_bias") or index.operand(node, "attn_mask")
    found = Attention(node, queries, keys, values, batch * heads, length, (width, wide), scale, bias)
    return match.holding((), found) if rows == 1 and length and spec_of(match.end).shape[0] == batch else None


def _reshaped(match: Match) -> Match:
    nodes = list(_following(match, match.end, lambda node, _: _keeps_order(match, node)))
    return match.holding(nodes, match.value, nodes[-1] if nodes else None)


_ON_GPU = gives(gpu_activation())
_ONE_OP = Op(*FUSED, "_scaled_dot_product_flash_attention_for_cpu", dropout_p=0, is_causal=False)
_EITHER = _ONE_OP.when(_ON_GPU) >> Step(_fused) | Op("bmm").when(_ON_GPU) >> Step(_written_out)
# It captures an `Attention`, and goes on to the result's last reshape.
ONE_QUERY = _EITHER >> Step(_reshaped)


def trail_of(index: GraphIndex, node: Node, joins: Callable[[Node], object]) -> tuple[list[Node], Node]:
    """The nodes before an operand that serve it alone, itself first, and the node that they start from."""
    trail = []
    while index.only_user(node) and node.op != GETITEM and is_computable(index, node) and joins(node):
        trail.append(node)
        node = index.nodes[node.operands[0]]
    return trail, node


def cache_of(index: GraphIndex, attention: Attention, group: int, *, keys: bool) -> Cache | None:
    """None unless each `group` heads in a row read the same keys or values, at even strides."""
    node, width = (attention.keys, attention.widths[0]) if keys else (attention.values, attention.widths[1])
    trail, source = trail_of(
        index, node, lambda each: rearranges(index, each) or is_cast(each) or (keys and factor_of(each))
    )
    key, feature = Coordinate.of("n", attention.length), lanes(width)
    matrix = (feature, key) if keys and not attention.is_fused else (key, feature)
    element = attention.element(node, head_of(attention, group), *matrix)
    for each in trail:
        element = behind(index, each, element)[1] if rearranges(index, each) else element
    spec = spec_of(source)
    at = offset(element, spec.stride)
    steps = [sum(term.factor for term in at.terms if term.text == str(each)) for each in (key, feature)]
    rest = tuple(term for term in at.terms if term.text not in (str(key), str(feature)))
    even = all(set(re.findall(r"[a-z]+", term.text)) == {"unit"} for term in rest)
    one_cast = {spec_of(each).dtype for each in trail} <= {spec.dtype, spec_of(node).dtype}
    if not (even and one_cast and spec.dtype in FLOATS and steps[0] * attention.length < 1 << 31):
        return None
    return Cache(source, trail, element, Coordinate(rest, at.start), (steps[0], steps[1]))


def head_of(attention: Attention, group: int) -> Coordinate:
    return Coordinate.of("unit", attention.heads // group) * group + Coordinate.of("head", group)
