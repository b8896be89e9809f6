"""Bundles on disk: `manifest.json`, a file per patch, and what those share. Reading one runs nothing."""

import functools
import json
import re
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from kernelopt.disk import needing_room
from kernelopt.errors import BundleError
from kernelopt.files import contents, write_whole
from kernelopt.records.base import digest
from kernelopt.records.bundle import BUNDLE_FORMAT, Coverage, Manifest, PatchEntry
from kernelopt.records.migrations import upgraded_manifest
from kernelopt.records.patch import Patch
from kernelopt.runtime import manifest_json
from kernelopt.runtime.shared_source import SHARED_NAME, inlined, shared_name, split

MANIFEST = "manifest.json"


@dataclass(frozen=True)
class Bundle:
    path: Path
    manifest: Manifest
    patches: list[Patch]

    def serving(self, coverage: Coverage) -> list[Patch]:
        by_id = {patch.id: patch for patch in self.patches}
        return [by_id[key] for key in coverage.patches]


def save_bundle(path: str | Path, patches: Sequence[Patch], manifest: Manifest) -> Path:
    """Write a bundle. A reader finds the old one or the new one, never a part of either."""
    path = Path(path).expanduser()
    if path.exists() and not _holds_bundle(path) and not _unfinished(path):
        raise BundleError(f"{path} exists and is not a bundle. Choose another path; nothing was written.")
    entries = [
        PatchEntry(file=_file_name(patch), id=patch.id, **patch.model_dump(exclude={"source"}))
        for patch in patches
    ]
    content = manifest_json.packed(manifest.model_copy(update={"format": BUNDLE_FORMAT, "patches": entries}))
    content["digest"] = _digest(content)
    sources = [patch.source for patch in patches]
    stored, shared = (sources, []) if _is_of_own_kernel(manifest) else split(sources)
    files = {f"{shared_name(text)}.py": text for text in shared}
    files |= {entry.file: text for entry, text in zip(entries, stored, strict=True)}
    # A file's name says what it stands for, and shared files come before those that import them. So the old
    # bundle stays whole until the manifest is replaced. Nothing is staged beside the folder, which may be a
    # volume of its own.
    with needing_room(path):
        for name, text in (files | {MANIFEST: manifest_json.text_of(content)}).items():
            write_whole(path.resolve() / name, text)
    for file in set(path.iterdir()) - {path / name for name in files}:
        if _FILE.fullmatch(file.name) and not file.name.startswith(archive_prefix(content["digest"])):
            file.unlink()
    return path


def archive_prefix(bundle_digest: str) -> str:
    """Of the files with what was compiled for a bundle. New evidence keeps the digest, and so keeps them."""
    return f"compiled_{bundle_digest}_"


def read_bundle(path: str | Path) -> Bundle:
    """`path` is a bundle's folder, or the run folder that holds it."""
    path = Path(path).expanduser()
    if not (path / MANIFEST).is_file() and (path / "bundle" / MANIFEST).is_file():
        path /= "bundle"
    if not (path / MANIFEST).is_file():
        raise BundleError(f"{path} is not a bundle: it has no {MANIFEST}. Pass the `bundle` folder of a run.")
    try:
        content = json.loads((path / MANIFEST).read_text("utf-8-sig"))
        if content["format"] > BUNDLE_FORMAT:
            raise BundleError(
                f"{path} has bundle format {content['format']}, and this KernelOPT reads up to "
                f"{BUNDLE_FORMAT}. Upgrade KernelOPT."
            )
        manifest = manifest_json.unpacked(upgraded_manifest(content))
    except OSError as error:
        raise BundleError(f"Can't read {path / MANIFEST}: {error.strerror}. Check its permissions.") from None
    except (ValueError, KeyError, TypeError, RecursionError) as error:
        detail = error.errors()[0]["msg"] if isinstance(error, ValidationError) else error
        raise _damaged(path, f"{MANIFEST} can't be read ({detail})") from None
    if manifest.digest != _digest(content):
        raise _damaged(path, f"{MANIFEST} was changed after it was written")
    shared = functools.cache(functools.partial(_read_shared, path))
    return Bundle(path, manifest, [_read_patch(path, entry, shared) for entry in manifest.patches])


_FILE = re.compile(
    rf"((kernel|graph|dispatch)_\w*_[0-9a-f]{{16}}|{SHARED_NAME})\.py|compiled(_[0-9a-f]{{16}}){{3}}\.zip"
)


def _is_of_own_kernel(manifest: Manifest) -> bool:
    """The patches of a `kernel:` run are taken out of the bundle and used alone."""
    return any(one.subject and one.subject.model.startswith("kernel:") for one in manifest.covers)


def _holds_bundle(path: Path) -> bool:
    """Other programs have a manifest.json too."""
    try:
        return {"format", "digest", "covers"} <= set(json.loads((path / MANIFEST).read_text("utf-8-sig")))
    except (OSError, ValueError, TypeError):
        return False


def _unfinished(path: Path) -> bool:
    """Whether the folder is empty, but for what a save that crashed may have left."""
    return path.is_dir() and all(_FILE.search(file.name) for file in contents(path))


def _file_name(patch: Patch) -> str:
    return f"{patch.kind}_{re.sub('[^a-z0-9]+', '_', patch.family.lower())[:32]}_{patch.id}.py"


def _text(path: Path, name: str) -> str:
    try:
        return (path / Path(name).name).read_bytes().decode("utf-8", "replace")
    except OSError:
        raise _damaged(path, f"{name} is missing") from None


def _read_shared(path: Path, module: str) -> str:
    text = _text(path, f"{module}.py").replace("\r\n", "\n")
    if shared_name(text) != module:
        raise _damaged(path, f"{module}.py was changed after it was verified")
    return text


def _read_patch(path: Path, entry: PatchEntry, shared: Callable[[str], str]) -> Patch:
    stored = _text(path, entry.file)
    # Git on Windows may have changed the line endings on the way.
    plain = stored.replace("\r\n", "\n")
    fields = {name: value for name, value in entry if name not in ("file", "id")}
    with suppress(KeyError):
        for source in (lambda: stored, lambda: plain, lambda: inlined(plain, shared)):
            if (patch := Patch(source=source(), **fields)).id == entry.id:
                return patch
    raise _damaged(path, f"{entry.file} was changed after it was verified")


def _digest(content: Mapping[str, Any]) -> str:
    return digest({key: value for key, value in content.items() if key not in ("digest", "evidence")})


def _damaged(path: Path, cause: str) -> BundleError:
    return BundleError(
        f"the bundle {path} is damaged: {cause}. Copy it again, or run the optimization again."
    )
