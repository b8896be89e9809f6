"""Where attention of many queries gets its mask from."""

from collections.abc import Iterator, Mapping

from kernelopt.ir.aten import CONSTANT, INPUT, GraphIndex, Node, Region, refs
from kernelopt.ir.ops import is_view, name_of

FUSED = tuple(
    f"aten._scaled_dot_product_{kind}_attention.default" for kind in ("efficient", "flash", "cudnn")
)
# A key at this value or under has no weight beside one that is near 0.
HIDES = -65504.0


def sources_of(index: GraphIndex, node: Node) -> list[Node]:
    """The node and all that it is computed from."""
    names = [node.name]
    found = set(names)
    for name in names:
        names += [each for each in index.nodes[name].operands if each not in found]
        found.update(index.nodes[name].operands)
    return [index.nodes[name] for name in names]


def is_given(node: Node) -> bool:
    return node.op in (INPUT, CONSTANT)


def masks_in(nodes: Mapping[str, Node]) -> Iterator[tuple[Node, bool]]:
    """What fused attention adds to its scores, or a softmax has added or, with True, filled in."""
    multiplies = any(name_of(node.op) == "bmm" for node in nodes.values())
    for node in nodes.values():
        step = node
        if multiplies and name_of(node.op).endswith("_softmax"):
            step = nodes[node.operands[0]]
            step = nodes[step.operands[0]] if name_of(step.op) == "_to_copy" else step
        elif node.op not in FUSED:
            continue
        argument = {"add": "other", "masked_fill": "mask"}.get(name_of(step.op), "attn_bias")
        rows = nodes[node.operands[0]].value
        if rows and min(rows.shape[-2:-1], default=0) > 1:
            yield from ((nodes[name], argument == "mask") for name in refs(step.args.get(argument)))


def mask_inputs(region: Region) -> Iterator[tuple[int, bool]]:
    """The position of each input that is such a mask, and whether a true value there hides a key."""
    nodes = {node.name: node for node in (*region.inputs, *region.nodes)}
    for mask, filled in masks_in(nodes):
        source = mask
        while is_view(source.op) or name_of(source.op) in ("where", "constant_pad_nd"):
            source = nodes[source.operands[0]]
        if source.op == INPUT and source.value and source.value.shape:
            yield region.inputs.index(source), filled
