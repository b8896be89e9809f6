"""Attention's query, key and value projections of one input, as one product."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from kernelopt.agents.playbook.emit.attention_calls import CAUSAL, Attending
from kernelopt.agents.playbook.emit.proposal import Config, function, spec_of
from kernelopt.agents.playbook.match.attention import MASK, fused_attention, written_attention
from kernelopt.agents.playbook.match.pattern import Group, Op, Sized, Through
from kernelopt.agents.playbook.match.products import linear
from kernelopt.agents.playbook.match.terms import ANY, VECTOR, VIEW
from kernelopt.agents.playbook.rule import Match, Offer, Offers, Rule
from kernelopt.agents.playbook.tiles.gemm import is_small, linear_tiles, matmul_configs
from kernelopt.ir.aten import Node
from kernelopt.ir.masks import FUSED, sources_of
from kernelopt.records.subject import Machine

FAMILY = "merged-projections"
APPROACH = "Join the weights of attention's three projections, so that one matmul reads their input once"

_ON_CPU = "aten._scaled_dot_product_flash_attention_for_cpu.default"
_ROWS = Op("view", self=ANY["x"]).shared() | ANY["x"]
_PROJECTION = Group(Through(VIEW, linear(_ROWS, bias=VECTOR))["views"])
PATTERN = Sized(fused_attention(MASK, _PROJECTION, (*FUSED, _ON_CPU)) | written_attention(_PROJECTION))


class _Way(NamedTuple):
    """Source for what `prepare` keeps of the joined `weight` and `bias`, and for its product with `x`."""

    kept: str
    product: str
    tiles: list[Config]


_VENDOR = _Way("bias, weight.T", "torch.addmm(prepared[0], x, prepared[1])", [])


def _own_way(dtype: str, m: int, n: int, k: int, machine: Machine) -> _Way:
    if dtype == "float32":
        product = 'matmul(x[None], prepared[0], CONFIG["product"], prepared[2:], prepared[1])[0]'
        tiles = matmul_configs(1, m, n, k, True, machine)
        return _Way("weight[None], bias, *halve(weight[None])", product, tiles) if tiles else _VENDOR
    if k % 8 or not is_small(m, n, k) or not (tiles := linear_tiles(m, n, k, machine)):
        return _VENDOR
    product = 'linear(x, prepared, CONFIG["product"])'
    return _Way("*prepare_linear(weight, bias),", product, tiles)


def _attending(match: Match) -> Attending:
    return Attending(match, match.queries.end, match.keys.end, match.values.end)


def guard(match: Match) -> bool:
    """Three layers of one kind read one input."""
    layers = match.queries, match.keys, match.values
    kinds = {(it.x.name, it.product.op, spec_of(it.product).shape, spec_of(it.end).shape) for it in layers}
    site = _attending(match)
    return (
        len({it.product.name for it in layers}) == 3 and len(kinds) == 1 and (site.fits or not site.softmax)
    )


def write(match: Match) -> Offers:
    site, result = _attending(match), spec_of(match.end)
    layers = match.queries, match.keys, match.values
    linears = [it.product for it in layers]
    (m, k), n = spec_of(layers[0].a).shape, spec_of(layers[0].b).shape[1]
    weights = ", ".join(f"{match.name(it.b)}.T" for it in layers)
    biases = match.names(*(it.bias for it in layers if it.bias))
    bias = f"torch.cat([{biases}])" if biases else "weight.new_zeros(len(weight))"

    def offer(way: _Way, attended: str, masking: Sequence[Node] = (), **fields: Any) -> Offer:
        joining = [f"weight = torch.cat([{weights}])", f"bias = {bias}", f"return {way.kept}"]
        lines = [
            f"x = {match.name(layers[0].x)}.reshape({m}, {k})",
            f"{match.names(*linears)} = {way.product}.chunk(3, 1)",
            *match.lines([*masking, *(view for it in layers for view in it.views)]),
            f"return {site.result(attended)}",
        ]
        head = f"import torch.nn.functional as F\n{site.layout}\n" + function(
            "joined_layers", match.weights, joining
        )
        description = f"Project {m} tokens to queries, keys and values in one matmul"
        fields["prepared"] = {"*prepared": f"joined_layers({match.weights})"}
        return Offer(description, "\n".join(lines), ["flash", "spans", "linear"], head, **fields)

    own = list(site.kernel_calls()) if result.device == "cuda" and site.fits else []
    for keywords, summary, flash in own:
        way = _own_way(result.dtype, m, 3 * n, k, match.machine)
        configs = [{"product": each, "attention": flash[0]} for each in way.tiles]
        configs = configs or [{"attention": each} for each in flash]
        call = f'attention({site.given}, CONFIG["attention"], {keywords})'
        yield offer(way, call, configs=configs, keeps=[] if way.tiles else linears, summary=summary)
    added = None if site.needs_no_mask else match.bias
    if not (site.softmax and added):
        options = (
            f"is_causal={site.band == CAUSAL if site.needs_no_mask else site.causal}, scale={site.scale}"
        )
        call = f"F.scaled_dot_product_attention({site.given}, {match.name(added)}, {options})"
        masking = list(filter(match.holds, sources_of(match.index, added))) if added else []
        kept = linears if site.softmax else [*linears, match.attention]
        yield offer(_VENDOR, call, masking, keeps=kept, fallback=bool(own) and result.dtype == "float32")


RULES = [Rule(FAMILY, APPROACH, PATTERN, write, guard)]
