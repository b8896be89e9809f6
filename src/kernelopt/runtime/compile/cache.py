"""Compiling through AOTAutograd's cache, which spares a second trace of the model at every start."""

import functools
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from types import ModuleType
from typing import Any

import torch
from torch import fx

from kernelopt import compat
from kernelopt.compat.dispatcher import attention_priorities, float32_precisions
from kernelopt.compat.inductor import OnCompiled, cacheable, inductor_compile, inductor_modules
from kernelopt.records import sources
from kernelopt.records.base import digest
from kernelopt.runtime.compile.rewrite import patched, summarized
from kernelopt.runtime.layouts import strided


@functools.cache
def _own_code() -> str:
    """What turns a patch's source into a graph."""
    folders = Path(__file__).parents[1], Path(compat.__file__).parent
    files = [*sorted(file for folder in folders for file in folder.rglob("*.py")), Path(sources.__file__)]
    return digest(*(file.read_text(encoding="utf-8") for file in files))


def circumstances() -> str:
    """What a trace may depend on, and torch's own key leaves out."""
    # The dtype counts while autocast is off too, since the model may turn it on.
    autocast = [
        [torch.is_autocast_enabled(device), str(torch.get_autocast_dtype(device))]
        for device in ("cpu", "cuda")
    ]
    cuda = torch.backends.cuda
    attention = [cuda.flash_sdp_enabled(), cuda.mem_efficient_sdp_enabled(), cuda.cudnn_sdp_enabled()]
    attention += [cuda.math_sdp_enabled(), cuda.fp16_bf16_reduction_math_sdp_allowed()]
    libraries = [torch.backends.cudnn.enabled, torch.backends.mkldnn.enabled]
    libraries += [torch.are_deterministic_algorithms_enabled(), attention_priorities()]
    precisions = [*float32_precisions(), str(torch.get_default_dtype())]
    return digest(_own_code(), autocast, attention, libraries, precisions)


def cached_compile(
    module: fx.GraphModule,
    inputs: Sequence[Any],
    on_compiled: OnCompiled,
    options: Mapping[str, Any],
    weights: Sequence[int] | None = None,
) -> Callable[..., Any]:
    """As `inductor_compile`. Only a rewritten graph has `weights`."""
    # Attributes enter the autograd cache's key and not Inductor's. So a plain torch.compile never finds this
    # entry, and an unchanged graph still shares its kernels with one.
    key = circumstances()
    vars(module)["_kernelopt"] = key
    if weights is not None:
        options = {**options, **cacheable([patched, summarized, strided], digest(key, list(weights)))}
    missed = False

    def on_miss(source: str, live: ModuleType) -> None:
        nonlocal missed
        missed = True
        on_compiled(source, live)

    known = len(inductor_modules())
    compiled = inductor_compile(module, inputs, on_miss, options, weights, autograd_cache=True)
    for live in () if missed else inductor_modules()[known:]:
        if live.__file__ and hasattr(live, "call"):
            on_compiled(Path(live.__file__).read_text(encoding="utf-8"), live)
    return compiled
