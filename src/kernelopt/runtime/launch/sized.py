"""A CUDA graph for each size of a graph with symbolic sizes. No input is padded, so results are exact."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import torch

from kernelopt.compat.attributes import replaced
from kernelopt.compat.tensors import borrowed
from kernelopt.runtime.compile.trace import Traced
from kernelopt.runtime.launch.captures import Captures
from kernelopt.runtime.launch.launcher import Instance, Launcher, Started
from kernelopt.runtime.launch.replay import Replay, buffer_like, capture_settings, layout_of
from kernelopt.runtime.layouts import distinct

_MOST_SIZES = 1024
# Of the card's memory. The capture that passes it is the last.
_POOL_SHARE = 1 / 32
# A replay copies its inputs and results. This many bytes take about as long as a node's launch.
_BYTES_PER_NODE = 2**20


def can_replay_sizes(traced: Traced, inputs: Sequence[Any]) -> bool:
    """Whether the graph only launches kernels, which depend on nothing but its sizes."""
    tensors = [node.value for node in traced.graph.nodes if node.value]
    waits = any(node.meta.get("unbacked_bindings") for node in traced.module.graph.nodes)
    plain = all(isinstance(value, torch.Tensor | torch.SymInt) for value in inputs)
    return traced.graph.pure and plain and not waits and {spec.device for spec in tensors} == {"cuda"}


class _Pooled(Replay):
    """Owns no memory. Its results are copied before the next graph of its pool runs, which may reuse it."""

    def __init__(
        self, run: Callable[..., Any], inputs: Sequence[Any], activations: Sequence[int], side: Any, pool: Any
    ) -> None:
        values = list(inputs)
        self.numbers = [value for value in inputs if type(value) is int]
        self._layouts = [layout_of(inputs[at]) for at in activations]
        self._graph = torch.cuda.CUDAGraph()
        # Not `torch.cuda.graph`, which empties the allocator's cache, so that later calls wait for memory.
        with capture_settings(), torch.cuda.device(side.device), torch.cuda.stream(side):
            self._graph.capture_begin(pool, capture_error_mode="thread_local")
            try:
                for at in activations:
                    values[at] = buffer_like(inputs[at])
                results = run(values)
            finally:
                self._graph.capture_end()
            self._buffers = [borrowed(distinct(values[at])) for at in activations]
            self._results = [borrowed(each) if isinstance(each, torch.Tensor) else each for each in results]


class _Sizes(Captures):
    """One model's graphs, by the layouts of their activations."""

    def __init__(self) -> None:
        super().__init__()
        # None where a replay would not pay.
        self.replays: dict[Any, _Pooled | None] = {}
        self.met: set[Any] = set()
        self.pool = torch.cuda.graph_pool_handle()
        self.bytes = 0.0
        self.warmed = False

    def meet(self, key: Any) -> None:
        if len(self.met) >= _MOST_SIZES:
            self.met.clear()
        self.met.add(key)


class SizedLauncher(Launcher):
    """A size is captured in a warm-up. Without one, it is captured when it comes a second time."""

    def __init__(self, compiled: Callable[..., Any], traced: Traced, *rest: Any) -> None:
        super().__init__(compiled, traced, *rest)
        placeholders = traced.module.graph.find_nodes(op="placeholder")
        self._symbols = [
            at for at, node in enumerate(placeholders) if isinstance(node.meta["val"], torch.SymInt)
        ]
        self._most_bytes = len(traced.graph.nodes) * _BYTES_PER_NODE

    @property
    def can_start_early(self) -> bool:
        return True

    def start_early(self, activations: Sequence[Any]) -> bool:
        if self._last and not self._started:
            self._last.replay = _sizes(self._last).replays.get(tuple(map(layout_of, activations)))
        return super().start_early(activations)

    def __call__(self, *inputs: Any) -> Sequence[Any] | None:
        with self._lane.lock:
            started = self._started
            if started and started.instance.replay.numbers != self._numbers(inputs):  # type: ignore[union-attr]
                self._started = None
            return super().__call__(*inputs)

    def _start_if_safe(
        self, instance: Instance, inputs: Sequence[Any], activations: Sequence[torch.Tensor]
    ) -> Started | None:
        sizes, key = _sizes(instance), tuple(map(layout_of, activations))
        replay = sizes.replays.get(key)
        instance.replay = replay if replay and replay.numbers == self._numbers(inputs) else None
        if instance.folded.usable and not self._wants(sizes, key):
            sizes.meet(key)
            return self._start(instance, inputs, activations)
        instance.folded.checksum.mark()
        instance.folded.checksum.start()
        return None

    def _numbers(self, inputs: Sequence[Any]) -> list[int]:
        return [inputs[at] for at in self._symbols]

    def _wants(self, sizes: _Sizes, key: Any) -> bool:
        sizes.warmed |= self._lane.warming
        due = key not in sizes.replays and (self._lane.warming or (key in sizes.met and not sizes.warmed))
        room = len(sizes.replays) < _MOST_SIZES and sizes.bytes < _pool_bytes(self._device)
        return due and room and None not in key

    def _launch_usable(
        self, instance: Instance, inputs: Sequence[Any], activations: Sequence[torch.Tensor]
    ) -> Sequence[Any]:
        """The call itself runs uncaptured, which also compiles and plans what the capture then launches."""
        run = functools.partial(self._run, folded=instance.folded.tensors)
        sizes, key = _sizes(instance), tuple(map(layout_of, activations))
        wanted = self._wants(sizes, key)
        with replaced(self._lane, may_plan=self._lane.may_plan or wanted):
            results = run(inputs)
        if wanted:
            copied = sum(each.nbytes for each in (*activations, *results) if isinstance(each, torch.Tensor))
            sizes.replays[key] = self._pooled(run, inputs, sizes) if copied <= self._most_bytes else None
        sizes.meet(key)
        self._last = instance
        return results

    def _pooled(self, run: Callable[..., Any], inputs: Sequence[Any], sizes: _Sizes) -> _Pooled | None:
        assert self._device is not None
        side, before = self._lane.side_stream(self._device), torch.cuda.memory_reserved(self._device)
        try:
            with self._lane.compiling:
                replay = _Pooled(run, inputs, self._activations, side, sizes.pool)
        except torch.OutOfMemoryError:
            sizes.bytes = torch.inf
            return None
        sizes.bytes += max(0, torch.cuda.memory_reserved(self._device) - before)
        if self._lane.warming:
            # The first launch also uploads the graph.
            replay.launch([inputs[at] for at in self._activations])
        return replay


def _sizes(instance: Instance) -> _Sizes:
    if not isinstance(instance.captures, _Sizes):
        instance.captures = _Sizes()
    return instance.captures


@functools.cache
def _pool_bytes(device: torch.device) -> float:
    return torch.cuda.get_device_properties(device).total_memory * _POOL_SHARE
