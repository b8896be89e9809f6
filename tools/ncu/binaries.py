"""Turns a block's launch into binaries and parameters that `ncu_replay` can launch without PyTorch."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import torch

from kernelopt.records.blocks import Block
from kernelopt.records.patch import Patch
from kernelopt.runtime.compile.patches import function_of, load_source
from kernelopt.tools.device import gpu_lock
from kernelopt.tools.inductor.launches import blank_launch, tuned_launch
from kernelopt.tools.ncu.replay import NUMBERS, Binary, Pointer, Replay
from kernelopt.tools.triton_compile import CompiledLaunch, compiled_launches, cubin_of


def _pointer(tensor: torch.Tensor) -> Pointer:
    storage = tensor.untyped_storage()
    return Pointer(
        allocation=storage.data_ptr(),
        size=storage.nbytes(),
        offset=tensor.data_ptr() - storage.data_ptr(),
        floating=tensor.is_floating_point(),
    )


def _binary(launch: CompiledLaunch) -> Binary | None:
    """None for a launch that needs more than pointers and numbers: tensor descriptors, clusters, scratch."""
    compiled = launch.compiled
    kinds = {name: kind for name, kind in compiled.src.signature.items() if kind != "constexpr"}
    values = [(kind, launch.arguments[name]) for name, kind in kinds.items()]
    plain = all(isinstance(value, torch.Tensor) or kind in NUMBERS for kind, value in values)
    if not plain or compiled.metadata.num_ctas > 1 or compiled.metadata.global_scratch_size:
        return None
    x, y, z, *_ = (*launch.grid, 1, 1)
    return Binary(
        name=compiled.name,
        cubin=cubin_of(compiled),
        grid=(x, y, z),
        threads=32 * compiled.metadata.num_warps,
        shared_bytes=compiled.metadata.shared,
        parameters=[
            _pointer(value) if isinstance(value, torch.Tensor) else (kind, value) for kind, value in values
        ],
    )


def binaries_of(launch: Callable[..., object], args: Sequence[Any], arch: int) -> list[Binary]:
    found = compiled_launches(functools.partial(launch, *args), arch)
    return [binary for binary in map(_binary, found) if binary]


def replay_of(blocks: list[Block], patches: list[Patch], arch: int) -> Replay:
    """What each block launches now: its kernel patch, or else Inductor's kernel as Inductor tuned it."""
    sources = {patch.fingerprint: patch.source for patch in patches if patch.kind == "kernel"}
    launches = []
    for block in blocks:
        with gpu_lock.shared():
            args = blank_launch(block, "cuda")
        source = sources.get(block.fingerprint)
        launch = function_of(load_source(source), "launch") if source else tuned_launch(block, args)
        launches.append(binaries_of(launch, args, arch) if launch else [])
        del args
    # The profiled process needs this memory.
    torch.cuda.empty_cache()
    return Replay(blocks=launches)
