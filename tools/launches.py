"""One launch of an Inductor kernel, outside its model."""

from typing import Any

import torch

from kernelopt.records.aten import TensorSpec
from kernelopt.records.blocks import Block


def blank(spec: TensorSpec, device: str) -> torch.Tensor:
    return torch.empty_strided(spec.shape, spec.stride, dtype=getattr(torch, spec.dtype), device=device)


def blank_launch(block: Block, device: str) -> list[Any]:
    return [blank(arg.tensor, device) if arg.tensor else arg.number for arg in block.arguments]
