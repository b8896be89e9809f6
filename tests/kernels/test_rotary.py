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
