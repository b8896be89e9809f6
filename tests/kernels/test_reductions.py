import pytest
import torch
import torch.nn.functional as F

from kernelopt.agents.playbook.rules import reductions


@pytest.fixture(autouse=True)
def small_sizes(monkeypatch):
    monkeypatch.setattr(reductions, "MIN_ELEMENTS", 0)


@pytest.mark.parametrize(
    "model",
    [
        lambda x, y: F.mse_loss(x, y),
        lambda x, y: F.smooth_l1_loss(x, y, beta=0.5),
        lambda x, y: F.huber_loss(x, y, reduction="sum", delta=2.0),
        lambda x, y: F.kl_div(x.abs().log(), y.abs(), reduction="batchmean"),
        lambda x, y: torch.clamp(1 - x * y[0, 0], min=0).mean(),
        lambda x, y: x.norm(dim=(0, 2), keepdim=True),
    ],
)
def test_losses_and_norms(rig, model):
    rig.check(rig.patches(reductions, model, *torch.randn(2, 3, 7, 901)), limit=1)


def with_ties_and_specials(x):
    x.round_()
    x[0, 300, 0] = x[0, 500, 0] = torch.nan
    x[0, 9, 1] = x[0, 400, 1] = torch.inf
    x[1, :, 2] = -torch.inf


@pytest.mark.parametrize("strided", [True, False])
@pytest.mark.parametrize(
    "model",
    [
        lambda x: x.sum(1, keepdim=True),
        lambda x: x.max(1)[0],
        lambda x: x.min(1)[1],
        lambda x: x.argmax(1),
        lambda x: x.logsumexp(1),
    ],
)
def test_rows_with_ties_nan_and_infinity(rig, model, strided):
    x = torch.randn(2, 4203, 5) if strided else torch.randn(2, 5, 4203).mT
    patches = rig.patches(reductions, model, x)
    assert ("'shares': 1" in patches[0].source) != strided
    rig.check(patches, with_ties_and_specials, limit=1)
