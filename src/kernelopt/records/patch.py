"""The one kind of thing that is searched."""

from collections.abc import Iterable
from typing import Any, Literal, Self

from pydantic import model_validator

from kernelopt.ir.aten import Region
from kernelopt.records.base import Record, digest
from kernelopt.records.guard import FIXED, Guard, stated_guard
from kernelopt.records.migrations import with_guard
from kernelopt.records.sources import constants, tuning

PatchKind = Literal["kernel", "graph", "dispatch"]
PATCH_KINDS: tuple[PatchKind, ...] = ("kernel", "graph", "dispatch")
PLAYBOOK = "playbook"
# The fingerprint of a dispatch patch for every graph with symbolic sizes.
SYMBOLIC = "symbolic"


class Options(Record):
    """How a graph is compiled and launched. A dispatch patch's file states these in capitals."""

    replay: bool = False
    eager: bool = False
    pack: bool = False
    inductor: dict[str, Any] = {}

    @property
    def source(self) -> str:
        stated = self.model_dump(exclude_unset=True)
        return "".join(f"{name.upper()} = {value!r}\n" for name, value in stated.items())


class Patch(Record):
    """Python source that replaces whatever has this fingerprint. docs/patches.md has each kind's contract.

    The file is the only stored form of its configs and options, so the id covers all that it does.
    """

    kind: PatchKind
    fingerprint: str
    source: str
    description: str
    family: str
    author: str = PLAYBOOK
    # What a graph patch replaces.
    region: Region | None = None
    # The vendor calls of the region that the patch no longer makes.
    replaces_vendor: list[str] = []
    # The sizes at which a graph patch is right.
    guard: Guard = FIXED
    # The id of the library's rule that it came from.
    library_rule: str | None = None

    @model_validator(mode="before")
    @classmethod
    def _with_guard(cls, fields: Any) -> Any:
        """What the file states holds, whoever made the record."""
        fields = with_guard(fields)
        source = fields.get("source") if isinstance(fields, dict) and fields.get("kind") == "graph" else None
        stated = isinstance(source, str) and "GUARD" in source and stated_guard(source)
        return fields | {"guard": stated} if stated else fields

    @property
    def id(self) -> str:
        return digest(self.kind, self.fingerprint, self.source)

    @property
    def configs(self) -> tuple[Any, ...]:
        return tuning(self.source).configs

    @property
    def finer(self) -> tuple[Any, ...]:
        """Slower than `configs`, and as accurate as float32."""
        return tuning(self.source).finer

    @property
    def config(self) -> dict[str, Any] | None:
        """The one that was chosen, if any."""
        return tuning(self.source).chosen

    @property
    def label(self) -> str:
        """What tells this variant from the others."""
        return "" if self.config is None else repr(self.config)

    @property
    def options(self) -> Options:
        return options_of([self])

    def with_config(self, config: object) -> Self:
        body = tuning(self.source).untuned.rstrip()
        return self.model_copy(update={"source": f"{body}\n\n\nCONFIG = {config!r}\n"})

    def untuned(self) -> Self:
        """The patch before a choice among its configs was made."""
        return self.model_copy(update={"source": tuning(self.source).untuned}) if self.configs else self

    def with_options(self, **changes: object) -> Self:
        return self.model_copy(update={"source": self.options.model_copy(update=changes).source})


def options_of(patches: Iterable[Patch]) -> Options:
    """What the dispatch patches among these ask for. The last to state an option decides."""
    stated = {
        name: value
        for patch in patches
        if patch.kind == "dispatch"
        for name, value in constants(patch.source).items()
    }
    found: dict[str, Any] = {
        name.lower(): bool(stated[name]) for name in ("REPLAY", "EAGER", "PACK") if name in stated
    }
    # Gate 1 refuses anything else.
    if isinstance(stated.get("INDUCTOR"), dict):
        found["inductor"] = {str(option): value for option, value in stated["INDUCTOR"].items()}
    return Options(**found)
