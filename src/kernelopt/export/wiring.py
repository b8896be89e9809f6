"""How a model's one graph is connected to its arguments, attributes and result."""

import inspect
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import fx, nn

from kernelopt.errors import InputError
from kernelopt.runtime.recurrent import has_layers, tracing_layers
from kernelopt.runtime.tracing import Traced, entry_point, try_trace
from kernelopt.tools.subject import Built

INSTEAD = "Use kernelopt.load(model, bundle) for this model."


@dataclass(frozen=True)
class Wiring:
    traced: Traced
    signature: inspect.Signature
    # The arguments of `forward` by name, with their example values.
    arguments: dict[str, Any]
    # For each input of the graph, the argument or the attribute that it is.
    from_argument: dict[fx.Node, str]
    from_attribute: dict[fx.Node, str]
    # The statements that end `forward`, in terms of the list `results`.
    ending: list[str]
    # The mode that the graph is right for, or None when both modes give the same.
    training: bool | None


def _attributes(model: nn.Module) -> dict[int, str]:
    """The dotted name of each tensor that the model holds, by its id."""
    plain = [
        (f"{path}.{name}".lstrip("."), value)
        for path, module in model.named_modules()
        for name, value in vars(module).items()
        if isinstance(value, torch.Tensor)
    ]
    return {id(tensor): name for name, tensor in [*plain, *model.named_buffers(), *model.named_parameters()]}


def _observe(built: Built) -> tuple[list[tuple[Traced | None, Sequence[Any], Sequence[Any]]], Any]:
    """Each graph that one call ran, with its inputs and outputs, and the call's result."""
    runs: list[tuple[Traced | None, Sequence[Any], Sequence[Any]]] = []

    def backend(module: fx.GraphModule, examples: Sequence[Any]) -> Callable[..., Any]:
        traced = try_trace(module, examples)

        def run(*inputs: Any) -> Any:
            outputs = module.forward(*inputs)
            runs.append((traced, inputs, outputs))
            return outputs

        return run

    layers = has_layers(built.model)
    compiled = torch.compile(entry_point(built.model, layers), backend=backend, dynamic=False, fullgraph=True)
    with tracing_layers(layers):
        result = compiled(*built.args, **built.kwargs)
    return runs, result


def _spelled(value: Any, known: dict[int, str]) -> str:
    if isinstance(value, torch.Tensor) and id(value) in known:
        return known[id(value)]
    if type(value) is dict:
        return f"{{{', '.join(f'{key!r}: {_spelled(item, known)}' for key, item in value.items())}}}"
    if type(value) in (list, tuple):
        items = "".join(f"{_spelled(item, known)}, " for item in value)
        return f"[{items}]" if type(value) is list else f"({items})"
    if value is None or type(value) in (bool, int, str):
        return repr(value)
    raise InputError(f"The model returns a {type(value).__name__} that an export can't rebuild. {INSTEAD}")


def _arguments(built: Built) -> dict[str, Any]:
    signature = inspect.signature(built.model.forward)
    bound = signature.bind(*built.args, **built.kwargs)
    bound.apply_defaults()
    plain = all(each.kind is each.POSITIONAL_OR_KEYWORD for each in signature.parameters.values())
    simple = all(
        isinstance(value, torch.Tensor | int | float | str | None) for value in bound.arguments.values()
    )
    if not plain or not simple:
        raise InputError(f"An export needs a forward whose arguments are named tensors or numbers. {INSTEAD}")
    return dict(bound.arguments)


def _ignores_mode(built: Built, traced: Traced) -> bool:
    """KernelBench never calls eval(), so a graph that fits both modes should serve both."""
    built.model.train(not built.model.training)
    try:
        return [run[0] and run[0].graph for run in _observe(built)[0]] == [traced.graph]
    except RuntimeError:
        # Batch norm, for one, can't train on a single value.
        return False
    finally:
        built.model.train(not built.model.training)


def wire(built: Built) -> Wiring:
    """Runs the model, so call it inside `running(subject)`."""
    arguments, before = _arguments(built), _attributes(built.model)
    # Keeps their ids from being given to other tensors.
    held = [
        dict(vars(module)) | dict(module.named_buffers(recurse=False)) for module in built.model.modules()
    ]
    try:
        runs, result = _observe(built)
    except RuntimeError as error:
        cause = str(error).strip().partition("\n")[0]
        raise InputError(
            f"An export needs a model that compiles as one graph ({cause}). {INSTEAD}"
        ) from error
    if len(runs) != 1 or runs[0][0] is None:
        raise InputError(f"An export needs a model that compiles as one graph of fixed sizes. {INSTEAD}")
    traced, inputs, outputs = runs[0][0], *runs[0][1:]
    passed = {id(value): name for name, value in arguments.items() if isinstance(value, torch.Tensor)}
    nodes = dict(zip(traced.module.graph.find_nodes(op="placeholder"), map(id, inputs), strict=True))
    if stray := [node.name for node, key in nodes.items() if key not in passed | before]:
        raise InputError(f"The model reads a tensor that is no argument or attribute ({stray[0]}). {INSTEAD}")
    if not passed:
        raise InputError(f"An export needs a model that takes a tensor. {INSTEAD}")
    made = {id(value): f"results[{at}]" for at, value in enumerate(outputs)}
    stored = {
        name: made[key] for key, name in _attributes(built.model).items() if key in made.keys() - before
    }
    ending = [f"{_of_self(name)} = {value}" for name, value in stored.items()]
    known = {key: _of_self(name) for key, name in before.items()} | passed | made
    ending.append(f"return {_spelled(result, known)}")
    del held
    return Wiring(
        traced=traced,
        signature=inspect.signature(built.model.forward),
        arguments=arguments,
        from_argument={node: passed[key] for node, key in nodes.items() if key in passed},
        from_attribute={node: before[key] for node, key in nodes.items() if key not in passed},
        ending=ending,
        training=None if _ignores_mode(built, traced) else built.model.training,
    )


def attribute(owner: str, name: str) -> str:
    """A ParameterList names its entries by number."""
    return f"{owner}.{name}" if name.isidentifier() else f"getattr({owner}, {name!r})"


def _of_self(name: str) -> str:
    owner, _, leaf = name.rpartition(".")
    return attribute(f"self.get_submodule({owner!r})" if owner else "self", leaf)
