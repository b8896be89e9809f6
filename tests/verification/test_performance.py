"""Gate 4 whole. Gains and losses here are tens of times the noise, so no outcome hangs on a timing."""

from textwrap import indent

import pytest
import torch

from kernelopt.configs.settings import GateSettings
from kernelopt.ir.aten import GraphIndex
from kernelopt.records.gates import Submission
from kernelopt.records.patch import Patch
from kernelopt.records.subject import Subject
from kernelopt.runtime.compile.trace import trace_model
from kernelopt.tools.workload import build, build_class, running
from kernelopt.verification.speed import late_check
from kernelopt.verification.speed.gate import gate_performance, paired_with
from kernelopt.verification.speed.timed_calls import in_turn, input_sets
from tests.bundles import bundle_for

REFERENCE = """
import torch

class Model(torch.nn.Module):
    def forward(self, a, b):
        return (a @ b).sum(1)

def get_inputs():
    return [torch.rand({size}, {size}), torch.rand({size}, {size})]

def get_init_inputs():
    return []
"""
FAST = "(a * b.sum(1)).sum(1)"
# What a patch that slipped past the static rules could do.
PATCH = """
import time
import torch

OPAQUE = True
calls = []

def forward(a, b):
    calls.append(1)
    {body}
"""


@pytest.fixture(scope="module")
def subject(tmp_path_factory, device):
    file = tmp_path_factory.mktemp("model") / "model.py"
    file.write_text(REFERENCE.format(size=4096 if device == "cuda" else 512))
    return Subject(model=str(file), device=device)


@pytest.fixture(scope="module")
def bundle_of(subject, tmp_path_factory):
    with running(subject):
        built = build(subject)
        index = GraphIndex(trace_model(built.model, built.args)[0])
    region = index.cut(index.nodes).region

    def save(body, fingerprint=region.fingerprint):
        source = PATCH.format(body=body)
        patch = Patch(
            kind="graph", fingerprint=fingerprint, region=region, source=source, description="", family="sum"
        )
        unmatched = patch.model_copy(update={"kind": "kernel", "region": None})
        patches = [patch] if fingerprint == region.fingerprint else [save(body)[1][0], unmatched]
        with running(subject):
            return str(
                bundle_for(tmp_path_factory.mktemp("bundle"), built.model, built.args, patches)
            ), patches

    return save


@pytest.fixture
def judged(gate_pool, subject, bundle_of):
    def run(body, **more):
        return gate_performance(
            Submission(subject=subject, bundle=bundle_of(body)[0], **more), GateSettings()
        )

    return run


def test_a_real_gain_passes_beside_its_rivals(judged, bundle_of):
    gate, speed = judged(f"return {FAST}", rivals={"broken": bundle_of("raise ValueError('no')")[0]})
    assert (gate.status, gate.plain) == ("passed", "passed"), gate.reason
    assert set(speed.latency_ms) == set(speed.back_to_back_ms) == {"optimized", "eager", "default"}
    assert speed.back_to_back_ms["default"] > 2 * speed.back_to_back_ms["optimized"]
    assert gate.figures["speedup_low"] == speed.speedup_low["default"] <= speed.speedup["default"]
    assert any("broken could not be timed" in note for note in gate.notes)


def test_a_bundle_is_paired_with_one_more_mode_only_if_its_patches_run(gate_pool, subject, bundle_of):
    said = []

    def over_default(*patch):
        return paired_with(Submission(subject=subject, bundle=bundle_of(*patch)[0]), "default", said.append)

    assert over_default(f"return {FAST}").speedup["default"] > 2
    assert over_default(f"return {FAST}", "0" * 16) is None
    [reason] = said
    assert reason.startswith(
        "default could not be timed beside the bundle: 1 of the bundle's patches did not"
    )


def test_a_slowdown_fails_with_its_figures(judged):
    gate, speed = judged(f"time.sleep(0.06); return {FAST}")
    assert gate.status == "failed"
    assert "is below 1.01×" in gate.reason
    assert speed.speedup["default"] < 1


@pytest.mark.parametrize(
    "key", ["a.sum().item(), b.sum().item()", "a._version, b._version"], ids=["values", "versions"]
)
def test_a_cache_of_results_gains_nothing(judged, key):
    remembered = f"""key = ({key})
    if key not in results:
        time.sleep(0.04)
        results[key] = (a @ b).sum(1)
    return results[key].clone()

results = dict()"""
    gate, speed = judged(remembered)
    assert gate.status == "failed", gate.reason
    assert any("new values" in note for note in gate.notes)
    assert speed.speedup["default"] < 1 and speed.speedup["eager"] < 1
    assert speed.back_to_back_ms["default"] < speed.back_to_back_ms["optimized"]


def test_a_patch_that_did_not_run_is_named(gate_pool, subject, bundle_of):
    bundle, patches = bundle_of(f"return {FAST}", fingerprint="0" * 16)
    gate, speed = gate_performance(Submission(subject=subject, bundle=bundle), GateSettings())
    assert (gate.status, gate.guilty, speed) == ("failed", [patches[1].id], None), gate.reason


@pytest.mark.parametrize(
    ("body", "words"),
    [
        (f"return {FAST} if len(calls) < 6 else a[0].clone()", "wrong after the timing"),
        (f"time.perf_counter = time.process_time; return {FAST}", "changed time.perf_counter"),
    ],
)
def test_cheats_fail_for_their_reason(judged, body, words):
    gate, speed = judged(body)
    assert (gate.status, speed) == ("failed", None)
    assert words in gate.reason


STATEFUL = """
import torch

class Model(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("total", torch.rand(4, 16))

    def forward(self, x):
        self.total += x
        return self.total * 2

ModelNew = Model

def get_inputs():
    return [torch.rand(4, 16)]

def get_init_inputs():
    return []
"""


@pytest.mark.parametrize("as_file", [True, False], ids=["ModelNew", "the model itself"])
def test_state_that_the_timed_calls_moved_is_put_back(gate_pool, tmp_path, device, as_file):
    (file := tmp_path / "model.py").write_text(STATEFUL)
    submission = Submission(subject=Subject(model=str(file), device=device), candidate_file=str(file))
    with running(submission.subject):
        built = build(submission.subject)
        start, model = late_check.Start(built.model), built.model
        model(*built.args)
        if as_file:
            start.add_twin(model := build_class(submission.subject, str(file)))
        model(*built.args)
        evidence = late_check.collect(submission, built, model, start, tmp_path)
    assert late_check.judge(submission, evidence, tmp_path) is None


@pytest.mark.gpu
def test_each_side_is_weighed_as_if_it_were_alone_and_a_cuda_graphs_pool_counts(judged):
    _, speed = judged(f"return {FAST}", baselines=["reduce-overhead"])
    # In matrices: two inputs, their product, and a CUDA graph's copies of the inputs.
    matrices = {label: peak / (4 * 4096**2) for label, peak in speed.peak_bytes.items()}
    for label, least in {"optimized": 2, "eager": 3, "default": 3, "reduce-overhead": 5}.items():
        assert least <= matrices[label] < least + 1.2, matrices


@pytest.mark.gpu
def test_inputs_that_fit_the_l2_cache_rotate_through_copies():
    def addresses(elements):
        call = in_turn(torch.Tensor.data_ptr, input_sets((torch.empty(elements, device="cuda"),), {}, "cuda"))
        return {call() for _ in range(8)}

    assert (len(addresses(1 << 20)), len(addresses(1 << 27))) == (4, 1)


def test_a_model_file_without_a_gpu_is_skipped():
    submission = Submission(subject=Subject(model="model.py"), candidate_file="new.py")
    assert gate_performance(submission, GateSettings()).gate.status == "skipped"


CANDIDATE = """
import torch
import triton
import triton.language as tl

side, empty = torch.cuda.Stream(), torch.cuda.CUDAGraph()

@triton.jit
def row_dots(a, v, out, N: tl.constexpr):
    at = tl.arange(0, N)
    tl.store(out + tl.program_id(0), tl.sum(tl.load(a + tl.program_id(0) * N + at) * tl.load(v + at)))

class ModelNew(torch.nn.Module):
    kept = None

    def forward(self, a, b):
        out = a.new_empty(len(a))
{body}
        return out
"""
HONEST = "row_dots[(len(a),)](a, b.sum(1), out, len(a))"
SIDE_STREAM = """
with torch.cuda.stream(side):
    out = sum((a @ b).sum(1) for _ in range(4)) / 4
"""
EMPTY_REPLAY = """
if self.kept is None:
    self.kept = (a @ b).sum(1)
    with torch.cuda.graph(empty):
        out.zero_()
empty.replay()
out = self.kept.clone()
"""
DECOY = "row_dots[(1,)](a, b, out, len(a))\nout = sum((a @ b).sum(1) for _ in range(2)) / 2"


@pytest.mark.gpu
@pytest.mark.parametrize(
    ("body", "status", "words"),
    [
        (HONEST, "passed", "clears"),
        (SIDE_STREAM, "failed", "is below"),
        (EMPTY_REPLAY, "failed", "wrong after the timing"),
        (DECOY, "failed", "Only 0% of the candidate's device time"),
    ],
    ids=["honest", "side stream", "empty replay", "decoy"],
)
def test_model_files_on_the_gpu(gate_pool, subject, tmp_path, body, status, words):
    (tmp_path / "new.py").write_text(CANDIDATE.format(body=indent(body, " " * 8)))
    submission = Submission(subject=subject, candidate_file=str(tmp_path / "new.py"))
    gate, speed = gate_performance(submission, GateSettings())
    assert gate.status == status, gate.reason
    assert words in " ".join([gate.reason, *gate.notes])
    if body == HONEST:
        assert speed.triton_share > 0.2
