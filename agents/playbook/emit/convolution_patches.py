"""One patch for each convolution kernel, with its configurations. The rules choose among them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from kernelopt.agents.playbook.emit.epilogue import Epilogue
from kernelopt.agents.playbook.emit.offer import Offer, Offers
from kernelopt.agents.playbook.emit.proposal import as_tuple, configs_source, spec_of
from kernelopt.agents.playbook.match.convolution_tail import Aftermath
from kernelopt.agents.playbook.match.layers import Layer
from kernelopt.agents.playbook.match.match import Match
from kernelopt.agents.playbook.match.terms import reduced_axes
from kernelopt.ir.ops import name_of
from kernelopt.records.guard import ANY_SIZE, FIXED
from kernelopt.tools.kernels.conv.blocks import Axis

Config = dict[str, Any]


@dataclass(frozen=True)
class Site:
    """A layer with all that is fused into it, and the layouts that its patches share."""

    match: Match
    given: str
    result: str

    @property
    def layer(self) -> Layer:
        return self.match.layer

    @property
    def shortcut(self) -> Layer | None:
        """A 1x1 convolution whose result is added to the layer's, before the epilogue."""
        return self.match.captures.get("shortcut")

    @cached_property
    def after(self) -> Aftermath:
        return Aftermath.of(self.match)

    @property
    def epilogue(self) -> Epilogue:
        return self.after.epilogues[0]

    @property
    def x(self) -> str:
        return self.match.cut.names[self.layer.x.name]

    @property
    def weight(self) -> str:
        return self.match.cut.names[self.layer.weight.name]

    @property
    def fused(self) -> str:
        """The keyword arguments that give a kernel its epilogue."""
        return f"epilogue=epilogue, operands={self.epilogue.arguments(self.match)}"

    def offer(
        self, kernel: str, how: str, forward: str, prepared: Mapping[str, str | None], head: Sequence[str],
        configs: Sequence[Config] = (),
    ) -> Offer:  # fmt: skip
        description = f"{', '.join([self.layer.label, *self.after.words])}: {how}"
        lines = "\n".join([self.epilogue.layouts(self.match, self.given, self.result), *head])
        keeps = [self.layer.node] if kernel in ("vendor_epilogue", "affine") else []
        guard = FIXED if self.after.pools_axis or self.epilogue.is_sized else ANY_SIZE
        return Offer(description, forward, [kernel, "affine"], lines, configs, prepared, guard, keeps)


def _finer(site: Site, configs: list[Config]) -> list[str]:
    """Twice the operands take twice the shared memory, so the steps are shorter and fewer at once."""
    finer = [each | {"depth": min(each["depth"], 32), "stages": 3, "paired": True} for each in configs]
    return [configs_source(finer, "FINER")] if spec_of(site.layer.x).dtype == "float32" else []


def gathered(site: Site, configs: list[Config], in_place: bool) -> Offer:
    """The implicit GEMM. `in_place` reads the model's own weights, and keeps no second copy of them."""
    layer, match, options = site.layer, site.match, ""
    terms = layer.terms(match)

    def packed(weight: str, scales: str | None = None) -> str:
        return f"packed({f'scaled({weight}, {scales})' if scales else weight}, Tile(**CONFIG))"

    prepared = {"weight": f"{site.weight}.flatten(1)" if in_place else packed(site.weight), "terms": terms}
    if in_place:
        options = ", is_packed=False"
    if other := site.shortcut:
        weight, others = match.cut.names[other.weight.name], other.terms(match)
        prepared = {
            "weight": packed(site.weight, terms),
            "second": packed(weight, others),
            "terms": (terms or others) and f"shifts({', '.join(filter(None, [terms, others]))})",
        }
        options = f", shortcut=({match.name(other.x)}, second, {other.geometry()})"
    call = (
        f"return convolution(\n    {site.x}, weight, {prepared['terms'] and 'terms'}, geometry, "
        "Tile(**CONFIG), counters,\n"
        f"    channels_last={site.result == 'channels_last'}, {site.fused}{options},\n)"
    )
    prepared["counters"] = f"tickets({site.weight})"
    call = f"geometry = {layer.geometry()}\n{call}"
    head = [*_finer(site, configs), site.epilogue.source()]
    return site.offer("convolution", "one implicit GEMM", call, prepared, head, configs)


def persistent(site: Site, configs: list[Config]) -> Offer:
    """The persistent kernel. It takes the windows of a layer without padding along one axis as rows."""
    layer = site.layer
    x, window = f"{site.x}.movedim(1, -1)", f", {layer.taps}, {layer.setting('padding')}"
    if len(layer.taps) == 1:
        x, window = f"windows({site.x}, {layer.taps[0]}, {layer.setting('stride')[0]})", ""
    biases = as_tuple([site.match.name(layer.bias)] if layer.bias else [])
    operands = site.epilogue.arguments(site.match)
    call = (
        f"y = persistent({x}, (weight,), {biases}, Tiling(**CONFIG), epilogue, {operands}{window})\n"
        f"return y{'[:, 0]' * (len(layer.taps) == 1)}.movedim(-1, 1)"
    )
    prepared = {"weight": f"{site.weight}.movedim(1, -1).flatten(1).contiguous()"}
    return site.offer("persistent", "one persistent GEMM", call, prepared, [site.epilogue.source()], configs)


def depthwise(site: Site, configs: list[Config]) -> Offer:
    terms = site.layer.terms(site.match)
    call = (
        f"geometry = {site.layer.geometry()}\n"
        f"return depthwise(\n    {site.x}, weight, {terms and 'terms'}, geometry, Strip(**CONFIG),\n"
        f"    channels_last={site.result == 'channels_last'}, {site.fused},\n)"
    )
    prepared = {"weight": f"by_tap({site.weight})", "terms": terms}
    return site.offer("depthwise", "one kernel", call, prepared, [site.epilogue.source()], configs)


def vendor(site: Site) -> Offer:
    """cuDNN in its own layout, then one pass for the epilogue and any change of layout."""
    layer, terms = site.layer, site.layer.terms(site.match)
    settings = f"{layer.transposed}, {layer.setting('output_padding')}, {layer.groups}"
    call = (
        f"x = channel_innermost({site.x})\n"
        f"y = torch.convolution(x, weight, None, {layer.spacing()}, {settings})\n"
        f"return finish(y, {terms and 'terms'}, channels_last={site.result == 'channels_last'}, {site.fused})"
    )
    prepared = {"weight": f"channel_innermost({site.weight})", "terms": terms}
    how = "cuDNN channels last, then one pass"
    return site.offer("vendor_epilogue", how, call, prepared, [site.epilogue.source()])


def vendor_fused(site: Site) -> Offer | None:
    """cuDNN's own epilogues: a bias and a ReLU, with or without a residual between them."""
    layer, epilogue, terms = site.layer, site.epilogue, site.layer.terms(site.match)
    ops = [node.op for node in epilogue.nodes]
    residual = [site.match.name(each.node) for each in epilogue.operands if each.kind == "full"]
    adds = ops == ["aten.add.Tensor", "aten.relu.default"] and epilogue.nodes[0].args["alpha"] == 1
    if len(layer.taps) != 2 or layer.transposed or site.result != "channels_last" or not terms:
        return None
    if ops == ["aten.relu.default"]:
        start = f"torch.cudnn_convolution_relu(channel_innermost({site.x}), weight"
    elif adds and residual and spec_of(epilogue.operands[0].node).dtype == spec_of(layer.x).dtype:
        start = f"torch.cudnn_convolution_add_relu(channel_innermost({site.x}), weight, {residual[0]}, 1.0"
    else:
        return None
    prepared = {
        "weight": f"channel_innermost(scaled({site.weight}, {terms}))",
        "bias": f"{terms}[1].to({site.weight}.dtype, copy=True)",
    }
    call = f"return {start}, bias, {layer.spacing()}, {layer.groups})"
    return site.offer("affine", "cuDNN's fused epilogue", call, prepared, ["OPAQUE = True"])


def with_cudnn(site: Site) -> Offers:
    yield from filter(None, [vendor_fused(site), vendor(site)])


def axes_of(layer: Layer, after: Aftermath) -> tuple[Axis, ...]:
    """Always three: the outer ones of a convolution with fewer have one position."""
    ones = (1,) * len(layer.taps)
    settings = [layer.setting(name) for name in ("stride", "padding", "dilation", "output_padding")]
    pooling = (*(after.average or (ones, ones)), after.window or ones)
    transposed = [layer.transposed] * len(ones)
    columns = zip(spec_of(layer.x).shape[2:], layer.taps, *settings, transposed, *pooling, strict=True)
    return (Axis(),) * (3 - len(ones)) + tuple(Axis(*column) for column in columns)


def blocked(site: Site, configs: list[Config]) -> Offer:
    layer, after, match = site.layer, site.after, site.match
    terms = layer.terms(match)
    epilogues = {at: epilogue for at, epilogue in after.epilogues.items() if epilogue.nodes}
    steps = ", ".join(
        f"{at}: Pointwise(epilogue{at}, {each.arguments(match)})" for at, each in epilogues.items()
    )
    options = {
        "pointwise": steps and f"{{{steps}}}",
        "pool": after.pool and repr(after.pool),
        "softmax": after.softmax,
        "softmax_first": after.softmax_first and bool(after.pool),
        "reduce": after.reduce and repr(after.reduce),
        "channels_last": site.result == "channels_last",
    }
    if norm := after.norm:
        options["norm"] = f"Norm({norm.groups}, {norm.eps}, {match.names(norm.weight, norm.bias)})"
    listed = "".join(f"    {name}={value},\n" for name, value in options.items() if value)
    call = (
        f"y = blocked_convolution(\n    {site.x}, (half, exact, inward, outward), "
        f"{terms and 'terms[1]'}, AXES, {layer.groups}, "
        f"Blocking(**CONFIG),\n{listed})\nreturn {_shaped(site)}"
    )
    staged = f"stage_weights({site.weight}, {terms and 'terms[0]'}, AXES, {layer.groups}, Blocking(**CONFIG))"
    prepared = {"terms": terms, "half, exact, inward, outward": staged}
    head = [*_finer(site, configs), *(each.source(f"epilogue{at}") for at, each in epilogues.items())]
    head.append("AXES = (\n" + "".join(f"    {axis},\n" for axis in axes_of(layer, after)) + ")")
    if after.average and site.epilogue.nodes:
        head.append(site.epilogue.probe(match, f"{site.weight}.new_ones(())"))
        prepared["probed"] = f"probe({match.weights})"
    return site.offer(
        "blocked_convolution", "one GEMM over blocks of positions", call, prepared, head, configs
    )


def _shaped(site: Site) -> str:
    """From the kernel's result `y` to the region's."""
    after = site.after
    result = spec_of(site.match.end)
    if after.reduce != "positions":
        if after.pools_axis:
            return f"y.reshape({result.shape})"
        return "y.squeeze(1)" if len(result.shape) < len(spec_of(site.layer.x).shape) else "y"
    axes = reduced_axes(site.match, site.match.end)
    name, others = name_of(site.match.end.op), [axis for axis in axes if axis < 2]
    text = f"y.{name}({others})" if others else "y"
    if name == "mean":
        text = f"({text} / positions({site.x}, AXES))"
    shape = result.shape if 0 in axes else (-1, *result.shape[1:])
    return f"{text}.reshape({shape}).to({site.x}.dtype)"
