"""Which ops and Inductor options bear on calls of cuBLAS, cuDNN and fused attention."""

import re

from kernelopt.records.patch import Patch
from kernelopt.records.sources import constants

_FAMILIES = {
    "convolution": r"_?convolution|conv(_transpose)?[123]d|(cudnn|miopen|mkldnn)_convolution\w*",
    "matmul": r"_?(mm|addmm|bmm|baddbmm|addbmm|mv|addmv|matmul|linear|einsum)"
    r"|_(addmm_activation|scaled_mm|int_mm)",
    "attention": r"_?scaled_dot_product\w*|_native_multi_head_attention|_transformer_encoder_layer_fwd",
    "recurrent": r"_cudnn_rnn|mkldnn_rnn_layer|lstm|gru|rnn_(tanh|relu)",
}
# With the last, Inductor writes a product that has one row or column as a reduction of its own.
_REPLACING_OPTIONS = ("max_autotune", "max_autotune_gemm", "coordinate_descent_tuning")


def vendor_family(name: str) -> str | None:
    """`name` is an op's own, without namespace or overload."""
    return next((family for family, names in _FAMILIES.items() if re.fullmatch(names, name)), None)


def lets_inductor_replace(patch: Patch) -> bool:
    options = constants(patch.source).get("INDUCTOR") if patch.kind == "dispatch" else None
    return isinstance(options, dict) and any(options.get(name) for name in _REPLACING_OPTIONS)
