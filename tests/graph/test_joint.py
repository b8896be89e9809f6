"""The quick search of a step, with a stand-in for the evaluator."""

from types import SimpleNamespace

import pytest
import torch

from kernelopt.agents.playbook.roles import Playbook
from kernelopt.configs.cards import known_card
from kernelopt.configs.layers import resolve
from kernelopt.graph.nodes.joint import after_joint, joint_attempt
from kernelopt.ir.aten import AtenGraph
from kernelopt.records.evaluation import Evaluation
from kernelopt.records.roles import Capture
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


def searched(capture, failing=""):
    tried, compiled = [], []

    def try_patch(target, patch, *_, until):
        tried.append(patch.family)
        return Evaluation(error="It is wrong.") if patch.family == failing else Evaluation(patch=patch)

    def time_model(patches):
        compiled.append({patch.family for patch in patches})
        return Measurement(latency_ms=1.0, applied=[patch.id for patch in patches], blocks=[], kernels=[])

    context = SimpleNamespace(
        subject=Subject(model="hf:llama", device="cuda", prompt=4),
        settings=resolve({"model": "hf:llama"}),
        playbook=Playbook([*FUSED, "cache-update", "residual-norm"]),
        evaluator=SimpleNamespace(try_patch=try_patch, time_model=time_model),
        say=print,
    )
    return joint_attempt(context, capture, 1), context, set(tried), compiled


def test_the_rules_that_fuse_most_meet_the_model_in_one_compile(capture):
    joint, context, tried, compiled = searched(capture)
    assert (tried, compiled) == (FUSED, [{*FUSED, "cuda-graph-replay"}])

    def stages(busy_ms):
        root = Candidate(id=BASELINE, latency_ms=5.0, busy_ms=busy_ms, description="")
        start = {"capture": capture, "candidates": [root], "stages": ["graph", "kernel"]}
        return after_joint(joint, start, context)["stages"]

    # Where Inductor's own kernels take less time, the rules are tried one by one.
    assert (stages(1.5), stages(0.9)) == (["kernel"], ["graph", "kernel"])


def test_a_rule_that_fails_leaves_its_region_to_a_smaller_one(capture):
    *_, compiled = searched(capture, failing="decode-attention")
    assert compiled == [{"few-rows", "cache-update", "cuda-graph-replay"}]
