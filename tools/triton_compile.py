"""Compiles Triton kernels for a named architecture, with or without a GPU, and reports what they take."""

import importlib.util
import re
import subprocess
import warnings
from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager
from dataclasses import dataclass
from types import SimpleNamespace
from typing import Any
from unittest.mock import patch as replaced

import torch

from kernelopt.errors import MachineError, PatchError
from kernelopt.records.blocks import Block, Resources
from kernelopt.records.patch import Patch
from kernelopt.records.sources import imports_triton
from kernelopt.records.subject import Machine, Subject
from kernelopt.runtime.torch_internals import fake_tensors

# Plain TF32 on float32 operands. `tf32x3` uses the same instructions and keeps float32's accuracy.
_TF32_DOT = re.compile(r"tt\.dot .*inputPrecision = tf32\b[^:]*: tensor<[0-9x]+xf32")


def has_triton() -> bool:
    return importlib.util.find_spec("triton") is not None


def _require_triton() -> None:
    if not has_triton():
        raise MachineError("Triton is not installed. It ships for Linux only: `pip install triton` there.")


def interpreting() -> AbstractContextManager[None]:
    """Inside, every Triton launch of this process runs in the interpreter, wherever it was defined."""
    _require_triton()
    from kernelopt.tools.interpreter import redirected

    return redirected()


@dataclass(frozen=True)
class CompiledLaunch:
    # Triton's CompiledKernel.
    compiled: Any
    grid: tuple[int, ...]
    arguments: dict[str, Any]


def cubin_of(compiled: Any) -> str:
    """The binary's path in Triton's cache."""
    return next(path for name, path in compiled.metadata_group.items() if name.endswith(".cubin"))


def _resources(compiled: Any) -> Resources:
    from triton import knobs

    cubin = cubin_of(compiled)
    usage = subprocess.run(
        [knobs.nvidia.cuobjdump.path, "-res-usage", cubin], capture_output=True, text=True, check=True
    ).stdout
    registers, stack = (max(map(int, re.findall(rf"\b{key}:(\d+)", usage))) for key in ("REG", "STACK"))
    return Resources(
        name=compiled.name,
        registers=registers,
        # ptxas spills to the stack frame. Reading its size spares a second run of ptxas.
        spill_bytes=stack,
        shared_memory_bytes=compiled.metadata.shared,
        num_warps=compiled.metadata.num_warps,
        uses_tf32=_uses_tf32(compiled.asm),
    )


def _uses_tf32(stages: Mapping[str, str]) -> bool:
    """A Gluon kernel starts below the stage that tells `tf32x3` apart, so any TF32 instruction counts."""
    plain = "ttir" not in stages or _TF32_DOT.search(stages["ttir"])
    return bool(plain) and ".tf32" in stages["ptx"]


def _compile_launches(call: Callable[[], object], arch: int, found: Callable[[CompiledLaunch], None]) -> None:
    """Runs `call` with each Triton launch compiled instead of launched.

    Triton's own binder specializes the arguments, so alignment and divisibility are those of a real
    launch, and that launch later finds its binary in the cache. An autotuned kernel gives every config.
    """
    _require_triton()
    from triton.backends.compiler import GPUTarget
    from triton.runtime import driver
    from triton.runtime.autotuner import Autotuner
    from triton.runtime.jit import JITFunction

    launch = JITFunction.run
    if launch.__module__ != JITFunction.__module__:
        raise RuntimeError("dry_run can't be used inside interpreting() or another dry_run")
    stand_in = SimpleNamespace(
        get_current_device=lambda: f"sm_{arch}",
        get_current_stream=lambda device: 0,
        get_current_target=lambda: GPUTarget("cuda", arch, 32),
    )

    def compile_only(kernel: Any, *args: Any, grid: Any, warmup: bool, **kwargs: Any) -> Any:
        with replaced.object(driver, "_active", stand_in):
            compiled = launch(kernel, *args, grid=grid, warmup=True, **kwargs)
        defaults = {param.name: param.default for param in kernel.params if param.has_default}
        arguments = defaults | dict(zip(kernel.arg_names, args, strict=False)) | kwargs
        found(CompiledLaunch(compiled, tuple(grid(arguments) if callable(grid) else grid or ()), arguments))
        return compiled

    def every_config(tuner: Any, *args: Any, **kwargs: Any) -> None:
        for config in tuner.configs:
            tuner.fn.run(*args, **kwargs, **config.all_kwargs())

    with replaced.object(JITFunction, "run", compile_only), replaced.object(Autotuner, "run", every_config):
        call()


def compiled_launches(call: Callable[[], object], arch: int = 90) -> list[CompiledLaunch]:
    """What `call` would launch, in order. The result keeps every argument alive."""
    launches: list[CompiledLaunch] = []
    _compile_launches(call, arch, launches.append)
    return launches


def dry_run(call: Callable[[], object], arch: int = 90) -> list[Resources]:
    """Compiles what `call` would launch, and launches nothing: one entry per distinct binary."""
    binaries: dict[str, Any] = {}
    _compile_launches(call, arch, lambda launch: binaries.update({launch.compiled.hash: launch.compiled}))
    return [_resources(compiled) for compiled in binaries.values()]


def _call_on_blanks(patch: Patch, block: Block | None, device: str) -> None:
    from kernelopt.runtime.patches import GraphPatch, function_of, load_source
    from kernelopt.tools.launches import blank, blank_launch

    if patch.kind == "graph" and patch.region:
        GraphPatch(patch)(*(blank(spec, device) for spec in patch.region.specs))
    elif patch.kind == "kernel" and block:
        function_of(load_source(patch.source), "launch")(*blank_launch(block, device))
    else:
        raise PatchError(f"a {patch.kind} patch can't be compiled without the region or block it replaces")


def compile_patch(subject: Subject, patch: Patch, block: Block | None, machine: Machine) -> list[Resources]:
    """Compiles the Triton kernels that a patch launches. A compiler's error is raised as it is."""
    if patch.kind == "dispatch" or not imports_triton(patch.source):
        return []
    _require_triton()
    from triton.errors import TritonError

    from kernelopt.tools.gpu import shared
    from kernelopt.tools.subject import running

    with running(subject), torch.no_grad():
        try:
            # Fake tensors take no memory and no device time, however large the patch's inputs are.
            with fake_tensors(), warnings.catch_warnings(action="ignore"):
                return dry_run(lambda: _call_on_blanks(patch, block, machine.device), machine.arch)
        except (TritonError, PatchError):
            raise
        except Exception:  # noqa: BLE001  Some ops need real tensors; a true fault shows again below.
            pass
        with shared():
            return dry_run(lambda: _call_on_blanks(patch, block, machine.device), machine.arch)
