import json
import re
from pathlib import Path
from statistics import geometric_mean, median

import pytest

from kernelopt.batch.folder import Plan
from kernelopt.batch.problems import find_problems
from kernelopt.batch.scores import score_run, scores_of, summarize, table
from kernelopt.cli.bench import describe
from kernelopt.configs.settings import Settings
from kernelopt.records.batch import BatchSummary
from kernelopt.records.gates import GateResult
from kernelopt.records.result import RunResult
from kernelopt.records.subject import Subject
from kernelopt.report import write_batch_report

PUBLISHED = Path(__file__).parents[2] / "benchmarks" / "results" / "kernelbench" / "summary.json"


@pytest.mark.parametrize(
    ("status", "usual", "ratio", "noted"),
    [
        ("optimized", 1e-6, 400, True),
        ("optimized", 4e-4, 1, False),
        ("optimized", 0.0, None, False),
        ("unchanged", 1e-6, None, False),
    ],
)
def test_an_error_far_above_the_originals_is_pointed_out(write_models, status, usual, ratio, noted):
    (problem,) = find_problems(write_models("1_relu.py"))
    gate = GateResult.of(3, "passed", "", figures={"error": 4e-4, "reference_error": usual})
    score = score_run(
        problem,
        RunResult(status=status, device="cpu", subject=Subject(model="m", device="cpu"), gates=[gate]),
    )
    assert score.result.error_ratio == pytest.approx(ratio)
    plan = Plan(settings=Settings(), problems=[problem], memory="")
    assert (
        any("times the original's" in note for note in summarize(plan, {problem.slug: score}).notes) is noted
    )


@pytest.mark.parametrize(("status", "skipped"), [("optimized", [3]), ("unchanged", [])])
def test_a_win_that_a_gate_could_not_judge_is_pointed_out(write_models, status, skipped):
    (problem,) = find_problems(write_models("1_relu.py"))
    gates = [GateResult.of(2, "passed", ""), GateResult.of(3, "skipped", "no evidence")]
    run = RunResult(status=status, device="cpu", subject=Subject(model="m", device="cpu"), gates=gates)
    summary = summarize(
        Plan(settings=Settings(), problems=[problem], memory=""), {problem.slug: score_run(problem, run)}
    )
    assert summary.problems[0].skipped_gates == skipped
    assert sum("Gate 3 was skipped" in note for note in summary.notes) == len(skipped)


@pytest.mark.parametrize("name", ["summary.json", "keep_vendor_calls.json"])
def test_the_published_means_follow_from_their_problems(name):
    summary = BatchSummary.model_validate_json(PUBLISHED.with_name(name).read_text())
    for level, scores in summary.levels.items():
        problems = [problem for problem in summary.problems if problem.level == level]
        again = scores_of(problems)
        assert again.geomean.model_dump() == pytest.approx(scores.geomean.model_dump())
        cautious = geometric_mean(problem.speedup_cautious or problem.speedup for problem in problems)
        assert f"**{cautious:.2f}×**" in (PUBLISHED.parents[3] / "docs/benchmarks.md").read_text()


@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
def test_the_served_models_published_figures_follow_from_their_summary(dtype):
    root = PUBLISHED.parents[3]
    summary = BatchSummary.model_validate_json((root / f"benchmarks/results/served/{dtype}.json").read_text())
    page = (root / "docs/benchmarks.md").read_text()
    gains = []
    for problem in summary.problems:
        cells = rf"\| {problem.latency_ms.optimized:.3f} ms \| {problem.speedup:.2f}×[ †]+\| ([\d.]+)×"
        (gain,) = map(float, re.findall(cells, page))
        # Where the summary lacks max-autotune, the page's further modes can only lower the gain.
        stored = round(problem.over.compile_best, 2)
        has_all_modes = "H200" in problem.device or problem.name.startswith("mobilenet")
        assert gain == stored if has_all_modes else gain <= stored
        gains.append(gain)
    (mean,) = re.findall(rf"\| {summary.geomean:.2f}× \| \*\*([\d.]+)×\*\* \|", page)
    assert float(mean) == pytest.approx(geometric_mean(gains), abs=0.01)


def test_the_published_serving_and_loading_figures_follow_from_their_data():
    root = PUBLISHED.parents[3]
    data = json.loads((root / "benchmarks/results/served/serving.json").read_text())
    page, cards = (root / "docs/benchmarks.md").read_text(), data["several_shapes"]
    for card, figures in cards.items():
        gains = (f"{gain:.2f}×" for _, gain in sorted(figures["speedup_by_tokens"].items()))
        assert " | ".join([card, *gains]) in page
    for way, label in (("compile", "`torch.compile`"), ("kernelopt", "KernelOPT")):
        times = (f"{each['mixed'][way][at]:.2f} ms" for each in cards.values() for at in ("p50_ms", "p99_ms"))
        assert " | ".join([label, *times]) in page
    for starts in data["first_call_s"]["H200"].values():
        for part in (slice(1), slice(1, None)):
            plain, loaded = (median(starts[way][part]) for way in ("compile", "load"))
            assert f"| {loaded:.1f} s | {loaded / plain:.2f} |" in page


def test_a_mode_that_failed_in_a_run_is_named_in_the_summary(write_models):
    (problem,) = find_problems(write_models("1_relu.py"))
    run = RunResult(
        status="unchanged",
        device="cpu",
        subject=Subject(model="m", device="cpu"),
        baselines_ms={"default": 1.0, "max-autotune": 1.0},
        failed_modes={"default+freezing": "error"},
    )
    plan = Plan(settings=Settings(), problems=[problem], memory="")
    assert summarize(plan, {problem.slug: score_run(problem, run)}).notes[-1] == (
        "The best mode of 1 leaves out what could not be timed: default+freezing (error)."
    )


def test_a_batch_has_means_for_calls_back_to_back_and_for_memory(write_models, tmp_path):
    problems = find_problems(write_models("1_relu.py", "2_relu.py"))
    same = RunResult(
        status="unchanged",
        device="cpu",
        subject=Subject(model="m", device="cpu"),
        latency_ms={"eager": 8, "compile": 8, "compile_best": 2},
        best_mode="reduce-overhead",
    )
    figures = {
        "back_to_back_ms": {"optimized": 1, "eager": 16, "default": 9, "reduce-overhead": 12},
        "peak_bytes": {"optimized": 30, "default": 10, "reduce-overhead": 20},
    }
    runs = [same, same.model_copy(update={"status": "optimized", **figures})]
    scores = {problem.slug: score_run(problem, run) for problem, run in zip(problems, runs, strict=True)}
    summary = summarize(Plan(settings=Settings(), problems=problems, memory=""), scores)
    bursts = summary.overall.geomean_back_to_back
    assert (bursts.eager, bursts.compile, bursts.compile_best) == pytest.approx((4, 3, 1.5))
    assert "back to back 4.00 3.00 1.50 Peak memory: 1.50×" in " ".join(describe(summary).split())
    assert table(summary).splitlines()[2].endswith(",1,9,9,30,20")
    page = write_batch_report(summary, tmp_path).read_text()
    assert "9.00×" in page and "the best mode&#39;s peak memory" in page


def test_the_summary_gives_the_mean_without_a_slowed_baseline(write_models):
    problems = find_problems(write_models("1_relu.py", "2_relu.py"))
    subject = Subject(model="m", device="cpu")
    run = RunResult(status="optimized", device="cpu", subject=subject, speedup=8, gain_by_kind={"graph": 8})
    runs = [run, run.model_copy(update={"speedup_cautious": 2})]
    scores = {problem.slug: score_run(problem, run) for problem, run in zip(problems, runs, strict=True)}
    summary = summarize(Plan(settings=Settings(), problems=problems, memory=""), scores)
    assert summary.notes[-1].endswith("for 2. Over the search's times for those, the means are: all 4.00×.")
