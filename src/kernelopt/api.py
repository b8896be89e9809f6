"""`kernelopt.optimize`: a whole run on a live model."""

import shutil
import tempfile
import weakref
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch

from kernelopt.compat.dispatcher import float32_precisions
from kernelopt.configs.files import load_env
from kernelopt.configs.layers import overridden, resolve
from kernelopt.configs.settings import Settings
from kernelopt.disk import needing_room
from kernelopt.errors import DiskFullError, InputError
from kernelopt.graph.run import run as search
from kernelopt.records.result import RunResult
from kernelopt.runtime.bundle import Bundle, read_bundle, save_bundle
from kernelopt.runtime.entries import root_of
from kernelopt.runtime.loader import load_bundle, unloaded
from kernelopt.tools.workload import stash
from kernelopt.tools.workload.recorder import record
from kernelopt.tools.workload.sources.stashed import stash_with


@dataclass
class Optimized:
    """`model` stands in for the one that was given. `result` has the figures, `folder` the files."""

    model: Any
    result: RunResult
    folder: Path
    bundle: Bundle

    @property
    def speedup(self) -> float:
        """Over default torch.compile, or for generation per token over transformers' own `generate()`."""
        return self.result.speedup

    def save(self, path: str | Path) -> Path:
        """Writes the bundle, for `kernelopt.load(model, path)`."""
        return save_bundle(path, self.bundle.patches, self.bundle.manifest)


def optimize(
    model: Any,
    example_inputs: Any = (),
    example_kwargs: Mapping[str, Any] | None = None,
    *,
    run: Callable[[Any], object] | None = None,
    config: str | Path | None = None,
    quiet: bool = False,
    **options: Any,
) -> Optimized:
    """Search for a faster, equally accurate model. The model itself is not changed.

    `example_inputs` is a tuple or list of positional inputs, a mapping of keyword inputs, or one tensor.
    In their place, `run` is a function that takes the model and uses it. It is run once, and the calls that
    it makes are optimized. The model may then be an object that holds modules, such as a pipeline.
    `options` are the keys of a config file, such as `budget="5m"` or `llm="gpt-5"`. Without `out`, the run's
    folder lasts as long as the result.
    """
    args, kwargs = _call(example_inputs, example_kwargs)
    if run is None and not isinstance(model, torch.nn.Module):
        raise InputError(
            f"optimize takes a torch.nn.Module, not a {type(model).__name__}. Wrap a function in a module. "
            "For a pipeline, pass a function that uses it: run=lambda pipe: pipe(...)."
        )
    if run is not None and (args or kwargs or not callable(run)):
        raise InputError("`run` is a function that takes the model, and stands in place of example inputs.")
    model = unloaded(model)
    if run is None and callable(example_inputs):
        raise InputError("Pass a function that uses the model by keyword: optimize(model, run=function).")
    if run is None and _lacks_forward(model):
        raise InputError(
            f"This {type(model).__name__} has no forward. Pass a function that calls its methods, such as "
            "run=lambda m: m.encode(x)."
        )
    load_env()
    settings = resolve(options, config)
    workload = record(model, run) if run else None
    with needing_room(tempfile.gettempdir()):
        scratch = Path(tempfile.mkdtemp(prefix="kernelopt-"))
    try:
        try:
            with needing_room(scratch):
                folder = scratch / "model"
                stashed = (
                    stash_with(root_of(model), workload, folder)
                    if workload
                    else stash(model, args, kwargs, folder)
                )
        except DiskFullError:
            shutil.rmtree(scratch, ignore_errors=True)
            raise
        given = {"model": stashed, "out": settings.out or str(scratch / "run"), **_ambient(settings)}
        result = search(overridden(settings, given), quiet=quiet)
    except InputError:
        # After any other error or a pause, the run is resumed from here.
        shutil.rmtree(scratch, ignore_errors=True)
        raise
    bundle = read_bundle(result.bundle or "")
    optimized = Optimized(load_bundle(model, bundle), result, bundle.path.parent, bundle)
    weakref.finalize(optimized, shutil.rmtree, scratch, ignore_errors=True)
    return optimized


def _lacks_forward(model: torch.nn.Module) -> bool:
    inherited = getattr(model.forward, "__func__", None) is torch.nn.Module.forward
    return inherited and type(model).__call__ is torch.nn.Module.__call__


def _call(inputs: Any, kwargs: Mapping[str, Any] | None) -> tuple[tuple[Any, ...], dict[str, Any]]:
    if isinstance(inputs, Mapping):
        return (), {**inputs, **(kwargs or {})}
    return tuple(inputs) if isinstance(inputs, list | tuple) else (inputs,), dict(kwargs or {})


def _ambient(settings: Settings) -> dict[str, Any]:
    """The caller's precision flags, which workers must share unless an option asks for others."""
    matmul, convolution, _ = float32_precisions()
    autocast = [
        torch.get_autocast_dtype(device) for device in ("cuda", "cpu") if torch.is_autocast_enabled(device)
    ]
    flags = {
        "matmul_tf32": matmul == "tf32" or settings.precision != "same",
        "cudnn_tf32": convolution == "tf32",
        "autocast": str(autocast[0]).removeprefix("torch.") if autocast else None,
    }
    return {key: value for key, value in flags.items() if getattr(settings, key) is None}
