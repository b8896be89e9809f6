"""Softmax and norms that read their input once, with the pointwise nodes before and after them."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace

from kernelopt.agents.playbook.emit.pointwise import Functions, Grid, Part, split_grid
from kernelopt.agents.playbook.emit.proposal import Config, as_tuple, power_of_two, spec_of
from kernelopt.agents.playbook.match.pattern import Maybe, Op, Step, Tensor
from kernelopt.agents.playbook.match.pointwise import consumers, is_pointwise, is_private, producers
from kernelopt.agents.playbook.match.terms import ANY, gives, gpu_activation
from kernelopt.agents.playbook.rule import Match, Offer, Offers, Rule
from kernelopt.ir.ops import name_of

FAMILY = "norms"
APPROACH = "Take a row's statistic and normalize it while the row is still in registers or in L2"

# Below this the input stays in L2 anyway, and Inductor's fusion with its neighbours is worth more.
MIN_ELEMENTS = 1 << 21
# Inductor itself keeps contiguous rows up to this length in registers.
INDUCTOR_LENGTH = 1024
RESIDENT_LENGTH = 16384
# For longer rows: the length of a piece, warps, registers and lag. Rows of several MB overflow L2.
STREAMED = ((8192, 8, 80, 32), (8192, 8, 128, 8))
STREAMED_LENGTH = 1 << 20
LONGEST = ((8192, 8, 128, 8), (4096, 8, 0, 0))
MAX_LENGTH = 1 << 23

_SOFTMAX = {
    "aten._softmax.default": "tl.exp({x} - first) * (1.0 / second)",
    "aten._log_softmax.default": "{x} - first - tl.log(second)",
}
_LAYER, _GROUP = "aten.native_layer_norm.default", "aten.native_group_norm.default"
_INSTANCE, _RMS = "aten._native_batch_norm_legit.no_stats", "aten._fused_rms_norm.default"


@dataclass(frozen=True)
class _Norm:
    """`term` makes what is summarized from `{x}`. `finish` writes the node's value from `first` and
    `second`."""

    grid: Grid
    kind: str
    finish: Callable[[Functions], str]
    term: str = "{x}"


def _layer(match: Match) -> _Norm:
    node, source = match.norm, match.x
    spec = spec_of(source)
    rank = len(spec.shape)
    if node.op == _GROUP:
        width = spec.shape[1] // node.args["group"]
        rest = [Part(dim - rank, spec.shape[dim]) for dim in range(2, rank)]
        row = [Part(-rank, spec.shape[0]), Part(1 - rank, node.args["group"], width)]
        grid = Grid({"row": row, "column": [Part(1 - rank, width), *rest]})
    elif node.op == _INSTANCE:
        grid = split_grid(spec, [0, *range(2, rank)])
    else:
        grid = split_grid(spec, list(range(-len(node.args["normalized_shape"]), 0)))
    eps = 2.0**-23 if node.args["eps"] is None else node.args["eps"]

    def finish(functions: Functions) -> str:
        x = functions.value(source, grid)
        centred, squares = (x, "first") if node.op == _RMS else (f"({x} - first)", "second")
        text = f"{centred} * (1.0 / tl.sqrt_rn({squares} / {float(grid.size('column'))} + {eps}))"
        for tensor, sign in ((match.weight, "*"), (match.bias, "+")):
            if tensor:
                own, ones = spec_of(tensor), (1,) * (rank - 2 if node.op in (_GROUP, _INSTANCE) else 0)
                aligned = own.model_copy(update={"shape": own.shape + ones, "stride": own.stride + ones})
                text += f" {sign} {functions.load(tensor, grid, aligned)}"
        return text

    return _Norm(grid, "sum", finish, "{x} * {x}") if node.op == _RMS else _Norm(grid, "moments", finish)


def _norm(match: Match) -> _Norm:
    node, source = match.norm, match.x
    if node.op in (_LAYER, _GROUP, _INSTANCE, _RMS):
        return _layer(match)
    if form := _SOFTMAX.get(node.op):
        grid = split_grid(spec_of(source), [node.args["dim"]])
        return _Norm(grid, "softmax", lambda functions: form.format(x=functions.value(source, grid)))
    grid = split_grid(spec_of(source), node.args["dim"])
    term, total = {1: ("tl.abs({x})", "first"), 2: ("{x} * {x}", "tl.sqrt_rn(first)")}.get(
        node.args.get("ord", 0),
        ("{x}", f"first / {float(grid.size('column'))}" if "mean" in node.op else "first"),
    )
    return _Norm(grid, "sum", lambda functions: total, term)


def _configs(match: Match, norm: _Norm) -> list[Config]:
    rows, length = norm.grid.size("row"), norm.grid.size("column")
    runs = norm.grid.runs("column", spec_of(match.x))
    if not runs or length > MAX_LENGTH or rows >= 1 << 31:
        return []
    bc = power_of_two(length)
    if runs[0][1] != 1:
        tiles = [(max(32, 8192 // bc), 8), (max(32, 16384 // bc), 16)] if bc <= 512 else []
        return [{"BR": br, "BC": bc, "warps": max(warps, br * bc // 1024)} for br, warps in tiles]
    if length > RESIDENT_LENGTH:
        choices = STREAMED if length <= STREAMED_LENGTH else LONGEST
        return [dict(zip(("BC", "warps", "registers", "lag"), each, strict=True)) for each in choices]
    if length <= INDUCTOR_LENGTH and match.norm.op != _GROUP:
        return []
    br = max(1, 2048 // bc)
    return [{"BR": br, "BC": bc, "warps": min(32, br * bc // each)} for each in (512, 1024)]


_X = Tensor(gpu_activation(), lambda spec: spec.shape and spec.numel >= MIN_ELEMENTS)["x"]
_AFFINE = {"weight": Maybe(ANY)["weight"], "bias": Maybe(ANY)["bias"]}
# Without an eps, RMS norm takes its dtype's.
_LAYERS = Op(_LAYER, _GROUP, _INSTANCE, _RMS, input=_X, training=True, **_AFFINE).when(
    lambda match: match.value.args["eps"] is not None or spec_of(match.x).dtype == "float32"
)
_SUMS = Op("sum.dim_IntList", "mean.dim", "linalg_vector_norm", self=_X, dim=bool, keepdim=True, ord=(1, 2))
_NORM = (_LAYERS | Op(*_SOFTMAX, self=_X) | _SUMS)["norm"].when(gives(gpu_activation()))


def _pays(match: Match) -> bool:
    # The cross-entropy rule does without the log-probabilities altogether.
    loss = any(user.op == "aten.nll_loss_forward.default" for user in match.index.users(match.norm))
    return not loss and bool(_configs(match, _norm(match)))


def _with_the_residual(match: Match) -> Match | None:
    """A sum that the next layer reads too is a second result. Float32's matmul would end with it instead."""
    x, spec = match.x, spec_of(match.x)
    shared = not is_private(match.index, x.name, {node.name for node in match.nodes})
    if not (shared and name_of(x.op) == "add" and match.is_free(x) and is_pointwise(match.index, x)):
        return None
    if any(spec_of(match.index.nodes[name]).stride[-1:] != (1,) for name in x.operands):
        return None
    found = replace(match.holding([x], x), results=(x,))
    with suppress(ValueError):
        return found if spec.dtype != "float32" and found.cut else None
    return None


_RESIDUAL = Step(_with_the_residual)["residual"] >> producers("weight", "bias", after_products=True)
PATTERN = _NORM.when(_pays) >> consumers("x")["normed"] >> (_RESIDUAL | producers("weight", "bias"))


def write(match: Match) -> Offers:
    norm, functions = _norm(match), Functions(match.nodes, match.index)
    functions.begin("row_value(operands, row, column, EVICT: tl.constexpr)")
    term, held = norm.term.format(x=functions.value(match.x, norm.grid)), functions.known
    functions.line(f"return {term}, {as_tuple(held.values())}")
    functions.begin("row_result(Out, operands, row, column, held, first, second, EVICT: tl.constexpr)")
    functions.known = {name: f"held[{at}]" for at, name in enumerate(held)}
    functions.known[match.normed.name] = functions.let(norm.finish(functions))
    functions.store(functions.value(match.end, norm.grid), spec_of(match.end), norm.grid)
    if kept := match.residual:
        functions.store(functions.value(kept, norm.grid), spec_of(kept), norm.grid, functions.operand(kept))
    forward = functions.launch(match, "normalize", norm.kind, norm.grid.size("row"), norm.grid.size("column"))
    name = name_of(match.norm.op).replace("native_", "").strip("_").replace("_", " ")
    description = (
        f"Normalize by {name} over rows of {norm.grid.size('column')}"
        + ", and keep its residual" * bool(kept)
    )
    yield Offer(description, forward, ["norms"], functions.source(), _configs(match, norm))


RULES = [Rule(FAMILY, APPROACH, PATTERN, write)]
