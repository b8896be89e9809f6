"""A region of the ATen graph, with the domain of each input read from the ops that use it."""

from collections.abc import Iterator
from contextlib import nullcontext
from typing import Any

import torch
from torch import Tensor

from kernelopt.ir.aten import Node, Region, TensorSpec, refs
from kernelopt.ir.masks import mask_inputs
from kernelopt.ir.ops import is_view, kind_of, name_of
from kernelopt.runtime.compile.regions import reference
from kernelopt.tools.inductor.launches import blank
from kernelopt.verification.accuracy.handover import named_tensors
from kernelopt.verification.accuracy.numerics import ChannelsLast, Float64, PlainAttention, has_softmax
from kernelopt.verification.cases.draws import (
    Domain,
    fan_in_scale,
    fill,
    generator_for,
    summed_dims,
    unbalance,
    unexpanded,
)
from kernelopt.verification.cases.guards import Guarded
from kernelopt.verification.cases.key_masks import draw_keys, key_masks
from kernelopt.verification.cases.problem import Problem
from kernelopt.verification.cases.query_masks import draw_queries
from kernelopt.verification.cases.trials import Trial

# Like a view's, the result of these lies in a domain when their operand does.
_CARRIERS = {"clone", "_to_copy", "add", "repeat"}
_ROOTS = {"sqrt", "rsqrt", "log", "log2", "log10", "log1p"}
_SHIFTS = {"__rshift__", "__lshift__", "bitwise_right_shift", "bitwise_left_shift"}
# Their result is not defined when two indices are equal.
_OVERWRITERS = {"index_copy", "index_put", "scatter"}


def _op(node: Node) -> str:
    return name_of(node.op)


def _uses(region: Region, name: str) -> Iterator[tuple[Node, str, str]]:
    """Each op that reads a value, directly or through carriers: the op, its argument, and what is passed."""
    carried = {name}
    for node in region.nodes:
        for argument, value in node.args.items():
            for passed in carried.intersection(refs(value)):
                yield node, argument, passed
                if is_view(node.op) or _op(node) in _CARRIERS:
                    carried.add(node.name)


def _index_bound(node: Node, argument: str, passed: str, specs: dict[str, TensorSpec | None]) -> int | None:
    table = next(refs([node.args.get("self"), node.args.get("weight")]), "")
    if (spec := specs.get(table)) is None or not spec.shape:
        return None
    if argument == "indices" and isinstance(node.args["indices"], list):
        return spec.shape[node.args["indices"].index({"ref": passed})]
    if argument == "indices":
        return spec.shape[0]
    if argument == "index":
        return int(spec.shape[node.args.get("dim", 0)])
    return spec.shape[min(1, len(spec.shape) - 1)] if argument == "target" else None


def _adds(region: Region, name: str) -> bool:
    return any(_op(user) == "add" for user, _, _ in _uses(region, name))


def _room(region: Region, index: str, bound: int) -> int:
    """The bound for each input of an index that adds to them, as `start + arange(count)` does."""
    needed = {index}
    for node in reversed(region.nodes):
        needed.update(node.operands if node.name in needed else ())
    inputs, nodes = (
        [node for node in group if node.name in needed] for group in (region.inputs, region.nodes)
    )
    if not any(_op(node) == "add" for node in nodes):
        return bound
    part = Region(inputs=inputs, nodes=nodes)
    zeros = [torch.zeros(spec.shape, dtype=getattr(torch, spec.dtype)) for spec in part.specs]
    added = max(0, int(reference(part, "cpu")(*zeros).max()))
    return max(1, (bound - 1 - added) // len(inputs) + 1)


def _is_quantized(user: Node, argument: str, passed: str, specs: dict[str, TensorSpec | None]) -> bool:
    """Whether this use takes an integer's bits apart, or computes with all of a byte's values."""
    if (spec := specs[passed]) is None:
        return False
    if _op(user) in _SHIFTS or user.op == "aten.bitwise_and.Scalar":
        return argument == "self" and "int" in spec.dtype
    widens = spec.weight and user.value is not None and "float" in user.value.dtype
    return spec.dtype in ("int8", "uint8") and (widens or kind_of(user.op) == "matmul")


def domain_of(region: Region, node: Node, tensor: Tensor) -> Domain:
    assert node.value is not None
    specs = {other.name: other.value for other in (*region.inputs, *region.nodes)}
    uses = list(_uses(region, node.name))
    if not tensor.is_floating_point():
        indexed = [
            (use, bound)
            for use in uses
            if tensor.dtype != torch.bool and (bound := _index_bound(*use, specs))
        ]
        users = [user for (user, _, _), _ in indexed]
        positions = any(_op(user) in _OVERWRITERS and not user.args.get("accumulate") for user in users)
        return Domain(
            bound=min((_room(region, passed, bound) for (_, _, passed), bound in indexed), default=2),
            packed=not indexed and any(_is_quantized(*use, specs) for use in uses),
            positions=positions,
            wraps=positions
            and all(_op(user) == "index_put" for user in users)
            and not _adds(region, node.name),
        )
    positive = any(
        argument == "running_var" or _op(user) in _ROOTS or (_op(user) == "pow" and _fractional(user))
        for user, argument, _ in uses
    )
    scale = fan_in_scale(tensor) if node.value.weight and not positive else 1.0
    return Domain(scale=scale, positive=positive, weight=node.value.weight)


def _fractional(power: Node) -> bool:
    exponent = power.args.get("exponent")
    return isinstance(exponent, float) and not exponent.is_integer()


def rebatched(region: Region, batch: int, count: int) -> Region:
    """A guess at the region for a batch of `count`. The caller tests it against the whole batch."""

    def resized(size: Any) -> Any:
        return size * count // batch if isinstance(size, int) and size > 0 and size % batch == 0 else size

    per_sample = {node.name for node in region.inputs if node.value and not node.value.weight}
    nodes = []
    for node in region.nodes:
        args = dict(node.args)
        if per_sample.intersection(node.operands):
            per_sample.add(node.name)
            if "N" in args:
                args["N"] = resized(args["N"])
            if isinstance(args.get("size"), list) and args["size"]:
                args["size"] = [resized(args["size"][0]), *args["size"][1:]]
        nodes.append(node.model_copy(update={"args": args}))
    return region.model_copy(update={"nodes": nodes})


class RegionProblem(Problem):
    def __init__(self, region: Region, device: str) -> None:
        self.region, self.device = region, device
        self.guards = [
            # A graph on the GPU may read a scalar that lives on the CPU.
            Guarded(blank(spec, "meta"), device if spec.shape or spec.device != "cpu" else "cpu", node.name)
            for node, spec in zip(region.inputs, region.specs, strict=True)
        ]
        self.inputs = [guard.tensor for guard in self.guards]
        self.domains = [domain_of(region, *pair) for pair in zip(region.inputs, self.inputs, strict=True)]
        self.activations = [at for at, spec in enumerate(region.specs) if not spec.weight]
        self.key_masks, self.query_masks = key_masks(region), dict(mask_inputs(region))
        self.has_convolution = any("convolution" in node.op for node in region.nodes)
        self.has_softmax = has_softmax(map(_op, region.nodes))
        self.is_random = any(
            _op(node).startswith(("rand", "bernoulli", "native_dropout")) for node in region.nodes
        )

    def floats(self) -> list[Tensor]:
        free = [self.inputs[at] for at in self.activations if not self.domains[at].positive]
        return [tensor for tensor in free if tensor.is_floating_point()]

    def weight_groups(self) -> list[list[Tensor]]:
        own = zip(self.inputs, self.domains, strict=True)
        tensors = [
            each for each, domain in own if domain.weight and each.is_floating_point() and each.numel()
        ]
        return [tensors] if tensors else []

    def draw(self, trial: Trial) -> bool:
        if trial.masking and not (self.key_masks or self.query_masks):
            # Every draw gives a region's masks random values.
            return False
        for at, (tensor, domain) in enumerate(zip(self.inputs, self.domains, strict=True)):
            fill(tensor, domain, trial.style, generator_for(tensor.device, trial.seed, at))
        for mask in self.key_masks if trial.masking else ():
            rows = (each for each, own in zip(self.inputs, self.domains, strict=True) if own.positions)
            written = next((int(each.max()) for each in rows), None)
            draw_keys(self.inputs[mask.at], mask, trial, written)
        for at, inverted in self.query_masks.items() if trial.masking else ():
            draw_queries(self.inputs[at], inverted, trial)
        if trial.style != "uneven":
            return True
        for node, right, domain in list(zip(self.region.inputs, self.inputs, self.domains, strict=True))[1:]:
            transposed = any(user.args.get("transposed") for user, _, _ in _uses(self.region, node.name))
            if dims := summed_dims(self.inputs[0], right, domain.weight, transposed):
                unbalance(self.inputs[0], dims[0], up=True)
                unbalance(right, dims[1], up=False)
                return True
        return False

    def watched(self) -> dict[str, Tensor]:
        return {guard.name: guard.tensor for guard in self.guards}

    def reference(self) -> Any:
        # A region holds its own casts.
        with torch.autocast(self.device, enabled=False):
            return reference(self.region, self.device)(*self.inputs)

    def untouched(self) -> dict[str, Tensor]:
        """An element is not written if it keeps the value that was drawn, and two others in its place."""
        state = {self.region.inputs[at].name: self.inputs[at] for at in self.region.written}
        kept = {name: torch.ones_like(tensor, dtype=torch.bool) for name, tensor in state.items()}
        for value in (0, 1, 0) if state else ():
            before = {name: tensor.clone() for name, tensor in state.items()}
            self.reference()
            for name, tensor in state.items():
                kept[name] &= tensor == before[name]
                unexpanded(tensor).fill_(value)
        return kept

    def compiled(self) -> Any:
        # Inductor chooses layouts for a whole graph, so compiling the region alone would show another.
        with ChannelsLast():
            return self.reference()

    def in_float64(self, inputs: list[Any]) -> dict[str, Tensor]:
        region = self.region
        if inputs and inputs[0].shape != self.inputs[0].shape:
            region = rebatched(region, len(self.inputs[0]), len(inputs[0]))
        with (
            Float64(getattr(torch, region.output.dtype)) if self.is_random else nullcontext(),
            PlainAttention() if any("attention" in node.op for node in region.nodes) else nullcontext(),
        ):
            results = reference(region, self.device, torch.float64)(*inputs)
        return named_tensors(results) | {region.inputs[at].name: inputs[at] for at in region.written}
