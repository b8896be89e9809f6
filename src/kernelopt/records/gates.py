"""What the four gates are given and what they answer."""

from typing import Literal

from kernelopt.records.base import Record
from kernelopt.records.generation import Generation
from kernelopt.records.subject import Subject

GATE_NAMES = {
    1: "STATIC_VALIDATION",
    2: "MULTI_SEED_CORRECTNESS",
    3: "FLOAT64_FALLBACK_MODEL_LEVEL",
    4: "PERFORMANCE_GATE",
}
GateStatus = Literal["passed", "failed", "skipped"]


class GateResult(Record):
    index: int
    name: str
    status: GateStatus
    reason: str
    # Gate 3 gives `rho`, `error` and `reference_error`; gate 4 `speedup` and `speedup_low`.
    figures: dict[str, float] = {}
    # The verdict of the paper's plain rule, where it was computed.
    plain: GateStatus | None = None
    notes: list[str] = []
    # Ids of the patches at fault, where the gate can tell.
    guilty: list[str] = []
    # Those of them that did not run.
    idle: list[str] = []
    # The flags allow TF32, the original ran without it, and the candidate's error is only as small as TF32's.
    # On a GPU under precision `same`, the gate has then failed.
    only_as_tf32: bool = False

    @property
    def error_ratio(self) -> float | None:
        """The candidate's error against float64 over the original's."""
        usual = self.figures.get("reference_error")
        return self.figures["error"] / usual if usual else None

    @classmethod
    def of(cls, index: int, status: GateStatus, reason: str, **more: object) -> "GateResult":
        return cls.model_validate(
            {"index": index, "name": GATE_NAMES[index], "status": status, "reason": reason, **more}
        )


class Submission(Record):
    """A saved bundle, or a file with a `ModelNew`, to be judged against its subject."""

    subject: Subject
    bundle: str | None = None
    candidate_file: str | None = None
    gates: tuple[int, ...] = (1, 2, 3, 4)
    # Seeds start here, so that a finalist meets inputs that the search never saw.
    seed: int = 1000
    # Timed beside the submission in gate 4: baseline modes by name, and other bundles by label.
    baselines: list[str] = []
    rivals: dict[str, str] = {}
    # Where the bundle serves a range: the further sizes at which gate 3 checks it.
    sizes: list[dict[str, int]] = []
    # For a step of generation: the fastest of torch.compile's modes, where the caller has timed them.
    best_mode: str | None = None


class Speed(Record):
    """Paired, interleaved timings. Keys: `optimized`, `eager`, `default`, other modes, and rivals' labels."""

    latency_ms: dict[str, float]
    # Of `optimized` over each other key, and the lower 95% bound of that.
    speedup: dict[str, float] = {}
    speedup_low: dict[str, float] = {}
    triton_share: float | None = None
    # Per call when no call waits for the last. Not for a call whose state must be put back each time.
    back_to_back_ms: dict[str, float] = {}
    # On a GPU, with the weights and the inputs.
    peak_bytes: dict[str, int] = {}


class Verdict(Record):
    accepted: bool
    gates: list[GateResult]
    # The submission's.
    seed: int | None = None
    speed: Speed | None = None
    generation: Generation | None = None
    # Why the reference is weak evidence: constant, random, stateful, passes with zeros, not finite.
    proves_nothing: list[str] = []


class ShapeVerdict(Verdict):
    sizes: dict[str, int]


class Verdicts(Verdict):
    """The verdict on several shapes is that on the worst of them."""

    shapes: list[ShapeVerdict]
