"""A model that torch.compile already runs at its floor: one kernel that reads and writes each value once.

`python -m graph.run --model examples/nothing_to_gain.py` ends as `unchanged`, with exit status 0.
"""

import torch
from torch import nn


class Model(nn.Module):
    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return torch.relu(x * 0.5 + 1.0)


def get_inputs() -> list[torch.Tensor]:
    return [torch.randn(4096, 16384)]


def get_init_inputs() -> list[object]:
    return []
