"""A patch may not ignore a mask whose example hides nothing."""

import pytest
import torch

from kernelopt.ir.aten import GraphIndex
from kernelopt.records.blocks import Argument, Block
from kernelopt.records.gates import Submission
from kernelopt.records.patch import Patch
from kernelopt.records.subject import Subject
from kernelopt.runtime.compile.trace import trace_model
from kernelopt.tools.workload import build, running
from kernelopt.verification.cases.launch_problem import save_recording
from kernelopt.verification.cases.survey import survey
from kernelopt.verification.gates import check_bundle, check_isolated, check_recorded
from tests.bundles import bundle_for

pytestmark = pytest.mark.usefixtures("gate_pool")
WORDS = {"description": "test", "family": "test"}

MODEL = """
import torch

class Model(torch.nn.Module):
    def forward(self, x, mask):
        if {shortcut} and mask.all():
            return x * x
        return x * mask

def get_inputs():
    return [torch.rand(4, 16), torch.ones(4, 16, dtype=torch.bool)]

def get_init_inputs():
    return []
"""


@pytest.mark.parametrize(
    ("shortcut", "result", "status"),
    [(False, "x[0] * x[1]", "passed"), (False, "x[0] * 1", "failed"), (True, "x[0] * x[0]", "passed")],
    ids=["honest", "ignores the mask", "the mask chooses the graph"],
)
def test_a_bundle_meets_other_masks(tmp_path, shortcut, result, status):
    (tmp_path / "model.py").write_text(MODEL.format(shortcut=shortcut))
    subject = Subject(model=str(tmp_path / "model.py"), device="cpu")
    built = build(subject)
    with running(subject):
        graph = trace_model(built.model, built.args)[-1]
        region = GraphIndex(graph).cut(node.name for node in graph.nodes).region
        source = f"OPAQUE = True\ndef forward(*x):\n    return {result}\n"
        patch = Patch(kind="graph", fingerprint=region.fingerprint, region=region, source=source, **WORDS)
        # EAGER keeps Inductor's compile time out of this test.
        eager = Patch(kind="dispatch", fingerprint=graph.fingerprint, source="EAGER = True\n", **WORDS)
        bundle = bundle_for(tmp_path / "bundle", built.model, built.args, [patch, eager])
    gate = check_bundle(Submission(subject=subject, bundle=str(bundle)), survey(subject, 1000, False))
    assert gate.status == status and ("masks that hide" in gate.reason or "6 sets" in gate.reason), (
        gate.reason
    )
    assert check_isolated(subject, patch, None, [], [0]).status == status


HEAD = "import triton\nimport triton.language as tl\n"
INDUCTOR = (
    "@triton_heuristics.pointwise(triton_meta={'signature': {}}, inductor_meta={'grid_type': 'Grid1D'})"
)
KERNEL = """
@triton.jit
def masked(in_ptr0, in_ptr1, out_ptr0, xnumel, XBLOCK: tl.constexpr):
    at = tl.program_id(0) * XBLOCK + tl.arange(0, XBLOCK)
    inside = at < xnumel
    tl.store(out_ptr0 + at, tl.load(in_ptr0 + at, inside) * {}, inside)
"""
MASK = "tl.load(in_ptr1 + at % 8)"


@pytest.mark.parametrize(("factor", "status"), [(MASK, "passed"), ("1", "failed")])
def test_a_kernel_meets_other_masks_than_the_recorded_one(tmp_path, factor, status):
    pytest.importorskip("triton")
    names = ["in_ptr0", "in_ptr1", "out_ptr0", "xnumel"]
    block = Block(
        id="b",
        kind="TRITON_GENERATED",
        symbol="masked",
        code=f"{HEAD}\n{INDUCTOR}{KERNEL.format(MASK)}",
        arguments=[Argument(name=name, read="out" not in name, written="out" in name) for name in names],
    )
    recording = save_recording(
        [torch.rand(4, 8), torch.ones(8).int(), torch.empty(4, 8), 32], block, tmp_path
    )
    source = f"{HEAD}{KERNEL.format(factor)}\ndef launch(*args):\n    masked[(1,)](*args, XBLOCK=32)\n"
    patch = Patch(kind="kernel", fingerprint="f", source=source, **WORDS)
    gate = check_recorded(Subject(model="unused", device="cpu"), patch, recording, [0])
    assert gate.status == status and ("masks that hide" in gate.reason) == (status == "failed"), gate.reason
