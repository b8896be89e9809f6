import pytest
import torch
from torch import nn

from kernelopt.agents.playbook.rules import matmul
from kernelopt.agents.playbook.tiles import gemm
from kernelopt.agents.playbook.tiles.architectures import AMPERE, HOPPER
from kernelopt.configs.cards import known_card


def tiling(split, tma=0, sums=1, shares=1):
    sizes = {"BM": 64, "BN": 64, "BK": 64, "warps": 4, "stages": 2, "registers": 255}
    return {**sizes, "split": split, "TMA": tma, "sums": sums, "shares": shares}


@pytest.fixture(autouse=True)
def small_sizes(monkeypatch):
    monkeypatch.setattr(matmul, "MIN_WORK", 0)
    monkeypatch.setattr(matmul, "MIN_SIDE", 0)


@pytest.fixture
def every_path(monkeypatch):
    paths = [tiling(1, tma=1), tiling(0, sums=0), tiling(0, tma=1, sums=2, shares=2)]
    monkeypatch.setattr(matmul, "matmul_configs", lambda *sizes: paths)


def uneven(a, b, *_):
    a[..., 3] *= 2.0**26
    b[..., 3, :] /= 2.0**26


def very_uneven(a, b, *_):
    a[..., 3] *= 2.0**45
    b[..., 3, :] /= 2.0**45


def tiny(a, *_):
    a *= 1e-9


def beyond_the_scales(a, b, *_):
    a *= 1e30
    b *= 1e-30


def special(a, b, *_):
    a[..., 0, 1], a[..., 48, 2], b[..., 4, 5] = torch.nan, torch.inf, -torch.inf


def zeros(a, b, *_):
    a[..., 5, :] = b[..., 7] = 0


@pytest.mark.parametrize("change", [None, uneven, very_uneven, tiny, beyond_the_scales, special, zeros])
@pytest.mark.parametrize("weight", [True, False])
def test_any_range_of_values(rig, every_path, weight, change):
    x, other = torch.randn(50, 131), torch.randn(131, 37)
    model, args = (nn.Linear(131, 37, bias=False), [x]) if weight else (torch.mm, [x, other])
    rig.check(rig.patches(matmul, model, *args), change)


def test_each_row_and_column_is_accurate_at_its_own_scale(rig, every_path):
    (patch,) = rig.patches(matmul, torch.mm, torch.randn(40, 64), torch.randn(64, 24))
    a, b = rig.inputs(patch)
    a[:, :32] *= 1e-14
    b[32:, 3] = 0
    for variant in rig.variants(patch):
        error = (rig.run(variant, [a, b]) - a.double() @ b.double()).abs().amax(0)
        assert (error < 3e-6 * (a @ b).abs().amax(0)).all()


class Block(nn.Module):
    def __init__(self):
        super().__init__()
        self.up, self.gate, self.down = nn.Linear(19, 45), nn.Linear(19, 45), nn.Linear(45, 19)

    def forward(self, x):
        return x + self.down(self.up(x) * nn.functional.silu(self.gate(x)))


def test_epilogues_pass_views_and_never_overlap(rig):
    patches = rig.patches(matmul, Block(), torch.randn(2, 9, 19))
    assert sorted(patch.description.partition(", ")[2] for patch in patches) == [
        "",
        "with add",
        "with silu, mul",
    ]
    rig.check(patches, limit=1)


@pytest.mark.parametrize(
    ("model", "shapes"),
    [
        (lambda a, b: a.mT @ b.mT, [(3, 300, 21), (3, 17, 300)]),
        (lambda a, b: torch.bmm(a, b.expand(2, -1, -1)), [(2, 5, 33), (1, 33, 9)]),
    ],
    ids=["transposed", "broadcast"],
)
def test_layouts(rig, monkeypatch, model, shapes):
    monkeypatch.setattr(matmul, "matmul_configs", lambda *sizes: [tiling(1, shares=3)])
    rig.check(rig.patches(matmul, model, *map(torch.randn, shapes)))


@pytest.mark.parametrize(
    "model",
    [
        lambda a, b: (a @ b).tril(),
        lambda a, b: (a.triu() @ b.triu(1)).triu(),
        lambda a, b: a.tril() @ b.tril(-2),
    ],
)
def test_triangles(rig, monkeypatch, model):
    monkeypatch.setattr(matmul, "matmul_configs", lambda *sizes: [tiling(1)])
    patches = rig.patches(matmul, model, *torch.randn(2, 141, 141))
    assert "triangle" in patches[0].description
    rig.check(patches, lambda a, b: b[135:136, 135].fill_(torch.nan))


def test_follows_the_tf32_flag(rig, every_path, request):
    (patch,) = rig.patches(matmul, nn.Linear(131, 37), torch.randn(50, 131))
    request.addfinalizer(lambda: setattr(torch.backends.cuda.matmul, "allow_tf32", False))
    torch.backends.cuda.matmul.allow_tf32 = True
    rig.check([patch], tolerance=1e-3)
    with pytest.raises(AssertionError):
        rig.check([patch], limit=1)


TILINGS = {each.tiling for known in (HOPPER, AMPERE) for each in known.products}
TILINGS |= {each for known in (HOPPER, AMPERE) for _, each in known.short_products}


@pytest.mark.gpu
@pytest.mark.parametrize("rig", ["cuda"], indirect=True)
@pytest.mark.parametrize("tiling", sorted(TILINGS), ids=lambda each: "-".join(map(str, each)))
def test_every_tiling_on_many_tiles(rig, monkeypatch, tiling):
    monkeypatch.setattr(matmul, "matmul_configs", lambda *sizes: [{**tiling._asdict(), "shares": 1}])
    k = 1000 if tiling.stages > 1 else 56
    patches = rig.patches(matmul, nn.Linear(k, 2100, bias=False), torch.randn(1100, k))
    for change in (None, very_uneven, special):
        rig.check(patches, change)


def test_halves_of_rows_too_long_for_registers(rig):
    from kernelopt.tools.kernels.gemm.halves import halve

    x = torch.randn(1, 2, 16500, device=rig.device) * 1e-7
    with rig.running():
        (high, low), inverse = halve(x)
    joined = (high.double() + low.double() / 2048) * inverse[..., None]
    torch.testing.assert_close(joined, nn.functional.pad(x.double(), (0, 12)), rtol=2**-22, atol=1e-17)


def test_vendor_calls_can_be_kept(rig):
    assert not rig.patches(matmul, nn.Linear(19, 45), torch.randn(9, 19), keep_vendor_calls=True)


def test_low_tiles_are_for_few_rows():
    heights = [
        {each["BM"] for each in gemm.matmul_configs(1, m, 768, 768, True, known_card("h100"))}
        for m in (8, 128)
    ]
    assert 16 in heights[0] and 16 not in heights[1]


def test_a_long_sum_is_shared_out_and_a_large_product_is_not():
    assert gemm.matmul_configs(1, 256, 256, 1 << 19, False, known_card("h100"))[0]["shares"] > 16
    assert gemm.matmul_configs(1, 4096, 4096, 4096, True, known_card("h100"))[0]["shares"] == 1


@pytest.mark.parametrize("precision", ["tf32", "ieee"])
def test_a_tiling_for_one_product_follows_the_flag_at_each_call(rig, request, precision):
    (patch,) = rig.patches(matmul, torch.mm, torch.randn(130, 136), torch.randn(136, 260))
    config = gemm.tf32_configs(1, 4096, 4096, 4096, known_card("h100"))[0]
    wide = patch.model_copy(update={"source": f"{patch.source}\nCONFIG = {config}\n"})
    request.addfinalizer(lambda: setattr(torch.backends.cuda.matmul, "allow_tf32", False))
    torch.backends.cuda.matmul.allow_tf32 = precision == "tf32"
    rig.check([wide], tolerance=1e-3 if precision == "tf32" else None)
