"""Which modes count as baselines. The models are products alone, for which Inductor builds no C++."""

from textwrap import indent

import pytest
import torch

from kernelopt.compat.dynamo import reset_dynamo
from kernelopt.configs.settings import GateSettings
from kernelopt.records.gates import Submission
from kernelopt.records.result import RECOMPILES, WRONG
from kernelopt.records.subject import Subject
from kernelopt.tools import baselines
from kernelopt.tools.baselines import Recompiles, baseline, steady_ms
from kernelopt.tools.workload import build, running
from kernelopt.verification.speed.baseline_check import Examiner, faults, findings, standard_of
from kernelopt.verification.speed.gate import RECOMPILED, gate_performance
from kernelopt.verification.speed.timed_calls import CompileWatch, timed_calls
from tests.bundles import bundle_for

MODEL = """
import itertools
import torch

class Model(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.w = torch.nn.Parameter(torch.randn(16, 16))
        self.blank = torch.nn.Parameter(torch.zeros(16, 16))
        self.calls, self.last = 0, [torch.eye(16)]

    def forward(self, x):
{body}

ModelNew = Model
turns = itertools.count()

@torch.compiler.disable
def drifted(x):
    return x + next(turns)

def get_inputs():
    return [torch.randn(16, 16)]

def get_init_inputs():
    return []
"""
# A stand-in for a miscompile, which no release of torch will mend.
TRANSPOSED = "({0}.T if torch.compiler.is_compiling() else {0})"
EVERY_TENTH = "if tenth():\n    self.calls += 1\nreturn x @ self.w"
TENTH = "\n@torch.compiler.disable\ndef tenth():\n    return next(turns) % 10 == 9\n"


@pytest.fixture
def subject_of(tmp_path, device):
    def write(body):
        (file := tmp_path / "model.py").write_text(MODEL.format(body=indent(body, " " * 8)) + TENTH)
        return Subject(model=str(file), device=device)

    return write


@pytest.mark.parametrize(
    ("body", "fault"),
    [
        (f"return x @ {TRANSPOSED.format('self.blank')}", WRONG),
        ("return torch.randn_like(x) @ self.blank + x", None),
        (f"self.last[0] = self.last[0] @ {TRANSPOSED.format('x')}\nreturn self.last[0]", WRONG),
        ("self.last[0] = self.last[0] @ x\nreturn self.last[0]", None),
        ("self.calls += 1\nreturn x @ self.w", RECOMPILES),
        ("self.calls = min(3, self.calls + 1)\nreturn x @ self.w", None),
    ],
    ids=[
        "hidden by zero weights",
        "random",
        "wrong with state",
        "right with state",
        "counts its calls",
        "settles",
    ],
)
def test_a_mode_has_a_time_only_if_it_is_right_and_steady(gate_pool, subject_of, body, fault):
    examined = Examiner(gate_pool, subject_of(body)).examine("default")
    assert (examined.fault, examined.latency_ms is None) == (fault, fault is not None), examined.detail
    assert bool(examined.detail) == bool(fault)


def test_eager_is_the_standard_where_no_option_helps(gate_pool, subject_of):
    examined = Examiner(gate_pool, subject_of(f"return x @ {TRANSPOSED.format('self.w')}")).up_to_standard()
    assert faults(examined) == dict.fromkeys(["default", "default+no-patterns", "default+unfused"], WRONG)
    assert standard_of(examined) == "eager"


def test_a_model_that_differs_from_itself_is_no_evidence_against_the_compiler(gate_pool, subject_of):
    examined = Examiner(gate_pool, subject_of("return drifted(x @ self.w)")).up_to_standard()
    assert (faults(examined), standard_of(examined)) == ({}, "default"), findings(examined)


def test_gate_4_reports_no_speed_over_a_baseline_that_recompiles_now_and_then(
    gate_pool, subject_of, tmp_path
):
    subject = subject_of(EVERY_TENTH)
    with running(subject):
        built = build(subject)
        bundle = bundle_for(tmp_path / "bundle", built.model, built.args, [])
    gate, speed = gate_performance(Submission(subject=subject, bundle=str(bundle)), GateSettings())
    assert (gate.status, speed, list(gate.figures)) == ("failed", None, [RECOMPILED]), gate.reason


@pytest.fixture
def fresh_dynamo():
    yield
    reset_dynamo()


def test_a_late_compile_is_noticed_and_laid_to_its_own_label(fresh_dynamo):
    def changing(after):
        compiled, steps = torch.compile(lambda x, step: x[step], backend="eager", dynamic=False), []
        return lambda: (steps.append(1), compiled(torch.ones(2), int(len(steps) > after)))

    with pytest.raises(Recompiles, match="while it was timed"):
        steady_ms(changing(after=4), "cpu")
    reset_dynamo()
    watch = CompileWatch()
    timed_calls(
        {"steady": lambda: None, "late": changing(after=4), "also steady": lambda: None}, "cpu", watch
    )
    assert watch.compiled() == {"late"}


def test_a_mode_that_meets_the_recompile_limit_in_one_call_is_no_baseline(fresh_dynamo, monkeypatch):
    def step(x, at):
        torch._dynamo.graph_break()
        return x[at]

    monkeypatch.setattr(baselines, "RECOMPILE_LIMIT", 2)
    with pytest.raises(Recompiles, match="limit"):
        baseline(lambda x: [step(x, at) for at in range(4)], "default")(torch.ones(4))


@pytest.mark.gpu
@pytest.mark.parametrize("mode", ["reduce-overhead", "reduce-overhead+freezing"])
def test_a_mode_that_overwrites_its_last_outputs_is_right(gate_pool, subject_of, mode):
    examined = Examiner(gate_pool, subject_of("return (x @ self.w).relu()")).examine(mode)
    assert (examined.fault, examined.detail) == (None, "")
