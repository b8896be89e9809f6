"""A model small enough for the installed wheel to optimize in about a minute."""

import torch
from torch import nn


class Model(nn.Module):
    def __init__(self, features: int) -> None:
        super().__init__()
        self.linear = nn.Linear(features, features)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return self.linear(x).sum(dim=1)


def get_inputs() -> list[torch.Tensor]:
    return [torch.randn(128, 512)]


def get_init_inputs() -> list[int]:
    return [512]
