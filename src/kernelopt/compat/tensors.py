"""Storages, views, and the nests of containers that hold tensors."""

from typing import Any

import torch
from torch.utils._python_dispatch import is_traceable_wrapper_subclass
from torch.utils._pytree import tree_leaves, tree_map

__all__ = ["is_traceable_wrapper_subclass", "tree_leaves", "tree_map"]


def storage_id(tensor: torch.Tensor) -> int:
    """Equal for views of one storage, also if they are fake."""
    return int(tensor.untyped_storage()._cdata)


def borrowed(tensor: torch.Tensor) -> torch.Tensor:
    """The same view, which doesn't keep its memory from being freed."""
    owner = tensor.untyped_storage()
    storage = torch._C._construct_storage_from_data_pointer(owner.data_ptr(), owner.device, owner.nbytes())
    with torch.inference_mode(False):
        blank = torch.empty(0, dtype=tensor.dtype, device=tensor.device)
        return with_signs_of(
            blank.set_(storage, tensor.storage_offset(), tensor.shape, tensor.stride()), tensor
        )


def with_signs_of(view: torch.Tensor, other: Any) -> torch.Tensor:
    """A view of a complex tensor may be marked as conjugated or negated."""
    view = view.conj() if view.is_conj() != other.is_conj() else view
    return torch._neg_view(view) if view.is_neg() != other.is_neg() else view


def reinterpreted(base: torch.Tensor, shape: tuple[int, ...], stride: tuple[int, ...], offset: int) -> Any:
    """A view, made as Inductor's own code makes it. `offset` counts from where `base` starts."""
    return torch._C._dynamo.guards._reinterpret_tensor(base, shape, stride, offset)  # type: ignore[attr-defined]


def zero_all(tensors: list[torch.Tensor]) -> None:
    """In a launch or two."""
    if tensors:
        torch._foreach_zero_(tensors)


def assert_async(holds: torch.Tensor, message: str) -> None:
    """On a GPU, a kernel asserts it, so the host doesn't wait."""
    torch._assert_async(holds, message)
