"""What a bundle's `manifest.json` holds."""

from pydantic import model_validator

from kernelopt.ir.aten import Region
from kernelopt.records.base import Record
from kernelopt.records.gates import GateResult
from kernelopt.records.guard import FIXED, Guard
from kernelopt.records.migrations import with_guard
from kernelopt.records.patch import PatchKind
from kernelopt.records.subject import FORWARD, Subject

BUNDLE_FORMAT = 2


class Identity(Record):
    """A model's structure: its modules and the shapes of its state, without the values."""

    name: str
    structure: str


class Leaf(Record):
    """One input of a call. A tensor has a shape; of anything else `kind` holds the value."""

    kind: str
    shape: tuple[int, ...] | None = None
    order: tuple[int, ...] | None = None

    def __str__(self) -> str:
        order = f" laid out as {list(self.order)}" if self.order else ""
        return self.kind if self.shape is None else f"{self.kind}{list(self.shape)}{order}"


class Call(Record):
    """What must be equal for two calls to run the same code."""

    nesting: str
    leaves: tuple[Leaf, ...]
    training: bool = False
    autocast: str | None = None
    # The method that is called, by its path from the model.
    entry: str = FORWARD
    # How `kernelopt.warmup` makes such arguments. It is no part of what must be equal.
    recipe: str | None = None

    def _compared(self) -> tuple[object, ...]:
        return self.nesting, self.leaves, self.training, self.autocast, self.entry

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Call) and self._compared() == other._compared()

    def __hash__(self) -> int:
        return hash(self._compared())


class Coverage(Record):
    """A call that the bundle serves, and the ids of the patches that serve it."""

    call: Call
    patches: list[str]
    subject: Subject | None = None
    # torch.compile is wrong for this call, or keeps recompiling. Only a graph that has a dispatch patch is
    # compiled then, and without any patch the model itself is called.
    unsound_compile: bool = False
    # A bucket of generation that did not pass the gates. No request gets it.
    dropped: bool = False

    @property
    def entry(self) -> str:
        return self.call.entry


class Evidence(Record):
    """One passage through the gates, on one card and torch version."""

    device: str
    torch: str
    gates: list[GateResult]
    latency_ms: dict[str, float] = {}


class PatchEntry(Record):
    file: str
    id: str
    kind: PatchKind
    fingerprint: str
    description: str
    family: str
    author: str
    region: Region | None = None
    replaces_vendor: list[str] = []
    guard: Guard = FIXED
    library_rule: str | None = None

    _upgraded = model_validator(mode="before")(with_guard)


class Manifest(Record):
    format: int = BUNDLE_FORMAT
    # Of everything below but the evidence.
    digest: str = ""
    model: Identity
    covers: list[Coverage]
    # Serves the sizes between those of `covers`. Its call is the one that was verified.
    between: Coverage | None = None
    # As a coverage's, found at any size. The calls that no coverage serves then run eagerly.
    unsound_compile: bool = False
    patches: list[PatchEntry] = []
    evidence: list[Evidence] = []
