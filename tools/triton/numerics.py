"""Where Triton's interpreter computes something else than a GPU does, and what to compute instead.

Left alone it does arithmetic on bfloat16's bits, truncates where a GPU rounds, lets NaN through
`tl.maximum`, gives `tl.dot` full precision where a GPU uses TF32, and has no libdevice.
"""

import dataclasses
import itertools
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import torch
import triton.language as tl
from triton.language.extra import cuda, libdevice
from triton.language.extra.cuda import gdc
from triton.language.extra.cuda import libdevice as cuda_libdevice
from triton.runtime import interpreter
from triton.runtime.interpreter import InterpreterBuilder, TensorHandle

_SAME_IN_TORCH = (
    "abs acos acosh asin asinh atan atan2 atanh ceil copysign cos cosh erf erfc erfinv exp exp2 expm1 floor "
    "fmod hypot isinf isnan ldexp lgamma log log10 log1p log2 nextafter pow rsqrt signbit sin sinh sqrt tan "
    "tanh trunc"
)
_LIBDEVICE: dict[str, Callable[..., torch.Tensor]] = {
    **{name: getattr(torch, name) for name in _SAME_IN_TORCH.split()},
    **{f"fast_{name}f": getattr(torch, name) for name in ("exp", "log", "log2", "sin", "cos", "tanh", "pow")},
    **dict.fromkeys(("rint", "nearbyint"), torch.round),
    **dict.fromkeys(("finitef", "isfinited"), torch.isfinite),
    **dict.fromkeys(("div_rn", "fast_dividef"), torch.div),
    "round": lambda x: torch.copysign((x.abs() + 0.5).floor(), x),
    "llrint": lambda x: x.round().long(),
    "exp10": lambda x: 10.0**x,
    "erfcx": torch.special.erfcx,
    "fma": lambda x, y, z: x * y + z,
    "add_rn": torch.add,
    "mul_rn": torch.mul,
    "rcp_rn": torch.reciprocal,
    "sqrt_rn": torch.sqrt,
    "rsqrt_rn": torch.rsqrt,
}
_binary_op = InterpreterBuilder.binary_op
_cast = InterpreterBuilder.cast_impl
_fp_to_fp = InterpreterBuilder.create_fp_to_fp
_dot = InterpreterBuilder.create_dot


def _widened(handle: Any) -> Any:
    if handle.dtype.scalar != tl.bfloat16:
        return handle
    return TensorHandle((handle.data.astype(np.uint32) << 16).view(np.float32), tl.float32)


def _bfloat16(values: Any) -> Any:
    rounded = torch.from_numpy(np.array(values, dtype=np.float32)).bfloat16()
    return TensorHandle(rounded.view(torch.uint16).numpy(), tl.bfloat16)


def _binary(builder: Any, left: Any, right: Any, operation: Any) -> Any:
    result = _binary_op(builder, _widened(left), _widened(right), operation)
    if result.data.dtype == np.bool_:
        return TensorHandle(result.data, tl.int1)
    return _bfloat16(result.data) if left.dtype.scalar == tl.bfloat16 else result


def _converted(builder: Any, source: Any, kind: Any) -> Any:
    if kind.scalar == tl.bfloat16:
        return _bfloat16(_widened(source).data)
    return _cast(builder, _widened(source), kind)


def _rounded(builder: Any, source: Any, kind: Any, rounding: Any) -> Any:
    if source.dtype.scalar.is_fp8() or kind.scalar.is_fp8() or "RTZ" in str(rounding):
        return _fp_to_fp(builder, source, kind, rounding)
    return _converted(builder, source, kind)


def _product(builder: Any, left: Any, right: Any, total: Any, precision: Any, imprecise: Any) -> Any:
    left, right = _widened(left), _widened(right)
    if left.dtype.scalar == tl.float32 and precision.name == "TF32":
        left, right = (
            TensorHandle((operand.data.view(np.uint32) & 0xFFFFE000).view(np.float32), tl.float32)
            for operand in (left, right)
        )
    return _dot(builder, left, right, total, precision, imprecise)


def _fused_multiply_add(builder: Any, x: Any, y: Any, z: Any) -> Any:
    exact = _widened(x).data.astype(np.float64) * _widened(y).data + _widened(z).data
    return _converted(builder, TensorHandle(exact, tl.float64), z.dtype)


def _elementwise(function: Callable[..., torch.Tensor]) -> Callable[..., Any]:
    def call(*args: Any, **_: Any) -> Any:
        tensors = [interpreter.interpreter_semantic.to_tensor(arg) for arg in args]
        kind = tensors[0].dtype
        if kind in (tl.float16, tl.bfloat16):
            raise TypeError(f"libdevice takes float32 or float64, not {kind}")
        wide = [torch.from_numpy(np.array(tensor.handle.data)) for tensor in tensors]
        result = function(*(value.double() if value.is_floating_point() else value for value in wide))
        kind = {torch.bool: tl.int1, torch.int64: tl.int64}.get(result.dtype, kind)
        handle = TensorHandle(result.numpy().astype(interpreter._get_np_dtype(kind)), kind)
        is_block = any(tensor.type.is_block() for tensor in tensors)
        return tl.tensor(handle, tl.block_type(kind, list(result.shape)) if is_block else kind)

    return call


def replacements() -> Iterator[tuple[Any, str, Any]]:
    """Each owner, attribute and value to set while interpreting."""
    methods = {
        "binary_op": _binary,
        "cast_impl": _converted,
        "create_fp_to_fp": _rounded,
        "create_dot": _product,
        "create_fma": _fused_multiply_add,
        "get_bf16": lambda builder, value: _bfloat16([value]),
        "create_maxnumf": lambda builder, left, right: _binary(builder, left, right, np.fmax),
        "create_minnumf": lambda builder, left, right: _binary(builder, left, right, np.fmin),
    }
    for name, method in methods.items():
        yield InterpreterBuilder, name, method
    builder = interpreter.interpreter_builder
    precisions = ("tf32", "tf32x3", "ieee", "bf16x3", "bf16x6")
    # The interpreter would redo all integer arithmetic in 64 bits, for overflow checks that it never makes.
    changes = {"allowed_dot_input_precisions": precisions, "sanitize_overflow": False}
    yield builder, "options", dataclasses.replace(builder.options, **changes)


def external_functions() -> Iterator[tuple[Any, str, Any]]:
    """Each module, name and function to set during a launch."""
    for module in (libdevice, cuda_libdevice):
        for name in _LIBDEVICE.keys() & vars(module).keys():
            yield module, name, _elementwise(_LIBDEVICE[name])
    # Launches run one after the other here, so a dependent one has nothing to wait for.
    for module, name in itertools.product((cuda, gdc), ("gdc_wait", "gdc_launch_dependents")):
        yield module, name, lambda **_: None
