"""The targets that structure alone suggests. The analyzer ranks them, and may cut others."""

from collections import Counter
from collections.abc import Sequence
from contextlib import suppress

from kernelopt.ir.aten import CONSTANT, GETITEM, INPUT, WRITE_BACK, GraphIndex, Node, Region
from kernelopt.ir.matches import occurrences
from kernelopt.ir.ops import kind_of, name_of
from kernelopt.ir.packed_weights import unpacking
from kernelopt.records.roles import Capture
from kernelopt.records.search import Candidate, Target
from kernelopt.tools.device.floors import region_floor_us

_MOST_MASKS = 3
_SMALL_GRAPH = 16
# Views and unrolled loops lengthen a graph that is still one operation on a few tensors.
_FEW_TENSORS, _LONGEST_OPERATION = 16, 1024
_LONGEST_CHAIN = 8


def above_floor_us(target: Target) -> float:
    return max(0.0, (target.time_us or 0.0) - (target.floor_us or 0.0))


def kernel_targets(candidate: Candidate) -> list[Target]:
    blocks = {block.fingerprint: block for block in candidate.blocks if block.kind == "TRITON_GENERATED"}
    return [
        Target(
            kind="kernel",
            fingerprint=fingerprint,
            title=block.symbol,
            block=block,
            occurrences=block.launches,
            time_us=block.time_us,
            floor_us=block.floor_us,
        )
        for fingerprint, block in blocks.items()
    ]


def dispatch_targets(capture: Capture, candidate: Candidate) -> list[Target]:
    """A launch's floor is the time that the GPU is busy, unless its kernels overlap."""
    floor_us = 1e3 * min(candidate.busy_ms or candidate.latency_ms, candidate.latency_ms)
    return [
        Target(
            kind="dispatch",
            fingerprint=fingerprint,
            title=f"launch of graph {at}",
            time_us=candidate.latency_ms * 1e3,
            floor_us=floor_us,
        )
        for at, fingerprint in enumerate(dict.fromkeys(graph.fingerprint for graph in capture.graphs))
    ]


def region_target(region: Region, indexes: Sequence[GraphIndex], capture: Capture) -> Target:
    places = [(index.graph.masks, cut.names) for index in indexes for cut in occurrences(index, region)]
    masks = Counter(met[name] for met, names in places for name in names if name in met)
    count = max(1, len(places))
    floor_us = region_floor_us(region, capture)
    ops = [name_of(node.op).strip("_") for node in region.nodes if "." in node.op]
    return Target(
        kind="graph",
        fingerprint=region.fingerprint,
        title=f"{' + '.join(ops)} -> {list(region.output.shape)}",
        region=region,
        occurrences=count,
        floor_us=floor_us and floor_us * count,
        masks=masks.most_common(_MOST_MASKS),
    )


def graph_targets(capture: Capture) -> list[Target]:
    """Each costly op with the cheap ones after it, and a small graph as a whole. Highest floor first."""
    indexes = [GraphIndex(graph) for graph in capture.graphs]
    regions = []
    for index in indexes:
        operations = [node for node in index.graph.nodes if node.op not in (INPUT, CONSTANT)]
        has_few_tensors = len(index.find(INPUT)) <= _FEW_TENSORS
        if index.graph.pure and len(operations) <= (_LONGEST_OPERATION if has_few_tensors else _SMALL_GRAPH):
            with suppress(ValueError):
                regions.append(index.enclose(node.name for node in operations).region)
        covered: set[str] = set()
        for node in operations:
            if _is_anchor(node) and node.name not in covered:
                names = [member.name for member in [*unpacking(index, node), *_chain(index, node)]]
                covered.update(names)
                with suppress(ValueError):
                    regions.append(index.cut(names).region)
    distinct = {region.fingerprint: region for region in regions if not region.output.weight}
    targets = [region_target(region, indexes, capture) for region in distinct.values()]
    return sorted(targets, key=lambda target: -(target.floor_us or 0.0))


def _is_anchor(node: Node) -> bool:
    """Whether the op is costly enough for a region to be written around it."""
    return kind_of(node.op) not in (None, "view", "pointwise")


def _chain(index: GraphIndex, anchor: Node) -> list[Node]:
    chain = [anchor]
    while len(chain) < _LONGEST_CHAIN or chain[-1].value is None:
        follower = index.only_user(chain[-1])
        if follower is None or _is_anchor(follower) or follower.op == WRITE_BACK:
            break
        if follower.op != GETITEM and chain[-1].value is None:
            break
        chain.append(follower)
    return chain
