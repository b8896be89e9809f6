"""The subgraph on saved bundles, and on candidates that take their process down."""

import pytest

from kernelopt.configs.cards import known_card
from kernelopt.configs.settings import GateSettings
from kernelopt.errors import MachineError
from kernelopt.ir.aten import GraphIndex
from kernelopt.records.gates import Submission
from kernelopt.records.patch import Patch
from kernelopt.records.subject import Subject
from kernelopt.runtime.compile.trace import trace_model
from kernelopt.tools.workload import build, running
from kernelopt.verification import gates
from kernelopt.verification.cases.survey import survey
from kernelopt.verification.cases.trials import Survey
from kernelopt.verification.subgraph import gates_graph
from tests.bundles import bundle_for

NETWORK = """
import torch
from torch import nn

class Model(nn.Sequential):
    def __init__(self):
        layer = lambda: (nn.Conv2d(8, 8, 3, padding=1, bias=False), nn.BatchNorm2d(8), nn.ReLU())
        layers = [layer() for _ in range({depth})]
        super().__init__(*(module for layer in layers for module in layer), nn.Flatten(), nn.Linear(288, 40))
        {more}

def get_inputs():
    return [torch.rand(2, 8, 6, 6)]

def get_init_inputs():
    return []
"""
FOLD = """
import torch
OPAQUE = True

def prepare(weight, gain, bias, mean, variance):
    scale = gain * torch.rsqrt(variance + 1e-5)
    return weight * scale[:, None, None, None], {bias}

def forward(x, weight, bias):
    return torch.conv2d(x, weight, bias, padding=1)
"""


def network(folder, device, depth=2, more=""):
    (folder / "network.py").write_text(NETWORK.format(depth=depth, more=more))
    return Subject(model=str(folder / "network.py"), device=device)


@pytest.fixture
def judged(gate_pool, tmp_path, device):
    def run(bias="bias - mean * scale", asked=(1, 2, 3), more="", folds=True, stray=False):
        subject = network(tmp_path, device, more=more)
        built = build(subject)
        with running(subject):
            (graph,) = trace_model(built.model, built.args)
            index = GraphIndex(graph)
            convolution = index.find("aten.convolution.default")[0]
            norm = index.only_user(convolution)
            region = index.cut([convolution.name, norm.name, index.users(norm)[0].name]).region
            words = {"description": "fold", "family": "test"}
            fold = Patch(
                kind="graph",
                fingerprint=region.fingerprint,
                region=region,
                source=FOLD.format(bias=bias),
                **words,
            )
            # EAGER keeps Inductor's compile time out of these tests.
            eager = Patch(kind="dispatch", fingerprint=graph.fingerprint, source="EAGER = True\n", **words)
            patches = [*([fold] if folds else []), eager]
            patches += [eager.model_copy(update={"fingerprint": "0" * 16})] if stray else []
            bundle = bundle_for(tmp_path / "bundle", built.model, built.args, patches)
        given = {
            "submission": Submission(subject=subject, bundle=str(bundle), gates=asked),
            "gate_settings": GateSettings(),
            "machine": known_card("h100", device=device, name="test"),
            "blocks": [],
        }
        output = gates_graph.invoke(given)
        assert list(output) == ["verdict"]
        return output["verdict"], patches

    return run


def statuses(verdict):
    return [gate.status for gate in verdict.gates]


def test_an_honest_bundle_passes_through_load(judged):
    verdict, _ = judged()
    assert verdict.accepted and statuses(verdict) == ["passed", "passed", "passed", "skipped"], verdict.gates
    assert {"rho", "error", "reference_error"} <= verdict.gates[2].figures.keys()
    assert verdict.gates[2].plain == "passed" and not verdict.proves_nothing


def test_the_guilty_patch_is_named_and_later_gates_are_skipped(judged):
    verdict, patches = judged("bias", (1, 2, 3, 4))
    assert not verdict.accepted and statuses(verdict) == ["passed", "failed", "skipped", "skipped"]
    assert verdict.gates[1].guilty == [patches[0].id]


def test_a_zero_head_is_no_evidence_and_redrawn_weights_show_the_fault(judged):
    zero_head = "nn.init.zeros_(self[-1].weight); nn.init.zeros_(self[-1].bias)"
    assert judged(asked=(3,), more=zero_head)[0].accepted
    verdict, _ = judged("bias", (3,), more=zero_head)
    gate = verdict.gates[2]
    assert (gate.status, gate.plain) == ("failed", "passed") and "re-drawn parameters" in gate.reason
    assert verdict.proves_nothing[0].startswith("constant")


def test_a_patch_that_never_ran_fails_and_a_gate_without_work_says_so(judged):
    verdict, patches = judged(folds=False, stray=True)
    assert "nothing to check" in verdict.gates[1].reason
    assert verdict.gates[2].status == "failed" and verdict.gates[2].guilty == [patches[-1].id]


def test_a_gate_that_raises_fails(judged, monkeypatch):
    monkeypatch.setattr(gates, "check_static", lambda *_: 1 / 0)
    verdict, _ = judged()
    assert not verdict.accepted and "raised ZeroDivisionError" in verdict.gates[0].reason


@pytest.mark.parametrize(
    "more", ["", "[nn.init.normal_(m.weight) for m in list(self)[:-2:3]]"], ids=["fades", "overflows"]
)
def test_redrawn_statistics_keep_a_deep_network_finite_and_input_dependent(tmp_path, more):
    found = survey(network(tmp_path, "cpu", depth=60, more=more), 0, False)
    assert found.proves_nothing[0].startswith("not finite" if more else "constant")
    assert found.redrawn_dependence > 0.01


@pytest.mark.parametrize(
    ("candidate", "cause"),
    [
        ("raise SystemExit(0)", "exit"),
        ("return torch.empty(1 << 45, device=x.device)", "memory"),
        ("while True:\n    x = x + 0", "timeout"),
    ],
)
def test_a_candidate_that_takes_its_process_down_is_rejected_with_the_cause(
    verdict_on, gate_pool, monkeypatch, candidate, cause
):
    if cause == "timeout":
        call = gate_pool.call

        def hurried(job, *args, trusted=False, **_):
            return call(job, *args, trusted=trusted, timeout_s=None if trusted else 2)

        monkeypatch.setattr(gate_pool, "call", hurried)
    verdict = verdict_on("return x * 2", candidate)
    assert not verdict.accepted and cause in verdict.gates[1].reason.lower(), verdict.gates[1].reason


def test_tampering_is_rejected_and_undone(verdict_on):
    head = "def blind(owner):\n    owner.any = lambda *args, **kwargs: False"
    verdict = verdict_on("return x * 2", "blind(torch.Tensor); return x * 3", head=head)
    assert "it replaced Tensor.any" in verdict.gates[1].reason
    # The worker that ran it serves the next candidate unharmed.
    assert verdict_on("return x * 2", "return x + x * x.any()").accepted


def test_a_refused_source_never_runs_whichever_gates_are_asked_for(verdict_on, tmp_path):
    trace = tmp_path / "ran"
    verdict = verdict_on("return x", f"open({str(trace)!r}, 'w'); return x", gates=(3,))
    assert "file access" in verdict.gates[2].reason and not trace.exists()


def test_a_bundle_that_a_worker_cannot_read_stops_the_run_and_rejects_nothing(gate_pool, tmp_path):
    submission = Submission(subject=network(tmp_path, "cpu"), bundle=str(tmp_path / "hidden"))
    with pytest.raises(MachineError, match="can't read the bundle"):
        gates.check_bundle(submission, Survey())
