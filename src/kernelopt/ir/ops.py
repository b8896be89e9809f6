"""What each op is. Floors, targets, rules, the check for vendor calls and the gates all read this table."""

import math
import re
from collections.abc import Sequence
from functools import cache

from kernelopt.ir.aten import TensorSpec

# Each kind's ops, by their own names. The vendor's kinds also have the names that Python code calls.
_KINDS = {
    "matmul": r"_?(mm|addmm|bmm|baddbmm|addbmm|mv|addmv|matmul|linear|einsum)"
    r"|bias_addmm|_(addmm_activation|scaled_mm|int_mm)",
    "convolution": r"_?convolution|conv(_transpose)?[123]d|(cudnn|miopen|mkldnn)_convolution\w*",
    "attention": r"_?scaled_dot_product\w*|_native_multi_head_attention|_transformer_encoder_layer_fwd",
    "recurrent": r"_cudnn_rnn|mkldnn_rnn_layer|lstm|gru|rnn_(tanh|relu)",
    "view": r"view|_unsafe_view|reshape|t|transpose|permute|expand|slice|select|squeeze|unsqueeze"
    r"|split|split_with_sizes|unbind",
    "pointwise": r"r?sub|add|mul|div|neg|abs|exp|log|erf|r?sqrt|reciprocal|pow|xlogy|sin|cos|m(ax|in)imum"
    r"|clamp(_min|_max)?|eq|ne|[lg][te]|(logical|bitwise)_not|where|masked_fill|clone|_to_copy"
    r"|(leaky_)?relu|_prelu_kernel|threshold|(hard)?(sigmoid|tanh)|hardswish|silu|mish|[cg]?elu|softplus"
    r"|_native_batch_norm_legit_no_training",
    "reduction": r"sum|mean|(a|arg)?(max|min)|logsumexp|linalg_vector_norm",
    "norm": r"\w*(_norm|softmax)\w*",
    "pooling": r"\w*pool\w*",
    "scan": r"cum(sum|prod|max|min)",
    "loss": r"\w*loss\w*",
}
# What cuBLAS, cuDNN and fused attention run.
VENDOR_KINDS = ("matmul", "convolution", "attention", "recurrent")
# The ops that make a float of a NaN.
SKIP_NAN = ("nan_to_num", "nansum", "nanmedian", "fmax", "fmin", "sign", "sgn", "heaviside")


def name_of(op: str) -> str:
    """`mm`, from `aten.mm.default`, `torch.ops.aten.mm.default`, `extern_kernels.mm` or `mm`."""
    return op.removeprefix("torch.ops.").split(".")[:2][-1]


@cache
def kind_of(op: str) -> str | None:
    return next((kind for kind, names in _KINDS.items() if re.fullmatch(names, name_of(op))), None)


def vendor_kind(op: str) -> str | None:
    return kind_of(op) if kind_of(op) in VENDOR_KINDS else None


def is_view(op: str) -> bool:
    return kind_of(op) == "view"


def stored_bytes(tensor: TensorSpec) -> int:
    """The bytes of its distinct elements: a broadcast axis is stored once."""
    repeats = math.prod(size for size, step in zip(tensor.shape, tensor.stride, strict=False) if step == 0)
    return tensor.nbytes // max(1, repeats)


def product_flops(
    op: str, operands: Sequence[TensorSpec], result: TensorSpec | None, transposed: bool = False
) -> int | None:
    """The operations of a matmul, convolution or attention, from its tensor operands in order. Else None."""
    name, kind = name_of(op), kind_of(op)
    if name == "_transformer_encoder_layer_fwd":
        tokens = operands[0]
        weights = sum(each.numel for each in operands[1:13] if len(each.shape) == 2)
        return 2 * tokens.numel // tokens.shape[-1] * weights + 4 * tokens.numel * tokens.shape[-2]
    if kind == "attention" and len(operands) >= 3:
        query, key, value = operands[:3]
        return 2 * math.prod(query.shape[:-1]) * key.shape[-2] * (query.shape[-1] + value.shape[-1])
    if result is None or len(operands) < 2:
        return None
    if kind == "convolution":
        return 2 * (operands[0] if transposed else result).numel * math.prod(operands[1].shape[1:])
    if kind == "matmul":
        left = operands[1] if "add" in name and len(operands) > 2 else operands[0]
        return 2 * result.numel * left.shape[-1] * (left.shape[0] if name == "addbmm" else 1)
    return None
