"""Floors: the larger of necessary bytes over measured bandwidth and operations over measured peak."""

from kernelopt.ir.aten import Node, Region, TensorSpec, element_bytes, refs
from kernelopt.ir.ops import is_view, kind_of, name_of, product_flops, stored_bytes
from kernelopt.records.blocks import Block
from kernelopt.records.roles import Capture
from kernelopt.records.subject import Machine

# The argument that each op stores into a part of a tensor. A scatter only puts such a part back.
_STORED = {
    "copy": "src",
    "index_copy": "source",
    "index_put": "values",
    "slice_scatter": "",
    "select_scatter": "",
}


def _peak(machine: Machine, dtype: str, product: bool, tf32: bool) -> float | None:
    peaks = machine.peak_tflops
    if not product:
        return peaks.get("float32")
    if machine.device == "cuda" and element_bytes(dtype) == 1:
        # Tensor cores multiply 8-bit operands at twice the 16-bit rate.
        return 2 * peaks.get("float16", 0) or None
    if dtype != "float32" or machine.device == "cpu":
        return peaks.get(dtype) or peaks.get("float32")
    # Three float16 products give float32's accuracy, and on tensor cores that beats float32 itself.
    return max(peaks.get("float32", 0), peaks.get("float16", 0) / 3, peaks.get("tf32", 0) * tf32) or None


def _arithmetic_us(flops: int | None, peak_tflops: float | None) -> float:
    return flops / peak_tflops / 1e6 if flops and peak_tflops else 0.0


def block_floor_us(
    block: Block, machine: Machine, *, matmul_tf32: bool = False, cudnn_tf32: bool = True
) -> float | None:
    """For all of a block's launches. Data that stays in the cache can beat it."""
    if block.bytes_moved is None or not machine.bandwidth_gb_s:
        return None
    dtype = next((argument.tensor.dtype for argument in block.arguments if argument.tensor), "float32")
    product = block.kind == "EXTERN_LIBRARY" or "tl.dot(" in block.code
    peak = _peak(machine, dtype, product, cudnn_tf32 if "convolution" in block.symbol else matmul_tf32)
    return max(block.bytes_moved / machine.bandwidth_gb_s / 1e3, _arithmetic_us(block.flops, peak))


def _node_us(node: Node, values: dict[str, TensorSpec | None], capture: Capture) -> float:
    given = [arg["ref"] for arg in node.args.values() if isinstance(arg, dict) and "ref" in arg]
    operands = [spec for name in given if (spec := values.get(name))]
    flops = product_flops(node.op, operands, node.value, bool(node.args.get("transposed")))
    if kind_of(node.op) == "recurrent" and "params" in node.args:
        # Each matrix of each layer meets one vector for each step of each sample.
        weights = (values[name] for name in refs(node.args["params"]))
        tokens = operands[0].numel // operands[0].shape[-1]
        flops = 2 * tokens * sum(each.numel for each in weights if each and len(each.shape) == 2)
    if flops is None:
        only_moves = is_view(node.op) or name_of(node.op) in ("clone", *_STORED)
        elements = 0 if only_moves else max((spec.numel for spec in operands), default=0)
        return _arithmetic_us(elements, capture.machine.peak_tflops.get("float32"))
    if node.args.get("is_causal"):
        queries, keys = (each.shape[-2] for each in operands[:2])
        seen = sum(min(at + 1, keys) for at in range(queries))
        flops = flops * seen // max(1, queries * keys)
    tf32 = capture.cudnn_tf32 if kind_of(node.op) in ("convolution", "recurrent") else capture.matmul_tf32
    return _arithmetic_us(flops, _peak(capture.machine, operands[0].dtype, True, tf32))


def region_floor_us(region: Region, capture: Capture) -> float | None:
    """For one occurrence, fully fused: each input is read once and each result is written once.

    Of a state that is written in place, only the values that are stored into it count.
    """
    if not capture.machine.bandwidth_gb_s:
        return None
    values = {node.name: node.value for node in region.inputs + region.nodes}
    stores = {node.name: node for node in region.nodes if region.writes and name_of(node.op) in _STORED}
    tensors = [node.value for node in region.inputs if node.name not in region.writes]
    tensors += [
        values[name] for node in stores.values() for name in refs(node.args.get(_STORED[name_of(node.op)]))
    ]
    moved = sum(map(stored_bytes, [*filter(None, tensors), *region.outputs]))
    arithmetic_us = sum(_node_us(node, values, capture) for node in region.nodes if node.name not in stores)
    return max(moved / capture.machine.bandwidth_gb_s / 1e3, arithmetic_us)
