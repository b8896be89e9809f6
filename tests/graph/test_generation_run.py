import json
from types import SimpleNamespace

import pytest
import torch

import kernelopt
from kernelopt.cli.main import main
from kernelopt.cli.summary import summary
from kernelopt.configs.layers import resolve
from kernelopt.graph.nodes import finalists
from kernelopt.graph.nodes.slow_baselines import _with_best_step
from kernelopt.graph.policy.shapes import coverage_of
from kernelopt.graph.policy.totals import over_calls
from kernelopt.graph.state import Finished
from kernelopt.records.bundle import Manifest
from kernelopt.records.gates import Verdict
from kernelopt.records.generation import Generation, Pace
from kernelopt.records.result import Latencies, RunResult
from kernelopt.report import write_run_report
from kernelopt.runtime.bundle import save_bundle
from kernelopt.tools.capture import signature_of
from kernelopt.tools.workload import subject_of

pytest.importorskip("transformers")


@pytest.fixture
def saved(decoders, tmp_path):
    model = decoders.build("gpt2", n_layer=1)
    model.save_pretrained(tmp_path / "model")
    return model, {"model": f"hf:{tmp_path}/model", "weights": "pretrained", "device": "cpu"}


def test_a_run_on_generate_gives_eagers_tokens_and_its_figures(saved, decoders, tmp_path, monkeypatch):
    model, named = saved
    # Each further mode would be another compile.
    monkeypatch.setattr("kernelopt.graph.nodes.modes.modes_for", lambda *_: [])
    flags = [part for key, value in named.items() for part in (f"--{key}", value)]
    flags += ["--generate", "--shapes", "batch=2", "context=32", "--patches", "dispatch", "--effort", "quick"]
    out = tmp_path / "run"
    assert main(["run", *flags, "--sandbox", "off", "--no-memory", "--out", str(out)]) == 0
    assert main(["run", "--resume", str(out)]) == 0
    result = json.loads((out / "result.json").read_text())
    (measured,) = result["generation"]
    assert (measured["batch"], measured["context"], list(measured["skipped"])) == (
        2,
        32,
        ["compiled generate()"],
    )
    assert result["gates"][2]["status"] == "passed" and "steps of generate()" in result["gates"][2]["reason"]
    fast = kernelopt.load(model, out)
    ids, mask = decoders.prompt(model, batch=2, length=9, padded=True)
    options = {"attention_mask": mask, "max_new_tokens": 20}
    assert torch.equal(fast.generate(ids, **options), model.generate(ids, **options))
    # A busy machine may make gate 4 drop the bucket.
    assert kernelopt.stats(fast).fallback == (0 if measured["served"] else 19)


def result_with(subject, token_ms, served=True):
    def pace(ms):
        return Pace(
            first_token_ms=25, token_ms=ms, tokens_per_s=1000 / ms, floor_share=0.6 / ms, peak_bytes=3 << 30
        )

    measured = Generation(
        **subject.sizes,
        prompt_tokens=8,
        new_tokens=9,
        optimized=pace(token_ms),
        baselines={"generate()": pace(24), "compiled generate()": pace(3)},
        best_mode="reduce-overhead",
        best_step_ms=1.5,
        floor_ms=0.6,
        served=served,
    )
    return RunResult(
        status="optimized" if served and measured.is_fastest else "unchanged",
        device="a card",
        subject=subject,
        generation=[measured],
        latency_ms=Latencies(eager=20, compile=5, optimized=5),
        baselines_ms={"eager": 20, "default": 5},
    )


@pytest.fixture
def step(saved):
    own = {"entry": "generate", "call": 0, "prompt": 8, "sizes": {"batch": 1, "context": 32}}
    return subject_of(resolve({**saved[1], "generate": True})).model_copy(update=own)


@pytest.mark.parametrize(
    ("token_ms", "served", "verdict"),
    [
        (0.75, True, "greedy generate() has 2.00× the speed of the fastest baseline, the best compiled step"),
        (2.0, True, "no faster than the best compiled step (reduce-overhead), but has 1.50× the speed"),
        (4.0, False, "faster passed the gates"),
    ],
)
def test_the_summary_and_the_report_lead_with_the_fastest_baseline(step, token_ms, served, verdict, tmp_path):
    result = over_calls(alone := result_with(step, token_ms, served), [alone])
    own_ms = token_ms if served else 3
    assert result.latency_ms == Latencies(eager=24, compile=3, compile_best=1.5, optimized=own_ms)
    assert result.speedup == 3 / own_ms
    text, page = summary(result), write_run_report(result, tmp_path).read_text("utf-8")
    assert verdict.replace("×", "x") in text.splitlines()[0] and verdict in page
    row = next(line for line in text.splitlines() if line.startswith("  KernelOPT"))
    assert row.split()[-8:] == [
        "25.00",
        "ms",
        f"{token_ms:.3f}",
        "ms",
        f"{1000 / token_ms:.0f}",
        f"{0.6 / token_ms:.0%}",
        "3.00",
        "GiB",
    ]
    assert "share of the floor" in page and "peak memory" in page


@pytest.mark.parametrize(("tuned_ms", "mode"), [(0.7, "max-autotune"), (1.6, "reduce-overhead")])
def test_a_slow_mode_is_timed_beside_generate_after_the_release(step, tuned_ms, mode, monkeypatch, tmp_path):
    (first,) = result_with(step, 0.75).generation
    again = first.model_copy(update={"best_mode": "max-autotune", "best_step_ms": tuned_ms, "served": False})
    monkeypatch.setattr("kernelopt.verification.generation.speed.gate_generation", lambda *_: (None, again))
    monkeypatch.setattr(finalists, "submission_of", lambda *_: SimpleNamespace(best_mode="max-autotune"))
    verdict = Verdict(accepted=True, gates=[], generation=first)
    state = {"verdicts": [verdict], "finalists": [[]], "capture": SimpleNamespace(machine=None)}
    (verdict,) = _with_best_step(state, SimpleNamespace(folder=tmp_path, say=print))["verdicts"]
    final = verdict.generation
    assert (final.best_mode, final.served, final.is_fastest) == (mode, True, tuned_ms > 0.75)


def test_a_bucket_that_failed_the_gates_serves_nothing(saved, step, decoders, tmp_path):
    model, signature = saved[0], signature_of(step)
    coverage = coverage_of(Finished(result=result_with(step, 4.0, False), signature=signature, patches=[]))
    fast = kernelopt.load(
        model, save_bundle(tmp_path / "b", [], Manifest(model=signature.model, covers=[coverage]))
    )
    kernelopt.warmup(fast)
    ids, _ = decoders.prompt(model)
    with pytest.warns(match="no bucket"):
        assert torch.equal(fast.generate(ids, max_new_tokens=4), model.generate(ids, max_new_tokens=4))
    assert (kernelopt.stats(fast).unchanged, kernelopt.stats(fast).fallback) == (0, 3)


def test_a_workloads_times_count_a_dropped_bucket_as_eager(step):
    encoder = RunResult(
        status="optimized",
        device="a card",
        subject=step.model_copy(update={"prompt": None, "entry": "encoder.forward"}),
        latency_ms=Latencies(eager=20, compile=5, optimized=1),
        baselines_ms={"eager": 20, "default": 5},
    )
    kept, dropped = (
        over_calls(encoder, [encoder, result_with(step, 4.0, served)]) for served in (True, False)
    )
    assert (kept.speedup, kept.recommended) == (10 / 6, None)
    assert (dropped.speedup, dropped.recommended) == (10 / 21, "default")
    assert "one step there" in kept.notes[0]
