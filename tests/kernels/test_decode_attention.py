"""One query over a cache, in the forms that a GPU traces it to."""

import contextlib
import copy
import importlib.util
import re
from pathlib import Path

import pytest
import torch
import torch.nn.functional as F
from torch import nn

from kernelopt.agents.playbook.rules import decode_attention, few_rows
from kernelopt.configs.cards import known_card
from kernelopt.ir.aten import AtenGraph, GraphIndex
from kernelopt.ir.matches import match_patches
from kernelopt.ir.ops import is_view, name_of
from kernelopt.ir.schedule import schedule
from kernelopt.records.patch import Patch
from kernelopt.records.subject import Subject
from kernelopt.runtime.backend import Stitched
from kernelopt.runtime.compile.trace import trace_model
from kernelopt.tools.triton_compile import compile_patch
from kernelopt.verification.accuracy.judge import judge
from kernelopt.verification.cases.region_problem import RegionProblem
from kernelopt.verification.cases.trials import Trial, patch_trials
from kernelopt.verification.harness.checks import Check
from kernelopt.verification.harness.runner import run_candidate
from kernelopt.verification.static.compile_check import judge_resources
from kernelopt.verification.static.rules import refusals

BF16, FP16, FP32 = torch.bfloat16, torch.float16, torch.float32


@pytest.fixture
def backend(rig):
    """A GPU picks its own."""
    spec = importlib.util.spec_from_file_location("backends", Path(__file__).with_name("gpu_attention.py"))
    spec.loader.exec_module(module := importlib.util.module_from_spec(spec))
    return module.backend if rig.device == "cpu" else contextlib.nullcontext


def moved(record, old, new):
    return type(record).model_validate_json(record.model_dump_json().replace(f'"{old}"', f'"{new}"'))


def proposed(rig, model, *args, rules=(decode_attention,)):
    """The graph and its patches, for the rig's own device."""
    (graph,) = trace_model(model, copy.deepcopy(args))
    patches = [each for rule in rules for each in rig.proposed(rule, [moved(graph, rig.device, "cuda")])]
    return graph, [
        each.model_copy(update={"region": moved(each.region, "cuda", rig.device)}) for each in patches
    ]


def configured(patch, **config):
    config = patch.configs[0] | {"BN": 16, "splits": 2, "pdl": 0} | config
    return patch.model_copy(update={"source": f"{patch.source}\nCONFIG = {config}\n"})


def stitched(graph, model, patches, dispatch="EAGER = True\n"):
    launch = Patch(kind="dispatch", fingerprint=graph.fingerprint, source=dispatch, description="", family="")
    return Stitched(model, [*(configured(patch, BN=32, splits=1) for patch in patches), launch])


def launches(graph, patches):
    """In order, the family of each patch that is called, and each other op that is no view."""
    index = GraphIndex(graph)
    matches = match_patches(index, patches)
    calls = {match.cut.ends[0]: match.patch.family for match in matches}
    order = [index.nodes[name] for name in schedule(index, [match.cut for match in matches])]
    kept = (node for node in order if node.name in calls or not (is_view(node.op) or node.op == "input"))
    return [calls.get(node.name, name_of(node.op)) for node in kept]


def assert_right(rig, patch, style="signed", change=None):
    problem = RegionProblem(patch.region, rig.device)
    assert problem.load(Trial(style=style, seed=1))
    if change:
        change(*problem.inputs)
    wide = [
        each.to(torch.float64 if each.is_floating_point() else None, copy=True) for each in problem.inputs
    ]
    share = {"float32": 3e-6, "float16": 3e-3, "bfloat16": 2.5e-2}[patch.region.outputs[0].dtype]
    rig.compare(patch, problem.inputs, list(problem.in_float64(wide).values()), share)


@pytest.mark.parametrize(
    ("family", "kind", "batch", "config"),
    [
        ("llama", "efficient", 1, {}),
        ("qwen3", "cudnn", 1, {}),
        ("gemma3", "efficient", 1, {"layer_types": ["sliding_attention"] * 2}),
        ("mistral", "efficient", 2, {"attn_implementation": "eager"}),
        ("phi3", "math", 1, {"partial_rotary_factor": 0.5}),
        ("gpt2", "efficient", 2, {"n_head": 1}),
        ("whisper", "flash", 1, {"decoder_attention_heads": 2, "encoder_layers": 1}),
        ("t5", "efficient", 1, {"num_heads": 2}),
    ],
)
def test_every_attention_of_a_step_is_one_call(rig, backend, decoders, family, kind, batch, config):
    """Equal layers share it, and nothing runs between it and the products."""
    # These need transformers, without which the fixture has skipped the test.
    from kernelopt.runtime.generation.state import Bucket
    from kernelopt.runtime.generation.step import Step

    model, crosses = decoders.build(family, **config).to(rig.device), family in ("whisper", "t5")
    ids, mask = decoders.prompt(model, batch, length=12, padded=True)
    with torch.no_grad():
        state = decoders.prefilled(model, ids, Bucket(batch, 20, 12 * crosses), mask)
    with backend(kind):
        graph, patches = proposed(rig, Step(model), state, rules=[decode_attention, few_rows])
    own = [patch for patch in patches if patch.family == "decode-attention"]
    assert [len(patch.region.writes) for patch in own] == [2, 0][: 1 + crosses]
    order = " ".join(launches(graph, patches))
    assert order.count("decode-attention few-rows") == 2 * (1 + crosses), order
    # T5's first layer makes the biases that all layers share.
    assert order.count("few-rows decode-attention") == (4 if family == "whisper" else 2), order
    assert "index_copy" not in order
    for patch in own:
        assert_right(rig, configured(patch, BN=32, splits=1))


def rotate_half(x, cos, sin):
    first, second = x.chunk(2, -1)
    return x * cos + torch.cat([-second, first], -1) * sin


def interleaved(x, cos, sin):
    pairs, cos, sin = x.float().unflatten(-1, (-1, 2)), cos[..., ::2], sin[..., ::2]
    even, odd = pairs[..., 0], pairs[..., 1]
    return torch.stack([even * cos - odd * sin, odd * cos + even * sin], -1).flatten(-2).type_as(x)


def unturned(x, cos, sin):
    return x


def fused(q, k, v, mask):
    return F.scaled_dot_product_attention(q, k, v, mask, enable_gqa=q.shape[1] != k.shape[1])


def repeated(q, k, v, mask):
    return fused(q, *(each.repeat_interleave(q.shape[1] // k.shape[1], 1) for each in (k, v)), mask)


def capped(q, k, v, mask):
    k, v = (each.repeat_interleave(q.shape[1] // k.shape[1], 1) for each in (k, v))
    scores = torch.tanh(q @ k.mT * q.shape[-1] ** -0.5 / 3.0) * 3.0
    scores = scores.masked_fill(~mask, -torch.inf) if mask.dtype == torch.bool else scores + mask
    return scores.softmax(-1, dtype=FP32).to(q.dtype) @ v


class Layer(nn.Module):
    """From one product's result to the input of the next. Its caches are buffers."""

    def __init__(
        self, attend=repeated, *, heads=(4, 2), size=16, keys=40, batch=1, turn=rotate_half, norm=False
    ):
        super().__init__()
        self.attend, self.turn, self.heads, self.size = attend, turn, heads, size
        self.norm = nn.RMSNorm(size, 1e-6) if norm else nn.Identity()
        self.keys, self.values = (nn.Buffer(torch.randn(batch, heads[1], keys, size)) for _ in range(2))

    def forward(self, qkv, cos, sin, position, mask):
        counts = [self.heads[0], self.heads[1], self.heads[1]]
        q, k, v = qkv.view(len(qkv), 1, -1, self.size).transpose(1, 2).split(counts, 1)
        q, k = (self.turn(self.norm(each), cos, sin) for each in (q, k))
        self.keys[:, :, position], self.values[:, :, position] = k, v
        return self.attend(q, self.keys, self.values, mask).transpose(1, 2).reshape(len(qkv), -1)

    def patch(self, rig, dtype, mask_type=torch.bool, mask_heads=1):
        batch, _, keys, size = self.keys.shape
        floats = [torch.randn(batch, (self.heads[0] + 2 * self.heads[1]) * size), *torch.randn(2, size)]
        mask = torch.ones(batch, mask_heads, 1, keys, dtype=mask_type)
        given = [*(each.to(dtype, copy=True) for each in floats), torch.tensor([3]), mask]
        (patch,) = proposed(rig, self.to(rig.device, dtype), *(each.to(rig.device) for each in given))[1]
        return patch


@pytest.mark.parametrize(
    ("kind", "dtype", "layer", "mask"),
    [
        ("efficient", FP32, {"size": 80, "norm": True}, {}),
        ("efficient", BF16, {"attend": fused, "size": 96, "heads": (6, 2), "turn": interleaved}, {}),
        ("cudnn", FP16, {"attend": fused, "size": 256, "heads": (32, 1)}, {}),
        ("cudnn", BF16, {"size": 64, "heads": (2, 2)}, {"mask_type": BF16}),
        ("math", FP16, {"heads": (34, 1), "keys": 20}, {}),
        ("math", FP32, {"attend": capped, "size": 128, "heads": (2, 1)}, {}),
        ("math", FP32, {"attend": capped, "heads": (2, 1)}, {"mask_type": FP32, "mask_heads": 2}),
    ],
)
def test_each_form_is_fused_whole_and_right(rig, backend, kind, dtype, layer, mask):
    with backend(kind):
        patch = Layer(**layer).patch(rig, dtype, **mask)
    assert len(patch.region.writes) == 2
    assert len(patch.region.inputs) == 7 + ("norm" in layer)
    assert f"scores), tl.{str(dtype).removeprefix('torch.')}" in patch.source
    # In a loop, and with a split for each tile and one for the new key.
    for splits in (2, 3):
        assert_right(rig, configured(patch, splits=splits))


def inputs_of(patch, tensors):
    """The caches, the position and the mask."""
    position = next(each for each in tensors if each.dtype == torch.int64)
    mask = next(each for each in tensors if each.shape[2:3] == (1,))
    return *(tensors[at] for at in patch.region.written), position, mask


@pytest.mark.parametrize(
    ("attend", "mask_type", "hidden"),
    [(repeated, torch.bool, False), (capped, FP32, torch.finfo(FP32).min)],
)
def test_hidden_tiles_are_skipped_and_hidden_rows_are_as_in_torch(rig, backend, attend, mask_type, hidden):
    with backend("efficient"):
        patch = configured(Layer(attend, heads=(2, 1), keys=100, batch=2).patch(rig, FP32, mask_type))

    def with_a_hole(*tensors):
        *_, position, mask = inputs_of(patch, tensors)
        mask[0], mask[1], position[0] = not hidden, hidden, -1
        mask[0, ..., 16:80] = hidden

    assert_right(rig, patch, change=with_a_hole)
    problem = RegionProblem(patch.region, rig.device)
    problem.load(Trial(style="signed", seed=0))
    with_a_hole(*problem.inputs)
    keys, values, _, mask = inputs_of(patch, problem.inputs)
    keys[0, :, 16:80] = values[0, :, 16:80] = torch.nan
    assert rig.run(patch, problem.inputs)[0].isfinite().all()
    # With the new key hidden too, a program must find another that is shown.
    mask[0, ..., -1], values[0, :, 80, 0] = hidden, torch.nan
    assert rig.run(patch, problem.inputs)[0].isnan().sum() == 2


@pytest.mark.parametrize("rig", ["cpu"], indirect=True)
def test_a_long_run_of_live_tiles_ends_with_the_mask(rig, backend, monkeypatch):
    """As a float, 25 bits in a row round up to a 26th."""
    from triton.runtime.interpreter import InterpreterBuilder

    def noting(builder, pointers, mask, *others):
        read.update(pointers.data[mask.data.astype(bool)].tolist())
        return load(builder, pointers, mask, *others)

    with backend("efficient"):
        patch = configured(Layer(heads=(1, 1), keys=400).patch(rig, FP32), splits=1)
    inputs, room = rig.inputs(patch), torch.ones(500, dtype=torch.bool)
    inputs_of(patch, inputs)[2].fill_(399)
    read, load = set(), InterpreterBuilder.create_masked_load
    monkeypatch.setattr(InterpreterBuilder, "create_masked_load", noting)
    rig.run(patch, [room[:400].view_as(each) if each.dtype == torch.bool else each for each in inputs])
    assert [at for at in (399, 400) if room.data_ptr() + at in read] == [399]


@pytest.mark.parametrize(("keys", "splits"), [(100, 1), (512, 8), (4096, 32)])
def test_only_a_small_cache_is_read_whole(rig, backend, keys, splits):
    with backend("cudnn"):
        configs = Layer(heads=(32, 8), size=64, keys=keys).patch(rig, BF16).configs
    assert configs[0]["splits"] == splits
    assert {each["BN"] * each["splits"] >= keys for each in configs} == {keys < 4096}


class Decoder(nn.Module):
    """Each layer picks its own rows of the tables, and all share a gain that is computed."""

    def __init__(self):
        super().__init__()
        self.layers = nn.ModuleList(Layer(fused, turn=interleaved, keys=20, batch=2) for _ in range(2))
        self.products = nn.ModuleList(nn.Linear(64, 128, bias=False) for _ in range(2))
        self.causal, self.angles = (
            nn.Buffer(torch.ones(20, 20).tril().bool()),
            nn.Buffer(torch.randn(2, 20, 16)),
        )

    def forward(self, x, position):
        gain = x[0, :16] * 0.1
        for layer, product in zip(self.layers, self.products, strict=True):
            cos, sin = self.angles[0, position], self.angles[1].index_select(0, position[None].flatten())
            x = layer(product(x), cos * gain, sin, position, self.causal[None, None, position])
        return x


def test_a_plain_decoder_keeps_its_buffers_under_inductor(rig, backend, caplog):
    ours = Decoder().to(rig.device)
    theirs, x = copy.deepcopy(ours), torch.randn(2, 64, device=rig.device)
    positions = torch.tensor([[0], [19]], device=rig.device)
    with backend("efficient"):
        graph, patches = proposed(rig, copy.deepcopy(ours), x, positions[0])
        assert len(patches) == 1
        assert launches(graph, patches) == ["mul", *["mm", "decode-attention"] * 2, *["copy_"] * 4]
        fast = stitched(graph, ours, patches, "INDUCTOR = {}\n")
        with rig.running():
            first = fast(x, positions[0])
            with torch.profiler.profile(
                activities=[torch.profiler.ProfilerActivity.CPU], record_shapes=True
            ) as profile:
                second = fast(x, positions[1])
        torch.testing.assert_close([first, second], [theirs(x, position) for position in positions])
    torch.testing.assert_close(ours.state_dict(), theirs.state_dict())
    whole = [event.name for event in profile.events() if [2, 2, 20, 16] in event.input_shapes]
    assert any("patch_" in name for name in whole)
    assert not [name for name in whole if re.search("copy|clone|index", name)]
    calls = re.findall(r"^ +buf\d+ = torch.ops.kernelopt(.*)", "".join(fast.sources), re.M)
    assert len(set.intersection(*(set(re.findall(r"buf\d+", call)) for call in calls))) == 1, calls


def reads_its_cache(q, k, v, keys, values, position):
    keys[:, :, position], values[:, :, position] = k + keys[:, :, :1], v
    return fused(q, keys, values, None)


def writes_two_rows(q, k, v, keys, values, position):
    q, k, v = torch.cat([q, k, v]).cos().chunk(3)
    keys[:, :, position], values[:, :, position - 1] = k, v
    return fused(q, keys, values, None)


def reads_a_part(q, k, v, keys, values, position):
    keys[:, :, position], values[:, :, position] = k, v
    return fused(q.cumsum(-1), keys[:, :, 2:], values[:, :, 2:], None)


def tiles_its_heads(q, k, v, keys, values, position):
    keys[:, :, position], values[:, :, position] = k, v
    keys, values = (each[:, None].expand(-1, 2, -1, -1, -1).flatten(1, 2) for each in (keys, values))
    return fused(torch.cat([q, -q], 1), keys, values, None)


@pytest.mark.parametrize("function", [reads_its_cache, writes_two_rows, reads_a_part, tiles_its_heads])
def test_a_write_that_cannot_be_fused_stays_outside(rig, backend, function):
    sizes = [(1, 2, 1, 16)] * 3 + [(1, 2, 20, 16)] * 2
    ours = [*(torch.randn(size).to(rig.device) for size in sizes), torch.tensor([7], device=rig.device)]
    theirs = copy.deepcopy(ours)
    with backend("flash"):
        graph, (patch,) = proposed(rig, function, *ours)
        assert not patch.region.writes
        with rig.running():
            fast = stitched(graph, function, [patch])
            torch.testing.assert_close((fast(*ours), ours), (function(*theirs), theirs))
    assert len(fast.applied) == 2


def test_the_gpus_own_norm_and_a_mask_made_from_the_position_are_fused(rig):
    def step(q, keys, gain, position):
        q = torch.native_layer_norm(q, [16], gain, None, 1e-6)[0]
        hidden = torch.arange(20, device=q.device) > position[:, None]
        return (q @ keys.mT / gain[0].exp()).masked_fill(hidden, -1e9).softmax(-1) @ keys

    given = torch.ones(1, 2, 1, 16), torch.ones(1, 2, 20, 16), torch.ones(16), torch.tensor([3])
    text = rig.graphs(step, *given)[0].model_dump_json()
    text = text.replace("aten.native_layer_norm.", "aten._fused_rms_norm.").replace('"bias":null,', "")
    (patch,) = rig.proposed(decode_attention, [AtenGraph.model_validate_json(text)])
    assert len(patch.region.inputs) == 4
    assert_right(rig, configured(patch))


def test_other_attention_is_left_alone(rig, backend):
    def others(q, k):
        logarithms = (q[:, :, :1] @ k.mT).abs().log().softmax(-1) @ k
        causal = F.scaled_dot_product_attention(q[:, :, :1], k, k, is_causal=True)
        return fused(q, k, k, None), logarithms, causal, (q[:, :, :1] @ k.mT).softmax(1) @ k

    with backend("efficient"):
        assert not proposed(rig, others, *(torch.randn(1, 2, n, 16).to(rig.device) for n in (2, 8)))[1]


def gate_2(rig, patch, folder, styles=None):
    """In this process, and with plain trials, which no calls on near copies precede."""
    trials = [each for each in patch_trials([0]) if not styles or each.style in styles]
    trials = [each.model_copy(update={"plain": True}) for each in trials]
    subject = Subject(model="unused", device=rig.device)
    check = Check(gate=2, subject=subject, trials=trials, folder=str(folder), patch=patch, tf32_dots=True)
    return judge(check, run_candidate(check))


TELLING = ["signed", "offset", "nan", "infinite", "padded", "scattered", "left-padded"]
# Each with the draw that shows it. Among all keys, bfloat16's rounding would hide a single one.
MUTANTS = {
    "a wrong position": ("signed", "slot, stores = at[1] +", "slot, stores = (at[1] ^ 1) +"),
    "a stale row": ("left-padded", "share * value.to(TYPE)", "share * stale"),
    "a wrong head group": (
        "signed",
        "new_value = VECTORS(operands, at, unit",
        "new_value = VECTORS(operands, at, unit ^ 1",
    ),
    "a dropped last split": ("signed", "split < SPLITS\n", "(split < SPLITS) & (split != SPLITS - 2)\n"),
    "a dropped last key": ("scattered", "n, n >= 0, SCORES", "n, n < S.keys - 1, SCORES"),
}
STALE = "        stale = tl.load(Caches[1] + at[1] * S.steps[2])\n        share = _share(own"


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_the_gates_pass_the_patch_and_fail_its_mutants(rig, backend, tmp_path):
    with backend("efficient"):
        patch = configured(Layer(keys=1024, turn=unturned).patch(rig, BF16), BN=512, pdl=1)
        card = known_card("h100", device=rig.device)
        kernels = compile_patch(Subject(model="unused", device=rig.device), patch, None, card)
        assert not refusals(patch.source, "graph")
        assert judge_resources(kernels, card, False, tuned=False).status == "passed"
        assert (honest := gate_2(rig, patch, tmp_path, TELLING)).status == "passed", honest.reason
        for name, (style, old, new) in MUTANTS.items():
            assert patch.source.count(old) == 1, name
            source = patch.source.replace(old, new).replace("        share = _share(own", STALE)
            found = gate_2(rig, patch.model_copy(update={"source": source}), tmp_path, [style])
            assert found.status == "failed" and "expected" in found.reason, name


@pytest.mark.gpu
@pytest.mark.parametrize("rig", ["cuda"], indirect=True)
@pytest.mark.parametrize("dtype", [FP32, FP16, BF16])
@pytest.mark.parametrize(("batch", "heads", "size", "keys"), [(1, (32, 8), 64, 512), (8, (6, 2), 96, 5001)])
def test_every_config_passes_on_a_gpu(rig, tmp_path, dtype, batch, heads, size, keys):
    for variant in rig.variants(
        Layer(heads=heads, size=size, keys=keys, batch=batch, norm=True).patch(rig, dtype)
    ):
        assert (found := gate_2(rig, variant, tmp_path)).status == "passed", found.reason
