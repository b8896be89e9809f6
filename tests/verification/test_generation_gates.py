"""Gates 2 and 3 on a step whose cache write and attention are a patch's, honest or faulty."""

import weakref
from types import SimpleNamespace

import pytest
import torch

from kernelopt.configs.cards import known_card
from kernelopt.ir.aten import GraphIndex
from kernelopt.records.gates import Submission
from kernelopt.records.generation import Pace
from kernelopt.records.patch import Patch
from kernelopt.records.subject import Subject
from kernelopt.runtime import loader
from kernelopt.runtime.compile.trace import trace_model
from kernelopt.runtime.generation.state import Bucket
from kernelopt.tools.workload import build
from kernelopt.tools.workload.buckets import timed_request
from kernelopt.tools.workload.builder import build_root
from kernelopt.verification.accuracy.judge import judge
from kernelopt.verification.accuracy.numerics import widened
from kernelopt.verification.accuracy.standard import Standard
from kernelopt.verification.accuracy.truth import Truth
from kernelopt.verification.cases import model_problem
from kernelopt.verification.cases.model_problem import ModelProblem
from kernelopt.verification.cases.trials import Survey, Trial, patch_trials
from kernelopt.verification.gates import check_static, memory_share
from kernelopt.verification.harness.checks import Check
from kernelopt.verification.harness.runner import run_candidate
from kernelopt.verification.speed.baseline_run import run_baseline
from kernelopt.verification.speed.capture import capture
from kernelopt.verification.speed.timed_calls import SECONDS_PER_LABEL
from tests.bundles import bundle_for

pytest.importorskip("transformers")
from kernelopt.verification.generation import accuracy
from kernelopt.verification.generation.paces import Paces, first_of, static_generate
from kernelopt.verification.generation.scripts import Script, greedy_tokens, request, scripts_for, taught
from kernelopt.verification.generation.speed import verdict_on

pytestmark = pytest.mark.filterwarnings("ignore::kernelopt.errors.FallbackWarning")
CAPACITY, SPLIT = 48, 32
ATTENTION = """
import os

import torch

OPAQUE = True


def forward({arguments}):
    at, fault = int(slot), os.environ["FAULT"]
    row = at - (fault == "wrong position" and at == keys.shape[2] - 1)
    keys[:, :, row] = key[:, :, 0]
    if not (fault == "stale cache row" and at % {split} == 0):
        values[:, :, row] = value[:, :, 0]
    heads = torch.arange(query.shape[1])
    groups = heads % keys.shape[1] if fault == "wrong head group" else heads // 2
    end = at // {split} * {split} if fault == "dropped last split" and at >= {split} else keys.shape[2]
    scale = query.shape[3] ** -0.5 * (1.02 if fault == "slightly wrong scale" else 1)
    seen = [each[:, groups, :end].float() for each in (keys, values)]
    attend = torch.nn.functional.scaled_dot_product_attention
    attended = attend(query.float(), *seen, mask[..., :end], scale=scale)
    return attended.to(query.dtype)
"""
MUTANTS = ["wrong position", "stale cache row", "wrong head group", "dropped last split"]


class Gates:
    """One compile serves every fault, which the loaded patch reads from the environment."""

    def __init__(self, folder, decoders, dtype):
        decoders.build("llama", num_hidden_layers=1).config.save_pretrained(folder / "model")
        sizes = {"batch": 2, "context": CAPACITY}
        step = {"generate": {}, "entry": "generate", "call": 0, "prompt": 5, "sizes": sizes}
        self.subject = Subject(model=f"hf:{folder}/model", dtype=dtype, uncached=False, **step)
        built = build(self.subject)
        with torch.no_grad():
            (graph,) = trace_model(built.model, built.args)
        self.cut, self.arguments = self._cut(GraphIndex(graph))
        eager = Patch(
            kind="dispatch",
            fingerprint=graph.fingerprint,
            source="EAGER = True\n",
            description="",
            family="eager",
        )
        self.bundle = bundle_for(folder / "bundle", built.model, built.args, [self.patch(), eager])
        self.loaded = loader.load(build_root(self.subject), self.bundle)

    def _cut(self, index):
        nodes = index.graph.nodes
        writes = [node for node in nodes if "index_copy" in node.op]
        attention = next(node for node in nodes if "scaled_dot_product" in node.op)
        body = nodes[nodes.index(writes[0]) : nodes.index(attention) + 2]
        where = index.nodes[attention.operands[3]]
        (keys, slot, key), (values, _, value) = (node.operands for node in writes)
        roles = {keys: "keys", slot: "slot", key: "key", values: "values", value: "value"}
        roles |= {attention.operands[0]: "query", where.operands[0]: "mask"}
        cut = index.cut([node.name for node in body], [body[-1].name], [node.name for node in writes])
        return cut, ", ".join(roles[name] for name in sorted(roles, key=cut.names.get))

    def patch(self):
        source, region = ATTENTION.format(arguments=self.arguments, split=SPLIT), self.cut.region
        return Patch(
            kind="graph",
            fingerprint=region.fingerprint,
            region=region,
            source=source,
            description="",
            family="attention",
        )

    def second(self, fault, folder, monkeypatch):
        monkeypatch.setenv("FAULT", fault)
        check = Check(
            gate=2,
            subject=self.subject,
            trials=patch_trials([1, 2, 3]),
            folder=str(folder),
            patch=self.patch(),
        )
        return judge(check, run_candidate(check))

    def third(self, fault, folder, monkeypatch):
        monkeypatch.setattr(loader, "load", lambda *_: self.loaded)
        monkeypatch.setenv("FAULT", fault)
        submission = Submission(subject=self.subject, bundle=str(self.bundle))
        return accuracy.judge(self.subject, submission.seed, accuracy.play(submission, folder), folder)


@pytest.fixture(scope="module", params=["float32", "bfloat16"])
def gates(request, tmp_path_factory, decoders):
    return Gates(tmp_path_factory.mktemp(request.param), decoders, request.param)


def test_the_honest_twin_passes(gates, tmp_path, monkeypatch):
    third = gates.third("none", tmp_path, monkeypatch)
    assert (third.status, gates.second("none", tmp_path, monkeypatch).status) == ("passed", "passed")
    assert "up to the last slot, across the bucket's end" in third.reason


@pytest.mark.parametrize("fault", MUTANTS)
def test_gate_3_catches_each_mutant(gates, fault, tmp_path, monkeypatch):
    third = gates.third(fault, tmp_path, monkeypatch)
    assert third.status == "failed"
    assert ("up to the last slot" if fault == "wrong position" else "from the start") in third.reason
    assert "off by" in third.reason


def test_gate_2_catches_what_bfloat16_hides_from_gate_3(gates, tmp_path, monkeypatch):
    hidden = gates.subject.dtype == "bfloat16"
    assert gates.third("slightly wrong scale", tmp_path, monkeypatch).status == (
        "passed" if hidden else "failed"
    )
    assert gates.second("slightly wrong scale", tmp_path, monkeypatch).status == "failed"


def test_a_step_that_serves_too_few_calls_fails(gates, tmp_path):
    result = accuracy.judge(gates.subject, 0, accuracy.Played(served=[31] * 5), tmp_path)
    assert (result.status, "served only 31 of 32" in result.reason) == ("failed", True)


def test_scripts_reach_each_edge_and_no_position_that_the_model_lacks():
    scripts = scripts_for(Bucket(8, 1024), [512, 512, 4096], 1024, 0)
    spans = {(each.rows, each.prompt, each.prompt + each.steps) for each in scripts if not each.greedy}
    assert spans == {(8, 6, 38), (2, 506, 518), (2, 1012, 1024)}
    assert max(each.prompt + each.steps for each in scripts) == 1024


def test_float64_never_holds_a_steps_weights_whole(gates):
    problem = ModelProblem(gates.subject, build(gates.subject), Survey())
    seen = set()
    problem.model.owner.register_forward_pre_hook(
        lambda model, _: seen.update(each.dtype for each in model.parameters())
    )
    with torch.no_grad():
        outputs = problem.in_float64(list(map(widened, problem.inputs)))
    assert (seen, outputs["output['logits']"].dtype) == ({getattr(torch, gates.subject.dtype)}, torch.float64)


def test_a_step_gives_way_to_timings_only_before_its_call(gates, monkeypatch):
    problem, events = ModelProblem(gates.subject, build(gates.subject), Survey()), []
    monkeypatch.setattr(model_problem, "give_way", lambda: events.append("all streams end"))
    with torch.no_grad():
        problem.observe(lambda: events.append("streams are delayed") or problem.reference(), 0)
    assert events == ["all streams end", "streams are delayed"]


def test_gate_1_refuses_a_second_copy_of_weights(gates):
    honest = gates.patch()
    patch = honest.model_copy(update={"source": honest.source + "\n\ndef prepare():\n    return ()\n"})
    assert check_static(gates.subject, patch, None, known_card(None)).guilty == [patch.id]


@pytest.mark.parametrize(
    ("own_ms", "status", "fastest"), [(1.0, "passed", True), (2.0, "passed", False), (4.0, "failed", False)]
)
def test_gate_4_takes_the_prompt_off_and_needs_to_beat_every_generate(own_ms, status, fastest):
    token_ms = {"optimized": own_ms, "generate()": 20.0, "compiled generate()": 3.0}
    ms = {label: [30 + 10 * each] * 7 for label, each in token_ms.items()} | {"step": [15.0] * 7}
    ms |= {first_of(label): [30.0] * 7 for label in token_ms}
    steps = dict.fromkeys([*token_ms, "step"], 10)
    paces = Paces(samples=[], prompt_tokens=8, steps=steps, peak_bytes={}, skipped={}, floor_bytes=2e9)
    machine = known_card(None, bandwidth_gb_s=4000.0)
    gate, measured = verdict_on(paces, ms, {"batch": 2, "context": 64}, "reduce-overhead", machine, 1.01)
    assert (gate.status, measured.is_fastest) == (status, fastest)
    assert measured.optimized == Pace(
        first_token_ms=30, token_ms=own_ms, tokens_per_s=2000 / own_ms, floor_share=0.5 / own_ms
    )
    assert measured.best_step_ms == 1.5


def test_a_prompts_noise_is_not_charged_to_the_tokens_but_still_widens_the_gates_bound():
    noise = [4.0, 0.0, 9.0, 5.0, 6.0, 3.0, 7.0]
    token_ms = {"optimized": 1.0, "generate()": 2.0}
    ms = {label: [30 + 10 * each + late for late in noise] for label, each in token_ms.items()}
    ms |= {first_of(label): [30 + late for late in noise[::-1]] for label in token_ms}
    steps = dict.fromkeys(token_ms, 10)
    paces = Paces(samples=[], prompt_tokens=8, steps=steps, peak_bytes={}, skipped={}, floor_bytes=0)
    _, measured = verdict_on(paces, ms, {"batch": 1, "context": 64}, "default", known_card(None), 1.01)
    assert (measured.optimized.token_ms, measured.baselines["generate()"].token_ms) == (1.0, 2.0)
    assert measured.speedup_low == pytest.approx(29 / 19)


@pytest.mark.parametrize("family", ["mixtral", "whisper", "t5"])
def test_scripts_outlast_stop_tokens_and_have_a_float64_form(decoders, family):
    model, script = decoders.build(family), Script(what="", rows=2, prompt=4, steps=3, seed=0)
    model.generation_config.update(eos_token_id=list(range(1, 96)), cache_implementation="static")
    source = 12 * model.config.is_encoder_decoder
    with torch.no_grad():
        tokens = greedy_tokens(model, script, source)
        own, shortfalls = taught(model, script, source, tokens)
        exact, _ = accuracy.in_float64(model, script, source, tokens)
    assert (tokens.shape, exact["logits"].dtype, shortfalls.max()) == ((2, 4), torch.float64, 0)
    torch.testing.assert_close(own["logits"].double(), exact["logits"], rtol=0, atol=1e-4)


def test_a_patched_step_is_timed_and_checked_afterwards(gates, tmp_path, monkeypatch):
    monkeypatch.setenv("FAULT", "none")
    monkeypatch.setitem(SECONDS_PER_LABEL, "cpu", 0.01)
    submission = Submission(subject=gates.subject, bundle=str(gates.bundle))
    captured = capture(submission, ["eager"], tmp_path, "eager")
    assert (captured.idle_patches, captured.recompiled) == ([], [])
    check = Check(
        gate=4, subject=gates.subject, trials=[Trial(style="fresh", seed=1404)], folder=str(tmp_path)
    )
    assert judge(check, captured.evidence).status == "passed"


def test_a_frozen_replay_is_timed_on_the_state_that_it_is_bound_to(decoders, tmp_path, monkeypatch):
    decoders.build("gpt2", n_layer=1).config.save_pretrained(tmp_path)
    step = {"generate": {}, "entry": "generate", "call": 0, "prompt": 5, "sizes": {"batch": 1, "context": 16}}
    subject = Subject(model=f"hf:{tmp_path}", uncached=False, **step)
    compiles, compile_with = [], torch.compile

    def backend(graph, _):
        compiles.append(graph)
        return graph

    monkeypatch.setattr(torch, "compile", lambda model, **_: compile_with(model, backend=backend))
    check = Check(gate=3, subject=subject, trials=[Trial(style="fresh", seed=1)], folder=str(tmp_path))
    # Nothing would put back any other state, whose slot would run off the end of the cache.
    ran = run_baseline(subject, "reduce-overhead+freezing", check)
    assert ran.latency_ms and len(compiles) == 1


def test_the_compiled_step_that_is_timed_has_no_more_cache_than_its_request_needs():
    subject = Subject(model="hf:t5", sizes={"batch": 300, "context": 4096, "source": 200}, prompt=20)
    assert timed_request(subject).fitted.sizes == {"batch": 300, "context": 256, "source": 200}


def test_a_job_on_a_region_of_a_step_reserves_no_room_for_the_other_layers(gates):
    pool, region = SimpleNamespace(subject_bytes=16 << 30), gates.cut.region
    assert memory_share(pool, gates.subject, region) < 0.05
    assert memory_share(pool, gates.subject, None) == memory_share(pool, Subject(model="hf:t5"), region) == 1


def test_a_longer_static_cache_of_the_users_does_not_slow_the_baseline(decoders):
    model = decoders.build("gpt2", n_layer=1)
    static = {"cache_implementation": "static", "return_dict_in_generate": True}
    model.generate(**request(model, 1, 100, 2), **static)
    assert model.generate(**request(model, 1, 5, 2), **static).past_key_values.layers[0].keys.shape[2] < 8


def test_the_compiled_baselines_cache_stays_where_its_cuda_graphs_were_recorded(decoders):
    model, held = decoders.build("gemma3"), []
    arguments = request(model, 2, 5, 7)
    expected, generate = model.generate(**arguments), static_generate(model, arguments)
    model.register_forward_hook(
        lambda _, args, output: held.append([layer.keys for layer in output.past_key_values.layers])
    )
    assert torch.equal(generate(max_new_tokens=1), expected[:, :6]) and torch.equal(generate(), expected)
    assert len({tuple(each.data_ptr() for each in keys) for keys in held}) == 1


def test_a_judge_holds_the_float64_results_of_one_trial_at_a_time(gates):
    problem, trial = ModelProblem(gates.subject, build(gates.subject), Survey()), Trial(style="fresh", seed=1)
    with torch.no_grad():
        problem.load(trial)
        standard = Standard(problem, Truth(problem), trial, tf32=False)
    truth = weakref.ref(standard.expected["output['logits']"].truth)
    del standard
    assert truth() is None
