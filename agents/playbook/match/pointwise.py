"""Steps that take in the pointwise nodes before and after a match, as Inductor would have fused them."""

import math
from collections.abc import Callable, Collection, Mapping, Sequence

from kernelopt.agents.playbook.emit.epilogue import Epilogue, Operand, OperandKind
from kernelopt.agents.playbook.emit.expressions import BATCH_NORM, expression
from kernelopt.agents.playbook.emit.proposal import FLOATS, spec_of
from kernelopt.agents.playbook.match.match import Match
from kernelopt.agents.playbook.match.neighbours import readers, sources
from kernelopt.agents.playbook.match.pattern import Pattern, Step
from kernelopt.ir.aten import GETITEM, GraphIndex, Node, TensorSpec, refs
from kernelopt.ir.ops import name_of


def longest(
    index: GraphIndex,
    start: Node,
    joins: Callable[[Node, Mapping[str, Node]], object],
    may_end: Callable[[Node], object] = lambda node: node.value,
) -> list[Node]:
    """`start` and the most nodes after it of which only the last is read from outside, or nothing.

    `joins` is given a node and those before it.
    """
    reached = {start.name: start}
    for node in readers(index, reached):
        # What a node outside reads must be stored, so no later node can be the last.
        if not joins(node, reached):
            break
        reached[node.name] = node
        if node.name in index.graph.outputs:
            break
    for last in filter(may_end, reversed(reached.values())):
        names = {last.name}
        for node in reversed(reached.values()):
            names |= reached.keys() & node.operands if node.name in names else set()
        if all(is_private(index, name, names) for name in names - {last.name}):
            return [node for node in reached.values() if node.name in names]
    return []


def is_private(index: GraphIndex, name: str, names: Collection[str]) -> bool:
    users = index.users(index.nodes[name])
    return name not in index.graph.outputs and all(user.name in names for user in users)


def epilogue_after(axis: int, *, full: bool = True, host: bool = False, samples: bool = False) -> Pattern:
    """The pointwise nodes that follow, perhaps none, as an `Epilogue` whose channels lie along `axis`.

    It reads no second activation of the result's shape unless `full`. With `host` it may read constants that
    lie on the CPU, which the patch's `prepare` must then move. With `samples` it may read a row of channels
    for each sample, as modulation does, provided that no size varies.
    """

    def grow(match: Match) -> Match:
        sized = samples and not match.search.brief.ranges
        found = find_epilogue(
            match.index, match.end, axis, match.is_free, full=full, host=host, samples=sized
        )
        return match.holding(found.nodes, found, found.result)

    return Step(grow)


def find_epilogue(
    index: GraphIndex, start: Node, axis: int, admits: Callable[[Node], object] = bool, *,
    full: bool = True, host: bool = False, samples: bool = False,
) -> Epilogue:  # fmt: skip
    spec = start.value
    if spec is None or spec.dtype not in FLOATS or not spec.shape:
        return Epilogue(index, start)
    reads: dict[str, list[Operand]] = {}

    def joins(node: Node, inside: Mapping[str, Node]) -> bool:
        operands = _operands(index, node, inside, spec, axis % len(spec.shape)) if admits(node) else None
        reads[node.name] = operands or []
        return operands is not None and all(
            {"full": full, "sample": samples}.get(each.kind, True)
            and (host or spec_of(each.node).device == spec.device)
            for each in operands
        )

    nodes = longest(index, start, joins)[1:]
    read = {each.node.name: each for node in nodes for each in reads[node.name]}
    return Epilogue(index, start, tuple(nodes), tuple(read.values()))


def _operands(
    index: GraphIndex, node: Node, inside: Mapping[str, Node], spec: TensorSpec, axis: int
) -> list[Operand] | None:
    """What the node reads from outside, or None when it can't join the epilogue."""
    if node.op == GETITEM:
        return [] if node.args["index"] == 0 else None
    if expression(node, str) is None:
        return None
    outside = [index.nodes[name] for name in node.operands if name not in inside]
    if node.op == BATCH_NORM:
        fits = axis == 1 and [name for name in node.operands if name in inside] == [*refs(node.args["input"])]
        spec, axis = spec.model_copy(update={"shape": spec.shape[1:2]}), 0
    else:
        fits = node.value is not None and (node.value.shape, node.value.dtype) == (spec.shape, spec.dtype)
    operands = [Operand(each, kind) for each in outside if (kind := _kind(each.value, spec, axis))]
    return operands if fits and len(operands) == len(outside) else None


def _kind(value: TensorSpec | None, spec: TensorSpec, axis: int) -> OperandKind | None:
    if value is None or value.dtype not in FLOATS or (value.device != spec.device and not value.weight):
        return None
    if value.numel == 1:
        return "scalar"
    at = axis - len(spec.shape)
    if value.weight:
        along = len(value.shape) >= -at and value.shape[at] == value.numel == spec.shape[at]
        return "channel" if along and value.stride[at] == 1 else None
    if value.shape == spec.shape:
        return "full"
    rows = len(value.shape) == len(spec.shape) and axis > 0 and value.stride[at] == 1
    return "sample" if rows and value.shape[at] == spec.shape[at] == math.prod(value.shape[1:]) else None


def is_pointwise(index: GraphIndex, node: Node) -> bool:
    """Whether `Functions` can write the node, whatever the strides of its operands."""
    own = node.value
    if own is None or own.weight or expression(node, str) is None:
        return False
    specs = [own, *(index.nodes[name].value for name in node.operands)]
    return all(spec and spec.dtype in (*FLOATS, "bool") and spec.device == own.device for spec in specs)


def consumers(like: str) -> Pattern:
    """The pointwise nodes that follow, with operands of any strides, up to a floating result that has the
    shape of the capture `like`."""

    def grow(match: Match) -> Match | None:
        shape = spec_of(match.captures[like]).shape

        def joins(node: Node, _: object) -> bool:
            fits = match.is_free(node) and is_pointwise(match.index, node)
            return fits and _broadcasts(spec_of(node).shape, shape)

        def may_end(node: Node) -> bool:
            spec = spec_of(node)
            return spec.shape == shape and spec.dtype != "bool" and node.op != "aten.expand.default"

        nodes = longest(match.index, match.end, joins, may_end)
        return match.holding(nodes[1:], nodes[0], nodes[-1]) if nodes else None

    return Step(grow)


def _broadcasts(shape: Sequence[int], whole: Sequence[int]) -> bool:
    pairs = zip(reversed(shape), reversed(whole), strict=False)
    return len(shape) <= len(whole) and all(size in (1, full) for size, full in pairs)


def producers(*but: str, after_products: bool = False) -> Pattern:
    """The pointwise nodes that feed the match and nothing else, except for these captures.

    Those that follow a matmul are left to its epilogue, so that both patches can apply, unless they are
    wanted `after_products` too.
    """

    def grow(match: Match) -> Match:
        index, inside = match.index, {node.name for node in match.nodes}
        added = []
        for node in sources(index, inside):
            free = match.is_free(node) and all(match.captures[name] is not node for name in but)
            if free and is_private(index, node.name, inside) and is_pointwise(index, node):
                inside.add(node.name)
                added.append(node)
        read = (index.nodes[name] for node in added for name in node.operands)
        left = not after_products and any(_is_product(index, node) for node in read)
        return match.holding(() if left else added, None)

    return Step(grow)


def _is_product(index: GraphIndex, node: Node) -> bool:
    if node.op == "aten.view.default":
        node = index.nodes[node.operands[0]]
    return name_of(node.op) in ("mm", "addmm", "bmm")
