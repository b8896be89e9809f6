"""Work that every process would repeat at its first compile."""

import functools
import importlib
import importlib.util
import platform
from collections.abc import Callable
from pathlib import Path
from typing import Any

from kernelopt.records.base import digest
from kernelopt.runtime.torch_internals import import_compiler
from kernelopt.tools import gpu


def preload() -> None:
    """Imports the compiler, and hashes its sources and Triton's for the cache keys. It touches no GPU."""
    import_compiler()
    from torch._inductor.codecache import torch_key

    torch_key()
    if importlib.util.find_spec("triton"):
        from torch._inductor.runtime.triton_compat import triton_key

        triton_key()
    if not Path("/dev/nvidiactl").exists():
        importlib.import_module("torch.utils.cpp_extension")


def remember_vector_checks() -> None:
    """Inductor tries each vector instruction set in a new interpreter that imports torch, in every process.

    A try that succeeded on this machine, with this compiler and torch, is not made again. A failed one is.
    """
    from torch._inductor.cpu_vec_isa import VecISA, _get_isa_dry_compile_fingerprint

    check: Callable[..., bool] = VecISA.check_build

    @functools.wraps(check)
    def remembered(isa: Any, code: str, *more: Any) -> bool:
        toolchain = _get_isa_dry_compile_fingerprint(isa.build_arch_flags())
        passed = gpu.lock_folder() / f"vector-{digest(platform.node(), toolchain, code, repr(more))}"
        if not passed.exists() and check(isa, code, *more):
            passed.touch()
        return passed.exists()

    VecISA.check_build = remembered  # type: ignore[method-assign, assignment]
