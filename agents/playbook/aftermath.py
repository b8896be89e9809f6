"""What the blocked convolution can fuse after itself: a norm, a pooling, a softmax and a reduction."""

from collections.abc import Collection
from dataclasses import dataclass, field

from kernelopt.agents.playbook.epilogue import BATCH_NORM, Epilogue, find_epilogue
from kernelopt.agents.playbook.layers import Layer, per_axis
from kernelopt.agents.playbook.proposal import only_result, spec_of
from kernelopt.records.aten import GETITEM, GraphIndex, Node

_OVER_CHANNELS = {
    "aten.max.dim": "max",
    "aten.amax.default": "max",
    "aten.min.dim": "min",
    "aten.amin.default": "min",
    "aten.sum.dim_IntList": "sum",
    "aten.mean.dim": "mean",
    "aten.logsumexp.default": "logsumexp",
}
_AFFINE = ("aten.add.", "aten.sub.", "aten.mul.", "aten.div.", "aten.neg.", BATCH_NORM, GETITEM)
# A pooling window's positions share one tile.
_LARGEST_WINDOW = 64


@dataclass(frozen=True)
class FusedNorm:
    groups: int
    eps: float | None = None
    weight: Node | None = None
    bias: Node | None = None


@dataclass
class Aftermath:
    """`epilogues` is keyed by position: after the convolution, the norm, the pooling and the softmax."""

    result: Node
    names: list[str]
    words: list[str] = field(default_factory=list)
    epilogues: dict[int, Epilogue] = field(default_factory=dict)
    # The window and stride of an average that folds into the weights.
    average: tuple[tuple[int, ...], tuple[int, ...]] | None = None
    norm: FusedNorm | None = None
    pool: str | None = None
    window: tuple[int, ...] = ()
    softmax: bool = False
    reduce: str | None = None

    @property
    def is_pointwise(self) -> bool:
        return not (self.average or self.norm or self.pool or self.softmax or self.reduce)

    def take(self, word: str, *nodes: Node) -> None:
        self.names += [node.name for node in nodes]
        self.words.append(word)
        self.result = nodes[-1]

    def take_pointwise(
        self, index: GraphIndex, at: int, full: bool = False, stop: Collection[str] = ()
    ) -> None:
        self.epilogues[at] = epilogue = find_epilogue(index, self.result, 1, full=full, stop=stop)
        if epilogue.nodes:
            self.take(epilogue.label, *epilogue.nodes)


def find_aftermath(index: GraphIndex, layer: Layer) -> Aftermath:
    found = Aftermath(layer.result, layer.names)
    found.take_pointwise(index, 0)
    if _take_average(index, found) or _take_norm(index, found):
        found.take_pointwise(index, 1)
    if _take_pool(index, found):
        found.take_pointwise(index, 2)
    whole_row = layer.groups == 1 and layer.columns <= 256
    user = index.only_user(found.result)
    if whole_row and user and user.op == "aten._softmax.default" and _axes(user, found.result) == [1]:
        found.softmax = True
        found.take("softmax", user)
        found.take_pointwise(index, 3)
    _take_reduction(index, found, whole_row)
    return found


def _axes(node: Node, source: Node) -> list[int]:
    given = node.args.get("dim")
    listed = [given] if isinstance(given, int) else given or []
    return sorted(axis % len(spec_of(source).shape) for axis in listed)


def _pooling(index: GraphIndex, source: Node) -> tuple[str, tuple[int, ...], tuple[int, ...], Node] | None:
    """The kind, window, stride and node of a pooling without padding that alone reads `source`."""
    count = len(spec_of(source).shape) - 2
    kinds = {
        f"aten.max_pool{count}d_with_indices.default": "max",
        f"aten.avg_pool{count}d.default": "average",
    }
    node = index.only_user(source)
    if node is None or node.op not in kinds:
        return None
    args = node.args
    if (
        any(args["padding"])
        or args["ceil_mode"]
        or args.get("divisor_override")
        or max(args.get("dilation", [1])) > 1
    ):
        return None
    window = per_axis(args["kernel_size"], count)
    return kinds[node.op], window, per_axis(args["stride"] or window, count), node


def is_affine(epilogue: Epilogue) -> bool:
    """Whether an average may move in front of it."""
    inside = {epilogue.start.name, *epilogue.names}
    for node in epilogue.nodes:
        varying = [
            key for key, value in node.args.items() if isinstance(value, dict) and value.get("ref") in inside
        ]
        if not node.op.startswith(_AFFINE) or varying not in (["self"], ["input"]):
            return False
    return True


def _take_average(index: GraphIndex, found: Aftermath) -> bool:
    pooling = _pooling(index, found.result)
    if pooling is None or pooling[0] != "average" or max(pooling[1]) > 8 or not is_affine(found.epilogues[0]):
        return False
    found.average = pooling[1], pooling[2]
    found.take("average pooling folded into the weights", pooling[3])
    return True


def _take_pool(index: GraphIndex, found: Aftermath) -> bool:
    pooling = _pooling(index, found.result)
    if pooling is None:
        return False
    kind, window, stride, node = pooling
    result = only_result(index, node)
    slots = 1 << sum((size - 1).bit_length() for size in window)
    if result is None or window != stride or slots > _LARGEST_WINDOW:
        return False
    found.pool, found.window = kind, window
    found.take(f"{kind} pooling", *{node.name: node, result.name: result}.values())
    return True


def _take_norm(index: GraphIndex, found: Aftermath) -> bool:
    source = found.result
    shape, users = spec_of(source).shape, index.users(source)
    if source.name in index.graph.outputs or not users:
        return False
    first, *others = users
    if first.op == "aten.native_group_norm.default" and not others and (result := only_result(index, first)):
        weights = [index.operand(first, name) for name in ("weight", "bias")]
        if all(spec_of(each).weight and spec_of(each).stride == (1,) for each in weights if each):
            found.norm = FusedNorm(first.args["group"], first.args["eps"], *weights)
            found.take("group norm", first, result)
    elif first.op == "aten.mean.dim" and len(others) == 1 and _axes(first, source) == [*range(2, len(shape))]:
        centred = {"self": {"ref": source.name}, "other": {"ref": first.name}, "alpha": 1}
        same = first.args["keepdim"] and first.args["dtype"] is None and index.only_user(first) == others[0]
        if same and others[0].op == "aten.sub.Tensor" and others[0].args == centred:
            found.norm = FusedNorm(shape[1])
            found.take("subtraction of the mean", first, others[0])
    elif first.op == "aten.view.default" and not others:
        _take_instance_norm(index, found, first)
    return found.norm is not None


def _take_instance_norm(index: GraphIndex, found: Aftermath, view: Node) -> None:
    """ATen spells it as a training batch norm over one sample that has all samples' channels."""
    shape, norm = spec_of(found.result).shape, index.only_user(view)
    if spec_of(view).shape != (1, shape[0] * shape[1], *shape[2:]):
        return
    if norm is None or norm.op != "aten._native_batch_norm_legit.no_stats" or norm.operands != [view.name]:
        return
    result = only_result(index, norm)
    back = result and index.only_user(result)
    if result and back and back.op == "aten.view.default" and spec_of(back).shape == shape:
        found.norm = FusedNorm(shape[1], norm.args["eps"])
        found.take("instance norm", view, norm, result, back)


def covers_positions(node: Node, source: Node) -> bool:
    """Whether the node is a sum or mean over all of each sample's positions, and perhaps its channels."""
    if _OVER_CHANNELS.get(node.op) not in ("sum", "mean") or node.args["dtype"]:
        return False
    positions = [*range(2, len(spec_of(source).shape))]
    return _axes(node, source) in (positions, [1, *positions])


def _take_reduction(index: GraphIndex, found: Aftermath, whole_row: bool) -> None:
    node = index.only_user(found.result)
    if node is None or node.op not in _OVER_CHANNELS or node.args.get("dtype"):
        return
    kind, axes = _OVER_CHANNELS[node.op], _axes(node, found.result)
    result = only_result(index, node)
    if result and axes == [1] and whole_row:
        found.reduce = kind
        found.take(f"{kind} over channels", *{node.name: node, result.name: result}.values())
    elif covers_positions(node, found.result):
        found.reduce = "positions"
        found.take(f"{kind} over positions", node)
