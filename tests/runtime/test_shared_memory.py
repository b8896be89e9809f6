"""A write in place shows in every input that shares the memory."""

import pytest
import torch
from torch import nn

from kernelopt.records.aten import GraphIndex
from kernelopt.records.patch import Patch
from kernelopt.runtime.backend import stitch
from kernelopt.runtime.overlap import writes_shared_memory
from kernelopt.runtime.tracing import trace_model


def write_then_read(written, read):
    written.add_(1)
    return read.relu() * 2


class Stateful(nn.Module):
    def __init__(self, written, read):
        super().__init__()
        self.written, self.read = nn.Buffer(written), nn.Buffer(read)

    def forward(self):
        return write_then_read(self.written, self.read)


def slices(start):
    """Two inputs of four values, from one tensor. The second begins at `start`."""
    memory = torch.ones(8)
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
