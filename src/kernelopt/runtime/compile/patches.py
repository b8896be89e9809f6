"""Turning a patch's source into something that runs. This executes the patch."""

import inspect
import linecache
import sys
from types import ModuleType
from typing import Any

import torch

from kernelopt.errors import PatchError
from kernelopt.records.base import digest
from kernelopt.records.patch import Patch
from kernelopt.records.sources import is_opaque
from kernelopt.runtime.layouts import arranged
from kernelopt.runtime.results import listed, returned


def load_source(source: str) -> ModuleType:
    """A new module that has run this source."""
    module = ModuleType(f"kernelopt_patch_{digest(source)}")
    module.__file__ = f"{module.__name__}.py"
    # Triton reads a kernel's text back through `inspect`, and tracebacks quote it.
    linecache.cache[module.__file__] = (len(source), None, source.splitlines(keepends=True), module.__file__)
    sys.modules[module.__name__] = module
    exec(compile(source, module.__file__, "exec", dont_inherit=True), module.__dict__)
    return module


def function_of(module: ModuleType, name: str) -> Any:
    function = getattr(module, name, None)
    if not callable(function):
        raise PatchError(f"the patch must define a function called {name}")
    return function


class GraphPatch:
    """A graph patch, held to the contract in docs/patches.md."""

    def __init__(self, patch: Patch, symbolic: bool = False) -> None:
        if patch.region is None:
            raise PatchError("a graph patch must name the region that it replaces")
        self.patch = patch
        self.region = patch.region
        self.symbolic = symbolic
        self.module = load_source(patch.source)
        self.opaque = is_opaque(patch.source)
        self.prepares = hasattr(self.module, "prepare")
        self.activations = [spec for spec in self.region.specs if not spec.weight]
        layout = getattr(self.module, "LAYOUT", "recorded")
        self.layouts = (layout,) * len(self.activations) if isinstance(layout, str) else tuple(layout)
        if len(self.layouts) != len(self.activations):
            raise PatchError(
                f"LAYOUT has {len(self.layouts)} entries for {len(self.activations)} activations"
            )
        self.written, self.outputs = self.region.written, self.region.outputs
        # A copy in another layout would take the write in the state's place.
        self.layouts = tuple(
            "recorded" if at in self.written else each for at, each in enumerate(self.layouts)
        )
        self.output_layout = getattr(self.module, "OUTPUT_LAYOUT", "recorded")
        if self.opaque and self.output_layout == "any":
            raise PatchError("an opaque patch's OUTPUT_LAYOUT is recorded, contiguous or channels_last")
        self._dtypes = [getattr(torch, spec.dtype) for spec in self.outputs]
        self._forward = function_of(self.module, "forward")
        # The position of the input that `shared_summary` takes, if the file has that function.
        self.summarized = self._summarized() if hasattr(self.module, "shared_summary") else None

    def _summarized(self) -> int:
        names = [node.name for node in self.region.inputs]
        taken = list(inspect.signature(function_of(self.module, "shared_summary")).parameters)
        if len(taken) != 1 or taken[0] not in names:
            raise PatchError(f"shared_summary must take one parameter, called one of {', '.join(names)}")
        return names.index(taken[0])

    def summary(self, *inputs: torch.Tensor) -> tuple[torch.Tensor, ...]:
        """From the region's inputs to what `forward` takes after the weights."""
        return () if self.summarized is None else (self.module.shared_summary(inputs[self.summarized]),)

    def arguments(self, *inputs: torch.Tensor) -> tuple[torch.Tensor, ...]:
        """From the region's inputs to all that `forward` takes."""
        count = len(self.activations)
        return *self.arrange(*inputs[:count]), *self.prepare(*inputs[count:]), *self.summary(*inputs)

    def prepare(self, *weights: torch.Tensor) -> tuple[torch.Tensor, ...]:
        if not self.prepares:
            return weights
        prepared = function_of(self.module, "prepare")(*weights)
        prepared = tuple(prepared) if isinstance(prepared, list | tuple) else (prepared,)
        if not all(isinstance(value, torch.Tensor) for value in prepared):
            raise PatchError("prepare must return a tuple of tensors and nothing else")
        return prepared

    def arrange(self, *activations: torch.Tensor) -> tuple[torch.Tensor, ...]:
        return tuple(
            arranged(tensor, layout, spec, self.symbolic)
            for tensor, layout, spec in zip(activations, self.layouts, self.activations, strict=True)
        )

    def forward(self, *tensors: torch.Tensor) -> Any:
        """From arranged activations and prepared weights to the results, in OUTPUT_LAYOUT."""
        given = self._forward(*tensors)
        results = listed(given)
        if len(results) != len(self.outputs) or not all(isinstance(each, torch.Tensor) for each in results):
            wanted = {0: "None", 1: "one tensor"}.get(len(self.outputs), f"{len(self.outputs)} tensors")
            kinds = ", ".join(type(each).__name__ for each in results)
            raise PatchError(f"forward must return {wanted}, and it returned {kinds or None}")
        for at, (result, expected) in enumerate(zip(results, self.outputs, strict=True)):
            if result.dtype != self._dtypes[at] or not (self.symbolic or result.shape == expected.shape):
                raise PatchError(
                    f"forward returned {result.dtype} {list(result.shape)}"
                    f"{f' as result {at}' if results[1:] else ''}, "
                    f"and the region returns {expected.dtype} {list(expected.shape)}"
                )
            results[at] = self.laid_out(result, at)
        return returned(results)

    def laid_out(self, result: torch.Tensor, at: int) -> torch.Tensor:
        return arranged(result, self.output_layout, self.outputs[at], self.symbolic)

    def __call__(self, *inputs: torch.Tensor) -> Any:
        return self.forward(*self.arguments(*inputs))
