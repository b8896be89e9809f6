import math

import pytest
import torch
from torch import nn

from kernelopt.agents.playbook.rules import fused_convolution
from kernelopt.records.guard import ANY_SIZE
from kernelopt.runtime.compile import opaque
from kernelopt.runtime.compile.patches import GraphPatch
from kernelopt.runtime.compile.regions import reference
from kernelopt.tools.triton_compile import dry_run
from kernelopt.verification.static.rules import refusals


class Excited(nn.Module):
    def __init__(self, *gate, pool=None, join=torch.mul):
        super().__init__()
        self.pool, self.gate, self.join = pool or nn.AdaptiveAvgPool2d(1), nn.Sequential(*gate), join

    def forward(self, x):
        return self.join(self.gate(self.pool(x)), x)


def plain(channels=70, hidden=9, out=70, **second):
    return nn.Conv2d(channels, hidden, 1), nn.ReLU(), nn.Conv2d(hidden, out, 1, **second), nn.Hardsigmoid()


def blocks(rig, model, x, **brief):
    patches = rig.patches(fused_convolution, model, x, **brief)
    return [patch for patch in patches if patch.description.startswith("squeeze and excitation")]


def gentle(x, *weights):
    """Gates that are not all at their limits, and means that are not near zero."""
    x.add_(x[:, :, :1].clone())
    for weight in weights:
        weight.mul_(0.2 if weight.dim() > 1 else 1)


def normed():
    inner = nn.Conv1d(12, 5, 1, bias=False), nn.BatchNorm1d(5), nn.PReLU(5)
    outer = nn.Conv1d(5, 12, 1, bias=False), nn.Sigmoid()
    return Excited(*inner, *outer, pool=lambda x: x.mean(2, keepdim=True), join=lambda gate, x: x * gate)


@pytest.mark.parametrize(
    ("model", "x"),
    [
        (lambda: Excited(*plain()), lambda: torch.randn(3, 70, 5, 3)),
        (lambda: Excited(*plain()), lambda: torch.randn(1, 70, 31, 29)),
        (lambda: Excited(*plain()), lambda: torch.randn(2, 70, 3, 3).to(memory_format=torch.channels_last)),
        (lambda: Excited(*plain(33, 9, 33)), lambda: torch.randn(1, 33, 50, 50)),
        (normed, lambda: torch.randn(2, 12, 37)),
    ],
    ids=["small", "shared out", "channels last", "several steps", "batch norm in one dimension"],
)
def test_a_block_is_one_patch(rig, model, x):
    (patch,) = rig.patches(fused_convolution, model(), x())
    assert patch.description.startswith("squeeze and excitation")
    assert not refusals(patch.source, "graph")
    rig.check([patch], gentle)
    assert len(dry_run(lambda: GraphPatch(rig.variants(patch)[0])(*rig.inputs(patch)))) == 2


@pytest.mark.parametrize("value", [math.nan, math.inf])
def test_a_value_that_is_not_finite_stays_in_its_sample(rig, value):
    def special(x, *weights):
        gentle(x, *weights)
        x[1, 69, 4, 2] = value

    rig.check(blocks(rig, Excited(*plain()), torch.randn(3, 70, 5, 3)), special)


def test_a_gate_may_read_another_input(rig):
    class Tempered(Excited):
        def forward(self, x, temperature):
            return (temperature * self.gate(self.pool(x))).sigmoid() * x

    patches = rig.patches(
        fused_convolution, Tempered(*plain()[:3]), torch.randn(2, 70, 5, 3), torch.randn(())
    )
    assert [patch.description[:7] for patch in patches] == ["squeeze"]
    rig.check(patches, tolerance=1e-5)


def test_sixteen_bits_round_once(rig):
    patches = blocks(rig, Excited(*plain()).half(), torch.randn(2, 70, 5, 3).half())
    rig.check(patches, gentle, tolerance=6e-4)


def test_a_patch_for_any_size_is_taped_too(rig, monkeypatch):
    (patch,) = blocks(rig, Excited(*plain()), torch.randn(3, 70, 5, 3))
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(opaque, "Taped", lambda run, waits: ("taped", waits))
    assert opaque.runner(GraphPatch(rig.variants(patch)[0], symbolic=True)) == ("taped", True)


def test_a_patch_serves_other_sizes(rig):
    (patch,) = blocks(rig, Excited(*plain()), torch.randn(3, 70, 5, 3))
    x = torch.randn(2, 70, 13, 17, device=rig.device)
    inputs = [x, *rig.inputs(patch)[1:]]
    gentle(*inputs)
    assert patch.guard == ANY_SIZE
    truth = reference(patch.region, "cpu", torch.float64)(*(each.cpu().double() for each in inputs))
    with rig.running():
        got = GraphPatch(rig.variants(patch)[0], symbolic=True)(*inputs)
    torch.testing.assert_close(got.cpu(), truth.float())


@pytest.mark.parametrize(
    "model",
    [
        lambda: Excited(*plain(out=1)),
        lambda: Excited(*plain(hidden=300)),
        lambda: Excited(*plain(hidden=10, groups=2)),
        lambda: Excited(*plain(padding=1)),
        lambda: Excited(*plain(), join=torch.add),
        lambda: Excited(*plain(), join=lambda gate, x: gate * x.flip(2)),
        lambda: Excited(*plain(), join=lambda gate, x: (gate * x, gate)),
        lambda: Excited(*plain(), pool=lambda x: x.mean(2, keepdim=True)),
        lambda: Excited(*plain(), pool=lambda x: x.mean((0, 2, 3), keepdim=True)),
    ],
    ids=["one gate", "wide", "grouped", "padded", "added", "other tensor", "gate returned", "rows", "batch"],
)
def test_near_misses_are_no_block(rig, model):
    assert not blocks(rig, model(), torch.randn(2, 70, 3, 3))


def test_a_large_batch_keeps_its_two_gemms(rig):
    model = Excited(*plain(512, 128, 512))
    assert [len(blocks(rig, model, torch.randn(batch, 512, 2, 2))) for batch in (16, 17)] == [1, 0]


def test_vendor_calls_stay_when_asked(rig):
    assert not blocks(rig, Excited(*plain()), torch.randn(2, 70, 3, 3), keep_vendor_calls=True)
