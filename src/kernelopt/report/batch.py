"""The report of a batch."""

import math
from pathlib import Path
from urllib.parse import quote

from kernelopt.records.batch import BatchSummary, ProblemResult
from kernelopt.records.gates import GATE_NAMES
from kernelopt.report.page import REPORT, times, write_page


def _link(problem: ProblemResult, folder: Path) -> str | None:
    """Only to a report that is there, inside the batch's folder."""
    page = (folder / problem.folder / REPORT).resolve()
    if page.is_file() and page.is_relative_to(folder.resolve()):
        return f"./{quote(page.relative_to(folder.resolve()).as_posix())}"
    return None


def _headline(summary: BatchSummary) -> str:
    scores = summary.overall
    if not scores.count:
        return "No problem has ended yet"
    over = scores.geomean
    return (
        f"{times(over.compile_best)} over torch.compile's best mode, {times(over.compile)} over its default"
    )


def _distance(speedup: float) -> float:
    """How far a speedup is from 1, alike for gains and losses."""
    return abs(math.log(speedup)) if 0 < speedup < math.inf else 0.0


def write_batch_report(summary: BatchSummary, folder: str | Path) -> Path:
    groups = {f"level {level}": scores for level, scores in sorted(summary.levels.items())}
    rows = [(each, _link(each, Path(folder)), _distance(each.over.compile_best)) for each in summary.problems]
    return write_page(
        "batch.html.jinja",
        folder,
        summary=summary,
        headline=_headline(summary),
        groups=groups | {"all": summary.overall} if len(groups) != 1 else groups,
        rows=rows,
        farthest=max((distance for *_, distance in rows), default=0),
        gate_names=GATE_NAMES,
    )
