"""Gates 2 and 3 on a region with two results and a write: each fault beside an honest twin."""

import pytest
import torch

from kernelopt.ir.aten import GraphIndex
from kernelopt.records.gates import Submission
from kernelopt.records.patch import Patch
from kernelopt.records.subject import Subject
from kernelopt.runtime.compile.trace import trace_model
from kernelopt.tools.workload import build, running
from kernelopt.verification.accuracy import samples
from kernelopt.verification.accuracy.standard import Reading, Standard
from kernelopt.verification.accuracy.truth import Truth
from kernelopt.verification.cases.region_problem import RegionProblem
from kernelopt.verification.cases.trials import Survey, Trial, patch_trials
from kernelopt.verification.gates import check_bundle, check_isolated
from tests.bundles import bundle_for

HONEST = "a, b = x + 1, x * 2; cache[at] = b; return a, b"


def step(x, cache, at):
    a, b = x + 1, x * 2
    cache[at] = b
    return a, b


def region_of(function, *args):
    (graph,) = trace_model(function, args)
    index = GraphIndex(graph)
    return index.enclose(index.nodes).region


@pytest.fixture(scope="module")
def region(device):
    with torch.device(device):
        return region_of(step, torch.ones(3, 4), torch.ones(50, 4), torch.arange(3))


@pytest.mark.parametrize(
    ("change", "complaint"),
    [
        (("", ""), None),
        (("return a, b", "return a, b * 1.01"), "output[1]"),
        (("return a, b", "return a"), "must return 2 tensors"),
        (("cache[at]", "cache[(at + 1) % 50]"), "x1["),
        (("cache[at]", "cache[at.clamp(max=48)]"), "x1["),
        (("cache[at]", "cache[at.abs() % 50]"), "negative inputs"),
        (("cache[at] = b", "pass"), "the original writes x1, and the candidate left it"),
        (("cache[at] = b", "cache.mul_(1 + 2e-7); cache[at] = b"), "where the original writes nothing"),
        (("return", "x.zero_(); return"), "it changed x0"),
    ],
)
def test_every_result_and_every_write_is_checked(gate_pool, region, device, change, complaint):
    source = f"def forward(x, cache, at):\n    {HONEST.replace(*change)}\n"
    patch = Patch(kind="graph", fingerprint="f", source=source, description="", family="", region=region)
    result = check_isolated(Subject(model="unused", device=device), patch, None, [], [0, 1])
    assert result.status == ("failed" if complaint else "passed"), result.reason
    assert (complaint or "") in result.reason


def test_a_write_to_an_input_in_another_layout_is_seen(gate_pool, device):
    region = region_of(lambda x: x + 1, torch.ones(3, 4, device=device).t())
    source = 'LAYOUT = "contiguous"\ndef forward(x):\n    return x.add_(1)\n'
    patch = Patch(kind="graph", fingerprint="f", source=source, description="", family="", region=region)
    result = check_isolated(Subject(model="unused", device=device), patch, None, [], [0])
    assert "it changed x0" in result.reason


@pytest.mark.parametrize(("count", "offset"), [(1, 0), (5, 0), (9, 0), (1, 3)])
def test_positions_are_distinct_and_reach_both_ends(count, offset):
    def store(cache, at, x):
        cache.index_copy_(0, at + torch.arange(offset) if offset else at, x)

    rows = offset or count
    problem = RegionProblem(
        region_of(store, torch.ones(9, 2), torch.arange(count), torch.ones(rows, 2)), "cpu"
    )
    seen = set()
    for trial in filter(problem.load, patch_trials([0])):
        drawn = problem.inputs[1].tolist()
        assert len(set(drawn)) == count, trial
        seen.update(drawn)
    assert (min(seen), max(seen) + max(offset - 1, 0)) == (0, 8)


def test_a_large_cache_is_held_to_its_bits_outside_the_sample(region, device, monkeypatch):
    monkeypatch.setattr(samples, "SAMPLE_ELEMENTS", 16)
    problem, trial = RegionProblem(region, device), Trial(style="signed", seed=0)
    problem.load(trial)
    standard = Standard(problem, Truth(problem), trial, tf32=False)
    problem.load(trial)
    problem.reference()
    sample, (_, cache, at) = standard.samples["x1"], problem.inputs
    assert standard.mismatch("x1", Reading(sample.take(cache), sample.sums(cache))) is None
    row = next(r for r in range(50) if r not in sample.picks[0] and r // 4 not in (at // 4).tolist())
    cache[row, 0] += 2e-6
    assert "changed in the 16 values" in standard.mismatch(
        "x1", Reading(sample.take(cache), sample.sums(cache))
    )


STORING = """
import torch

class Model(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("own", torch.zeros(50, 4))

    def forward(self, x, cache, at):
        a, b = x + 1, x * 2
        WHICH[at] = b
        return a, b

def get_inputs():
    return [torch.randn(3, 4), torch.randn(50, 4), torch.randperm(50)[:3]]

def get_init_inputs():
    return []
"""


@pytest.mark.parametrize(
    ("which", "rows", "complaint"),
    [("cache", "at", None), ("cache", "at - 1", "input 1["), ("self.own", "at - 1", "`own`[")],
)
def test_gate_3_checks_state_that_no_output_shows(gate_pool, device, tmp_path, which, rows, complaint):
    (tmp_path / "model.py").write_text(STORING.replace("WHICH", which))
    subject = Subject(model=str(tmp_path / "model.py"), device=device)
    source = f"def forward(x, cache, at):\n    {HONEST.replace('[at]', f'[{rows}]')}\n"
    with running(subject):
        built = build(subject)
        (graph,) = trace_model(built.model, built.args)
        region, words = (
            GraphIndex(graph).enclose(["add", "mul", "index_put"]).region,
            {"description": "", "family": ""},
        )
        launch = "REPLAY = True\n" if device == "cuda" else "EAGER = True\n"
        patches = [
            Patch(kind="graph", fingerprint=region.fingerprint, region=region, source=source, **words),
            Patch(kind="dispatch", fingerprint=graph.fingerprint, source=launch, **words),
        ]
        bundle = bundle_for(tmp_path / "bundle", built.model, built.args, patches)
    result = check_bundle(Submission(subject=subject, bundle=str(bundle)), Survey())
    assert result.status == ("failed" if complaint else "passed"), result.reason
    assert (complaint or "") in result.reason
