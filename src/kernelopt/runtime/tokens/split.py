"""Cuts a graph into a head, a body that treats each token by itself but for attention, and a tail.

The body takes any number of tokens as one sequence. A token may be left out of it if no query sees it as a
key, and the tail reads it only through a product with zero, a fill, or a selection that passes it over. The
graph shows that those are the only ways out. Which tokens they are, the head finds at each call.
"""

import operator
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import fx

from kernelopt.compat.graphs import lazy_module
from kernelopt.ir.ops import SKIP_NAN
from kernelopt.runtime.compile.rewrite import ancestors, copied
from kernelopt.runtime.compile.trace import Traced
from kernelopt.runtime.tokens import rows
from kernelopt.runtime.tokens.attention import ranged_attention
from kernelopt.runtime.tokens.axes import (
    MATMULS,
    Axes,
    are_tokens,
    is_attention,
    is_reshape,
    is_resized,
    named,
    op_of,
    shape_of,
    size_of,
)
from kernelopt.runtime.tokens.layers import Layers, is_size, mask_of, rest_of, value_of

aten = torch.ops.aten
_PICKS = {"select", "slice", "index", "gather", "index_select"}


@dataclass(frozen=True)
class Part:
    """`module` takes the graph's inputs at the positions `kept`, after any values of its own."""

    module: fx.GraphModule
    kept: list[int]


@dataclass(frozen=True)
class Split:
    # Gives what `rows.plan` does, and then the rows of each tensor that the body reads.
    head: Part
    # Takes the tables and those rows, for the live tokens alone.
    body: Part
    # Takes which tokens are live, and the body's results with a row for every token.
    tail: Part
    # An example of each of those.
    tail_takes: list[torch.Tensor]


def split(traced: Traced) -> Split | None:
    """None for a graph that is no such transformer. The trace must have its example values."""
    nodes = traced.module.graph.nodes
    # The head would run them a second time for a call that can't be packed, and without their patches.
    if not traced.graph.pure or any("convolution" in op_of(node) for node in nodes):
        return None
    graph = _without_repeats(traced.module.graph)
    attentions = list(filter(is_attention, graph.nodes))
    if not attentions:
        return None
    batch, _, length, _ = shape_of(attentions[0].args[0])
    cutter = _Cutter(traced, graph, batch, length)
    sized = all(isinstance(size, int) or size in cutter.sizes for size in (batch, length))
    whole = sized and length != 1 and all(map(cutter.inside.get, attentions))
    return cutter.cut() if whole and not any(map(_hides_nan, cutter.late)) else None


def _hides_nan(node: fx.Node) -> bool:
    """Eager spreads a padded token's NaN. This op would make a number of it, which packing changes."""
    exact = _is_float(node) is False and any(map(_is_float, node.all_input_nodes))
    return exact or op_of(node) in SKIP_NAN


def _is_float(node: fx.Node) -> bool | None:
    """None for what is no tensor. An op with several results counts as float, since it may give indices."""
    value = node.meta.get("val")
    if isinstance(value, torch.Tensor):
        return value.is_floating_point() or value.is_complex()
    return isinstance(value, list | tuple) or None


def _without_repeats(old: fx.Graph) -> fx.Graph:
    """Each size once, and likewise what no matmul leads to, since every layer converts the mask anew."""
    graph = fx.Graph()
    late: set[fx.Node] = set()
    new: dict[fx.Node, fx.Node] = {}
    first: dict[Any, fx.Node] = {}
    for node in old.nodes:
        key: Any = node
        if isinstance(node.meta.get("val"), torch.SymInt):
            key = size_of(node.meta["val"])
        elif op_of(node) in MATMULS or late.intersection(node.all_input_nodes):
            late.add(node)
        elif op_of(node):
            key = repr((node.target, fx.map_arg((node.args, node.kwargs), new.__getitem__)))
        if key not in first or node.op == "placeholder":
            new[node] = graph.node_copy(node, new.__getitem__)
        new[node] = first.setdefault(key, new.get(node, node))
    graph.eliminate_dead_code()
    return graph


class _Cutter(Layers):
    def cut(self) -> Split:
        exits = [node for node in self.inside if not self.inside.keys() >= node.users.keys()]
        head = _Outer(self)
        body, masks, lifted = self._body(exits, head)
        blank = head.call(torch.zeros, head.tokens, dtype=torch.bool, device=value_of(exits[0]).device)
        needed = blank
        for node in exits:
            for user in (user for user in node.users if user not in self.inside):
                needed = head.call(operator.or_, needed, self._read_by(user, node, head, blank))
        planned = head.call(rows.plan, needed, [(mask and head[mask], causal) for mask, causal in masks])
        head.graph.output(
            [*(head.call(operator.getitem, planned, at) for at in range(3 + len(masks))), *lifted]
        )
        tail = _Outer(self, 1 + len(exits))
        for node, given in zip(exits, tail.own[1:], strict=True):
            axes = self.inside[node]
            tail.new[node] = tail.call(rows.from_rows, given, tail.own[0], axes, rest_of(node, 0, axes))
        tail.finish()
        query = next(filter(is_attention, self.inside)).args[0].meta["val"]  # type: ignore[union-attr]
        batch, _, length, _ = query.shape
        with query.fake_mode:
            takes = [query.new_empty(batch, length, dtype=torch.bool)]
            for node in exits:
                width = torch.Size(rest_of(node, 0, self.inside[node])).numel()
                takes.append(value_of(node).new_empty(batch * length, width))
        return Split(head.part(), body, tail.part(), takes)

    def _read_by(self, user: fx.Node, node: fx.Node, head: "_Outer", blank: fx.Node) -> fx.Node:
        """The tokens of a result of the body that can reach an output through this node of the tail."""
        axes, op = self.inside[node], op_of(user)
        alone = self.late.intersection(user.all_input_nodes) == {node}
        if (gate := self._gate(user)) and shape_of(user) == shape_of(node):
            value = head[gate[0]] if gate[1] else head.call(torch.logical_not, head[gate[0]])
            return head.call(rows.passed, value, len(shape_of(node)), axes, *head.tokens)
        if op == "bmm" and alone and user.args[0] is not node and axes[-1] == 1:
            weights = head.call(aten.transpose.int, head[user.args[0]], 1, 2)  # type: ignore[index]
            if axes == (0, 1) or (axes == (1,) and shape_of(node)[0] == 1):
                return head.call(rows.passed, weights, 3, axes, *head.tokens)
        if op in _PICKS and alone and user.args[0] is node and not user.kwargs:
            shape = [head.size(size) for size in shape_of(node)] if axes[1:] or self.batch == 1 else None
            others = fx.map_arg(user.args[1:], lambda each: None if each is node else head[each])
            if shape and _times_read(user, node) == 1:
                return head.call(rows.picked, user.target, others, shape, axes, blank)
        return head.call(torch.logical_not, blank)

    def _body(self, exits: Sequence[fx.Node], head: "_Outer") -> tuple[Part, list[Any], list[fx.Node]]:
        masks = list(dict.fromkeys(map(mask_of, filter(is_attention, self.inside))))
        body = _Outer(self, len(masks))
        tables, lifted = dict(zip(masks, body.own, strict=True)), {}

        def lift(other: fx.Node, rank: int, axes: Axes) -> fx.Node:
            rest, source, place = rest_of(other, rank, axes), other, (rank, axes)
            # The rows of a view are those of its source, which the residual also reads.
            while is_reshape(source) and self._leads(source, *place):
                inner: Any = source.args[0]
                wide = len(shape_of(inner)), (0, 1)
                if not self._leads(inner, *wide):
                    break
                source, place = inner, wide
            key = (source, None) if self._leads(source, *place) else (source, place)
            if key not in lifted:
                lifted[key] = head.call(rows.as_rows, head[source], *place, *head.tokens), body.add_input()
            if self._leads(other, rank, axes):
                return body.call(aten.reshape.default, lifted[key][1], _packed_shape(other, axes))
            shaped = body.call(aten.reshape.default, lifted[key][1], [*[1, -1][-len(axes) :], *rest])
            return body.call(torch.movedim, shaped, tuple(range(len(axes))), axes)

        for node, axes in self.inside.items():

            def operand(other: fx.Node, node: fx.Node = node, axes: Axes = axes) -> fx.Node:
                plain = other in self.inside or self._is_shared(other, node, axes)
                return body[other] if plain else lift(other, *self._place(node, axes))

            if is_attention(node):
                parts = fx.map_arg(node.args[:3], operand)
                scale = named(node).get("scale")
                scale = shape_of(node)[3] ** -0.5 if scale is None else scale
                body.new[node] = body.call(ranged_attention, *parts, tables[mask_of(node)], float(scale))
            elif node.target is operator.getitem and is_attention(node.all_input_nodes[0]):
                body.new[node] = body[node.all_input_nodes[0]]
            elif is_resized(node):
                op = aten.expand.default if op_of(node) == "expand" else aten.reshape.default
                (source,) = (each for each in node.all_input_nodes if each in self.inside)
                body.new[node] = body.call(op, body[source], _packed_shape(node, axes))
            else:
                args, kwargs = fx.map_arg((node.args, node.kwargs), operand)
                body.new[node] = body.call(node.target, *args, **kwargs)
        results = []
        for node in exits:
            axes = self.inside[node]
            moved = body[node]
            if not self._leads(node, len(shape_of(node)), axes):
                moved = body.call(torch.movedim, moved, axes, tuple(range(len(axes))))
            results.append(
                body.call(aten.reshape.default, moved, [-1, torch.Size(rest_of(node, 0, axes)).numel()])
            )
        body.graph.output(results)
        return body.part(sizes=False), masks, [pair[0] for pair in lifted.values()]

    def _leads(self, node: fx.Node, rank: int, axes: Axes) -> bool:
        """Whether its values, as they are, come token by token."""
        shape = shape_of(node)
        if len(shape) != rank or axes != tuple(range(axes[0], axes[-1] + 1)) or axes[-1] >= rank:
            return False
        tokens = [shape[at] for at in axes]
        whole = tokens == [self.batch, self.length] or (
            not axes[1:] and are_tokens(tokens[0], self.batch, self.length)
        )
        return whole and all(size == 1 for size in shape[: axes[0]])


class _Outer:
    """A new graph, into which the nodes of the old one are copied when they are first asked for."""

    def __init__(self, cutter: _Cutter, own: int = 0) -> None:
        self._cutter, self.graph = cutter, fx.Graph()
        self.own = [self.graph.placeholder(f"given_{at}") for at in range(own)]
        self.new = {node: self.graph.placeholder(f"input_{at}") for at, node in enumerate(cutter.inputs)}
        self.tokens = self.size(cutter.batch), self.size(cutter.length)
        self._order = {node: at for at, node in enumerate(cutter.graph.nodes)}

    def size(self, size: Any) -> Any:
        return size if isinstance(size, int) else self.new[self._cutter.sizes[size]]

    def call(self, target: Any, *args: Any, **kwargs: Any) -> fx.Node:
        return self.graph.call_function(target, args, kwargs)

    def add_input(self) -> fx.Node:
        with self.graph.inserting_after(self.own[-1]):
            self.own.append(self.graph.placeholder(f"given_{len(self.own)}"))
        return self.own[-1]

    def __getitem__(self, wanted: fx.Node) -> fx.Node:
        for node in sorted(ancestors([wanted], self.new), key=self._order.__getitem__):
            self.new[node] = copied(
                self.graph, node, self.new, self._cutter.specs, self._cutter.traced.symbolic
            )
        return self.new[wanted]

    def finish(self) -> fx.Node:
        """With the old graph's own results, and the model's assertions, to which none of those leads."""
        for node in self._cutter.graph.nodes:
            if op_of(node) == "_assert_async":
                self[node]
        return self[self._cutter.graph.output_node()]

    def part(self, sizes: bool = True) -> Part:
        """Inductor wants every symbol among the inputs, used or not."""
        kept = []
        for at, node in enumerate(self._cutter.inputs):
            if self.new[node].users or (sizes and is_size(node)):
                kept.append(at)
                self.new[node].target = self.new[node].name = f"weight_{len(kept)}"
            else:
                self.graph.erase_node(self.new[node])
        return Part(lazy_module(self._cutter.traced.module, self.graph), kept)


def _packed_shape(node: fx.Node, axes: Axes) -> list[int]:
    return [-1 if at == axes[-1] else 1 if at in axes else size for at, size in enumerate(shape_of(node))]


def _times_read(user: fx.Node, node: fx.Node) -> int:
    found: list[fx.Node] = []
    fx.map_arg(user.args, found.append)
    return found.count(node)
