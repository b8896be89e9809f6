"""Notes which keys the masks of a traced call leave, since attention's time depends on that."""

import functools
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import torch
from torch import fx

from kernelopt.errors import PatchError
from kernelopt.ir.aten import GETITEM, AtenGraph, GraphIndex, MaskShape
from kernelopt.ir.masks import HIDES, is_given, masks_in, sources_of
from kernelopt.ir.ops import vendor_kind
from kernelopt.runtime.compile.regions import reference
from kernelopt.runtime.layouts import distinct

# A mask with more has no structure worth noting.
_MOST_RUNS = 2048


def mask_shapes(module: fx.GraphModule, graph: AtenGraph, inputs: Sequence[Any]) -> dict[str, MaskShape]:
    """By the name of the bias. A mask that takes a matmul or an effect to compute is left out."""
    index, shapes = GraphIndex(graph), {}
    values = dict(zip((node.name for node in module.graph.find_nodes(op="placeholder")), inputs, strict=True))
    for node in module.graph.find_nodes(op="get_attr"):
        values[node.name] = functools.reduce(getattr, str(node.target).split("."), module)
    for bias in {node.name: node for node, filled in masks_in(index.nodes) if not filled}.values():
        if not (bias.value and bias.value.numel and bias.value.shape and "float" in bias.value.dtype):
            continue
        sources = sources_of(index, bias)
        steps = [each for each in sources if not is_given(each)]
        if any(vendor_kind(each.op) or each.name in graph.effects or not _is_aten(each.op) for each in steps):
            continue
        # Without its shape a mask is timed as one that hides nothing, which costs only speed.
        with suppress(PatchError, ValueError, torch.OutOfMemoryError):
            cut = index.cut(each.name for each in steps) if steps else None
            mask = reference(cut.region)(*map(values.__getitem__, cut.inputs)) if cut else values[bias.name]
            if not mask.is_meta and (shape := shape_of(mask)):
                shapes[bias.name] = shape
    return shapes


def _is_aten(op: str) -> bool:
    return op.startswith("aten.") or op == GETITEM


def shape_of(bias: torch.Tensor) -> MaskShape | None:
    queries, keys = torch.atleast_2d(bias).shape[-2:]
    bias = torch.atleast_2d(distinct(bias))
    bias = bias.expand(*bias.shape[:-1], keys)
    shown = (~(bias <= HIDES)).byte()
    some = shown.amax(-1)
    first, end = shown.argmax(-1), (keys - shown.flip(-1).argmax(-1)) * some
    plain = torch.equal(bias == 0, _between(first[..., None], end[..., None], keys))
    spans = torch.stack([first, end], -1).flatten(0, -2).cpu()
    steps, counts = spans.diff(dim=0, prepend=spans[:1] * 0).unique_consecutive(return_counts=True, dim=0)
    if len(counts) > _MOST_RUNS:
        return None
    row = torch.arange(queries, device=bias.device)
    before, after = int((row - first).max()), int((end - 1 - row).max())
    banded = (first == (row - before).clamp(min=0)) & (end == (row + after + 1).clamp(max=keys)) & (some > 0)
    # One row or one column may stand for many, and is then a band only if it hides nothing.
    banded &= before >= 0 and (min(queries, keys) > 1 or bool(shown.all()))
    band = before if before < queries - 1 else None, after if after < keys - 1 else None
    return MaskShape(
        shape=bias.shape,
        runs=torch.column_stack([counts, steps]).tolist(),
        share=float((end - first).float().mean()) / keys,
        plain=plain,
        band=band if plain and banded.all() else None,
    )


def shown_keys(mask: MaskShape, device: torch.device) -> torch.Tensor:
    """The truth values of a mask with these spans."""
    runs = torch.tensor(mask.runs)
    spans = runs[:, 1:].repeat_interleave(runs[:, 0], 0).cumsum(0).to(device)
    return _between(spans[:, :1], spans[:, 1:], mask.shape[-1]).view(mask.shape)


def _between(first: torch.Tensor, end: torch.Tensor, keys: int) -> torch.Tensor:
    key = torch.arange(keys, device=first.device)
    return (first <= key) & (key < end)
