"""The cache entries that some compiles of this process used, as the members of an archive.

No cache folder is ever listed, so nothing is taken that a worker or another model left there.
"""

import json
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import psutil
import torch

from kernelopt.compat.cpp_builds import cpp_libraries, passed_vector_checks
from kernelopt.compat.inductor import own_cache_artifacts
from kernelopt.compat.triton_runtime import files_of_live_kernels
from kernelopt.runtime.compile import trace_cache
from kernelopt.runtime.compile.archive import GROUP, INDUCTOR, TORCH, TRITON, VECTORS, this_processor
from kernelopt.runtime.compile.precompile import done_markers
from kernelopt.runtime.graph_backend import Backend

# The C modules that Triton builds to reach the driver and to launch kernels.
_STUBS = ("cuda_utils", "__triton_launcher")


def artifacts_of(compile_all: Callable[[], Sequence[Backend]], device: str) -> dict[str, bytes]:
    """`compile_all` must compile anew, though it may hit the caches, and return the backends that did."""
    trace_cache.used.clear()
    checks = passed_vector_checks()
    with own_cache_artifacts(), triton_members(device == "cuda") as members:
        backends = compile_all()
        graphs = torch.compiler.save_cache_artifacts()
    members |= _files(INDUCTOR, trace_cache.used)
    if device == "cuda":
        members |= _files(TRITON, done_markers([patch for each in backends for patch in each.patches]))
    libraries = cpp_libraries([module for each in backends for module in each.modules])
    compiled = {TORCH: graphs[0]} if graphs else {}
    if not libraries and device == "cuda":
        return members | compiled
    compiled |= _files(INDUCTOR, libraries) | {VECTORS: json.dumps(sorted(checks)).encode()}
    return members | {f"{this_processor()}/{name}": data for name, data in compiled.items()}


def _files(kind: str, files: Iterable[str | Path]) -> dict[str, bytes]:
    """Each cache keeps an entry one folder down."""
    found = filter(Path.is_file, map(Path, files))
    return {f"{kind}/{file.parent.name}/{file.name}": file.read_bytes() for file in found}


@contextmanager
def triton_members(wanted: bool = True) -> Iterator[dict[str, bytes]]:
    """Filled at the end. torch's own artifacts hold only the kernels that Inductor wrote."""
    members: dict[str, bytes] = {}
    if not wanted:
        yield members
        return
    from triton import knobs

    groups: list[Mapping[str, str]] = []
    earlier = knobs.compilation.listener

    def listener(**told: Any) -> None:
        groups.append(told["metadata_group"])
        if earlier:
            earlier(**told)

    knobs.compilation.listener = listener
    try:
        yield members
    finally:
        knobs.compilation.listener = earlier
    # A kernel such as the checksum's is compiled once in a process, which may have been before.
    groups += files_of_live_kernels("kernelopt.")
    for group in groups:
        files = _files(TRITON, group.values())
        if len(files) == len(group):
            folder, _, name = next(name for name in files if name.endswith(".json")).rpartition("/")
            members |= files | {f"{folder}/{GROUP}{name}": json.dumps(list(group)).encode()}
    mapped = [Path(each.path) for each in psutil.Process().memory_maps()] if sys.platform == "linux" else []
    members |= _files(TRITON, [file for file in mapped if file.name.startswith(_STUBS)])
