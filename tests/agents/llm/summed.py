"""A model with one large exact gain: its sum can be moved before its matmul."""

import torch


class Model(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.weight = torch.nn.Parameter(torch.randn(256, 1024) / 16)

    def forward(self, x):
        return (x @ self.weight).sum(1)


def get_inputs():
    return [torch.randn(64, 256)]


def get_init_inputs():
    return []
