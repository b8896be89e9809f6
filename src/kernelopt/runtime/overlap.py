"""Inputs that share memory which a graph writes.

A trace moves each write to the graph's end, too late for another input that reads the same memory.
"""

from collections.abc import Callable, Sequence
from typing import Any

import torch


def writes_shared_memory(inputs: Sequence[Any], changed: Sequence[int]) -> bool:
    """Whether an input at one of the positions `changed` may overlap another input."""
    if not changed:
        return False
    spans = {at: _span(value) for at, value in enumerate(inputs) if _is_strided(value)}
    return any(
        max(spans[at].start, span.start) < min(spans[at].stop, span.stop)
        for at in changed
        for other, span in spans.items()
        if other != at and at in spans
    )


def unless_overlapping(
    run: Callable[..., Any], plain: Callable[..., Any], example: Sequence[Any], changed: Sequence[int]
) -> Callable[..., Any]:
    """`run`, but `plain` for a call that writes shared memory. Dynamo has no guard on that."""
    # Parameters are most of the inputs, and they stay where they were when the graph compiled.
    watched = [
        at
        for at, value in enumerate(example)
        if _is_strided(value) and (at in changed or not isinstance(value, torch.nn.Parameter))
    ]
    written = [new for new, at in enumerate(watched) if at in changed]

    def checked(*inputs: Any) -> Any:
        tensors = [inputs[at] for at in watched]
        apart = len({tensor.untyped_storage().data_ptr() for tensor in tensors}) == len(tensors)
        return run(*inputs) if apart or not writes_shared_memory(tensors, written) else plain(*inputs)

    return checked


def _is_strided(value: Any) -> bool:
    return isinstance(value, torch.Tensor) and value.layout == torch.strided


def _span(tensor: torch.Tensor) -> range:
    """The addresses from its first byte to its last."""
    if not tensor.numel():
        return range(0)
    last = sum((size - 1) * step for size, step in zip(tensor.shape, tensor.stride(), strict=True))
    return range(tensor.data_ptr(), tensor.data_ptr() + (last + 1) * tensor.element_size())
