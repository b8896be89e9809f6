"""Where a region occurs in a graph."""

import bisect
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple

from kernelopt.ir.aten import AtenGraph, Cut, GraphIndex, Node, Region, TensorSpec, renamed
from kernelopt.ir.masks import sources_of
from kernelopt.ir.schedule import conflict
from kernelopt.records.guard import FIXED
from kernelopt.records.patch import Patch
from kernelopt.records.sources import resizes

# The second operands of pointwise ops.
_BROADCAST_ARGUMENTS = {"other", "min", "max"}
# Its slope is called `weight`, which elsewhere is not broadcast.
_PRELU = "aten._prelu_kernel.default"
_RESHAPES = ("aten.view.default", "aten.expand.default")
_WHOLE = {"start": 0, "end": 2**63 - 1, "step": 1}
# How many of the next candidates are tried for each further branch of a region, which keeps matching linear.
_NEAREST = 8

# For nodes of a region, the graph's nodes that stand in their place.
_Pairing = dict[str, str]


class Match(NamedTuple):
    patch: Patch
    cut: Cut


def match_patches(
    index: GraphIndex, patches: Sequence[Patch], *, admits: Callable[[Match], bool] | None = None
) -> list[Match]:
    """Where each graph patch applies. Of two that overlap, the later family wins, then the larger region.

    Then the one wins whose results are those that the graph reads. In a graph with symbolic sizes, `admits`
    says whether a patch's guard holds at a place.
    """
    symbolic = admits is not None
    usable = [
        (patch, patch.region) for patch in patches if patch.region and not (symbolic and patch.guard == FIXED)
    ]
    latest = {(patch.family, patch.author): at for at, (patch, _) in enumerate(usable)}
    found = [
        Match(patch, cut)
        for patch, region in usable[::-1]
        for cut in (_at_any_size(index, region, patch.source) if symbolic else occurrences(index, region))
        if admits is None or admits(Match(patch, cut))
    ]
    found.sort(
        key=lambda match: (
            -latest[match.patch.family, match.patch.author],
            -len(match.cut.region.nodes),
            _misfits(index, match.cut),
        )
    )
    claimed: set[str] = set()
    matches = []
    for match in found:
        inside = (index.nodes[name] for name in match.cut.nodes)
        # Regions may share the nodes that only rearrange a weight, but never a result.
        owned = {node.name for node in inside if not (node.value and node.value.weight)} | {*match.cut.ends}
        if not owned & claimed:
            claimed |= owned
            matches.append(match)
    while (loser := conflict(index, [match.cut for match in matches])) is not None:
        del matches[loser]
    return matches


def _at_any_size(index: GraphIndex, region: Region, source: str) -> Iterable[Cut]:
    """A view may name a symbol. The gates show whether the patch follows that size."""
    if resizes(source) and not region.writes:
        return _resized(index, region)
    found = occurrences(index, region, symbolic=True)
    if found or not _sizes(region.nodes):
        return found
    loose = GraphIndex(index.graph.model_copy(update={"nodes": _without_view_sizes(index.graph.nodes)}))
    pattern = region.model_copy(update={"nodes": _without_view_sizes(region.nodes)})
    cuts = (Cut(region=region, names=cut.names) for cut in occurrences(loose, pattern, symbolic=True))
    return [cut for cut in cuts if _views_agree(index, cut)]


def _resized(index: GraphIndex, region: Region) -> Iterator[Cut]:
    """Where the graph has the region with symbols for its views' sizes.

    What is made to such a size, as a causal mask is, counts as no weight there.
    """
    own = GraphIndex(AtenGraph(nodes=_unsized(region.inputs + region.nodes), outputs=region.results))
    needed = {node.name for name in region.results for node in sources_of(own, own.nodes[name])}
    pattern = own.cut(needed, region.results)
    names = {new: name for name, new in pattern.names.items()}
    region = region.model_copy(update={"nodes": [node for node in region.nodes if node.name in needed]})
    loose = GraphIndex(index.graph.model_copy(update={"nodes": _unsized(index.graph.nodes)}))
    for found in occurrences(loose, pattern.region):
        cut = Cut(region=region, names={name: names[new] for name, new in found.names.items()})
        if _views_agree(index, cut):
            yield cut


def _views_agree(index: GraphIndex, cut: Cut) -> bool:
    """Whether each size that the graph's views name is a symbol, or else the region's."""
    pairs = zip(_sizes(map(index.nodes.__getitem__, cut.nodes)), _sizes(cut.region.nodes), strict=True)
    return all(size == example or isinstance(size, dict) for size, example in pairs)


def _without_view_sizes(nodes: Sequence[Node]) -> list[Node]:
    return [
        node.model_copy(update={"args": node.args | {"size": None}}) if node.op in _RESHAPES else node
        for node in nodes
    ]


def _sizes(nodes: Iterable[Node]) -> list[Any]:
    return [size for node in nodes if node.op in _RESHAPES for size in node.args["size"]]


def _unsized(nodes: Sequence[Node]) -> list[Node]:
    """Nothing reads a copy or a whole slice any more, since it depends on the sizes which a trace has."""
    skipped: dict[str, str] = {}
    blanks = []
    for node in nodes:
        ones = (1,) * len(node.value.shape) if node.value else ()
        value = node.value and node.value.model_copy(update={"shape": ones, "stride": ones, "weight": False})
        args = renamed(node.args, lambda name: skipped.get(name, name))
        args |= {"size": None} if node.op in _RESHAPES else {}
        if node.op == "aten.clone.default" or (node.op == "aten.slice.Tensor" and args | _WHOLE == args):
            skipped[node.name] = args["self"]["ref"]
        blanks.append(node.model_copy(update={"args": args, "value": value}))
    return blanks


def _misfits(index: GraphIndex, cut: Cut) -> int:
    """How many of its nodes it returns in vain, or leaves for the graph to compute again."""
    return len({*index.read_outside(cut.nodes)} ^ {*cut.ends})


def occurrences(index: GraphIndex, region: Region, *, symbolic: bool = False) -> list[Cut]:
    """Every cut of the graph that equals the region. With `symbolic`, activations may differ in size."""
    wanted = _outline(region, symbolic)
    first, *others = _branches(index, region, symbolic)
    found: list[Cut] = []
    taken: set[str] = set()
    for start in (pairing for group in first.candidates.values() for _, pairing in group):
        for pairing in _completed(index, start, first.root, others):
            ends = [pairing[name] for name in region.ends]
            if others and taken.intersection(ends):
                continue
            count = len(region.results)
            try:
                cut = index.cut((pairing[node.name] for node in region.nodes), ends[:count], ends[count:])
            except ValueError:
                continue
            if _outline(cut.region, symbolic) == wanted:
                found.append(cut)
                taken.update(ends)
                break
    return found


class _Branch(NamedTuple):
    """A node that no other node of the region reads, with all that leads to it."""

    root: str
    # What it has in common with the branches before it.
    shared: list[str]
    # By the graph's nodes for `shared`: each occurrence's position and pairing, in the graph's order.
    candidates: dict[tuple[str, ...], list[tuple[int, _Pairing]]]


def _branches(index: GraphIndex, region: Region, symbolic: bool) -> Iterator[_Branch]:
    inner = {node.name: node for node in region.nodes}
    read = {name for node in region.nodes for name in node.operands}
    known: set[str] = set()
    for root in (node for node in region.nodes if node.name not in read):
        nodes = index.find(root.op) if symbolic else index.like(root)
        pairings = [pairing for node in nodes if (pairing := _paired(index, node, root, inner))]
        names = set(pairings[0]) if pairings else set()
        branch = _Branch(root.name, sorted(known & names), {})
        for pairing in pairings:
            group = branch.candidates.setdefault(tuple(pairing[name] for name in branch.shared), [])
            group.append((index.order[pairing[root.name]], pairing))
        known |= names
        yield branch


def _completed(index: GraphIndex, pairing: _Pairing, last: str, rest: list[_Branch]) -> Iterator[_Pairing]:
    """Adds the other branches, whose roots follow `last` in the graph as they do in the region."""
    if not rest:
        yield pairing
        return
    group = rest[0].candidates.get(tuple(pairing[name] for name in rest[0].shared), [])
    start = bisect.bisect(group, index.order[pairing[last]], key=lambda entry: entry[0])
    # Only the last branch has a choice, or the tries would multiply.
    for _, more in group[start : start + (1 if rest[1:] else _NEAREST)]:
        yield from _completed(index, pairing | more, rest[0].root, rest[1:])


def _paired(index: GraphIndex, root: Node, pattern: Node, inner: dict[str, Node]) -> _Pairing | None:
    """Walks back from both roots, as far as the region's inputs."""
    paired: _Pairing = {}
    pending = [(root.name, pattern.name)]
    while pending:
        name, other = pending.pop()
        if other in paired:
            continue
        paired[other] = name
        if expected := inner.get(other):
            node = index.nodes[name]
            if node.op != expected.op or len(node.operands) != len(expected.operands):
                return None
            # Only their numbers tell sibling branches apart, such as the parts of a split.
            if renamed(node.args, lambda _: "") != renamed(expected.args, lambda _: ""):
                return None
            pending += zip(node.operands, expected.operands, strict=True)
    return paired


def _outline(region: Region, symbolic: bool) -> list[Any]:
    nodes, ends = region.inputs + region.nodes, (region.returns, region.writes)
    if not symbolic:
        return [ends, *((node.op, node.args, node.value) for node in nodes)]
    specs = {node.name: node.value for node in nodes}
    return [ends, *((node.op, node.args, _sizeless(node.value), _broadcasts(node, specs)) for node in nodes)]


def _broadcasts(node: Node, specs: dict[str, TensorSpec | None]) -> list[tuple[bool, bool]]:
    """Whether each activation that it broadcasts is one value, and whether it is as large as the result.

    Kernels rely on both, and at a batch of one neither need be meant.
    """
    if node.value is None or (node.op != _PRELU and _BROADCAST_ARGUMENTS.isdisjoint(node.args)):
        return []
    operands = [spec for name in node.operands if (spec := specs[name]) and not spec.weight]
    return [(spec.numel == 1, spec.shape == node.value.shape) for spec in operands]


def _sizeless(spec: TensorSpec | None) -> Any:
    if spec is None or spec.weight:
        return spec
    return spec.dtype, spec.device, len(spec.shape)
