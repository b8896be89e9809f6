"""Applying graph patches to a traced graph."""

import functools
import operator
from collections.abc import Callable, Container, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import fx

from kernelopt.compat.dispatcher import without_autocast
from kernelopt.compat.graphs import lazy_module, size_nodes
from kernelopt.compat.tensors import storage_id
from kernelopt.ir.aten import GraphIndex, TensorSpec
from kernelopt.ir.matches import Match
from kernelopt.ir.schedule import schedule
from kernelopt.records.sources import resizes
from kernelopt.runtime.calls import card_of, on_card_of
from kernelopt.runtime.compile.finite import stays_finite
from kernelopt.runtime.compile.opaque import custom_op
from kernelopt.runtime.compile.patches import GraphPatch
from kernelopt.runtime.compile.trace import Traced
from kernelopt.runtime.compile.unplanned import plans, unplanned
from kernelopt.runtime.launch.direct import is_view
from kernelopt.runtime.launch.fold import Fold, Reads
from kernelopt.runtime.launch.slab import address
from kernelopt.runtime.layouts import in_order, order_of, strided
from kernelopt.runtime.results import listed, op_arguments

aten = torch.ops.aten
# These read their first argument's memory, so its strides must be the ones they were traced with.
_READS_STRIDES = (
    aten.as_strided.default,
    aten.as_strided_scatter.default,
    aten.view.dtype,
    aten.view_as_complex.default,
)
# The latest load of each patch, and its op if it is opaque.
_registry: dict[str, tuple[GraphPatch, Callable[..., Any] | None]] = {}


@dataclass(frozen=True)
class Rewritten:
    """`module` takes the graph's inputs at the positions `kept`, then what `fold` returns."""

    module: fx.GraphModule
    kept: list[int]
    # From all of the graph's inputs to the tensors derived from its weights.
    fold: Callable[[Sequence[Any]], Fold]
    first: Fold
    # The positions of the inputs that `fold` is given.
    fold_from: list[int]
    # The same for each tensor that it returns.
    each_folded_from: list[list[int]]
    # Whether all that is left to run is opaque patches and views.
    bare: bool = False


@dataclass(frozen=True)
class _Site:
    """One place where a patch replaces its region."""

    patch: GraphPatch
    activations: list[fx.Node]
    weights: list[fx.Node]
    # Its results, then the new values of what it writes.
    ends: list[fx.Node]
    # Its results' sizes, for an opaque patch whose region names a symbol and so can't be run to find them.
    sizes: list[int | torch.SymInt] | None


def rewrite(traced: Traced, matches: Sequence[Match], inputs: Sequence[Any]) -> Rewritten:
    old = traced.module.graph
    sites = _sites(traced, matches)
    placeholders = list(old.find_nodes(op="placeholder"))
    folding = {root: site for root, site in sites.items() if site.patch.prepares}

    given = ancestors([weight for site in folding.values() for weight in site.weights])
    fold_from = [at for at, node in enumerate(placeholders) if node in given]

    def prepare(values: Sequence[Any]) -> tuple[Fold, dict[fx.Node, tuple[torch.Tensor, ...]]]:
        known = dict(zip(placeholders, values, strict=True))
        prepared, finite, reads = {}, True, Reads()
        # Inside a caller's capture nothing may wait for the device.
        checks = not (card_of(values) and torch.cuda.is_current_stream_capturing())
        with torch.inference_mode(False), torch.no_grad(), without_autocast(), on_card_of(values):
            for root, site in folding.items():
                with reads:
                    weights = [_evaluate(node, traced.module, dict(known)) for node in site.weights]
                    prepared[root] = site.patch.prepare(*weights)
                # Without activations nothing is reordered, and a mask may rightly be infinite.
                finite = finite and (
                    not (checks and site.activations) or stays_finite(weights, prepared[root])
                )
        read = frozenset(at for at in fold_from if address(values[at]) in reads.addresses)
        return Fold([tensor for tensors in prepared.values() for tensor in tensors], read, finite), prepared

    first, prepared = prepare(inputs)
    graph = fx.Graph()
    new = {node: graph.placeholder(node.name) for node in placeholders}
    extra = {
        root: [graph.placeholder(f"{root.name}_folded_{at}") for at in range(len(tensors))]
        for root, tensors in prepared.items()
    }
    specs = {node.name: node.value for node in traced.graph.nodes}

    @functools.cache
    def summary(name: str, source: fx.Node) -> fx.Node:
        return graph.call_function(summarized, (name, new[source]))

    for node in in_order_of_calls(traced, matches):
        if node in sites:
            site = sites[node]
            weights = extra[node] if node in extra else [new[weight] for weight in site.weights]
            name, arguments = _registered(site.patch), [*map(new.__getitem__, site.activations), *weights]
            if site.patch.summarized is not None:
                arguments.append(summary(name, [*site.activations, *site.weights][site.patch.summarized]))
            sized: Any = {} if site.sizes is None else {"sizes": size_nodes(site.sizes, placeholders, new)}
            call = graph.call_function(patched, (name, *arguments), sized)
            new |= {
                end: graph.call_function(operator.getitem, (call, at)) for at, end in enumerate(site.ends)
            }
        elif node.op != "placeholder":
            new[node] = copied(graph, node, new, specs, traced.symbolic)
    graph.eliminate_dead_code()
    kept = [
        at
        for at, node in enumerate(placeholders)
        if new[node].users or not isinstance(inputs[at], torch.Tensor)
    ]
    for at in set(range(len(placeholders))) - set(kept):
        graph.erase_node(new[placeholders[at]])
    opaque = {
        end: site.patch.opaque and site.patch.summarized is None
        for site in sites.values()
        for end in site.ends
    }
    position = {node: at for at, node in enumerate(placeholders)}
    sources = {
        root: sorted(position[node] for node in ancestors(list(site.weights)) if node in position)
        for root, site in folding.items()
    }
    return Rewritten(
        module=lazy_module(traced.module, graph),
        kept=kept,
        fold=lambda values: prepare(values)[0],
        first=first,
        fold_from=fold_from,
        each_folded_from=[sources[root] for root, tensors in prepared.items() for _ in tensors],
        bare=all(
            opaque.get(node, is_view(node)) for node in new if node.op == "call_function" and new[node].users
        ),
    )


def in_order_of_calls(traced: Traced, matches: Sequence[Match]) -> list[fx.Node]:
    """The nodes that are still needed. A region's first end stands for its call."""
    graph = traced.module.graph
    nodes = {node.name: node for node in graph.nodes}
    names = schedule(GraphIndex(traced.graph), [match.cut for match in matches])
    return [*(nodes[name] for name in names), graph.output_node()]


def _sites(traced: Traced, matches: Sequence[Match]) -> dict[fx.Node, _Site]:
    nodes = {node.name: node for node in traced.module.graph.nodes}
    loaded = {match.patch.id: match.patch for match in matches}
    patches = {key: GraphPatch(patch, traced.symbolic) for key, patch in loaded.items()}
    sites = {}
    for match in matches:
        patch = patches[match.patch.id]
        inputs, ends = ([nodes[name] for name in names] for names in (match.cut.inputs, match.cut.ends))
        count = len(patch.activations)
        read = (each.meta.get("val") for name in match.cut.nodes for each in nodes[name].all_input_nodes)
        sizes = None
        if patch.opaque and not resizes(match.patch.source) and torch.SymInt in map(type, read):
            sizes = [size for end in ends[: len(patch.outputs)] for size in end.meta["val"].shape]
        sites[ends[0]] = _Site(patch, inputs[:count], inputs[count:], ends, sizes)
    return sites


def _registered(patch: GraphPatch) -> str:
    """The name that a graph calls this patch by. It holds the digest, so caches tell such graphs apart."""
    name = f"{patch.patch.id}{'_symbolic' if patch.symbolic else ''}"
    _registry[name] = patch, custom_op(patch) if patch.opaque else None
    return name


def summarized(name: str, tensor: torch.Tensor) -> Any:
    """Inductor traces this, once for all the places where a patch reads the tensor."""
    return _registry[name][0].module.shared_summary(tensor)


def patched(name: str, *tensors: torch.Tensor, **sized: Any) -> list[torch.Tensor]:
    """The results, then the tensors that were written, which the graph reads from now on as the new values.

    Layout changes stay outside an opaque op, where Inductor fuses them into the kernel before.
    """
    patch, op = _registry[name]
    count = len(patch.activations)
    inputs = [*patch.arrange(*tensors[:count]), *tensors[count:]]
    state = [inputs[at] for at in patch.written]
    if op:
        return [*listed(op(*op_arguments(inputs, patch.written), **sized)), *state]
    results = listed(patch.forward(*inputs))
    # A caller may overwrite a result, which must not reach a weight or state that later calls read.
    lasting = set(map(storage_id, [*inputs[count:], *state]))
    return [*(each.clone() if not count or storage_id(each) in lasting else each for each in results), *state]


def copied(
    graph: fx.Graph,
    node: fx.Node,
    new: dict[fx.Node, fx.Node],
    specs: Mapping[str, TensorSpec | None],
    symbolic: bool,
) -> fx.Node:
    """Copy a node so that it works whatever strides the patches before it produce."""

    def as_traced(source: fx.Node) -> fx.Node:
        spec = specs[source.name]
        if source.op != "call_function" or spec is None:
            return new[source]
        if symbolic:
            return graph.call_function(in_order, (new[source], order_of(spec.stride)))
        return graph.call_function(strided, (new[source], spec.stride))

    if node.op == "output":
        return graph.output(fx.map_arg(node.args[0], as_traced))
    if node.op == "get_attr":
        return graph.get_attr(str(node.target))
    args, kwargs = fx.map_arg(node.args, new.__getitem__), fx.map_arg(node.kwargs, new.__getitem__)
    if node.target in _READS_STRIDES or "scaled_dot_product" in str(node.target):
        args = fx.map_arg(node.args, as_traced)
    target: Any = aten.reshape.default if node.target is aten.view.default else node.target
    return graph.call_function(unplanned if symbolic and plans(node) else target, args, kwargs)


def _evaluate(node: fx.Node, module: fx.GraphModule, values: dict[fx.Node, Any]) -> Any:
    if node not in values:
        if node.op == "get_attr":
            values[node] = functools.reduce(getattr, str(node.target).split("."), module)
        else:
            args, kwargs = fx.map_arg(
                (node.args, node.kwargs), lambda source: _evaluate(source, module, values)
            )
            target: Any = node.target
            values[node] = target(*args, **kwargs)
    return values[node]


def ancestors(nodes: list[fx.Node], known: Container[fx.Node] = ()) -> set[fx.Node]:
    """With the nodes themselves, and no further than those that are known."""
    found: set[fx.Node] = set()
    while nodes:
        node = nodes.pop()
        if node not in found and node not in known:
            found.add(node)
            nodes += node.all_input_nodes
    return found
