"""A gated activation: an epilogue that also reads a second product of the same rows."""

from dataclasses import dataclass, replace

from kernelopt.agents.playbook.emit.proposal import spec_of
from kernelopt.agents.playbook.match.layers import layout_of
from kernelopt.agents.playbook.match.match import Match
from kernelopt.agents.playbook.match.pattern import Step
from kernelopt.agents.playbook.match.pointwise import is_private
from kernelopt.agents.playbook.match.products import VIEWS, Ending, linear, with_epilogue
from kernelopt.ir.aten import GETITEM, Node
from kernelopt.ir.ops import name_of

_PROJECTION = linear() >> VIEWS


@dataclass(frozen=True, kw_only=True)
class Gate(Ending):
    """Both products read `x`. The second is `up`, or else the gate is this `half` of one product."""

    x: Node
    up: Match | None = None
    half: int = 0


def _joined(match: Match, second: Node, x: Node, up: Match | None = None, half: int = 0) -> Match | None:
    """`match` ends in an epilogue, which takes `second` as a tile if nothing else reads that."""
    ending, epilogue = match.value, match.value.epilogue
    others = tuple(each for each in epilogue.operands if each.node is not second)
    private = is_private(match.index, second.name, {node.name for node in epilogue.nodes})
    if not private or len(others) == len(epilogue.operands) or ending.layout != "contiguous":
        return None
    paired = replace(epilogue, operands=others, second=second)
    return match.holding((), Gate(paired, ending.views, x=x, up=up, half=half))


def _rows(match: Match, rows: Node) -> Node:
    """Each linear layer flattens its input by a view of its own."""
    return match.index.nodes[rows.operands[0]] if rows.op == "aten.view.default" else rows


def _with_up(match: Match) -> Match | None:
    found, x = with_epilogue(match), _rows(match, match.a)
    for operand in found.value.epilogue.operands if found else ():
        up = match.search.once(_PROJECTION.by_end).get(operand.node.name)
        if not (found and up and match.is_free(up.product) and _rows(match, up.a) is x):
            continue
        dense = spec_of(up.end).stride == spec_of(match.end).stride
        if dense and spec_of(up.b) == spec_of(match.b) and up.product.op == match.product.op:
            views = [each for each in (match.a, up.a) if each is not x]
            return _joined(found.holding([*views, *up.nodes], found.value), up.end, x, up)
    return None


def _start(match: Match, half: Node) -> int | None:
    """The column at which a piece of the match's last node starts."""
    cut = match.index.nodes[half.operands[0]] if half.op == GETITEM else half
    *outer, width = spec_of(match.end).shape
    if name_of(cut.op) not in ("split", "split_with_sizes", "slice") or cut.args.get("step", 1) != 1:
        return None
    if not half.value or half.value.shape != (*outer, width // 2) or width % 2:
        return None
    if cut is half:
        return slice(cut.args["start"], None).indices(width)[0]
    return half.args["index"] * width // 2


def _with_halves(match: Match) -> Match | None:
    index, spec = match.index, spec_of(match.end)
    cuts = index.users(match.end)
    if not spec.shape:
        return None
    halves = index.users(cuts[0]) if len(cuts) == 1 and not cuts[0].value else cuts
    starts = [_start(match, each) for each in halves]
    whole = spec.shape[-1] == spec_of(match.product).shape[1] and layout_of(spec) == "contiguous"
    halved = starts in ([0, spec.shape[-1] // 2], [spec.shape[-1] // 2, 0])
    if not (whole and halved) or match.end.name in index.graph.outputs:
        return None
    for at, (gate, up) in enumerate([halves, halves[::-1]]):
        found = with_epilogue(match.holding([*cuts, *halves], None, gate), match.end)
        if gated := found and _joined(found, up, match.a, half=int(bool(starts[at]))):
            return gated
    return None


# It follows a product and captures a `Gate`.
GATE = VIEWS >> (Step(_with_up) | Step(_with_halves))
