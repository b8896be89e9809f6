"""A quick way to route a new size of a range: it lies between calls that took the same route."""

from collections.abc import Container, Hashable, Sequence
from typing import Any, Generic, TypeVar

import torch

Route = TypeVar("Route")


class Spans(Generic[Route]):
    def __init__(self, listed: Container[Any]) -> None:
        """A call whose tensors all have `listed` shapes may have a route of its own."""
        self._listed = listed
        # With the least and the greatest of each size so far.
        self._routes: dict[Hashable, tuple[Route, list[int], list[int]]] = {}

    def find(self, key: Hashable, leaves: Sequence[Any]) -> Route | None:
        kind, sizes = self._parts(key, leaves)
        if kind not in self._routes:
            return None
        route, *ends = self._routes[kind]
        return (
            route if all(low <= size <= high for size, low, high in zip(sizes, *ends, strict=True)) else None
        )

    def add(self, key: Hashable, leaves: Sequence[Any], route: Route) -> None:
        kind, sizes = self._parts(key, leaves)
        if kind:
            _, lows, highs = self._routes.get(kind, (route, sizes, sizes))
            self._routes[kind] = route, list(map(min, lows, sizes)), list(map(max, highs, sizes))

    def _parts(self, key: Hashable, leaves: Sequence[Any]) -> tuple[Hashable, list[int]]:
        """`call_key` without sizes and strides, and the sizes. Only contiguous tensors have one order."""
        tensors = [leaf for leaf in leaves if isinstance(leaf, torch.Tensor)]
        if not isinstance(key, tuple) or not all(each.is_contiguous() for each in tensors):
            return None, []
        if all(each.shape in self._listed for each in tensors):
            return None, []
        kind = tuple((len(part[0]), *part[2:]) if isinstance(part, tuple) else part for part in key)
        return kind, [size for each in tensors for size in each.shape]
