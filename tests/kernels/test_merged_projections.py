import copy

import pytest
import torch
import torch.nn.functional as F
from torch import nn

from kernelopt.agents.playbook.rules import merged_projections


class SelfAttention(nn.Module):
    def __init__(self, bias, width=13):
        super().__init__()
        self.projections = nn.ModuleList(nn.Linear(width, 16, bias) for _ in range(3))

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


@pytest.mark.parametrize("width", [24, 13])
def test_in_16_bits_with_and_without_the_vendor(rig, width):
    model, x = SelfAttention(True, width).bfloat16().to(rig.device), torch.randn(2, 9, width).bfloat16()
    patches = rig.patches(merged_projections, model, x)
    assert [len(patch.replaces_vendor) for patch in patches] == [1 if width % 8 else 4, 0]
    inputs = [
        x.to(rig.device),
        *(each for layer in model.projections for each in (layer.bias, layer.weight.T)),
    ]
    truth = copy.deepcopy(model).double()(inputs[0].double()).detach()
    for patch in patches:
        rig.compare(patch, inputs, truth, 1.6e-2, limit=1)


def test_projections_of_different_inputs_stay_apart(rig):
    assert not rig.patches(merged_projections, SelfAttention(True), *torch.randn(2, 2, 9, 13))
