"""What a batch leaves in `summary.json`, and what a comparison of two batches holds."""

from typing import Any, Literal

from kernelopt.records.base import Record
from kernelopt.records.result import OPTIMIZED, Latencies
from kernelopt.records.search import Usage

BATCH_FORMAT = 1
# `pending` is a problem that has not ended, or that waits for an LLM. It is in no mean.
ProblemStatus = Literal["optimized", "unchanged", "failed", "pending"]


class Speedups(Record):
    """Over each of the three baselines."""

    eager: float = 1.0
    compile: float = 1.0
    compile_best: float = 1.0


class ProblemResult(Record):
    """A failed or unchanged problem is scored at default torch.compile's time."""

    # None, and the file's name as the id, for a plain folder of model files.
    level: int | None
    id: int | str
    name: str
    status: ProblemStatus
    # Default torch.compile, or what stands in where that is wrong or keeps recompiling.
    measured_against: str = "default"
    # Over that mode, and the lower 95% bound of that.
    speedup: float = 1.0
    speedup_low: float = 1.0
    # Over the search's time for default torch.compile, where gate 4's was far above that.
    speedup_cautious: float | None = None
    over: Speedups = Speedups()
    latency_ms: Latencies = Latencies()
    # As a run's, and the speedups that follow from those times.
    back_to_back_ms: dict[str, float] = {}
    peak_bytes: dict[str, int] = {}
    over_back_to_back: Speedups | None = None
    best_mode: str | None = None
    gain_by_kind: dict[str, float] = {}
    families: list[str] = []
    replaces_vendor: list[str] = []
    # Gate 3's error against float64 over the original's, for an optimized problem.
    error_ratio: float | None = None
    # The gates that could not judge an optimized problem.
    skipped_gates: list[int] = []
    proves_nothing: list[str] = []
    failures_per_gate: dict[int, int] = {}
    usage: Usage = Usage()
    seconds: float = 0.0
    device: str | None = None
    error: str | None = None
    # The run folder, relative to the batch's. It holds `report.html` when the run ended.
    folder: str

    @property
    def label(self) -> str:
        return str(self.id) if self.level is None else f"L{self.level}/{self.id}"

    @property
    def memory_ratio(self) -> float | None:
        """The result's peak memory over the best mode's."""
        usual = self.peak_bytes.get(self.best_mode or "")
        return self.peak_bytes[OPTIMIZED] / usual if usual else None

    @property
    def unsplit(self) -> bool:
        """Whether it has a gain whose shares by patch kind were not measured."""
        return self.status == "optimized" and not self.gain_by_kind


class Scores(Record):
    """Over the problems of one group that have ended."""

    count: int
    optimized: int
    failed: int
    geomean: Speedups
    # The same without the problems that prove nothing. None when no other is left.
    geomean_meaningful: Speedups | None = None
    # Back to back. A problem without such times counts with its single calls.
    geomean_back_to_back: Speedups | None = None
    # The geometric mean of the results' peak memory over their best mode's, where that was measured.
    memory_ratio: float | None = None
    # The share of problems that are optimized and more than p times faster than default torch.compile, by p.
    fast_p: dict[str, float] = {}
    # Geometric means without the unsplit problems. With none of those, their product is `geomean.compile`.
    gain_by_kind: dict[str, float] = {}


class BatchSummary(Record):
    format: int = BATCH_FORMAT
    problems: list[ProblemResult]
    # Over default torch.compile, for all problems that have ended.
    geomean: float
    overall: Scores
    levels: dict[int, Scores] = {}
    pending: int = 0
    # Labels of the problems whose reference is weak evidence.
    proves_nothing: list[str] = []
    failures_per_gate: dict[int, int] = {}
    usage: Usage = Usage()
    settings: dict[str, Any] = {}
    # Which experience memory each problem began with.
    memory: str = ""
    devices: list[str] = []
    versions: dict[str, str] = {}
    # Wall time, over all resumes.
    seconds: float = 0.0
    notes: list[str] = []


class Interval(Record):
    """A geometric mean of paired ratios, with its 95% interval over problems where there are two or more."""

    count: int
    ratio: float
    low: float | None = None
    high: float | None = None


class ProblemPair(Record):
    label: str
    name: str
    first: float
    second: float
    first_status: ProblemStatus
    second_status: ProblemStatus
    # The second speedup over the first.
    ratio: float
    # Which is faster by more than both measurements' own uncertainty, if either.
    faster: Literal["first", "second"] | None = None


class Comparison(Record):
    first: str
    second: str
    problems: list[ProblemPair]
    # The second batch over the first, by baseline and by level.
    overall: dict[str, Interval]
    levels: dict[int, Interval] = {}
    only_first: list[str] = []
    only_second: list[str] = []
    # Each setting that differs, with both values.
    settings: dict[str, tuple[Any, Any]] = {}
    usage: tuple[Usage, Usage]
    notes: list[str] = []
