"""Attention on tensor cores, in one launch that never stores the scores, and skips a mask's empty tiles.

Float32 operands are split into float16 halves in registers. A program whose result shows that the halves'
range was too narrow does its rows again with three TF32 products. 16-bit operands need neither.
"""

from typing import Any

import torch
import triton
import triton.language as tl
from triton.tools.tensor_descriptor import TensorDescriptor

from kernelopt.tools.kernels.conv.geometry import follow, has_dependent_launch, is_brief
from kernelopt.tools.kernels.gemm.halves import (
    doubtful,
    halves_dot,
    loose_halves,
    magnitude_bits,
    power_scales,
)
from kernelopt.tools.kernels.gemm.matmul import matmul

_LOG2_E = tl.constexpr(1.4426950408889634)
_LOWEST = tl.constexpr(-3.4e38)
_CACHED_BYTES = 1 << 25


@triton.jit
def plain_scores(x: tl.tensor, operands: tl.tuple, z: tl.tensor, m: tl.tensor, n: tl.tensor) -> tl.tensor:
    return x


@triton.jit
def _times(
    x: tl.tensor,
    operands: tl.tuple,
    channel: tl.tensor,
    channel_mask: tl.tensor,
    offset: tl.tensor,
    mask: tl.tensor,
) -> tl.tensor:
    return x * tl.load(operands[0])


@triton.jit
def _keys(source: tl.tuple, start: tl.tensor, N: tl.tensor, BN: tl.constexpr, TMA: tl.constexpr) -> tl.tensor:
    """A tile of one head's keys or values, with zeros past their ends."""
    Rows, strides, b, h, live = source
    if TMA:
        return Rows.load([b, h, start, 0]).reshape(BN, live.shape[1])
    else:
        n = start + tl.arange(0, BN)[:, None]
        Rows += b.to(tl.int64) * strides[0] + h.to(tl.int64) * strides[1]
        Rows += tl.arange(0, live.shape[1])[None, :] * strides[3]
        return tl.load(Rows + n.to(tl.int64) * strides[2], (n < N) & live, 0.0)


@triton.jit
def _attend(
    q: tl.tensor, keys: tl.tuple, values: tl.tuple, Bias: tl.tensor, bias_step: tl.tensor, spans: tl.tuple,
    operands: tl.tuple, z: tl.tensor, m: tl.tensor, M: tl.tensor, N: tl.tensor, scale: tl.tensor,
    SCORES: tl.constexpr, SOFTMAX: tl.constexpr, HIDDEN: tl.constexpr, BN: tl.constexpr, TMA: tl.constexpr,
    STAGES: tl.constexpr, FIRST: tl.constexpr, HALVES: tl.constexpr = False, LEAN: tl.constexpr = False,
) -> tuple[tl.tensor, tl.tensor, tl.tensor]:  # fmt: skip
    """The weighted sums of values, the sums of the weights, and whether the halves fell short.

    Each query sees the keys up to its `end`, and with FIRST only those from its `first` on. Some query sees a
    key from `low` up to `high`, and all see those from `inner_low` up to `inner_high`. With LEAN, the scale
    joins the softmax's subtraction.
    """
    first, end, low, high, inner_low, inner_high = spans
    BE: tl.constexpr = values[4].shape[1]
    total = tl.zeros((q.shape[0], BE), tl.float32)
    weight = tl.zeros((q.shape[0],), tl.float32)
    top = tl.full((q.shape[0],), _LOWEST if LEAN else float("-inf") if SOFTMAX else 0.0, tl.float32)
    if LEAN:
        # `top` is a rounded product, and the FMA's is exact. From 2^28 on, their difference would overflow
        # float16. Only the greatest scores have weight there, so a power of two, which is exact, serves.
        rate = tl.cast(scale * _LOG2_E, tl.float32)
        power = ((rate.to(tl.int32, bitcast=True) + 0x7FFFFF) & 0x7F800000).to(tl.float32, bitcast=True)
        large = 2.0**28 / rate
    if HALVES:
        q_peak = tl.max(magnitude_bits(q), 1)
        q_scale, q_inverse = power_scales(q_peak)
        q_high, q_low = loose_halves(q * q_scale[:, None])
        scale = (scale * q_inverse)[:, None]
        score_peak = tl.zeros((q.shape[0],), tl.float32)
        v_peak = tl.zeros((BN, BE), tl.float32)
    for start in tl.range(low // BN * BN, high, BN, num_stages=STAGES):
        n = start + tl.arange(0, BN)
        k, v = _keys(keys, start, N, BN, TMA), _keys(values, start, N, BN, TMA)
        if HALVES:
            k_high, k_low = loose_halves(k)
            score = halves_dot(q_high, q_low, k_high.T, k_low.T)
            score_peak = tl.maximum(score_peak, tl.max(tl.abs(score), 1))
        else:
            score = tl.dot(q, k.T, input_precision="tf32x3")
        if not LEAN:
            score = SCORES(score * scale, operands, z, m[:, None], n[None, :])
        if Bias is not None:
            bias = tl.load(Bias + n[None, :] * bias_step, (m < M)[:, None] & (n < N)[None, :], 0)
            score += bias if bias.dtype.is_floating() else tl.where(bias != 0, 0.0, float(HIDDEN))
        if q.dtype == tl.float32 or (start < inner_low) | (start + BN > inner_high):
            seen = (n[None, :] >= first) & (n[None, :] < end) if FIRST else n[None, :] < end
            score = tl.where(seen, score, float("-inf") if SOFTMAX else 0.0)
        if SOFTMAX:
            before = top
            peak = tl.max(score, 1)
            if LEAN:
                factor = tl.where(tl.abs(peak) < large, rate, power)
                top = tl.maximum(top, peak * factor)
                # Triton's minus sign is a subtraction from zero, which would cost an instruction.
                p, fade = tl.exp2(tl.fma(score, factor[:, None], top[:, None] * -1.0)), tl.exp2(before - top)
            else:
                top = tl.maximum(top, peak)
                shift = tl.where(top == float("-inf"), 0.0, top)
                p, fade = tl.exp2((score - shift[:, None]) * _LOG2_E), tl.exp2((before - shift) * _LOG2_E)
            weight = weight * fade + tl.sum(p, 1)
            total *= fade[:, None]
        else:
            p = score
            top = tl.maximum(top, tl.max(tl.abs(p), 1))
        if HALVES:
            p_high, p_low = loose_halves(p)
            v_high, v_low = loose_halves(v)
            v_peak = tl.maximum(v_peak, tl.abs(v))
            total += halves_dot(p_high, p_low, v_high, v_low)
        else:
            total = tl.dot(p.to(v.dtype), v, total, input_precision="tf32x3")
    redo = False
    if HALVES:
        # Each element may be off by 2^-36. Times its partner, that must vanish in 22 bits of the row's
        # result.
        count = tl.sqrt(tl.cast(high, tl.float32))
        limit = (tl.max(v_peak) * count + (tl.sqrt(weight) if SOFTMAX else top * count)) / 16384
        redo = doubtful(
            tl.max(magnitude_bits(total), 1), m < M, tl.where((top == 0) & (weight == 0), 0.0, limit)
        )
        score_peak = tl.where(q_inverse < 0, 0.0, score_peak)
        redo |= doubtful(magnitude_bits(score_peak), (m < M) & (q_peak > 0), 4.0 * q.shape[1] ** 0.5)
    return total, weight, redo


@triton.jit(do_not_specialize=["count", "together"])
def flash_attention(
    Q: tl.tensor, K: tl.tensor, V: tl.tensor, Bias: tl.tensor, Spans: tl.tensor, Largest: tl.tensor,
    Out: tl.tensor, q_strides: tl.tuple, k_strides: tl.tuple, v_strides: tl.tuple, bias_strides: tl.tuple,
    span_strides: tl.tuple, out_strides: tl.tuple, operands: tl.tuple, heads: tl.tensor, count: tl.tensor,
    together: tl.tensor, M: tl.tensor, N: tl.tensor, scale: tl.tensor, D: tl.constexpr, E: tl.constexpr,
    K_GROUP: tl.constexpr, V_GROUP: tl.constexpr, SCORES: tl.constexpr, SOFTMAX: tl.constexpr,
    EMPTY: tl.constexpr, HIDDEN: tl.constexpr, BEFORE: tl.constexpr, AFTER: tl.constexpr, BM: tl.constexpr,
    BN: tl.constexpr, BD: tl.constexpr, BE: tl.constexpr, TMA: tl.constexpr, LEAN: tl.constexpr,
    PDL: tl.constexpr, EARLY: tl.constexpr,
) -> None:  # fmt: skip
    """Bound by the arithmetic around the products. A program keeps BM queries and streams their live keys."""
    # The longest causal rows start first, among as many of the `count` heads as the L2 cache holds together.
    tiles = tl.cdiv(M, BM)
    z0, place = tl.program_id(0) // (together * tiles) * together, tl.program_id(0) % (together * tiles)
    among = tl.minimum(together, count - z0)
    b, h = (z0 + place % among) // heads, (z0 + place % among) % heads
    m0 = (tiles - 1 - place // among) * BM
    m = m0 + tl.arange(0, BM)
    d, e = tl.arange(0, BD)[None, :], tl.arange(0, BE)[None, :]
    keys, values = (K, k_strides, b, h // K_GROUP, d < D), (V, v_strides, b, h // V_GROUP, e < E)
    b, h, row = b.to(tl.int64), h.to(tl.int64), m.to(tl.int64)[:, None]
    z = b * heads + h
    Q += b * q_strides[0] + h * q_strides[1] + row * q_strides[2] + d * q_strides[3]
    if Bias is not None:
        Bias += b * bias_strides[0] + h * bias_strides[1] + row * bias_strides[2]
    follow(PDL, EARLY)
    q = tl.load(Q, (row < M) & (d < D), 0.0)
    SINGLE: tl.constexpr = Q.dtype.element_ty == tl.float32
    if Spans is not None:
        Spans += b * span_strides[0] + h * span_strides[1] + tl.minimum(m, M - 1) * span_strides[2]
        first, end = tl.load(Spans), tl.load(Spans + span_strides[3])
        plain = tl.load(Spans + 2 * span_strides[3])
        # These serve the loop that reads the mask, which hides keys by itself.
        spans = 0, N, tl.min(first), tl.max(end), 0, N
    elif BEFORE is None and AFTER is None:
        spans = 0, N, 0, N, 0, N
    else:
        before, after = M if BEFORE is None else BEFORE, N if AFTER is None else AFTER
        low, high = tl.maximum(m0 - before, 0), tl.minimum(m0 + BM + after, N)
        inner_low, inner_high = tl.minimum(m0 + BM, M) - 1 - before, tl.minimum(m0 + after + 1, N)
        spans = m[:, None] - before, tl.minimum(m + after + 1, N)[:, None], low, high, inner_low, inner_high
    if Spans is not None and LEAN and tl.min(plain) != 0:
        total, weight, redo = _attend(
            q, keys, values, None, 0,
            (first[:, None], end[:, None], spans[2], spans[3], tl.max(first), tl.min(end)),
            operands, z, m, M, N, scale, SCORES, SOFTMAX, HIDDEN, BN, TMA, None, True, LEAN=True,
        )  # fmt: skip
    else:
        total, weight, redo = _attend(
            q, keys, values, Bias, bias_strides[3], spans, operands, z, m, M, N, scale, SCORES, SOFTMAX,
            HIDDEN, BN, TMA, 2 if Spans is not None and LEAN else None, BEFORE is not None, SINGLE,
            LEAN and Bias is None,
        )  # fmt: skip
    if SINGLE and redo:
        total, weight, _ = _attend(
            tl.load(Q, (row < M) & (d < D), 0.0), keys, values, Bias, bias_strides[3], spans, operands, z, m,
            M, N, scale, SCORES, SOFTMAX, HIDDEN, 16, False, 1, BEFORE is not None,
        )  # fmt: skip
    if SOFTMAX:
        total *= tl.where(weight == 0, float(EMPTY), 1.0 / weight)[:, None]
    if Largest is not None:
        # A weight of zero doesn't hide a NaN among the values that were skipped.
        largest = tl.load(Largest + z * E + e, e < E, 0.0)
        total = tl.where(largest == largest, total, largest)
    Out += b * out_strides[0] + h * out_strides[1] + row * out_strides[2] + e
    tl.store(Out, total, (row < M) & (e < E))


def _is_regular(x: torch.Tensor) -> bool:
    """Whether a 16-bit tensor can be read through a descriptor."""
    aligned = x.data_ptr() % 16 == 0 and all(step and step % 8 == 0 for step in x.stride()[:3])
    return aligned and x.stride(3) == 1


def attention(
    q: torch.Tensor, k: torch.Tensor, v: torch.Tensor, config: dict[str, int], scale: float = 1.0,
    bias: Any = None, scores: Any = plain_scores, operands: Any = (),
    softmax: bool = True, empty: str = "0", order: tuple[int, ...] = (0, 2, 1), spans: Any = None,
    hidden: str = "-inf", band: tuple[int | None, int | None] = (None, None),
) -> torch.Tensor:  # fmt: skip
    """Attention over `[batch, head, token, feature]` of any strides. Heads in a row may share keys.

    `scores` changes the scaled scores. `bias` is added to them, or says by truth values which keys get 0 and
    which get `hidden`. Keys outside the mask's `spans` are skipped, or else those outside the `band`: so many
    before a query's own position and so many after. A row with every key at -inf gives `empty`, "0" or
    "nan". `order` is that of the result's first three dimensions in memory.
    """
    (batch, heads, m, d), (n, e) = q.shape, v.shape[2:]
    out = torch.empty_permuted((batch, heads, m, e), (*order, 3), dtype=q.dtype, device=q.device)
    if bias is not None and bias.shape[-1] != n:
        spans = None
    half, widths = q.dtype != torch.float32, [max(16, 1 << (size - 1).bit_length()) for size in (d, e)]
    pdl = half and has_dependent_launch(q)
    stored = [each if each.stride(1) else each[:, :1] for each in (k, v)]
    groups, sources = [heads // each.shape[1] for each in stored], list[Any](stored)
    if tma := bool(config.get("TMA")) and all(map(_is_regular, stored)):
        blocks = ([1, 1, config["BN"], width] for width in widths)
        sources = list(map(TensorDescriptor.from_tensor, stored, blocks))
    uneven = spans is not None or band[1] is not None
    together = max(1, min(batch * heads, _CACHED_BYTES // (n * (d + e) * q.itemsize))) if uneven else 1
    largest = v.amax(2).contiguous() if spans is not None and bias is None else None
    bias_strides, span_strides = (
        (0, 0, 0, 0) if each is None else each.expand(batch, heads, m, last).stride()
        for each, last in ((bias, n), (spans, 3))
    )
    flash_attention[(batch * heads * -(-m // config["BM"]),)](
        q, *sources, bias, spans, largest, out, q.stride(), k.stride(), v.stride(), bias_strides,
        span_strides, out.stride(), operands, heads, batch * heads, together, m, n, scale, d, e, *groups,
        scores, softmax, empty, hidden, *band, config["BM"], config["BN"], *widths, tma,
        half and scores is plain_scores and scale > 0, pdl,
        pdl and is_brief(out, n), num_warps=config["warps"], num_stages=config["stages"], launch_pdl=pdl,
        maxnreg=config.get("registers") or None,
    )  # fmt: skip
    return out


def wide_attention(
    q: torch.Tensor,
    k: torch.Tensor,
    v: torch.Tensor,
    config: dict[str, int],
    scale: float,
    bias: Any,
    causal: bool,
) -> torch.Tensor:
    """For heads too wide for registers, where the scores are small beside the operands and may be stored."""
    factor = q.new_full((), scale)
    scores = matmul(q.flatten(0, 1), k.flatten(0, 1), config, (), None, _times, (factor,)).unflatten(
        0, q.shape[:2]
    )
    if bias is not None:
        scores += bias
    if causal:
        scores.masked_fill_(scores.new_ones(scores.shape[2:], dtype=torch.bool).triu(1), -torch.inf)
    weights = scores.softmax(-1)
    if bias is not None:
        weights.masked_fill_(scores.amax(-1, keepdim=True) == -torch.inf, 0.0)
    return matmul(weights.flatten(0, 1), v.flatten(0, 1).mT, config).unflatten(0, q.shape[:2])
