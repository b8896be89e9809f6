"""The products of a step of generation, with their norms, gates and residuals, and the choice of a token."""

from kernelopt.agents.playbook.emit.proposal import as_tuple, spec_of
from kernelopt.agents.playbook.emit.rows import RowFunctions
from kernelopt.agents.playbook.match.few_rows import LAUNCH, MOST_ROWS, Factor, Launch, root_of
from kernelopt.agents.playbook.match.pattern import Op, Sized, Tensor
from kernelopt.agents.playbook.match.terms import ANY, gpu_activation
from kernelopt.agents.playbook.rule import Match, Offer, Offers, Rule
from kernelopt.agents.playbook.tiles.few_rows import Sizes, few_rows_tiles, with_launches
from kernelopt.ir.aten import INPUT, GraphIndex, Node, element_bytes
from kernelopt.ir.ops import is_view, kind_of

FAMILY = "few-rows"
APPROACH = (
    "Read the weights once for a few rows, in one launch with the norm before and the gate or residual after"
)

_TILE = "Outs, operands, row, column, first, second, x"


def _width(factor: Factor) -> int:
    return spec_of(factor.node).shape[-1]


def _weight(match: Match, factor: Factor) -> str:
    start = (factor.half or 0) * _width(factor)
    return f"{match.name(factor.product.b)}" + f"[:, {start}:{start + _width(factor)}]" * (
        factor.half is not None
    )


def _is_weight_input(index: GraphIndex, node: Node) -> bool:
    if is_view(node.op):
        return _is_weight_input(index, index.nodes[node.operands[0]])
    return node.op == INPUT and bool(node.value and node.value.weight)


def _is_stored(index: GraphIndex, node: Node) -> bool:
    """Only then can no earlier launch be writing it. The patch also serves tensors that just look like it."""
    return all(_is_weight_input(index, each) for each in index.graph.nodes if each.value == node.value)


def _functions(match: Match, launch: Launch) -> RowFunctions:
    functions = RowFunctions(match.nodes, match.index)
    if launch.normed:
        early = [node for node in functions.read(launch.before) if _is_stored(match.index, node)]
        functions.write_norm(launch.x, launch.kept, early)
    for at, result in enumerate(launch.results):
        functions.begin(f"row_result_{at}({_TILE})")
        # These loads are in flight while one row is multiplied.
        for node in functions.read(node for node in result.nodes if kind_of(node.op) != "matmul"):
            functions.of(node)
        for factor, tile in zip(result.factors, ("first", "second"), strict=False):
            value = f"multiplied({tile}, x)"
            if bias := factor.product.bias:
                start = f"{functions.operand(bias)} + {(factor.half or 0) * _width(factor)}"
                value = f"tl.load({start} + column, column < {_width(factor)}, 0).to(tl.float32) + {value}"
            functions.known[factor.node.name] = functions.let(value)
        functions.keep(f"Outs[{at}]", result.end, f"(row < {spec_of(match.a).shape[0]})")
    functions.begin(f"row_results(which, {_TILE})")
    for at in range(len(launch.results)):
        functions.line(f"if which == {at}: row_result_{at}({_TILE})")
    return functions


def _products(match: Match) -> Offers:
    launch: Launch = match.launch
    (rows, depth), weight = spec_of(match.a).shape, spec_of(match.b)
    firsts, ups = [each.factors[0] for each in launch.results], launch.results[0].factors[1:]
    widths = [_width(each) for each in firsts]
    sizes = Sizes(rows, depth, widths, element_bytes(weight.dtype), bool(ups), weight.stride[0] != 1)
    stored = all(_is_stored(match.index, each.product.b) for each in (*firsts, *ups))
    configs = with_launches(
        few_rows_tiles(sizes, match.machine), stored and match.machine.has_dependent_launch
    )
    if not configs:
        return
    functions, ends = _functions(match, launch), [each.end for each in launch.results]
    x = f"Norm(row_norm, {as_tuple(map(match.name, launch.kept))})" if launch.normed else match.name(launch.x)
    weights = as_tuple(_weight(match, each) for each in firsts)
    up, outs = _weight(match, ups[0]) if ups else None, as_tuple(map(match.name, ends))
    lines = [
        f"{match.name(node)} = x0.new_empty({spec_of(node).shape}, dtype=torch.{spec_of(node).dtype})"
        for node in (*launch.kept, *ends)
    ]
    lines += [
        f"few_rows({x}, {weights}, {up}, row_results, {functions.arguments(match)}, {outs}, CONFIG)",
        f"return {', '.join(match.cut.region.results)}",
    ]
    description = f"Multiply {rows}×{depth} by {', '.join(f'{depth}×{width}' for width in widths)}"
    description += " after its norm" * launch.normed + ", with a gate" * bool(ups)
    yield Offer(description, "\n".join(lines), ["few_rows"], functions.source(), configs)


_LOGITS = Tensor(gpu_activation(), lambda spec: spec.shape and spec.numel <= MOST_ROWS * spec.shape[-1])
_CHOICE = Sized(Op("argmax", self=_LOGITS["x"])["choice"])


def _follows_a_product(match: Match) -> bool:
    spec, axis = spec_of(match.x), match.choice.args["dim"]
    along = spec.numel == spec.shape[-1] if axis is None else axis in (-1, len(spec.shape) - 1)
    return along and not match.is_free(root_of(match.index, match.x))


def _choice(match: Match) -> Offers:
    yield Offer(
        f"Find the largest of {spec_of(match.x).shape[-1]} values in each row",
        f"return row_argmax(x0, CONFIG).view({spec_of(match.end).shape})",
        ["row_argmax"],
        'LAYOUT = "contiguous"',
        with_launches([{"block": 2048}, {"block": 8192}], match.machine.has_dependent_launch),
    )


_SCALARS = Tensor(gpu_activation(), lambda spec: spec.shape[1:] == (1, 1) and spec.numel <= MOST_ROWS)
_ANGLES = Sized(Op("bmm", self=ANY["column"], mat2=_SCALARS["scalar"]))


def _angles(match: Match) -> Offers:
    """A rotary table's frequencies times each row's position. Inductor then fuses it with the cosine."""
    forward = f"return {match.name(match.column)} * {match.name(match.scalar)}"
    yield Offer(f"Scale {spec_of(match.column).shape[1]} values by one number in each row", forward)


RULES = [
    Rule(FAMILY, APPROACH, LAUNCH, _products, only="replacing"),
    Rule(FAMILY, APPROACH, _CHOICE, _choice, _follows_a_product),
    Rule(FAMILY, APPROACH, _ANGLES, _angles),
]
