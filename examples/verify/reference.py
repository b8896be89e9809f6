"""A layer norm and a GELU, as a KernelBench problem."""

import torch
from torch import nn

ROWS, FEATURES = 64, 1000


class Model(nn.Module):
    def __init__(self, features: int) -> None:
        super().__init__()
        self.norm = nn.LayerNorm(features)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return nn.functional.gelu(self.norm(x))


def get_inputs() -> list[torch.Tensor]:
    return [torch.rand(ROWS, FEATURES)]


def get_init_inputs() -> list[int]:
    return [FEATURES]
