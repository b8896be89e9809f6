"""Eager mode and torch.compile's own modes, each set up as its users would get it."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import torch

from kernelopt.errors import InputError
from kernelopt.records.subject import Subject
from kernelopt.runtime.torch_internals import dynamo_settings, inductor_settings, mode_options
from kernelopt.tools import timing
from kernelopt.tools.subject import build, running
from kernelopt.tools.worker import may_get_more_memory

EAGER, DEFAULT, FREEZING = "eager", "default", "+freezing"
_PLAIN_MODES = (DEFAULT, "reduce-overhead", "max-autotune")
MODES = tuple(mode + suffix for mode in _PLAIN_MODES for suffix in ("", FREEZING))
# Dynamo counts every backend of one `forward` against one limit, and past it runs eager in silence.
RECOMPILE_LIMIT = 256


def modes_for(device: str | torch.device, max_autotune: bool, weights: bool = True) -> list[str]:
    """Those that differ. Without CUDA graphs reduce-overhead is the default, and freezing needs weights."""
    on_gpu = torch.device(device).type == "cuda"
    return [
        mode
        for mode in MODES
        if (on_gpu or not mode.startswith("reduce-overhead"))
        and (weights or not mode.endswith(FREEZING))
        and (max_autotune or not mode.startswith("max-autotune"))
    ]


def builds_on(mode: str) -> str | None:
    """The mode that compiles and tunes the same kernels, which this one then finds in the caches."""
    return mode.replace("reduce-overhead", DEFAULT) if mode.startswith("reduce-overhead") else None


def timeout_for(mode: str, usual_s: float) -> float:
    """`usual_s` is for a job on the whole model. Autotuning a network compiles thousands of templates."""
    return usual_s * (12 if "autotune" in mode else 1)


class _Compiled:
    """Adds nothing to a call after the first, but for the mark that CUDA graph trees ask for."""

    def __init__(self, model: Callable[..., Any], mode: str) -> None:
        self._freezing = mode.endswith(FREEZING)
        options = mode_options(mode.removesuffix(FREEZING))
        self._replays = bool(options.get("triton.cudagraphs"))
        # As an option too, or Dynamo would take the frozen and the plain backend for one.
        options |= {"freezing": True} if self._freezing else {}
        self._compiled = torch.compile(model, options=options or None, dynamic=False)
        self._first = True

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        if self._replays:
            torch.compiler.cudagraph_mark_step_begin()
        if not self._first:
            return self._compiled(*args, **kwargs)
        limits = dynamo_settings(
            recompile_limit=RECOMPILE_LIMIT, accumulated_recompile_limit=4 * RECOMPILE_LIMIT
        )
        # Dynamo itself reads `freezing`, before any backend's options apply.
        with limits, inductor_settings(freezing=self._freezing):
            result = self._compiled(*args, **kwargs)
        self._first = False
        return result


def baseline(model: Callable[..., Any], mode: str) -> Callable[..., Any]:
    """The model in one mode, for inputs of one shape. It compiles at its first call.

    The CUDA graph modes return buffers that their next call overwrites.
    """
    if mode == EAGER:
        return model
    if mode not in MODES:
        raise InputError(f"Unknown baseline {mode!r}. Choose from {', '.join((EAGER, *MODES))}.")
    return _Compiled(model, mode)


@contextmanager
def with_room() -> Iterator[None]:
    """Refused memory, cuDNN and Inductor take a slower kernel in silence. Other jobs must not cause that."""

    def refusals() -> int:
        return int(torch.cuda.memory_stats().get("num_ooms", 0))

    before = refusals()
    yield
    if refusals() > before and may_get_more_memory():
        raise torch.OutOfMemoryError("CUDA out of memory while a baseline chose its kernels")


def time_baseline(subject: Subject, mode: str) -> float:
    """A job: the latency of one mode in milliseconds. It leaves the mode in the compile caches."""
    with running(subject), with_room():
        built = build(subject)
        call = baseline(built.model, mode)
        return timing.latency_ms(lambda: call(*built.args, **built.kwargs), subject.device)
