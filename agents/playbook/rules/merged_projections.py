"""Attention's query, key and value projections of one input, as one product."""

from collections.abc import Iterator

from kernelopt.agents.playbook.compose import compose
from kernelopt.agents.playbook.proposal import (
    configs_source,
    graph_patch,
    only_result,
    operand_of,
    parameters,
    spec_of,
)
from kernelopt.agents.playbook.tiles import FLASH_FEATURES, attention_configs, matmul_configs
from kernelopt.records.aten import GraphIndex, Node
from kernelopt.records.patch import Patch
from kernelopt.records.roles import Brief

FAMILY = "merged-projections"
APPROACH = "Join the weights of attention's three projections, so that one matmul reads their input once"

_KINDS = ("efficient_attention", "flash_attention", "cudnn_attention", "flash_attention_for_cpu")
_VIEW = "aten.view.default"
_REARRANGING = (_VIEW, "aten.transpose.int", "aten.permute.default")


def _projection(index: GraphIndex, node: Node) -> list[Node]:
    """A linear layer and the views that lead from it to the node, or nothing."""
    path = [node]
    while path[0].op in _REARRANGING:
        path.insert(0, operand_of(index, path[0], "self"))
    linear = path[0]
    if linear.op not in ("aten.addmm.default", "aten.mm.default") or not all(map(index.only_user, path)):
        return []
    weight, bias = spec_of(index.operand(linear, "mat2")), _bias(index, linear)
    plain = (linear.args.get("alpha", 1), linear.args.get("beta", 1)) == (1, 1)
    fixed = weight.weight and (not bias or (spec_of(bias).weight and spec_of(bias).shape == weight.shape[1:]))
    return path if plain and fixed and not spec_of(linear).weight else []


def _bias(index: GraphIndex, linear: Node) -> Node | None:
    return index.operand(linear, "self") if "mat1" in linear.args else None


def _patch(index: GraphIndex, node: Node, picked: Node, keep_vendor_calls: bool) -> Patch | None:
    paths = [_projection(index, operand_of(index, node, name)) for name in ("query", "key", "value")]
    linears = [path[0] for path in paths if path]
    rows = [operand_of(index, each, "mat1" if _bias(index, each) else "self") for each in linears]
    sources = {each.args["self"]["ref"] if each.op == _VIEW else each.name for each in rows}
    kinds = {(each.op, spec_of(each).shape) for each in linears}
    if len({each.name for each in linears}) != 3 or len(sources) != 1 or len(kinds) != 1:
        return None
    inside = [
        node,
        picked,
        *(each for each in rows if each.op == _VIEW),
        *(each for path in paths for each in path),
    ]
    cut = index.cut(each.name for each in inside)
    named, inner = cut.names, {each.name: each for each in cut.region.nodes}
    (m, k), n = spec_of(rows[0]).shape, spec_of(linears[0]).shape[1]
    weights = ", ".join(f"{named[operand_of(index, each, 'mat2').name]}.T" for each in linears)
    biases = ", ".join(named[bias.name] for each in linears if (bias := _bias(index, each)))
    mask = index.operand(node, "attn_bias") or index.operand(node, "attn_mask")
    kept = [named[mask.name]] if mask and spec_of(mask).weight else []
    x, heads = f"{named[sources.pop()]}.reshape({m}, {k})", ", ".join(named[path[-1].name] for path in paths)
    (batch, count, tokens, features), causal = spec_of(picked).shape, node.args["is_causal"]
    hidden, scale = named[mask.name] if mask else None, node.args["scale"] or features**-0.5
    own = spec_of(picked).device == "cuda" and spec_of(picked).dtype == "float32" and not keep_vendor_calls
    if own := own and features <= FLASH_FEATURES:
        flash = attention_configs(batch * count, tokens, features)[0]
        pairs = [{"matmul": each, "attention": flash} for each in matmul_configs(1, m, 3 * n, k, weight=True)]
        head, halves = configs_source(pairs), ", *halve(weight[None])"
        product = f'matmul({x}[None], weight[None], CONFIG["matmul"], halves, bias)[0]'
        attended = f'attention({heads}, CONFIG["attention"], {scale}, {hidden}, {causal})'
    else:
        head, halves, product = "", "", f"torch.addmm(bias, {x}, weight.T)"
        attended = f"F.scaled_dot_product_attention({heads}, {hidden}, is_causal={causal}, scale={scale})"
    views = "".join(
        f"    {inner[named[each.name]].line().partition('  #')[0]}\n" for path in paths for each in path[1:]
    )
    tail = f"""import torch
import torch.nn.functional as F
{head}

def prepare({parameters(cut, weights=True)}):
    weight = torch.cat([{weights}])
    bias = {f"torch.cat([{biases}])" if biases else "weight.new_zeros(len(weight))"}
    return {", ".join([*kept, "weight", "bias"])}{halves}


def forward({", ".join([parameters(cut, weights=False), *kept])}, weight, bias, *halves):
    {", ".join(named[each.name] for each in linears)} = {product}.chunk(3, 1)
{views}    return {attended}
"""
    description = f"Project {m} tokens to queries, keys and values in one matmul"
    return graph_patch(
        cut, compose("attention", tail=tail), FAMILY, description, [*linears, node] if own else []
    )


def propose(index: GraphIndex, brief: Brief) -> Iterator[Patch]:
    # The views' sizes are part of the region, which would keep the rules for any size from these layers.
    if brief.several_shapes:
        return
    for node in index.find(*(f"aten._scaled_dot_product_{kind}.default" for kind in _KINDS)):
        picked = only_result(index, node)
        if (
            picked
            and not node.args["dropout_p"]
            and (patch := _patch(index, node, picked, brief.keep_vendor_calls))
        ):
            yield patch
