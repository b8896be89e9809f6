import pytest
import torch

from kernelopt.agents.playbook.rules import scans


@pytest.fixture(autouse=True)
def small_sizes(monkeypatch):
    monkeypatch.setattr(scans, "MIN_ELEMENTS", 0)
    monkeypatch.setattr(scans, "MIN_ROWS", 0)


def spoil(x, *_):
    x[0, 1050], x[1, 7] = torch.nan, torch.inf


@pytest.mark.parametrize(
    "model",
    [
        lambda x, keep: x.cumsum(1),
        lambda x, keep: (1 + x / 64).cumprod(-1),
        lambda x, keep: x.flip(1).cumsum(1).flip(1),
        lambda x, keep: (x * keep).cumsum(1) * 2,
        lambda x, keep: x.cumsum(0),
        lambda x, keep: x.flip(0).cumprod(0).flip(0),
    ],
)
def test_scan(rig, model):
    patches = rig.patches(scans, model, torch.randn(11, 1101), torch.rand(1101) < 0.5)
    rig.check(patches, spoil, tolerance=1e-5, limit=2)


def test_a_stretch_whose_own_product_overflows_between_results_that_do_not(rig):
    def dip_and_climb(x):
        x.fill_(1)
        x[:, :40], x[:, 1024:] = 1 / 6, 6

    patches = rig.patches(scans, lambda x: x.cumprod(1), torch.randn(3, 1101))
    rig.check(patches, dip_and_climb, tolerance=1e-5, limit=2)
