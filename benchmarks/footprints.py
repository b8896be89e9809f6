"""What the kernels that a call launches would need of a card, found by compiling them without a GPU."""

import re
import tempfile
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import triton
from triton._C.libtriton import ir, nvidia
from triton.backends.compiler import GPUTarget
from triton.compiler import ASTSource, make_backend
from triton.experimental.gluon._runtime import GluonASTSource
from triton.runtime.jit import JITFunction, create_function_from_signature

from kernelopt.compat.attributes import replaced
from kernelopt.records.subject import Machine
from kernelopt.tools.triton.binary import registers_and_spills
from kernelopt.tools.triton.card import stand_in_driver
from kernelopt.tools.triton_compile import cubin_of

# How each feature shows in Triton's IR, and which cards have it.
FEATURES: dict[str, tuple[str, Callable[[Machine], bool]]] = {
    "TMA": (r"tensordesc", lambda card: card.has_tma),
    "dependent launch": (r"griddepcontrol|launch_pdl", lambda card: card.has_dependent_launch),
    "rounding to TF32": (r"cvt\.rn\.tf32", lambda card: card.arch >= 90),
    "wgmma": (r"warp_group_dot|wgmma", lambda card: card.arch == 90),
    "tensor cores": (r"tt\.dot|warp_group_dot|tc_gen5_mma", lambda card: card.has_tensor_cores),
    "bfloat16": (r"bf16", lambda card: card.supports("bfloat16")),
}
TENSOR_MEMORY_COLUMNS = 512
REGISTERS = 65536


@dataclass(frozen=True)
class Footprint:
    kernel: str
    shared_memory_bytes: int
    tensor_memory_columns: int
    features: frozenset[str]
    # Of a thread block, and of a thread. Only ptxas knows these two.
    registers: int = 0
    spill_bytes: int = 0

    def misfits(self, card: Machine) -> list[str]:
        needs = [
            (self.shared_memory_bytes, card.shared_memory_bytes, "bytes of shared memory"),
            (self.tensor_memory_columns, TENSOR_MEMORY_COLUMNS, "columns of tensor memory"),
            (self.registers, REGISTERS, "registers"),
        ]
        over = [f"needs {need} {what}, of {limit}" for need, limit, what in needs if need > limit]
        return over + [f"uses {name}" for name in sorted(self.features) if not FEATURES[name][1](card)]


class _Allocated(Exception):
    """Ends a compilation once memory has been given out."""


_modules: dict[str, str] = {}
_footprints: dict[tuple[object, ...], Footprint] = {}


def _module(source: Any, backend: Any, options: Any, context: Any) -> Any:
    """Triton's first IR. Python makes it slowly, and it is the same for every card and number of stages."""
    if source.hash() not in _modules:
        functions = backend.get_codegen_implementation(options)
        # Checks for overflow take a third of that time, and are dead code unless a kernel is debugged.
        options = replace(options, sanitize_overflow=options.sanitize_overflow and options.debug)
        made = source.make_ir(backend.target, options, functions, backend.get_module_map(), context)
        _modules[source.hash()] = made.str_nodebug()
    with tempfile.NamedTemporaryFile("w", suffix=".ttir") as file:
        Path(file.name).write_text(_modules[source.hash()])
        module = ir.parse_mlir_module(file.name, context)
    module.context = context
    return module


def _features(source: Any, options: Any, text: str) -> frozenset[str]:
    # Before sm_90 a descriptor leaves no trace in the IR, so the signature is searched too.
    text += f"{source.signature} {'launch_pdl' * options.launch_pdl}"
    return frozenset(name for name, (pattern, _) in FEATURES.items() if re.search(pattern, text))


def _until_allocated(source: Any, backend: Any, options: Any) -> Footprint:
    """Runs Triton's passes up to the one that lowers to LLVM, which with ptxas takes most of the time."""
    context, stages = ir.context(), {}
    ir.load_dialects(context)
    backend.load_dialects(context)
    backend.add_stages(stages, options, source.language)
    module = _module(source, backend, options, context)
    # Gluon starts at the second stage.
    module = stages["ttgir"](stages["ttir"](module, {}) if "ttir" in stages else module, {})
    features = _features(source, options, module.str_nodebug())

    def stop(passes: Any, *_: Any) -> None:
        passes.run(module, "allocate")
        raise _Allocated

    with replaced(nvidia.passes.ttgpuir, add_to_llvmir=stop), suppress(_Allocated):
        stages["llir"](module, {})
    shared, columns = (module.get_int_attr(f"ttg.{name}") for name in ("shared", "tensor_memory_size"))
    return Footprint(source.name, shared, columns or 0, features)


def _with_ptxas(source: Any, backend: Any, options: Any) -> Footprint:
    compiled = triton.compile(source, backend.target, options.__dict__)
    features = _features(source, options, re.sub(r"loc\(.*", "", compiled.asm["ttgir"]))
    (registers, spills), facts = registers_and_spills(cubin_of(compiled)), compiled.metadata
    threads = 32 * facts.num_warps
    return Footprint(source.name, facts.shared, facts.tmem_size or 0, features, registers * threads, spills)


def footprints(call: Callable[[], object], card: Machine, ptxas: bool = False) -> list[Footprint]:
    """One for each launch. A kernel is compiled once for each architecture, arguments' kinds and tiling."""
    backend, found = make_backend(GPUTarget("cuda", card.arch, 32)), []

    def run(kernel: Any, /, *args: Any, grid: Any, warmup: bool, **kwargs: Any) -> None:
        # Triton's own binder specializes the arguments, as it does in a real launch.
        bound = create_function_from_signature(kernel.signature, kernel.params, backend)(*args, **kwargs)
        options, *specialization = kernel._pack_args(backend, kwargs, *bound)
        source = (GluonASTSource if kernel.is_gluon() else ASTSource)(kernel, *specialization)
        key = (source.hash(), options.hash(), ptxas)
        if key not in _footprints:
            _footprints[key] = (_with_ptxas if ptxas else _until_allocated)(source, backend, options)
        found.append(_footprints[key])

    with stand_in_driver(card), replaced(JITFunction, run=run):
        call()
    return found
