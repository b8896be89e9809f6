import math

import pytest
import torch
from torch import nn

from kernelopt.agents.playbook.rules import fused_convolution
from kernelopt.runtime.compile.patches import GraphPatch
from kernelopt.tools.triton_compile import dry_run
from kernelopt.verification.static.rules import refusals


def plain(channels):
    return [nn.Conv2d(channels, 12, 3, padding=1, bias=False)]


def bottleneck(channels):
    return [nn.Conv2d(channels, 8, 1), nn.BatchNorm2d(8), nn.ReLU(), *plain(8)]


class Dense(nn.Module):
    def __init__(self, layer, join):
        super().__init__()
        self.layers = nn.ModuleList(nn.Sequential(nn.BatchNorm2d(n), nn.ReLU(), *layer(n)) for n in (28, 40))
        self.join = join

    def forward(self, x):
        features = [x]
        for layer in self.layers:
            features = self.join([*features, layer(torch.cat(features, 1))])
        return torch.cat(features, 1)


@pytest.mark.parametrize(
    ("layer", "join"), [(plain, list), (bottleneck, lambda features: [torch.cat(features, 1)])]
)
def test_a_block_is_one_patch(rig, layer, join):
    def special(x, *weights):
        x[0, 3, 0, 0] = math.nan

    (patch,) = rig.patches(fused_convolution, Dense(layer, join), torch.randn(2, 28, 5, 3))
    assert patch.description.startswith("densely connected block of 2 layers")
    assert not refusals(patch.source, "graph")
    rig.check([patch], special, tolerance=1.5e-3, limit=1 if rig.device == "cpu" else 3)
    assert dry_run(lambda: GraphPatch(rig.variants(patch)[0])(*rig.inputs(patch)))


def test_features_in_another_order_are_no_block(rig):
    patches = rig.patches(
        fused_convolution, Dense(plain, lambda features: features[::-1]), torch.randn(1, 28, 3, 3)
    )
    assert [patch.description[:15] for patch in patches] == ["3x3 convolution"] * 2
