"""The stem of a style-transfer network: a cuDNN convolution, instance norm, mish and a max pool.

Inductor fuses mish into the pool, which then evaluates exp, log1p and tanh nine times per output.

    python -m graph.run --model examples/style_encoder.py --patches kernel
"""

import torch
from torch import nn


class Model(nn.Module):
    def __init__(self, channels: int) -> None:
        super().__init__()
        self.convolution = nn.Conv2d(3, channels, 3, padding=1)
        self.norm = nn.InstanceNorm2d(channels, affine=True)

    def forward(self, images: torch.Tensor) -> torch.Tensor:
        features = nn.functional.mish(self.norm(self.convolution(images)))
        return nn.functional.max_pool2d(features, 3, stride=2, padding=1)


def get_inputs() -> list[torch.Tensor]:
    return [torch.randn(4, 3, 512, 512)]


def get_init_inputs() -> list[int]:
    return [32]
