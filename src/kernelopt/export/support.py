"""The part of KernelOPT's runtime that is copied into exported files.

What it imports from KernelOPT is copied with it, so those modules are listed in `writing.LIBRARY`.
"""

import warnings
from collections.abc import Callable, Sequence
from types import SimpleNamespace
from typing import Any

import torch

from kernelopt.records.sources import kernel_fingerprint
from kernelopt.runtime.swapping import triton_kernels
from kernelopt.runtime.torch_internals import inductor_compile


def describe(inputs: Sequence[Any]) -> tuple[Any, ...]:
    """What must be as it was when the patches were verified."""
    cudnn: Any = torch.backends.cudnn
    return (
        [(tuple(x.shape), x.stride(), x.dtype, x.device.type) if torch.is_tensor(x) else x for x in inputs],
        torch.backends.cuda.matmul.fp32_precision == "tf32",
        cudnn.conv.fp32_precision == "tf32",
        [torch.get_autocast_dtype(kind) for kind in ("cpu", "cuda") if torch.is_autocast_enabled(kind)],
    )


def as_tuple(prepared: Any) -> tuple[torch.Tensor, ...]:
    return tuple(prepared) if isinstance(prepared, list | tuple) else (prepared,)


def define_op(name: str, forward: Callable[..., torch.Tensor], shape: Any, stride: Any, dtype: Any) -> None:
    """Makes a patch one op, which Inductor calls without looking inside."""

    def blank(inputs: list[torch.Tensor]) -> torch.Tensor:
        return torch.empty_strided(shape, stride, dtype=dtype, device=inputs[0].device)

    def run(inputs: list[torch.Tensor]) -> torch.Tensor:
        result = forward(*inputs)
        # Inductor overwrites and reuses an op's result, so it must own its memory.
        memory = result.untyped_storage().data_ptr()
        shared = any(memory == tensor.untyped_storage().data_ptr() for tensor in inputs)
        steps = zip(shape, result.stride(), stride, strict=True)
        if shared or result.storage_offset() or any(size > 1 and have != want for size, have, want in steps):
            return blank(inputs).copy_(result)
        return result

    if not hasattr(torch.ops.exported, name):
        torch.library.define(
            f"exported::{name}", "(Tensor[] inputs) -> Tensor", tags=torch.Tag.needs_exact_strides
        )
        torch.library.impl(f"exported::{name}", "default", run)
        torch.library.register_fake(f"exported::{name}", blank)


def with_kernels(launches: dict[str, Callable[..., None]], options: dict[str, Any]) -> Callable[..., Any]:
    """A torch.compile backend: Inductor, with some of its kernels replaced by fingerprint."""

    def swap(source: str, live: Any) -> None:
        found = {name: kernel_fingerprint(kernel) for name, kernel in triton_kernels(source).items()}
        for name, fingerprint in found.items():
            if launch := launches.get(fingerprint):
                swapped = SimpleNamespace(run=lambda *args, stream=None, launch=launch: launch(*args))
                setattr(live, name, swapped)
        if launches.keys() - set(found.values()):
            warnings.warn("ModelNew leaves out a kernel patch: Inductor wrote other kernels.", stacklevel=2)

    return lambda module, inputs: inductor_compile(module, inputs, swap, options)


def covered(inputs: Sequence[Any], verified: Any, in_verified_mode: bool = True) -> bool:
    if in_verified_mode and not torch.is_grad_enabled() and describe(inputs) == verified:
        return True
    warnings.warn(
        "ModelNew runs the original model: this call is not under torch.no_grad(), "
        "or its inputs, precision flags or mode differ from the verified ones.",
        stacklevel=2,
    )
    return False


class Runner:
    """Runs the graph on one model's weights, and folds them again whenever they change."""

    def __init__(self, graph: Any, fold: Any, reader: Any, launch: str) -> None:
        self.graph, self.fold, self.reader = graph, fold, reader
        # "call", "replay" (a CUDA graph), or "replay early" for a graph that changes nothing.
        self.launch = launch
        self.model: Any = None
        self.stamp: Any = None
        self.replay: Any = None

    def __deepcopy__(self, memo: Any) -> "Runner":
        return Runner(self.graph, self.fold, self.reader, self.launch)

    def __call__(self, model: torch.nn.Module, *inputs: torch.Tensor) -> Any:
        if model is not self.model:
            self.model, self.read = model, self.reader(model)
        # The weights are checked while the GPU already works.
        started = self.launch == "replay early" and self.replay is not None
        if started:
            self.start(inputs)
        weights, sources = self.read()
        stamp = (
            [tensor.data_ptr() for tensor in weights + sources],
            [0 if tensor.is_inference() else tensor._version for tensor in sources],
        )
        if stamp != self.stamp:
            self.stamp = self.replay = None
            results = self.rebuild(inputs, weights, sources)
            self.stamp = stamp
            return results
        if self.replay is None:
            return self.run(inputs, weights)
        if not started:
            self.start(inputs)
        return [result.clone() for result in self.results]

    def run(self, inputs: Sequence[torch.Tensor], weights: list[torch.Tensor]) -> Any:
        if not torch.is_autocast_enabled(inputs[0].device.type):
            return self.graph(*inputs, *weights, self.folded)
        # The graph already holds autocast's casts.
        with torch.autocast(inputs[0].device.type, enabled=False):
            return self.graph(*inputs, *weights, self.folded)

    def start(self, inputs: Sequence[torch.Tensor]) -> None:
        for buffer, tensor in zip(self.buffers, inputs, strict=True):
            buffer.copy_(tensor)
        self.replay.replay()

    def rebuild(self, inputs: Sequence[torch.Tensor], weights: list[Any], sources: list[Any]) -> Any:
        # Holding the memory keeps its address from being given to another tensor.
        self.memory = [tensor.untyped_storage() for tensor in weights + sources]
        with torch.inference_mode(False), torch.no_grad():
            with torch.autocast(inputs[0].device.type, enabled=False):
                self.folded = self.fold(*sources)
            if self.launch == "call":
                return self.run(inputs, weights)
            self.buffers = [tensor.clone() for tensor in inputs]
            first = [result.clone() for result in self.run(self.buffers, weights)]
            replay = torch.cuda.CUDAGraph()
            with torch.cuda.graph(replay):
                self.results = self.run(self.buffers, weights)
            self.replay = replay
        return first
