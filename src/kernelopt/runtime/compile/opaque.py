"""Graph patches as custom ops, which Inductor calls without looking inside."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import torch

from kernelopt.compat.dispatcher import OpOverload
from kernelopt.compat.inductor import call_as_is
from kernelopt.errors import PatchError
from kernelopt.records.sources import imports_triton, resizes
from kernelopt.runtime.compile.patches import GraphPatch
from kernelopt.runtime.compile.regions import reference
from kernelopt.runtime.launch.tape import Run, Taped, can_be_taped
from kernelopt.runtime.layouts import empty_of
from kernelopt.runtime.results import listed, need_copies, op_schema, patch_inputs, returned

_library = torch.library.Library("kernelopt", "FRAGMENT")
# An op can be defined only once in a process; it runs the latest load of its patch.
_loaded: dict[str, GraphPatch] = {}
_runs: dict[str, Run] = {}
# Those of all results in a row, where only the graph knows them.
_SIZES = ", *, SymInt[]? sizes=None"


def custom_op(patch: GraphPatch) -> Callable[..., Any]:
    """The op's name holds the patch's digest, so Inductor's caches tell patched graphs apart."""
    name = f"patch_{patch.patch.id}{'_symbolic' if patch.symbolic else ''}"
    if name not in _loaded:
        written = patch.written
        _library.define(name + op_schema(len(patch.outputs), written, _SIZES * patch.symbolic))
        _library.impl(name, _implementation(name, written), "CompositeExplicitAutograd")
        torch.library.register_fake(
            f"kernelopt::{name}",
            lambda *given, sizes=None: _fake(_loaded[name], patch_inputs(written, *given), sizes),
            lib=_library,
        )
        call_as_is(getattr(torch.ops.kernelopt, name).default)
    _loaded[name], _runs[name] = patch, runner(patch)
    op: Callable[..., Any] = getattr(torch.ops.kernelopt, name).default
    return op


def runner_of(op: object) -> Callable[..., Any] | None:
    """What one of these ops runs. None for any other."""
    if not (isinstance(op, OpOverload) and op.namespace == "kernelopt"):
        return None
    name = op.overloadpacket.__name__
    return _implementation(name, _loaded[name].written) if name in _loaded else None


def _implementation(name: str, written: Sequence[int]) -> Callable[..., Any]:
    def run(inputs: Sequence[torch.Tensor], *state: torch.Tensor, sizes: list[int] | None = None) -> Any:
        results = _runs[name](patch_inputs(written, inputs, *state) if state else inputs)
        if sizes and sizes != (got := [size for result in listed(results) for size in result.shape]):
            raise PatchError(f"forward returned the sizes {got}, and the region returns {sizes}")
        return results

    return run


def runner(patch: GraphPatch) -> Run:
    run, source = functools.partial(_run, patch), patch.patch.source
    launches = patch.region.output.device == "cuda" and imports_triton(source) and torch.cuda.is_available()
    return Taped(run, waits=patch.symbolic) if launches and can_be_taped(source) else run


def _run(patch: GraphPatch, inputs: Sequence[torch.Tensor]) -> Any:
    count = len(patch.activations)
    arranged = patch.arrange(*inputs[:count])
    results = listed(patch.forward(*arranged, *inputs[count:]))
    for at in patch.written:
        # A write to a copy in another layout must not be lost.
        if arranged[at] is not inputs[at]:
            inputs[at].copy_(arranged[at])
    for at, shared in enumerate(need_copies(results, inputs)):
        if shared:
            results[at] = patch.laid_out(results[at].clone(), at)
    return returned(results)


def _fake(patch: GraphPatch, inputs: list[torch.Tensor], sizes: list[Any] | None) -> Any:
    kind = patch.region.output.device
    device = inputs[0].device if inputs and inputs[0].device.type == kind else kind
    shapes: list[Any] = [spec.shape for spec in patch.outputs]
    if sizes is not None:
        rest = iter(sizes)
        shapes = [[next(rest) for _ in shape] for shape in shapes]
    elif patch.symbolic and resizes(patch.patch.source):
        shapes = patch.module.result_shapes(*inputs[: len(patch.region.inputs)])
    elif patch.symbolic:
        count = len(patch.activations)
        weights = [empty_of(spec, device) for spec in patch.region.specs[count:]]
        given = [each.clone() if at in patch.written else each for at, each in enumerate(inputs[:count])]
        shapes = [result.shape for result in listed(reference(patch.region)(*given, *weights))]
    blanks = [
        torch.empty(shape, dtype=getattr(torch, spec.dtype), device=device)
        for shape, spec in zip(shapes, patch.outputs, strict=True)
    ]
    return returned([patch.laid_out(blank, at) for at, blank in enumerate(blanks)])
