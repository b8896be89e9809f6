"""Bundles of several entries, and of calls in several spellings. EAGER patches stand in for a search."""

import collections
import copy
import functools
import pickle
import types
import warnings

import pytest
import torch
from torch import nn

import kernelopt
from kernelopt.compat.dynamo import frame_counter
from kernelopt.configs.layers import resolve
from kernelopt.errors import FallbackWarning, InputError, UncoveredCallError
from kernelopt.records.bundle import Call, Coverage, Leaf, Manifest
from kernelopt.records.patch import Patch
from kernelopt.records.stats import Stats
from kernelopt.runtime.bundle import save_bundle
from kernelopt.runtime.calls import describe_call, flatten, identity
from kernelopt.runtime.compile.trace import trace_model
from kernelopt.runtime.entries import root_of
from kernelopt.tools.capture import signature_of
from kernelopt.tools.workload import build, running, subjects_of
from kernelopt.tools.workload.recorder import record
from kernelopt.tools.workload.sources.stashed import stash_with
from tests.bundles import bundle_for

close = torch.testing.assert_close
Pair = collections.namedtuple("Pair", "left right")


def eager_patches(model, args, kwargs=None):
    words = {"kind": "dispatch", "source": "EAGER = True\n", "description": "test", "family": "test"}
    return [Patch(fingerprint=graph.fingerprint, **words) for graph in trace_model(model, args, kwargs)]


def bundle_of(model, run, folder):
    """As a run makes it: from the calls as workers build them."""
    covers, patches = [], {}
    for subject in subjects_of(resolve({"model": stash_with(root_of(model), record(model, run), folder)})):
        signature, built = signature_of(subject), build(subject)
        with running(subject):
            own = {patch.id: patch for patch in eager_patches(built.model, built.args, built.kwargs)}
        covers.append(Coverage(call=signature.call, patches=list(own), subject=subject))
        patches |= own
    manifest = Manifest(model=signature.model, covers=covers)
    return save_bundle(folder / "bundle", list(patches.values()), manifest), [each.entry for each in covers]


class Codec(nn.Module):
    def __init__(self):
        super().__init__()
        self.down, self.heads = nn.Linear(8, 4), nn.ModuleList([nn.Linear(4, 8), nn.Linear(4, 2)])
        self.uses = nn.Parameter(torch.zeros(()))
        self.register_buffer("seen", torch.zeros(4))

    def encode(self, pair):
        self.uses += 1
        self.seen += 1
        return self.down(pair.left + pair.right) + torch.rand_like(self.seen)

    def decode(self, z):
        return self.heads[0](z)


class Masked(nn.Module):
    def __init__(self):
        super().__init__()
        self.layer = nn.Linear(4, 4)

    def forward(self, x, mask=None, scale=2, **more):
        y = self.layer(x) * scale + more.get("a", 0) - more.get("b", 0)
        return y if mask is None else y * mask


@pytest.fixture
def masked(tmp_path):
    def load(args, kwargs, model=None, **options):
        model = (model or Masked()).eval()
        path = bundle_for(tmp_path / "bundle", model, args, eager_patches(model, args, kwargs), kwargs)
        return model, kernelopt.load(model, path, **options)

    return load


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def test_one_bundle_serves_methods_and_submodules_and_warmup_leaves_no_trace(tmp_path, device):
    def run(m):
        torch.manual_seed(1)
        z = m.encode(Pair(x, x[:1].expand(2, 8)))
        return m.decode(z), m.heads[1](z)

    model, x = Codec().to(device).eval(), torch.randn(2, 8, device=device)
    path, entries = bundle_of(model, run, tmp_path)
    assert entries == ["encode", "decode", "heads.1.forward"]
    get_rng_state = torch.cuda.get_rng_state if x.is_cuda else torch.get_rng_state
    fast, random_state = kernelopt.load(model, path, strict=True), get_rng_state()
    kernelopt.warmup(fast)
    assert (model.uses, model.seen.sum(), kernelopt.stats(fast)) == (0, 0, Stats())
    assert torch.equal(get_rng_state(), random_state)
    frames = frame_counter()()
    close(run(fast), run(model))
    assert (frame_counter()(), kernelopt.stats(fast), model.uses) == (frames, Stats(patched=3), 2)
    assert type(model.heads[1]) is nn.Linear and list(fast.state_dict()) == list(model.state_dict())
    with pytest.raises(UncoveredCallError, match="decode: this call has other sizes"):
        fast.decode(x.new_ones(3, 4))
    for other in (copy.deepcopy(fast), pickle.loads(pickle.dumps(fast))):
        other.heads[1](x.new_ones(2, 4))
        assert kernelopt.stats(other) == Stats(patched=1)
    fast.heads[1] = nn.Identity()
    assert fast.heads[1] is model.heads[1]
    with pytest.raises(InputError, match="has no bundle"):
        kernelopt.stats(model)


def test_keywords_order_and_defaults_neither_miss_nor_compile(masked):
    x, a, b = torch.randn(3, 2, 4).clone().unbind()
    model, fast = masked([x], {"scale": 2, "a": a, "b": b}, strict=True)
    kernelopt.warmup(fast)
    frames = frame_counter()()
    spellings = [
        ((x,), {"b": b, "a": a}),
        ((), {"b": b, "x": x, "mask": None, "a": a}),
        ((x, None, 2), {"a": b, "b": a}),
    ]
    for args, kwargs in spellings * 2:
        close(fast(*args, **kwargs), model(*args, **kwargs))
    assert (frame_counter()(), kernelopt.stats(fast)) == (frames, Stats(patched=6))
    with pytest.raises(UncoveredCallError):
        fast(x, scale=2.0, a=a, b=b)


def test_code_that_sees_the_spelling_gets_the_callers_own(masked):
    class Ordered(Masked):
        def forward(self, x, **more):
            return torch.cat([self.layer(x), *more.values()])

    class Wrapped(Masked):
        @functools.wraps(Masked.forward)
        def forward(self, *args, **kwargs):
            return Masked.forward(self, *args, **{"scale": 5, **kwargs})

    x, a, b = torch.randn(2, 4), torch.randn(2, 4), torch.randn(2, 4)
    model, fast = masked([x], {"a": a, "b": b}, Ordered())
    close(fast(x=x, b=b, a=a), model(x, b=b, a=a))
    model, fast = masked([x], {}, Wrapped())
    close(fast(x, scale=2), model(x, scale=2))
    model, fast = masked([x], {})
    model.register_forward_pre_hook(lambda _, args: tuple(2 * each for each in args))
    close(fast(x=x), model(x=x))


@pytest.mark.parametrize("key", ["a:*", "}", "a,b:c{", ""])
def test_a_key_that_looks_like_nesting_is_served(masked, key):
    class Keyed(Masked):
        def forward(self, named):
            return named[key] + 1

    x = torch.randn(2)
    close(masked([{key: x}], {}, Keyed(), strict=True)[1]({key: x}), x + 1)


def test_a_call_that_knows_an_object_by_its_name_alone_is_served(tmp_path):
    class Shifted(nn.Module):
        def forward(self, x, options):
            return x + options.shift

    model, x = Shifted().eval(), torch.randn(2)
    options = types.SimpleNamespace(shift=-2 * x)
    leaves = Leaf(kind="cpu float32", shape=(2,)), Leaf(kind="SimpleNamespace")
    patches = eager_patches(model, [x, options])
    covers = [Coverage(call=Call(nesting="", leaves=leaves), patches=[patches[0].id])]
    path = save_bundle(tmp_path / "bundle", patches, Manifest(model=identity(model), covers=covers))
    fast = kernelopt.load(model, path, strict=True)
    with pytest.warns(FallbackWarning, match="can't make up a SimpleNamespace"):
        kernelopt.warmup(fast)
    close(fast(x, options=options), -x)


def test_each_reason_warns_once_and_is_counted(masked, monkeypatch):
    monkeypatch.setattr(torch, "compile", functools.partial(_without_plain_compiles, torch.compile))
    x = torch.randn(2, 4)
    model, fast = masked([x], {})
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        fast(x)
        for size in range(3, 103):
            fast(torch.ones(size, 4))
            fast(x, scale=size)
        with torch.enable_grad():
            fast(x)
        model.layer = nn.Linear(4, 1)
        monkeypatch.setattr(
            "kernelopt.runtime.graph_backend.cached_compile", lambda module, *_: module.forward
        )
        fast(x)
    stats, messages = (
        kernelopt.stats(fast),
        [str(each.message) for each in caught if each.category is FallbackWarning],
    )
    assert (stats.patched, stats.fallback, list(stats.reasons.values())) == (1, 202, [100, 100, 1, 1])
    for word, reason, message in zip(
        ("sizes", "values of `scale`", "gradients", "missed"), stats.reasons, messages, strict=True
    ):
        assert word in reason and message.startswith(reason)
    assert "this call is (cpu float32[2, 4], scale=3) in eval mode" in messages[1]


def _without_plain_compiles(compile, function, **options):
    return compile(function, **options) if "dynamic" in options else function


def test_warmup_covers_the_sizes_between(make_net, patches_for, tmp_path, monkeypatch):
    for user in ("graph_backend", "compile.cache"):
        monkeypatch.setattr(
            f"kernelopt.runtime.{user}.inductor_compile", lambda module, *_, **__: module.forward
        )
    model = make_net()
    inputs = {size: torch.randn(size, 4, 6, 6) for size in (1, 40, 21)}
    (fold,) = patches_for(model, inputs[40], dispatch=None)
    calls = [describe_call(model, *flatten([x], {})) for x in inputs.values()]
    *covers, between = (
        Coverage(call=call, patches=[fold.id] * (at > 0), unsound_compile=not at)
        for at, call in enumerate(calls)
    )
    manifest = Manifest(model=identity(model), covers=covers, between=between)
    fast = kernelopt.load(model, save_bundle(tmp_path / "bundle", [fold], manifest))
    monkeypatch.setattr("kernelopt.runtime.graph_backend.cached_compile", lambda module, *_: module.forward)
    kernelopt.warmup(fast)
    frames = frame_counter()()
    for size in (1, 2, 4, 6, 33, 40):
        fast(torch.randn(size, 4, 6, 6))
    assert (frame_counter()(), kernelopt.stats(fast).unchanged) == (frames, 1)


def test_whispers_encoder_and_step_are_served_as_generate_calls_them(tmp_path):
    transformers = pytest.importorskip("transformers")
    sizes = {"layers": 1, "attention_heads": 2, "ffn_dim": 16}
    config = transformers.WhisperConfig(
        **{f"{side}_{name}": size for side in ("encoder", "decoder") for name, size in sizes.items()},
        **dict.fromkeys(("pad_token_id", "bos_token_id", "eos_token_id", "decoder_start_token_id"), 1),
        vocab_size=32,
        d_model=16,
        num_mel_bins=8,
        max_source_positions=10,
        max_target_positions=32,
        begin_suppress_tokens=None,
    )
    model, audio = transformers.WhisperForConditionalGeneration(config).eval(), torch.randn(1, 8, 20)

    def run(m, audio=audio, tokens=4):
        return m.generate(audio, max_new_tokens=tokens, min_new_tokens=tokens)

    path, entries = bundle_of(model, run, tmp_path)
    assert entries == ["model.encoder.forward", "generate"]
    fast = kernelopt.load(model, path)
    kernelopt.warmup(fast)
    frames = frame_counter()()
    assert torch.equal(run(fast, -audio, 20), run(model, -audio, 20))
    stats = kernelopt.stats(fast)
    assert (stats.patched, stats.fallback, frame_counter()()) == (20, 0, frames)


def test_a_pipeline_is_served_whole_or_by_its_unet(tmp_path):
    diffusers = pytest.importorskip("diffusers")
    blocks = {"block_out_channels": (8,), "norm_num_groups": 4, "layers_per_block": 1}
    unet = diffusers.UNet2DModel(
        4, down_block_types=("DownBlock2D",), up_block_types=("UpBlock2D",), mid_block_type=None, **blocks
    )
    vqvae = diffusers.VQModel(num_vq_embeddings=8, mid_block_add_attention=False, **blocks)
    pipe = diffusers.LDMPipeline(vqvae=vqvae.eval(), unet=unet.eval(), scheduler=diffusers.DDIMScheduler())
    pipe.set_progress_bar_config(disable=True)

    def run(p):
        return p(num_inference_steps=3, generator=torch.Generator().manual_seed(0), output_type="np").images

    path, entries = bundle_of(pipe, run, tmp_path / "whole")
    assert (entries, pipe.scheduler.num_inference_steps) == (["unet.forward", "vqvae.decode"], None)
    fast, expected = kernelopt.load(pipe, path, strict=True), run(pipe)
    close(run(fast), expected)
    assert (kernelopt.stats(fast), pipe.unet is unet) == (Stats(patched=4), True)
    path, entries = bundle_of(unet, lambda _: run(pipe), tmp_path / "unet")
    pipe.unet = kernelopt.load(unet, path, strict=True)
    close(run(pipe), expected)
    assert (entries, kernelopt.stats(pipe)) == (["forward"], Stats(patched=3))
