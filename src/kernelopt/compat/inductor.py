"""Compiling with Inductor, and its caches.

Dynamo and Inductor take seconds to import, so each function imports what it needs.
"""

import contextlib
import functools
import importlib
import importlib.util
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from types import ModuleType
from typing import Any

import torch
from torch.fx import GraphModule

from kernelopt.compat.dispatcher import OpOverload
from kernelopt.compat.graphs import own_tensors

# Called with Inductor's output code and the live module that runs it, before its first call.
OnCompiled = Callable[[str, ModuleType], None]


def inductor_compile(
    module: GraphModule,
    inputs: Sequence[Any],
    on_compiled: OnCompiled,
    options: Mapping[str, Any],
    weights: Sequence[int] | None = None,
    autograd_cache: bool = False,
) -> Callable[..., Any]:
    """Compile with Inductor. `weights` lists the fixed inputs of a graph that lost Dynamo's marks.

    A hit in the autograd cache skips both those and `on_compiled`.
    """
    from torch._functorch import config
    from torch._inductor.codecache import PyCodeCache
    from torch._inductor.compile_fx import compile_fx, compile_fx_inner

    own = own_tensors(module)

    def inner(graph: GraphModule, example_inputs: Sequence[Any], **keywords: Any) -> Any:
        if weights is not None:
            keywords["static_input_idxs"] = [*range(own), *(own + at for at in weights)]
        compiled: Any = compile_fx_inner(graph, example_inputs, **keywords)
        # A graph without operations is returned as it is, and has no source.
        if getattr(compiled, "source_code", None):
            live = next(
                loaded for loaded in reversed(PyCodeCache.modules) if loaded.key == compiled.cache_key
            )
            on_compiled(compiled.source_code, live)
        return compiled

    local = autograd_cache and config.enable_autograd_cache
    with config.patch(enable_autograd_cache=local, enable_remote_autograd_cache=False):
        result: Any = compile_fx(module, inputs, inner_compile=inner, config_patches=dict(options))
    return result


def inductor_modules() -> list[ModuleType]:
    """What Inductor has loaded, oldest first: its output for each graph, and each Triton kernel."""
    from torch._inductor.codecache import PyCodeCache

    return PyCodeCache.modules


def inductor_kernel(symbol: str, source: str) -> Any:
    """One of Inductor's Triton kernels, built from its source as Inductor's own output builds it."""
    from torch._inductor.async_compile import AsyncCompile

    # In its own file, a kernel that the model brought along lacks the number that its symbol has.
    name = symbol if f"def {symbol}(" in source else symbol.rpartition("_")[0]
    kernel = AsyncCompile().triton(name, source, device_str="cuda")
    return kernel.result() if hasattr(kernel, "result") else kernel


def call_as_is(op: OpOverload) -> None:
    """Tell Inductor to call a patch's op, with exactly the traced strides.

    It would do so unasked, but first prints the op's inputs with all their ancestors for a log line, which
    takes hours in a residual network. A tag for the op's layout would take the place of `laid_out`.
    """
    from torch._inductor.ir import TensorBox
    from torch._inductor.lowering import constrain_to_fake_tensor, make_fallback

    names = [argument.name for argument in op._schema.arguments]

    def by_name(args: Sequence[Any], kwargs: Mapping[str, Any]) -> dict[str, Any]:
        return {**dict(zip(names, args, strict=False)), **kwargs}

    def laid_out(node: Any, *args: Any, **kwargs: Any) -> Any:
        given = by_name(args, kwargs)
        # Inductor would compute a pointwise input anew for each reader, such as a mask for each layer.
        for each, source in zip(given["inputs"], by_name(node.args, node.kwargs)["inputs"], strict=True):
            if isinstance(each, TensorBox) and len(source.users) > 1:
                each.realize()
        if traced := node.meta.get("eager_input_vals"):
            given = constrain_to_fake_tensor(given, by_name(*traced))
        return tuple(given[name] for name in names[: len(args)]), {name: given[name] for name in kwargs}

    make_fallback(op, layout_constraint=laid_out, warn=False)


def inductor_settings(**settings: Any) -> contextlib.AbstractContextManager[Any]:
    from torch._inductor import config

    return config.patch(settings)


def mode_options(mode: str) -> dict[str, Any]:
    from torch._inductor import list_mode_options

    return dict(list_mode_options(mode))


def cache_folder_for(module: GraphModule) -> Path | None:
    """Inductor's, if its caches are on and AOTAutograd would take this graph's text for all that it does."""
    from torch._functorch import config
    from torch._functorch._aot_autograd.autograd_cache import BypassAOTAutogradCache, check_cacheable
    from torch._inductor import config as inductor

    try:
        check_cacheable(module)
    # The check itself fails on a method such as `Tensor.set_`.
    except (BypassAOTAutogradCache, AttributeError):
        return None
    return cache_folder() if config.enable_autograd_cache and not inductor.force_disable_caches else None


def cache_folder() -> Path:
    from torch._inductor.runtime.runtime_utils import cache_dir

    return Path(cache_dir())


def own_cache_artifacts() -> contextlib.AbstractContextManager[None]:
    """Inside, `torch.compiler.save_cache_artifacts` leaves out what the process compiled before."""
    from torch.compiler._cache import CacheArtifactManager

    return CacheArtifactManager.with_fresh_cache()


def cache_tags() -> list[Any]:
    """What users change to make torch's caches miss, as after editing a function that they marked."""
    from torch._inductor import config

    return [torch.compiler.config.cache_key_tag, sorted(config.unsafe_marked_cacheable_functions.items())]


def cacheable(functions: Iterable[Callable[..., Any]], key: str) -> dict[str, Any]:
    """Inductor's options that let the autograd cache take a graph which calls these, under this key."""
    from torch._inductor import config

    marks = {f"{function.__module__}.{function.__name__}": key for function in functions}
    return {"unsafe_marked_cacheable_functions": config.unsafe_marked_cacheable_functions | marks}


def triton_cache_folder(card: int) -> str:
    """Where Inductor moves Triton's cache at its first kernel, unless the user has named a folder."""
    from torch._inductor.runtime.runtime_utils import triton_cache_dir

    return triton_cache_dir(card)


def compile_threads() -> int:
    """As many as Inductor may use."""
    from torch._inductor.async_compile import get_compile_threads

    return get_compile_threads()


def import_compiler() -> None:
    """Pay now for the compiler's imports, and for hashing its sources and Triton's. It touches no GPU."""
    for name in ("torch._dynamo", "torch._inductor.compile_fx", "torch._inductor.lowering"):
        importlib.import_module(name)
    importlib.import_module("torch._inductor.codecache").torch_key()
    if importlib.util.find_spec("triton"):
        importlib.import_module("torch._inductor.runtime.triton_compat").triton_key()


def skip_vector_checks(remembered: Callable[[str, Callable[[], bool]], bool]) -> None:
    """Route Inductor's trial builds of CPU vector code through `remembered(what is tried, the trial)`."""
    from torch._inductor.cpu_vec_isa import VecISA, _get_isa_dry_compile_fingerprint

    check: Callable[..., bool] = VecISA.check_build

    @functools.wraps(check)
    def check_build(isa: Any, code: str, *more: Any) -> bool:
        toolchain = _get_isa_dry_compile_fingerprint(isa.build_arch_flags())
        return remembered(repr((toolchain, code, more)), lambda: check(isa, code, *more))

    VecISA.check_build = check_build  # type: ignore[method-assign, assignment]
