"""From runs to scores, and from scores to a summary. Nothing here reads or writes."""

import csv
import io
import re
import statistics
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence

from kernelopt.batch.folder import Plan, Score
from kernelopt.batch.problems import Problem
from kernelopt.records.batch import BatchSummary, ProblemResult, ProblemStatus, Scores, Speedups
from kernelopt.records.patch import PATCH_KINDS
from kernelopt.records.result import OPTIMIZED, Latencies, RunResult
from kernelopt.records.search import Usage
from kernelopt.records.text import one_line

FAST_P = (1.0, 1.1, 1.5, 2.0)
NOTABLE_ERROR_RATIO = 10


def unscored(problem: Problem, status: ProblemStatus, error: str | None = None) -> ProblemResult:
    return ProblemResult(
        level=problem.level,
        id=problem.id,
        name=problem.name,
        status=status,
        error=error,
        folder=f"runs/{problem.slug}",
    )


def speedups(speedup: float, latency: Latencies) -> Speedups:
    """`speedup` is over the run's standard. A baseline that has no time counts as equal to that."""
    standard = latency.compile or latency.eager

    def over(other: float | None) -> float:
        return speedup * other / standard if other and standard else speedup

    return Speedups(
        eager=over(latency.eager), compile=speedup, compile_best=min(speedup, over(latency.compile_best))
    )


def with_further_figures(
    result: ProblemResult, bursts: dict[str, float], peaks: dict[str, int]
) -> ProblemResult:
    """With its times back to back, in which the best mode may be another, and its peaks of memory."""
    standard, over = bursts.get(result.measured_against), None
    if standard:
        best = min((ms for mode, ms in bursts.items() if mode not in ("eager", OPTIMIZED)), default=None)
        times = Latencies(eager=bursts.get("eager"), compile=standard, compile_best=best)
        over = speedups(standard / bursts[OPTIMIZED], times)
    return result.model_copy(
        update={"back_to_back_ms": bursts, "peak_bytes": peaks, "over_back_to_back": over}
    )


def score_run(problem: Problem, run: RunResult) -> Score:
    won = run.status == "optimized"
    speedup = run.speedup if won else 1.0
    patches = run.patches if won else []
    fields = {
        "speedup": speedup,
        "speedup_low": run.speedup_low if won else 1.0,
        "speedup_cautious": run.speedup_cautious if won else None,
        "over": speedups(speedup, run.latency_ms),
        "gain_by_kind": run.gain_by_kind if won else {},
        "error_ratio": next((gate.error_ratio for gate in run.gates if won and gate.index == 3), None),
        "skipped_gates": [gate.index for gate in run.gates if won and gate.status == "skipped"],
        "families": sorted({patch.family for patch in patches}),
        "replaces_vendor": sorted({call for patch in patches for call in patch.replaces_vendor}),
    }
    copied = ("latency_ms", "best_mode", "proves_nothing", "failures_per_gate", "usage", "seconds", "device")
    fields |= {name: getattr(run, name) for name in (*copied, "measured_against")}
    result = unscored(problem, run.status, run.error).model_copy(update=fields)
    return Score(
        result=with_further_figures(result, run.back_to_back_ms, run.peak_bytes) if won else result,
        versions=run.versions,
        modes=list(run.baselines_ms),
        failed_modes=run.failed_modes | dict.fromkeys(run.missing_modes, "the time budget ran out"),
        unpaired=run.unpaired,
    )


def _geomeans(overs: Sequence[Speedups]) -> Speedups:
    names = Speedups.model_fields if overs else ()
    return Speedups(
        **{name: statistics.geometric_mean(getattr(each, name) for each in overs) for name in names}
    )


def scores_of(results: Sequence[ProblemResult]) -> Scores:
    ended = [result for result in results if result.status != "pending"]
    won = [result for result in ended if result.status == "optimized"]
    meaningful = [result for result in ended if not result.proves_nothing]
    split = [result for result in ended if not result.unsplit]
    kinds = dict.fromkeys(kind for result in split for kind in result.gain_by_kind)
    bursts = [result.over_back_to_back or result.over for result in ended]
    memory = [result.memory_ratio for result in ended if result.memory_ratio]
    return Scores(
        count=len(ended),
        optimized=len(won),
        failed=sum(result.status == "failed" for result in ended),
        geomean=_geomeans([result.over for result in ended]),
        geomean_meaningful=_geomeans([result.over for result in meaningful]) if meaningful else None,
        geomean_back_to_back=_geomeans(bursts) if any(result.over_back_to_back for result in ended) else None,
        memory_ratio=statistics.geometric_mean(memory) if memory else None,
        fast_p={f"{p:g}": sum(result.speedup > p for result in won) / len(ended) for p in FAST_P if ended},
        gain_by_kind={
            kind: statistics.geometric_mean(result.gain_by_kind.get(kind, 1.0) for result in split)
            for kind in kinds
        },
    )


def total_usage(usages: Sequence[Usage]) -> Usage:
    costs = [usage.cost_usd for usage in usages if usage.calls]
    return Usage(
        calls=sum(usage.calls for usage in usages),
        input_tokens=sum(usage.input_tokens for usage in usages),
        output_tokens=sum(usage.output_tokens for usage in usages),
        cost_usd=sum(cost or 0.0 for cost in costs) if costs and None not in costs else None,
        estimated=any(usage.estimated for usage in usages),
    )


def _baseline_notes(plan: Plan, scores: Sequence[Score]) -> Iterable[str]:
    tuned = sum(score.has_autotuning for score in scores)
    if plain := sum(bool(score.modes) for score in scores) - tuned:
        yield f"For {plain} of the problems the best mode leaves out max-autotune. `--best-modes` adds it."
    if tuned and not plan.settings.max_autotune:
        yield f"For {tuned} of the problems `--best-modes` added max-autotune after the search."
    for score in scores:
        if failed := ", ".join(f"{mode} ({cause})" for mode, cause in score.failed_modes.items()):
            yield f"The best mode of {score.result.label} leaves out what could not be timed: {failed}."
    if unpaired := [score.result.label for score in scores if score.unpaired]:
        yield f"The best mode of {', '.join(unpaired)} could be timed only alone, not beside the bundle."


def _cautious_means(ended: Sequence[ProblemResult]) -> str:
    levels = dict.fromkeys(result.level for result in ended if result.level is not None)
    groups = {"all": ended} | {f"level {at}": [one for one in ended if one.level == at] for at in levels}
    return ", ".join(
        f"{name} {statistics.geometric_mean(one.speedup_cautious or one.speedup for one in group):.2f}×"
        for name, group in groups.items()
    )


def _notes(results: Sequence[ProblemResult], devices: list[str]) -> Iterable[str]:
    ended = [result for result in results if result.status != "pending"]
    if len(ended) < len(results):
        yield f"{len(results) - len(ended)} of {len(results)} problems have not ended, and are in no mean."
    if untimed := [
        result.label for result in ended if not (result.latency_ms.compile or result.latency_ms.eager)
    ]:
        yield f"No baseline could be timed for {', '.join(untimed)}, so they count 1.00 against all three."
    if others := [
        f"{one.label} ({one.measured_against})" for one in ended if one.measured_against != "default"
    ]:
        yield f"Another mode stands in for default torch.compile, which is no baseline: {', '.join(others)}."
    if coarse := [result.label for result in ended if (result.error_ratio or 0) > NOTABLE_ERROR_RATIO]:
        yield (
            f"The error of {', '.join(coarse)} is within gate 3's allowance, but over {NOTABLE_ERROR_RATIO} "
            "times the original's. Their reports have the figures."
        )
    if slowed := [result.label for result in ended if result.speedup_cautious]:
        yield (
            f"Gate 4 timed default torch.compile far slower than the search did for {', '.join(slowed)}. "
            f"Over the search's times for those, the means are: {_cautious_means(ended)}."
        )
    for index in sorted({index for result in ended for index in result.skipped_gates}):
        unjudged = [result.label for result in ended if index in result.skipped_gates]
        yield f"Gate {index} was skipped for {', '.join(unjudged)}. Their reports say why."
    if unsplit := [result.label for result in ended if result.unsplit]:
        yield f"The gains by patch kind leave out {', '.join(unsplit)}, where a part could not be timed."
    if len(devices) > 1:
        yield f"The problems ran on different devices: {', '.join(devices)}."


def summarize(plan: Plan, scores: Mapping[str, Score]) -> BatchSummary:
    results = [
        scores[problem.slug].result if problem.slug in scores else unscored(problem, "pending")
        for problem in plan.problems
    ]
    overall = scores_of(results)
    ranked = [scores[problem.slug] for problem in plan.problems if problem.slug in scores]
    levels = sorted({result.level for result in results if result.level is not None})
    devices = sorted({result.device for result in results if result.device})
    versions = sorted({pair for score in scores.values() for pair in score.versions.items()})
    failures = sum((Counter(result.failures_per_gate) for result in results), Counter[int]())
    return BatchSummary(
        problems=results,
        geomean=overall.geomean.compile,
        overall=overall,
        levels={
            level: scores_of([result for result in results if result.level == level]) for level in levels
        },
        pending=len(results) - overall.count,
        proves_nothing=[result.label for result in results if result.proves_nothing],
        failures_per_gate=dict(sorted(failures.items())),
        usage=total_usage([result.usage for result in results]),
        settings=plan.settings.model_dump(mode="json", exclude={"out", "model"}),
        memory=plan.memory,
        devices=devices,
        versions={name: ", ".join(value for key, value in versions if key == name) for name, _ in versions},
        seconds=plan.seconds,
        notes=[*_notes(results, devices), *_baseline_notes(plan, ranked)],
    )


def _cell(value: object) -> object:
    """Text must not start like a formula, nor go on like one after `;`, where some spreadsheets split."""
    if isinstance(value, float):
        return f"{value:.6g}"
    if not isinstance(value, str):
        return value
    return re.sub(r'(^|;)(?=[ "]*[=+@-])', r"\1'", one_line(value))


def _row(result: ProblemResult) -> dict[str, object]:
    ended, bursts = result.status != "pending", result.over_back_to_back
    ratios = {
        "speedup": result.speedup,
        "speedup_low": result.speedup_low,
        "speedup_cautious": result.speedup_cautious,
        "speedup_over_eager": result.over.eager,
        "speedup_over_best_mode": result.over.compile_best,
        **{
            f"gain_{kind}": None if result.unsplit else result.gain_by_kind.get(kind, 1.0)
            for kind in PATCH_KINDS
        },
    }
    return {
        **result.model_dump(include={"level", "id", "name", "status"}),
        **{name: ratio if ended else None for name, ratio in ratios.items()},
        **{f"{name}_ms": ms for name, ms in result.latency_ms},
        "best_mode": result.best_mode,
        "error_ratio": result.error_ratio,
        **{
            name: ", ".join(getattr(result, name))
            for name in ("families", "replaces_vendor", "proves_nothing")
        },
        **{f"gate_{gate}_failures": result.failures_per_gate.get(gate, 0) for gate in (1, 2, 3, 4)},
        **result.usage.model_dump(include={"input_tokens", "output_tokens", "cost_usd"}),
        "seconds": result.seconds,
        "error": result.error,
        "back_to_back_ms": result.back_to_back_ms.get(OPTIMIZED),
        "back_to_back_over_default": bursts and bursts.compile,
        "back_to_back_over_best_mode": bursts and bursts.compile_best,
        "peak_bytes": result.peak_bytes.get(OPTIMIZED),
        "best_mode_peak_bytes": result.peak_bytes.get(result.best_mode or ""),
    }


def table(summary: BatchSummary) -> str:
    """The problems as CSV."""
    rows = [_row(result) for result in summary.problems]
    text = io.StringIO()
    csv.writer(text).writerows([list(rows[0]), *(map(_cell, row.values()) for row in rows)])
    return text.getvalue()
