import contextlib

import pytest
import torch
import torch.nn.functional as F

from kernelopt.agents.playbook.rules import attention, merged_projections
from kernelopt.agents.targets import region_target
from kernelopt.configs.cards import known_card
from kernelopt.ir.aten import GraphIndex
from kernelopt.ir.matches import match_patches
from kernelopt.records.roles import Capture
from kernelopt.runtime.compile.regions import reference
from kernelopt.runtime.compile.rewrite import rewrite
from kernelopt.runtime.compile.trace import trace
from kernelopt.tools import variant_times
from kernelopt.tools.kernels.attention import flash
from kernelopt.tools.kernels.attention.spans import mask_spans
from kernelopt.verification.accuracy.numerics import PlainAttention
from kernelopt.verification.cases.region_problem import RegionProblem
from kernelopt.verification.cases.trials import Trial
from tests.kernels import gpu_attention

TOKENS = 75
SMALL = {"BM": 32, "BN": 16, "warps": 4, "stages": 2}
ROW, KEY = torch.arange(TOKENS)[:, None], torch.arange(TOKENS)
CAUSAL, WINDOW = KEY <= ROW, (KEY <= ROW) & (KEY > ROW - 40)


def attend(q, k, v, mask):
    k, v = (
        each[:, :, None, :].expand(-1, -1, q.shape[1] // each.shape[1], -1, -1).flatten(1, 2)
        for each in (k, v)
    )
    return F.scaled_dot_product_attention(q, k, v, mask)


def heads(dtype=torch.bfloat16, counts=(2, 1, 1), width=24):
    return [torch.randn(1, TOKENS, count, width).to(dtype).transpose(1, 2) for count in counts]


def backend(rig, name="cudnn"):
    return gpu_attention.backend(name) if rig.device == "cpu" else contextlib.nullcontext()


def truth_of(patch, inputs):
    wide = [each.double() if each.is_floating_point() else each for each in inputs]
    with PlainAttention():
        return reference(patch.region, inputs[0].device, torch.float64)(*wide)


@pytest.mark.parametrize(
    ("name", "dtype", "truths", "config"),
    [
        ("cudnn", torch.bfloat16, True, {"TMA": 1}),
        ("efficient", torch.float32, False, {}),
    ],
)
def test_any_mask_gives_the_masked_result(rig, name, dtype, truths, config):
    """Gate 2's masks have structure, holes and rows that are hidden as a whole."""
    mask = CAUSAL if truths else torch.zeros(TOKENS, TOKENS, dtype=dtype)
    with backend(rig, name):
        patch, *_ = rig.patches(attention, attend, *heads(dtype), mask)
    assert "shared_summary" in patch.source
    assert [(spec.shape[:2], spec.dtype == "bool") for spec in patch.region.specs[2:]] == [
        ((1, 1), False),
        ((TOKENS, TOKENS), truths),
    ]
    problem = RegionProblem(patch.region, rig.device)
    for style in ("padded", "left-padded", "scattered"):
        assert problem.load(Trial(style=style, seed=1))
        first, end, plain = mask_spans(problem.inputs[3]).T
        assert (end - first < TOKENS // 2).any() and plain.any()
        assert (first > end).any() == (style == "left-padded")
        rig.compare(patch.with_config(SMALL | config), problem.inputs, truth_of(patch, problem.inputs))


@pytest.mark.parametrize(("dtype", "most"), [(torch.float16, 15), (torch.bfloat16, 50)])
def test_scores_of_any_size_give_their_softmax(rig, dtype, most):
    """Each score is one exact product, the same for two keys. Half of the rows have only negative ones."""
    q, k, v = (each.to(rig.device) for each in heads(dtype, (1, 1, 1)))
    q[..., 1:] = 0
    q[0, 0, :, 0] = 2 ** torch.linspace(-most, most, TOKENS) * (-1) ** KEY
    k[0, 0, :, 0] = (2 ** (torch.rand(40) + most - 1))[KEY % 40]
    with rig.running():
        got = flash.attention(q, k, v, SMALL, 5.0, band=(39, 9))
    shown = ((KEY >= ROW - 39) & (KEY <= ROW + 9)).to(rig.device)
    truth = F.scaled_dot_product_attention(q.double(), k.double(), v.double(), shown, scale=5.0)
    torch.testing.assert_close(got.double(), truth, rtol=0, atol=0.03)


def test_the_tiles_that_a_mask_hides_are_not_read(rig):
    with backend(rig):
        patch, *_ = rig.patches(attention, attend, *heads(), CAUSAL)
    q, k, v, mask = rig.inputs(patch)
    mask.copy_((KEY >= 20) & (KEY < 60))
    truth = truth_of(patch, [q, k, v, mask])
    v[:, :, :16] = v[:, :, 64:] = torch.nan
    rig.compare(patch.with_config(SMALL), [q, k, v, mask], truth)


@pytest.mark.parametrize(
    ("shown", "band"),
    [
        (lambda row, key: key <= row, "(None, 0)"),
        (lambda row, key: (key <= row + 3) & (key > row - 50), "(49, 3)"),
        (lambda row, key: (key <= row) & (key != 5), None),
    ],
)
def test_a_mask_of_positions_alone_is_never_built(rig, shown, band):
    def model(q, k, v):
        key = torch.arange(TOKENS, device=q.device)
        return attend(q, k, v, shown(key[:, None], key))

    with backend(rig):
        patch, *others = rig.patches(attention, model, *heads())
    assert len(patch.region.inputs) == (3 if band else 4)
    assert (f"band={band}" in patch.source) == bool(band)
    assert any("backend" in other.source for other in others) == (band == "(None, 0)")
    inputs = rig.inputs(patch)
    rig.compare(patch.with_config(SMALL), inputs, truth_of(patch, inputs))


@pytest.mark.parametrize("given", [True, False])
@pytest.mark.parametrize("then", [torch.nan_to_num, lambda y: y.max(-1).indices])
def test_no_tile_is_skipped_where_the_model_can_make_a_number_of_a_nan(rig, given, then):
    """The first rows would get numbers from the kernel, and from `then` other ones than in eager."""

    def model(q, k, v, mask):
        key = torch.arange(TOKENS, device=q.device)
        return then(attend(q, k, v, mask if given else key <= key[:, None]) * 2)

    with backend(rig):
        (patch,) = rig.patches(attention, model, *heads(), CAUSAL)
    q, k, v, mask = rig.inputs(patch)
    mask.copy_(CAUSAL)
    v[:, :, -1] = torch.nan
    assert rig.run(patch.with_config(SMALL | {"BM": 64}), [q, k, v, mask]).isnan().all()


def test_variants_are_timed_under_the_masks_that_the_model_met(rig):
    def model(q, k, v, *masks):
        return [attend(q, k, v, masks[at]) for at in (0, 1, 1)]

    with backend(rig):
        graphs = rig.graphs(model, *heads(), CAUSAL, WINDOW)
    patch, *_ = rig.proposed(attention, graphs)
    capture = Capture(machine=known_card("h100"), graphs=graphs, eager_ms=1.0)
    target = region_target(patch.region, [GraphIndex(graphs[0])], capture)
    cases = variant_times.under_masks(target, rig.inputs(patch))
    assert [(inputs[3].tolist(), count) for inputs, count in cases] == [
        (WINDOW.tolist(), 2),
        (CAUSAL.tolist(), 1),
    ]


@pytest.mark.parametrize("hidden", [-torch.inf, -65504.0, -1e30])
def test_spans_leave_out_only_keys_without_weight(hidden):
    rows = [
        [hidden, 0, 0, hidden],
        [0, hidden, 0, hidden],
        [hidden, 0.5, 0, 0],
        [hidden, -65500, hidden, hidden],
    ]
    spans = mask_spans(torch.tensor([*rows, [torch.nan, hidden, 0, 0], [hidden] * 4])).tolist()
    assert spans[:5] == [[1, 3, 1], [0, 3, 0], [1, 4, 0], [0, 4, 0], [0, 4, 0]]
    assert spans[5] == ([4, 0, 1] if hidden == -torch.inf else [0, 4, 0])


def everything(q, k, v):
    """A mask that is expanded along the keys sends torch to its math backend."""
    rows = torch.arange(q.shape[2], device=q.device)[:, None] >= 0
    return attend(q, k, v, rows.expand(-1, k.shape[2])).transpose(1, 2)


def causal_in_groups(q, k, v):
    return F.scaled_dot_product_attention(q, k, v, is_causal=True, scale=0.3, enable_gqa=True)


def eager(q, k, v, bias):
    return (q @ k.mT / 5 + bias).softmax(-1, dtype=torch.float32).to(q.dtype) @ v


@pytest.mark.parametrize(
    ("model", "counts", "says"),
    [
        (everything, (2, 1, 1), "band=(None, None)"),
        (causal_in_groups, (4, 2, 2), "band=(None, 0)"),
        (eager, (2, 2, 2), "spans=summary"),
    ],
)
def test_attention_that_is_written_out_in_16_bits(rig, model, counts, says):
    given = [*heads(counts=counts), *[torch.zeros(TOKENS, TOKENS).bfloat16()] * (model is eager)]
    with gpu_attention.backend("math"):
        patch, *_ = rig.patches(attention, model, *given)
    assert says in patch.source
    assert [spec.shape[1] for spec in patch.region.specs if len(spec.shape) == 4] == list(counts)
    rig.check([patch], limit=1)


def test_weights_on_the_right_of_a_product_are_no_attention(rig):
    assert not rig.patches(attention, lambda q, k, v: v.mT @ (q @ k.mT).softmax(-1), *heads(counts=(2, 2, 2)))


def test_a_patch_serves_symbolic_sizes(rig):
    """Its views name the length, and its mask is a weight only while that is fixed."""
    applied = []

    def model(q, k, v):
        key = torch.arange(q.shape[2], device=q.device)
        mask = key <= key[:, None]
        return attend(attend(q, k, v, mask), k, v, mask)

    def patched(module, inputs):
        traced = trace(module, inputs)
        index = GraphIndex(rig.on_gpu(traced.graph))
        applied.extend(match_patches(index, [patch], admits=lambda it: traced.admits(it.patch.guard, it.cut)))
        rewritten = rewrite(traced, applied, inputs)
        assert str(rewritten.module.graph).count("rewrite.summarized") == 1
        return lambda *values: rewritten.module(*(values[at] for at in rewritten.kept))

    with gpu_attention.backend("cudnn"):
        patch, *_ = rig.patches(attention, model, *heads(counts=(4, 2, 2)), ranges={"tokens": (2, TOKENS)})
        patch = patch.with_config(SMALL | {"BM": 64, "BN": 64})
        given = [each[:, :, :37].to(rig.device).clone() for each in heads(counts=(4, 2, 2))]
        for each in given:
            torch._dynamo.mark_dynamic(each, 2)
        with rig.running():
            got = torch.compile(model, backend=patched)(*given)
    assert len(applied) == 2 and patch.region.specs[1].shape[1] == 2
    torch.testing.assert_close(got.double(), model(*(each.double() for each in given)), rtol=0, atol=0.04)


def test_merged_projections_take_the_math_backend_and_its_mask(rig):
    class Layer(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.layers = torch.nn.ModuleList(torch.nn.Linear(16, 16) for _ in range(3))

        def forward(self, x, mask):
            given = (layer(x).view(1, -1, 1, 16).transpose(1, 2) for layer in self.layers)
            return F.scaled_dot_product_attention(*given, mask).transpose(1, 2)

    with gpu_attention.backend("math"):
        patch, *_ = rig.patches(merged_projections, Layer().half(), torch.randn(1, TOKENS, 16).half(), CAUSAL)
    assert "spans=summary" in patch.source
    rig.check([patch], lambda x, mask, *_: (x.mul_(0.3), mask.copy_(WINDOW)), 4e-3, limit=1)
