"""A pool of workers that start when they are first needed and stay warm."""

import atexit
import functools
import os
import shutil
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar
from pathlib import Path
from typing import Any, Self, TypeVar

import psutil

from kernelopt import disk, errors
from kernelopt.configs.settings import WorkerSettings
from kernelopt.records.base import digest
from kernelopt.tools.device import gpu_lock
from kernelopt.tools.worker import ledger, sandbox
from kernelopt.tools.worker.environment import cores, worker_environment
from kernelopt.tools.worker.journal import Entry
from kernelopt.tools.worker.mounts import module_folders
from kernelopt.tools.worker.process import Worker, Zygote
from kernelopt.tools.worker.serve import open_device
from kernelopt.tools.worker.slots import Slots
from kernelopt.tools.worker.wire import Job, JobFailed, Outcome, Start, codec, encode

T = TypeVar("T")

# What a worker with a CUDA context and a compiler takes, for sizing a pool.
WORKER_BYTES = 3 << 30
# On a crowded card, a worker that has been idle for this long is ended.
IDLE_S = 2.0
# With less room for compile caches and scratch files, a job's failure may be the disk's.
LEAST_ROOM_BYTES = 16 << 20
# The same for a job that says so. Compilers delete what they could not finish, which frees some.
SUSPECT_ROOM_BYTES = 1 << 30

_current: ContextVar["Pool"] = ContextVar("pool")
_zygotes: dict[str, Zygote] = {}
_zygotes_lock = threading.Lock()


def _borrow_zygote(prefix: Callable[[], list[str]], environment: dict[str, str]) -> Zygote:
    """Pools with one sandbox and environment share a zygote. The last one used outlives its pool."""
    key = digest(prefix(), environment)
    with _zygotes_lock:
        for unused in [other for other, zygote in _zygotes.items() if other != key and not zygote.users]:
            _zygotes.pop(unused).close()
        zygote = _zygotes.setdefault(key, Zygote(prefix, environment))
        zygote.users += 1
        return zygote


@functools.cache
def _scratch_root() -> Path:
    """One for the process, so that its pools can share a sandbox. Those of killed processes go now."""
    for stale in Path(tempfile.gettempdir()).glob("kernelopt-scratch-*-*"):
        owner = stale.name.split("-")[2]
        if owner.isdigit() and not psutil.pid_exists(int(owner)):
            shutil.rmtree(stale, ignore_errors=True)
    root = tempfile.mkdtemp(prefix=f"kernelopt-scratch-{os.getpid()}-")
    atexit.register(shutil.rmtree, root, ignore_errors=True)
    return Path(root)


@atexit.register
def _close_zygotes() -> None:
    for zygote in _zygotes.values():
        zygote.close()


class Pool:
    """Runs jobs in worker processes. Any number of threads may call it, and `size` jobs run at once."""

    def __init__(
        self,
        settings: WorkerSettings,
        *,
        readable: Iterable[str | Path] = (),
        writable: Iterable[str | Path] = (),
        journal: Path | None = None,
        card: int = 0,
    ) -> None:
        host_bytes = psutil.virtual_memory().total
        self.settings = settings
        self.size = settings.count or max(1, min(cores(), host_bytes // WORKER_BYTES))
        # The most host memory that a worker has held, with all that it started.
        self.peak_bytes = 0
        # The most device memory that the model takes in eager mode. Jobs reserve multiples of it.
        self.subject_bytes = 0
        # The part of that which a job holds only once: the weights of a step of generation.
        self.weight_bytes = 0
        # What every job that builds the model would import.
        self.libraries: list[str] = []
        self._journal = journal
        folders = (
            [Path(path).absolute() for path in readable],
            [_scratch_root(), *(Path(path).absolute() for path in writable)],
        )
        obstacle = sandbox.require(settings.sandbox)
        self.sandboxed = settings.sandbox != "off" and not obstacle
        environment = worker_environment(sandboxed=self.sandboxed, card=card)
        self._visible = environment.get("CUDA_VISIBLE_DEVICES")
        # For the user: why there is no sandbox.
        self.note = obstacle and f"Generated code ran without a sandbox: {obstacle}."
        # Made anew at each start of a zygote, since the files to hide come and go.
        prefix = functools.partial(sandbox.prefix, *folders, environment) if self.sandboxed else list
        # A folder for the caller and every worker, removed on close.
        self.scratch = Path(tempfile.mkdtemp(dir=_scratch_root()))
        self._written = [
            self.scratch,
            *(Path(environment[name]) for name in ("TORCHINDUCTOR_CACHE_DIR", "TRITON_CACHE_DIR")),
        ]
        self._start = Start(
            folder=str(Path.cwd()),
            path=module_folders(),
            memory_bytes=int(settings.memory_gb * 2**30) if settings.memory_gb else host_bytes // 2,
        )
        self._zygote = _borrow_zygote(prefix, environment)
        self._slots = Slots(self.size)
        self._lock = threading.Lock()
        # By whether they are trusted.
        self._idle: dict[bool, list[Worker]] = {False: [], True: []}
        self._busy: set[Worker] = set()
        self._closed = False
        threading.Thread(target=self._shed_idle, daemon=True).start()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def call(
        self,
        fn: Callable[..., T],
        *args: Any,
        timeout_s: float | None = None,
        fresh: bool = False,
        trusted: bool = False,
        marks: list[float] | None = None,
        peaks: float = 2.0,
    ) -> T:
        """Runs a module-level, fully annotated function in a worker.

        Time spent waiting for the device is not counted against `timeout_s`. A `fresh` job has a process to
        itself, and a `trusted` one gets a process that has run only trusted jobs, so no candidate code.
        `marks` gets this process's clock at each `mark()` of the job. It reserves `peaks` times
        `subject_bytes`; the default has room for a second set of inputs and of outputs. With 0 it never
        waits for memory. Of the jobs that wait for a worker, the one with the longest timeout goes first.
        """
        job = _job(fn, *args)
        seen = [] if marks is None else marks
        attempt = functools.partial(self._run, timeout_s or self.settings.timeout_s, fresh, trusted, seen)
        size = ledger.reservation(peaks, self.subject_bytes, self.weight_bytes) if peaks else None
        with gpu_lock.seeing(self._visible):
            outcome, result = attempt(job, size)
            # A full card may be the neighbours' doing.
            for larger in ledger.further_tries(size or 0):
                if not (outcome.cause and gpu_lock.is_full(outcome.message)):
                    break
                seen.clear()
                alone = larger > ledger.capacity_bytes()
                outcome, result = attempt(job.model_copy(update={"alone": alone}), larger)
        _raise_failure(outcome)
        try:
            return codec(fn, len(args)).result.validate_json(result)[0]
        except ValueError as error:
            raise JobFailed("protocol", f"the job's result can't be read: {error!s:.300}") from error

    def _run(
        self, timeout_s: float, fresh: bool, trusted: bool, marks: list[float], job: Job, size: int | None
    ) -> tuple[Outcome, bytes]:
        entry = Entry(job.name, size or 0)
        with ExitStack() as held:
            if self._journal:
                held.callback(entry.write, self._journal)
            held.enter_context(self._slots.one(timeout_s))

            def reserve(size: int) -> None:
                entry.enter("memory_wait_s")
                held.enter_context(ledger.reserve(size, self._check_open))

            large = size is not None and ledger.is_large(size)
            if size is not None and not large:
                # If each waiting job held a worker, their contexts could leave room for none of them.
                reserve(size)
            entry.enter("start_s")
            worker, reusable = self._take(job, fresh, trusted), False
            try:
                worker.wait_until_ready()
                if large and not (worker.has_run or job.alone):
                    # A context takes seconds to make, for which no memory should lie reserved.
                    outcome, result = worker.run(_job(open_device), self.settings.timeout_s, [])
                    if outcome.cause:
                        entry.outcome = outcome.cause
                        return outcome, result
                if size and large:
                    reserve(size)
                entry.enter("run_s")
                outcome, result = worker.run(job, timeout_s, marks)
                self._check_room(outcome.message + outcome.traceback + result.decode(errors="replace"))
                entry.outcome, reusable = outcome.cause or "done", not (fresh or outcome.retire)
                return outcome, result
            except JobFailed as failure:
                entry.outcome = failure.cause
                self._check_room(f"{failure.message} {failure.traceback}")
                raise
            finally:
                entry.device_wait_s = worker.waited_s
                self._give_back(worker, reusable, trusted)
                # A job that `close` cut short is no bad candidate.
                self._check_open()

    def warm(self) -> None:
        """Has the zygote begin its imports now, and does not wait for them."""
        self._zygote.start()

    def grow(self, factor: float) -> None:
        """To `factor` times the workers that it began with, as far as `most` allows. It never shrinks."""
        count, most = self.settings.count, self.settings.most
        with self._lock:
            if count and most and (more := min(most, int(factor * count)) - self.size) > 0:
                self.size += more
                self._slots.add(more)

    def _check_room(self, said: str) -> None:
        """A full disk stops the run, or it would count against a patch. A job's word alone is no proof."""
        disk.require_room(self._written, LEAST_ROOM_BYTES)
        if disk.complains(said):
            least = SUSPECT_ROOM_BYTES + 4 * self.subject_bytes
            disk.require_room([*self._written, gpu_lock.lock_folder()], least, probe=True)

    def _check_open(self) -> None:
        if self._closed:
            raise errors.MachineError("The workers were stopped.")

    def _take(self, job: Job, fresh: bool, trusted: bool) -> Worker:
        # Any other module is the user's code.
        own = [job.module] if job.module.startswith("kernelopt.") else []
        with self._lock:
            self._check_open()
            worker = None
            while self._idle[trusted] and not fresh and worker is None:
                if not (worker := self._idle[trusted].pop()).alive:
                    worker.close()
                    worker = None
            worker = worker or Worker(self._zygote, self._start, [*own, *self.libraries])
            self._busy.add(worker)
            return worker

    def _give_back(self, worker: Worker, reusable: bool, trusted: bool) -> None:
        with self._lock:
            self._busy.discard(worker)
            self.peak_bytes = max(self.peak_bytes, worker.peak_bytes)
            if reusable and not self._closed:
                worker.idle_since = time.monotonic()
                self._idle[trusted].append(worker)
                return
        worker.close()

    def _shed_idle(self) -> None:
        """Each holds a CUDA context, and a few runs' idle workers would fill the card."""
        with gpu_lock.seeing(self._visible):
            while not self._closed:
                if any(self._idle.values()) and ledger.is_crowded() and (worker := self._longest_idle()):
                    worker.close()
                else:
                    time.sleep(IDLE_S / 4)

    def _longest_idle(self) -> Worker | None:
        with self._lock:
            due = time.monotonic() - IDLE_S
            queues = [idle for idle in self._idle.values() if idle and idle[0].idle_since < due]
            if self._closed or not queues:
                return None
            return min(queues, key=lambda idle: idle[0].idle_since).pop(0)

    def close(self) -> None:
        """Ends every worker. Calls that are under way raise MachineError."""
        with self._lock:
            if self._closed:
                return
            self._closed = True
            idle = [*self._idle[False], *self._idle[True]]
            for worker in (*idle, *self._busy):
                worker.interrupt()
        for worker in idle:
            worker.close()
        shutil.rmtree(self.scratch, ignore_errors=True)
        with _zygotes_lock:
            self._zygote.users -= 1


def _job(fn: Callable[..., Any], *args: Any) -> Job:
    return Job(
        module=fn.__module__,
        file=getattr(sys.modules.get(fn.__module__), "__file__", None),
        name=fn.__name__,
        count=len(args),
        arguments=encode(codec(fn, len(args)).arguments, args).decode(),
    )


def _raise_failure(outcome: Outcome) -> None:
    kind = getattr(errors, outcome.error or "", None)
    if isinstance(kind, type) and issubclass(kind, errors.InputError | errors.MachineError):
        raise kind(outcome.message)
    if outcome.cause:
        failure = JobFailed(outcome.cause, outcome.message, outcome.traceback)
        failure.add_note(outcome.traceback)
        raise failure


def current_pool() -> Pool:
    """The pool of the run that is under way."""
    if (pool := _current.get(None)) is None:
        raise RuntimeError("no pool is in use: wrap the call in `with using(pool):`")
    return pool


@contextmanager
def using(pool: Pool) -> Iterator[Pool]:
    token = _current.set(pool)
    try:
        yield pool
    finally:
        _current.reset(token)
