"""From Dynamo's graph to the functional ATen graph, and from that to plain data."""

import functools
import math
import operator
import types
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import fx

from kernelopt.compat.dispatcher import OpOverload, schema
from kernelopt.compat.dynamo import guarded_truth, read_globals_where_they_are
from kernelopt.compat.graphs import functional_graph, is_weight
from kernelopt.compat.tensors import is_traceable_wrapper_subclass
from kernelopt.ir.aten import CONSTANT, GETITEM, INPUT, AtenGraph, Cut, Node, TensorSpec, refs
from kernelopt.records.guard import Guard
from kernelopt.runtime.compile import recurrent
from kernelopt.runtime.compile.mask_shapes import mask_shapes

aten = torch.ops.aten
_IDENTITIES = (aten.detach.default, aten.alias.default, aten.lift_fresh.default)
_NO_VALUE = (
    aten.empty.memory_format,
    aten.empty_strided.default,
    aten.empty_like.default,
    aten.new_empty.default,
)


@dataclass(frozen=True)
class Traced:
    """One graph in both forms. Nodes have the same names in each."""

    module: fx.GraphModule
    graph: AtenGraph
    # Positions among the inputs.
    weights: list[int]
    changed: list[int]
    symbolic: bool

    @property
    def random(self) -> bool:
        return any(_is_random(node) for node in self.module.graph.nodes)

    @functools.cached_property
    def _examples(self) -> dict[str, Any]:
        return {node.name: node.meta.get("val") for node in self.module.graph.nodes}

    def admits(self, guard: Guard, cut: Cut) -> bool:
        """Whether the guard holds for this call. Dynamo compiles again for one with the other answer."""
        inputs = zip(cut.region.inputs, cut.inputs, strict=True)
        return guarded_truth(guard.holds({own.name: self._examples[name].shape for own, name in inputs}))


def weights_of(module: fx.GraphModule) -> list[int]:
    """Which inputs of Dynamo's graph are parameters or buffers."""
    placeholders = module.graph.find_nodes(op="placeholder")
    return [at for at, node in enumerate(placeholders) if is_weight(node)]


def trace(module: fx.GraphModule, inputs: Sequence[Any]) -> Traced:
    """Call this from a torch.compile backend, with what the backend was given."""
    weights = weights_of(module)
    functional = functional_graph(module, inputs)
    _normalize(functional.graph)
    functional.recompile()
    placeholders = list(functional.graph.find_nodes(op="placeholder"))
    copies = functional.graph.find_nodes(op="call_function", target=aten.copy_.default)
    changed = sorted({placeholders.index(copy.args[0]) for copy in copies if copy.args[0] in placeholders})
    fixed = {placeholders[at].name for at in weights if at not in changed}
    symbolic = any(isinstance(value, torch.SymInt) for value in inputs)
    return Traced(functional, _record(functional.graph, fixed), weights, changed, symbolic)


def trace_model(
    model: Callable[..., Any], args: Sequence[Any], kwargs: Mapping[str, Any] | None = None
) -> list[AtenGraph]:
    """The graphs of one call, which runs eagerly. A graph that can't be made functional is left out."""
    graphs: list[AtenGraph] = []
    noted: list[AtenGraph] = []

    def backend(module: fx.GraphModule, inputs: Sequence[Any]) -> Callable[..., Any]:
        traced = try_trace(module, inputs)
        if traced and traced.graph not in graphs:
            graphs.append(traced.graph)
            masks = mask_shapes(traced.module, traced.graph, inputs)
            noted.append(traced.graph.model_copy(update={"masks": masks}))
        return module.forward

    layers = recurrent.has_layers(model)
    with torch.no_grad(), recurrent.tracing_layers(layers):
        torch.compile(entry_point(model, layers), backend=backend, dynamic=False)(*args, **(kwargs or {}))
    return noted


def try_trace(module: fx.GraphModule, inputs: Sequence[Any]) -> Traced | None:
    # A wrapper around other tensors has no memory of its own for a patch to read.
    if any(map(is_traceable_wrapper_subclass, inputs)):
        return None
    try:
        return trace(module, inputs)
    except (RuntimeError, NotImplementedError, AssertionError):
        # Tensor subclasses and data-dependent sizes: Inductor still compiles these graphs as they are.
        return None


def entry_point(model: Callable[..., Any], whole_layers: bool = False) -> Callable[..., Any]:
    """A function that calls the model and has a code object of its own.

    Dynamo keeps compiled code per code object, and runs eager in silence past eight entries on one.
    """
    read_globals_where_they_are()

    def call(*args: Any, **kwargs: Any) -> Any:
        return model(*args, **kwargs)

    entry: Any = recurrent.with_whole_layers(model) if whole_layers else call
    return types.FunctionType(entry.__code__.replace(), entry.__globals__, closure=entry.__closure__)


def _normalize(graph: fx.Graph) -> None:
    """Give equal computations one spelling, whatever the device and the model's habits."""
    returned = set(graph.output_node().all_input_nodes)
    for node in list(graph.nodes):
        plain_clone = node.target is aten.clone.default and not node.kwargs and node not in returned
        # A clone of an input may be all that keeps its old value once the input is overwritten.
        if node.target in _IDENTITIES or (plain_clone and _is_computed(node.args[0])):
            node.replace_all_uses_with(node.args[0])
            graph.erase_node(node)
        elif node.target in (aten.cudnn_batch_norm.default, aten.native_batch_norm.default):
            # Tensors made in inference mode reach these, whose schemas hide what training changes.
            if node.args[5]:
                raise NotImplementedError("batch norm trains in inference mode")
            node.target = aten._native_batch_norm_legit_no_training.default
            node.args = node.args[:5] + node.args[6:]
        elif node.target is aten._unsafe_view.default:
            node.target = aten.view.default
    graph.eliminate_dead_code()


def _is_computed(node: Any) -> bool:
    return isinstance(node.target, OpOverload) and not node.target.is_view


def _record(graph: fx.Graph, fixed: set[str]) -> AtenGraph:
    """`fixed` starts as the weights, and gains every node that depends on them alone."""
    nodes, effects = [], []
    views: dict[str, None] = {}
    for node in graph.nodes:
        if node.op == "output":
            continue
        op, args = _operation(node)
        steady = node.op != "call_function" or _is_pure(node)
        effects += [] if steady else [node.name]
        if getattr(node.target, "is_view", False) or (op == GETITEM and args["input"]["ref"] in views):
            views[node.name] = None
        computable = node.op == "get_attr" or (node.op == "call_function" and node.target not in _NO_VALUE)
        if steady and computable and all(source.name in fixed for source in node.all_input_nodes):
            fixed.add(node.name)
        nodes.append(
            Node(name=node.name, op=op, args=args, value=_spec(node.meta.get("val"), node.name in fixed))
        )
    outputs = list(refs(_encode(graph.output_node().args)))
    return AtenGraph(nodes=nodes, outputs=outputs, pure=not effects, effects=effects, views=list(views))


def _is_pure(node: fx.Node) -> bool:
    mutable = isinstance(node.target, OpOverload) and schema(node.target).is_mutable
    return not mutable and not _is_random(node)


def _is_random(node: fx.Node) -> bool:
    """Attention is tagged as random whatever its dropout."""
    tagged = torch.Tag.nondeterministic_seeded in getattr(node.target, "tags", ())
    return tagged and _operation(node)[1].get("dropout_p") != 0


def _operation(node: fx.Node) -> tuple[str, dict[str, Any]]:
    if node.op != "call_function":
        return (INPUT if node.op == "placeholder" else CONSTANT), {}
    if node.target is operator.getitem:
        return GETITEM, {"input": _encode(node.args[0]), "index": _encode(node.args[1])}
    if not isinstance(node.target, OpOverload):
        named = {f"arg{at}": value for at, value in enumerate(node.args)} | dict(node.kwargs)
        return getattr(node.target, "__name__", "call"), {key: _encode(value) for key, value in named.items()}
    return recurrent.ATEN_NAMES.get(str(node.target), str(node.target)), {
        argument.name: _encode(
            node.args[at] if at < len(node.args) else node.kwargs.get(argument.name, _default(argument))
        )
        for at, argument in enumerate(schema(node.target).arguments)
    }


def _default(argument: Any) -> Any:
    """A schema gives its dtype and memory format defaults as bare numbers, which the op accepts back."""
    return argument.default_value if argument.has_default_value() else None


def _encode(value: Any) -> Any:
    if isinstance(value, fx.Node):
        return {"ref": value.name}
    if isinstance(value, list | tuple):
        return [_encode(item) for item in value]
    if isinstance(value, float) and not math.isfinite(value):
        return {"float": str(value)}
    if value is None or isinstance(value, bool | int | float | str):
        return value
    if isinstance(value, torch.device):
        return {"device": value.type}
    if isinstance(value, torch.dtype | torch.memory_format | torch.layout):
        return {"torch": str(value).removeprefix("torch.")}
    return {"opaque": type(value).__name__}


def _spec(value: Any, weight: bool) -> TensorSpec | None:
    if not isinstance(value, torch.Tensor) or value.layout != torch.strided:
        return None
    return TensorSpec(
        shape=tuple(map(_size, value.shape)),
        stride=tuple(map(_size, value.stride())),
        dtype=str(value.dtype).removeprefix("torch."),
        device=value.device.type,
        weight=weight,
    )


def _size(size: int | torch.SymInt) -> int:
    """A symbolic size counts as its example's, read without making Dynamo guard on it."""
    return size if isinstance(size, int) else size.node.hint or 0
