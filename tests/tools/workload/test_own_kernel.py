from pathlib import Path

import pytest
import torch

from kernelopt.agents.playbook.rule import propose
from kernelopt.agents.playbook.rules import retune_standalone
from kernelopt.configs.cards import known_card
from kernelopt.configs.layers import resolve
from kernelopt.errors import InputError
from kernelopt.ir.aten import GraphIndex
from kernelopt.records.roles import Brief, Capture
from kernelopt.runtime.compile.patches import GraphPatch
from kernelopt.runtime.compile.regions import reference
from kernelopt.runtime.compile.trace import trace_model
from kernelopt.tools.triton_compile import interpreting
from kernelopt.tools.workload import build, short_name, subject_of
from kernelopt.verification.static.rules import refusals

pytest.importorskip("triton")
EXAMPLE = (Path(__file__).parents[3] / "examples" / "scaled_gelu_kernel.py").read_text().replace("8192", "70")


def named(folder, source, launcher=""):
    (folder / "mine.py").write_text(source)
    return subject_of(
        resolve({"model": f"kernel:{folder}/mine.py{launcher}", "device": "cpu", "batch_size": 3})
    )


@pytest.mark.parametrize("launcher", ["launch", "forward"])
def test_a_kernel_is_one_region_whose_retuned_patches_agree_with_it(tmp_path, launcher):
    subject = named(tmp_path, EXAMPLE.replace("def launch", f"def {launcher}"), f":{launcher}")
    assert short_name(subject) == "mine"
    with interpreting():
        built = build(subject)
        x, scale = built.args
        expected = torch.nn.functional.gelu(x) * scale
        torch.testing.assert_close(built.model(x, scale), expected)
        (graph,) = trace_model(built.model, built.args)
        capture = Capture(machine=known_card("h100"), graphs=[graph], eager_ms=1.0)
        brief = Brief(subject=subject, capture=capture)
        patches = list(propose(retune_standalone.RULES, GraphIndex(graph), brief))
        assert "def scaled_gelu" in patches[0].region.source()
        assert patches[0].description == f"{launcher} with BLOCK=512, 4 warps"
        assert "cdiv(x.numel(), 512)" in patches[0].source
        assert len({patch.source for patch in patches}) == 10
        for run in (reference(patches[0].region), *map(GraphPatch, patches)):
            torch.testing.assert_close(run(x), expected)
    assert not refusals(patches[0].source, "graph")


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("def launcher(x): return x + 1", "has no `launch`. Did you mean launcher"),
        ("def launch(x, scale): return x + 1, x + 2", "must return one tensor"),
        ("def launch(x, scale): return x.mul_(scale) + 1", "writes into or returns its inputs"),
        ("def launch(x, scale): return x[1:]", "writes into or returns its inputs"),
        ("def launch(x): return x", "fails on the CPU.*TypeError"),
    ],
)
def test_a_launcher_that_breaks_the_contract_is_refused(tmp_path, body, message):
    with pytest.raises(InputError, match=message):
        build(named(tmp_path, f"{EXAMPLE.replace('def launch', 'def replaced')}\n{body}"))


HELION = """
import helion
import helion.language as hl
import torch

batch_size = 64

@helion.kernel(config=helion.Config(block_sizes=[32, 32]))
def launch(x: torch.Tensor, y: torch.Tensor) -> torch.Tensor:
    out = torch.empty_like(x)
    for tile in hl.tile(x.size()):
        out[tile] = x[tile] + y[tile]
    return out

def get_inputs():
    return [torch.randn(batch_size, 70), torch.randn(batch_size, 70)]
"""


def test_a_helion_kernel_is_one_region_too(tmp_path, monkeypatch):
    pytest.importorskip("helion")
    monkeypatch.setenv("HELION_INTERPRET", "1")
    built = build(named(tmp_path, HELION))
    (graph,) = trace_model(built.model, built.args)
    region = GraphIndex(graph).cut(graph.outputs).region
    assert "hl.tile" in region.source()
    torch.testing.assert_close(reference(region)(*built.args), torch.add(*built.args))
