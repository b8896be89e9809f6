"""Pointwise functions on float32 tiles, with NaN and infinity where torch puts them.

An epilogue's arithmetic can take as long as its stores, so they are short and have no branches.
"""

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
def inverse(x: tl.tensor) -> tl.tensor:
    """1 / x for x >= 1, to 3e-7, in two instructions."""
    root = tl.math.rsqrt(x)
    return root * root


@triton.jit
def logistic(x: tl.tensor) -> tl.tensor:
    return inverse(1.0 + tl.exp2(x * -1.4426950408889634))


@triton.jit
def tanh(x: tl.tensor) -> tl.tensor:
    # Near zero the closed form cancels, and the Taylor series is exact to float32.
    s = x * x
    series = x + x * s * (-1 / 3 + s * (2 / 15 + s * (-17 / 315 + s * (62 / 2835 + s * (-1382 / 155925)))))
    closed = 1.0 - 2.0 * inverse(1.0 + tl.exp2(tl.abs(x) * 2.8853900817779268))
    return tl.where(s < 0.16, series, tl.where(x < 0, -closed, closed))


@triton.jit
def gelu(x: tl.tensor) -> tl.tensor:
    # A minimax fit of log2 of the normal distribution's tail. It never rises, and is good to 3e-8.
    t = tl.abs(x)
    fit = ((-1.51948532e-06 * t + 2.44703143e-05) * t - 1.19937948e-04) * t - 2.8418067e-04
    fit = (((fit * t + 7.2363572e-03) * t - 5.260009e-02) * t - 0.459180049) * t - 1.15110764
    tail = tl.exp2(fit * t - 1.0)
    return x * tl.where(x > 0, 1.0 - tail, tail)


@triton.jit
def gelu_tanh(x: tl.tensor) -> tl.tensor:
    # (1 + tanh(u)) / 2 is the logistic function of 2u: one exponential, and no cancellation.
    return x * logistic(1.5957691216057308 * (x + 0.044715 * x * x * x))


@triton.jit
def mish(x: tl.tensor) -> tl.tensor:
    # tanh(log(1 + e)) is n / (n + 2) with n = e (e + 2). From 20 on it is 1 in float32.
    e = tl.exp2(tl.minimum(x, 20.0) * 1.4426950408889634)
    n = e * (e + 2.0)
    return x * (n * inverse(n + 2.0))


@triton.jit
def hardsigmoid(x: tl.tensor) -> tl.tensor:
    return at_most(at_least(x + 3.0, 0.0), 6.0) * (1.0 / 6.0)


@triton.jit
def elu(x: tl.tensor, alpha: tl.constexpr, scale: tl.constexpr, input_scale: tl.constexpr) -> tl.tensor:
    return tl.where(x > 0, x * scale, libdevice.expm1(x * input_scale) * (alpha * scale))


@triton.jit
def softplus(x: tl.tensor, beta: tl.constexpr, threshold: tl.constexpr) -> tl.tensor:
    return tl.where(x * beta > threshold, x, libdevice.log1p(tl.exp(x * beta)) * (1.0 / beta))
