"""The lock that keeps a timing alone on its device, across all of one user's processes.

It is a readers-writer lock made of `flock`, so the kernel frees it when its holder dies. Everyone passes a
turnstile first, and a waiting timing stands in it, so a stream of untimed work can't starve timings.
"""

import fcntl
import os
import re
import sys
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from kernelopt.errors import MachineError

LOCK_FOLDER = "KERNELOPT_LOCK_DIR"
# Names a file that a worker and its children keep locked while they wait, which stops the job's clock.
WAIT_FILE = "KERNELOPT_WAIT_FILE"

_descriptors: set[int] = set()


class _Held(threading.local):
    mode: int | None = None
    descriptor: int = -1


_held = _Held()


def lock_folder() -> Path:
    # Not under TMPDIR: schedulers give each job its own, and the jobs would not see each other's locks.
    folder = Path(os.environ.get(LOCK_FOLDER) or f"/tmp/kernelopt-{os.getuid()}")
    try:
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    except OSError as error:
        raise MachineError(f"Can't create {folder}: {error}. Set {LOCK_FOLDER} to a local folder.") from error
    if folder.stat().st_uid != os.getuid():
        raise MachineError(
            f"{folder} belongs to another user. Set {LOCK_FOLDER} to a local folder of your own."
        )
    return folder


def device_key() -> str:
    """Names the card that this process calls cuda:0."""
    return re.sub(r"[^\w-]", "", os.environ.get("CUDA_VISIBLE_DEVICES", "").split(",")[0]) or "0"


@contextmanager
def lock_file(path: Path) -> Iterator[int]:
    """A descriptor to lock. Its lock ends with the block, and forked children don't inherit it."""
    descriptor = os.open(path, os.O_RDWR | os.O_CREAT | os.O_NOFOLLOW, 0o600)
    _descriptors.add(descriptor)
    try:
        yield descriptor
    finally:
        if descriptor in _descriptors:
            _descriptors.discard(descriptor)
            os.close(descriptor)


def is_locked(path: Path) -> bool:
    with lock_file(path) as descriptor:
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            return True
    return False


def _acquire(descriptor: int, mode: int) -> None:
    with ExitStack() as stack:
        if waiting := os.environ.get(WAIT_FILE):
            fcntl.flock(stack.enter_context(lock_file(Path(waiting))), fcntl.LOCK_SH)
        fcntl.flock(descriptor, fcntl.LOCK_UN)
        turnstile = stack.enter_context(lock_file(lock_folder() / f"gpu-{device_key()}.turnstile"))
        fcntl.flock(turnstile, fcntl.LOCK_EX)
        fcntl.flock(descriptor, mode)


def _drain() -> None:
    """Launches return early, and the lock must cover the work itself."""
    torch = sys.modules.get("torch")
    if torch and torch.cuda.is_initialized() and not torch.cuda.is_current_stream_capturing():
        torch.cuda.synchronize()


@contextmanager
def _holding(mode: int) -> Iterator[None]:
    outer = _held.mode
    if outer in (mode, fcntl.LOCK_EX):
        yield
        return
    with ExitStack() as stack:
        if outer is None:
            _held.descriptor = stack.enter_context(lock_file(lock_folder() / f"gpu-{device_key()}.lock"))
        else:
            _drain()
        try:
            # A shared holder lets go before it queues: two that kept their hold would wait for each other.
            _acquire(_held.descriptor, mode)
            _held.mode = mode
            yield
            _drain()
        finally:
            _held.mode = outer
            if outer is not None:
                _acquire(_held.descriptor, outer)


@contextmanager
def exclusive() -> Iterator[None]:
    """Hold while timing. Re-entrant within a thread, also inside `shared()`."""
    with _holding(fcntl.LOCK_EX):
        yield


@contextmanager
def shared() -> Iterator[None]:
    """Hold around untimed device work, in short stretches. Compiling needs no lock."""
    with _holding(fcntl.LOCK_SH):
        yield


def _forget_after_fork() -> None:
    for descriptor in _descriptors:
        with suppress(OSError):
            os.close(descriptor)
    _descriptors.clear()
    _held.mode = None


os.register_at_fork(after_in_child=_forget_after_fork)
