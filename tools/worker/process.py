"""The run's side of a zygote and of a worker."""

import os
import selectors
import socket
import subprocess
import sys
import tempfile
import threading
import time
import uuid
from collections.abc import Callable, Sequence
from contextlib import ExitStack, suppress

from kernelopt.errors import MachineError
from kernelopt.tools.device import gpu_lock
from kernelopt.tools.worker import ledger
from kernelopt.tools.worker.wire import FORK_BYTES, Frames, Job, JobFailed, Kind, Outcome, Start, Vitals, send

# macOS's system libraries don't survive a fork.
START_METHOD = "fork" if sys.platform == "linux" else "spawn"
START_TIMEOUT_S = 600
TICK_S = 0.1
MAX_OUTPUT_BYTES = 32 << 20
TAIL_BYTES = 6000
# Waiting for the device is free up to here, so that a job which only claims to wait still ends.
MAX_WAIT_S = 3600
SHOW_OUTPUT = "KERNELOPT_SHOW_WORKER_OUTPUT"


class Zygote:
    """Starts with its first worker, and again if it has died."""

    def __init__(self, prefix: Callable[[], list[str]], environment: dict[str, str]) -> None:
        self._prefix, self._environment = prefix, environment
        self._lock = threading.RLock()
        self._process: subprocess.Popen[bytes] | None = None
        self.users = 0

    def _start(self) -> None:
        self.close()
        self._control, theirs = socket.socketpair()
        self._log = tempfile.TemporaryFile()  # noqa: SIM115 - lives as long as the process
        command = [sys.executable, "-P", "-m", __package__, "zygote", str(theirs.fileno()), START_METHOD]
        with theirs:
            self._process = subprocess.Popen(
                [*self._prefix(), *command],
                env=self._environment,
                stdin=subprocess.DEVNULL,
                stdout=self._log,
                stderr=self._log,
                pass_fds=[theirs.fileno()],
                # Ctrl-C is for the run, which then ends its workers in order.
                start_new_session=True,
            )

    def start(self) -> None:
        """Unless it runs already."""
        with self._lock:
            if self._process is None or self._process.poll() is not None:
                self._start()

    def fork(self, descriptors: Sequence[int], modules: Sequence[str]) -> None:
        """It first imports the modules, once for all later workers."""
        request = " ".join(modules).encode().ljust(FORK_BYTES)[:FORK_BYTES]
        with self._lock:
            self.start()
            # If it dies just now, the worker's lines close and say so.
            with suppress(ConnectionError):
                socket.send_fds(self._control, [request], descriptors)

    def output(self) -> str:
        with self._lock:
            if self._process is None:
                return ""
            size = os.fstat(self._log.fileno()).st_size
            return os.pread(self._log.fileno(), TAIL_BYTES, max(0, size - TAIL_BYTES)).decode(
                errors="replace"
            )

    def close(self) -> None:
        if self._process is not None:
            self._control.close()
            self._log.close()
            with suppress(subprocess.TimeoutExpired):
                self._process.wait(2)
            self._process.kill()
            self._process.wait()
            self._process = None


class Worker:
    """One process. Only `interrupt` may be called from a second thread."""

    def __init__(self, zygote: Zygote, start: Start, modules: Sequence[str]) -> None:
        self.peak_bytes = 0
        # How long its last job waited for the device.
        self.waited_s = 0.0
        self.has_run = False
        self.idle_since = 0.0
        self._zygote, self._ready = zygote, False
        self._end: Vitals | None = None
        self._tail, self._written = b"", 0
        self._frames, self._vitals = Frames(), Frames()
        self._wait_file = gpu_lock.lock_folder() / f"wait-{uuid.uuid4().hex}"
        self._in_ledger = ExitStack()
        ledger.count_worker(self._in_ledger)
        pairs = [socket.socketpair() for _ in range(3)]
        self._line, self._jobs, self._output = (ours for ours, _ in pairs)
        zygote.fork([theirs.fileno() for _, theirs in pairs], modules)
        for _, theirs in pairs:
            theirs.close()
        environment = start.environment | {gpu_lock.WAIT_FILE: str(self._wait_file)}
        with suppress(ConnectionError):
            send(self._line, Kind.JOB, start.model_copy(update={"environment": environment}))
        self._selector = selectors.DefaultSelector()
        for connection in (self._line, self._jobs, self._output):
            self._selector.register(connection, selectors.EVENT_READ)

    def _pump(self, seconds: float) -> bool:
        """Reads whatever has arrived, and says whether anything had."""
        events = self._selector.select(seconds)
        for key, _ in events:
            connection = key.fileobj
            assert isinstance(connection, socket.socket)
            data = b""
            with suppress(ConnectionError):
                data = connection.recv(1 << 18)
            if not data:
                self._selector.unregister(connection)
            if connection is self._jobs:
                self._frames.feed(data)
            elif connection is self._output:
                self._tail, self._written = (self._tail + data)[-TAIL_BYTES:], self._written + len(data)
                if os.environ.get(SHOW_OUTPUT):
                    sys.stderr.write(data.decode(errors="replace"))
            else:
                self._read_vitals(data)
        return bool(events)

    def _read_vitals(self, data: bytes) -> None:
        if not data:
            self._end = self._end or Vitals(cause="crash", message="the worker was killed")
        self._vitals.feed(data)
        while frame := self._vitals.take():
            vitals = Vitals.model_validate_json(frame[1])
            self.peak_bytes = max(self.peak_bytes, vitals.peak_bytes)
            self._end = vitals if vitals.cause else self._end

    @property
    def alive(self) -> bool:
        self._pump(0)
        return self._end is None

    def _last_output(self) -> str:
        for _ in range(16):
            if not self._pump(0):
                break
        return self._tail.decode(errors="replace")

    def wait_until_ready(self) -> None:
        deadline = time.monotonic() + START_TIMEOUT_S
        while not self._ready:
            self._pump(TICK_S)
            self._ready = self._frames.take() is not None
            if not self._ready and (self._end or time.monotonic() > deadline):
                reason = self._end.message if self._end else f"no sign of it after {START_TIMEOUT_S} s"
                output = (self._last_output() or self._zygote.output()).strip()
                raise MachineError(f"A worker did not start ({reason}). Try `kernelopt doctor`.\n{output}")

    def run(self, job: Job, timeout_s: float, marks: list[float]) -> tuple[Outcome, bytes]:
        """Raises JobFailed when the worker is of no more use."""
        self._tail, self._written, self.waited_s = b"", 0, 0.0
        self.has_run = True
        # No write to a worker may block for ever: it may have stopped reading.
        self._jobs.settimeout(timeout_s)
        with suppress(ConnectionError, TimeoutError):
            send(self._jobs, Kind.JOB, job)
        try:
            return self._await(timeout_s, marks)
        except ValueError as error:
            raise JobFailed("protocol", f"the worker's reply can't be read: {error!s:.300}") from error

    def _await(self, timeout_s: float, marks: list[float]) -> tuple[Outcome, bytes]:
        began = checked = time.monotonic()
        used, result = 0.0, b""
        while True:
            while frame := self._frames.take():
                kind, payload = frame
                if kind is Kind.OUTCOME:
                    return Outcome.model_validate_json(payload), result
                if kind is Kind.MARK:
                    marks.append(time.perf_counter())
                    with suppress(ConnectionError, TimeoutError):
                        send(self._jobs, Kind.MARK)
                else:
                    result = payload
            if self._end and self._end.cause:
                raise JobFailed(self._end.cause, self._end.message, self._last_output())
            if self._written > MAX_OUTPUT_BYTES:
                raise JobFailed("output", f"the job printed over {MAX_OUTPUT_BYTES >> 20} MB")
            if (now := time.monotonic()) - checked >= TICK_S:
                if now - began > MAX_WAIT_S + timeout_s or not gpu_lock.is_locked(self._wait_file):
                    used += now - checked
                else:
                    self.waited_s += now - checked
                checked = now
            if used > timeout_s:
                with suppress(ConnectionError):
                    self._line.send(b"?")
                self._await_keeper()
                raise JobFailed("timeout", f"the job timed out after {timeout_s:g} s", self._last_output())
            self._pump(TICK_S)

    def interrupt(self) -> None:
        with suppress(OSError):
            self._line.shutdown(socket.SHUT_WR)

    def _await_keeper(self) -> None:
        """Its line closes when the last process is gone, and with it their device memory."""
        deadline = time.monotonic() + (40 if self._ready else 1)
        while self._line in self._selector.get_map() and time.monotonic() < deadline:
            self._pump(TICK_S)

    def close(self) -> None:
        self.interrupt()
        self._await_keeper()
        self._in_ledger.close()
        self._selector.close()
        for connection in (self._line, self._jobs, self._output):
            connection.close()
        self._wait_file.unlink(missing_ok=True)
