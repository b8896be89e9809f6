"""What is searched while the baselines compile, with a stand-in for the evaluator."""

from types import SimpleNamespace

import pytest
import torch

from kernelopt.agents.playbook.roles import Playbook
from kernelopt.configs.cards import known_card
from kernelopt.configs.layers import resolve
from kernelopt.graph.context import Context
from kernelopt.graph.nodes.joint import after_joint, joint_attempt
from kernelopt.graph.nodes.offers import try_offers
from kernelopt.graph.nodes.steps import brief
from kernelopt.graph.nodes.trial import Bench
from kernelopt.ir.aten import AtenGraph
from kernelopt.records.evaluation import Evaluation
from kernelopt.records.roles import Analysis, Capture, CoderInput, PlannerInput
from kernelopt.records.search import BASELINE, Candidate, Measurement
from kernelopt.records.subject import Subject
from kernelopt.runtime.compile.trace import trace_model
from kernelopt.runtime.generation.state import Bucket

pytest.importorskip("transformers")
from kernelopt.runtime.generation.step import Step

FUSED = {"few-rows", "decode-attention"}


@pytest.fixture(scope="module")
def capture(decoders):
    model = decoders.build("llama", num_hidden_layers=1).requires_grad_(False)
    with torch.no_grad():
        (graph,) = trace_model(
            Step(model), [decoders.prefilled(model, decoders.prompt(model, 1)[0], Bucket(1, 16))]
        )
    on_gpu = AtenGraph.model_validate_json(graph.model_dump_json().replace('"cpu"', '"cuda"'))
    return Capture(machine=known_card("h100"), graphs=[on_gpu], eager_ms=20.0)


def stand_in(failing="", replay_ms=1.0):
    tried, compiled = [], []

    def try_patch(target, patch, *_, **__):
        tried.append(patch.family)
        return Evaluation(error="It is wrong.") if patch.family == failing else Evaluation(patch=patch)

    def time_model(patches):
        compiled.append({patch.family for patch in patches})
        ms = replay_ms if len(patches) == 1 else 1.0
        return Measurement(latency_ms=ms, applied=[patch.id for patch in patches], blocks=[], kernels=[])

    subject = Subject(model="hf:llama", device="cuda", prompt=4)
    context = SimpleNamespace(
        subject=subject,
        subjects=[subject],
        offered={},
        settings=resolve({"model": "hf:llama"}),
        playbook=Playbook([*FUSED, "cache-update", "residual-norm"]),
        evaluator=SimpleNamespace(try_patch=try_patch, time_model=time_model),
        say=print,
    )
    return context, tried, compiled


@pytest.mark.parametrize(
    ("busy_ms", "replay_ms", "latencies", "stages"),
    [
        (1.5, 1.7, [5.0, 1.0], ["kernel"]),
        (0.9, 1.1, [5.0, 1.1, 1.0], ["kernel"]),
        # Only where Inductor's own kernels are faster as a CUDA graph are the rules tried one by one.
        (0.9, 0.95, [5.0, 0.95], ["graph", "kernel"]),
    ],
)
def test_the_rules_that_fuse_most_are_compiled_once(capture, busy_ms, replay_ms, latencies, stages):
    context, tried, compiled = stand_in(replay_ms=replay_ms)
    joint = joint_attempt(context, capture, 1)
    assert (set(tried), compiled) == (FUSED, [{*FUSED, "cuda-graph-replay"}])
    root = Candidate(id=BASELINE, latency_ms=5.0, busy_ms=busy_ms, description="")
    start = {"capture": capture, "candidates": [root], "stages": ["graph", "kernel"]}
    state = after_joint(joint, start, context)
    assert ([one.latency_ms for one in state["candidates"]], state["stages"]) == (latencies, stages)


def test_a_rule_that_fails_leaves_its_region_to_a_smaller_one(capture):
    context, _, compiled = stand_in(failing="decode-attention")
    joint_attempt(context, capture, 1)
    assert compiled == [{"few-rows", "cache-update", "cuda-graph-replay"}]


def test_a_round_repeats_no_evaluation_that_was_made_beside_the_baselines(capture):
    context, tried, _ = stand_in()
    try_offers(context, capture, 1)
    early = len(tried)
    root = Candidate(id=BASELINE, latency_ms=5.0, busy_ms=1.0, description="")
    given = brief({"stages": ["graph"], "capture": capture, "round": 1}, context)
    asked = PlannerInput(brief=given, beam=[root], best=root, analysis=Analysis(targets=[]), diagnoses=[])
    found = [
        Bench(context, given, [root]).evaluations(
            plan, context.playbook.code(CoderInput(brief=given, plan=plan, parent=root)).patches
        )
        for plan in context.playbook.plan(asked)
        if plan.kind == "graph"
    ]
    assert len(tried) == early == sum(map(len, found)) > 4


def test_two_calls_that_ask_in_one_round_get_their_own_offers_from_the_library():
    context = Context()
    context.settings, context.run_id, context._offers = resolve({}), "run", {}
    context.memory = SimpleNamespace(library=SimpleNamespace(offers=lambda capture, *_: [capture]))
    for name in "encode", "decode":
        asked = SimpleNamespace(round=1, kinds=("graph",), capture=name, subject=Subject(model=name))
        assert context.recalled(asked, None) == [name]
