"""cuDNN's attention in a graph with symbolic sizes. It builds a plan for each new size, which takes 44 ms.

Once a model is warmed up, its sizes without a plan take torch's memory-efficient kernel instead, where the
two compute the same: both sum in float32, and differ only in rows that the mask hides as a whole.
"""

import functools
import threading
from collections.abc import Callable
from contextvars import ContextVar
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, fx

from kernelopt.compat.dispatcher import cudnn_attention, efficient_attention
from kernelopt.compat.inductor import call_as_is
from kernelopt.runtime.launch.replay import Lane
from kernelopt.runtime.layouts import distinct, in_order

_ALIGNMENT = 16
_BY_TOKEN = (0, 2, 1, 3)
_library = torch.library.Library("kernelopt", "FRAGMENT")
# Up to this size, a mask's value rounds a float32 score by far less than 16 bits can show.
_LARGEST_BIAS = 256.0
# That of the model whose graph is running. Compiled code is cached, so it can't hold this itself.
_lane: ContextVar[Lane] = ContextVar("lane")


def in_lane(lane: Lane, compiled: Callable[..., Any]) -> Callable[..., Any]:
    """The graph's attention then goes by the warm-up and the plans of this model alone."""

    def run(*inputs: Any) -> Any:
        token = _lane.set(lane)
        try:
            return compiled(*inputs)
        finally:
            _lane.reset(token)

    return run


def plans(node: fx.Node) -> bool:
    """Whether it is cuDNN's attention, without dropout, and of which only the result is used."""
    plain = node.target is cudnn_attention and not any(node.args[5:6]) and not node.kwargs.get("dropout_p")
    return plain and all(user.args[1] == 0 for user in node.users)


def unplanned(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    bias: Tensor | None,
    _log_sum: bool,
    _dropout: float = 0.0,
    is_causal: bool = False,
    _debug: bool = False,
    scale: float | None = None,
) -> tuple[Tensor]:
    """Takes the arguments of cuDNN's op."""
    return (_op()(query, key, value, bias, is_causal, scale),)


def _attend(
    query: Tensor, key: Tensor, value: Tensor, bias: Tensor | None, causal: bool, scale: float | None
) -> Tensor:
    # torch keeps its plans for each thread.
    size = threading.get_ident(), query.shape, key.shape, query.stride(), bias is None, causal
    lane = _lane.get(None)
    if lane is None or lane.may_plan or size in lane.planned or not _kernels_agree(query, bias, causal):
        if lane:
            lane.planned.add(size)
        return in_order(
            cudnn_attention(query, key, value, bias, False, 0.0, causal, scale=scale)[0], _BY_TOKEN
        )
    heads = query.shape[1]
    key, value = (
        each if each.shape[1] == heads else each.repeat_interleave(heads // each.shape[1], 1)
        for each in (key, value)
    )
    if bias is not None:
        # The kernel wants aligned rows.
        padded = F.pad(
            bias.expand(*bias.shape[:-1], key.shape[2]), (0, -key.shape[2] % _ALIGNMENT)
        ).contiguous()
        bias = padded[..., : key.shape[2]].expand(*query.shape[:3], key.shape[2])
    return in_order(
        efficient_attention(query, key, value, bias, False, 0.0, causal, scale=scale)[0], _BY_TOKEN
    )


def _kernels_agree(query: Tensor, bias: Tensor | None, causal: bool) -> bool:
    """Whether every query is sure to see a key. With a mask it waits for the GPU, which a capture forbids."""
    if bias is None:
        return True
    if causal or bias.dtype != query.dtype or (bias.is_cuda and torch.cuda.is_current_stream_capturing()):
        return False
    return bool((distinct(bias).amax(-1).abs() <= _LARGEST_BIAS).all())


def _blank(query: Tensor, _key: Tensor, value: Tensor, *_: object) -> Tensor:
    batch, heads, length, _width = query.shape
    return query.new_empty(batch, length, heads, value.shape[3]).transpose(1, 2)


@functools.cache
def _op() -> Callable[..., Tensor]:
    schema = "(Tensor query, Tensor key, Tensor value, Tensor? bias, bool causal, float? scale) -> Tensor"
    _library.define(f"unplanned_attention{schema}", tags=(torch.Tag.needs_exact_strides,))
    _library.impl("unplanned_attention", _attend, "CompositeExplicitAutograd")
    torch.library.register_fake("kernelopt::unplanned_attention", _blank, lib=_library)
    op: Any = torch.ops.kernelopt.unplanned_attention.default
    call_as_is(op)
    return op  # type: ignore[no-any-return]
