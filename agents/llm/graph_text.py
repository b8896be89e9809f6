"""An ATen graph in few tokens, and the way back from the names in it to regions."""

from typing import Any

from kernelopt.ir.aten import CONSTANT, GETITEM, INPUT, AtenGraph, GraphIndex, Node, Region, TensorSpec
from kernelopt.ir.packed_weights import unpacking
from kernelopt.ir.schedule import conflict

_NEUTRAL = {"dilation": 1, "padding": 0, "output_padding": 0, "groups": 1, "alpha": 1, "beta": 1}


class Listing:
    def __init__(self, graph: AtenGraph) -> None:
        self.index = GraphIndex(graph)
        self.weights: set[str] = set()
        for node in graph.nodes:
            if node.value.weight if node.value else node.operands and self.weights.issuperset(node.operands):
                self.weights.add(node.name)
        self.weights -= {step.name for node in graph.nodes for step in unpacking(self.index, node)}

    def lines(self, marks: dict[str, str]) -> list[str]:
        """One line a node. Weights appear by shape. An op with one used result goes by that name."""
        lines = []
        for node in self.index.graph.nodes:
            if node.name in self.weights or self._picked_once(node):
                continue
            source = self._picked_from(node) or node
            shape = f" -> {_shape(node.value)}" if node.value else ""
            mark = f" <{marks[node.name]}>" if node.name in marks else ""
            lines.append(f"{node.name} = {self._call(source)}{shape}{mark}")
        return [*lines, f"return {', '.join(self.index.graph.outputs)}"]

    def shown(self, names: set[str]) -> list[str]:
        """Those of these nodes that have a line, in order."""
        nodes = [
            self.index.nodes[name] for name in sorted(names - self.weights, key=self.index.order.__getitem__)
        ]
        return [node.name for node in nodes if not self._picked_once(node)]

    def region(self, names: list[str]) -> Region:
        """Raises ValueError, in words for the model, when these nodes form no region."""
        chosen = {name for item in names for name in self._expanded(item)}
        hidden = [self._picked_from(self.index.nodes[name]) for name in chosen & self.index.nodes.keys()]
        chosen |= {node.name for node in hidden if node}
        cut = self.index.enclose(chosen)
        if conflict(self.index, [cut]) is not None:
            raise ValueError("the graph reads the old value of a state after it needs this region's results")
        return cut.region

    def _expanded(self, item: str) -> list[str]:
        first, dots, last = (part.strip() for part in item.partition(".."))
        if not dots:
            return [first]
        if not {first, last} <= self.index.nodes.keys():
            return [first, last]
        found, stack = {last}, [last]
        while stack:
            for name in self.index.nodes[stack.pop()].operands:
                if self.index.order[name] >= self.index.order[first] and name not in found | self.weights:
                    found.add(name)
                    stack.append(name)
        return [first, *found]

    def _picked_once(self, node: Node) -> bool:
        user = self.index.only_user(node)
        return node.value is None and user is not None and user.op == GETITEM and user.args["index"] == 0

    def _picked_from(self, node: Node) -> Node | None:
        source = self.index.operand(node, "input") if node.op == GETITEM else None
        return source if source and self._picked_once(source) else None

    def _call(self, node: Node) -> str:
        if node.op in (INPUT, CONSTANT):
            return node.op
        name = node.op.split(".")[1] if "." in node.op else node.op
        if name == "_native_batch_norm_legit_no_training":
            return f"eval_batch_norm({self._spelled(node.args['input'])})"
        arguments = [
            self._spelled(value)
            if isinstance(value, dict) and "ref" in value
            else f"{key}={self._spelled(value)}"
            for key, value in node.args.items()
            if not _is_default(name, key, value)
        ]
        return f"{name}({', '.join(arguments)})"

    def _spelled(self, value: Any) -> str:
        if isinstance(value, list):
            return f"[{','.join(map(self._spelled, value))}]"
        if not isinstance(value, dict):
            return str(value)
        ((kind, text),) = value.items()
        spec = self.index.nodes[text].value if kind == "ref" and text in self.weights else None
        return f"w{self._spelled(list(spec.shape))}" if spec else str(text)


def _is_default(op: str, key: str, value: Any) -> bool:
    neutral = 1 if (op, key) == ("convolution", "stride") else _NEUTRAL.get(key)
    items = value if isinstance(value, list) and value else [value]
    return value is False or all(item == neutral for item in items) or value is None


def _shape(spec: TensorSpec) -> str:
    dense, step = True, 1
    for size, stride in zip(reversed(spec.shape), reversed(spec.stride), strict=True):
        dense, step = dense and (size == 1 or stride == step), step * size
    strides = "" if dense else f"/stride{list(spec.stride)}"
    return f"{spec.dtype.replace('float', 'f')}{list(spec.shape)}{strides}".replace(" ", "")
