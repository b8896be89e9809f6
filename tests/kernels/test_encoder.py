import pytest
import torch
from torch import nn

from kernelopt.agents.playbook.rules import encoder


@pytest.mark.parametrize(("activation", "norm_first"), [("relu", False), ("gelu", True)])
def test_encoder_layer(rig, activation, norm_first):
    def by_fan_in(x, *weights):
        for weight in weights:
            weight /= 4 if weight.dim() == 2 else 1

    layer = nn.TransformerEncoderLayer(
        24, 2, 40, activation=activation, batch_first=True, norm_first=norm_first
    )
    rig.check(rig.patches(encoder, layer, torch.randn(2, 7, 24)), by_fan_in, limit=1)
