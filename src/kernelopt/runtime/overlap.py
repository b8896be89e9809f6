"""Inputs that share memory which a graph writes.

A trace moves each write to the graph's end, too late for another input that reads the same memory.
"""

import functools
import itertools
from collections.abc import Callable, Collection, Sequence
from typing import Any, NamedTuple

import torch


class _Footprint(NamedTuple):
    """A tensor's layout in bytes."""

    item: int
    # The size and the step of each dimension that moves.
    axes: tuple[tuple[int, int], ...]
    extent: int
    written: bool


def writes_shared_memory(inputs: Sequence[Any], changed: Collection[int]) -> bool:
    """Whether an input at one of the positions `changed` may overlap another input."""
    if not changed:
        return False
    footprints = _footprints(inputs, changed)
    return _collide([inputs[at].data_ptr() for at in footprints], list(footprints.values()))


def unless_overlapping(
    run: Callable[..., Any], plain: Callable[..., Any], example: Sequence[Any], changed: Collection[int]
) -> Callable[..., Any]:
    """`run`, but `plain` for a call that writes shared memory. Dynamo has no guard on that."""
    footprints = _footprints(example, changed)
    # Dynamo passes each size or stride that may change as an input, and never lets a parameter's change.
    sizes = [at for at, value in enumerate(example) if isinstance(value, torch.SymInt)]
    resizable = [at for at in footprints if sizes and not isinstance(example[at], torch.nn.Parameter)]
    known_apart = None

    def checked(*inputs: Any) -> Any:
        nonlocal known_apart
        starts = [inputs[at].data_ptr() for at in footprints]
        placement = starts, [inputs[at] for at in sizes]
        if placement != known_apart:
            now = footprints | {at: _footprint(inputs[at], footprints[at].written) for at in resizable}
            if _collide(starts, list(now.values())):
                return plain(*inputs)
            known_apart = placement
        return run(*inputs)

    return checked


def sharing_storage(inputs: Sequence[Any], changed: Collection[int]) -> list[int]:
    """The positions of the inputs that are views of one storage with another, if either is changed."""
    groups: dict[int, list[int]] = {}
    for at in _footprints(inputs, changed) if changed else ():
        groups.setdefault(inputs[at].untyped_storage().data_ptr(), []).append(at)
    return [at for each in groups.values() if len(each) > 1 and set(each) & set(changed) for at in each]


def _footprint(tensor: torch.Tensor, written: bool) -> _Footprint:
    item, pairs = tensor.element_size(), zip(tensor.shape, tensor.stride(), strict=True)
    axes = tuple((size, step * item) for size, step in pairs if size > 1 and step)
    return _Footprint(item, axes, item + sum((size - 1) * step for size, step in axes), written)


def _footprints(inputs: Sequence[Any], changed: Collection[int]) -> dict[int, _Footprint]:
    return {
        at: _footprint(value, at in changed)
        for at, value in enumerate(inputs)
        if isinstance(value, torch.Tensor) and value.layout == torch.strided and value.numel()
    }


def _collide(starts: Sequence[int], footprints: Sequence[_Footprint]) -> bool:
    """One sweep by address. Only tensors that begin before an earlier one ends need a closer look."""
    groups: list[list[int]] = []
    end = 0
    for at in sorted(range(len(starts)), key=starts.__getitem__):
        if starts[at] >= end:
            groups.append([])
        groups[-1].append(at)
        end = max(end, starts[at] + footprints[at].extent)
    return any(
        _group_collides(tuple((starts[at] - starts[group[0]], footprints[at]) for at in group))
        for group in groups
        if len(group) > 1
    )


@functools.lru_cache(maxsize=1024)
def _group_collides(group: tuple[tuple[int, _Footprint], ...]) -> bool:
    return any(
        (first.written or second.written) and not _apart(first, second, later - start)
        for (start, first), (later, second) in itertools.combinations(group, 2)
    )


def _apart(first: _Footprint, second: _Footprint, gap: int) -> bool:
    """Whether they surely share no byte, the second beginning `gap` bytes after the first.

    Interleaved slices do not, when each keeps to its own part of every row.
    """

    def width(tensor: _Footprint, row: int) -> int:
        return tensor.item + sum((size - 1) * step for size, step in tensor.axes if step % row)

    return gap >= first.extent or any(
        width(first, row) <= gap % row <= row - width(second, row) for _, row in first.axes + second.axes
    )
