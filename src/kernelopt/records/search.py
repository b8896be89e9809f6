"""What the search keeps: targets, plans, attempts and candidates."""

import re
from collections.abc import Sequence
from typing import Literal

from kernelopt.ir.aten import MaskShape, Region
from kernelopt.records.base import Record
from kernelopt.records.blocks import Block, KernelProfile, Tier
from kernelopt.records.gates import GateResult
from kernelopt.records.patch import PLAYBOOK, Patch, PatchKind
from kernelopt.records.subject import FORWARD

BASELINE = "baseline"


class Target(Record):
    """Something a patch could replace: a kernel's block, a region, or a whole graph's launch."""

    kind: PatchKind
    fingerprint: str
    title: str
    block: Block | None = None
    region: Region | None = None
    occurrences: int = 1
    # Totals over all occurrences.
    time_us: float | None = None
    floor_us: float | None = None
    # The masks that its attention met in the model, each with the number of its occurrences.
    masks: list[tuple[MaskShape, int]] = []

    @property
    def id(self) -> str:
        return f"{self.kind}-{self.fingerprint[:8]}"


class Diagnosis(Record):
    target: str
    cause: str
    tier: Tier | None = None
    evidence: list[str] = []
    profile: KernelProfile | None = None


class Plan(Record):
    """One idea, applied to one or more targets on top of a parent candidate. The graph sets `id`."""

    id: str = ""
    parent: str = BASELINE
    kind: PatchKind
    family: str
    approach: str
    targets: list[Target]
    author: str = PLAYBOOK


def letters(text: str) -> str:
    """The form in which two wordings of a plan are compared."""
    return re.sub(r"[\W_]+", "", text.lower())


def is_banned(family: str, approach: str, banned: Sequence[str]) -> bool:
    return bool({letters(family), letters(approach)} & set(map(letters, banned)))


class Draft(Record):
    """The coder's answer. Patches with one fingerprint are variants, and the fastest that passes is kept."""

    patches: list[Patch] = []
    # Why there is no usable patch, in words for the next try.
    error: str | None = None
    gave_up: bool = False


class Measurement(Record):
    """A set of patches inside the whole model."""

    latency_ms: float
    busy_ms: float | None = None
    # Ids of the patches that matched and ran.
    applied: list[str] = []
    blocks: list[Block] = []
    # Every device kernel of one call, vendors' and patches' included.
    kernels: list[KernelProfile] = []


class Candidate(Record):
    id: str
    parent: str | None = None
    patches: list[Patch] = []
    latency_ms: float
    busy_ms: float | None = None
    blocks: list[Block] = []
    metrics: list[KernelProfile] = []
    tier: Tier | None = None
    description: str
    visits: int = 0
    round: int = 0
    vetoed: bool = False


class VariantTime(Record):
    """One patch timed alone, beside what it replaces."""

    patch: str
    label: str = ""
    time_us: float | None = None
    original_us: float | None = None
    error: str | None = None


class Review(Record):
    keep: bool
    reason: str
    lesson: str = ""


class Attempt(Record):
    """One try at one plan."""

    plan: Plan
    round: int
    number: int = 1
    patches: list[Patch] = []
    gates: list[GateResult] = []
    variants: list[VariantTime] = []
    # What went wrong, in words the coder can act on. None when a candidate came of it.
    error: str | None = None
    # Another try can't mend that error.
    final: bool = False
    candidate: str | None = None
    latency_ms: float | None = None
    # Over the parent.
    speedup: float | None = None
    review: Review | None = None
    # In the result of a run with several shapes, the one that it was for.
    sizes: dict[str, int] = {}
    entry: str = FORWARD
    call: int | None = None


class Guideline(Record):
    """One entry of the experience memory."""

    strategy: str
    status: Literal["ACCEPTED", "REJECTED", "AVOID"]
    speedup: float
    lesson: str
    tier: Tier | None = None
    target_kind: str = ""
    gpu: str = ""


class Usage(Record):
    calls: int = 0
    input_tokens: int = 0
    output_tokens: int = 0
    cost_usd: float | None = None
    # True when tokens were counted here because no server reported them.
    estimated: bool = False
