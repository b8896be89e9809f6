"""The inputs that Dynamo will give a graph, worked out from a call's tensors before its guards have run."""

import operator
from collections.abc import Sequence
from typing import Any

import torch

from kernelopt.compat.graphs import fakes, size_guard
from kernelopt.runtime.launch.launcher import addresses
from kernelopt.runtime.launch.replay import layout_of
from kernelopt.runtime.tokens.axes import size_of


class Sizes:
    def __init__(self, inputs: Sequence[Any], weights: Sequence[int], unguarded: Sequence[int]) -> None:
        """Make it after the last compile, since each may add guards on the sizes.

        `unguarded` are the inputs that code reads without a check of its own.
        """
        examples = fakes(inputs)
        tensors = [at for at, value in enumerate(examples) if isinstance(value, torch.Tensor)]
        self.activations = [at for at in tensors if at not in weights]
        self._weights = sorted({*weights} & {*unguarded})
        self._shapes = [list(map(size_of, examples[at].shape)) for at in self.activations]
        self._symbols = {at: size_of(value) for at, value in enumerate(examples) if at not in tensors}
        self._admits = size_guard([examples[at] for at in self._symbols])
        self.forget()

    def forget(self) -> None:
        self._usual: list[Any] | None = None
        self._addresses: list[int] = []
        self._kinds: list[Any] = []
        # The range of each symbol so far. Outside it, the router may refuse the call.
        self._ranges: dict[int, tuple[int, int]] = {}

    def remember(self, inputs: Sequence[Any]) -> None:
        """Of a call that passed the guards."""
        self._kinds = [_kind(inputs[at]) for at in self.activations]
        self._usual = None if None in self._kinds else list(inputs)
        self._addresses = addresses(inputs, self._weights)
        for at in self.activations if self._usual else ():
            self._usual[at] = None  # type: ignore[index]
        for at in self._symbols:
            low, high = self._ranges.get(at, (inputs[at], inputs[at]))
            self._ranges[at] = min(low, inputs[at]), max(high, inputs[at])

    def are_same(self, guessed: list[Any], inputs: Sequence[Any]) -> bool:
        for at in self._symbols:
            guessed[at] = inputs[at] if guessed[at] == inputs[at] else None
        return all(map(operator.is_, guessed, inputs))

    def inputs_with(self, activations: Sequence[Any]) -> list[Any] | None:
        """None unless the graph is sure to be right for these tensors and the last call's weights."""
        if self._usual is None or list(map(_kind, activations)) != self._kinds:
            return None
        inputs = self._usual.copy()
        found: dict[Any, int] = {}
        for at, tensor, shape in zip(self.activations, activations, self._shapes, strict=True):
            inputs[at] = tensor
            for size, symbol in zip(tensor.shape, shape, strict=True):
                if size != (symbol if type(symbol) is int else found.setdefault(symbol, size)):
                    return None
        for at, symbol in self._symbols.items():
            low, high = self._ranges[at]
            inputs[at] = symbol if type(symbol) is int else found.get(symbol, -1)
            if not low <= inputs[at] <= high:
                return None
        sure = found.keys() <= {*self._symbols.values()} and self._admits(
            [inputs[at] for at in self._symbols]
        )
        return inputs if sure and self._addresses == addresses(inputs, self._weights) else None


def _kind(value: Any) -> Any:
    layout = layout_of(value)
    return (value.dim(), *layout[2:]) if layout and value.is_contiguous() else None
