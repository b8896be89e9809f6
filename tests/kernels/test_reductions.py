import pytest
import torch

from kernelopt.agents.playbook.rules import reductions


@pytest.fixture(autouse=True)
def small_sizes(monkeypatch):
    monkeypatch.setattr(reductions, "MIN_ELEMENTS", 0)


@pytest.mark.parametrize(
    "model",
    [
        lambda x, y: torch.clamp(1 - x * y[0, 0], min=0).mean(1),
        lambda x, y: (x - y).norm(dim=(0, 1), keepdim=True),
        lambda x, y: (x - y).abs().max(),
    ],
)
def test_pointwise_nodes_in_front(rig, model):
    rig.check(rig.patches(reductions, model, *torch.randn(2, 3, 301, 7)), limit=1)


def with_ties_and_specials(x):
    x.round_()
    x[0, 300, 0] = x[0, 500, 0] = torch.nan
    x[0, 9, 1] = x[0, 400, 1] = torch.inf
    x[1, :, 2] = -torch.inf


@pytest.mark.parametrize(
    ("model", "strided"),
    [
        (lambda x: x.sum(1, keepdim=True), True),
        (lambda x: x.max(1)[0], True),
        (lambda x: x.min(1)[1], True),
        (lambda x: x.argmax(1), False),
        (lambda x: x.logsumexp(1), True),
        (lambda x: x.logsumexp(1), False),
    ],
)
def test_rows_with_ties_nan_and_infinity(rig, model, strided):
    x = torch.randn(2, 4203, 5) if strided else torch.randn(2, 5, 4203).mT
    patches = rig.patches(reductions, model, x)
    rig.check(patches, with_ties_and_specials, limit=1)
