"""Compiles Triton kernels for a named architecture, with or without a GPU, and reports what they take."""

import importlib.util
import warnings
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from typing import Any

import torch

from kernelopt.compat.attributes import replaced
from kernelopt.compat.graphs import fake_tensors
from kernelopt.compat.tensors import storage_id
from kernelopt.configs.cards import known_card
from kernelopt.errors import MachineError, PatchError
from kernelopt.records.blocks import Block, Resources
from kernelopt.records.patch import Patch
from kernelopt.records.sources import imports_triton
from kernelopt.records.subject import Machine, Subject
from kernelopt.tools.triton.races import race_in
from kernelopt.tools.triton.tf32_dots import loses_bits


def has_triton() -> bool:
    return importlib.util.find_spec("triton") is not None


def _require_triton() -> None:
    if not has_triton():
        raise MachineError("Triton is not installed. It ships for Linux only: `pip install triton` there.")


def interpreting(card: str | None = None) -> AbstractContextManager[None]:
    """Inside, every Triton launch of this process runs in the interpreter, wherever it was defined."""
    _require_triton()
    from kernelopt.tools.triton.interpreter import redirected

    return redirected(known_card(card))


def card_for(subject: Subject, machine: Machine) -> AbstractContextManager[None]:
    """Inside, Triton's driver answers for the GPU, or without one for the card that stands in."""
    if subject.device == "cuda" and torch.cuda.is_available():
        return nullcontext()
    _require_triton()
    from kernelopt.tools.triton.card import stand_in_driver

    return stand_in_driver(machine)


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
    from kernelopt.tools.triton.binary import registers_and_spills

    registers, spilled = registers_and_spills(cubin_of(compiled))
    return Resources(
        name=compiled.name,
        registers=registers,
        spill_bytes=spilled,
        shared_memory_bytes=compiled.metadata.shared,
        num_warps=compiled.metadata.num_warps,
        uses_tf32=loses_bits(compiled.asm),
    )


def _compile_launches(call: Callable[[], object], arch: int, found: Callable[[CompiledLaunch], None]) -> None:
    """Runs `call` with each Triton launch compiled instead of launched.

    Triton's own binder specializes the arguments, so alignment and divisibility are those of a real
    launch, and that launch later finds its binary in the cache. An autotuned kernel gives every
    config that the autotuner would time.
    """
    _require_triton()
    from triton.runtime import _allocation
    from triton.runtime.autotuner import Autotuner
    from triton.runtime.jit import JITFunction

    from kernelopt.tools.triton.binary import launching_with
    from kernelopt.tools.triton.configs import SKIPPED, configs_left, run_config

    if JITFunction.run.__module__ != JITFunction.__module__:
        raise RuntimeError("dry_run can't be used inside interpreting() or another dry_run")

    def compile_only(kernel: Any, grid: tuple[int, ...], arguments: dict[str, Any]) -> None:
        if size := kernel.metadata.global_scratch_size:
            # As in a launch, descriptors made on the device fail without `triton.set_allocator`.
            _allocation._allocator.get()(size, kernel.metadata.global_scratch_align, 0)
        found(CompiledLaunch(kernel.compiled(), grid, arguments))

    def every_config(tuner: Any, *args: Any, **kwargs: Any) -> Any:
        kernels, errors = [], []
        for config in configs_left(tuner, args, kwargs):
            try:
                kernels.append(run_config(tuner, config, args, kwargs))
                tuner.best_config = config
            except SKIPPED as error:
                errors.append(error)
        if not kernels:
            raise errors[0]
        return kernels[-1]

    with replaced(JITFunction, run=launching_with(compile_only, arch)), replaced(Autotuner, run=every_config):
        call()


def compiled_launches(call: Callable[[], object], arch: int) -> list[CompiledLaunch]:
    """What `call` would launch, in order. The result keeps every argument alive."""
    launches: list[CompiledLaunch] = []
    _compile_launches(call, arch, launches.append)
    return launches


def dry_run(
    call: Callable[[], object],
    arch: int | None = None,
    check: Callable[[CompiledLaunch], None] = lambda launch: None,
) -> list[Resources]:
    """Compiles what `call` would launch, and launches nothing: one entry per distinct binary.

    Without an `arch`, it compiles for the card that stands in for a GPU.
    """
    arch = arch or known_card().arch
    binaries: dict[str, Any] = {}

    def found(launch: CompiledLaunch) -> None:
        check(launch)
        binaries[launch.compiled.hash] = launch.compiled

    _compile_launches(call, arch, found)
    return [_resources(compiled) for compiled in binaries.values()]


def call_on_blanks(
    patch: Patch, block: Block | None, device: str, note: Callable[[Sequence[Any]], None] = lambda _: None
) -> None:
    """`note` is given the prepared weights before the call."""
    from kernelopt.runtime.compile.patches import GraphPatch, function_of, load_source
    from kernelopt.tools.inductor.launches import blank, blank_launch

    if patch.kind == "graph" and patch.region:
        loaded, inputs = GraphPatch(patch), [blank(spec, device) for spec in patch.region.specs]
        count = len(loaded.activations)
        note(weights := loaded.prepare(*inputs[count:]))
        loaded.forward(*loaded.arrange(*inputs[:count]), *weights, *loaded.summary(*inputs))
    elif patch.kind == "kernel" and block:
        function_of(load_source(patch.source), "launch")(*blank_launch(block, device))
    else:
        raise PatchError(f"a {patch.kind} patch can't be compiled without the region or block it replaces")


def _tensors(value: Any) -> list[torch.Tensor]:
    """Those of a launch's argument, which may be a tuple or a descriptor."""
    if isinstance(value, tuple):
        return [tensor for item in value for tensor in _tensors(item)]
    tensor = getattr(value, "base", value)
    return [tensor] if isinstance(tensor, torch.Tensor) else []


def dry_patch(patch: Patch, block: Block | None, device: str, arch: int) -> list[Resources]:
    """A patch can't know what runs before it, so its dependent launches must be safe after anything."""
    weights: list[torch.Tensor] = []

    def check(launch: CompiledLaunch) -> None:
        kernel, kept = launch.compiled, set(map(storage_id, weights))
        if not (kernel.metadata.launch_pdl and "ttir" in kernel.asm):
            return
        given = (launch.arguments[name] for name in kernel.src.fn.arg_names)
        steady = [storage_id(tensor) in kept for tensor in _tensors(tuple(given))]
        why = race_in(kernel.asm["ttir"], steady) if arch >= 90 else f"sm_{arch} has no dependent launch"
        if why:
            raise PatchError(f"{kernel.name} is launched with launch_pdl, and {why}")

    return dry_run(lambda: call_on_blanks(patch, block, device, weights.extend), arch, check)


def compile_patch(subject: Subject, patch: Patch, block: Block | None, machine: Machine) -> list[Resources]:
    """Compiles the Triton kernels that a patch launches. A compiler's error is raised as it is."""
    if patch.kind == "dispatch" or not imports_triton(patch.source):
        return []
    _require_triton()
    from triton.errors import TritonError

    from kernelopt.tools.device.gpu_lock import shared
    from kernelopt.tools.workload import running

    with running(subject), card_for(subject, machine), torch.no_grad():
        try:
            # Fake tensors take no memory and no device time, however large the patch's inputs are.
            with fake_tensors(), warnings.catch_warnings(action="ignore"):
                return dry_patch(patch, block, machine.device, machine.arch)
        except (TritonError, PatchError):
            raise
        except Exception:  # noqa: BLE001  Some ops need real tensors; a true fault shows again below.
            pass
        with shared():
            return dry_patch(patch, block, machine.device, machine.arch)
