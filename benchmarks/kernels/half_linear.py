"""python benchmarks/kernels/half_linear.py"""

import torch
from harness import Case, main
from torch import nn

from kernelopt.agents.playbook.rules import half_linear


def feed_forward(rows, width):
    def build():
        layers = nn.Sequential(nn.Linear(width, 4 * width), nn.GELU(), nn.Linear(4 * width, width))
        return layers.bfloat16(), [torch.randn(rows, width).bfloat16()]

    return Case(f"feed-forward {rows}×{width}", build)


class Gated(nn.Module):
    def __init__(self, width, hidden):
        super().__init__()
        self.gate, self.up = (nn.Linear(width, hidden, bias=False) for _ in range(2))

    def forward(self, x):
        return nn.functional.silu(self.gate(x)) * self.up(x)


GATED = Case("gate 4096×2048", lambda: (Gated(2048, 6144).bfloat16(), [torch.randn(4096, 2048).bfloat16()]))
CASES = [GATED, feed_forward(128, 768), feed_forward(6304, 768), feed_forward(100352, 96)]

if __name__ == "__main__":
    main(half_linear, CASES)
