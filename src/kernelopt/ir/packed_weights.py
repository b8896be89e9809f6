"""Weights that the graph unpacks at each call, as a quantized layer does."""

from kernelopt.ir.aten import CONSTANT, INPUT, GraphIndex, Node
from kernelopt.ir.ops import kind_of, stored_bytes, vendor_kind


def unpacking(index: GraphIndex, product: Node) -> list[Node]:
    """The ops that make a product's weight from fewer bytes. A fast kernel reads only those bytes."""
    found: dict[str, Node] = {}
    for name in product.operands if kind_of(product.op) in ("matmul", "convolution") else ():
        steps, weight = _made_from_weights(index, name), index.nodes[name].value
        sources = [node.value for node in steps if node.op in (INPUT, CONSTANT) and node.value]
        if weight and 0 < sum(map(stored_bytes, sources)) < stored_bytes(weight):
            found |= {node.name: node for node in steps if node.op not in (INPUT, CONSTANT)}
    return list(found.values())


def _made_from_weights(index: GraphIndex, name: str) -> list[Node]:
    """All that a value comes from, or nothing if an activation or another product is among that.

    What is written into `torch.empty` is not marked as a weight, so the marks on the way don't tell.
    """
    steps, pending = {name: index.nodes[name]}, [name]
    for each in pending:
        node = steps[each]
        is_activation = node.value and not node.value.weight
        if is_activation and (node.op in (INPUT, CONSTANT) or vendor_kind(node.op)):
            return []
        new = [operand for operand in node.operands if operand not in steps]
        steps |= {operand: index.nodes[operand] for operand in new}
        pending += new
    return list(steps.values())
