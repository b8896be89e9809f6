"""Which calls lie between the ones that a bundle was verified for."""

from collections.abc import Mapping, Sequence

from kernelopt.records.bundle import Call


def varying_dimensions(calls: Sequence[Call]) -> list[tuple[int, int]]:
    """The input and dimension of each size that differs among the calls."""
    return [place for place in _sizes(calls[0]) if len({_sizes(call).get(place) for call in calls}) > 1]


def lies_between(call: Call, verified: Sequence[Call]) -> bool:
    """Whether the call differs from the verified ones only in sizes, each within their range."""
    if any(_sizeless(call) != _sizeless(other) for other in verified):
        return False
    known = [_sizes(other) for other in verified]
    return all(
        min(sizes[place] for sizes in known) <= size <= max(sizes[place] for sizes in known)
        for place, size in _sizes(call).items()
    )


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
