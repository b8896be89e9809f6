"""The GPU memory that one way to call a model takes, in a process that also holds other ways."""

import gc
from collections.abc import Callable

import torch

from kernelopt.compat.streams import clear_cublas_workspaces
from kernelopt.tools.device import gpu_lock

_COMMON_POOL = (0, 0)


def held_bytes() -> int:
    """Live tensors, and the whole pool of each CUDA graph, which torch does not count as allocated."""
    gc.collect()
    # Otherwise the first way to multiply matrices would pay for the workspace of all.
    clear_cublas_workspaces()
    return sum(
        segment["allocated_size" if tuple(segment["segment_pool_id"]) == _COMMON_POOL else "total_size"]
        for segment in torch.cuda.memory_snapshot()
    )


def peak_bytes(call: Callable[[], object]) -> int:
    """What the process holds, and the most that a warm call allocates beside that."""
    held, before = held_bytes(), torch.cuda.memory_allocated()
    torch.cuda.reset_peak_memory_stats()
    with gpu_lock.shared():
        call()
    return held + torch.cuda.max_memory_allocated() - before
