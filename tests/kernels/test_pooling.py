import pytest
import torch
from torch import nn

from kernelopt.agents.playbook.rules import pooling


@pytest.fixture(autouse=True)
def small_sizes(monkeypatch):
    monkeypatch.setattr(pooling, "MIN_ELEMENTS", 0)


def spoil(x, *_):
    flat = x.permute(sorted(range(x.dim()), key=x.stride, reverse=True)).view(-1)
    flat[5], flat[-1] = torch.nan, torch.inf


@pytest.mark.parametrize(
    ("layer", "shape"),
    [
        (nn.MaxPool1d(5, 1, 2, dilation=3), (2, 3, 41)),
        (nn.AvgPool1d(8, 1, 4), (2, 3, 41)),
        (nn.MaxPool2d(4, 1, 1), (1, 2, 19, 13)),
        (nn.MaxPool2d((3, 2), 2, 1, ceil_mode=True), (2, 12, 9)),
        (nn.MaxPool2d(5, 4, 2), (1, 2, 11, 23)),
        (nn.AvgPool2d(7), (1, 2, 15, 23)),
        (nn.AvgPool2d(3, 2, 1, ceil_mode=True), (1, 2, 10, 12)),
        (nn.AvgPool2d(3, 2, 1, ceil_mode=True, count_include_pad=False), (1, 2, 10, 12)),
        (nn.AvgPool2d(2, divisor_override=3), (1, 2, 7, 9)),
        (nn.MaxPool3d(2, 2, 1, dilation=3), (1, 2, 7, 8, 9)),
        (nn.AvgPool3d(3, 2, 1), (1, 2, 5, 6, 7)),
    ],
    ids=str,
)
def test_pooling(rig, layer, shape):
    rig.check(rig.patches(pooling, layer, torch.randn(shape)), spoil, limit=3)


@pytest.mark.parametrize("memory_format", [torch.contiguous_format, torch.channels_last])
def test_epilogue_in_both_layouts(rig, memory_format):
    model = nn.Sequential(nn.MaxPool2d(3, 2, 1), nn.BatchNorm2d(3), nn.ReLU())
    patches = rig.patches(pooling, model, torch.randn(2, 3, 9, 7).contiguous(memory_format=memory_format))
    assert "batch norm, relu" in patches[0].description
    rig.check(patches, limit=1)


def test_pooling_whose_indices_are_used_is_left_alone(rig):
    assert not rig.patches(pooling, nn.MaxPool2d(2, return_indices=True), torch.randn(1, 2, 8, 8))
