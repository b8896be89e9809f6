"""From a table's stored figures to its text. Pure functions."""

from collections.abc import Iterable, Sequence
from statistics import median
from typing import Any

from benchmarks.tables.hidden_inputs import TOLERANCE
from kernelopt.batch.scores import scores_of
from kernelopt.records.batch import ProblemResult

_SPEEDUPS = ["over eager", "over default", "over the best mode", "back to back", "memory"]
_COLUMNS = (
    "Default is `torch.compile`'s default mode. The last two columns compare calls back to back, and peak "
    "GPU memory, with the best mode's."
)
_MISSING = "not measured"
_WAYS = {
    "kernelopt": "KernelOPT",
    "default": "`torch.compile`",
    "own-attention": "the same without cuDNN's attention",
    "buckets": "`reduce-overhead`, padded to buckets",
}


def _grid(columns: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    def cell(value: object) -> str:
        if isinstance(value, float):
            return f"{value:,.0f}" if abs(value) >= 999.5 else f"{value:#.3g}".rstrip(".")
        return _MISSING if value is None else str(value)

    lines = [columns, ["---"] * len(columns), *([cell(value) for value in row] for row in rows)]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def _times(ratio: float | None) -> str | None:
    return None if ratio is None else f"{ratio:.2f}×"


def _means(problems: Sequence[ProblemResult]) -> list[str | None]:
    scores = scores_of(problems)
    over, bursts = scores.geomean, scores.geomean_back_to_back
    ratios = over.eager, over.compile, over.compile_best, bursts and bursts.compile_best, scores.memory_ratio
    return [_times(ratio) for ratio in ratios]


def _problems(parts: list[Any]) -> list[ProblemResult]:
    return [ProblemResult.model_validate(each) for part in parts for each in part["problems"]]


def _remarks(problems: Sequence[ProblemResult], parts: list[Any]) -> list[str]:
    behind = [
        f"{one.label} ({one.over.compile_best:.2f}×)"
        for one in problems
        if round(one.over.compile_best, 2) < 1
    ]
    lines = [f"Behind the best mode: {', '.join(behind)}." if behind else "None is behind the best mode."]
    for status in ("unchanged", "failed"):
        if labels := [one.label for one in problems if one.status == status]:
            lines.append(f"{status.capitalize()}, and so counted at default's time: {', '.join(labels)}.")
    if weak := [one.label for one in problems if one.proves_nothing]:
        lines.append(f"Weak evidence of correctness, as when the output is constant: {', '.join(weak)}.")
    # The stamp already says whether max-autotune was left out of all.
    notes = [note for part in parts for note in part["notes"] if "`--best-modes`" not in note]
    return [f"- {line}" for line in (_COLUMNS, *lines, *notes)]


def models(parts: list[Any], means: dict[str, list[str]]) -> str:
    problems = _problems(parts)
    rows: list[list[object]] = []
    for title, names in means.items():
        group = sorted((one for one in problems if one.id in names), key=lambda one: one.name)
        rows += [[f"`{one.name}`", one.latency_ms.optimized, *_means([one])] for one in group]
        rows.append([f"**geometric mean of {title}**", "", *_means(group)])
    return "\n".join([_grid(["model", "ms a call", *_SPEEDUPS], rows), "", *_remarks(problems, parts)])


def kernelbench(parts: list[Any]) -> str:
    problems = sorted(_problems(parts), key=lambda one: (one.level, one.id))
    hidden = {label: verdicts for part in parts for label, verdicts in part["hidden"].items()}
    rows = []
    for level in dict.fromkeys(one.level for one in problems):
        group = [one for one in problems if one.level == level]
        won = [hidden[one.label] for one in group if one.status == "optimized"]
        passed = sum(set(verdicts) == {"passed"} for verdicts in won)
        rows.append([level, len(group), len(won), passed, *_means(group)])
    misses = [
        f"- {label}, hidden inputs {at}: {verdict}."
        for label, verdicts in hidden.items()
        for at, verdict in enumerate(verdicts, 1)
        if verdict != "passed"
    ]
    rule = (
        "- Speedups are geometric means. An optimized problem passes KernelBench-Verified's hidden inputs "
        f"if every set gives eager's outputs under the same precision flags, within {TOLERANCE:g}. One that "
        "misses them still counts in the means."
    )
    grid = _grid(["level", "problems", "optimized", "pass the hidden inputs", *_SPEEDUPS], rows)
    return "\n".join([grid, "", rule, *_remarks(problems, parts), *misses])


def generation(parts: list[Any]) -> str:
    """With the cases as columns, since there are more figures than cases."""
    (cases,) = parts
    names = [name for name in cases[0] if name not in ("case", "device")]
    grid = _grid(
        ["", *(case["case"] for case in cases)],
        ([name, *(case.get(name) for case in cases)] for name in names),
    )
    return f"{grid}\n\nThese runs have quick effort, so no `max-autotune` mode is among the steps."


def serving(parts: list[Any]) -> str:
    (report,) = parts
    ways = dict(report["mixed"])
    gains = ways.pop("over_the_best")

    def row(way: str) -> list[object]:
        passes = ways[way]["passes"]
        times = [median(each[key] for each in passes) for key in ("requests_per_s", "p50_ms", "p99_ms")]
        return [_WAYS.get(way, way), *times, ways[way]["warm_up_s"], ways[way]["reserved_mb"]]

    def in_turn(key: str) -> str:
        return ", ".join(f"{each[key]:.2f}×" for each in gains)

    starts = report["first_call_s"]
    loading = [
        ["empty", starts["cold"]["compile"], starts["cold"]["load"]],
        ["warm", starts["warm"]["compile"], starts["warm"]["load"]],
        ["empty, with what `kernelopt warmup` saved in the bundle", "", starts["saved"]["load"]],
    ]
    sections = [
        "`benchmarks/embedder.py` in bfloat16 serves 1,000 requests of 1 to 32 texts and 16 to 512 tokens. "
        "The figures are medians over the passes.",
        _grid(["", "requests a second", "p50, ms", "p99, ms", "warm-up, s", "memory, MiB"], map(row, ways)),
        f"Against the best set-up in each pass, KernelOPT has {in_turn('throughput')} the throughput and "
        f"{in_turn('p99')} the p99. These are the seconds until a new process has its first result:",
        _grid(["caches", "`torch.compile`", "`kernelopt.load`"], loading),
    ]
    return "\n\n".join(sections)
