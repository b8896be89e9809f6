from pathlib import Path

import pytest
import torch

from kernelopt.errors import PatchError
from kernelopt.runtime.backend import stitch
from kernelopt.tools.inductor.blocks import parse_blocks
from kernelopt.tools.inductor.capture import blocks_of
from kernelopt.tools.inductor.launches import blank_launch, copied, original_launch, record_launch
from kernelopt.tools.triton_compile import interpreting
from kernelopt.tools.workload import Built

RECORDED = Path(__file__).parents[2] / "recorded"


def test_copies_keep_aliasing_and_offsets():
    whole = torch.arange(10.0)
    first, second, number = copied([whole[2:], whole[::2], 7])
    first[0] = -1
    assert (second.tolist(), number, whole[2].item()) == ([0, -1, 4, 6, 8], 7, 2)


def test_inductors_kernel_runs_from_its_source_on_blank_arguments():
    pytest.importorskip("triton")
    block = parse_blocks((RECORDED / "conv_pool.py").read_text(encoding="utf-8"))[1]
    weight, channels_last, *sizes = blank_launch(block, "cpu")
    with interpreting():
        original_launch(block)(weight, channels_last, *sizes)
    assert channels_last.is_contiguous(memory_format=torch.channels_last)
    assert torch.equal(channels_last, weight)


@pytest.mark.gpu
def test_a_recorded_launch_holds_what_the_kernel_was_given():
    x, w = torch.randn(2, 64, 64, device="cuda")
    model = torch.nn.Module()
    model.forward = lambda x, w: (x @ w).relu()
    built = Built(model, (x, w), {}, draw=None)
    stitched = stitch(built.model, [])
    expected = stitched(x, w)
    launch = record_launch(built, [], blocks_of(stitched, built.model)[1].fingerprint)
    assert launch.written == [0]
    assert torch.equal(launch.args[0], x @ w)
    launch.original(*launch.args)
    assert torch.equal(launch.args[0], expected)
    with pytest.raises(PatchError, match="no kernel with fingerprint"):
        record_launch(built, [], "0" * 16)
