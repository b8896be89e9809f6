"""Which calls lie between the ones that a bundle was verified for."""

from collections.abc import Mapping, Sequence
from typing import Protocol

from kernelopt.records.bundle import Call
from kernelopt.records.subject import FORWARD

# How many sizes of a range a warm-up sets out to give a CUDA graph.
MOST_CAPTURED = 512


def varying_dimensions(calls: Sequence[Call]) -> list[tuple[int, int]]:
    """The input and dimension of each size that differs among the calls."""
    return [place for place in _sizes(calls[0]) if len({_sizes(call).get(place) for call in calls}) > 1]


def size_axes(calls: Sequence[Call]) -> dict[tuple[int, ...], list[tuple[int, int]]]:
    """The varying dimensions that change together, by their sizes in each call."""
    axes: dict[tuple[int, ...], list[tuple[int, int]]] = {}
    for place in varying_dimensions(calls):
        axes.setdefault(tuple(_sizes(call)[place] for call in calls), []).append(place)
    return axes


def lies_between(call: Call, verified: Sequence[Call]) -> bool:
    """Whether the call differs from the verified ones only in sizes, each within their range."""
    if not all(differ_in_sizes_alone(call, other) for other in verified):
        return False
    known = [_sizes(other) for other in verified]
    return all(
        min(sizes[place] for sizes in known) <= size <= max(sizes[place] for sizes in known)
        for place, size in _sizes(call).items()
    )


def differ_in_sizes_alone(call: Call, other: Call) -> bool:
    return call.entry == other.entry and _sizeless(call) == _sizeless(other)


def _sizes(call: Call) -> dict[tuple[int, int], int]:
    return {
        (at, dimension): size
        for at, leaf in enumerate(call.leaves)
        for dimension, size in enumerate(leaf.shape or ())
    }


def _sizeless(call: Call) -> object:
    leaves = [(leaf.kind, leaf.order, len(leaf.shape or ())) for leaf in call.leaves]
    return call.nesting, call.training, call.autocast, leaves


def sizes_text(sizes: Mapping[str, int]) -> str:
    """As `--shapes` takes them."""
    return " ".join(f"{name}={size}" for name, size in sizes.items())


class Place(Protocol):
    """A subject, or a record of what happened at one."""

    @property
    def entry(self) -> str: ...
    @property
    def call(self) -> int | None: ...
    @property
    def sizes(self) -> Mapping[str, int]: ...


def place_text(place: Place) -> str:
    """What tells a run's subjects apart: "seq=8" for a shape, and "encode (call 2)" for a workload's call."""
    entry = "" if place.entry == FORWARD and place.call is None else place.entry
    # The buckets of generation are the only calls with sizes.
    call = "" if place.call is None or place.sizes else f"(call {place.call + 1})"
    return " ".join(filter(None, [entry, call, sizes_text(place.sizes)]))
