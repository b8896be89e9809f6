import pytest
import torch
from torch import nn
from torch.nn import functional as F

from kernelopt.agents.playbook.emit import group_norm
from kernelopt.agents.playbook.rules import fused_convolution


class Block(nn.Module):
    def __init__(self, groups, affine):
        super().__init__()
        self.first, self.norm = nn.Conv2d(40, 20, 3, padding=1), nn.GroupNorm(groups, 20, affine=affine)
        self.last = nn.Conv2d(20, 4, 1)

    def forward(self, x, scale):
        return self.last(F.silu(self.norm(self.first(x)) * scale[:, :, None, None]))


def special(x, *_):
    x[0] += 100
    x[1, 0, 0, 0], x[1, -1, -1, -1] = torch.nan, torch.inf


@pytest.mark.parametrize(
    ("dtype", "groups", "affine"), [(torch.float32, 4, True), (torch.bfloat16, 20, False)]
)
def test_one_pass_and_two(rig, monkeypatch, dtype, groups, affine):
    monkeypatch.setattr(group_norm, "_RESIDENT", 256 * (8 if groups == 4 else 1))
    args = torch.randn(2, 40, 11, 13, dtype=dtype), torch.randn(2, 20, dtype=dtype)
    patches = rig.patches(fused_convolution, Block(groups, affine).to(dtype), *args)
    (patch,) = (
        each for each in patches if each.description.startswith("group norm (20 channels), mul, silu")
    )
    assert len(rig.variants(patch)) == 2
    rig.check([patch], special, tolerance=2e-5 if dtype == torch.float32 else None)


def test_a_bright_corner_costs_no_accuracy(rig):
    def corner(x, *_):
        x[:, :, 0, 0] = 300

    patches = rig.patches(fused_convolution, Block(4, True), torch.randn(1, 40, 45, 45), torch.randn(1, 20))
    (patch,) = (each for each in patches if each.description.startswith("group norm"))
    rig.check([patch.with_config({"programs": 1})], corner, limit=1)


@pytest.mark.parametrize(
    ("upsample", "dtype", "folds"),
    [
        (nn.Upsample(scale_factor=2), torch.float32, True),
        (nn.Upsample(size=(10, 14), mode="nearest-exact"), torch.bfloat16, True),
        (nn.Upsample(size=(10, 13)), torch.float32, False),
    ],
)
def test_upsampling_folds_into_its_convolution(rig, upsample, folds, dtype):
    model = nn.Sequential(nn.Conv2d(3, 8, 1), upsample, nn.Conv2d(8, 6, 3, padding=1)).to(dtype)
    patches = rig.patches(fused_convolution, model, torch.randn(2, 3, 5, 7, dtype=dtype))
    patches = [each for each in patches if each.description.startswith("upsampling")]
    assert len(patches) == folds
    if folds:
        with torch.backends.cudnn.flags(allow_tf32=False):
            rig.check(patches)
