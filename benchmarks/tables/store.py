"""The figures so far, under one stamp that says what they were measured with."""

import hashlib
import subprocess
from importlib import metadata
from pathlib import Path
from typing import Any

import kernelopt
from kernelopt.errors import InputError
from kernelopt.files import write_whole
from kernelopt.records.base import Record, digest

ROOT = Path(__file__).resolve().parents[2]
FILE = ROOT / "benchmarks/results/tables.json"
_MEASURED = ("agents", "benchmarks", "configs", "graph", "memory", "src", "tools", "verification")
_LIBRARIES = ("torch", "triton", "transformers", "diffusers")


class Stamp(Record):
    commit: str
    # Of the measured files, so that a later commit of the docs or of the figures continues this one.
    source: str
    card: str
    versions: dict[str, str]
    max_autotune: bool

    @property
    def key(self) -> str:
        return digest(self.model_dump(exclude={"commit"}))

    def __str__(self) -> str:
        versions = ", ".join(f"{name} {version}" for name, version in self.versions.items())
        without = "" if self.max_autotune else ", without the `max-autotune` modes"
        return f"one {self.card}, at commit {self.commit}, with {versions}{without}"


class Figures(Record):
    stamp: Stamp
    # By table and part.
    parts: dict[str, dict[str, Any]] = {}

    def has(self, table: str, part: str) -> bool:
        return part in self.parts.get(table, {})


def source_digest() -> str:
    files = sorted(
        file for folder in _MEASURED for file in (ROOT / folder).rglob("*") if file.suffix in (".py", ".toml")
    )
    return digest(
        [(file.relative_to(ROOT).as_posix(), hashlib.sha256(file.read_bytes()).hexdigest()) for file in files]
    )


def _git(*words: str) -> str:
    return subprocess.run(
        ["git", "-C", ROOT, *words], stdout=subprocess.PIPE, text=True, check=True
    ).stdout.strip()


def _commit(named: str | None) -> str:
    if not (ROOT / ".git").exists():
        if not named:
            raise InputError(f"{ROOT} is no git checkout. Name its commit with --commit.")
        return named
    if changed := _git("status", "--porcelain", "--", *_MEASURED, ":!benchmarks/results"):
        raise InputError(f"Figures must come from one commit. Commit or undo these changes first:\n{changed}")
    return _git("rev-parse", "--short", "HEAD")


def _card() -> str:
    import torch

    if not torch.cuda.is_available():
        raise InputError("The tables need a CUDA GPU, and torch sees none. `kernelopt doctor` says why.")
    return torch.cuda.get_device_name()


def stamp_here(commit: str | None, max_autotune: bool) -> Stamp:
    if (imported := Path(kernelopt.__file__).resolve().parent) != ROOT / "src/kernelopt":
        raise InputError(
            f"Python imports KernelOPT from {imported}. Install this checkout: pip install -e {ROOT}"
        )
    card, commit = _card(), _commit(commit)
    try:
        versions = {name: metadata.version(name) for name in _LIBRARIES}
    except metadata.PackageNotFoundError as error:
        raise InputError(f"The tables need {error.name}. Install it with pip.") from error
    return Stamp(
        commit=commit, source=source_digest(), card=card, versions=versions, max_autotune=max_autotune
    )


def read() -> Figures | None:
    try:
        return Figures.model_validate_json(FILE.read_bytes()) if FILE.exists() else None
    except ValueError as error:
        raise InputError(f"{FILE} is damaged. Restore it with git, or delete it.") from error


def continued(stamp: Stamp, start_over: bool) -> Figures:
    stored = read()
    if stored and stored.stamp.key == stamp.key:
        return stored
    if stored and not start_over:
        raise InputError(
            f"The figures so far are from {stored.stamp}, and this is {stamp}. "
            "Their source files must be the same too. Go on where they were measured, "
            "or drop them all with --start-over."
        )
    return Figures(stamp=stamp)


def save(figures: Figures) -> None:
    write_whole(FILE, figures.model_dump_json(indent=1) + "\n")
