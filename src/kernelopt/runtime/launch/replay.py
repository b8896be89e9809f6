"""CUDA graph capture and replay, and the turns that calls take on shared buffers."""

import gc
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

import torch

from kernelopt.compat.dynamo import compile_lock
from kernelopt.compat.streams import clear_cublas_workspaces, current_stream
from kernelopt.runtime.layouts import distinct, extent


class Lane:
    """Orders the calls of one compiled model, which share folded weights, scratch and graph memory."""

    def __init__(self) -> None:
        self.lock = threading.RLock()
        # Dynamo's own, one for the process. Take it after `lock`, never before.
        self.compiling = compile_lock()
        self._stream: torch.cuda.Stream | None = None
        self._side: torch.cuda.Stream | None = None
        # Set while `kernelopt.warmup` holds the lock.
        self.warming = False
        # Whether a call may wait for cuDNN to plan its attention, and the sizes that it has planned.
        self.may_plan = True
        self.planned: set[Any] = set()

    def wait_for_compiles(self) -> None:
        """While one thread traces a graph, Dynamo refuses every other thread's call, of any model."""
        with self.compiling:
            pass

    def follow(self, device: torch.device) -> None:
        """Make the current stream wait for the last call, if that ran on another. Hold the lock."""
        stream = current_stream(device)
        if self._stream is not None and stream is not self._stream:
            stream.wait_stream(self._stream)
        self._stream = stream

    def drain(self) -> None:
        """Wait until no earlier call still reads memory that is about to be freed."""
        if self._stream is not None and not torch.cuda.is_current_stream_capturing():
            self._stream.synchronize()

    def side_stream(self, device: torch.device) -> torch.cuda.Stream:
        if self._side is None or self._side.device != device:
            self._side = torch.cuda.Stream(device)
        return self._side


class _Shown(NamedTuple):
    """A result that lies in a tensor of the state. Holding the result itself would keep that memory alive."""

    at: int
    shape: Sequence[int]
    stride: Sequence[int]
    offset: int

    def of(self, state: Sequence[torch.Tensor]) -> torch.Tensor:
        base = state[self.at]
        return base.as_strided(self.shape, self.stride, base.storage_offset() + self.offset)


def layout_of(value: Any) -> tuple[Any, ...] | None:
    """None for anything but a plain tensor."""
    if type(value) is not torch.Tensor or value.layout is not torch.strided or value.is_nested:
        return None
    return value.shape, value.stride(), value.dtype, value.device


class Replay:
    """A function of fixed weights and state, and of changing activations, captured in a CUDA graph."""

    def __init__(
        self,
        run: Callable[[list[Any]], Sequence[Any]],
        inputs: Sequence[Any],
        activations: Sequence[int],
        side: torch.cuda.Stream,
        state: Sequence[torch.Tensor] = (),
        sibling: "Replay | None" = None,
    ) -> None:
        """Runs the function once for real, which leaves its results in `first`, then captures it.

        The graph holds the weights' addresses and not their memory, so drop it when one of them is freed.
        `state` lists the inputs that the function writes. The capture runs nothing, so they are written once.
        """
        values = list(inputs)
        # A tensor that was made in inference mode can be written only there.
        inference = any(tensor.is_inference() for tensor in state)
        with torch.inference_mode(False), torch.no_grad(), torch.cuda.device(side.device), _uncached_casts():
            for at in activations:
                values[at] = buffer_like(inputs[at])
            self._buffers = [distinct(values[at]) for at in activations]
            self._layouts = [layout_of(inputs[at]) for at in activations]
            self._fill([inputs[at] for at in activations])
            current = torch.cuda.current_stream()
            side.wait_stream(current)
            with torch.inference_mode(inference), torch.no_grad(), torch.cuda.stream(side):
                results = run(values)
            current.wait_stream(side)
            self.first = copies(results, state)
            current.synchronize()
            del results
            self._graph = torch.cuda.CUDAGraph()
            pool = sibling._graph.pool() if sibling else None
            with (
                torch.inference_mode(inference),
                torch.no_grad(),
                _uncollected(),
                _own_workspaces(),
                torch.cuda.graph(self._graph, pool, stream=side, capture_error_mode="thread_local"),
            ):
                self._results = [_shown(result, state) for result in run(values)]

    def takes(self, activations: Sequence[Any]) -> bool:
        return list(map(layout_of, activations)) == self._layouts and None not in self._layouts

    def launch(self, activations: Sequence[torch.Tensor]) -> None:
        self._fill(activations)
        self._graph.replay()

    def results(self, state: Sequence[torch.Tensor] = ()) -> list[Any]:
        """Copies, because the next replay overwrites the graph's own."""
        return _handed(self._results, state)

    def _fill(self, activations: Sequence[torch.Tensor]) -> None:
        for buffer, tensor in zip(self._buffers, activations, strict=True):
            buffer.copy_(tensor if buffer.shape == tensor.shape else distinct(tensor))


@contextmanager
def capture_settings() -> Iterator[None]:
    """For a function that writes no state."""
    with torch.inference_mode(False), torch.no_grad(), _uncached_casts(), _uncollected(), _own_workspaces():
        yield


@contextmanager
def _uncached_casts() -> Iterator[None]:
    """Autocast frees its cached casts when its block ends, and a graph would go on reading them."""
    cached = torch.is_autocast_cache_enabled()
    torch.set_autocast_cache_enabled(False)
    try:
        yield
    finally:
        torch.set_autocast_cache_enabled(cached)


@contextmanager
def _uncollected() -> Iterator[None]:
    """Freeing an older CUDA graph, as the garbage collector may at any moment, spoils a capture."""
    enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if enabled:
            gc.enable()


@contextmanager
def _own_workspaces() -> Iterator[None]:
    """Makes cuBLAS take its workspace from the graph's own memory, as `reduce-overhead` does.

    The one that it keeps per stream is freed whenever another model in the process is captured that way.
    """
    clear_cublas_workspaces()
    try:
        yield
    finally:
        clear_cublas_workspaces()


def buffer_like(tensor: torch.Tensor) -> torch.Tensor:
    return torch.empty_strided(tensor.shape, tensor.stride(), dtype=tensor.dtype, device=tensor.device)


def copies(values: Sequence[Any], state: Sequence[torch.Tensor] = ()) -> list[Any]:
    """A view of the state stays one, since it may be a whole cache."""
    return _handed([_shown(value, state) for value in values], state)


def _handed(values: Sequence[Any], state: Sequence[torch.Tensor]) -> list[Any]:
    return [
        value.clone()
        if isinstance(value, torch.Tensor)
        else value.of(state)
        if type(value) is _Shown
        else value
        for value in values
    ]


def _shown(value: Any, state: Sequence[torch.Tensor]) -> Any:
    plain = isinstance(value, torch.Tensor) and value.layout == torch.strided
    for at, base in enumerate(state) if plain and not (value.is_conj() or value.is_neg()) else ():
        start = value.data_ptr() - base.data_ptr()
        if value.dtype == base.dtype and 0 <= start < extent(base):
            return _Shown(at, value.shape, value.stride(), start // base.element_size())
    return value
