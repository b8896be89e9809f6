"""The ops that treat each token by itself, and the dimensions in which they leave the tokens."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import torch
from torch import fx

from kernelopt.compat.dispatcher import OpOverload, schema

# The dimensions of a tensor's batch and its length, or the one dimension that holds both in this order.
Axes = tuple[int, ...]

_RESHAPES = {"view", "reshape", "squeeze", "unsqueeze"}
MATMULS = {"mm", "addmm"}
_ATTENTION = {"cudnn_attention", "efficient_attention", "flash_attention", "flash_attention_for_cpu"}
_ELEMENTWISE = {"_to_copy", "clone", "gelu", "silu", "masked_fill", "where", "expand"}
_NORMS = {"native_layer_norm", "_fused_rms_norm"}
_ALONG = {"slice", "cat", "split", "split_with_sizes", "_softmax", "stack"}
_REDUCTIONS = {"select", "unbind", "sum", "mean", "amax", "var", "linalg_vector_norm"}


def op_of(node: fx.Node) -> str:
    aten = isinstance(node.target, OpOverload) and node.target.namespace == "aten"
    return str(node.target).split(".")[1] if aten else ""


def is_attention(node: fx.Node) -> bool:
    return op_of(node).removeprefix("_scaled_dot_product_") in _ATTENTION


def named(node: fx.Node) -> dict[str, Any]:
    """The arguments that an ATen op was given."""
    op: Any = node.target
    names = (argument.name for argument in schema(op).arguments)
    return dict(zip(names, node.args, strict=False)) | dict(node.kwargs)


def size_of(value: Any) -> Any:
    """A number, or an expression that can be compared without making Dynamo guard on the answer."""
    size = value.node.expr.expand() if isinstance(value, torch.SymInt) else value
    return int(size) if getattr(size, "is_Integer", False) else size


def shape_of(node: fx.Node) -> list[Any]:
    """Of its first result, if it has several."""
    value = node.meta["val"]
    return [size_of(size) for size in (value[0] if isinstance(value, list | tuple) else value).shape]


def is_resized(node: fx.Node) -> bool:
    """Whether its shape says all that it does. An empty cache takes its first keys by `cat`."""
    op, value = op_of(node), node.meta["val"]
    parts: Any = node.args[0] if op == "cat" else node.args[:1] if op == "slice" else ()
    same = (shape_of(each) == shape_of(node) and each.meta["val"].dtype == value.dtype for each in parts)
    return is_reshape(node) or op == "expand" or any(same)


def is_reshape(node: fx.Node) -> bool:
    """A view as another dtype is none."""
    return op_of(node) in _RESHAPES and node.target is not torch.ops.aten.view.dtype


def are_tokens(size: Any, batch: Any, length: Any) -> bool:
    return _product([size]) == _product([batch, length])


def _product(sizes: Sequence[Any]) -> Any:
    product = math.prod(sizes)
    return product if isinstance(product, int) else product.expand()


def axes_after(node: fx.Node, known: Mapping[fx.Node, Axes], batch: Any, length: Any) -> Axes | None:
    """None unless each token of the result depends on that token alone of the operands that are `known`."""
    op, sources = op_of(node), [each for each in node.all_input_nodes if each in known]
    axes, before, after = known[sources[0]], shape_of(sources[0]), shape_of(node)
    if op != "expand" and is_resized(node):
        return None if sources[1:] else _reshaped(axes, before, after, batch, length)
    if op in _ELEMENTWISE or (op and torch.Tag.pointwise in getattr(node.target, "tags", ())):
        found = {tuple(axis + len(after) - len(shape_of(each)) for axis in known[each]) for each in sources}
        moved = found.pop()
        return moved if not found and [after[at] for at in moved] == [before[at] for at in axes] else None
    if not op or any(known[each] != axes for each in sources):
        return None
    given = named(node)
    if op in ("permute", "transpose"):
        order = [dim % len(before) for dim in given.get("dims", range(len(before)))]
        one, other = given.get("dim0", 0), given.get("dim1", 0)
        order[one], order[other] = order[other], order[one]
        return tuple(map(order.index, axes))
    if op in _NORMS:
        apart = max(axes) < len(before) - len(given["normalized_shape"])
        return axes if apart and sources == [node.args[0]] else None
    if op in _ALONG | _REDUCTIONS:
        dims = given.get("dim", 0 if op in _ALONG | {"unbind"} else None)
        dims = [dims] if isinstance(dims, int) else dims or range(len(before))
        along = [dim % max(len(before), len(after)) for dim in dims]
        if op == "stack":
            return tuple(axis + (along[0] <= axis) for axis in axes)
        gone = along if len(after) < len(before) else []
        return None if {*along} & {*axes} else tuple(at - sum(dim < at for dim in gone) for at in axes)
    return None


def _reshaped(axes: Axes, before: list[Any], after: list[Any], batch: Any, length: Any) -> Axes | None:
    """A dimension stays whole if it keeps its size, and the dimensions before it their product."""

    def place(outer: Sequence[Any], size: Any) -> int | None:
        wanted = _product(outer), _product([size])
        return next((at for at, own in enumerate(after) if (_product(after[:at]), own) == wanted), None)

    outer = before[: axes[0]]
    if len(axes) == 1 or axes[1] == axes[0] + 1:
        if (joined := place(outer, batch * length)) is not None:
            return (joined,)
        found = place(outer, batch), place([*outer, batch], length)
    else:
        found = place(outer, batch), place(before[: axes[1]], length)
    return None if found[0] is None or found[1] is None else (found[0], found[1])
