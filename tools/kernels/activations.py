"""Pointwise functions on float32 tiles, with NaN and infinity where torch puts them."""

import triton
import triton.language as tl
from triton.language.extra import libdevice


@triton.jit
def no_epilogue(
    x: tl.tensor,
    operands: tl.tuple,
    channel: tl.tensor,
    channel_mask: tl.tensor,
    offset: tl.tensor,
    mask: tl.tensor,
) -> tl.tensor:
    return x


@triton.jit
def at_least(x: tl.tensor, low: tl.tensor) -> tl.tensor:
    return tl.maximum(x, low, propagate_nan=tl.PropagateNan.ALL)


@triton.jit
def at_most(x: tl.tensor, high: tl.tensor) -> tl.tensor:
    return tl.minimum(x, high, propagate_nan=tl.PropagateNan.ALL)


@triton.jit
def logistic(x: tl.tensor) -> tl.tensor:
    return 1.0 / (1.0 + tl.exp(-x))


@triton.jit
def tanh(x: tl.tensor) -> tl.tensor:
    return libdevice.tanh(x)


@triton.jit
def gelu(x: tl.tensor) -> tl.tensor:
    return 0.5 * x * (1.0 + tl.erf(x * 0.7071067811865476))


@triton.jit
def gelu_tanh(x: tl.tensor) -> tl.tensor:
    # (1 + tanh(u)) / 2 is the logistic function of 2u: one exponential, and no cancellation.
    return x * logistic(1.5957691216057308 * (x + 0.044715 * x * x * x))


@triton.jit
def mish(x: tl.tensor) -> tl.tensor:
    # tanh(log(1 + e)) is n / (n + 2) with n = e (e + 2). From 20 on it is 1 in float32.
    e = tl.exp(tl.minimum(x, 20.0))
    n = e * (e + 2.0)
    return x * (n / (n + 2.0))


@triton.jit
def hardsigmoid(x: tl.tensor) -> tl.tensor:
    return at_most(at_least(x + 3.0, 0.0), 6.0) * (1.0 / 6.0)


@triton.jit
def elu(x: tl.tensor, alpha: tl.constexpr, scale: tl.constexpr, input_scale: tl.constexpr) -> tl.tensor:
    return tl.where(x > 0, x * scale, libdevice.expm1(x * input_scale) * (alpha * scale))


@triton.jit
def softplus(x: tl.tensor, beta: tl.constexpr, threshold: tl.constexpr) -> tl.tensor:
    return tl.where(x * beta > threshold, x, libdevice.log1p(tl.exp(x * beta)) * (1.0 / beta))
