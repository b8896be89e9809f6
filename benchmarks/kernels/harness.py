"""What the playbook's benchmarks share: each variant of a rule beside eager, torch.compile and the floor."""

import argparse
import functools
from collections.abc import Callable, Iterator, Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from types import ModuleType
from typing import Any

import torch
from torch.fx.experimental.proxy_tensor import make_fx

from kernelopt.agents.playbook.rule import propose
from kernelopt.agents.targets import region_target
from kernelopt.ir.aten import GraphIndex, Region
from kernelopt.records.patch import Patch
from kernelopt.records.roles import Brief, Capture
from kernelopt.records.sources import finer_variants, variants
from kernelopt.records.subject import Subject
from kernelopt.runtime.compile.patches import GraphPatch
from kernelopt.runtime.compile.regions import reference
from kernelopt.runtime.compile.trace import entry_point, trace_model
from kernelopt.runtime.results import listed
from kernelopt.tools.device.ceilings import describe
from kernelopt.tools.device.floors import region_floor_us
from kernelopt.tools.device.timer import isolated_us
from kernelopt.tools.inductor.launches import blank
from kernelopt.tools.variant_times import under_masks
from kernelopt.verification.accuracy.numerics import PlainAttention
from kernelopt.verification.cases.draws import fill, generator_for
from kernelopt.verification.cases.region_problem import domain_of

# Above this many bytes of inputs and result, errors are taken against eager instead of float64.
FLOAT64_BYTES = 1 << 30


@dataclass(frozen=True)
class Case:
    """`build` returns a model and its arguments. It runs with CUDA as the default device."""

    name: str
    build: Callable[[], tuple[Any, Sequence[Any]]]
    # Of the normal values that activations are drawn from.
    mean: float = 0.0
    deviation: float = 1.0
    keep_vendor_calls: bool = False


def _proposals(rule: ModuleType, case: Case) -> Iterator[tuple[Region, list[Patch], Capture]]:
    with torch.device("cuda"):
        model, args = case.build()
    graphs = trace_model(model.eval() if isinstance(model, torch.nn.Module) else model, args)
    del model, args
    capture = Capture(
        machine=describe("cuda"),
        graphs=graphs,
        eager_ms=0.0,
        matmul_tf32=torch.backends.cuda.matmul.fp32_precision == "tf32",
        cudnn_tf32=torch.backends.cudnn.conv.fp32_precision == "tf32",
    )
    subject = Subject(model=case.name, device="cuda")
    brief = Brief(subject=subject, capture=capture, keep_vendor_calls=case.keep_vendor_calls)
    found: dict[str, dict[str, Patch]] = {}
    for patch in (patch for graph in graphs for patch in propose(rule.RULES, GraphIndex(graph), brief)):
        every = [*variants(patch, 32), *finer_variants(patch, 32)]
        found.setdefault(patch.fingerprint, {}).update({each.id: each for each in every})
    if not found:
        print(f"{case.name}: the rule does not apply", flush=True)
    for patches in found.values():
        region = next(iter(patches.values())).region
        assert region is not None
        yield region, list(patches.values()), capture


def _inputs(region: Region, case: Case) -> list[torch.Tensor]:
    """Values of both signs, with weights scaled by their fan-in. A batch norm's vectors stay positive."""
    inputs = [blank(spec, "cuda") for spec in region.specs]
    normalizes = any("no_training" in node.op for node in region.nodes)
    for tensor, spec in zip(inputs, region.specs, strict=True):
        positive = normalizes and spec.weight and tensor.dim() < 2
        if tensor.is_floating_point() and tensor.dim() and 0 not in spec.stride and not positive:
            fan_in = max(*spec.shape, spec.numel / spec.shape[0])
            mean, deviation = (0.0, fan_in**-0.5) if spec.weight else (case.mean, case.deviation)
            tensor.normal_(mean, deviation)
    for node, tensor in zip(region.inputs, inputs, strict=True):
        if (domain := domain_of(region, node, tensor)).positions:
            fill(tensor, domain, "signed", generator_for("cuda", 0))
    return inputs


def _sample(result: torch.Tensor) -> torch.Tensor:
    steps = [max(1, size // 64) if result.numel() > 1 << 24 else 1 for size in result.shape]
    return result[tuple(slice(None, None, step) for step in steps)].double()


def _observed(region: Region, call: Callable[..., Any], args: Sequence[torch.Tensor]) -> torch.Tensor:
    """Samples of the results and of what was written, in one row."""
    given = [each.clone() if at in region.written else each for at, each in enumerate(args)]
    tensors = [*listed(call(*given)), *(given[at] for at in region.written)]
    return torch.cat([_sample(tensor).flatten() for tensor in tensors])


def _measure(case: Case, region: Region, patches: list[Patch], capture: Capture, compiled: bool) -> None:
    target = region_target(region, list(map(GraphIndex, capture.graphs)), capture)
    (inputs, _), *_ = under_masks(target, _inputs(region, case))
    eager = reference(region)
    exact = sum(spec.nbytes for spec in (*region.specs, region.output)) <= FLOAT64_BYTES
    try:
        wide = [each.double() if exact and each.is_floating_point() else each for each in inputs]
        with PlainAttention() if exact else nullcontext():
            truth = _observed(region, reference(region, dtype=torch.float64 if exact else None), wide)
    except RuntimeError:
        exact, truth = False, _observed(region, eager, inputs)
    wide, state = [], {at: inputs[at].clone() for at in region.written}
    floor, standard = region_floor_us(region, capture), "float64" if exact else "eager"
    print(f"{case.name}: {patches[0].description}; floor {floor:.1f} us; errors against {standard}")

    def row(label: str, call: Callable[..., Any], args: Sequence[torch.Tensor]) -> None:
        # Timing has written the state, so it starts anew.
        for at, values in state.items():
            args[at].copy_(values)
        error = (_observed(region, call, args) - truth).abs().max() / truth.abs().max()
        print(f"  {isolated_us(call, args, 'cuda'):10.1f} us  error {error:7.1e}  {label}", flush=True)

    row("eager", eager, inputs)
    if compiled:
        traced = make_fx(eager, tracing_mode="fake")(*inputs)
        row("torch.compile", torch.compile(entry_point(traced), dynamic=False), inputs)
    for patch in patches:
        try:
            loaded = GraphPatch(patch)
            forward = (
                loaded.forward if loaded.opaque else torch.compile(entry_point(loaded.forward), dynamic=False)
            )
            row(patch.label or patch.description, forward, loaded.arguments(*inputs))
        except Exception as error:  # noqa: BLE001  A variant is candidate code, and fails alone.
            print(f"  failed: {patch.label}: {str(error)[-400:]}", flush=True)


def main(rule: ModuleType, cases: Sequence[Case]) -> None:
    parser = argparse.ArgumentParser(description=rule.RULES[0].approach)
    parser.add_argument("--only", action="append", help="run the cases whose name holds this text")
    parser.add_argument("--no-compile", action="store_true", help="leave out torch.compile")
    arguments = parser.parse_args()
    if not torch.cuda.is_available():
        parser.exit(2, "This benchmark needs a CUDA GPU.\n")
    print(torch.cuda.get_device_name(), "torch", torch.__version__)
    measure = functools.partial(_measure, compiled=not arguments.no_compile)
    with torch.no_grad():
        for case in cases:
            if not arguments.only or any(text in case.name for text in arguments.only):
                for region, patches, capture in _proposals(rule, case):
                    measure(case, region, patches, capture)
                torch.cuda.empty_cache()
