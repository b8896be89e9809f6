import pytest
import torch
import torch.nn.functional as F
from torch import nn

from kernelopt.agents.playbook.rules import norms


@pytest.fixture(autouse=True)
def small_sizes(monkeypatch):
    for name, size in {"MIN_ELEMENTS": 0, "INDUCTOR_LENGTH": 0, "RESIDENT_LENGTH": 256}.items():
        monkeypatch.setattr(norms, name, size)
    monkeypatch.setattr(norms, "STREAMED", ((256, 1, 128, 0), (256, 1, 128, 2)))


def spoil(x, *_):
    x[0, 1, 3], x[1, 0, 5] = torch.nan, torch.inf
    x[1, 2, :300] = -torch.inf
    x[0, 3] = -torch.inf


@pytest.mark.parametrize("length", [37, 601])
@pytest.mark.parametrize("softmax", [F.softmax, F.log_softmax])
def test_softmax(rig, softmax, length):
    patches = rig.patches(norms, lambda x: softmax(x * 40, -1), torch.randn(2, 4, length))
    assert [len(patch.region.nodes) for patch in patches] == [2]
    rig.check(patches, tolerance=2e-5)
    rig.check(patches, spoil, tolerance=2e-5)


@pytest.mark.parametrize("width", [7, 151])
@pytest.mark.parametrize(
    "layer",
    [
        lambda width: nn.Sequential(nn.GroupNorm(2, 6), nn.SiLU()),
        lambda width: nn.LayerNorm((3, width)),
        lambda width: nn.InstanceNorm2d(6, affine=True),
        lambda width: nn.RMSNorm((3, width), eps=1e-6),
    ],
    ids=["group", "layer", "instance", "rms"],
)
def test_layers_survive_a_large_offset(rig, layer, width):
    patches = rig.patches(norms, layer(width), torch.randn(2, 6, 3, width))
    rig.check(patches, lambda x, *_: x.add_(100), tolerance=2e-5)


@pytest.mark.parametrize(
    "model",
    [
        lambda x: x / torch.sqrt(torch.mean(x**2, dim=1, keepdim=True) + 1e-5),
        lambda x: x / x.abs().sum(-1, keepdim=True),
        lambda x: F.normalize(x.transpose(1, 2), dim=1),
        lambda x: torch.softmax(x + x[:1, :, :1], 1).tanh(),
    ],
)
def test_norms_written_out_and_across_strides(rig, model):
    rig.check(rig.patches(norms, model, torch.randn(3, 5, 301)))


def test_a_matmul_keeps_its_epilogue(rig):
    model = nn.Sequential(nn.Linear(9, 37), nn.GELU(), nn.Softmax(-1))
    (patch,) = rig.patches(norms, model, torch.randn(2, 3, 9))
    assert [node.op for node in patch.region.nodes] == ["aten._softmax.default"]


def test_cross_entropy_is_left_to_its_own_rule(rig):
    assert not rig.patches(norms, F.cross_entropy, torch.randn(3, 37), torch.zeros(3, dtype=torch.long))


def test_a_statistic_that_is_also_returned_is_left_alone(rig):
    def model(x):
        total = x.sum(-1, keepdim=True)
        return x / total, total

    assert not rig.patches(norms, model, torch.randn(3, 301))


def test_a_modulated_norm_returns_its_residual_too(rig):
    def block(x, y, gate, scale):
        total = x + gate[:, None] * y
        return total, torch.layer_norm(total, (1030,)) * (1 + scale[:, None])

    shapes = [(2, 3, 1030)] * 2 + [(2, 1030)] * 2
    (patch,) = rig.patches(norms, block, *(torch.randn(shape).bfloat16() for shape in shapes))
    assert len(patch.region.outputs) == 2
    rig.check([patch], limit=1)
