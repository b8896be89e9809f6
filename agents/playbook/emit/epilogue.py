"""The pointwise nodes that follow a node, written as one Triton function for a kernel to call on its tile.

The function is `name(x, operands, channel, channel_mask, offset, mask)`. `x` is a float32 tile and `operands`
a tuple of pointers. `channel` indexes per-channel operands and `offset` those shaped and laid out like the
result; each broadcasts against `x` and comes with its mask. For a gate, `x` is a pair of tiles.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

from kernelopt.agents.playbook.emit.expressions import BATCH_NORM
from kernelopt.agents.playbook.emit.pointwise import Functions, Grid
from kernelopt.agents.playbook.emit.proposal import as_tuple, function, spec_of
from kernelopt.agents.playbook.match.match import Match
from kernelopt.ir.aten import GETITEM, GraphIndex, Node, refs
from kernelopt.ir.ops import name_of

OperandKind = Literal["scalar", "channel", "sample", "full"]

_LOADS = {
    "scalar": "tl.load(operands[{}]).to(tl.float32)",
    "channel": "tl.load(operands[{}] + channel, channel_mask, 1.0).to(tl.float32)",
    "sample": "tl.load(operands[{}] + offset // {} * {} + channel, mask, 1.0).to(tl.float32)",
    "full": "tl.load(operands[{}] + offset, mask, 1.0).to(tl.float32)",
}


@dataclass(frozen=True)
class Operand:
    """A tensor that the epilogue reads: one value, one per channel (dense), a row of those for each sample,
    or one per element."""

    node: Node
    kind: OperandKind


@dataclass(frozen=True)
class Epilogue:
    """`nodes` may be empty. Nothing outside them reads `start` or any of them but `result`."""

    index: GraphIndex
    start: Node
    nodes: tuple[Node, ...] = ()
    operands: tuple[Operand, ...] = ()
    # A second tile that the kernel computes, as the up projection is to a gate.
    second: Node | None = None

    @property
    def result(self) -> Node:
        return self.nodes[-1] if self.nodes else self.start

    @property
    def label(self) -> str:
        """The operations in words, such as `batch norm, add, relu`."""
        ops = [node.op for node in self.nodes if node.op != GETITEM]
        return ", ".join("batch norm" if op == BATCH_NORM else name_of(op).strip("_") for op in ops)

    @property
    def is_sized(self) -> bool:
        """Whether its source holds sizes."""
        return any(each.kind == "sample" for each in self.operands)

    @property
    def is_affine(self) -> bool:
        """Whether an average of its input may move in front of it."""
        inside = {node.name for node in (self.start, *self.nodes)}
        return all(is_affine(node, inside.__contains__) for node in self.nodes)

    def arguments(self, match: Match) -> str:
        """The `operands` tuple as Python source, in the region's names: `(w1, x1,)`."""
        return as_tuple(match.name(each.node) for each in self.operands)

    def layouts(self, match: Match, given: str, result: str) -> str:
        """Source for a patch's layouts. What the epilogue reads element by element lies as the result
        does, and the other activations arrive as `given`."""
        wanted = {"full": result, "sample": "recorded"}
        own = {match.name(each.node): wanted.get(each.kind, given) for each in self.operands}
        names = [node.name for node in match.cut.region.inputs if not spec_of(node).weight]
        layouts = tuple(own.get(name, given) for name in names)
        return f"LAYOUT = {layouts!r}\nOUTPUT_LAYOUT = {result!r}"

    def probe(self, match: Match, peak: str) -> str:
        """Source for the nodes' result in torch, where every channel starts at the 0-d tensor `peak`.

        An average may move in front of affine nodes only while that is finite, so `prepare` returns it for
        the runtime to check.
        """
        rank, channels = len(spec_of(self.start).shape), spec_of(self.start).shape[1]
        steps = [f"{match.name(self.start)} = {peak}.repeat{(1, channels, *[1] * (rank - 2))}"]
        varying = (each.node for each in self.operands if not spec_of(each.node).weight)
        steps += [f"{match.name(node)} = torch.ones_like({peak})" for node in varying]
        steps += [*match.lines(self.nodes), f"return {match.name(self.result)}"]
        return function("probe", match.weights, steps)

    def source(self, name: str = "epilogue") -> str:
        """The function with its imports, to go in the tail given to `compose`."""
        writer = Functions(self.nodes, self.index)
        writer.begin(f"{name}(x, operands, channel, channel_mask, offset, mask)")
        writer.known = (
            {self.start.name: "x[0]", self.second.name: "x[1]"} if self.second else {self.start.name: "x"}
        )
        per_sample = math.prod(spec_of(self.start).shape[1:])
        for at, operand in enumerate(self.operands):
            spec = spec_of(operand.node)
            step = spec.stride[0] if spec.shape[:1] > (1,) else 0
            writer.known[operand.node.name] = writer.let(_LOADS[operand.kind].format(at, per_sample, step))
        values = [writer.value(node, Grid({})) for node in (self.start, *self.nodes)]
        writer.line(f"return {values[-1]}")
        return writer.source()


def is_affine(node: Node, varies: Callable[[str], object]) -> bool:
    """Whether the node is affine in those of its operands that vary."""
    varying = [key for key, value in node.args.items() if any(map(varies, refs(value)))]
    name = name_of(node.op)
    return (
        name in ("add", "sub", "rsub", "neg", GETITEM)
        or (name == "mul" and len(varying) == 1)
        or (name == "div" and varying == ["self"])
        or (node.op == BATCH_NORM and varying == ["input"])
    )
