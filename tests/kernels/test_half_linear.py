import pytest
import torch
from torch import nn

from kernelopt.agents.playbook.rules import half_linear, matmul
from kernelopt.agents.playbook.tiles import gemm
from kernelopt.configs.cards import known_card


@pytest.fixture(autouse=True)
def small_sizes(monkeypatch):
    monkeypatch.setattr(half_linear, "MIN_WORK", 0)
    monkeypatch.setattr(matmul, "MIN_WORK", 0)
    monkeypatch.setattr(matmul, "MIN_SIDE", 0)


class Block(nn.Module):
    def __init__(self):
        super().__init__()
        self.layers = nn.Sequential(nn.Linear(24, 40), nn.GELU(), nn.Linear(40, 24, bias=False), nn.Dropout())
        self.norm, self.scale = nn.LayerNorm(24), nn.Parameter(torch.ones(24, 1, 1))

    def forward(self, x):
        if x.dim() == 3:
            return self.norm(x + self.layers(x))
        return x + self.scale * self.layers(x.permute(0, 2, 3, 1)).permute(0, 3, 1, 2)


def endings(patches):
    return sorted(patch.description.partition(", ")[2] for patch in patches)


def special(x, *_):
    x[0, 1], x[-1, 2] = torch.nan, torch.inf


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
def test_a_block_is_two_products_and_a_norm(rig, dtype):
    patches = rig.patches(half_linear, Block().to(dtype), torch.randn(2, 35, 24, dtype=dtype))
    assert endings(patches) == ["launched early", "with add", "with gelu"]
    rig.check(patches, tolerance=torch.finfo(dtype).eps, limit=1)
    rig.check(patches[:2], special, tolerance=torch.finfo(dtype).eps, limit=1)


@pytest.mark.parametrize(
    ("rule", "dtype", "tolerance"), [(half_linear, torch.bfloat16, 8e-3), (matmul, torch.float32, 3e-6)]
)
def test_a_residual_with_channels_last(rig, rule, dtype, tolerance):
    x = torch.randn(2, 5, 7, 24, dtype=dtype).permute(0, 3, 1, 2)
    patches = rig.patches(rule, Block().to(dtype), x)
    assert endings(patches) == ["with gelu", "with mul, add"]
    rig.check(patches[:1], tolerance=tolerance, limit=1)


def test_a_long_sum_is_shared_out(rig):
    patches = rig.patches(half_linear, nn.Linear(2056, 20).bfloat16(), torch.randn(37, 2056).bfloat16())
    assert gemm.linear_tiles(37, 20, 2056, known_card("h100"))[0]["split"] > 1
    rig.check(patches, tolerance=8e-3, limit=1)


def test_a_large_product_stays_with_cublas_unless_a_pass_is_saved(rig, monkeypatch):
    monkeypatch.setattr(half_linear, "is_small", lambda *sizes: False)
    patches = rig.patches(half_linear, Block().bfloat16(), torch.randn(2, 35, 24).bfloat16())
    assert set(endings(patches)) == {"with gelu"}


@pytest.mark.parametrize(("cubic", "count"), [(0.044715, 3), (0.05, 2)])
def test_cublas_ends_with_gelu_only_in_its_own_form(rig, monkeypatch, cubic, count):
    class WrittenOut(nn.Module):
        def forward(self, x):
            return 0.5 * x * (1.0 + torch.tanh((2 / torch.pi) ** 0.5 * (x + cubic * torch.pow(x, 3.0))))

    monkeypatch.setattr(half_linear, "is_small", lambda *sizes: False)
    model = nn.Sequential(nn.Linear(24, 40), WrittenOut(), nn.Linear(40, 8)).bfloat16()
    patches = rig.patches(half_linear, model, torch.randn(2, 35, 24).bfloat16())
    assert len(patches) == count
    rig.check(patches[-1:], tolerance=8e-3, limit=1)


@pytest.mark.gpu
@pytest.mark.parametrize("rig", ["cuda"], indirect=True)
@pytest.mark.parametrize("sizes", [(197, 3072, 768), (128, 768, 2304), (6300, 96, 392)])
def test_every_tile_on_many_programs(rig, sizes):
    m, k, n = sizes
    model = nn.Sequential(nn.Linear(k, n), nn.GELU(), nn.Linear(n, 8)).bfloat16()
    rig.check(rig.patches(half_linear, model, torch.randn(m, k).bfloat16()), tolerance=8e-3)
