"""A write in place shows in every input that shares the memory."""

import warnings

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torch import nn
from torch.testing._internal.two_tensor import TwoTensor

import kernelopt
from kernelopt.errors import FallbackWarning, UncoveredCallError
from kernelopt.ir.aten import GraphIndex
from kernelopt.records.bundle import Coverage, Manifest
from kernelopt.records.guard import ANY_SIZE
from kernelopt.records.patch import Patch
from kernelopt.runtime.backend import Stitched, stitch
from kernelopt.runtime.bundle import save_bundle
from kernelopt.runtime.calls import describe_call, flatten, identity
from kernelopt.runtime.compile.trace import trace_model
from kernelopt.runtime.launch.overlap import writes_shared_memory
from tests.bundles import bundle_for


def write_then_read(written, read):
    written.add_(1)
    return read.relu() * 2


class Stateful(nn.Module):
    def __init__(self, written, read):
        super().__init__()
        self.written, self.read = nn.Buffer(written), nn.Buffer(read)

    def forward(self):
        return write_then_read(self.written, self.read)


def slices(start, device="cpu"):
    """Two inputs of four values, from one tensor. The second begins at `start`."""
    memory = torch.ones(8, device=device)
    return memory[:4], memory[start : start + 4]


def relu_patch(model, args):
    (graph,) = trace_model(model, args)
    index = GraphIndex(graph)
    region = index.cut([index.find("aten.relu.default")[0].name]).region
    # It marks its results, so that they tell which calls it served.
    source = "def forward(x):\n    return x.clamp(min=0) + 10\n"
    words = {"description": "test", "family": "test"}
    return Patch(kind="graph", fingerprint=region.fingerprint, region=region, source=source, **words)


PATCHED, SHARED = [22, 22, 22, 22], [4, 4, 2, 2]


def test_buffers_that_overlap_from_the_start_get_no_patch():
    patch = relu_patch(Stateful(*slices(4)), [])
    apart, overlapping = (stitch(Stateful(*slices(start)), [patch]) for start in (4, 2))
    assert (apart().tolist(), apart.applied) == (PATCHED, {patch.id})
    assert (overlapping().tolist(), overlapping.applied) == (SHARED, set())


class Writer(nn.Module):
    def __init__(self, in_two=False):
        super().__init__()
        self.in_two = in_two

    def forward(self, written, read):
        result = write_then_read(written, read)
        if self.in_two:
            torch._dynamo.graph_break()
            return result.relu()
        return result


@pytest.fixture
def bundle(tmp_path):
    model, patch = Writer(), relu_patch(write_then_read, slices(4))
    covers = [Coverage(call=describe_call(model, *flatten(slices(4), {})), patches=[patch.id])]
    return save_bundle(tmp_path / "bundle", [patch], Manifest(model=identity(model), covers=covers))


@pytest.mark.parametrize("strict", [False, True])
def test_a_graph_that_stays_eager_only_warns_where_another_is_patched(bundle, strict):
    fast = kernelopt.load(Writer(in_two=True), bundle, strict=strict)
    with pytest.warns(FallbackWarning, match="overlap. That graph runs eagerly"):
        assert fast(*slices(2)).tolist() == [14, 14, 12, 12]


def test_the_named_backend_warns_of_a_graph_that_stays_eager(bundle):
    compiled = torch.compile(Writer(), backend="kernelopt", options={"bundle": bundle})
    with pytest.warns(FallbackWarning, match="overlap. It stays eager"):
        assert compiled(*slices(2)).tolist() == SHARED


def test_a_strict_load_refuses_a_first_overlap_before_it_writes_and_serves_the_next_call(bundle):
    fast, (written, read) = kernelopt.load(Writer(), bundle, strict=True), slices(2)
    with pytest.raises(UncoveredCallError, match="Pass separate tensors"):
        fast(written, read)
    assert (written.tolist(), fast(*slices(4)).tolist()) == ([1] * 4, PATCHED)


@pytest.mark.parametrize("size", [4, 6], ids=["covered", "fallback"])
def test_overlap_is_right_without_any_patch(tmp_path, size):
    model = Writer()
    fast = kernelopt.load(model, bundle_for(tmp_path / "bundle", model, slices(4), []))
    with warnings.catch_warnings(action="ignore", category=FallbackWarning):
        for start in (size, 2):
            ours, theirs = torch.ones(12), torch.ones(12)
            result = fast(ours[:size], ours[start : start + size])
            assert torch.equal(result, model(theirs[:size], theirs[start : start + size]))


@pytest.mark.gpu
@pytest.mark.parametrize("first", [2, 4], ids=["overlapping_from_the_start", "apart_at_first"])
def test_an_eager_call_waits_for_the_last_one_on_another_stream(first):
    fast = stitch(write_then_read, [relu_patch(write_then_read, slices(4, "cuda"))])
    fast(*slices(first, "cuda"))
    inputs, streams = slices(2, "cuda"), [torch.cuda.Stream() for _ in range(2)]

    def two_calls(delay):
        inputs[0].fill_(1)
        torch.cuda.synchronize()
        with torch.cuda.stream(streams[0]):
            torch.cuda._sleep(delay)
            early = fast(*inputs)
        with torch.cuda.stream(streams[1]):
            late = fast(*inputs)
        torch.cuda.synchronize()
        return early.tolist(), late.tolist()

    # Loading a kernel and a stream's first allocation wait for the whole card.
    two_calls(1)
    assert two_calls(200_000_000) == (SHARED, [6, 6, 2, 2])


def test_only_the_calls_whose_inputs_overlap_go_without_the_patch():
    fast = stitch(write_then_read, [relu_patch(write_then_read, slices(4))])
    calls = [(torch.ones(4), torch.ones(4)), slices(2), slices(4)]
    assert [fast(*args).tolist() for args in calls] == [PATCHED, SHARED, PATCHED]
    assert [written.tolist() for written, _ in calls] == [[2, 2, 2, 2]] * 3


def test_buffers_that_come_to_overlap_are_noticed():
    model = Stateful(*slices(4))
    fast = stitch(model, [relu_patch(model, [])])
    assert fast().tolist() == PATCHED
    model.written, model.read = slices(2)
    assert fast().tolist() == SHARED


@pytest.mark.parametrize(
    ("other", "shared"),
    [
        (lambda x: x[0, 3:], True),
        (lambda x: x.view(torch.uint8)[0, 15:], True),
        (lambda x: x[:, 0], True),
        (lambda x: torch.from_numpy(x.numpy()), True),
        (lambda x: x[1], False),
        (lambda x: x[0, :0], False),
        (lambda x: 3, False),
    ],
)
def test_overlap_goes_by_addresses(other, shared):
    memory = torch.ones(2, 4)
    assert writes_shared_memory([memory[0], other(memory)], [0]) is shared
    assert not writes_shared_memory([memory[0], other(memory), torch.ones(1)], [2])


def interleaved(first, second):
    """Two inputs of one layout, which are columns of one tensor."""
    memory = torch.arange(16.0).view(4, 4)
    return memory[:, first], memory[:, second]


def write_then_multiply(written, read):
    written.add_(1)
    return (read[None] @ torch.eye(len(read)))[0].relu() * 2


def test_interleaved_slices_may_move():
    fast = stitch(write_then_multiply, [relu_patch(write_then_multiply, interleaved(0, 1))])
    for columns in [(0, 1), (3, 0), (2, 2)]:
        passed, expected = interleaved(*columns), interleaved(*columns)
        assert torch.equal(fast(*passed), write_then_multiply(*expected))
        assert torch.equal(passed[0]._base, expected[0]._base)


def write_then_read_two(written, first, second):
    written.add_(1)
    return first.relu() * 2 + second


def test_read_slices_that_overlap_beside_a_written_one_may_move():
    fast = stitch(write_then_read_two, [relu_patch(write_then_read, slices(4))])
    for starts in [(8, 0, 2), (12, 4, 6), (0, 4, 8)]:
        passed, expected = torch.arange(16.0), torch.arange(16.0)
        result = fast(*(passed[at : at + 4] for at in starts))
        assert torch.equal(result, write_then_read_two(*(expected[at : at + 4] for at in starts)))
        assert torch.equal(passed, expected)


def test_slices_that_lie_apart_get_the_patch_wherever_they_move():
    fast = stitch(write_then_read_two, [relu_patch(write_then_read, slices(4))])
    for starts in [(8, 0, 4), (12, 4, 6)]:
        memory = torch.arange(16.0)
        written, first, second = (memory[at : at + 4] for at in starts)
        assert torch.equal(fast(written, first, second), (first + 10) * 2 + second)


def test_a_parameter_that_comes_to_share_a_written_buffer_is_noticed():
    model = Stateful(*slices(4))
    model.read = nn.Parameter(torch.ones(4))
    fast = stitch(model, [relu_patch(model, [])])
    assert [fast().tolist(), fast().tolist()] == [PATCHED, PATCHED]
    model.read = nn.Parameter(model.written.fill_(1))
    assert fast().tolist() == [4, 4, 4, 4]


def test_sizes_that_change_are_checked_at_each_call():
    patch = relu_patch(write_then_multiply, slices(4)).model_copy(update={"guard": ANY_SIZE})
    fast = Stitched(write_then_multiply, [patch], dynamic=True)
    memory = torch.ones(16)
    for size, expected in [(4, [22] * 4), (8, [4, 4, 2, 2, 2, 2, 2, 2]), (5, [22] * 5)]:
        memory.fill_(1)
        assert fast(*map(torch.from_dlpack, (memory[:size], memory[6 : 6 + size]))).tolist() == expected


def test_two_storages_over_one_memory_are_noticed():
    fast = stitch(write_then_read, [relu_patch(write_then_read, slices(4))])
    assert fast(torch.ones(4), torch.ones(4)).tolist() == PATCHED
    assert fast(*map(torch.from_dlpack, slices(2))).tolist() == SHARED


def test_a_written_argument_may_be_a_parameter():
    class Reader(nn.Module):
        def __init__(self):
            super().__init__()
            self.read = nn.Parameter(torch.ones(4))

        def forward(self, written):
            return write_then_multiply(written, self.read)

    model = Reader()
    fast = stitch(model, [relu_patch(write_then_multiply, slices(4))])
    with torch.no_grad():
        fast(torch.ones(4))
        assert fast(model.read.detach()).tolist() == [4, 4, 4, 4]


def test_a_wrapper_subclass_compiles_without_patches():
    fast = stitch(write_then_read, [relu_patch(write_then_read, slices(4))])
    result = fast(torch.ones(4), TwoTensor(torch.ones(4), torch.zeros(4)))
    assert (result.a.tolist(), result.b.tolist(), fast.applied) == ([2] * 4, [0] * 4, set())


@given(st.lists(st.tuples(st.integers(0, 20), st.integers(0, 5), st.booleans()), max_size=5))
@settings(max_examples=300, derandomize=True, deadline=None)
def test_slices_overlap_exactly_when_a_written_one_shares_an_element(parts):
    memory = torch.zeros(32)
    views = [memory[start : start + size] for start, size, _ in parts]
    changed = [at for at, (*_, written) in enumerate(parts) if written]
    pairs = [(views[at], view) for at in changed for other, view in enumerate(views) if other != at]
    shared = any(np.shares_memory(first.numpy(), second.numpy()) for first, second in pairs)
    assert writes_shared_memory(views, changed) is shared


@pytest.mark.parametrize("dynamic", [False, True])
def test_views_of_a_dropout_that_does_nothing_show_its_input(dynamic):
    def views(x):
        own = x * 2
        kept, mine = (nn.functional.dropout(each[:, ::2], training=False) for each in (x, own))
        copied = kept.contiguous()
        return own, kept, kept[1:].t(), kept.chunk(2)[1], copied, copied[1], kept.contiguous(), mine[:, 1]

    def sharing(x, results):
        storages = [each.untyped_storage().data_ptr() for each in (x, *results)]
        return [storages.index(each) for each in storages], [each.tolist() for each in results]

    x = torch.arange(28.0).view(4, 7)
    assert sharing(x, Stitched(views, [], dynamic=dynamic)(x)) == sharing(x, views(x))
