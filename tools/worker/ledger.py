"""A ledger of the device memory that jobs have reserved, shared by all of one user's runs on a machine.

An entry is a locked file with its size in its name, so it ends when its holder dies. Jobs queue at a door,
and the next one keeps it while it waits, so a large job can't starve. Small jobs have a lane of their own.
"""

import fcntl
import time
import uuid
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Literal

import psutil

from kernelopt.tools.device import card, gpu_lock

# `next` is the job at the door, and `worker` a process's own CUDA context.
EntryKind = Literal["job", "next", "worker"]
Entries = Mapping[str, Sequence[int]]

USABLE_SHARE = 0.95
# The mean of a batch's contexts on an H100. One with cuBLAS and cuDNN loaded takes half as much again.
WORKER_BYTES = 700 << 20
CROWDED_SHARE = 0.5
# A job reserves its peak, and spends most of its time far below it: starting, compiling or waiting.
OFF_PEAK_SHARE = 0.6
SMALL_JOB_SHARE, SMALL_LANE_SHARE = 1 / 32, 1 / 8
# Each further try reserves this many times the job's size, and at least this share of the card.
FURTHER_TRIES = ((2, 1 / 8), (4, 1 / 2))
POLL_S = 0.1
_SPARE_BYTES = 1 << 30


def capacity_bytes() -> int:
    """What can be reserved of the card's memory, or of the host's without one."""
    return int((card.memory_bytes() or psutil.virtual_memory().total) * USABLE_SHARE)


def is_large(size: int) -> bool:
    return size > capacity_bytes() * SMALL_JOB_SHARE


def reservation(peaks: float, subject_bytes: int, weight_bytes: int) -> int:
    """A language model's weights are held once and throughout, so off its peak a job still counts them whole.

    At its peak, that leaves room for a frozen mode's copies, or for one weight in float64.
    """
    weights = min(peaks * weight_bytes, weight_bytes / OFF_PEAK_SHARE + _SPARE_BYTES)
    return round(peaks * (subject_bytes - weight_bytes) + weights)


def further_tries(size: int) -> list[int]:
    """What a job reserves after it found the card full. The last try runs alone.

    That stops every run until the longest compile ends, so the tries before it only thin the crowd.
    """
    capacity = capacity_bytes()
    sizes = [max(times * size, int(share * capacity)) for times, share in FURTHER_TRIES]
    return [*(larger for larger in sizes if larger <= capacity), capacity + 1]


def _fits(size: int, entries: Entries, capacity: int) -> bool:
    """Peaks seldom coincide, so only the largest counts whole."""
    *others, largest = sorted([size, *entries["job"]])
    return largest + OFF_PEAK_SHARE * sum(others) + sum(entries["worker"]) <= capacity


def may_overtake(size: int, entries: Entries, capacity: int) -> bool:
    """Whether a job may start without queueing."""
    small = sum(other for other in entries["job"] if other <= capacity * SMALL_JOB_SHARE)
    in_lane = size <= capacity * SMALL_JOB_SHARE and small + size <= capacity * SMALL_LANE_SHARE
    return in_lane and _fits(size, entries, capacity) and all(other <= capacity for other in entries["next"])


def may_start(size: int, entries: Entries, capacity: int) -> bool:
    """Whether the job at the door may start. It waits for the small lane only if it needs the whole card."""
    only_small = all(other <= capacity * SMALL_JOB_SHARE for other in entries["job"])
    large = capacity * SMALL_JOB_SHARE < size <= capacity
    return not entries["job"] or _fits(size, entries, capacity) or (large and only_small)


def wants_room(entries: Entries, capacity: int) -> bool:
    """Whether idle workers should give up their contexts: a job waits, or they leave too little for one."""
    return bool(entries["next"]) or sum(entries["worker"]) > CROWDED_SHARE * capacity


def _folder() -> Path:
    folder = gpu_lock.lock_folder() / f"ledger-{gpu_lock.device_key()}"
    folder.mkdir(exist_ok=True)
    return folder


@contextmanager
def _locked(name: str) -> Iterator[None]:
    with gpu_lock.lock_file(_folder() / name) as descriptor:
        fcntl.flock(descriptor, fcntl.LOCK_EX)
        yield


def _entries() -> Entries:
    entries: dict[str, list[int]] = defaultdict(list)
    for file in _folder().glob("*-*-*"):
        kind, size, *_ = file.name.split("-")
        if size.isdecimal() and gpu_lock.is_locked(file):
            entries[kind].append(int(size))
        else:
            file.unlink(missing_ok=True)
    return entries


def _admit(
    stack: ExitStack, kind: EntryKind, size: int, rule: Callable[[int, Entries, int], bool] | None = None
) -> bool:
    capacity = capacity_bytes()
    with _locked("guard"):
        if rule and not rule(size, _entries(), capacity):
            return False
        stack.enter_context(_locked(f"{kind}-{size}-{uuid.uuid4().hex}"))
        return True


def is_crowded() -> bool:
    if card.memory_bytes() is None:
        return False
    with _locked("guard"):
        return wants_room(_entries(), capacity_bytes())


def count_worker(stack: ExitStack) -> None:
    """Enters a worker's own memory until the stack closes. It never waits."""
    _admit(stack, "worker", WORKER_BYTES)


@contextmanager
def reserve(size: int, check: Callable[[], None] = lambda: None) -> Iterator[None]:
    """Waits for room. A job larger than the card runs alone. `check` may raise to give up."""
    with ExitStack() as held:
        if not _admit(held, "job", size, may_overtake):
            with _locked("door"), ExitStack() as waiting:
                _admit(waiting, "next", size)
                while not _admit(held, "job", size, may_start):
                    check()
                    time.sleep(POLL_S)
        yield
