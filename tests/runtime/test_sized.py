"""A CUDA graph for each size of a range."""

import math

import pytest
import torch
import torch.nn.functional as F
from torch import nn
from torch.nn.attention import SDPBackend, sdpa_kernel

import kernelopt
from kernelopt.compat.dynamo import mark_dynamic
from kernelopt.records.bundle import Coverage, Manifest
from kernelopt.records.patch import SYMBOLIC, Patch
from kernelopt.records.sizes import MOST_CAPTURED
from kernelopt.runtime.backend import Stitched
from kernelopt.runtime.bundle import save_bundle
from kernelopt.runtime.calls import describe_call, flatten, identity
from kernelopt.runtime.compile import unplanned
from kernelopt.runtime.warmup import _round_points
from tests.bundles import router_of
from tests.kernels import gpu_attention

REPLAY = Patch(
    kind="dispatch",
    fingerprint=SYMBOLIC,
    source="REPLAY = True\nEAGER = True\n",
    description="",
    family="replay",
)


class Mixer(nn.Module):
    """Any padding would change its result."""

    def __init__(self):
        super().__init__()
        self.layer = nn.Linear(64, 64)

    def forward(self, x, scale):
        return self.layer(x).softmax(0) * scale, x[1:]


def rows(count, device):
    x = torch.randn(count, 64, device=device)
    mark_dynamic(x, 0)
    return x


def test_a_graph_that_cannot_be_captured_is_launched_as_it_is():
    model, x = Mixer(), rows(5, "cpu")
    fast = Stitched(model, [REPLAY], dynamic=None)
    torch.testing.assert_close(fast(x, 2), model(x, 2))
    assert fast.applied == {REPLAY.id} and not fast.backend.replays_sizes


def test_a_warm_up_takes_all_sizes_or_the_round_ones():
    assert _round_points([range(1, 33)]) == [(size,) for size in range(1, 33)]
    points = _round_points([range(1, 33), range(16, 513)])
    assert len(points) <= MOST_CAPTURED and points == sorted(points, key=math.prod)
    assert {length for _, length in points} == set(range(16, 513, 16))


@pytest.mark.gpu
@pytest.mark.parametrize("warm", [False, True])
def test_each_size_replays_exactly_in_one_pool(warm):
    model, counts = Mixer().cuda(), [3001, *range(3, 3000, 37)]
    fast = Stitched(model, [REPLAY], dynamic=None)
    lane = fast.backend.shared.lane
    lane.warming = warm
    for count in counts * (1 if warm else 2):
        fast(rows(count, "cuda"), 2)
    lane.warming = False
    launcher, kept = fast.backend.whole, []
    compiled, launcher._compiled = launcher._compiled, None
    for count in counts[::-1] + counts:
        model.layer.bias.data.normal_()
        x = rows(count, "cuda")
        kept.append((fast(x, 2), model(x, 2)))
    for got, want in kept:
        torch.testing.assert_close(got[0], want[0])
        assert got[1].data_ptr() == want[1].data_ptr()
    launcher._compiled = compiled
    (instance,) = launcher._instances.values()
    assert instance.captures.bytes < 2**27
    for _ in range(3):
        fast(rows(4, "cuda"), 2)
    assert len(instance.captures.replays) == len(counts) + (not warm)
    for scale in 3, 3, 3, 5, 3:
        torch.testing.assert_close(fast(x, scale), model(x, scale))


class Attention(nn.Module):
    def forward(self, q, k, mask):
        q, k = q.transpose(1, 2), k.transpose(1, 2)
        given = {"attn_mask": mask[:, None, None]} if mask.dim() == 2 else {"is_causal": True}
        return F.scaled_dot_product_attention(q, k, k, enable_gqa=True, **given) + 1


def tokens(length, device, groups=4):
    given = [torch.randn(3, length, heads, 64, device=device).bfloat16() for heads in (4, groups)]
    mask = torch.where(torch.rand(3, length, device=device) > 0.3, 0.0, -torch.inf).bfloat16()
    mask[:, 0] = 0
    return *given, mask if groups == 4 else mask[..., None]


def loaded(model, folder, device, groups=4):
    patch = REPLAY.with_options(replay=False, eager=device == "cpu")
    low, middle, high = (describe_call(model, *flatten(tokens(n, device, groups), {})) for n in (9, 20, 70))
    covers = [Coverage(call=call, patches=[], unsound_compile=True) for call in (low, high)]
    between = Coverage(call=middle, patches=[patch.id])
    manifest = Manifest(model=identity(model), covers=covers, between=between)
    return kernelopt.load(model, save_bundle(folder, [patch], manifest), strict=True)


def test_a_served_input_compiles_as_before_in_another_model(tmp_path):
    fast, (q, k, mask) = loaded(Attention().eval(), tmp_path / "bundle", "cpu"), tokens(30, "cpu")
    mark_dynamic(k, 1)
    fast(q, k, mask), fast(*tokens(31, "cpu"))
    assert router_of(fast).stitched[None].backend.graphs == 1
    symbols = []

    def backend(module, inputs):
        symbols.append(sum(isinstance(each, torch.SymInt) for each in inputs))
        return module.forward

    torch.compile(lambda x: x + 1, backend=backend)(q)
    torch.compile(lambda x: x + 2, backend=backend)(k)
    assert symbols == [0, 1]


def test_a_warm_up_changes_only_its_own_model_and_no_hidden_row(tmp_path, monkeypatch):
    calls, efficient = [], unplanned.efficient_attention
    monkeypatch.setattr(
        unplanned,
        "efficient_attention",
        lambda *args, **kwargs: calls.append(1) or efficient(*args, **kwargs),
    )

    def takes_efficient(fast, length, row=None):
        calls.clear()
        q, k, mask = tokens(length, "cpu")
        if row is not None:
            mask[1] = row
        torch.testing.assert_close(fast(q, k, mask), model(q, k, mask), equal_nan=True)
        return bool(calls)

    model = Attention().eval()
    with gpu_attention.backend("cudnn"):
        warm, other = (loaded(model, tmp_path / name, "cpu") for name in ("warm", "other"))
        kernelopt.warmup(warm)
        assert not takes_efficient(other, 40)
        assert takes_efficient(warm, 40) and not takes_efficient(warm, 20)
        for length, row in enumerate([-torch.inf, torch.finfo(torch.bfloat16).min, -1e4, torch.nan], 41):
            assert not takes_efficient(warm, length, row)


@pytest.mark.gpu
@pytest.mark.parametrize("groups", [4, 2])
def test_after_a_warm_up_cudnn_plans_only_for_a_hidden_row(groups, tmp_path):
    model = Attention().eval()
    with sdpa_kernel(SDPBackend.CUDNN_ATTENTION):
        fast = loaded(model, tmp_path / "bundle", "cuda", groups)
        kernelopt.warmup(fast)
        planned = router_of(fast).shared.lane.planned
        before = len(planned)
        for length, row in (40, 0.0), (53, 0.0), (41, -torch.inf), (42, torch.finfo(torch.bfloat16).min):
            q, k, mask = tokens(length, "cuda", groups)
            mask[1] = row
            torch.testing.assert_close(fast(q, k, mask), model(q, k, mask), atol=0.04, rtol=0, equal_nan=True)
    assert before and len(planned) == before + 2 * (groups == 4)
