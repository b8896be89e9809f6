"""Products of a few rows: what is matched, and each kernel against float64."""

import pytest
import torch
import torch.nn.functional as F
from torch import nn

from kernelopt.agents.playbook.rules import few_rows
from kernelopt.agents.playbook.tiles.few_rows import Sizes, few_rows_tiles
from kernelopt.configs.cards import known_card
from kernelopt.ir.aten import GraphIndex, Node
from kernelopt.ir.matches import match_patches
from kernelopt.ir.ops import name_of

DEPTH, WIDTH = 75, 38


class Layers(nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function
        self.a, self.b = nn.Linear(DEPTH, WIDTH), nn.Linear(DEPTH, WIDTH)
        self.c, self.square = nn.Linear(DEPTH, 21, bias=False), nn.Linear(DEPTH, DEPTH, bias=False)
        self.gain, self.shift = (nn.Parameter(torch.randn(DEPTH)) for _ in range(2))
        self.across = nn.Parameter(torch.randn(DEPTH, WIDTH))

    def forward(self, x, other):
        return self.function(self, x, other)


def rms(x, gain):
    wide = x.float()
    return (wide * torch.rsqrt(wide.pow(2).mean(-1, keepdim=True) + 1e-6) * (1 + gain.float())).type_as(x)


def three(m, x, _):
    normed = F.rms_norm(x, (DEPTH,), m.gain)
    return m.a(normed) * 0.125, m.b(normed), m.c(normed)


def sandwich(m, x, residual):
    total = residual + rms(x, m.shift)
    normed = rms(total, m.gain)
    return total, F.gelu(m.a(normed), approximate="tanh") * m.b(normed)


def halves(m, x, _):
    gate, up = m.a(x).chunk(2, -1)
    return up * F.silu(gate)


def sliced(m, x, _):
    both = F.layer_norm(x, (DEPTH,), m.gain, m.shift) @ m.across
    return both[..., WIDTH // 2 :].sigmoid() * both[..., : WIDTH // 2]


def capped(m, x, residual):
    return (((m.square(x) + residual) / 30).tanh() * 30).float()


def proposed(rig, function, rows, dtype=torch.float32):
    given = [torch.randn(rows, 1, DEPTH, dtype=dtype) for _ in range(2)]
    (graph,) = rig.graphs(Layers(function).to(dtype), *given)
    return GraphIndex(graph), rig.proposed(few_rows, [graph])


def left_over(index, patches):
    """The ops that no patch takes, but for views."""
    held = {name for match in match_patches(index, patches) for name in match.cut.nodes}
    nodes = (node for node in index.graph.nodes if node.name not in {*held, *index.graph.views})
    return [name_of(node.op) for node in nodes if node.op != "input"]


def tilings(patch, rows):
    """Real sizes take several turns, steps and shares, which the offered tilings would not at these."""
    choices = [{"BN": 16, "BK": 16, "split": 2, "ahead": 16}, {"BN": 8, "lanes": 4, "turns": 2}]
    choices += [{"BN": 8, "lanes": 0, "turns": 3}] * (rows == 1)
    return [patch.with_config({"warps": 4, "stages": 2, "pdl": 1} | each) for each in choices]


@pytest.mark.parametrize(
    ("function", "rows", "dtype"),
    [
        (three, 1, torch.float32),
        (three, 19, torch.float16),
        (sandwich, 1, torch.float32),
        (sandwich, 3, torch.bfloat16),
        (halves, 1, torch.float16),
        (halves, 32, torch.float32),
        (sliced, 1, torch.float32),
        (sliced, 2, torch.float32),
        (capped, 1, torch.float32),
    ],
)
def test_one_patch_takes_it_all(rig, function, rows, dtype):
    def special(x, *_):
        x[1:2, ..., 0] = torch.nan

    index, patches = proposed(rig, function, rows, dtype)
    assert len(patches) == 1
    assert left_over(index, patches) == []
    assert "def prepare" not in patches[0].source
    # The normed rows are rounded, as the original's are, and so is the result.
    tolerance = None if dtype == torch.float32 else 2 * torch.finfo(dtype).eps
    rig.check([rig.variants(patches[0])[0], *tilings(patches[0], rows)], special, tolerance)


def test_widened_logits_hold_only_what_the_narrow_type_can(rig):
    _, (patch,) = proposed(rig, capped, 2, torch.bfloat16)
    logits = rig.run(rig.variants(patch)[0], rig.inputs(patch))
    assert logits.dtype == torch.float32
    assert torch.equal(logits, logits.bfloat16().float())


@pytest.mark.parametrize("eps", [None, 0.5])
def test_the_one_op_that_a_gpu_has_for_the_rms_norm(rig, eps):
    index, _ = proposed(rig, lambda m, x, _: m.a(F.layer_norm(x, (DEPTH,), m.gain)), 1)
    (norm,) = index.find("aten.native_layer_norm.default")
    args = {key: value for key, value in norm.args.items() if key != "bias"} | {"eps": eps}
    fused = Node(name=norm.name, op="aten._fused_rms_norm.default", args=args)
    graph = index.graph.model_copy(
        update={"nodes": [fused if each is norm else each for each in index.graph.nodes]}
    )
    (patch,) = rig.proposed(few_rows, [graph])
    assert left_over(GraphIndex(graph), [patch]) == []
    rig.check([patch], limit=1)


def reads_its_norm(m, x, _):
    normed = rms(x, m.gain)
    return m.square(normed) + normed


def returns_its_norm(m, x, _):
    normed = F.layer_norm(x, (DEPTH,))
    return normed, m.a(normed), m.c(normed)


def needs_the_other_product(m, x, _):
    first = m.a(x := rms(x, m.gain))
    return first, m.b(x) * first.softmax(-1)


def norms_the_columns(m, x, _):
    return m.a(x * x.mean(0, keepdim=True))


@pytest.mark.parametrize(
    "function", [reads_its_norm, returns_its_norm, needs_the_other_product, norms_the_columns]
)
def test_products_are_taken_whatever_else_reads_their_rows(rig, function):
    index, patches = proposed(rig, function, 2)
    assert not {"mm", "addmm"} & set(left_over(index, patches))
    rig.check(patches, limit=1)


def test_a_gate_beside_other_products_keeps_its_own_launch(rig):
    def parallel(m, x, _):
        return m.c(x), m.square(x), F.silu(m.a(x)) * m.b(x)

    index, patches = proposed(rig, parallel, 1)
    assert left_over(index, patches) == []
    assert ["with a gate" in patch.description for patch in patches] == [False, True]


def test_more_rows_and_weights_that_the_graph_computes(rig):
    assert not proposed(rig, three, 33)[1]
    _, (stored,) = proposed(rig, lambda m, x, _: x @ m.across, 1)
    _, (computed,) = proposed(rig, lambda m, x, _: x @ m.across.exp(), 1)
    assert [{each["pdl"] for each in patch.configs} for patch in (stored, computed)] == [{1}, {0}]
    _, (both,) = proposed(rig, lambda m, x, _: (x @ m.across.exp(), x.cumsum(-1) @ m.across), 1)
    assert {each["pdl"] for each in both.configs} == {0}


@pytest.mark.parametrize("rows", [1, 8, 32])
def test_the_first_tiling_fills_the_card_at_2048_columns(rows):
    card = known_card("h100")
    first = few_rows_tiles(Sizes(rows, 2048, [2048], 2, False, False), card)[0]
    assert 2048 // first["BN"] * first.get("split", 1) // first.get("turns", 1) >= 0.95 * card.multiprocessors


@pytest.mark.parametrize("rows", [1, 2, 8])
@pytest.mark.parametrize("gated", [False, True])
def test_up_to_eight_rows_and_their_norm_take_one_launch(rows, gated):
    first = few_rows_tiles(Sizes(rows, 2048, [8192], 2, gated, False), known_card("h100"))[0]
    assert "turns" in first


def test_the_choice_is_torchs_with_ties_zeros_and_nan(rig):
    head = nn.Linear(8, 2100)
    _, patch = rig.patches(
        few_rows, lambda x: head.to(x.device)(x).argmax(-1, keepdim=True), torch.randn(6, 8)
    )
    (logits,) = rig.inputs(patch)
    logits[0, [7, 2050]] = 9.0
    logits[1, [3, 2060, 2070]] = torch.tensor([torch.inf, -torch.nan, torch.nan], device=rig.device)
    logits[2] = -torch.inf
    logits[3:5] = -logits[3:5].abs() - 1
    logits[3, [2, 2099]] = torch.tensor([-0.0, 0.0], device=rig.device)
    for variant in rig.variants(patch):
        assert torch.equal(rig.run(variant, [logits]), logits.argmax(-1, keepdim=True))


def test_a_rotary_tables_angles_need_no_vendor_call(rig):
    def angles(frequencies, positions):
        return frequencies[None, :, None].expand(3, -1, 1) @ positions

    (patch,) = rig.patches(few_rows, angles, torch.rand(8), torch.rand(3, 1, 1))
    assert "triton" not in patch.source
    rig.check([patch])
    assert not rig.patches(few_rows, angles, torch.rand(8), torch.rand(3, 1, 2))


class FeedForward(nn.Module):
    def __init__(self, width, inner):
        super().__init__()
        self.norm, self.both = nn.RMSNorm(width), nn.Linear(width, 2 * inner)
        self.down = nn.Parameter(torch.randn(inner, width))

    def forward(self, x):
        gate, up = self.both(self.norm(x)).chunk(2, -1)
        return x + (F.silu(gate) * up) @ self.down


@pytest.mark.gpu
@pytest.mark.parametrize("rig", ["cuda"], indirect=True)
@pytest.mark.parametrize("rows", [1, 5, 32])
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_every_offered_tiling_at_a_real_size(rig, rows, dtype):
    patches = rig.patches(few_rows, FeedForward(1152, 6912).to(dtype), torch.randn(rows, 1152, dtype=dtype))
    assert len(patches) == 2
    rig.check(patches, tolerance=2**-6 if dtype == torch.bfloat16 else 1e-5)
