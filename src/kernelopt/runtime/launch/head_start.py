"""Starting the last call's graph before the next call has even been routed, since the GPU waits meanwhile."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, Protocol

import torch

from kernelopt.runtime.launch.replay import Lane

# Calls with equal tensors may go to different graphs, and each wrong guess costs a whole launch.
_MOST_WASTED, _FADING = 1.5, 0.99


class Starter(Protocol):
    """What runs a graph, and can start it before the call is checked, as a `Launcher` does."""

    activation_ids: list[int]

    @property
    def can_start_early(self) -> bool: ...
    @property
    def is_started(self) -> bool: ...
    def __call__(self, *inputs: Any) -> Sequence[Any] | None: ...
    def start_early(self, activations: Sequence[Any]) -> bool: ...
    def end_early(self) -> bool: ...
    def release(self) -> None: ...


class HeadStart:
    def __init__(self, lane: Lane) -> None:
        self._lane = lane
        # The launcher, and the position or keyword of each of its activations.
        self._guess: tuple[Starter, list[Any]] | None = None
        self._route: object = None
        self._wasted = 0.0

    def learn(
        self, route: object, launcher: Starter | None, args: Sequence[Any], kwargs: Mapping[str, Any]
    ) -> None:
        """After a call that `route` served, with `launcher` if that was all it did. Hold the lane's lock."""
        if route is self._route and (self._guess[0] if self._guess else None) is launcher:
            return
        self._route, self._guess = route, None
        places = {id(value): place for place, value in (*enumerate(args), *kwargs.items())}
        if launcher and self._wasted < _MOST_WASTED and places.keys() >= set(launcher.activation_ids):
            self._guess = launcher, [places[key] for key in launcher.activation_ids]

    def around(self, serve: Callable[[Any, Any], Any], args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
        guess = self._guess
        if guess is None or torch.is_grad_enabled():
            return serve(args, kwargs)
        launcher, places = guess
        try:
            activations = [args[place] if type(place) is int else kwargs[place] for place in places]
        except LookupError:
            return serve(args, kwargs)
        with self._lane.lock:
            self._lane.wait_for_compiles()
            if launcher.can_start_early and launcher.start_early(activations):
                try:
                    return serve(args, kwargs)
                finally:
                    self._wasted *= _FADING
                    if launcher.end_early():
                        self._wasted += 1
                        self._guess = None
        return serve(args, kwargs)
