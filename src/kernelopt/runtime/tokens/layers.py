"""Finds a transformer's layers in its graph: the part that can run on any number of tokens."""

import operator
from collections.abc import Callable, Iterable
from typing import Any

import torch
from torch import fx

from kernelopt.runtime.compile.rewrite import ancestors
from kernelopt.runtime.compile.trace import Traced
from kernelopt.runtime.tokens.attention import WIDEST_HEAD
from kernelopt.runtime.tokens.axes import (
    MATMULS,
    Axes,
    are_tokens,
    axes_after,
    is_attention,
    is_resized,
    named,
    op_of,
    shape_of,
    size_of,
)

_DTYPES = (torch.float32, torch.float16, torch.bfloat16)


class Layers:
    """From the first linear layers on: the nodes that treat each token by itself, and attention."""

    def __init__(self, traced: Traced, graph: fx.Graph, batch: Any, length: Any) -> None:
        self.traced, self.graph, self.batch, self.length = traced, graph, batch, length
        self.specs = {node.name: node.value for node in traced.graph.nodes}
        self.inputs = list(graph.find_nodes(op="placeholder"))
        self.sizes = {size_of(node.meta["val"]): node for node in self.inputs[::-1] if is_size(node)}
        # The body's nodes, and all that the head can't compute since a node of the body leads to it.
        self.inside: dict[fx.Node, Axes] = {}
        self.late: set[fx.Node] = set()
        self._follow(lambda _: False)
        heavy = [node for node in self.inside if op_of(node) in MATMULS or is_attention(node)]
        feeding = ancestors(heavy)
        self._follow(lambda node: node not in feeding and self._gate(node) is not None)

    def _follow(self, stays_out: Callable[[fx.Node], bool]) -> None:
        self.inside, self.late = {}, set()
        for node in self.graph.nodes:
            late = self.late.intersection(node.all_input_nodes)
            axes = self._axes(node) if late <= self.inside.keys() and not stays_out(node) else None
            if axes and self._is_fixed_but_for(node, axes):
                self.inside[node] = axes
            if late or node in self.inside:
                self.late.add(node)

    def _axes(self, node: fx.Node) -> Axes | None:
        known = [each for each in node.all_input_nodes if each in self.inside]
        if op_of(node) in MATMULS:
            x: Any = node.args[-2]
            weights: list[Any] = [each for each in node.args if each is not x]
            plain = all(map(self._is_weight, weights)) and (not weights[1:] or len(shape_of(weights[0])) < 2)
            by_token = self.inside.get(x, (0,)) == (0,) and are_tokens(
                shape_of(x)[0], self.batch, self.length
            )
            return (0,) if plain and by_token and weights and not self._is_weight(x) else None
        if not known or not isinstance(node.meta.get("val"), torch.Tensor | list | tuple):
            return None
        if value_of(node).device != value_of(known[0]).device:
            return None
        if node.target is operator.getitem:
            return None if is_attention(known[0]) and node.args[1] else self.inside[known[0]]
        if is_attention(node):
            return self.inside[known[0]] if self._can_attend(node) else None
        return axes_after(node, self.inside, self.batch, self.length)

    def _can_attend(self, node: fx.Node) -> bool:
        parts: Any = node.args[:3]
        mask, value = mask_of(node)[0], parts[0].meta["val"]
        heads = mask is not None and mask.meta["val"].dim() > 2 and shape_of(mask)[-3] != 1
        return (
            all(self.inside.get(each) == ((2,) if self.batch == 1 else (0, 2)) for each in parts)
            and all(shape_of(each)[::3] == [self.batch, value.shape[3]] for each in parts)
            and value.dtype in _DTYPES
            and value.shape[3] <= WIDEST_HEAD
            and mask not in self.late
            and not (mask and (mask.meta["val"].dtype == torch.bool))
            and not (mask and heads and size_of(mask.meta["val"].stride(-3)) != 0)
            and all(user.args[1] == 0 for user in node.users)
        )

    def _is_fixed_but_for(self, node: fx.Node, axes: Axes) -> bool:
        """Whether the body needs no size but the number of tokens, and can get the other operands."""
        shape = shape_of(node)
        if not all(isinstance(size, int) and size > 0 for at, size in enumerate(shape) if at not in axes):
            return False
        if is_attention(node) or is_resized(node):
            return True
        for other in (each for each in node.all_input_nodes if each not in self.inside):
            value = other.meta.get("val")
            if not isinstance(value, torch.Tensor):
                return False
            rest = rest_of(other, *self._place(node, axes))
            near = value.device == value_of(node).device and all(isinstance(n, int) and n > 0 for n in rest)
            # With a row for each token, a tensor without dimensions would promote the result to its dtype.
            near &= value.dim() > 0 or value.dtype == value_of(node).dtype
            if not (self._is_shared(other, node, axes) or (near and "norm" not in op_of(node))):
                return False
        return True

    def _place(self, node: fx.Node, axes: Axes) -> tuple[int, Axes]:
        """The rank to which a node's operands are broadcast, and their axes then."""
        if op_of(node) == "stack":
            first = next(each for each in node.all_input_nodes if each in self.inside)
            return len(shape_of(first)), self.inside[first]
        return len(shape_of(node)), axes

    def _is_weight(self, node: Any) -> bool:
        spec = self.specs[node.name]
        return bool(spec and spec.weight) and all(isinstance(size, int) for size in shape_of(node))

    def _is_shared(self, other: fx.Node, node: fx.Node, axes: Axes) -> bool:
        """Whether it is a weight that is the same for every token."""
        rank, axes = self._place(node, axes)
        shape = ([1] * rank + shape_of(other))[-rank:]
        return self._is_weight(other) and (op_of(node) in MATMULS or all(shape[at] == 1 for at in axes))

    def _gate(self, node: fx.Node) -> tuple[fx.Node, bool] | None:
        """A value from the head that lets this node's one late operand through if it is true, or if false."""
        op, args = op_of(node), node.args
        late = [at for at, each in enumerate(args) if isinstance(each, fx.Node) and each in self.late]
        cases = {("mul", 0): (1, True), ("mul", 1): (0, True), ("masked_fill", 0): (1, False)}
        cases |= {("where", 1): (0, True), ("where", 2): (0, False)}
        at, truth = cases.get((op, *late), (None, False))  # type: ignore[arg-type]
        gate: Any = None if at is None else args[at]
        spec = self.specs[gate.name] if isinstance(gate, fx.Node) else None
        return (gate, truth) if spec and spec.shape and not spec.weight else None


def mask_of(attention: fx.Node) -> tuple[fx.Node | None, bool]:
    given = named(attention)
    return given.get("attn_bias") or given.get("attn_mask"), bool(given.get("is_causal"))


def rest_of(node: fx.Node, rank: int, axes: Iterable[int]) -> list[Any]:
    """Its sizes but for the tokens', once it has at least this rank."""
    shape = shape_of(node)
    return [size for at, size in enumerate([1] * (rank - len(shape)) + shape) if at not in axes]


def is_size(node: fx.Node) -> bool:
    return isinstance(node.meta.get("val"), torch.SymInt)


def value_of(node: fx.Node) -> Any:
    value = node.meta["val"]
    return value[0] if isinstance(value, list | tuple) else value
