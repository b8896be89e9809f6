"""On a GPU, a finalist's gates 2, 3 and 4 run at once. Stand-ins take the place of their jobs."""

import threading
from types import SimpleNamespace

import pytest

from kernelopt.configs.cards import known_card
from kernelopt.configs.settings import GateSettings
from kernelopt.records.gates import GateResult, Speed, Submission
from kernelopt.records.generation import Generation, Pace
from kernelopt.records.subject import Subject
from kernelopt.tools.worker import using
from kernelopt.verification import gates, subgraph
from kernelopt.verification.speed import gate as step_timing

pytest.importorskip("transformers")
from kernelopt.verification.generation import accuracy, speed

PARTS = {"patch": 2, "step": 3, "generate": 3, "step's time": 4, "generate's time": 4}


def judged(subject, workers):
    given = {
        "submission": Submission(subject=subject, bundle="bundle"),
        "gate_settings": GateSettings(),
        "machine": known_card(None),
        "blocks": [],
        "standard": "default",
    }
    with using(SimpleNamespace(size=workers)):
        return subgraph.gates_graph.invoke(given)["verdict"]


@pytest.mark.parametrize("failing", [None, *PARTS])
def test_each_part_runs_once_and_any_failure_rejects(failing, monkeypatch):
    ran, together = [], threading.Barrier(len(PARTS), timeout=20)

    def part(name, *figures):
        def run(*_):
            ran.append(name)
            together.wait()
            result = GateResult.of(PARTS[name], "failed" if name == failing else "passed", name)
            return (result, *figures) if figures else result

        return run

    pace = Pace(first_token_ms=1, token_ms=1, tokens_per_s=1)
    timed = Generation(batch=1, context=8, prompt_tokens=2, new_tokens=2, optimized=pace, baselines={})
    low = {"default": 0.9 if failing == "step's time" else 2.0}
    patch = SimpleNamespace(kind="graph", fingerprint="", description="")
    monkeypatch.setattr(subgraph, "_patches", lambda _: [patch])
    monkeypatch.setattr(subgraph, "_survey", lambda _: None)
    monkeypatch.setattr(gates, "check_static", lambda *_: GateResult.of(1, "passed", ""))
    monkeypatch.setattr(gates, "check_isolated", part("patch"))
    monkeypatch.setattr(gates, "check_bundle", part("step"))
    monkeypatch.setattr(accuracy, "check_generation", part("generate"))
    monkeypatch.setattr(
        step_timing, "gate_performance", part("step's time", Speed(latency_ms={}, speedup_low=low))
    )
    monkeypatch.setattr(speed, "gate_generation", part("generate's time", timed))
    subject = Subject(
        model="hf:llama",
        device="cuda",
        generate={},
        entry="generate",
        call=0,
        prompt=2,
        sizes={"batch": 1, "context": 8},
    )
    verdict = judged(subject, workers=2)
    assert sorted(ran) == sorted(PARTS)
    passed = PARTS[failing] - 1 if failing else 4
    assert [gate.status for gate in verdict.gates] == (
        ["passed"] * passed + ["failed", "skipped", "skipped"]
    )[:4]
    assert verdict.accepted == bool(verdict.generation and verdict.generation.served) == (failing is None)
    assert (verdict.generation is not None) == (failing in (None, "generate's time"))


@pytest.mark.parametrize("status", ["passed", "failed"])
def test_any_finalists_timing_runs_beside_gate_2_and_counts_only_after_it(status, monkeypatch):
    together, timed = threading.Barrier(2, timeout=20), Speed(latency_ms={})

    def meeting(result):
        return lambda *_: [together.wait(), result][1]

    patch = SimpleNamespace(kind="graph", fingerprint="", description="")
    monkeypatch.setattr(subgraph, "_patches", lambda _: [patch])
    monkeypatch.setattr(subgraph, "_survey", lambda _: None)
    monkeypatch.setattr(gates, "check_static", lambda *_: GateResult.of(1, "passed", ""))
    monkeypatch.setattr(gates, "check_isolated", meeting(GateResult.of(2, status, "")))
    monkeypatch.setattr(gates, "check_bundle", lambda *_: GateResult.of(3, "passed", ""))
    monkeypatch.setattr(step_timing, "gate_performance", meeting((GateResult.of(4, "passed", ""), timed)))
    verdict = judged(Subject(model="resnet50", device="cuda"), workers=3)
    assert not together.broken
    assert (verdict.accepted, verdict.speed) == ((True, timed) if status == "passed" else (False, None))
