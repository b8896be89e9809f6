from pathlib import Path

import pytest
import torch

from kernelopt.agents.starter import starting_patch
from kernelopt.ir.aten import INPUT, WRITE_BACK, GraphIndex
from kernelopt.records.patch import Patch
from kernelopt.records.search import Target
from kernelopt.records.sources import variants
from kernelopt.runtime.compile.patches import GraphPatch, load_source
from kernelopt.runtime.compile.regions import reference
from kernelopt.runtime.compile.trace import trace_model
from kernelopt.tools.inductor.blocks import parse_blocks
from kernelopt.tools.inductor.launches import blank_launch, copied, original_launch
from kernelopt.verification.static.rules import refusals


class Cached(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.norm = torch.nn.LayerNorm(6)
        self.register_buffer("cache", torch.zeros(4, 6))

    def forward(self, x):
        y = self.norm(x).masked_fill(x > 1, float("-inf")).softmax(-1)
        self.cache.add_(y)
        return y.t().reshape(-1) * (torch.arange(24) >> 1 << 2 & 7), x.t()


def test_a_regions_starting_patch_computes_and_writes_what_it_does():
    with torch.no_grad():
        (graph,) = trace_model(Cached(), (torch.randn(4, 6),), {})
    region = (
        GraphIndex(graph).enclose({n.name for n in graph.nodes if n.op not in (INPUT, WRITE_BACK)}).region
    )
    source = starting_patch(Target(kind="graph", fingerprint="f", title="", region=region), "cpu")
    assert region.writes and not refusals(source, "graph")
    patch = Patch(kind="graph", fingerprint="f", source=source, description="", family="", region=region)
    theirs = [torch.randn(spec.shape) for spec in region.specs]
    own = copied(theirs)
    results = GraphPatch(patch)(*own)
    torch.testing.assert_close((results, own), (reference(region)(*theirs), theirs), rtol=0, atol=0)
    memory = {each.untyped_storage().data_ptr() for each in own}
    assert memory.isdisjoint(each.untyped_storage().data_ptr() for each in results)


@pytest.mark.parametrize("name", ["partitions", "template"])
def test_a_kernels_starting_patch_writes_what_inductors_does(name):
    pytest.importorskip("triton")
    from kernelopt.tools.triton_compile import interpreting

    recorded = Path(__file__).parents[1] / "recorded" / f"{name}.py"
    blocks = [block for block in parse_blocks(recorded.read_text()) if block.kind == "TRITON_GENERATED"]
    assert blocks
    for block in blocks:
        source = starting_patch(Target(kind="kernel", fingerprint="f", title="", block=block), "cuda")
        assert not refusals(source, "kernel")
        (patch,) = variants(
            Patch(kind="kernel", fingerprint="f", source=source, description="", family=""), 1
        )
        own = copied(theirs := blank_launch(block, "cpu"))
        with interpreting():
            load_source(patch.source).launch(*own)
            original_launch(block)(*theirs)
        torch.testing.assert_close(own, theirs, equal_nan=True)
