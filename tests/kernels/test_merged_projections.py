import pytest
import torch
import torch.nn.functional as F
from torch import nn

from kernelopt.agents.playbook.rules import merged_projections


class SelfAttention(nn.Module):
    def __init__(self, bias):
        super().__init__()
        self.projections = nn.ModuleList(nn.Linear(13, 16, bias) for _ in range(3))

    def forward(self, x, memory=None):
        inputs = (x, x, x) if memory is None else (x, memory, memory)
        heads = [
            each(given).view(2, 9, 2, 8).transpose(1, 2)
            for each, given in zip(self.projections, inputs, strict=True)
        ]
        return F.scaled_dot_product_attention(*heads, is_causal=True)


@pytest.mark.parametrize(("bias", "keep"), [(True, False), (False, True)])
def test_three_projections_become_one(rig, bias, keep):
    (patch,) = rig.patches(
        merged_projections, SelfAttention(bias), torch.randn(2, 9, 13), keep_vendor_calls=keep
    )
    assert bool(patch.replaces_vendor) != keep
    x, *weights = (each / 2 for each in rig.inputs(patch))
    layers = zip(weights[1::2], weights[::2], strict=True) if bias else ((each, 0) for each in weights)
    heads = [
        (x.double() @ weight.double() + shift).view(2, 9, 2, 8).transpose(1, 2) for weight, shift in layers
    ]
    rig.compare(patch, [x, *weights], F.scaled_dot_product_attention(*heads, is_causal=True), limit=1)


def test_projections_of_different_inputs_stay_apart(rig):
    assert not rig.patches(merged_projections, SelfAttention(True), *torch.randn(2, 2, 9, 13))
