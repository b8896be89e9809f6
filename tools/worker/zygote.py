"""Imports torch once and forks workers from it, so that a fresh one costs milliseconds instead of seconds."""

import ctypes
import gc
import importlib
import os
import resource
import select
import socket
import sys
import traceback
import warnings
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import psutil

from kernelopt.tools.worker import keeper, serve
from kernelopt.tools.worker.wire import FORK_BYTES, Frames, Start

_CUDA_ERROR_NOT_INITIALIZED = 3


def _driver_untouched() -> bool:
    """CUDA can't be used in a fork of a process that has initialized its driver."""
    try:
        driver = ctypes.CDLL("libcuda.so.1", mode=os.RTLD_NOLOAD)
    except OSError:
        return True
    return driver.cuDeviceGetCount(ctypes.byref(ctypes.c_int())) == _CUDA_ERROR_NOT_INITIALIZED


def _preload(modules: list[str]) -> None:
    # Some imports ask whether there is a GPU. Asked through NVML, that leaves the driver alone.
    os.environ["PYTORCH_NVML_BASED_CUDA_CHECK"] = "1"
    from kernelopt.tools.worker.warm_start import preload

    # The imports make next to no garbage, and looking for it takes a fifth of their time.
    gc.disable()
    preload()
    for name in modules:
        # The job that needs it reports the error.
        with suppress(Exception):
            importlib.import_module(name)
    gc.enable()
    del os.environ["PYTORCH_NVML_BASED_CUDA_CHECK"]
    # The collector would otherwise walk, and so copy, every imported object in every worker.
    gc.freeze()


def _fork(child: Callable[[], None]) -> int:
    with warnings.catch_warnings():
        # The only other threads are BLAS's, which it stops and restarts around a fork.
        warnings.simplefilter("ignore", DeprecationWarning)
        if pid := os.fork():
            return pid
    try:
        child()
        os._exit(0)
    finally:
        traceback.print_exc()
        os._exit(1)


def _work(start: Start, jobs: int, output: int, fork: bool) -> None:
    keeper.die_with_parent()
    os.setsid()
    os.dup2(output, 1)
    os.dup2(output, 2)
    os.close(output)
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    with suppress(OSError):
        # When the machine runs out of memory, a worker dies instead of the run.
        Path("/proc/self/oom_score_adj").write_text("1000")
    with suppress(OSError):
        os.chdir(start.folder)
    os.environ.update(start.environment)
    sys.path.extend(entry for entry in start.path if entry not in sys.path)
    if fork:
        os.set_inheritable(jobs, False)
        serve.main(socket.socket(fileno=jobs))
        return
    os.set_inheritable(jobs, True)
    os.environ["PYTHONPATH"] = os.pathsep.join(sys.path)
    os.execv(sys.executable, [sys.executable, "-P", "-m", __package__, "worker", str(jobs)])


def _keep(control: socket.socket, descriptors: list[int], fork: bool) -> None:
    control.close()
    line, (jobs, output) = socket.socket(fileno=descriptors[0]), descriptors[1:]
    if not (frame := Frames().receive(line)):
        return
    start = Start.model_validate_json(frame[1])
    keeper.adopt_orphans()

    def work() -> None:
        line.close()
        _work(start, jobs, output, fork)

    worker = _fork(work)
    os.close(jobs)
    os.close(output)
    keeper.keep(worker, line, start)


def _reap(keepers: set[int]) -> None:
    """Forgets keepers that ended. One that was killed has left its worker's children to us."""
    for pid in list(keepers):
        ended, status = os.waitpid(pid, os.WNOHANG)
        if ended:
            keepers.remove(pid)
        if status:
            keeper.kill_all(lambda: [p for p in psutil.Process().children() if p.pid not in keepers])


def main(control: socket.socket, method: str) -> None:
    """With the method "plain" it forks too, but leaves the jobs' own imports to them."""
    if fork := method != "spawn":
        _preload([])
        fork = _driver_untouched()
    keeper.adopt_orphans()
    keepers = {child.pid for child in psutil.Process().children()}
    imported: set[str] = set()
    poll = select.poll()
    poll.register(control, select.POLLIN)
    while True:
        _reap(keepers)
        if not poll.poll(500):
            continue
        message, descriptors, _, _ = socket.recv_fds(control, FORK_BYTES, 3)
        if not message:
            # Keepers end their own workers, and tearing torch down would take a second.
            os._exit(0)
        wanted = [name for name in message.decode().split() if name not in imported]
        spoiled = False
        if wanted and fork and method == "fork":
            _preload(wanted)
            imported.update(wanted)
            spoiled = not _driver_untouched()
        keepers.add(_fork(lambda: _keep(control, descriptors, fork and not spoiled)))  # noqa: B023 - called at once
        for descriptor in descriptors:
            os.close(descriptor)
        if spoiled:
            control.set_inheritable(True)
            os.execv(sys.executable, [*sys.orig_argv[:-1], "plain"])
