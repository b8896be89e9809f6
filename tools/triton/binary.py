"""What a Triton launch or `warmup` returns while kernels are interpreted or only compiled.

This module imports Triton: reach it through `compiler`.
"""

import functools
import re
import subprocess
from collections.abc import Callable
from typing import Any

from triton import knobs
from triton.runtime.errors import OutOfResources
from triton.runtime.jit import JITFunction

from kernelopt.errors import PatchError
from kernelopt.tools.triton.card import compiler_driver, limits_of
from kernelopt.tools.triton_compile import cubin_of

_run = JITFunction.run


@functools.cache
def registers_and_spills(cubin: str) -> tuple[int, int]:
    """Registers a thread, and spilled bytes. ptxas spills to the stack frame, whose size is in the binary."""
    usage = subprocess.run(
        [knobs.nvidia.cuobjdump.path, "-res-usage", cubin], capture_output=True, text=True, check=True
    ).stdout
    registers, stack = (max(map(int, re.findall(rf"\b{key}:(\d+)", usage))) for key in ("REG", "STACK"))
    return registers, stack


def arguments_of(kernel: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> dict[str, Any]:
    """A launch's arguments by name, as its grid function gets them."""
    defaults = {param.name: param.default for param in kernel.params if param.has_default}
    named = {name: value for name, value in kwargs.items() if name in kernel.arg_names}
    return defaults | dict(zip(kernel.arg_names[: len(args)], args, strict=True)) | named


class UnloadedKernel:
    """Triton's `CompiledKernel` for a launcher that sizes its grid by `n_regs`, or launches it directly.

    It is compiled when first asked about.
    """

    def __init__(self, kernel: Any, args: tuple[Any, ...], kwargs: dict[str, Any], arch: int) -> None:
        self.source = kernel
        self._args, self._kwargs, self._arch = args, kwargs, arch
        self._compiled: Any = None

    def compiled(self) -> Any:
        if self._compiled is None:
            with compiler_driver(self._arch):
                self._compiled = _run(self.source, *self._args, grid=None, warmup=True, **self._kwargs)
        return self._compiled

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        return getattr(self.compiled(), name)

    @property
    def n_regs(self) -> int:
        return registers_and_spills(cubin_of(self.compiled()))[0]

    @property
    def n_spills(self) -> int:
        return registers_and_spills(cubin_of(self.compiled()))[1] // 4

    def _init_handles(self) -> None:
        """Triton's name for loading the binary, which is when it finds that a kernel doesn't fit."""
        limits = limits_of(self._arch)
        needs = [
            (self.metadata.shared, limits["max_shared_mem"], "shared memory"),
            (self.n_regs * 32 * self.metadata.num_warps, limits["max_num_regs"], "registers"),
        ]
        for needed, limit, what in needs:
            if needed > limit:
                raise OutOfResources(needed, limit, what)

    def __getitem__(self, grid: tuple[int, ...]) -> Callable[..., None]:
        kernel, made_for = self.source, arguments_of(self.source, self._args, self._kwargs)
        # The constants and options are part of the binary, whatever a launch passes in their place.
        fixed = {param.name: made_for[param.name] for param in kernel.params if param.is_constexpr}
        fixed |= {name: value for name, value in self._kwargs.items() if name not in kernel.arg_names}

        def launch(*args: Any, stream: Any = None) -> None:
            given = dict(zip(kernel.arg_names, args, strict=True)) | fixed
            for at, name in enumerate(kernel.arg_names):
                if not self._serves(at, made_for[name], given[name]):
                    raise PatchError(
                        f"{self.name} was compiled for another type, alignment or value of `{name}` than it "
                        "is launched with: warm it up on arguments like the real ones"
                    )
            kernel[grid[0], grid[1], grid[2]](**given)

        return launch

    def _serves(self, at: int, made_for: Any, given: Any) -> bool:
        """Triton builds in a pointer's type, an integer that is 1, and whatever divides by 16."""
        number = given.data_ptr() if hasattr(given, "data_ptr") else given
        if isinstance(number, int) and self.src.attrs.get((at,)) and number % 16:
            return False
        if (at,) in self.src.constants:
            return given is made_for or bool(given == made_for)
        return getattr(given, "dtype", None) == getattr(made_for, "dtype", None)


def launching_with(
    launch: Callable[[UnloadedKernel, tuple[int, ...], dict[str, Any]], None], arch: int
) -> Callable[..., UnloadedKernel]:
    """A replacement for `JITFunction.run`. `launch` gets the grid, and all the arguments by name."""

    def run(kernel: Any, /, *args: Any, grid: Any, warmup: bool, **kwargs: Any) -> UnloadedKernel:
        unloaded = UnloadedKernel(kernel, args, kwargs, arch)
        if not warmup:
            arguments = arguments_of(kernel, args, kwargs)
            launch(unloaded, tuple(grid(arguments) if callable(grid) else grid), arguments)
        return unloaded

    return run
