"""Triton functions that compute single elements of a tensor, through views, joins and short norms.

Rotary embedding in any of its forms is such a computation, so no rule needs to know them.
"""

import itertools
import re
from collections.abc import Mapping
from dataclasses import dataclass, field

from kernelopt.agents.playbook.emit.coordinates import (
    Coordinate,
    Element,
    behind,
    broadcast,
    offset,
    rearranges,
    spliced,
)
from kernelopt.agents.playbook.emit.expressions import expression
from kernelopt.agents.playbook.emit.pointwise import Functions
from kernelopt.agents.playbook.emit.proposal import FLOATS, power_of_two, spec_of
from kernelopt.ir.aten import GETITEM, GraphIndex, Node
from kernelopt.ir.ops import name_of

# The argument that holds each one's value.
_FILLS = {"scalar_tensor": "s", "full": "fill_value"}
_COMPARISONS = ("eq", "ne", "lt", "le", "gt", "ge")
_NORM = "aten._fused_rms_norm.default"
_LONGEST_NORM = 512


def padded(size: int) -> int:
    """The width of a tile that tensor cores can take."""
    return max(16, power_of_two(size))


def _columns(size: int) -> str:
    return f"tl.arange(0, {padded(size)})[None, :]"


def lanes(size: int) -> Coordinate:
    """A tile's columns. Those past `size` repeat the first, so that no load needs a mask."""
    return Coordinate.of(_columns(size) if size == padded(size) else f"({_columns(size)} % {size})", size)


def is_constant(node: Node) -> bool:
    counts = node.op == "aten.arange.default" and spec_of(node).dtype.startswith("int")
    return (counts or name_of(node.op) in _FILLS) and not node.operands


def sole_index(index: GraphIndex, node: Node) -> tuple[int, Node] | None:
    """The dimension and the tensor, for an op that reads or writes at one position held in a tensor."""
    if name_of(node.op) in ("index", "index_put"):
        given = [(dim, each) for dim, each in enumerate(node.args["indices"]) if each]
    elif name_of(node.op) in ("index_select", "index_copy"):
        given = [(node.args["dim"] % max(1, len(spec_of(node).shape)), node.args["index"])]
    else:
        return None
    dim, position = given[0][0], index.nodes[given[0][1]["ref"]]
    spec = spec_of(position)
    sole = len(given) == spec.numel == 1 and spec.dtype in ("int32", "int64") and spec.device == "cuda"
    return (dim, position) if sole and spec_of(node).shape else None


def is_norm(node: Node) -> bool:
    return node.op in ("aten.mean.dim", _NORM)


def is_computable(index: GraphIndex, node: Node) -> bool:
    """Integers are only moved and compared, since the arithmetic is in float32."""
    specs = [index.nodes[name].value for name in node.operands]
    if node.op == GETITEM:
        source = index.nodes[node.operands[0]]
        picks = rearranges(index, node) or (source.op == _NORM and node.args["index"] == 0)
        return picks and is_computable(index, source)
    known = [spec for spec in (*specs, node.value) if spec]
    kind, dtypes = name_of(node.op), {spec.dtype for spec in known}
    # A partial rotary embedding that covers the whole head joins an empty slice to it, which is never read.
    may_be_empty = kind in ("cat", "slice") and all(len(spec.shape) > 1 for spec in known)
    if not all((spec.numel or may_be_empty) and spec.device == "cuda" for spec in known) or None in specs:
        return False
    if not dtypes <= {*FLOATS, "bool", "int32", "int64"}:
        return False
    if rearranges(index, node) or is_constant(node):
        return True
    if kind in ("index", "index_select"):
        return sole_index(index, node) is not None
    if not (dtypes <= {*FLOATS, "bool"} or kind in _COMPARISONS):
        return False
    if is_norm(node):
        shape = known[0].shape
        last = node.args.get("dim") in ([-1], [len(shape) - 1]) and node.args["keepdim"]
        return (
            bool(last or len(node.args.get("normalized_shape", ())) == 1) and 1 < shape[-1] <= _LONGEST_NORM
        )
    if kind == "constant_pad_nd":
        return len(node.args["pad"]) == 2 and node.args["pad"][0] == 0 <= node.args["pad"][1]
    if kind == "_to_copy":
        return spec_of(node).dtype in FLOATS
    return kind in ("cat", "stack") or bool(node.value and expression(node, str))


@dataclass
class Elements(Functions):
    """Values are rounded wherever the original stores a tensor, so a cache gets eager's own values."""

    # For some nodes, the variable or the node that stands in their place.
    given: Mapping[str, str | Node] = field(default_factory=dict)
    unrounded: frozenset[str] = frozenset()
    # The calls that read the indices which the functions find in their argument `at`, from `at[1]` on.
    indices: list[str] = field(default_factory=list)
    # It is added to the address of each load, to give all one shape.
    spread: str = ""
    _loads_end: int = 0

    def begin(self, signature: str) -> None:
        super().begin(signature)
        self._loads_end = len(self.lines)

    def source(self) -> str:
        return f"from kernelopt.tools.kernels.gemm.few_rows import inverse_root\n{super().source()}"

    def _load(self, node: Node, element: Element) -> str:
        """It goes ahead of all arithmetic: behind a norm's barrier, it would wait for memory again."""
        spec = spec_of(node)
        cast = "" if "int" in spec.dtype else ".to(tl.float32)"
        name = self.let(
            f"tl.load({self.operand(node)} + ({offset(element, spec.stride)}){self.spread}){cast}"
        )
        self.lines.insert(self._loads_end, self.lines.pop())
        self._loads_end += 1
        return name

    def position(self, node: Node, size: int, wraps: bool) -> Coordinate:
        call = f"checked_index({self.operand(node)}, {size}, {wraps})"
        self.indices += [call] * (call not in self.indices)
        return Coordinate.of(f"at[{1 + self.indices.index(call)}]", size)

    def element(self, node: Node, element: Element) -> str:
        """A variable that holds it in float32, or as the integer that it is."""
        key = f"{node.name}[{', '.join(map(str, element))}]"
        if key not in self.known:
            self.known[key] = self._computed(node, broadcast(element, spec_of(node).shape))
        return self.known[key]

    def _computed(self, node: Node, element: Element) -> str:
        index, spec, kind = self.index, spec_of(node), name_of(node.op)
        if other := self.given.get(node.name):
            return other if isinstance(other, str) else self.element(other, element)
        if not any(each is node for each in self.inside):
            return self._load(node, element)
        if rearranges(index, node):
            return self.element(*behind(index, node, element))
        if picked := sole_index(index, node):
            table, (dim, position) = index.nodes[node.args["self"]["ref"]], picked
            row = self.position(position, spec_of(table).shape[dim], kind == "index")
            dropped = len(spec.shape) - len(spec_of(table).shape) + 1
            return self.element(table, spliced(element, dim, row, dropped=dropped))
        if kind in ("cat", "stack", "constant_pad_nd"):
            value = self._joined(node, element)
        elif kind == "arange":
            value = self.let(str(element[0]))
        else:
            value = self._arithmetic(node, element)
        narrow = spec.dtype in ("float16", "bfloat16") and node.name not in self.unrounded
        return self.let(f"{value}.to(tl.{spec.dtype}).to(tl.float32)") if narrow else value

    def _arithmetic(self, node: Node, element: Element) -> str:
        nodes, kind = self.index.nodes, name_of(node.op)

        def operand(name: str) -> str:
            return self.element(nodes[name], broadcast(element, spec_of(nodes[name]).shape))

        if kind in _FILLS:
            return self.let(_number(node.args[_FILLS[kind]]))
        if kind == "_to_copy":
            return operand(node.operands[0])
        if kind == "rsqrt":
            return self.let(f"inverse_root({operand(node.operands[0])})")
        if kind == "mean":
            return self._mean(nodes[node.operands[0]], element, "{0}")
        if node.op != GETITEM:
            return self.let(str(expression(node, operand)))
        norm = nodes[node.operands[0]]
        # Without an eps, torch takes that of float32, in which it sums.
        eps = 2.0**-23 if norm.args["eps"] is None else norm.args["eps"]
        mean = self._mean(nodes[norm.operands[0]], element, "{0} * {0}")
        return self.let(" * ".join([f"inverse_root({mean} + {eps})", *map(operand, norm.operands)]))

    def _mean(self, node: Node, element: Element, form: str) -> str:
        if any(re.search(r"arange|\bn\b", str(each)) for each in element[:-1]):
            raise ValueError(f"a norm of {node.name} would run across a tile's columns")
        size = spec_of(node).shape[-1]
        summand = form.format(self.element(node, (*element[:-1], lanes(size))))
        summand = f"tl.where({_columns(size)} < {size}, {summand}, 0.0)"
        if summand not in self.known:
            self.known[summand] = self.let(f"tl.sum({summand}, 1, keep_dims=True) / {size}")
        return self.known[summand]

    def _joined(self, node: Node, element: Element) -> str:
        """Every piece is read at an element that it has, and the right one is chosen afterwards."""
        pieces = [self.index.nodes[each["ref"]] for each in node.args.get("tensors") or [node.args["self"]]]
        dim, stacks = node.args.get("dim", -1) % len(element), name_of(node.op) == "stack"
        at, sizes = element[dim], [1 if stacks else spec_of(piece).shape[dim] for piece in pieces]
        ends = list(itertools.accumulate(sizes))
        value = self.let(_number(node.args["value"])) if at.last >= ends[-1] else None
        for piece, size, end in reversed(list(zip(pieces, sizes, ends, strict=True))):
            if size and at.start < end and at.last >= end - size:
                inner = [] if stacks else [divmod(at + -end % size, size)[1]]
                own = self.element(piece, spliced(element, dim, *inner))
                value = self.let(f"tl.where({at} < {end}, {own}, {value})") if value else own
        return str(value)


def _number(value: float | dict[str, str]) -> str:
    return f'float("{value["float"]}")' if isinstance(value, dict) else repr(float(value))
