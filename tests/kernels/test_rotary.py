import torch
from torch import nn

from kernelopt.agents.playbook.rules import rotary


class Heads(nn.Module):
    def __init__(self):
        super().__init__()
        self.norm = nn.RMSNorm(24, 1e-6)

    def forward(self, x, cos, sin):
        x = self.norm(x.unflatten(-1, (3, 24))).transpose(1, 2)
        return x * cos[:, None] + torch.cat([-x[..., 12:], x[..., :12]], -1) * sin[:, None]


def test_the_norm_and_the_rotation_of_each_head(rig, monkeypatch):
    def special(x, *_):
        x[0, 1, 5] = torch.nan

    dtype = torch.bfloat16
    monkeypatch.setattr(rotary, "MIN_ELEMENTS", 0)
    args = [torch.randn(2, 7, width, dtype=dtype) for width in (72, 24, 24)]
    (patch,) = rig.patches(rotary, Heads().to(dtype), *args)
    assert [spec.shape for spec in patch.region.specs] == [(2, 7, 72), (2, 7, 24), (2, 7, 24), (24,)]
    rig.check([patch], special, limit=1)


def turned(x, table):
    first, second = x.chunk(2, -1)
    return x * table + torch.cat([-second, first], -1) * table


def test_pieces_of_one_projection_and_a_norm_that_no_tile_fits(rig, monkeypatch):
    def model(x, y, table):
        q, k, v = x.chunk(3, -1)
        normed = y * y.pow(2).mean(-1, keepdim=True).rsqrt()
        return turned(normed.flatten(-2), table), turned(q, table), turned(k, table), v

    monkeypatch.setattr(rotary, "MIN_ELEMENTS", 0)
    patches = rig.patches(rotary, model, torch.randn(7, 48), torch.randn(7, 2, 8), torch.randn(7, 16))
    assert len(patches) == 2
    rig.check(patches, limit=1)
