"""What a run leaves in `result.json`."""

from typing import Any, Literal

from kernelopt.records.base import Record
from kernelopt.records.blocks import Block, KernelProfile
from kernelopt.records.gates import GateResult
from kernelopt.records.generation import Generation
from kernelopt.records.patch import PatchKind
from kernelopt.records.search import Attempt, Usage
from kernelopt.records.sizes import place_text
from kernelopt.records.subject import FORWARD, Machine, Subject

RESULT_FORMAT = 1
# The result's own key, among those of the baselines.
OPTIMIZED = "optimized"
# Causes in `failed_modes`, beside those of a job that failed.
WRONG, RECOMPILES = "wrong results", "keeps recompiling"


def mode_name(mode: str | None) -> str:
    return "eager mode" if mode == "eager" else f"torch.compile ({mode or 'default'})"


class Latencies(Record):
    """`compile` is the time of the mode that was measured against, and None where that is eager."""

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
    # The id of the library's rule that it came from.
    library_rule: str | None = None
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
    """One of the shapes of `--shapes`, a workload's call, or the size between shapes that was timed."""

    sizes: dict[str, int]
    status: Literal["optimized", "unchanged", "failed"]
    speedup: float
    speedup_cautious: float | None = None
    latency_ms: Latencies
    back_to_back_ms: dict[str, float] = {}
    peak_bytes: dict[str, int] = {}
    gates: list[GateResult] = []
    gate_seed: int | None = None
    # The ids of those that serve it.
    patches: list[str] = []
    measured_against: str = "default"
    between: bool = False
    # As a subject's.
    entry: str = FORWARD
    call: int | None = None

    @property
    def failure(self) -> GateResult | None:
        return next((gate for gate in self.gates if gate.status == "failed"), None)

    @property
    def label(self) -> str:
        return f"the sizes between ({place_text(self)})" if self.between else place_text(self)


class RunResult(Record):
    format: int = RESULT_FORMAT
    status: Literal["optimized", "unchanged", "failed"]
    device: str
    versions: dict[str, str] = {}
    latency_ms: Latencies = Latencies()
    # For `optimized` and each baseline that was timed beside it: the time per call when no call waits for the
    # last, and the peak of GPU memory.
    back_to_back_ms: dict[str, float] = {}
    peak_bytes: dict[str, int] = {}
    # Default torch.compile. Where that is among `failed_modes`, the same with sound options, or eager.
    measured_against: str = "default"
    # Over that mode, and the lower 95% bound of that.
    speedup: float = 1.0
    speedup_low: float = 1.0
    # Over the search's time for default torch.compile, where gate 4's was far above that.
    speedup_cautious: float | None = None
    gates: list[GateResult] = []
    # Drawn when the gates ran. All of their inputs follow from it.
    gate_seed: int | None = None
    patches: list[ReleasedPatch] = []

    subject: Subject
    machine: Machine | None = None
    settings: dict[str, Any] = {}
    # Every baseline that was measured, and the best of torch.compile's modes among them.
    baselines_ms: dict[str, float] = {}
    best_mode: str | None = None
    # Whether that mode could be timed only alone, not beside the released bundle.
    unpaired: bool = False
    # The modes that are no baseline, at any shape, each with the cause.
    failed_modes: dict[str, str] = {}
    # The slow modes that have not been timed yet, at some shape. `--resume` times them.
    missing_modes: list[str] = []
    # The baseline to use instead, when the result is not faster than all three.
    recommended: str | None = None
    # Factors whose product is the speedup. Empty if a part of the bundle could not be timed.
    gain_by_kind: dict[str, float] = {}
    speedup_over_playbook: float | None = None
    # With several shapes, times, gates, blocks and the tree are those of the first that was optimized.
    # Patches, notes, attempts and failures are those of all. A workload's times are sums over its calls.
    shapes: list[ShapeResult] = []
    # For each bucket of generation that reached gate 4.
    generation: list[Generation] = []
    # Whether `latency_ms` and the speedups are those of a token in `generate()`, against transformers' own.
    per_token: bool = False
    proves_nothing: list[str] = []
    notes: list[str] = []
    error: str | None = None
    bundle: str | None = None
    seconds: float = 0.0
    worker_peak_bytes: int = 0
    usage: Usage = Usage()
    failures_per_gate: dict[int, int] = {}
    blocks: list[Block] = []
    # Those of the result, without their code.
    blocks_after: list[Block] = []
    kernels_before: list[KernelProfile] = []
    kernels_after: list[KernelProfile] = []
    tree: list[TreeNode] = []
    attempts: list[Attempt] = []

    @property
    def serves_generation(self) -> bool:
        return any(each.served for each in self.generation)

    @property
    def compared(self) -> dict[str, float]:
        """The latencies of eager, the standard, the best mode, and the baseline that is best back to back."""
        times, bursts = self.latency_ms, self.back_to_back_ms
        fastest = min(bursts.keys() & self.baselines_ms, key=bursts.__getitem__, default="")
        named = [
            ("eager", times.eager),
            (self.measured_against, times.compile),
            (self.best_mode or "best mode", times.compile_best),
            (fastest, self.baselines_ms.get(fastest)),
        ]
        return {mode: ms for mode, ms in named if ms}

    @property
    def own_generation(self) -> Generation | None:
        """That of the bucket that the other figures are of."""
        own = (self.subject.sizes.get("batch"), self.subject.sizes.get("context"))
        return next((each for each in self.generation if (each.batch, each.context) == own), None)

    @property
    def generation_verdict(self) -> str | None:
        own = self.own_generation
        return own.verdict if own and own.served else None

    @property
    def verdict(self) -> str:
        where = f"on {self.device}, after {self.seconds:.0f} s"
        if verdict := self.generation_verdict:
            return f"{self.status.capitalize()} {where}: per token, {verdict}.".replace("×", "x")
        if self.subject.is_step:
            return f"Unchanged {where}: nothing faster passed the gates. Use transformers' own generate()."
        if self.status != "optimized" or not self.latency_ms.optimized:
            return f"Unchanged {where}: nothing faster passed the gates. Use {mode_name(self.recommended)}."
        fastest = min(self.baselines_ms, key=self.baselines_ms.__getitem__)
        if self.recommended:
            return f"Optimized {where}, but no faster than {mode_name(self.recommended)}: use that."
        gain = self.baselines_ms[fastest] / self.latency_ms.optimized
        so_far = " so far" if self.missing_modes else ""
        return f"Optimized {where}: {gain:.2f}x over the fastest baseline{so_far}, {mode_name(fastest)}."

    @property
    def warnings(self) -> list[str]:
        """What the verdict must not be read without."""
        missing = f"Not yet compared with {mode_name(', '.join(self.missing_modes))}, which may be faster."
        lines = [missing] if self.missing_modes else []
        for fault, does in ((WRONG, "gives wrong results for"), (RECOMPILES, "keeps recompiling")):
            if modes := [mode for mode, cause in self.failed_modes.items() if cause == fault]:
                where = " at some of its sizes" if self.baselines_ms.keys() & modes else ""
                lines.append(f"torch.compile ({', '.join(modes)}) {does} this model{where}.")
        return lines + [
            f"Gate {one.failure.index} failed at {one.label}." for one in self.shapes if one.failure
        ]
