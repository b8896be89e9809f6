"""The patched ATen graph as two Python functions: `fold` over the weights, and `graph` over the rest."""

import functools
import math
import operator
import re
import textwrap
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import torch
from torch import fx

from kernelopt.compat.dispatcher import OpOverload
from kernelopt.errors import InputError
from kernelopt.export.connections import INSTEAD, Wiring
from kernelopt.ir.aten import Cut, GraphIndex, TensorSpec
from kernelopt.ir.schedule import schedule
from kernelopt.runtime.compile.patches import GraphPatch
from kernelopt.runtime.compile.recurrent import ATEN_NAMES
from kernelopt.runtime.results import op_arguments

MAX_CONSTANT_ELEMENTS = 4096
_READS_STRIDES = re.compile("as_strided|view.dtype|view_as_complex|scaled_dot_product")


@dataclass(frozen=True)
class Site:
    """One place where a patch replaces its region, and what its functions are called in the file."""

    patch: GraphPatch
    cut: Cut
    activations: list[fx.Node]
    weights: list[fx.Node]
    forward: str
    prepare: str | None
    summarize: str | None

    @property
    def summarized(self) -> list[fx.Node]:
        at = self.patch.summarized
        return [] if at is None else [[*self.activations, *self.weights][at]]

    @property
    def op(self) -> str:
        """Holds the patch's digest, so that Inductor's caches tell patched graphs apart."""
        return f"{self.forward}_{self.patch.patch.id[:12]}"


def literal(value: Any, names: Mapping[fx.Node, str] | None = None) -> str:
    if isinstance(value, fx.Node) and names:
        return names[value]
    if isinstance(value, list | tuple):
        items = ", ".join(literal(item, names) for item in value)
        return f"[{items}]" if isinstance(value, list) else f"({items}{',' * (len(value) == 1)})"
    if isinstance(value, float) and not math.isfinite(value):
        return f'float("{value}")'
    if isinstance(value, torch.device):
        return f'"{value.type}"'
    return repr(value)


def strides_for(layout: str, spec: TensorSpec) -> tuple[int, ...]:
    if layout == "recorded":
        return spec.stride
    blank = torch.empty(spec.shape, device="meta")
    if layout == "channels_last" and 3 <= blank.dim() <= 5:
        return blank.movedim(1, -1).contiguous().movedim(-1, 1).stride()
    return blank.stride()


def wrapped(items: Iterable[str], indent: int) -> str:
    """A list over as many lines as it needs, without its brackets."""
    margin = " " * indent
    return textwrap.fill(", ".join(items), 110, initial_indent=margin, subsequent_indent=margin)


def _definition(name: str, parameters: list[str]) -> str:
    short = f"def {name}({', '.join(parameters)}):"
    return short if len(short) <= 110 else f"def {name}(\n{wrapped(parameters, 4)}\n):"


class Listing:
    def __init__(
        self, wiring: Wiring, sites: dict[fx.Node, Site], support: Mapping[str, str], eager: bool
    ) -> None:
        self.wiring, self.sites, self.support, self.eager = wiring, sites, support, eager
        self.graph = wiring.traced.module.graph
        self.folding = [root for root, site in sites.items() if site.prepare]
        self.names = {node: node.name for node in self.graph.nodes}
        self.nodes = {node.name: node for node in self.graph.nodes}
        self.summaries: set[str] = set()
        # A call is listed under its first end.
        self.calls = {self.nodes[end]: root for root, site in sites.items() for end in site.cut.ends}
        taken = {*self.names.values(), *support.values(), "torch", "folded"}
        for node, source in (wiring.from_argument | wiring.from_attribute).items():
            name = re.sub(r"\W", "_", source)
            while name in taken or name[0].isdigit():
                name = f"_{name}"
            taken.add(name)
            self.names[node] = name

    def _operands(self, node: fx.Node) -> list[fx.Node]:
        if node not in self.calls:
            return node.all_input_nodes
        site = self.sites[self.calls[node]]
        return [self.calls[node], *site.activations, *(site.summarized if site.prepare else site.weights)]

    def _needed(self, roots: Iterable[fx.Node], patched: bool) -> list[fx.Node]:
        found, pending = set(), list(roots)
        while pending:
            node = pending.pop()
            if node not in found:
                found.add(node)
                pending += self._operands(node) if patched else node.all_input_nodes
        return [node for node in self.graph.nodes if node in found]

    def _strided(self, text: str, stride: Iterable[int]) -> str:
        return f"{self.support['strided']}({text}, {tuple(stride)})"

    def _as_traced(self, nodes: Iterable[fx.Node]) -> dict[fx.Node, str]:
        """Patches may give other strides than the graph was traced with."""
        return self.names | {
            node: self._strided(self.names[node], node.meta["val"].stride())
            for node in nodes
            if self.sites and node.op == "call_function" and isinstance(node.meta.get("val"), torch.Tensor)
        }

    def _constant(self, node: fx.Node) -> str:
        value: Any = functools.reduce(getattr, str(node.target).split("."), self.wiring.traced.module)
        if not isinstance(value, torch.Tensor) or value.numel() > MAX_CONSTANT_ELEMENTS:
            raise InputError(f"The graph holds a constant that an export can't spell out. {INSTEAD}")
        return f"torch.tensor({literal(value.tolist())}, dtype={value.dtype}, device={literal(value.device)})"

    def _operation(self, node: fx.Node) -> str:
        if node.op == "get_attr":
            return self._constant(node)
        if node.target is operator.getitem:
            return f"{literal(node.args[0], self.names)}[{node.args[1]}]"
        op = str(node.target)
        # Inductor would unroll a recurrent layer step by step.
        op = ATEN_NAMES.get(op, op) if self.eager else op
        if not isinstance(node.target, OpOverload) or op.startswith("kernelopt."):
            raise InputError(f"The graph calls {op}, which an export can't spell out. {INSTEAD}")
        names = self._as_traced(node.all_input_nodes) if _READS_STRIDES.search(op) else self.names
        op = "aten.reshape.default" if op == "aten.view.default" and self.sites else op
        given = [literal(value, names) for value in node.args]
        given += [f"{key}={literal(value, names)}" for key, value in node.kwargs.items()]
        return f"torch.ops.{op}({', '.join(given)})"

    def _patched(self, root: fx.Node) -> list[str]:
        site = self.sites[root]
        patch = site.patch
        given = [
            self.names[node]
            if layout == "any"
            else self._strided(self.names[node], strides_for(layout, spec))
            for node, layout, spec in zip(site.activations, patch.layouts, patch.activations, strict=True)
        ]
        results, lines = site.cut.ends[: len(patch.outputs)], []
        # The graph reads each written tensor under the name of its new value from here on.
        for at, name in zip(patch.written, site.cut.ends[len(results) :], strict=True):
            lines.append(f"{name} = {given[at]}")
            given[at] = name
        if site.prepare:
            given.append(f"*folded[{self.folding.index(root)}]")
        else:
            given += [self.names[node] for node in site.weights]
        for node in site.summarized:
            given.append(summary := f"{site.summarize}_of_{node.name}")
            if summary not in self.summaries:
                self.summaries.add(summary)
                lines.append(f"{summary} = {site.summarize}({self.names[node]})")
        target = f"{', '.join(results)} = " if results else ""
        if patch.opaque:
            read, *state = op_arguments(given, patch.written)
            arguments = ", ".join([f"[{', '.join(read)}]", *state])
            return [*lines, f"{target}torch.ops.exported.{site.op}({arguments})"]
        call = f"{site.forward}({', '.join(given)})"
        lines.append(f"{', '.join(results)}, = {self.support['listed']}({call})" if results else call)
        for name, spec in zip(results, patch.outputs, strict=True):
            # A caller may overwrite a result, which must not reach a weight or state that later calls read.
            value = name if site.activations and not patch.written else f"{name}.clone()"
            if patch.output_layout != "any":
                value = self._strided(value, strides_for(patch.output_layout, spec))
            lines += [f"{name} = {value}"] if value != name else []
        return lines

    def fold(self) -> tuple[str, list[str]]:
        """The function, and the attributes that it takes."""
        sites = [self.sites[root] for root in self.folding]
        nodes = self._needed((weight for site in sites for weight in site.weights), patched=False)
        inputs = [node for node in nodes if node.op == "placeholder"]
        lines = [_definition("fold", [self.names[node] for node in inputs])]
        lines += [f"    {node.name} = {self._operation(node)}" for node in nodes if node not in inputs]
        lines.append("    return [")
        for site in sites:
            weights = ", ".join(self.names[node] for node in site.weights)
            # Without activations nothing is reordered, and a mask may rightly be infinite.
            checked = weights if site.activations else ""
            lines.append(f"        ([{checked}], {self.support['as_tuple']}({site.prepare}({weights}))),")
        return "\n".join([*lines, "    ]"]), [self.wiring.from_attribute[node] for node in inputs]

    def function(self) -> tuple[str, list[str], list[str]]:
        """The function, the arguments of `forward` that it takes, and the attributes that follow them."""
        output = self.graph.output_node()
        # An op that nothing reads is in the graph for its effect, such as an update of a buffer.
        effects = [node for node in self.graph.nodes if node.op == "call_function" and not node.users]
        nodes = self._needed([*output.all_input_nodes, *effects], patched=True)
        arguments = list(self.wiring.from_argument)
        attributes = [node for node in nodes if node in self.wiring.from_attribute]
        lines = [_definition("graph", [*(self.names[node] for node in arguments + attributes), "folded"])]
        order = schedule(GraphIndex(self.wiring.traced.graph), [site.cut for site in self.sites.values()])
        needed = set(nodes)
        for node in map(self.nodes.__getitem__, order):
            if node in needed and node.op != "placeholder":
                made = (
                    self._patched(node) if node in self.sites else [f"{node.name} = {self._operation(node)}"]
                )
                lines += [f"    {line}" for line in made]
        lines.append(f"    return {literal(output.args[0], self._as_traced(output.all_input_nodes))}")
        return (
            "\n".join(lines),
            list(self.wiring.from_argument.values()),
            [self.wiring.from_attribute[node] for node in attributes],
        )
