"""The graph that Dynamo hands a backend, and tracing with fake tensors.

Dynamo and Inductor take seconds to import, so each function imports what it needs.
"""

import contextlib
import math
import operator
from collections.abc import Callable, Mapping, Sequence
from types import CodeType
from typing import Any

import torch
from torch.fx import Graph, GraphModule, Node

from kernelopt.compat.tensors import tree_leaves


def size_nodes(sizes: Sequence[Any], inputs: Sequence[Node], new: Mapping[Node, Node]) -> list[Any]:
    """Works out symbolic sizes in a copy of a traced graph. Dynamo makes each symbol one of its `inputs`."""
    from torch.utils._sympy.interp import sympy_interp
    from torch.utils._sympy.reference import PythonReferenceAnalysis

    def rounding(how: Any) -> Any:
        return staticmethod(lambda x, _dtype: x.tracer.create_proxy("call_function", how, (x,), {}))

    class Analysis(PythonReferenceAnalysis):
        """With the steps of resampling and pooling, which torch's can't take on nodes."""

        trunc_to_int, floor_to_int, ceil_to_int = map(rounding, (math.trunc, math.floor, math.ceil))
        int_truediv = staticmethod(operator.truediv)

    symbols = {
        value.node.expr: torch.fx.Proxy(new[node])
        for node in inputs
        if isinstance(value := node.meta.get("val"), torch.SymInt)
    }
    found = (
        size if isinstance(size, int) else sympy_interp(Analysis, symbols, size.node.expr) for size in sizes
    )
    return [size.node if isinstance(size, torch.fx.Proxy) else size for size in found]


def would_merge(inputs: Sequence[Any], changed: Sequence[int]) -> bool:
    """Whether AOTAutograd would replace some inputs by their storage, at the offsets that they have now.

    It does so when any two views of a written storage seem to overlap, even two that are only read.
    """
    groups: dict[int, list[int]] = {}
    for at, value in enumerate(inputs) if changed else ():
        if isinstance(value, torch.Tensor) and value.layout == torch.strided:
            groups.setdefault(value.untyped_storage()._cdata, []).append(at)
    overlapping = torch._C._dynamo.guards.compute_overlapping_tensors
    return any(
        overlapping([inputs[at] for at in group], symbolic=False)
        for group in groups.values()
        if set(group) & set(changed)
    )


def is_weight(placeholder: Node) -> bool:
    """Whether an input of Dynamo's graph is a parameter or a buffer."""
    return bool(placeholder.meta.get("tensor_dict", {}).get("_dynamo_static_input_type"))


def innermost_module(node: Node) -> int | None:
    """The `id` of the module whose call holds a node of Dynamo's graph. A repeated call adds `@1`."""
    key = next(reversed(node.meta.get("nn_module_stack") or [""])).partition("@")[0]
    return int(key) if key.isdecimal() else None


def own_tensors(module: GraphModule) -> int:
    """AOTAutograd puts a graph's own tensors, such as a traced constant, before its inputs."""
    return len(
        [*module.named_parameters(remove_duplicate=False), *module.named_buffers(remove_duplicate=False)]
    )


def has_symbols(module: GraphModule) -> bool:
    """Whether Dynamo's graph has a size or a number that it has not fixed, as for a float that changed."""
    values = tree_leaves([node.meta.get("example_value") for node in module.graph.nodes])
    values += [size for value in values if isinstance(value, torch.Tensor) for size in value.shape]
    reads = module.graph.find_nodes(op="call_method", target="item")
    return bool(reads) or any(
        isinstance(each, torch.SymInt | torch.SymFloat | torch.SymBool) for each in values
    )


def is_whole_call(module: GraphModule, entry: CodeType) -> bool:
    """Whether the graph being compiled is all that the function `entry` does."""
    traced = torch._guards.TracingContext.get().traced_code
    reason: Any = module.compile_subgraph_reason
    return bool(traced) and traced[0] is entry and not reason.graph_break


def lazy_module(root: torch.nn.Module, graph: Graph) -> GraphModule:
    """As Dynamo's own, it writes its Python only when that is read, not after each of Inductor's passes."""
    from torch.fx._lazy_graph_module import _LazyGraphModule

    return _LazyGraphModule(root, graph)


def forward_of(module: GraphModule) -> Callable[..., Any]:
    """A lazy module's first `forward` would take a detour at every call."""
    from torch.fx._lazy_graph_module import _LazyGraphModule

    _LazyGraphModule.force_recompile(module)
    return module.forward


def fakes(inputs: Sequence[Any]) -> list[Any]:
    """Inputs as the graph being compiled sees them. Tensors that Dynamo doesn't know have fixed sizes."""
    context = torch._guards.TracingContext.get()
    mode: Any = context.fake_mode

    def fake(value: Any) -> Any:
        if not isinstance(value, torch.Tensor):
            return value
        known = context.tensor_to_context.get(value)
        if known is None:
            return mode.from_tensor(value, static_shapes=True)
        return mode.from_tensor(value, symbolic_context=known, source=known.tensor_source)

    return [fake(value) for value in inputs]


def size_guard(sizes: Sequence[Any]) -> Callable[[Sequence[int]], bool]:
    """Tells whether values for these inputs of the graph being compiled pass its guards so far."""
    from torch.fx.experimental.symbolic_shapes import SYMPY_INTERP

    shapes: Any = torch._guards.TracingContext.get().fake_mode.shape_env  # type: ignore[union-attr]
    text = sizes and shapes.produce_guards_expression(sizes, guards=shapes.get_pruned_guards(sizes))
    code, names = compile(text or "True", "guards", "eval"), [f"t{at}" for at in range(len(sizes))]
    return lambda values: eval(code, SYMPY_INTERP, {"L": dict(zip(names, values, strict=True))})


def functional_graph(module: GraphModule, inputs: Sequence[Any]) -> GraphModule:
    """Dynamo's graph in ATen ops, without in-place ops but for final copies into changed inputs."""
    from torch._dispatch.python import enable_python_dispatcher
    from torch._subclasses.functional_tensor import FunctionalTensorMode, dispatch_functionalize
    from torch.fx.experimental.proxy_tensor import make_fx

    # Calling the module itself would run the user's global hooks on it.
    forward = forward_of(module)
    functional = dispatch_functionalize(lambda *values: (forward(*values), values), FunctionalTensorMode())

    def run(*values: Any) -> Any:
        results, afterwards = functional(*values)
        for before, after in zip(values, afterwards, strict=True):
            if isinstance(before, torch.Tensor) and after is not before:
                if after.shape != before.shape:
                    raise NotImplementedError("the graph reshapes an input in place")
                before.copy_(after)
        return results

    mode: Any = torch._guards.TracingContext.get().fake_mode
    values = fakes(inputs)
    with mode, enable_python_dispatcher(), torch.no_grad():
        return make_fx(run, _allow_non_fake_inputs=True)(*values)


def fake_tensors() -> contextlib.AbstractContextManager[Any]:
    """Tensors made inside take no memory, and an op that needs real ones raises."""
    from torch._subclasses.fake_tensor import FakeTensorMode

    return FakeTensorMode(allow_non_fake_inputs=True, allow_fallback_kernels=False)


def aten_module(function: Callable[..., Any], inputs: Sequence[Any]) -> GraphModule:
    """The ops that a function runs on such inputs, without running them."""
    from torch.fx.experimental.proxy_tensor import make_fx

    # A tensor that is given twice would become one input, though later calls may give two.
    apart = [value.detach() if isinstance(value, torch.Tensor) else value for value in inputs]
    trace = make_fx(lambda *values: function(*values), tracing_mode="fake", _allow_non_fake_inputs=True)
    return trace(*apart)
