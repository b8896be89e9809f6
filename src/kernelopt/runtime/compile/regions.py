"""Running a region as it stands."""

import functools
from collections.abc import Callable, Iterator
from typing import Any

import torch

from kernelopt.errors import PatchError
from kernelopt.ir.aten import GETITEM, Node, Region
from kernelopt.runtime.compile import own_kernel  # noqa: F401 (registers an op that a region may hold)
from kernelopt.runtime.results import returned


def operation(name: str) -> Any:
    """The op that a node names."""
    try:
        return functools.reduce(getattr, name.split("."), torch.ops)
    except AttributeError:
        raise PatchError(f"{name} is not a registered op, so no region can hold it") from None


def reference(
    region: Region, device: str | torch.device | None = None, dtype: torch.dtype | None = None
) -> Callable[..., Any]:
    """The region as an eager function, writes included. `device` and `dtype` override those of its ops."""

    def decode(value: Any, values: dict[str, Any]) -> Any:
        if isinstance(value, list):
            return [decode(item, values) for item in value]
        if not isinstance(value, dict):
            return value
        ((kind, text),) = value.items()
        if kind == "ref":
            return values[text]
        if kind == "float":
            return float(text)
        if kind == "device":
            return torch.device(device or text)
        if kind != "torch":
            raise PatchError(f"a region can't hold an argument of type {text}")
        constant = getattr(torch, text)
        return (
            dtype if dtype and isinstance(constant, torch.dtype) and constant.is_floating_point else constant
        )

    def run(*inputs: torch.Tensor) -> Any:
        values: dict[str, Any] = {node.name: value for node, value in zip(region.inputs, inputs, strict=True)}
        for node, dead in steps:
            args = {key: decode(value, values) for key, value in node.args.items()}
            if node.op == GETITEM:
                values[node.name] = args["input"][args["index"]]
            elif node.op == "aten.view.default":
                values[node.name] = args["self"].reshape(args["size"])
            else:
                values[node.name] = operation(node.op)(**args)
            del args
            for name in dead:
                del values[name]
        # A result may be a view of the state's old value.
        results = [values[name].clone() if region.writes else values[name] for name in region.results]
        for at in region.written:
            inputs[at].copy_(values[region.writes[region.inputs[at].name]])
        return returned(results)

    steps = list(_with_last_uses(region))
    return run


def _with_last_uses(region: Region) -> Iterator[tuple[Node, list[str]]]:
    """Each node, and the values that nothing reads after it: intermediates can take gigabytes."""
    last = {name: node.name for node in region.nodes for name in node.operands} | dict.fromkeys(
        region.ends, ""
    )
    for node in region.nodes:
        yield node, [name for name in node.operands if last[name] == node.name]
