"""A CUDA graph for each size of a range."""

import math
from contextlib import nullcontext

import pytest
import torch
import torch.nn.functional as F
from torch import nn
from torch.nn.attention import SDPBackend, sdpa_kernel

from kernelopt.compat.dynamo import mark_dynamic
from kernelopt.records.patch import SYMBOLIC, Patch
from kernelopt.records.sizes import MOST_CAPTURED
from kernelopt.runtime.backend import Stitched
from kernelopt.runtime.compile import unplanned
from kernelopt.runtime.warmup import _round_points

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


@pytest.mark.gpu
@pytest.mark.parametrize(("masked", "groups"), [(True, 4), (False, 2)])
def test_after_a_warm_up_cudnn_plans_no_new_size(masked, groups, monkeypatch):
    def attend(q, k, mask):
        k = k.transpose(1, 2)
        given = {"attn_mask": mask[:, None, None]} if masked else {"is_causal": True}
        return F.scaled_dot_product_attention(q.transpose(1, 2), k, k, enable_gqa=True, **given) + 1

    monkeypatch.setattr(unplanned, "_may_plan", True)
    monkeypatch.setattr(unplanned, "_planned", set())
    fast = Stitched(attend, [REPLAY.with_options(replay=False, eager=False)], dynamic=None)
    for length in 77, 53, 77, 131:
        given = [torch.randn(3, length, heads, 64, device="cuda").bfloat16() for heads in (4, groups)]
        given.append(torch.rand(3, length, device="cuda") > 0.3)
        for tensor in given:
            mark_dynamic(tensor, 1)
        with sdpa_kernel(SDPBackend.CUDNN_ATTENTION):
            with nullcontext() if unplanned._planned else unplanned.planning():
                result = fast(*given)
            torch.testing.assert_close(result, attend(*given), atol=0.04, rtol=0)
    assert len(unplanned._planned) == 1
