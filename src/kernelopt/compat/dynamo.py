"""Dynamo's settings, counters and callbacks.

Dynamo and Inductor take seconds to import, so each function imports what it needs.
"""

import contextlib
import copy
import functools
import importlib
import sys
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import torch
from torch.fx import GraphModule


@functools.cache
def _registered_backend() -> Callable[..., Any]:
    from torch._dynamo import register_backend

    def kernelopt_given(module: GraphModule, inputs: Sequence[Any], options: Mapping[str, Any]) -> Any:
        return options["backend"](module, inputs)

    # The tag keeps it out of `torch.compiler.list_backends()`.
    register_backend(kernelopt_given, tags=("debug",))  # type: ignore[arg-type]
    return kernelopt_given


def compiled_by(backend: Callable[..., Any], function: Callable[..., Any], dynamic: bool | None) -> Any:
    """`torch.compile`, through a registered backend.

    For any other, Dynamo keeps weak references to the weights, which `swap_tensors` refuses.
    """
    options: Any = {"backend": backend}
    return torch.compile(function, backend=_registered_backend(), options=options, dynamic=dynamic)


def dynamo_settings(**settings: Any) -> contextlib.AbstractContextManager[Any]:
    from torch._dynamo import config

    return config.patch(settings)


def careful_compiles() -> contextlib.AbstractContextManager[Any]:
    """Dynamo guards on modules' hooks, and doesn't turn to eager in silence.

    After a graph break it counts every backend's code against the model's own functions. Its mark for the
    profiler would cost every call as much as two launches do.
    """
    return dynamo_settings(
        recompile_limit=1024,
        accumulated_recompile_limit=16384,
        skip_nnmodule_hook_guards=False,
        record_runtime_overhead=False,
    )


def frame_counter() -> Callable[[], int]:
    """A quick way to read how many frames Dynamo has tried to compile here, with or without a graph."""
    from torch._dynamo.utils import counters

    return lambda: counters["frames"]["total"]


def around_compiles(start: Callable[[Any], None], end: Callable[[Any], None]) -> None:
    """Has Dynamo call these, in the compiling thread. A reset forgets them, and asking again is cheap."""
    from torch._dynamo import callback_handler

    if start not in callback_handler.start_callbacks:
        callback_handler.register_start_callback(start)
        callback_handler.register_end_callback(end)


def allow_compiles_in_threads() -> None:
    """Without a GPU, a process's first compile makes a stand-in for CUDA that belongs to its thread.

    Once that thread has ended, torch 2.11 crashes at the next compile. This makes it in the caller's.
    """
    if threading.current_thread() is threading.main_thread() and not torch.cuda.device_count():
        torch._C._ensureCUDADeviceGuardSet()


def compile_lock() -> Any:
    """Dynamo holds this while it traces. There is one for the process."""
    return importlib.import_module("torch._dynamo.convert_frame").compile_lock


def mark_dynamic(tensor: torch.Tensor, dimension: int) -> None:
    from torch._dynamo import maybe_mark_dynamic

    maybe_mark_dynamic(tensor, dimension)


@contextlib.contextmanager
def marked_dynamic(sizes: Sequence[tuple[torch.Tensor, int]]) -> Iterator[None]:
    """For a caller's tensors. A mark is an attribute, which any other compiled model would obey too."""

    def marks(tensor: torch.Tensor) -> list[str]:
        return [name for name in vars(tensor) if "dynamo" in name and "static" not in name]

    own = [{name: copy.copy(vars(tensor)[name]) for name in marks(tensor)} for tensor, _ in sizes]
    for tensor, dimension in sizes:
        mark_dynamic(tensor, dimension)
    try:
        yield
    finally:
        for (tensor, _), before in zip(sizes, own, strict=True):
            for name in marks(tensor):
                delattr(tensor, name)
            vars(tensor).update(before)


def guarded_truth(condition: Any) -> bool:
    """Dynamo guards on the answer. A condition on a size that depends on values counts as false."""
    from torch.fx.experimental.symbolic_shapes import guard_or_false

    return guard_or_false(condition)


def reset_dynamo() -> None:
    """Forget every compiled function, and the modules that Inductor loaded for them."""
    from torch._dynamo import reset
    from torch._inductor.codecache import PyCodeCache

    reset()
    PyCodeCache.cache_clear()


@contextlib.contextmanager
def backend_errors_unwrapped() -> Iterator[None]:
    """Raise what a backend raised, not Dynamo's wrapper around it."""
    from torch._dynamo.exc import BackendCompilerFailed

    try:
        yield
    except BackendCompilerFailed as error:
        raise error.inner_exception from None


@functools.cache
def read_globals_where_they_are() -> None:
    """Makes Dynamo read a function's own globals where their `__name__` names another module, or none.

    That is so after IPython's `%run`, under cProfile, and for a file loaded by its path. torch 2.11 then
    fails, or silently takes the other module's tensor of the same name.
    """
    from torch._dynamo import symbolic_convert

    if hasattr(symbolic_convert, "_registered_module_for_globals"):
        return
    translator: Any = symbolic_convert.InliningInstructionTranslator
    original = translator.get_globals_source_and_value

    def lookup(self: Any, key: str) -> Any:
        scope = self.f_globals
        name = scope.get("__name__")
        if name is None or getattr(sys.modules.get(name), "__dict__", None) is scope:
            return original(self, key)
        # Dynamo knows that a named tuple's globals belong to no module.
        scope["__name__"] = "namedtuple_"
        try:
            return original(self, key)
        finally:
            scope["__name__"] = name

    translator.get_globals_source_and_value = lookup


def traced_instead(function: Any) -> Any:
    """The plain function that Dynamo traces in place of a TorchScript function, or None."""
    return getattr(function, "_torchdynamo_inline", None)


def disabled_parts(function: Any) -> tuple[Any, bool] | None:
    """The arguments of the `torch.compiler.disable` that made this function, if one did."""
    marks = vars(function)
    # A decorator above torch's copies these marks, with the id of the function that they came from.
    if marks.get("_torchdynamo_wrapper_id") != id(function) or "_torchdynamo_disable_recursive" not in marks:
        return None
    return marks["_torchdynamo_orig_callable"], marks["_torchdynamo_disable_recursive"]
