import pytest
import torch
from torch import nn
from torch.nn import functional as F

from kernelopt.agents.playbook.rules import reduced_matmul


class Tail(nn.Module):
    def __init__(self, end, deep):
        super().__init__()
        self.end, self.deep, self.positions = end, deep, nn.Parameter(torch.randn(6, 12))
        self.both, self.down, self.norm, self.head = (
            nn.Linear(12, 32),
            nn.Linear(16, 12),
            nn.LayerNorm(12),
            nn.Linear(12, 6),
        )

    def forward(self, x, mask):
        x = x.cumsum(1)
        if self.deep:
            gate, up = self.both(x * x.pow(2).mean(2, keepdim=True).rsqrt()).chunk(2, -1)
            x = self.norm(x + self.down(F.silu(gate) * up))
        return self.end(2 * self.head(x) + 1, mask)


def patches_of(rig, end, deep, dtype=torch.float32):
    args = torch.randn(3, 6, 12, dtype=dtype), torch.randn(3, 6, dtype=dtype)
    return rig.patches(reduced_matmul, Tail(end, deep).to(dtype), *args)


@pytest.mark.parametrize(
    ("end", "rows"),
    [
        (lambda y, mask: y[:, -1], 3),
        (lambda y, mask: y[:, 1::3], 6),
        (lambda y, mask: y[2].softmax(-1), 6),
        (lambda y, mask: y[torch.arange(3, device=y.device), mask.argmax(1)], 3),
    ],
)
def test_only_the_rows_that_are_used_go_through_the_last_layers(rig, end, rows):
    (patch,) = patches_of(rig, end, deep=True)
    assert patch.description == f"Pick {rows} of 18 rows before 3 linear layers"
    rig.check([patch])


@pytest.mark.parametrize(
    ("end", "dtype"),
    [
        (lambda y, mask: y.mean(1), torch.bfloat16),
        (lambda y, mask: y.sum((0, 1), keepdim=True), torch.float32),
        (lambda y, mask: (y * mask[..., None]).sum(1), torch.float32),
        (lambda y, mask: (mask[..., None].expand(y.shape) * y).mean(0), torch.bfloat16),
    ],
)
def test_pooling_moves_through_affine_nodes_only(rig, end, dtype):
    def special(*inputs):
        for mask in (each for each in inputs if each.shape[:2] == (3, 6)):
            mask[0, :, :1], mask[1, 2, :1] = 0, -torch.inf

    (patch,) = patches_of(rig, end, True, dtype)
    assert patch.description.endswith("of 18 rows before 1 linear layer")
    rig.check([patch], special, tolerance=1.6e-2 if dtype == torch.bfloat16 else None)


@pytest.mark.parametrize(
    "end",
    [
        lambda y, mask: (y[:, -1], y),
        lambda y, mask: y.relu().mean(1),
        lambda y, mask: y.softmax(1)[:, 0],
        lambda y, mask: y[..., :2],
    ],
)
def test_rows_that_are_all_needed_stay(rig, end):
    assert not patches_of(rig, end, deep=False)


def test_no_mean_is_taken_of_float64_or_of_integers(rig):
    assert not patches_of(rig, lambda y, mask: y.mean(1), False, torch.float64)
    assert not patches_of(rig, lambda y, mask: (y + mask.long()[..., None]).mean(1), False)
