"""Running one patched graph: folded weights kept current, and replay where the bundle asks for it."""

import functools
import operator
import sys
import warnings
import weakref
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

import torch

from kernelopt.compat.dispatcher import float32_precisions, without_autocast
from kernelopt.runtime.calls import card_of
from kernelopt.runtime.compile.rewrite import Rewritten
from kernelopt.runtime.compile.trace import Traced
from kernelopt.runtime.launch.captures import Captures, is_kept_in_place
from kernelopt.runtime.launch.fold import Expected, Fold, Folded, layouts
from kernelopt.runtime.launch.replay import Lane, Replay, copies, layout_of

_MOST_WASTED = 2
# About a third of what the fastest graphs take for each of their nodes.
_US_PER_NODE = 0.25
# Beside other kernels a checksum takes longer, and the host can't go on to the next call before it ends.
_MOST_SLACK_US = 70.0
_NOTHING = Fold([], frozenset(), finite=True)


@dataclass
class Instance:
    """What was built from one model's weights, where they lay then, and under which precision flags."""

    stamp: Any
    folded: Folded
    # Each drops this when a weight's memory is freed.
    watchers: list[Any] = field(default_factory=list)
    # A few of those with their addresses. Offloading empties storages in place, which tells no watcher.
    samples: list[tuple[Any, int]] = field(default_factory=list)
    replay: Replay | None = None
    # In its place, for a graph that writes state.
    captures: Captures = field(default_factory=Captures)


@dataclass
class Started:
    """A launch whose results may be used if its weights prove unchanged. The checksum is under way."""

    instance: Instance
    # A replay's activations, or all the inputs of any other launch.
    tensors: Sequence[Any]
    results: Callable[[], Sequence[Any]]


class Launcher:
    """Dynamo's graph calls this with its inputs, once the guards have passed."""

    def __init__(
        self,
        compiled: Callable[..., Sequence[Any]],
        traced: Traced,
        rewritten: Rewritten | None,
        inputs: Sequence[Any],
        replay: bool,
        lane: Lane,
        whole: bool = False,
    ) -> None:
        """`whole` says that this graph is all that one model's call does."""
        tensors = [at for at, value in enumerate(inputs) if isinstance(value, torch.Tensor)]
        first = rewritten.first if rewritten else _NOTHING
        self._compiled = compiled
        self._lane = lane
        self._device = card_of(inputs)
        self._replays = replay and self._device is not None
        self._pure = traced.graph.pure
        read = [at for at in tensors if is_kept_in_place(inputs[at]) and at not in traced.changed]
        self._changed = [*traced.changed, *read] if traced.changed else []
        # A replay finds these where the caller has them, be they buffers or arguments.
        in_place = {*traced.weights, *(self._changed if replay else ())}
        self._activations = [at for at in tensors if at not in in_place]
        self._kept = rewritten.kept if rewritten else None
        self._fold = rewritten.fold if rewritten else lambda _: _NOTHING
        # A graph that can't run twice waits for its checksum.
        slack_us = min(_US_PER_NODE * len(traced.graph.nodes), _MOST_SLACK_US) if self._pure else 1.0
        self._expected = Expected(first.read, layouts(first.tensors), slack_us)
        self._runs_early = whole and not (replay or traced.symbolic)
        unchanged = [at for at in traced.weights if at not in traced.changed]
        self._pinned = unchanged if replay else rewritten.fold_from if rewritten else []
        self._weights = traced.weights
        # Instances of one class share compiled code, so each has an entry, under its first weight.
        self._instances: dict[int, Instance] = {}
        # The instance whose replay served the last call.
        self._last: Instance | None = None
        self._started: Started | None = None
        # Without a replay: the last call's inputs, with a layout in place of each activation.
        self._usual: list[Any] | None = None
        # Where its weights lay, and how many early runs in a row were in vain.
        self._addresses: list[int] = []
        self._wasted = 0
        # The ids of the last call's activations.
        self.activation_ids: list[int] = []

    @property
    def can_start_early(self) -> bool:
        return (self._last is not None or self._usual is not None) and self._pure

    @property
    def is_started(self) -> bool:
        return self._started is not None

    def start_early(self, activations: Sequence[Any]) -> bool:
        """Launch the graph now, so that the call is checked while the GPU works. Says whether it did.

        The call that follows uses the results only if it would have launched the same on the same tensors.
        Hold the lane's lock until `end_early`.
        """
        if self._started or (self._device and torch.cuda.is_current_stream_capturing()):
            return False
        if self._usual is not None:
            self._run_early(self._usual, activations)
        elif (last := self._last) and last.replay and last.replay.takes(activations):
            for storage, address in last.samples:
                if storage().data_ptr() != address:
                    return False
            self._follow()
            self._started = self._start(last, (), activations)
        return self._started is not None

    def _run_early(self, usual: list[Any], activations: Sequence[torch.Tensor]) -> None:
        inputs = usual.copy()
        for at, tensor in zip(self._activations, activations, strict=True):
            if inputs[at] is None or layout_of(tensor) != inputs[at]:
                return
            inputs[at] = tensor
        # The guards have not run, so a weight that has moved may have another size.
        instance = self._instances.get(self._key(inputs))
        if instance is None or not instance.folded.usable or instance.stamp != self._stamp(inputs):
            return
        if self._addresses != addresses(inputs, self._weights):
            return
        self._follow()
        try:
            self._started = self._start(instance, inputs, activations)
        except Exception:  # noqa: BLE001  The guards deal with it, or the call that follows raises it again.
            self._usual = None

    def end_early(self) -> bool:
        """Whether the launch was in vain."""
        started, self._started = self._started, None
        if started:
            # Another graph served the call, and may serve the next.
            self._usual = self._last = None
        return started is not None

    def release(self) -> None:
        """Free the folded weights and the CUDA graphs. Dynamo keeps the launcher itself for good."""
        self._lane.drain()
        self._instances.clear()
        self._last = self._usual = None

    def __call__(self, *inputs: Any) -> Sequence[Any] | None:
        """None when these weights don't suit the patches, and the graph must run as it was written."""
        with self._lane.lock:
            started, self._started = self._started, None
            if started is None:
                if self._device and torch.cuda.is_current_stream_capturing():
                    return self._in_callers_graph(inputs)
                self._follow()
            activations = [inputs[at] for at in self._activations]
            if started and not self._replays and _same(started.tensors, inputs):
                instance, self._wasted = started.instance, 0
            else:
                # A model that assigns its state anew has other inputs at every call.
                self._wasted += started is not None
                instance, new = self._instance(inputs)
                self._remember(inputs, activations)
                if new:
                    return self._launch(instance, inputs, activations)
                if not (started and self._replays and started.instance is instance):
                    started = None
                if not (started and _same(started.tensors, activations)):
                    started = self._start_if_safe(instance, inputs, activations)
            results = started.results() if started else None
            if instance.folded.checksum.changed():
                results = self._last = None
                self._lane.drain()
                captured = instance.replay, instance.captures
                instance.replay, instance.captures = None, Captures()
                if instance.folded.renew(inputs):
                    instance.replay, instance.captures = captured
            if results is None:
                return self._launch(instance, inputs, activations)
            self._last = instance if self._replays else None
            return results

    def _start_if_safe(
        self, instance: Instance, inputs: Sequence[Any], activations: Sequence[torch.Tensor]
    ) -> Started | None:
        """A graph that changes state or draws numbers can't run twice, so only its checksum starts."""
        if self._pure and instance.folded.usable and (instance.replay or not self._replays):
            return self._start(instance, inputs, activations)
        instance.folded.checksum.mark()
        instance.folded.checksum.start()
        return None

    def _start(self, instance: Instance, inputs: Sequence[Any], activations: Sequence[Any]) -> Started:
        checksum = instance.folded.checksum
        checksum.mark()
        if instance.replay:
            instance.replay.launch(activations)
            started = Started(instance, activations, instance.replay.results)
        else:
            results = self._run(inputs, instance.folded.tensors)
            started = Started(instance, inputs, lambda: results)
        checksum.start()
        return started

    def _launch(
        self, instance: Instance, inputs: Sequence[Any], activations: Sequence[torch.Tensor]
    ) -> Sequence[Any] | None:
        """With folded weights that are known to be current."""
        self._last = None
        return self._launch_usable(instance, inputs, activations) if instance.folded.usable else None

    def _launch_usable(
        self, instance: Instance, inputs: Sequence[Any], activations: Sequence[torch.Tensor]
    ) -> Sequence[Any]:
        if not (self._replays and self._device):
            return self._run(inputs, instance.folded.tensors)
        if self._changed:
            return self._launch_on_state(instance, inputs, activations)
        if instance.replay is None:
            instance.replay = self._capture(instance, inputs)
            results, instance.replay.first = instance.replay.first, []
        else:
            instance.replay.launch(activations)
            results = instance.replay.results()
        self._last = instance
        return results

    def _launch_on_state(
        self, instance: Instance, inputs: Sequence[Any], activations: Sequence[torch.Tensor]
    ) -> Sequence[Any]:
        state = [inputs[at] for at in self._changed]
        place = tuple([tensor.data_ptr() for tensor in state])
        if replay := instance.captures.find(place):
            replay.launch(activations)
            torch.autograd.graph.increment_version(state)
            return replay.results(state)
        if not instance.captures.wants(place):
            return copies(self._run(inputs, instance.folded.tensors), state)
        replay = self._capture(instance, inputs, state)
        instance.captures.add(place, replay)
        results, replay.first = replay.first, []
        return results

    def _capture(self, instance: Instance, inputs: Sequence[Any], state: Sequence[Any] = ()) -> Replay:
        assert self._device is not None
        run = functools.partial(self._run, folded=instance.folded.tensors)
        side = self._lane.side_stream(self._device)
        # A process can capture only one graph at a time.
        with self._lane.compiling:
            return Replay(run, inputs, self._activations, side, state, instance.captures.sibling())

    def _in_callers_graph(self, inputs: Sequence[Any]) -> Sequence[Any] | None:
        """No Python runs at its replays, so it folds the live weights itself, and gets scratch of its own."""
        known = self._instances.get(self._key(inputs))
        if known and not known.folded.usable:
            return None
        mode = torch.cuda.get_sync_debug_mode()
        try:
            # A `prepare` that waits for the device then raises before it spoils the capture.
            _set_sync_mode(2)
            fold = self._fold(inputs)
        except RuntimeError:
            return None
        finally:
            _set_sync_mode(mode)
        results = self._run(inputs, fold.tensors)
        return copies(results, [inputs[at] for at in self._changed]) if self._replays else results

    def _run(self, inputs: Sequence[Any], folded: list[torch.Tensor]) -> Sequence[Any]:
        if self._kept is None:
            return self._compiled(*inputs)
        if self._device and self._device.index != torch.cuda.current_device():
            with torch.cuda.device(self._device):
                return self._run(inputs, folded)
        # The traced graph already holds autocast's casts.
        with without_autocast():
            return self._compiled(*[inputs[at] for at in self._kept], *folded)

    def _follow(self) -> None:
        if self._device:
            self._lane.follow(self._device)

    def _remember(self, inputs: Sequence[Any], activations: Sequence[torch.Tensor]) -> None:
        self.activation_ids = list(map(id, activations))
        self._usual = None
        if self._runs_early and self._wasted < _MOST_WASTED:
            self._usual, self._addresses = list(inputs), addresses(inputs, self._weights)
            for at in self._activations:
                self._usual[at] = layout_of(inputs[at])

    def _instance(self, inputs: Sequence[Any]) -> tuple[Instance, bool]:
        """The entry for these weights, and whether it was folded just now."""
        key, stamp = self._key(inputs), self._stamp(inputs)
        if (known := self._instances.get(key)) and known.stamp == stamp:
            return known, False
        del known
        self._forget(key)
        instance = self._instances[key] = Instance(stamp, Folded(self._fold, inputs, self._expected))
        # Not on the weights themselves, which `torch.utils.swap_tensors` would then refuse.
        freed = functools.partial(_weight_freed, weakref.ref(self), key)
        instance.watchers = [weakref.ref(inputs[at].untyped_storage(), freed) for at in self._pinned]
        spaced = instance.watchers[:: len(instance.watchers) // 4 + 1]
        instance.samples = [(storage, storage().data_ptr()) for storage in spaced]
        return instance, True

    def _forget(self, key: int) -> None:
        if instance := self._instances.pop(key, None):
            self._last = None
            instance.watchers.clear()
            self._lane.drain()

    def _key(self, inputs: Sequence[Any]) -> int:
        return id(inputs[self._pinned[0]]) if self._pinned else 0

    def _stamp(self, inputs: Sequence[Any]) -> Any:
        return addresses(inputs, self._pinned), float32_precisions()


def _same(these: Sequence[Any], those: Sequence[Any]) -> bool:
    return all(map(operator.is_, these, those))


def addresses(inputs: Sequence[Any], positions: Sequence[int]) -> list[int]:
    return list(map(torch.Tensor.data_ptr, map(inputs.__getitem__, positions)))


def _set_sync_mode(mode: int) -> None:
    with warnings.catch_warnings(action="ignore"):
        torch.cuda.set_sync_debug_mode(mode)


def _weight_freed(owner: "weakref.ref[Launcher]", key: int, _: object) -> None:
    if (launcher := owner()) and not sys.is_finalizing():
        launcher._forget(key)
