"""A ledger of the device memory that jobs have reserved, shared by all of one user's runs on a machine.

A reservation is a locked file with the size in its name, so it ends when its holder dies.
"""

import fcntl
import functools
import subprocess
import time
import uuid
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

import psutil

from kernelopt.tools import gpu

# The rest is for idle workers' CUDA contexts and for fragmentation.
USABLE_SHARE = 0.8
POLL_S = 0.05


@functools.cache
def capacity_bytes() -> int:
    """What jobs may reserve of the card's memory, or of the host's without one. It opens no CUDA context."""
    query = [
        "nvidia-smi",
        f"--id={gpu.device_key()}",
        "--query-gpu=memory.total",
        "--format=csv,noheader,nounits",
    ]
    try:
        total = int(subprocess.run(query, capture_output=True, check=True, timeout=60).stdout) << 20
    except (OSError, ValueError, subprocess.SubprocessError):
        total = psutil.virtual_memory().total
    return int(total * USABLE_SHARE)


def _reserved(folder: Path) -> int:
    total = 0
    for entry in folder.glob("*.bytes"):
        if gpu.is_locked(entry):
            total += int(entry.name.split("-")[0])
        else:
            entry.unlink(missing_ok=True)
    return total


@contextmanager
def reserve(size: int, check: Callable[[], None] = lambda: None) -> Iterator[None]:
    """Waits for room. A job larger than the card runs alone. `check` may raise to give up."""
    if size <= 0:
        yield
        return
    folder = gpu.lock_folder() / f"ledger-{gpu.device_key()}"
    folder.mkdir(exist_ok=True)
    entry = folder / f"{size}-{uuid.uuid4().hex}.bytes"
    with ExitStack() as stack:
        # Whoever is next keeps the door while waiting, so small jobs can't starve a large one.
        with gpu.lock_file(folder / "door") as door:
            fcntl.flock(door, fcntl.LOCK_EX)
            while (taken := _reserved(folder)) and taken + size > capacity_bytes():
                check()
                time.sleep(POLL_S)
            fcntl.flock(stack.enter_context(gpu.lock_file(entry)), fcntl.LOCK_EX)
        yield
