"""Compiles a model with patches: `Stitched`, and the backend that torch.compile knows by name."""

import contextlib
import functools
import warnings
import weakref
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import torch
from torch import fx
from torch.utils.hooks import RemovableHandle

from kernelopt.compat.dynamo import backend_errors_unwrapped, careful_compiles, compiled_by, frame_counter
from kernelopt.compat.guards import (
    unguarded_state,
)
from kernelopt.compat.tensors import tree_leaves
from kernelopt.errors import FallbackWarning, InputError, UncoveredCallError
from kernelopt.records.patch import Patch
from kernelopt.runtime.bundle import read_bundle
from kernelopt.runtime.calls import card_of, unverified_here
from kernelopt.runtime.compile import recurrent
from kernelopt.runtime.compile.archive import unpack
from kernelopt.runtime.compile.trace import entry_point
from kernelopt.runtime.graph_backend import OVERLAPPED, Backend, Shared
from kernelopt.runtime.launch.head_start import Starter
from kernelopt.runtime.launch.replay import Lane

# The count of hooks ever registered, what Dynamo doesn't guard, and the modes for gradients.
_Circumstances = tuple[int, Hashable, Hashable]


@contextlib.contextmanager
def careful_turn(lane: Lane) -> Iterator[None]:
    """For a call that may compile."""
    with lane.lock:
        lane.wait_for_compiles()
        with careful_compiles():
            yield


class Stitched:
    """A model compiled with patches. Call it like the model."""

    def __init__(
        self,
        model: Callable[..., Any],
        patches: Sequence[Patch],
        shared: Shared | None = None,
        dynamic: bool | None = False,
    ) -> None:
        self._layers = any(patch.kind != "kernel" for patch in patches) and recurrent.has_layers(model)
        self.backend = Backend(patches, shared, Stitched)
        self.applied, self.sources, self.modules = (
            self.backend.applied,
            self.backend.sources,
            self.backend.modules,
        )
        weakref.finalize(self, self.backend.release).atexit = False
        self._model, self._dynamic = model, dynamic
        self._compiled = self._compile(self.backend)
        # Outside `_first_call`, a frame without a graph gets no guards on hooks, and would skip a new one.
        self._unguarded = False
        self._frames = frame_counter()
        self._circumstances: _Circumstances | None = None
        # Set before a call at a new size, for which the patches' guards may make Dynamo compile again.
        self.may_compile = False
        # The launcher that can start early, and where its activations are among the call's inputs.
        self._early: tuple[Starter, list[int]] | None = None

    def _compile(self, backend: Callable[..., Any]) -> Callable[..., Any]:
        # A new one each time, since Dynamo compiles no more for code that has met its limit on recompiles.
        self._entry = entry_point(self._model, self._layers)
        self.backend.entry = self._entry.__code__
        compiled = compiled_by(backend, self._entry, self._dynamic)
        return recurrent.always_tracing_layers(compiled) if self._layers else compiled

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        return self.call(tree_leaves((args, kwargs)), args, kwargs)

    def call(self, leaves: Sequence[Any], args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
        """`leaves` are the flattened arguments, which must keep the first call's shapes."""
        # Dynamo's settings are slow to change, so that is done only for calls that are likely to compile.
        modes = torch.is_inference_mode_enabled(), torch.is_grad_enabled()
        circumstances = (RemovableHandle.next_id, unguarded_state(), modes)
        if circumstances != self._circumstances or self.may_compile:
            return self._first_call(circumstances, leaves, args, kwargs)
        lane = self.backend.shared.lane
        with lane.lock:
            lane.wait_for_compiles()
            launcher, positions = self._early or (None, ())
            if launcher and launcher is self.backend.whole:
                # An object without tensors may hold more or fewer values than it did, which moves the rest.
                found = [
                    leaves[at]
                    for at in positions
                    if at < len(leaves) and isinstance(leaves[at], torch.Tensor)
                ]
                if len(found) == len(positions):
                    launcher.start_early(found)
            frames = self._frames()
            try:
                return self._compiled(*args, **kwargs)
            except Exception:
                with backend_errors_unwrapped():
                    raise
            finally:
                self._unguarded |= frames != self._frames()
                if launcher:
                    launcher.end_early()
                    if launcher is not self.backend.whole:
                        self._learn(leaves)

    def _first_call(
        self,
        circumstances: _Circumstances,
        leaves: Sequence[Any],
        args: Sequence[Any],
        kwargs: Mapping[str, Any],
    ) -> Any:
        backend = self.backend
        with careful_turn(backend.shared.lane), recurrent.tracing_layers(self._layers):
            hooks, state, _ = self._circumstances or circumstances
            # No frame without a graph has a guard on that state.
            if (self._unguarded and hooks != circumstances[0]) or (
                state != circumstances[1] and not backend.whole
            ):
                # To Dynamo this is another backend, so it compiles anew.
                backend.release()
                self._compiled = self._compile(functools.partial(backend))
                self._unguarded = False
            with backend_errors_unwrapped():
                result = self._compiled(*args, **kwargs)
            self._learn(leaves)
            self._circumstances, self.may_compile = circumstances, False
        return result

    def _learn(self, leaves: Sequence[Any]) -> None:
        launcher, ids = self.backend.whole, list(map(id, leaves))
        ready = launcher and launcher.can_start_early and set(launcher.activation_ids) <= set(ids)
        self._early = (
            (launcher, [ids.index(key) for key in launcher.activation_ids]) if launcher and ready else None
        )


def stitch(model: Callable[..., Any], patches: Sequence[Patch]) -> Stitched:
    """For a run, whose reports name the modules that each kernel came from."""
    stitched = Stitched(model, patches)
    stitched.backend.origins = []
    return stitched


def kernelopt_backend(
    module: fx.GraphModule, inputs: Sequence[Any], options: Mapping[str, Any] | None = None, **_: Any
) -> Callable[..., Any]:
    """`torch.compile(model, backend="kernelopt", options={"bundle": path, "strict": False})`."""
    if not options or "bundle" not in options:
        raise InputError('the kernelopt backend needs a bundle: pass options={"bundle": "runs/NAME/bundle"}')
    path = Path(options["bundle"]).expanduser().resolve()
    bundle = read_bundle(path)
    problem = unverified_here(bundle, str(card_of(inputs) or "cpu"))
    # Sizes between the verified ones are known only to `kernelopt.load`, which sees the whole call.
    symbolic = any(isinstance(value, torch.SymInt) for value in inputs)
    backend = Backend([] if problem or symbolic else bundle.patches, None, Stitched)
    backend.wary = bundle.manifest.unsound_compile
    unpack(bundle)
    run = backend(module, inputs)
    if bundle.patches and backend.unmatched:
        unmatched = (
            f"a graph matches nothing in {path}: its shapes, dtypes or mode differ, or it needs gradients"
        )
        problem = OVERLAPPED if backend.overlapped else problem or unmatched
        if options.get("strict"):
            raise UncoveredCallError(problem)
        way = "stays eager" if backend.overlapped or backend.wary else "is compiled without patches"
        _warn_once(bundle.manifest.digest, f"{problem}. It {way}.")
    return run


@functools.cache
def _warn_once(bundle: str, message: str) -> None:
    warnings.warn(message, FallbackWarning, stacklevel=2)
