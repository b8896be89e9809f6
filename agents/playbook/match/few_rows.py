"""Products of a few rows that one launch can make, with the norm before them and the nodes after each."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

from kernelopt.agents.playbook.emit.expressions import expression
from kernelopt.agents.playbook.emit.proposal import FLOATS, spec_of
from kernelopt.agents.playbook.emit.rows import CAST, LAYER_NORM, RESHAPES, RMS_NORM, SUMS
from kernelopt.agents.playbook.match.match import Match
from kernelopt.agents.playbook.match.neighbours import sources
from kernelopt.agents.playbook.match.pattern import Sized, Step
from kernelopt.agents.playbook.match.pointwise import is_private, longest
from kernelopt.agents.playbook.match.products import linear
from kernelopt.agents.playbook.match.terms import gives, gpu_activation
from kernelopt.ir.aten import GETITEM, GraphIndex, Node, TensorSpec
from kernelopt.ir.ops import is_view, kind_of, name_of

MOST_ROWS = 32
_MOST_RESULTS, _LONGEST_NORM = 4, 32768
_NORMS = (LAYER_NORM, RMS_NORM)


def _is_few(match: Match) -> bool:
    """The kernels' offsets are of 32 bits, except into the weights."""
    (rows, depth), weight = spec_of(match.a).shape, spec_of(match.b)
    return rows <= MOST_ROWS and depth > 0 and max(weight.shape) < 1 << 24 and 1 in weight.stride


PRODUCT = linear().when(gives(gpu_activation())).when(_is_few)


@dataclass(frozen=True)
class Factor:
    """A product, or half of its columns. `node` is its value, with the bias."""

    product: Match
    node: Node
    half: int | None = None


@dataclass(frozen=True)
class Result:
    """`nodes` lead to `end` from one factor, or from a gate and its up projection."""

    factors: tuple[Factor, ...]
    nodes: tuple[Node, ...]
    end: Node


@dataclass(frozen=True)
class Launch:
    """All products read `x`. With `normed`, it is among the nodes `before`, of which others read `kept`."""

    results: Sequence[Result]
    x: Node
    before: Sequence[Node]
    kept: Sequence[Node]
    normed: bool


def _source(index: GraphIndex, node: Node) -> Node:
    return index.nodes[node.operands[0]]


def is_reshape(index: GraphIndex, node: Node) -> bool:
    """Whether it has its operand's rows in their order."""
    source = _source(index, node).value if name_of(node.op) in RESHAPES else None
    own = node.value
    return bool(
        own
        and source
        and (own.numel, own.dtype, own.shape[-1:]) == (source.numel, source.dtype, source.shape[-1:])
    )


def _fits(spec: TensorSpec | None, rows: int, width: int) -> bool:
    """Whether it is [rows, width] or broadcasts to that, with any dimensions of 1 between."""
    if spec is None or spec.device != "cuda" or spec.dtype not in (*FLOATS, "bool") or not spec.numel:
        return False
    last = spec.shape[-1] if spec.shape else 1
    return last in (1, width) and spec.numel // last in (1, rows)


def _is_rowwise(index: GraphIndex, node: Node, rows: int, width: int) -> bool:
    """Whether `RowFunctions` can write it for any part of a row."""
    specs = [node.value, *(index.nodes[name].value for name in node.operands)]
    if not all(_fits(spec, rows, width) for spec in specs):
        return False
    if node.op == CAST:
        return all(spec and spec.dtype in FLOATS for spec in specs)
    return is_reshape(index, node) or expression(node, str) is not None


def _takes_sums(index: GraphIndex, node: Node, rows: int, width: int) -> bool:
    if node.op not in (*SUMS, *_NORMS):
        return False
    given, *others = (index.nodes[name].value for name in node.operands)
    if not (
        given and given.shape[-1:] == (width,) and all(_fits(each, rows, width) for each in (given, *others))
    ):
        return False
    if node.op in _NORMS:
        picks = [user.args.get("index") for user in index.users(node)]
        return node.args["normalized_shape"] == [width] and picks == [0]
    along = node.args["dim"] in ([-1], [len(given.shape) - 1])
    return along and node.args["keepdim"] and node.args["dtype"] is None and _fits(node.value, rows, width)


def _followed(match: Match, factor: Factor) -> Result:
    """Views at the end are left to their reader, and so is a cast, unless the graph returns it."""
    index, spec = match.index, spec_of(factor.node)
    width = spec.shape[-1]

    def joins(node: Node, _: Mapping[str, Node]) -> bool:
        return match.is_free(node) and _is_rowwise(index, node, spec.numel // width, width)

    def may_end(node: Node) -> bool:
        own = spec_of(node)
        whole = (own.numel, own.shape[-1:]) == (spec.numel, (width,)) and own.dtype != "bool"
        computes = node.name in index.graph.outputs if node.op == CAST else not is_reshape(index, node)
        return node is factor.node or (whole and computes and name_of(node.op) != "expand")

    nodes = longest(index, factor.node, joins, may_end) or [factor.node]
    return Result((factor,), tuple(nodes), nodes[-1])


def _is_cut_up(index: GraphIndex, node: Node) -> bool:
    return any(
        _is_cut_up(index, user) if is_reshape(index, user) else is_view(user.op) for user in index.users(node)
    )


def _alone(match: Match, result: Result) -> Result:
    """What is done to rows that are then cut into heads, such as a scale, belongs to attention's patch."""
    (factor,) = result.factors
    return Result((factor,), (factor.node,), factor.node) if _is_cut_up(match.index, result.end) else result


def _gated(first: Result, second: Result, *more: Node) -> Result | None:
    """Two epilogues that meet are one."""
    if first.end is not second.end or spec_of(first.factors[0].product.b) != spec_of(
        second.factors[0].product.b
    ):
        return None
    return Result(first.factors + second.factors, (*more, *first.nodes, *second.nodes), first.end)


def _halved(match: Match, product: Match) -> Result | None:
    """A product whose two halves are a gate and its up projection."""
    index, nodes = match.index, [product.product]
    while (user := index.only_user(nodes[-1])) and is_reshape(index, user):
        nodes.append(user)
    width, rank = spec_of(product.product).shape[1], len(spec_of(nodes[-1]).shape)
    halves = cuts = index.users(nodes[-1])
    if nodes[-1].name in index.graph.outputs or any(
        each.args.get("dim") not in (-1, rank - 1) for each in cuts
    ):
        return None
    if len(cuts) == 1 and name_of(cuts[0].op) in ("split", "split_with_sizes"):
        nodes, halves = nodes + cuts, index.users(cuts[0])
        starts = [each.args["index"] * (width // 2) for each in halves]
    else:
        slices = (each for each in cuts if name_of(each.op) == "slice" and each.args["step"] == 1)
        starts = [slice(each.args["start"], None).indices(width)[0] for each in slices]
    sizes = [2 * spec_of(each).shape[-1] for each in halves if each.value and each.value.shape]
    if len(halves) != 2 or sizes != [width, width] or sorted(starts) != [0, width // 2]:
        return None
    first, second = (
        _followed(match, Factor(product, *each))
        for each in zip(halves, map(int, map(bool, starts)), strict=True)
    )
    return _gated(first, second, *nodes)


def root_of(index: GraphIndex, node: Node, among: Sequence[Node] | None = None) -> Node:
    """The node of which this one is a reshape, by any reshapes or by those `among` some nodes."""
    while is_reshape(index, node) and (among is None or any(each is node for each in among)):
        node = _source(index, node)
    return node


def _siblings(match: Match, node: Node) -> Iterator[Match]:
    """The other free products of this node's rows whose weights lie as those of the match do."""
    for user in filter(match.is_free, match.index.users(node)):
        if is_reshape(match.index, user):
            yield from _siblings(match, user)
        elif user is not match.product and (other := PRODUCT.at(match.search, user)) and other.a is node:
            yield from [other] * ((spec_of(other.b).stride[0] == 1) == (spec_of(match.b).stride[0] == 1))


def _touches(one: Result, other: Result) -> bool:
    names = {node.name for node in other.nodes}
    return any(node.name in names or names.intersection(node.operands) for node in one.nodes)


def _groups(match: Match) -> Iterator[list[Result]]:
    """The results that one launch could make with this product, the most first."""
    if halved := _halved(match, match):
        yield [halved]
    own = _followed(match, Factor(match, match.product))
    siblings = _siblings(match, root_of(match.index, match.a))
    others = [_followed(match, Factor(each, each.product)) for each in siblings]
    yield from ([gated] for other in others if (gated := _gated(own, other)))
    group = [_alone(match, own)]
    # A gate and its up projection make a launch of their own, as they do beside attention's projections.
    single = (each for each in others if not any(it is not each and _gated(each, it) for it in others))
    for other in (_alone(match, each) for each in single):
        if len(group) < _MOST_RESULTS and not any(_touches(other, it) or _touches(it, other) for it in group):
            group.append(other)
    yield from [group, group[:1]][len(group) == 1 :]


def _leading(
    match: Match, products: Sequence[Match], joins: Callable[[Node], object], shared: Node | None = None
) -> list[Node]:
    """The nodes that lead to these products and to nothing else, but for `shared` and for weights."""
    index, found = match.index, []
    inside = {each.product.name for each in products}
    stored = {node.name for each in products for node in (each.b, each.bias) if node}
    for node in sources(index, inside):
        own = match.is_free(node) and (node is shared or is_private(index, node.name, inside))
        if node.name not in stored and (own or (node.value and node.value.weight)) and joins(node):
            inside.add(node.name)
            found.append(node)
    return found


def _count_sums(nodes: Iterable[Node]) -> int:
    return sum(node.op in (*SUMS, *_NORMS) for node in nodes)


def _prologues(
    match: Match, results: Sequence[Result], products: Sequence[Match]
) -> Iterator[tuple[list[Node], list[Node]]]:
    """What could run before the products, and which of it others read too: the most first.

    A node that others read joins only for a further norm, as where one lies between a layer and its residual.
    """
    index, (rows, depth) = match.index, spec_of(match.a).shape

    def joins(node: Node) -> bool:
        if node.op == GETITEM:
            return match.is_free(norm := _source(index, node)) and _takes_sums(index, norm, rows, depth)
        return _is_rowwise(index, node, rows, depth) or _takes_sums(index, node, rows, depth)

    def trimmed(found: list[Node]) -> list[Node]:
        """Views at the start are left to the patch before, which may end in them."""
        names = {node.name for node in found}
        return [node for node in found if root_of(index, node, found).name in names]

    own = _leading(match, products, joins)
    after = (node for result in results for node in result.nodes if kind_of(node.op) != "matmul")
    read = {name for node in own for name in node.operands} | {each.a.name for each in products}
    read -= {node.name for node in own} | {name for node in after for name in node.operands}
    for node in (index.nodes[name] for name in sorted(read, key=index.order.__getitem__)):
        spec = spec_of(node)
        if (spec.numel, spec.shape[-1:], spec.weight) == (
            rows * depth,
            (depth,),
            False,
        ) and spec.dtype in FLOATS:
            more = _leading(match, products, joins, node)
            if _count_sums(more) > _count_sums(own):
                yield trimmed(more), [node]
    if _count_sums(own):
        yield trimmed(own), []


def _launches(match: Match) -> Iterator[Launch]:
    index = match.index
    for results in _groups(match):
        products = list(dict.fromkeys(factor.product for result in results for factor in result.factors))
        normed = _prologues(match, results, products) if spec_of(match.a).shape[1] <= _LONGEST_NORM else ()
        # The views show that several products read the same rows.
        views = _leading(match, products, lambda node: is_reshape(index, node)) if products[1:] else []
        for before, kept in (*normed, (views, [])):
            first, *others = (root_of(index, each.a, before) for each in products)
            if all(other is first for other in others):
                yield Launch(results, first, before, kept, normed=before is not views)


def _whole(match: Match) -> Match | None:
    for launch in _launches(match):
        nodes = [node for result in launch.results for node in result.nodes]
        ends = [result.end for result in launch.results]
        found = replace(
            match.holding([*launch.before, *nodes], launch, ends[0]), results=(*launch.kept, *ends)
        )
        # No region can return a norm to nodes whose results it then reads.
        with suppress(ValueError):
            return found if found.cut else None
    return None


# Its regions serve one shape, so they would crowd out patches that serve all.
LAUNCH = Sized(PRODUCT) >> Step(_whole)["launch"]
