"""The router of a step: its buckets, the states that requests take turns on, and `generate` itself."""

import functools
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor, nn

from kernelopt.compat.transformers import (
    attention_of,
    layers_of,
    position_limit,
    stand_in_class,
    window_of,
)
from kernelopt.records.bundle import Call
from kernelopt.runtime.bundle import Bundle
from kernelopt.runtime.calls import flatten
from kernelopt.runtime.generation.draws import compile_draws
from kernelopt.runtime.generation.feed import OTHER_CACHE, Feed, empty_state, set_inputs, tensors_of
from kernelopt.runtime.generation.probe import Source, made_up_feed, objection_to, probe
from kernelopt.runtime.generation.request import Lease, Repeat, Request, Results
from kernelopt.runtime.generation.state import Bucket, State, bucket_of
from kernelopt.runtime.generation.step import Step
from kernelopt.runtime.graph_backend import Shared
from kernelopt.runtime.router import Miss, Route, Router
from kernelopt.runtime.signatures import arguments_of

# The width of an encoder's output, and what the cache's tensors are like but for their rows and length.
Kind = tuple[int, Hashable]


class Server(Router):
    model: Step

    def __init__(self, model: nn.Module, bundle: Bundle, shared: Shared) -> None:
        super().__init__(model, bundle, shared)
        self.covers = [each for each in self.covers if not each.dropped]
        self.buckets = sorted({bucket for each in self.covers if (bucket := bucket_of(each.call))})
        self.limit, self._plain = position_limit(self.owner), model
        self._probed: dict[Hashable, Source | str] = {}
        # The states that no request has, by their bucket and kind. Reuse keeps their CUDA graphs valid.
        self._idle: dict[Hashable, list[State]] = {}

    def way_in(self, twins: Mapping[int, nn.Module]) -> Callable[[Any, Any], Any]:
        kind = functools.cache(lambda: stand_in_class(type(twins[id(self.owner)]), self.owner))

        def generate(args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
            stand_in: Any = object.__new__(kind())
            request = Request(self)
            object.__setattr__(stand_in, "__dict__", vars(self.owner))
            object.__setattr__(stand_in, "request", request)
            try:
                # The class's own, since a wrapper on the instance may be what made this call.
                return type(stand_in).generate(stand_in, *args, **kwargs)
            finally:
                request.close()

        return generate

    def release(self) -> None:
        super().release()
        self._idle.clear()

    def refuse(self, miss: Miss) -> None:
        self._object(miss, "Such tokens are generated without the patches.")

    def objection(self) -> Miss | None:
        reason = objection_to(self.owner)
        return Miss(reason) if reason else None

    def lease(self, feed: Feed, only: Bucket | None = None) -> Lease | Miss:
        """A state of the smallest bucket that holds the feed. Give it back with `take_back`."""
        own, cross = tensors_of(feed.cache)
        width = 0 if feed.source is None else feed.source.shape[2]
        kind = width, tuple((each.shape[1::2], each.dtype, each.device) for each in (*own, *cross))
        with self.shared.lane.lock:
            if isinstance(bucket := self._bucket(feed, kind, only), Miss):
                return bucket
            idle = self._idle.get((bucket, kind))
            state = idle.pop() if idle else empty_state(feed, bucket)
            if isinstance(route := self._route_of(*flatten([state], {})), Miss):
                return route._replace(detail="")
            self._follow(state)
        return Lease(state, (bucket, kind), functools.partial(self._checked_step, route, state))

    def _bucket(self, feed: Feed, kind: Kind, only: Bucket | None) -> Bucket | Miss:
        needs = feed.needs
        if not self.buckets:
            return Miss("the run kept no bucket, since each failed a gate. Its report says which")
        if needs.capacity > self.limit:
            return Miss("this request is longer than the model's positions reach")
        for bucket in (each for each in ([only] if only else self.buckets) if each.holds(needs)):
            if isinstance(source := self._probe(feed, kind, bucket), str):
                return Miss(f"this model can't take the step, since {source}")
            mask = feed.source_mask if source is Source.HONORED else None
            if mask is not None and mask.shape != (needs.batch, needs.source):
                return Miss("the encoder's mask has another shape than its output")
            # A row that hides all of its source attends to all of it, and would to the padding too.
            pads = source is Source.HONORED and (mask is None or mask.any(1).all())
            if pads or bucket.source == needs.source:
                return bucket
        return Miss(
            "this request has other sizes than the bundle covers",
            f": it needs {needs}, and the bundle has {', '.join(map(str, self.buckets))}",
        )

    def take_back(self, lease: Lease) -> None:
        with self.shared.lane.lock:
            self._follow(lease.state)
            self._idle.setdefault(lease.key, []).append(lease.state)

    def warm(self, call: Call, passes: int) -> Miss | None:
        """Compiles the step of one bucket, and captures it on the state that the next request will get."""
        bucket, width = bucket_of(call), int(arguments_of(call)[0][0]["source_width"].kind)
        assert bucket is not None
        if miss := self.objection():
            return miss
        feed = made_up_feed(self.owner, width, source=bucket.source)
        if not layers_of(feed.cache):
            return Miss(OTHER_CACHE)
        if isinstance(lease := self.lease(feed, bucket), Miss):
            return lease
        try:
            for _ in range(passes):
                set_inputs(lease.state, feed)
                lease.step()
        finally:
            self.take_back(lease)
        compile_draws(feed.tokens.device)
        return None

    def _follow(self, state: State) -> None:
        """A state's next request may be on another stream."""
        if state.slot.is_cuda:
            self.shared.lane.follow(state.slot.device)

    def _probe(self, feed: Feed, kind: Kind, bucket: Bucket) -> Source | str:
        own, _ = layers_of(feed.cache) or ([], [])
        autocast = torch.is_autocast_enabled(feed.tokens.device.type)
        key = bucket, kind, autocast, attention_of(self.owner), *map(window_of, own)
        if key not in self._probed:
            with _as_verified():
                self._probed[key] = probe(self.model, kind[0], bucket.capacity, bucket.batch)
        return self._probed[key]

    def _checked_step(self, route: Route, state: State, repeats: bool) -> tuple[Results, Repeat | None]:
        """With `repeats`, also what takes more steps without Dynamo's guards, which cost as much as one."""
        backend, lock = route.stitched.backend, self.shared.lane.lock
        with lock, _as_verified():
            runs: list[Any] = []
            backend.runs = runs
            before = self.patched, self.unchanged
            try:
                results = self((state,), {})
            finally:
                backend.runs = None
            patched, unchanged = self.patched - before[0], self.unchanged - before[1]
        if not (repeats and len(runs) == 1 and (patched or unchanged)):
            return results, None
        compiled, inputs, outputs = runs[0]
        places = [at for result in results for at, each in enumerate(outputs) if each is result]
        weights = [each for each in inputs if isinstance(each, nn.Parameter)]
        addresses = list(map(Tensor.data_ptr, weights))

        def again() -> Results | None:
            """None if nothing ran, as after a weight has moved."""
            with lock:
                if addresses != list(map(Tensor.data_ptr, weights)) or (new := compiled(*inputs)) is None:
                    return None
                self.patched += patched
                self.unchanged += unchanged
            return new[places[0]], new[places[1]]

        return results, again if len(places) == len(results) else None


@contextmanager
def _as_verified() -> Iterator[None]:
    """So one compile serves callers in every mode."""
    with torch.inference_mode(False), torch.no_grad():
        yield
