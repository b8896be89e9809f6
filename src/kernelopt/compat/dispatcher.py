"""Ops, and the modes and flags that decide which kernel serves one."""

import contextlib
from typing import Any

import torch
from torch._ops import OpOverload, OpOverloadPacket
from torch.utils._python_dispatch import TorchDispatchMode

__all__ = ["OpOverload", "OpOverloadPacket", "TorchDispatchMode"]


# The modules whose classes are ops.
OP_MODULES = ("torch._ops", "torch._library")


def schema(op: OpOverload) -> Any:
    return op._schema


def float32_precisions() -> tuple[str, str, str]:
    """Of matmuls, convolutions and recurrent layers. Reading `allow_tf32` instead can raise."""
    # This runs before every launch, and `torch.backends` takes several calls to get here.
    read = torch._C._get_fp32_precision_getter
    return read("cuda", "matmul"), read("cuda", "conv"), read("cuda", "rnn")


def attention_priorities() -> list[int]:
    """The order in which attention tries its kernels."""
    return list(torch._C._get_sdp_priority_order())


def without_autocast() -> contextlib.AbstractContextManager[Any]:
    return torch._C._DisableAutocast()


cudnn_attention = torch.ops.aten._scaled_dot_product_cudnn_attention.default
efficient_attention = torch.ops.aten._scaled_dot_product_efficient_attention.default
