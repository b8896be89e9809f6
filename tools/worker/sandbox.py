"""The bubblewrap command that gives workers no network and only the folders they need."""

import functools
import shutil
import subprocess
import sys
from collections.abc import Iterable, Mapping
from pathlib import Path

from kernelopt.errors import InputError
from kernelopt.tools.worker.environment import worker_environment
from kernelopt.tools.worker.mounts import mounts

# Prints how many GPUs the driver offers, without importing torch.
PROBE = """
import ctypes, psutil, kernelopt.tools.worker
psutil.Process().children()
count = ctypes.c_int(0)
try:
    driver = ctypes.CDLL("libcuda.so.1")
    driver.cuInit(0) or driver.cuDeviceGetCount(ctypes.byref(count))
except OSError:
    pass
print(count.value)
"""


def prefix(
    readable: Iterable[Path], writable: Iterable[Path], environment: Mapping[str, str], program: str = "bwrap"
) -> list[str]:
    """The words to put before the zygote's command."""
    isolation = ["--unshare-all", "--new-session", "--cap-drop", "ALL"]
    return [program, *isolation, *mounts(readable, writable, environment), "--chdir", "/", "--"]


@functools.cache
def _obstacle(program: str) -> str | None:
    """Why bubblewrap can't hold a worker on this machine, if it can't."""
    environment = worker_environment(sandboxed=True)

    def probe(words: list[str]) -> subprocess.CompletedProcess[str]:
        command = [*words, sys.executable, "-P", "-c", PROBE]
        return subprocess.run(command, env=environment, capture_output=True, text=True, check=False)

    # Outside first: the driver makes some of its device files only when it is first used.
    gpus = probe([]).stdout if any(Path("/dev").glob("nvidia*")) else None
    inside = probe(prefix((), (), environment, program))
    if inside.returncode:
        return f"bubblewrap does not work here ({(inside.stderr.strip().splitlines() or ['no message'])[-1]})"
    if gpus and inside.stdout != gpus:
        return "CUDA does not start inside bubblewrap here"
    return None


def obstacle() -> str | None:
    """Why workers can't be sandboxed here. None when they can."""
    program = shutil.which("bwrap")
    if program is None:
        return "bubblewrap is not installed" if sys.platform == "linux" else "bubblewrap needs Linux"
    return _obstacle(program)


def require(mode: str) -> str | None:
    """What keeps `auto` from using the sandbox, if anything. Under `on` that is an error."""
    reason = None if mode == "off" else obstacle()
    if reason and mode == "on":
        raise InputError(f"workers.sandbox is on, but {reason}. Fix that, or set it to auto or off.")
    return reason
