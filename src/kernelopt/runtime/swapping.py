"""Applying kernel patches to the module that Inductor loaded."""

import ast
from collections.abc import Sequence
from types import ModuleType
from typing import Any

from kernelopt.records.patch import Patch
from kernelopt.records.sources import kernel_fingerprint
from kernelopt.runtime.patches import function_of, load_source


class SwappedKernel:
    """Stands where Inductor's code expects its own kernel."""

    def __init__(self, patch: Patch, original: Any) -> None:
        self.launch = function_of(load_source(patch.source), "launch")
        self.original = original

    def run(self, *args: Any, stream: int | None = None) -> None:
        # Inductor passes the current stream, which is also where Triton launches.
        self.launch(*args)


def triton_kernels(source: str) -> dict[str, str]:
    """The source of each Triton kernel in Inductor's output, by its name in that module."""
    return {
        ast.unparse(statement.targets[0]): str(statement.value.args[1].value)
        for statement in ast.parse(source).body
        if isinstance(statement, ast.Assign)
        and isinstance(statement.value, ast.Call)
        and ast.unparse(statement.value.func) == "async_compile.triton"
        and isinstance(statement.value.args[1], ast.Constant)
    }


def swap_kernels(source: str, module: ModuleType, patches: Sequence[Patch]) -> set[str]:
    """Returns the ids of the patches that found their kernel."""
    wanted = {patch.fingerprint: patch for patch in patches if patch.kind == "kernel"}
    swapped = set()
    for name, kernel in triton_kernels(source).items() if wanted else ():
        if patch := wanted.get(kernel_fingerprint(kernel)):
            setattr(module, name, SwappedKernel(patch, getattr(module, name)))
            swapped.add(patch.id)
    return swapped
