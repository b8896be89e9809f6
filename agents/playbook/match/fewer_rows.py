"""The linear layers and other nodes that work row by row, before a node that picks or sums their rows."""

from collections.abc import Callable

from kernelopt.agents.playbook.emit.epilogue import is_affine
from kernelopt.agents.playbook.emit.proposal import FLOATS, spec_of
from kernelopt.agents.playbook.match.match import Match
from kernelopt.agents.playbook.match.neighbours import sources
from kernelopt.agents.playbook.match.pattern import Op, Pattern, Sized, Step, Tensor
from kernelopt.agents.playbook.match.pointwise import is_private
from kernelopt.agents.playbook.match.products import linear
from kernelopt.agents.playbook.match.terms import SUM, reduced_axes
from kernelopt.ir.aten import GETITEM, Node, TensorSpec
from kernelopt.ir.ops import kind_of, name_of

_LINEAR = linear()
_ALONG_A_ROW = ("mean", "sum", "slice", "split", "split_with_sizes", "_softmax", "_log_softmax")
_BY_CHANNEL = ("_native_batch_norm_legit_no_training", "_prelu_kernel")


def rows_in(spec: TensorSpec | None) -> int:
    """Every dimension but the last counts rows."""
    return spec.numel // (spec.shape or (1,))[-1] if spec and spec.numel else 0


def row_operands(match: Match, node: Node) -> list[Node]:
    """Those that have the rows. The others are one row for all, or a layer's weights."""
    layer = _LINEAR.at(match.search, node)
    operands = (match.index.nodes[name] for name in node.operands)
    return [layer.a] if layer else [each for each in operands if rows_in(each.value) != 1]


def _is_rowwise(match: Match, node: Node) -> bool:
    index, kind, rows = match.index, name_of(node.op), rows_in(spec_of(match.x))
    if node.op == GETITEM:
        source = index.nodes[node.operands[0]]
        return _is_rowwise(match, source) and all(rows_in(user.value) == rows for user in index.users(source))
    given = [each.value for each in row_operands(match, node)]
    specs = given + [node.value] * bool(node.value)
    if not given or any(rows_in(spec) != rows for spec in specs) or (node.value and node.value.weight):
        return False
    shape = spec_of(index.nodes[node.operands[0]]).shape
    if kind in _ALONG_A_ROW:
        return reduced_axes(match, node) == [len(shape) - 1] and node.args.get("keepdim", True)
    if kind in ("native_layer_norm", "_fused_rms_norm"):
        return len(node.args["normalized_shape"]) == 1
    pointwise = kind_of(node.op) == "pointwise" and kind not in _BY_CHANNEL
    return pointwise or node.op == "aten.view.default" or bool(_LINEAR.at(match.search, node))


def _commutes_with_a_mean(match: Match, node: Node) -> bool:
    """The means are taken in float32, which would round float64, and integers have none."""
    varying = {each.name: each.value for each in row_operands(match, node)}
    if not all(spec and spec.dtype in FLOATS for spec in varying.values()):
        return False
    moves = name_of(node.op) in ("view", "clone", "mm", "addmm")
    return _is_rowwise(match, node) and (
        moves or (node.op != GETITEM and is_affine(node, varying.__contains__))
    )


def _before(joins: Callable[[Match, Node], object]) -> Pattern:
    """It captures the nodes that lead to `x` and to nothing else, if a linear layer is among them."""

    def grow(match: Match) -> Match | None:
        index, inside = match.index, {node.name for node in match.nodes}
        found: list[Node] = []
        for node in sources(index, inside):
            feeds = node is match.x or any(
                node in row_operands(match, user) for user in index.users(node) if user in found
            )
            if feeds and match.is_free(node) and is_private(index, node.name, inside) and joins(match, node):
                inside.add(node.name)
                found.append(node)
        return match.holding(found, found) if any(kind_of(it.op) == "matmul" for it in found) else None

    return Step(grow)["before"]


def _drops_rows(match: Match) -> bool:
    """Whether it keeps all columns of at most half of the rows."""
    last, node = len(spec_of(match.x).shape) - 1, match.end
    axes = range(len(node.args["indices"])) if "indices" in node.args else reduced_axes(match, node)
    return last not in axes and 0 < 2 * rows_in(node.value) <= rows_in(match.x.value)


_X = Tensor(lambda spec: len(spec.shape) > 1 and spec.numel and not spec.weight)["x"]
_PICK = Op("select.int", "slice", "index", "index_select", self=_X)
_MASK = Tensor(lambda spec: spec.shape[-1:] == (1,) or spec.stride[-1:] == (0,))["mask"]
_MASKED = Op("mul", self=_X, other=_MASK).either_order()
_SUM = Op(
    *SUM.ops, self=_MASKED.when(lambda it: spec_of(it.end).shape == spec_of(it.x).shape) | _X, dtype=None
)
PICKED = Sized(_PICK.when(_drops_rows)) >> _before(_is_rowwise)
SUMMED = Sized(_SUM.when(_drops_rows)) >> _before(_commutes_with_a_mean)
