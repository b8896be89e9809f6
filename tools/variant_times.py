"""Worker jobs that time one target alone: as it stands, and under each variant of a patch."""

import functools
import statistics
import traceback
from collections.abc import Callable, Sequence
from typing import Any

import torch

from kernelopt.compat.dispatcher import without_autocast
from kernelopt.compat.graphs import aten_module
from kernelopt.ir.aten import Region
from kernelopt.ir.masks import mask_inputs
from kernelopt.records.patch import Patch
from kernelopt.records.search import Target, VariantTime
from kernelopt.records.subject import Subject
from kernelopt.runtime.compile.mask_shapes import shown_keys
from kernelopt.runtime.compile.patches import GraphPatch, function_of, load_source
from kernelopt.runtime.compile.regions import reference
from kernelopt.runtime.compile.trace import entry_point
from kernelopt.runtime.layouts import distinct, empty_of
from kernelopt.tools.device import gpu_lock, timer
from kernelopt.tools.inductor.launches import blank_launch, copied, original_launch
from kernelopt.tools.workload import running

_VENDOR_OPS = ("convolution", "mm.", "attention", "lstm", "gru")
# A chain has this many calls, or fewer where their inputs would take more memory than this.
_CHAIN_CALLS, _CHAIN_BYTES = 8, 1 << 29


def time_original(subject: Subject, target: Target) -> float:
    """Microseconds of one occurrence. A region with no vendor call takes the faster of eager and Inductor."""
    with running(subject), without_autocast():
        inputs = _inputs(target, subject.device)
        if target.block:
            return timer.isolated_us(original_launch(target.block), inputs, subject.device)
        assert target.region
        eager = reference(target.region)
        calls = (
            [eager]
            if _has_vendor_op(target.region) and not target.region.writes
            else [eager, _compiled(eager, inputs)]
        )
        return min(timer.isolated_us(call, inputs, subject.device) for call in calls)


def time_variants(subject: Subject, target: Target, patches: list[Patch]) -> list[VariantTime]:
    with running(subject), without_autocast():
        cases = under_masks(target, _inputs(target, subject.device))
        return [_time_variant(patch, cases, subject.device) for patch in patches]


def under_masks(target: Target, inputs: list[Any]) -> list[tuple[list[Any], int]]:
    """The inputs under each mask that the model gave the target, with how often it did."""
    places = [at for at, _ in mask_inputs(target.region)] if target.region else []
    if len(places) != 1:
        return [(inputs, 1)]
    cases, blank = [], inputs[places[0]]
    for shape, count in target.masks:
        mask = blank.new_empty_strided(blank.shape, blank.stride())
        shown, stored = shown_keys(shape, blank.device), distinct(mask)
        if shown.numel() == stored.numel():
            shown = shown.view(stored.shape)
            if mask.is_floating_point():
                stored.copy_(distinct(blank) * (not shape.plain)).masked_fill_(~shown, -torch.inf)
            else:
                stored.copy_(shown)[..., 1::2] *= shape.plain
            cases.append(([mask if each is blank else each for each in inputs], count))
    return cases or [(inputs, 1)]


def _time_variant(patch: Patch, cases: list[tuple[list[Any], int]], device: str) -> VariantTime:
    inputs = cases[0][0]
    named = functools.partial(VariantTime, patch=patch.id, label=patch.label or patch.description)
    try:
        if patch.kind == "kernel":
            return named(
                time_us=timer.isolated_us(function_of(load_source(patch.source), "launch"), inputs, device)
            )
        loaded = GraphPatch(patch)
        ready = [list(loaded.arguments(*given)) for given, _ in cases]
        forward = loaded.forward if loaded.opaque else _compiled(loaded.forward, ready[0])
        time = _chained_us if "pdl" in (patch.config or {}) else timer.isolated_us
        times = [time(forward, given, device) for given in ready]
        return named(time_us=statistics.fmean(times, [count for _, count in cases]))
    except Exception as error:
        if device == "cuda":
            # Raises again when the context is poisoned, which ends the job: no later variant could run.
            torch.cuda.synchronize()
        if gpu_lock.is_full(error):
            raise
        frames = traceback.extract_tb(error.__traceback__)
        own = [f"line {frame.lineno}: " for frame in frames if frame.filename.startswith("kernelopt_patch_")]
        return named(error="".join([*own[-1:], *traceback.format_exception_only(error)]).strip()[-2000:])


def _chained_us(fn: Callable[..., object], args: Sequence[Any], device: str) -> float:
    """One of several calls in a row, since a dependent launch gains only behind another.

    Each has its own inputs, as a layer has, or all but the first would find them in the L2 cache.
    """
    count = max(2, min(_CHAIN_CALLS, _CHAIN_BYTES // sum(each.nbytes for each in args)))
    layers = [args, *(copied(args) for _ in range(count - 1))]
    return timer.isolated_us(lambda: [fn(*each) for each in layers], [], device) / count


def _compiled(function: Callable[..., Any], inputs: list[Any]) -> Callable[..., Any]:
    return torch.compile(entry_point(aten_module(function, inputs)), dynamic=False)


def _has_vendor_op(region: Region) -> bool:
    return any(word in node.op for node in region.nodes for word in _VENDOR_OPS)


def _inputs(target: Target, device: str) -> list[Any]:
    values = (
        blank_launch(target.block, device)
        if target.block
        else [empty_of(spec) for spec in target.region.specs]
        if target.region
        else []
    )
    for value in values:
        if isinstance(value, torch.Tensor):
            _fill(value)
    return values


def _fill(tensor: torch.Tensor) -> None:
    """Values that are valid for any argument: index 0, a mask that keeps all, vectors fit to be variances."""
    memory = tensor.new_empty(0).set_(tensor.untyped_storage())
    if not memory.is_floating_point():
        memory.fill_(memory.dtype == torch.bool)
    elif tensor.dim() < 2:
        memory.uniform_(0.5, 1.5)
    else:
        memory.normal_()
