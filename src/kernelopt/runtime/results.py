"""What a region or a patch returns: its one result, a tuple of several, or None if it only writes."""

from collections.abc import Sequence
from typing import Any

import torch

from kernelopt.runtime.launch.slab import address


def returned(results: Sequence[Any]) -> Any:
    return tuple(results) if len(results) > 1 else results[0] if results else None


def listed(value: Any) -> list[Any]:
    return list(value) if isinstance(value, tuple | list) else [] if value is None else [value]


def need_copies(results: Sequence[torch.Tensor], inputs: Sequence[torch.Tensor]) -> list[bool]:
    """Which results lack memory of their own. Inductor overwrites and reuses an op's, so those are copied."""
    taken, found = set(map(address, inputs)), []
    for result in results:
        found.append(bool(result.storage_offset()) or address(result) in taken)
        taken.add(address(result))
    return found


def op_schema(results: int, written: Sequence[int], further: str = "") -> str:
    """Of a patch as a custom op. It takes the inputs that it only reads as a list, and then the others."""
    state = "".join(f", Tensor(a{at}!) x{at}" for at in written)
    return f"(Tensor[] inputs{state}{further}) -> ({', '.join(['Tensor'] * results)})"


def op_arguments(inputs: Sequence[Any], written: Sequence[int]) -> list[Any]:
    return [[each for at, each in enumerate(inputs) if at not in written], *(inputs[at] for at in written)]


def patch_inputs(written: Sequence[int], read: Sequence[Any], *state: Any) -> list[Any]:
    """Undoes `op_arguments`."""
    inputs = list(read)
    for at, tensor in zip(written, state, strict=True):
        inputs.insert(at, tensor)
    return inputs
