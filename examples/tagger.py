"""The model of docs/tutorial.md: it tags an audio clip, given as 200 frames of 64 features."""

import torch
from torch import nn


class Model(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.encode = nn.Linear(64, 256)
        self.classify = nn.Linear(256, 512)

    def forward(self, frames: torch.Tensor) -> torch.Tensor:
        return self.classify(self.encode(frames).relu()).mean(dim=1)


def get_inputs() -> list[torch.Tensor]:
    return [torch.randn(8, 200, 64)]


def get_init_inputs() -> list[object]:
    return []
