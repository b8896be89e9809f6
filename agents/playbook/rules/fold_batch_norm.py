"""Batch norm folded into the convolution before it, with weights laid out once. The vendor's kernel stays."""

from collections.abc import Iterator

from kernelopt.agents.playbook.compose import compose
from kernelopt.agents.playbook.layers import Layer, find_layers, functions
from kernelopt.agents.playbook.proposal import graph_patch, spec_of
from kernelopt.records.aten import GraphIndex
from kernelopt.records.patch import Patch
from kernelopt.records.roles import Brief

FAMILY = "fold-batch-norm"
APPROACH = "Fold batch norm into each convolution's weights, and lay them out channels last once"


def propose(index: GraphIndex, brief: Brief) -> Iterator[Patch]:
    layers = list(find_layers(index))
    for layer in layers:
        # Alone, a convolution pays for two changes of layout that a chain of them shares.
        channels_last = len(layers) > 1 and len(layer.taps) > 1
        if not layer.transposed and (layer.norm or channels_last):
            yield _patch(index, layer, channels_last)


def _patch(index: GraphIndex, layer: Layer, channels_last: bool) -> Patch:
    cut = index.cut(layer.names)
    weight, bias = cut.names[layer.weight.name], layer.bias and cut.names[layer.bias.name]
    if layer.norm:
        terms = layer.terms(cut)
        weight, bias = (
            f"scaled({weight}, {terms})",
            f"{terms}[1].to(torch.{spec_of(layer.x).dtype}, copy=True)",
        )
    settings = f"{layer.spacing()}, {layer.groups}"
    layout = "channels_last" if channels_last else "recorded"
    call = f"torch.conv{len(layer.taps)}d(x0, weight, {'bias' if bias else None}, {settings})"
    prepared = {"weight": f"channel_innermost({weight})" if channels_last else weight, "bias": bias}
    tail = f"import torch\nLAYOUT = {layout!r}\nOUTPUT_LAYOUT = {layout!r}\n"
    done = [*["batch norm folded in"] * bool(layer.norm), *["channels last"] * channels_last]
    source = compose("folding", tail=tail + functions(cut, prepared, (), f"return {call}"))
    description = f"{layer.label.removesuffix(', batch norm')}: {', '.join(done)}"
    return graph_patch(cut, source, FAMILY, description, any_size=True)
