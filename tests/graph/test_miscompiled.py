"""A whole run on a model that Inductor gets wrong: it takes a softmax over the queries for attention."""

from pathlib import Path

import pytest
import torch

import kernelopt
from kernelopt.cli.summary import summary
from kernelopt.configs.cards import known_card
from kernelopt.configs.layers import resolve
from kernelopt.graph.nodes.finalists import next_finalists
from kernelopt.graph.policy.beam import SOUND_COMPILE, merged
from kernelopt.graph.reverify import reverify
from kernelopt.graph.run import run
from kernelopt.records.gates import GateResult, Verdict
from kernelopt.records.patch import Patch
from kernelopt.records.result import WRONG
from kernelopt.records.roles import Capture
from kernelopt.runtime.backend import kernelopt_backend
from kernelopt.runtime.bundle import read_bundle, save_bundle
from kernelopt.runtime.compile.patches import load_source
from kernelopt.runtime.loader import applied
from tests.bundles import bundle_for

MODEL = """
import torch

class Model(torch.nn.Module):
    def forward(self, slots, keys, values):
        return torch.softmax(slots @ keys.transpose(-2, -1) / 2.0, dim=-2) @ values

def get_inputs():
    return [torch.randn(1, 2, 8, 8) for _ in range(3)]

def get_init_inputs():
    return []
"""
source = load_source(MODEL)
SOUND, TUNED = (
    Patch(kind="dispatch", fingerprint="graph", source=f"INDUCTOR = {options}", description="", family=family)
    for family, options in ((SOUND_COMPILE, {"pattern_matcher": False}), ("tuned", {"max_autotune": True}))
)


@pytest.fixture(scope="module")
def result(tmp_path_factory):
    """With kernel patches alone, a run on the CPU finds nothing faster."""
    model, inputs = source.Model(), source.get_inputs()
    with torch.no_grad():
        if torch.allclose(torch.compile(model)(*inputs), model(*inputs), atol=1e-3):
            pytest.skip("this release of torch compiles the model rightly")
    folder = tmp_path_factory.mktemp("miscompiled")
    (folder / "model.py").write_text(MODEL)
    options = {"model": str(folder / "model.py"), "out": str(folder / "run"), "patches": ["kernel"]}
    options |= {"device": "cpu", "effort": "quick", "use.memory": False, "workers.sandbox": "off"}
    return run(resolve(options), quiet=True)


def test_the_wrong_mode_is_named_and_never_used(result):
    assert (result.status, result.failed_modes) == ("unchanged", {"default": WRONG})
    assert result.measured_against == result.best_mode == "default+no-patterns"
    assert result.recommended in result.baselines_ms.keys() == {"eager", "default+no-patterns"}
    report = Path(result.bundle).with_name("report.html").read_text("utf-8")
    for text in (summary(result), report):
        assert "torch.compile (default) gives wrong results" in text


def test_the_bundle_is_compiled_and_right_and_can_be_verified_again(result):
    model, inputs = source.Model().eval(), source.get_inputs()
    fast = kernelopt.load(model, result.bundle, strict=True)
    with torch.no_grad():
        torch.testing.assert_close(fast(*inputs), model(*inputs))
    assert len(applied(fast)) == 1
    (verdict,) = reverify(result.bundle, resolve({"workers.sandbox": "off"}))
    assert verdict.accepted and "default mode is wrong" in verdict.gates[-1].notes[0]


@pytest.mark.filterwarnings("ignore::kernelopt.errors.FallbackWarning")
@pytest.mark.parametrize("gradients", [False, True])
def test_calls_that_the_bundle_does_not_cover_are_right_too(result, gradients):
    model = source.Model().eval()
    inputs = [torch.randn(3, 2, 16, 8, requires_grad=gradients) for _ in range(3)]
    named = torch.compile(model, backend=kernelopt_backend, options={"bundle": result.bundle})
    with torch.set_grad_enabled(gradients):
        for fast in (kernelopt.load(model, result.bundle), named):
            torch.testing.assert_close(fast(*inputs), model(*inputs))


def test_without_patches_the_model_itself_is_called(tmp_path):
    class Traced(torch.nn.Module):
        def forward(self, x):
            return x + torch.compiler.is_compiling()

    model, x = Traced(), torch.zeros(2)
    with torch.no_grad():
        manifest = read_bundle(bundle_for(tmp_path, model, [x], [])).manifest
        covers = [manifest.covers[0].model_copy(update={"unsound_compile": True})]
        save_bundle(tmp_path, [], manifest.model_copy(update={"covers": covers}))
        assert kernelopt.load(model, tmp_path, strict=True)(x).tolist() == [0, 0]


def test_no_later_patch_undoes_the_sound_options():
    capture = Capture(machine=known_card("h100", device="cpu", name="cpu"), graphs=[], eager_ms=1.0)
    assert merged(capture, [SOUND], [TUNED]) == [TUNED, SOUND]


def test_the_sound_options_alone_are_no_finalist():
    verdict = Verdict(accepted=False, gates=[GateResult.of(3, "failed", "", guilty=[TUNED.id])])
    assert next_finalists(verdict, [TUNED, SOUND], [], 1.01) == []
