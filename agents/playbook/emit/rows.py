"""Pointwise code on a few rows, with the casts, views and norms that lie around a decoder's products."""

from collections.abc import Iterable, Sequence

from kernelopt.agents.playbook.emit.pointwise import Functions, Grid
from kernelopt.agents.playbook.emit.proposal import spec_of
from kernelopt.ir.aten import GETITEM, Node, TensorSpec
from kernelopt.ir.ops import name_of

CAST = "aten._to_copy.default"
LAYER_NORM, RMS_NORM = "aten.native_layer_norm.default", "aten._fused_rms_norm.default"
SUMS = ("aten.mean.dim", "aten.sum.dim_IntList")
# While these keep every element, they keep their order too.
RESHAPES = ("view", "squeeze", "unsqueeze", "select", "slice", "clone")


def row_grid(spec: TensorSpec) -> Grid:
    rank = len(spec.shape)
    return Grid.of(spec.shape, row=range(rank - 1), column=range(rank)[-1:])


class RowFunctions(Functions):
    """Every tensor counts as a matrix of its last dimension's rows, whatever its other dimensions."""

    def of(self, node: Node | None) -> str:
        assert node
        return self.value(node, Grid({}))

    def load(self, node: Node, grid: Grid, spec: TensorSpec | None = None) -> str:
        return super().load(node, row_grid(spec or spec_of(node)), spec)

    def value(self, node: Node, grid: Grid) -> str:
        computes = node.name not in self.known and any(each is node for each in self.inside)
        if computes and (text := self._special(node, self.index.nodes[node.operands[0]])):
            self.known[node.name] = text
        return super().value(node, grid)

    def keep(self, pointer: str, node: Node, mask: str) -> None:
        """Stores the node's tile in a dense tensor."""
        width = spec_of(node).shape[-1]
        self.line(
            f"tl.store({pointer} + row * {width} + column, {self.of(node)}, {mask} & (column < {width}))"
        )

    def _special(self, node: Node, source: Node) -> str | None:
        if node.op == GETITEM or name_of(node.op) in RESHAPES:
            return self.of(source)
        if node.op == CAST:
            # What is widened was a narrow tensor, and a float32 result must show only such values.
            return self.let(f"{self.of(source)}.to(tl.{spec_of(source).dtype}).to(tl.float32)")
        if name_of(node.op) == "rsqrt":
            return self.let(f"inverse_root({self.of(source)})")
        if node.op in SUMS:
            count = float(spec_of(source).shape[-1]) if name_of(node.op) == "mean" else 1.0
            return self.let(f"{self._sum(source, '{}')} / {count}")
        return self._norm(node, source) if node.op in (LAYER_NORM, RMS_NORM) else None

    def _sum(self, source: Node, term: str) -> str:
        inside = f"column < {spec_of(source).shape[-1]}"
        return self.let(f"tl.sum(tl.where({inside}, {term.format(self.of(source))}, 0.0), 1, keep_dims=True)")

    def _norm(self, node: Node, source: Node) -> str:
        count, centred = float(spec_of(source).shape[-1]), "{0}"
        if node.op == LAYER_NORM:
            centred = f"({{0}} - {self._sum(source, '{}')} / {count})"
        squares = self._sum(source, f"{centred} * {centred}")
        # Without an eps, torch takes that of float32, in which it sums.
        eps = 2.0**-23 if node.args["eps"] is None else node.args["eps"]
        text = f"{centred.format(self.of(source))} * inverse_root({squares} / {count} + {eps})"
        for argument, sign in (("weight", "*"), ("bias", "+")):
            if tensor := self.index.operand(node, argument):
                text += f" {sign} {self.of(tensor)}"
        return self.let(text)

    def read(self, nodes: Iterable[Node]) -> list[Node]:
        """What these nodes take from outside."""
        inside = {node.name for node in self.inside}
        names = dict.fromkeys(name for node in nodes for name in node.operands if name not in inside)
        return [self.index.nodes[name] for name in names]

    def write_norm(self, end: Node, kept: Sequence[Node], early: Iterable[Node]) -> None:
        """A function of a whole row. It loads `early` before it waits, and stores the `kept` nodes."""
        self.begin("row_norm(operands, Kept, row, column, stores, PDL: tl.constexpr)")
        for node in early:
            self.of(node)
        self.line("follow(PDL)")
        self.of(end)
        for at, node in enumerate(kept):
            self.keep(f"Kept[{at}]", node, "stores")
        self.line(f"return {self.of(end)}")
