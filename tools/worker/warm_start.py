"""Work that every process would repeat at its first compile."""

import importlib
import platform
from collections.abc import Callable
from pathlib import Path

from kernelopt.compat.cpp_builds import skip_unused_headers
from kernelopt.compat.inductor import import_compiler, skip_vector_checks
from kernelopt.records.base import digest
from kernelopt.tools.device import gpu_lock


def preload() -> None:
    """Imports what jobs and compiles need. It touches no GPU."""
    import_compiler()
    skip_unused_headers()
    # SymPy imports its units the first time that it simplifies an expression.
    for name in ("kernelopt.tools.device.timer", "sympy.physics.units"):
        importlib.import_module(name)
    if not Path("/dev/nvidiactl").exists():
        importlib.import_module("torch.utils.cpp_extension")


def remember_vector_checks() -> None:
    """Inductor tries each vector instruction set in a new interpreter that imports torch, in every process.

    A try that succeeded on this machine, with this compiler and torch, is not made again. A failed one is.
    """

    def remembered(tried: str, trial: Callable[[], bool]) -> bool:
        passed = gpu_lock.lock_folder() / f"vector-{digest(platform.node(), tried)}"
        if not passed.exists() and trial():
            passed.touch()
        return passed.exists()

    skip_vector_checks(remembered)
