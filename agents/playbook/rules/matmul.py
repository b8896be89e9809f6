"""Float32 matrix products on tensor cores, with the pointwise nodes or the triangle that follow them."""

from collections.abc import Iterator

from kernelopt.agents.playbook.compose import compose
from kernelopt.agents.playbook.epilogue import Epilogue, find_epilogue
from kernelopt.agents.playbook.proposal import (
    configs_source,
    graph_patch,
    is_gpu_activation,
    operand_of,
    parameters,
    spec_of,
)
from kernelopt.agents.playbook.tiles import matmul_configs
from kernelopt.records.aten import GraphIndex, Node
from kernelopt.records.patch import Patch
from kernelopt.records.roles import Brief

FAMILY = "matmul"
APPROACH = (
    "Multiply float16 high and low parts on tensor cores with float32's accuracy, and fuse the epilogue"
)

# Under this many multiplications a product costs little more than its launch.
MIN_WORK = 1 << 24
# A batch of matrices smaller than this is bound by memory, and cuBLAS is as fast.
MIN_SIDE = 64

_TRIANGLES = {"aten.triu.default": 1, "aten.tril.default": -1}


def _triangle(node: Node | None) -> int:
    """1 when the graph proves the node upper triangular, -1 when lower, and otherwise 0."""
    side = _TRIANGLES.get(node.op, 0) if node else 0
    return side if node and side and node.args["diagonal"] * side >= 0 else 0


def _epilogue(index: GraphIndex, node: Node, taken: set[str], through_views: bool) -> Epilogue:
    """A linear layer on several dimensions ends in a view, and its activation comes after that."""
    view = index.only_user(node)
    unflattens = (
        view and view.op == "aten.view.default" and spec_of(view).shape[-1:] == spec_of(node).shape[-1:]
    )
    if view and unflattens and through_views and (found := find_epilogue(index, view, -1, stop=taken)).nodes:
        return found
    return find_epilogue(index, node, -1, stop=taken)


def _patch(index: GraphIndex, node: Node, taken: set[str], through_views: bool) -> Patch | None:
    bias = index.operand(node, "self") if "mat1" in node.args else None
    a, b = operand_of(index, node, "mat1" if bias else "self"), operand_of(index, node, "mat2")
    (batch, m, n), k = (1, *spec_of(node).shape)[-3:], spec_of(a).shape[-1]
    plain_bias = not bias or (spec_of(bias).shape, spec_of(bias).stride) == ((n,), (1,))
    if not plain_bias or (node.args.get("alpha", 1), node.args.get("beta", 1)) != (1, 1):
        return None
    if batch * m * n * k < MIN_WORK or min(n, k) < 8 or max(m, n, k) < MIN_SIDE:
        return None
    user = index.only_user(node)
    if kept := _triangle(user) if user and user.args.get("diagonal") == 0 else 0:
        epilogue = Epilogue(user or node)
    else:
        epilogue = _epilogue(index, node, taken, through_views)
    # A triangular operand is part of the region, so the patch can't be matched where it is not one.
    triangular = [
        each for each in {a.name: a, b.name: b}.values() if _triangle(each) and index.only_user(each)
    ]
    taken.update(epilogue.names)
    cut = index.cut(each.name for each in (node, epilogue.start, *epilogue.nodes, *triangular))

    def matrix(operand: Node) -> str:
        text = cut.names[operand.name]
        if operand in triangular:
            source = cut.names[operand_of(index, operand, "self").name]
            text = f"{source}.{operand.op.split('.')[1]}({operand.args['diagonal']})"
        return text if len(spec_of(operand).shape) == 3 else f"{text}[None]"

    full = {cut.names[each.node.name] for each in epilogue.operands if each.kind == "full"}
    layouts = tuple(
        "contiguous" if each.name in full else "recorded"
        for each in cut.region.inputs
        if not spec_of(each).weight
    )
    weight, weights = spec_of(b).weight, parameters(cut, weights=True)
    any_size = epilogue.start.op != "aten.view.default"
    shape = f"*out.shape[{3 - len(spec_of(node).shape)}:]" if any_size else str(cut.region.output.shape)[1:-1]
    sides = (kept, *(_triangle(each) if each in triangular else 0 for each in (a, b)))
    prepare = f"def prepare({weights}):\n    return {weights}, *halve({matrix(b)}.mT)\n\n" if weight else ""
    tail = f"""{epilogue.source()}
LAYOUT = {layouts}
OUTPUT_LAYOUT = "contiguous"
{configs_source(matmul_configs(batch, m, n, k, weight))}

{prepare}
def forward({parameters(cut)}, *halves):
    out = matmul(
        {matrix(a)}, {matrix(b)}.mT, CONFIG, halves, {cut.names[bias.name] if bias else None}, epilogue,
        {epilogue.arguments(cut)}, {sides},
    )
    return out.view({shape})
"""
    description = f"Multiply {f'{batch} of ' * (batch > 1)}{m}×{k} by {k}×{n} on tensor cores"
    description += f", with {epilogue.label}" * bool(epilogue.nodes) + ", skipping a triangle" * any(sides)
    return graph_patch(cut, compose("matmul", tail=tail), FAMILY, description, [node], any_size)


def propose(index: GraphIndex, brief: Brief) -> Iterator[Patch]:
    if brief.keep_vendor_calls:
        return
    # Where two products meet in one node, the later takes it, since the earlier one's result exists by then.
    taken: set[str] = set()
    for node in reversed(index.find("aten.mm.default", "aten.addmm.default", "aten.bmm.default")):
        # A view's sizes are part of its region, which would then serve one shape only.
        through_views = not brief.several_shapes
        if is_gpu_activation(node, ["float32"]) and (patch := _patch(index, node, taken, through_views)):
            yield patch
