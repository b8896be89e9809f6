"""Calls the body of a split graph. The whole graph's guards cover it, so a known bucket needs no others."""

from collections.abc import Sequence
from typing import Any, NamedTuple, Protocol

import torch

from kernelopt.runtime.launch.head_start import Starter
from kernelopt.runtime.launch.launcher import addresses


class CompiledBody(Protocol):
    """What is needed here of a `Stitched`, whose module imports this one."""

    backend: Any
    may_compile: bool

    def __call__(self, /, *args: Any) -> Any: ...


class _Known(NamedTuple):
    launcher: Starter
    # What Dynamo gave it, without the rows. For each of those, its place there and among the rows.
    inputs: list[Any]
    places: list[tuple[int, int]]


class Body:
    def __init__(self, stitched: CompiledBody) -> None:
        self._stitched = stitched
        self._known: dict[int, _Known] = {}
        self._weights: tuple[list[int], list[int]] = [], []

    def release(self) -> None:
        self._known.clear()

    def __call__(self, rows: Sequence[torch.Tensor], weights: Sequence[torch.Tensor]) -> Sequence[Any]:
        known, results = self._known.get(len(rows[0])), None
        if known:
            known.launcher.start_early([rows[own] for _, own in known.places])
        try:
            if (stamp := (list(map(id, weights)), addresses(weights, range(len(weights))))) != self._weights:
                self._known, self._weights = {}, stamp
            elif known:
                inputs = known.inputs.copy()
                for at, own in known.places:
                    inputs[at] = rows[own]
                results = known.launcher(*inputs)
        finally:
            if known:
                known.launcher.end_early()
        return self._through_dynamo(rows, weights) if results is None else results

    def _through_dynamo(self, rows: Sequence[torch.Tensor], weights: Sequence[torch.Tensor]) -> Sequence[Any]:
        backend, own = self._stitched.backend, {id(each): at for at, each in enumerate(rows)}
        runs: list[Any] = []
        backend.runs, backend.whole, self._stitched.may_compile = runs, None, True
        try:
            results: Sequence[Any] = self._stitched(*rows, *weights)
        finally:
            backend.runs = None
        for _, inputs, given in runs:
            places = [(at, own[id(each)]) for at, each in enumerate(inputs) if id(each) in own]
            # Dynamo may return a graph's results in another order, and a constant may count as an activation.
            same = [*map(id, given)] == [*map(id, results)]
            if backend.whole and same and len(places) == len(backend.whole.activation_ids):
                kept = [None if id(each) in own else each for each in inputs]
                self._known[len(rows[0])] = _Known(backend.whole, kept, places)
        return results
