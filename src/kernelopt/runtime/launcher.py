"""Running one patched graph: folded weights kept current, and replay where the bundle asks for it."""

import functools
import operator
import weakref
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

import torch
from torch.optim.optimizer import register_optimizer_step_post_hook

from kernelopt.runtime import torch_internals as internals
from kernelopt.runtime.calls import card_of
from kernelopt.runtime.packing import packed
from kernelopt.runtime.replay import Lane, Replay
from kernelopt.runtime.rewriting import Rewritten
from kernelopt.runtime.tracing import Traced

_MOST_WASTED = 2


@dataclass
class Shared:
    """What the graphs of one compiled model have in common."""

    lane: Lane = field(default_factory=Lane)
    # Changes to these stand for changes that no version counter shows.
    watched: Callable[[], Sequence[torch.Tensor]] = tuple
    refreshes: int = 0
    # Whether a call that would stay wholly eager raises instead.
    strict: bool = False


@dataclass
class _Derived:
    """What was built from one model instance's weights, and the state they had then."""

    stamp: Any
    folded: list[torch.Tensor]
    # Keeps the stamp's addresses from being given to other tensors.
    memory: list[Any]
    replay: Replay | None = None


class Launcher:
    """Dynamo calls this with the graph's inputs, once its guards have passed."""

    def __init__(
        self,
        compiled: Callable[..., Sequence[Any]],
        traced: Traced,
        rewritten: Rewritten | None,
        inputs: Sequence[Any],
        replay: bool,
        shared: Shared,
        whole: bool = False,
    ) -> None:
        """`whole` says that this graph is all that one model's call does."""
        tensors = [at for at, value in enumerate(inputs) if isinstance(value, torch.Tensor)]
        _watch_fused_optimizers()
        self._compiled = compiled
        self._shared = shared
        self._replays = replay
        self._pure = traced.graph.pure
        self._changed = traced.changed
        self._activations = [at for at in tensors if at not in traced.weights]
        self._kept = rewritten.kept if rewritten else None
        self._fold = rewritten.fold if rewritten else lambda _: []
        self._fold_reads = rewritten.fold_reads if rewritten else []
        self._runs_early = whole and not (replay or traced.symbolic)
        self._pinned = traced.weights if replay else self._fold_reads
        self._weights = traced.weights
        self._device = card_of(inputs)
        # Instances of one class share compiled code, so each has an entry, under its first weight.
        self._derived: dict[int, _Derived] = {}
        self._last: Replay | None = None
        self._started: tuple[Replay, Sequence[torch.Tensor]] | None = None
        # Without a replay: the last call's inputs, with a layout in place of each activation.
        self._usual: list[Any] | None = None
        # Where its weights lay, and how many early runs in a row were in vain.
        self._addresses: list[int] = []
        self._wasted = 0
        # The inputs and the results of a run that started early.
        self._ran: tuple[list[Any], Sequence[Any]] | None = None
        # The ids of the last call's activations.
        self.activation_ids: list[int] = []
        self._keep(inputs, self._stamp(inputs), rewritten.folded if rewritten else [])

    @property
    def can_start_early(self) -> bool:
        return (self._last is not None or self._usual is not None) and self._pure

    def start_early(self, activations: Sequence[torch.Tensor]) -> None:
        """Launch the graph now, so that Dynamo's guards are checked while the GPU works.

        The call that follows uses the results only if it would have launched the same on the same tensors.
        Hold the lane's lock until `end_early`.
        """
        if self._device and torch.cuda.is_current_stream_capturing():
            return
        if self._usual is not None:
            self._run_early(self._usual, activations)
        elif (last := self._last) and self._device and last.takes(activations):
            self._shared.lane.follow(self._device)
            last.launch(activations)
            self._started = (last, activations)

    def _run_early(self, usual: list[Any], activations: Sequence[torch.Tensor]) -> None:
        inputs = usual.copy()
        for at, tensor in zip(self._activations, activations, strict=True):
            if _layout(tensor) != inputs[at]:
                return
            inputs[at] = tensor
        # Unlike a replay, this holds no memory of its own, so a weight that has moved must not be read.
        derived = self._derived.get(self._key(inputs))
        if derived is None or derived.stamp != self._stamp(inputs):
            return
        if self._addresses != _addresses(inputs, self._weights):
            return
        if self._device:
            self._shared.lane.follow(self._device)
        try:
            self._ran = (inputs, self._run(inputs, derived.folded))
        except Exception:  # noqa: BLE001  The guards deal with it, or the call that follows raises it again.
            self._usual = None

    def end_early(self) -> None:
        if self._ran:
            # Another graph served the call, and may serve the next.
            self._usual = None
        self._started = self._ran = None

    def release(self) -> None:
        """Free the folded weights and the CUDA graphs. Dynamo keeps the launcher itself for good."""
        self._shared.lane.drain()
        self._derived.clear()
        self._last = self._usual = None

    def __call__(self, *inputs: Any) -> Sequence[Any]:
        lane = self._shared.lane
        with lane.lock:
            started, ran, self._started, self._ran = self._started, self._ran, None, None
            if ran and all(map(operator.is_, ran[0], inputs)):
                self._wasted = 0
                return ran[1]
            # A model that assigns its state anew has other inputs at every call.
            self._wasted += ran is not None
            del ran
            # Inside the caller's own capture, the kernels join that graph.
            captured = (
                started is None and self._device is not None and torch.cuda.is_current_stream_capturing()
            )
            if self._device and not captured and started is None:
                lane.follow(self._device)
            derived = self._current(inputs)
            activations = [inputs[at] for at in self._activations]
            self.activation_ids = list(map(id, activations))
            self._usual = None
            if self._runs_early and self._wasted < _MOST_WASTED:
                self._usual, self._addresses = list(inputs), _addresses(inputs, self._weights)
                for at in self._activations:
                    self._usual[at] = _layout(inputs[at])
            if not self._replays or captured or self._device is None:
                return self._run(inputs, derived.folded)
            if derived.replay is None:
                side = lane.side_stream(self._device)
                # A process can capture only one graph at a time.
                with lane.compiling:
                    self._last = derived.replay = Replay(
                        lambda values: self._run(values, derived.folded),
                        inputs,
                        self._activations,
                        side,
                        derived.folded,
                    )
                first, derived.replay.first = derived.replay.first, []
                return first
            self._last = derived.replay
            if not (
                started and started[0] is derived.replay and all(map(operator.is_, started[1], activations))
            ):
                derived.replay.launch(activations)
            if self._changed:
                torch.autograd.graph.increment_version([inputs[at] for at in self._changed])
            return derived.replay.results()

    def _run(self, inputs: Sequence[Any], folded: list[torch.Tensor]) -> Sequence[Any]:
        if self._kept is None:
            return self._compiled(*inputs)
        # The traced graph already holds autocast's casts.
        with internals.without_autocast():
            return self._compiled(*[inputs[at] for at in self._kept], *folded)

    def _current(self, inputs: Sequence[Any]) -> _Derived:
        stamp = self._stamp(inputs)
        derived = self._derived.get(self._key(inputs))
        if derived is not None and derived.stamp == stamp:
            return derived
        self._shared.lane.drain()
        self._last = None
        if derived is not None:
            derived.stamp, derived.folded, derived.memory, derived.replay = None, [], [], None
        with internals.without_autocast():
            return self._keep(inputs, stamp, self._fold(inputs))

    def _keep(self, inputs: Sequence[Any], stamp: Any, folded: list[torch.Tensor]) -> _Derived:
        key = self._key(inputs)
        if key not in self._derived and self._pinned:
            weakref.finalize(inputs[self._pinned[0]], _forget, weakref.ref(self), key)
        self._derived[key] = _Derived(
            stamp, packed(folded, inputs), [inputs[at].untyped_storage() for at in self._pinned]
        )
        return self._derived[key]

    def _key(self, inputs: Sequence[Any]) -> int:
        return id(inputs[self._pinned[0]]) if self._pinned else 0

    def _stamp(self, inputs: Sequence[Any]) -> Any:
        folded_from = [inputs[at] for at in self._fold_reads]
        if folded_from:
            watched = self._shared.watched()
            own = {id(inputs[at]) for at in self._changed}
            folded_from += [tensor for tensor in watched if id(tensor) not in own] if own else watched
        return (
            _addresses(inputs, self._pinned),
            internals.versions(folded_from),
            self._shared.refreshes,
            internals.float32_precisions(),
        )


def _addresses(inputs: Sequence[Any], positions: Sequence[int]) -> list[int]:
    return [inputs[at].data_ptr() for at in positions]


def _layout(tensor: torch.Tensor) -> tuple[Any, ...]:
    return tensor.shape, tensor.stride(), tensor.dtype, tensor.device


@functools.cache
def _watch_fused_optimizers() -> None:
    """A fused optimizer step changes weights without raising their versions, as every other step does."""

    def stepped(optimizer: torch.optim.Optimizer, *_: Any) -> None:
        for group in optimizer.param_groups:
            if group.get("fused"):
                torch.autograd.graph.increment_version(group["params"])

    register_optimizer_step_post_hook(stepped)


def _forget(owner: "weakref.ref[Launcher]", key: int) -> None:
    if launcher := owner():
        launcher._derived.pop(key, None)
