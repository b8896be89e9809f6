import pytest
import torch

from kernelopt.errors import PatchError
from kernelopt.ir.aten import INPUT, Node, Region, TensorSpec
from kernelopt.records.patch import Patch
from kernelopt.runtime.compile.patches import GraphPatch
from kernelopt.tools.triton_compile import dry_patch, interpreting

pytest.importorskip("triton")

SOURCE = """
import torch
import triton
import triton.language as tl
from triton.language.extra.cuda import gdc_launch_dependents, gdc_wait

@triton.jit
def scale(Unused, Given, Out):
    X, W = Given
    at = tl.arange(0, 16)
    gdc_launch_dependents()
    w = tl.load(W + at)
    {}
    tl.store(Out + at, tl.load(X + at) * w)

def forward(x0, w0):
    out = torch.empty_like(x0)
    scale[(1,)](None, (x0, w0[:]), out, launch_pdl=True)
    return out
"""


def patch_with(*lines):
    spec = TensorSpec(shape=(16,), stride=(1,), dtype="float32")
    weight = spec.model_copy(update={"weight": True})
    region = Region(
        inputs=[Node(name="x0", op=INPUT, value=spec), Node(name="w0", op=INPUT, value=weight)],
        nodes=[Node(name="v0", op="aten.mul.Tensor", value=spec)],
    )
    source = SOURCE.format("\n    ".join(lines))
    return Patch(
        kind="graph", fingerprint=region.fingerprint, region=region, source=source, description="", family=""
    )


@pytest.mark.parametrize("wait", ["gdc_wait()", "tl.extra.cuda.gdc_wait()"])
def test_a_dependent_launch_interprets_and_compiles(wait):
    patch, x, w = patch_with(wait), torch.randn(16), torch.randn(16)
    with interpreting():
        assert torch.equal(GraphPatch(patch)(x, w), x * w)
    assert [kernel.name for kernel in dry_patch(patch, None, "cpu", 90)] == ["scale"]


@pytest.mark.parametrize(
    ("lines", "why"),
    [
        ([], "not all of its programs"),
        (["if tl.program_id(0) == 0: gdc_wait()"], "not all of its programs"),
        (["if tl.program_id(0) > 0: return", "gdc_wait()"], "not all of its programs"),
        (["tl.store(Out + at, w)", "gdc_wait()"], "stores before"),
        (["w += tl.load(X + 15 - at)", "gdc_wait()"], "no weight"),
        (["for _ in range(3): w += tl.load(X); X += 1", "gdc_wait()"], "no weight"),
    ],
)
def test_a_launch_that_could_race_is_refused(lines, why):
    with pytest.raises(PatchError, match=why):
        dry_patch(patch_with(*lines), None, "cpu", 90)
