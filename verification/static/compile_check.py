"""The part of gate 1 that takes a real compilation, and the recording of a kernel's launch."""

from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import Any

from kernelopt.configs.cards import known_card
from kernelopt.errors import InputError, PatchError
from kernelopt.records.blocks import Resources
from kernelopt.records.gates import GateResult
from kernelopt.records.patch import Patch
from kernelopt.records.sources import imports_triton
from kernelopt.records.subject import Machine, Subject
from kernelopt.tools.triton_compile import card_for, dry_run
from kernelopt.tools.workload import Built, build, build_class, running, tf32_flags
from kernelopt.tools.workload.examples import tensors_in
from kernelopt.verification.accuracy.numerics import OpRecorder
from kernelopt.verification.cases.guards import GuardedAllocations
from kernelopt.verification.cases.launch_problem import save_recording
from kernelopt.verification.harness import candidate
from kernelopt.verification.harness.checks import Recording
from kernelopt.verification.harness.tamper import Seal
from kernelopt.verification.static.rules import read_source

REGISTERS_PER_BLOCK = 65536


def compile_module(subject: Subject, file: str, machine: Machine) -> list[Resources]:
    """Builds a `ModelNew` and compiles the kernels that its forward launches."""
    return _dry_forward(subject, file, machine, nullcontext())


def products_in_torch(subject: Subject, file: str) -> int:
    """The multiplications that a `ModelNew` leaves to torch's matmuls and attention."""
    recorder = OpRecorder()
    _dry_forward(subject, file, known_card(subject.card), recorder)
    return recorder.products


def _dry_forward(
    subject: Subject, file: str, machine: Machine, watching: AbstractContextManager[Any]
) -> list[Resources]:
    source = read_source(file)
    with running(subject), Seal():
        # A file may launch its kernels as it is imported or built, to warm them up.
        with candidate.kernels(subject, source):
            built = build(subject)
            try:
                model = build_class(subject, file)
            except InputError as error:
                raise PatchError(str(error)) from error
        if not imports_triton(source):
            return []
        # No kernel writes its outputs here, and zeros are valid as indices and sizes.
        with card_for(subject, machine), GuardedAllocations(poison=0), watching:
            kernels = dry_run(lambda: model(*built.args, **built.kwargs), machine.arch)
    if tf32_flags(subject)[0] or not _computes_in_16_bits(subject, built):
        return kernels
    # The flags are about float32 models. Here TF32 is as wide as the data, and gates 2 and 3 measure it.
    return [kernel.model_copy(update={"uses_tf32": False}) for kernel in kernels]


def _computes_in_16_bits(subject: Subject, built: Built) -> bool:
    tensors = [*tensors_in((built.args, built.kwargs)), *built.model.parameters()]
    widths = [tensor.itemsize for tensor in tensors if tensor.is_floating_point()]
    return subject.autocast is not None or max(widths, default=4) <= 2


def record(subject: Subject, patches: list[Patch], fingerprint: str, folder: str) -> Recording:
    from kernelopt.tools.inductor.launches import record_launch

    with running(subject):
        launch = record_launch(build(subject), patches, fingerprint)
        return save_recording(launch.args, launch.block, Path(folder))


def _misfit(kernel: Resources, machine: Machine) -> str | None:
    if kernel.shared_memory_bytes > machine.shared_memory_bytes:
        return (
            f"{kernel.name} needs {kernel.shared_memory_bytes} bytes of shared memory, and the card has "
            f"{machine.shared_memory_bytes}: use smaller tiles or fewer stages"
        )
    if (registers := kernel.registers * 32 * kernel.num_warps) > REGISTERS_PER_BLOCK:
        return f"{kernel.name} needs {registers} registers a block, of {REGISTERS_PER_BLOCK}: use fewer warps"
    return None


def judge_resources(kernels: list[Resources], machine: Machine, allows_tf32: bool, tuned: bool) -> GateResult:
    """With `tuned`, a config that doesn't fit is never chosen, so one that fits is enough."""
    fitting = [kernel for kernel in kernels if not _misfit(kernel, machine)]
    for kernel in kernels:
        if (why := _misfit(kernel, machine)) and not (tuned and any(k.name == kernel.name for k in fitting)):
            return GateResult.of(1, "failed", why)
    dots = [kernel.name for kernel in fitting if kernel.uses_tf32]
    if dots and not allows_tf32:
        return GateResult.of(
            1,
            "failed",
            f"{dots[0]} multiplies in TF32, which is tl.dot's default, and the precision flags forbid that "
            'here: pass input_precision="ieee" or "tf32x3"',
        )
    if not kernels:
        return GateResult.of(1, "passed", "the static rules hold, and it launches no Triton kernel")
    figures = {
        "kernels": len(fitting),
        "registers": max(kernel.registers for kernel in fitting),
        "spill_bytes": max(kernel.spill_bytes for kernel in fitting),
        "shared_memory_bytes": max(kernel.shared_memory_bytes for kernel in fitting),
        "tf32_kernels": len(dots),
    }
    notes = sorted(
        {f"{kernel.name} spills {kernel.spill_bytes} bytes" for kernel in fitting if kernel.spill_bytes}
    )
    reason = f"the static rules hold, and its Triton kernels compile for sm_{machine.arch} and fit"
    if machine.device == "cpu" and machine.card:
        reason += f" the {machine.card}, which stands in for a GPU (--card names another)"
    return GateResult.of(1, "passed", reason, figures=figures, notes=notes)
