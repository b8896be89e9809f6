"""What a run leaves in `result.json`."""

from typing import Any, Literal

from kernelopt.records.base import Record
from kernelopt.records.blocks import Block, KernelProfile
from kernelopt.records.gates import GateResult
from kernelopt.records.patch import PatchKind
from kernelopt.records.search import Attempt, Usage
from kernelopt.records.subject import Machine, Subject

RESULT_FORMAT = 1


class Latencies(Record):
    eager: float | None = None
    compile: float | None = None
    compile_best: float | None = None
    optimized: float | None = None


class ReleasedPatch(Record):
    id: str
    kind: PatchKind
    author: str
    description: str
    family: str
    replaces_vendor: list[str] = []
    source: str = ""
    original: str = ""


class TreeNode(Record):
    """A candidate as the search tree shows it."""

    id: str
    parent: str | None
    description: str
    latency_ms: float
    round: int
    vetoed: bool = False


class ShapeResult(Record):
    """One of the shapes of `--shapes`, or the size between them that was verified."""

    sizes: dict[str, int]
    status: Literal["optimized", "unchanged", "failed"]
    speedup: float
    speedup_cautious: float | None = None
    latency_ms: Latencies
    gates: list[GateResult] = []
    # The ids of those that serve it.
    patches: list[str] = []


class RunResult(Record):
    format: int = RESULT_FORMAT
    status: Literal["optimized", "unchanged", "failed"]
    device: str
    versions: dict[str, str] = {}
    latency_ms: Latencies = Latencies()
    # Over default torch.compile, and the lower 95% bound of that.
    speedup: float = 1.0
    speedup_low: float = 1.0
    # Over the search's time for default torch.compile, where gate 4's was far above that.
    speedup_cautious: float | None = None
    gates: list[GateResult] = []
    patches: list[ReleasedPatch] = []

    subject: Subject
    machine: Machine | None = None
    settings: dict[str, Any] = {}
    # Every baseline that was measured, and the best of torch.compile's modes among them.
    baselines_ms: dict[str, float] = {}
    best_mode: str | None = None
    # Whether that mode could be timed only alone, not beside the released bundle.
    unpaired: bool = False
    # The modes that are no baseline, each with the cause.
    failed_modes: dict[str, str] = {}
    # The baseline to use instead, when the result is not faster than all three.
    recommended: str | None = None
    # Factors whose product is the speedup. Empty if a part of the bundle could not be timed.
    gain_by_kind: dict[str, float] = {}
    speedup_over_playbook: float | None = None
    # With several shapes, times, gates, blocks and the tree are those of the first that was optimized.
    # Patches, notes, attempts and failures are those of all.
    shapes: list[ShapeResult] = []
    proves_nothing: list[str] = []
    notes: list[str] = []
    error: str | None = None
    bundle: str | None = None
    seconds: float = 0.0
    worker_peak_bytes: int = 0
    usage: Usage = Usage()
    failures_per_gate: dict[int, int] = {}
    blocks: list[Block] = []
    kernels_before: list[KernelProfile] = []
    kernels_after: list[KernelProfile] = []
    tree: list[TreeNode] = []
    attempts: list[Attempt] = []
