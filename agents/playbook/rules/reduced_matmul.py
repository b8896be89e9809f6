"""Sums, means and average pooling of a product, or a choice of its rows, taken of an operand instead."""

from kernelopt.agents.playbook.emit.proposal import function, spec_of
from kernelopt.agents.playbook.match.fewer_rows import PICKED, SUMMED, row_operands, rows_in
from kernelopt.agents.playbook.match.linear_maps import LINEAR_MAP, folding
from kernelopt.agents.playbook.match.pattern import Many, Op
from kernelopt.agents.playbook.match.products import product
from kernelopt.agents.playbook.match.terms import SUM, gives, read_by, reduced_axes
from kernelopt.agents.playbook.rule import ANY_SIZE, FIXED, Match, Offer, Offers, Rule
from kernelopt.agents.playbook.tiles.gemm import matmul_configs
from kernelopt.ir.aten import Node
from kernelopt.ir.ops import kind_of, name_of

FAMILY = "reduced-matmul"
APPROACH = "Move a sum, a mean, average pooling or a choice of rows in front of the matmul that it follows"


def _keeps_columns(match: Match) -> bool:
    return spec_of(match.end).shape[-1] == spec_of(match.product).shape[-1]


def _over_columns(match: Match) -> bool:
    return len(read_by(match, match.end).shape) - 1 in reduced_axes(match, match.end)


def _from_the_end(match: Match) -> list[int]:
    return [dim - len(spec_of(match.product).shape) for dim in reduced_axes(match, match.end)]


_AVERAGE = Op(
    "avg_pool2d",
    kernel_size=lambda window: len(window) == 2 and window[0] == 1 < window[1],
    padding=lambda sizes: not any(sizes),
    ceil_mode=False,
    divisor_override=None,
).where(lambda node: node.args["stride"] in ([], node.args["kernel_size"]))
_POOLED = LINEAR_MAP >> Many(Op("unsqueeze").when(_keeps_columns)) >> _AVERAGE
_PRODUCT = product().when(gives(lambda spec: spec.dtype == "float32" and spec.numel and not spec.weight))


def _summed(match: Match) -> Offers:
    shape, name = read_by(match, match.end).shape, name_of(match.end.op)
    keepdim = bool(match.end.args.get("keepdim"))
    columns = f"{match.name(match.b)}, *folded({match.weights}), {shape[-1] if name == 'mean' else 1}"
    yield Offer(
        f"Take the {name} of a linear layer's weights instead of its outputs",
        f"rows = (row_products(x0, sums, signs) + bias).view({(-1, *shape[1:-1], 1)})\n"
        f"return rows.{name}({reduced_axes(match, match.end)}, keepdim={keepdim})",
        kernels=["algebra"],
        head=folding(match),
        prepared={"sums, signs, bias": f"summed_columns({columns})"},
        guard=FIXED if match.view else ANY_SIZE,
    )


def _pooled(match: Match) -> Offers:
    x, shape, window = spec_of(match.a), spec_of(match.end).shape, match.end.args["kernel_size"][1]
    tiles = (
        matmul_configs(1, x.shape[0], shape[-1], x.shape[1], True, match.machine)
        if x.device == "cuda"
        else []
    )
    call = (
        "matmul(x0[None], weight.T[None], CONFIG, halves, bias)" if tiles else "torch.addmm(bias, x0, weight)"
    )
    prepared = {
        "weight, bias": f"pooled_columns({match.name(match.b)}, *folded({match.weights}), {window})",
        "*halves": "halve(weight.T[None])" if tiles else None,
    }
    description = f"Average each {window} columns of a linear layer's weights instead of its outputs"
    yield Offer(
        description, f"return {call}.view({shape})", ["algebra", "matmul"], folding(match), tiles, prepared
    )


def _summed_operand(match: Match) -> Offers:
    """For operands that change from call to call, and for sums over the rows."""
    name, (dim,), a, b = name_of(match.end.op), _from_the_end(match), match.name(match.a), match.name(match.b)
    whole, other = (a, b) if dim == -1 else (f"{b}.mT", a)
    sums = f"{other}.{name}({dim}).unsqueeze(-2), shared_sign({other}, {dim}).unsqueeze(-2)"
    forward = f"return row_products({whole}, {sums})" + f".unsqueeze({dim})" * match.end.args["keepdim"]
    yield Offer(f"Take the {name} of an operand instead of the product", forward, ["algebra"], guard=ANY_SIZE)


def _on_fewer_rows(match: Match, fewer: str) -> list[str]:
    """The nodes `before`, on the rows that the source `fewer` makes of `{}`. Each tensor keeps its rank, so
    that the nodes' arguments hold."""

    def ranked(text: str, node: Node) -> str:
        shape = spec_of(node).shape
        return f"{match.name(node)} = {text}.reshape{(*[1] * (len(shape) - 2), -1, shape[-1])}"

    given = {
        each.name: each
        for node in match.before
        for each in row_operands(match, node)
        if not match.holds(each)
    }
    outer = spec_of(match.x).shape[:-1]
    lines = [
        ranked(fewer.format(f"{match.name(node)}.reshape{(*outer, -1)}"), node) for node in given.values()
    ]
    for node in reversed(match.before):
        is_view = name_of(node.op) == "view"
        lines += [ranked(match.cut.names[node.operands[0]], node)] if is_view else match.lines([node])
    return lines


def _fewer(match: Match, how: str, lines: list[str], head: str = "") -> Offer:
    layers = sum(kind_of(node.op) == "matmul" for node in match.before)
    rows = f"{rows_in(match.end.value)} of {rows_in(match.x.value)} rows"
    description = f"{how} {rows} before {layers} linear layer{'s' * (layers > 1)}"
    return Offer(description, "\n".join(lines), ["algebra"], f'{head}OUTPUT_LAYOUT = "contiguous"')


def _picked_rows(match: Match) -> Offers:
    x, *others = (match.cut.names[name] for name in match.end.operands)
    head = function(
        "picked", ", ".join([x, *others]), [*match.lines([match.end]), f"return {match.name(match.end)}"]
    )
    lines = _on_fewer_rows(match, f"picked({', '.join(['{}', *others])})")
    yield _fewer(match, "Pick", [*lines, f"return {x}.reshape({spec_of(match.end).shape})"], head)


def _summed_rows(match: Match) -> Offers:
    shape, axes, out = spec_of(match.x).shape, reduced_axes(match, match.end), spec_of(match.end)
    mask = (
        f"{match.name(match.mask)}[..., :1].float()" if match.mask else "x0.new_ones((), dtype=torch.float32)"
    )
    count = rows_in(match.x.value) // rows_in(out) if name_of(match.end.op) == "mean" else 1
    lines = [
        f"shares, size, rest = row_shares({mask}.expand{(*shape[:-1], 1)}, {axes})",
        *_on_fewer_rows(match, f"mean_rows({{}}, shares, {axes})"),
        f"rows = {match.name(match.x)}.flatten(0, -2)",
        "total = size * (rows[:-1] + torch.where(rest == 0, 0.0, rest * rows[-1]))",
        f"return (total / {count}).to(torch.{out.dtype}).reshape({out.shape})",
    ]
    yield _fewer(match, "Pool to", lines)


_ALONG_ONE_SIDE = SUM.when(lambda match: not match.bias and _from_the_end(match) in ([-1], [-2]))
RULES = [
    Rule(FAMILY, APPROACH, LINEAR_MAP >> SUM, _summed, _over_columns),
    Rule(FAMILY, APPROACH, _POOLED, _pooled),
    Rule(FAMILY, APPROACH, _PRODUCT >> _ALONG_ONE_SIDE, _summed_operand),
    Rule(FAMILY, APPROACH, PICKED, _picked_rows),
    Rule(FAMILY, APPROACH, SUMMED, _summed_rows),
]
