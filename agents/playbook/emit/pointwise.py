"""The one writer of pointwise code: Triton functions of a tile's indices.

Each index is a set of a tensor's dimensions, and the sizes and strides are written into the source.
"""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from kernelopt.agents.playbook.emit.expressions import expression
from kernelopt.agents.playbook.emit.proposal import as_tuple, spec_of
from kernelopt.agents.playbook.match.match import Match
from kernelopt.ir.aten import GETITEM, GraphIndex, Node, TensorSpec

_IMPORTS = """import triton
import triton.language as tl
from kernelopt.tools.kernels.activations import at_least
"""


class Part(NamedTuple):
    """`size` steps along a dimension, counted from the end, each of `step` elements."""

    dim: int
    size: int
    step: int = 1


@dataclass(frozen=True)
class Grid:
    """Index variables, each running over some parts of a shape, the outermost first."""

    axes: Mapping[str, Sequence[Part]]

    @staticmethod
    def of(shape: Sequence[int], **dims: Iterable[int]) -> "Grid":
        return Grid(
            {name: [Part(dim - len(shape), shape[dim]) for dim in each] for name, each in dims.items()}
        )

    def size(self, axis: str) -> int:
        return math.prod(part.size for part in self.axes[axis])

    def runs(self, axis: str, spec: TensorSpec) -> list[tuple[int, int]]:
        """The sizes and strides of the tensor along an index, innermost first, merged where memory allows."""
        runs: list[tuple[int, int]] = []
        for dim, size, step in reversed(self.axes[axis]):
            stride = spec.stride[dim] * step if -dim <= len(spec.shape) and spec.shape[dim] > 1 else 0
            if runs and stride == runs[-1][0] * runs[-1][1]:
                runs[-1] = (runs[-1][0] * size, runs[-1][1])
            elif size > 1:
                runs.append((size, stride))
        return runs

    def access(self, pointer: str, spec: TensorSpec, every_axis: bool = False) -> tuple[str, str]:
        """The tensor's addresses and their mask, over the indices that it varies with, or over all."""
        reach = sum((size - 1) * stride for size, stride in zip(spec.shape, spec.stride, strict=True))
        terms, bounds = [pointer], []
        for axis in self.axes:
            inner, before = 1, len(terms)
            for size, stride in self.runs(axis, spec):
                at = axis if inner == 1 else f"{axis} // {inner}"
                inner *= size
                at = at if inner == self.size(axis) else f"{at} % {size}"
                at = f"({at}).to(tl.int64)" if reach >= 1 << 31 else f"({at})" if at != axis else at
                terms += [at if stride == 1 else f"{at} * {stride}"] if stride else []
            if every_axis and len(terms) == before:
                terms.append(axis)
            bounds += [f"({axis} < {self.size(axis)})"] if len(terms) > before else []
        return " + ".join(terms), " & ".join(bounds)


def split_grid(spec: TensorSpec, dims: list[int]) -> Grid:
    """`column` runs over `dims` and `row` over the others, each in the order of memory."""
    order = sorted(
        range(len(spec.shape)), key=lambda dim: -spec.stride[dim] if spec.stride[dim] else -math.inf
    )
    chosen = {dim % len(spec.shape) for dim in dims}
    return Grid.of(
        spec.shape,
        row=[dim for dim in order if dim not in chosen],
        column=[dim for dim in order if dim in chosen],
    )


def blank(spec: TensorSpec) -> str:
    """Source for a new tensor beside a patch's first input."""
    return f"torch.empty_strided({spec.shape}, {spec.stride}, dtype=torch.{spec.dtype}, device=x0.device)"


@dataclass
class Functions:
    """Writes the Triton functions of one patch. They share one tuple of operands."""

    # The nodes that the functions compute. They load any other.
    inside: Sequence[Node]
    index: GraphIndex
    operands: list[str] = field(default_factory=list)
    lines: list[str] = field(default_factory=list)
    known: dict[str, str] = field(default_factory=dict)
    count: int = 0
    policy: str = ""

    def begin(self, signature: str) -> None:
        self.lines += ["", "", "@triton.jit", f"def {signature}:"]
        self.known = {}
        self.policy = ", eviction_policy=EVICT" if "EVICT" in signature else ""

    def line(self, text: str) -> None:
        self.lines.append(f"    {text}")

    def let(self, text: str) -> str:
        self.count += 1
        self.line(f"t{self.count} = {text}")
        return f"t{self.count}"

    def operand(self, node: Node) -> str:
        """The pointer to a node that stays outside."""
        if node.name not in self.operands:
            self.operands.append(node.name)
        return f"operands[{self.operands.index(node.name)}]"

    def load(self, node: Node, grid: Grid, spec: TensorSpec | None = None) -> str:
        """Reads a node, as if it had `spec` where that is given."""
        spec = spec or spec_of(node)
        at, mask = grid.access(self.operand(node), spec)
        streamed = all(any(stride for _, stride in grid.runs(axis, spec)) for axis in grid.axes)
        rest = f", {mask}, 0{self.policy if streamed else ''}" if mask else ""
        return self.let(f"tl.load({at}{rest}).to(tl.float32)")

    def value(self, node: Node, grid: Grid) -> str:
        """A variable that holds the node's tile."""
        if node.op == GETITEM and node.operands[0] in self.known and node.name not in self.known:
            # An eval batch norm has further results, which are empty.
            return self.known[node.operands[0]]
        if node.name not in self.known:
            nodes, inside = self.index.nodes, any(each is node for each in self.inside)
            text = expression(node, lambda name: self.value(nodes[name], grid)) if inside else None
            self.known[node.name] = self.let(text) if text else self.load(node, grid)
        return self.known[node.name]

    def store(self, value: str, spec: TensorSpec, grid: Grid, pointer: str = "Out") -> None:
        at, mask = grid.access(pointer, spec, every_axis=True)
        self.line(f"tl.store({at}, {value}, {mask}{self.policy})")

    def arguments(self, match: Match) -> str:
        return as_tuple(match.cut.names[name] for name in self.operands)

    def launch(self, match: Match, launcher: str, *settings: object) -> str:
        """The body of a `forward` that hands its result, `row_value` and `row_result` to a launcher."""
        given = ", ".join([self.arguments(match), "row_value", "row_result", *map(repr, settings)])
        lines = [f"{match.name(node)} = {blank(spec_of(node))}" for node in (*match.results, match.end)]
        call = f"{launcher}({match.name(match.end)}, {given}, CONFIG)"
        return "\n".join([*lines, call, f"return {', '.join(match.cut.region.results)}"])

    def source(self) -> str:
        return _IMPORTS + "\n".join(self.lines) + "\n"
