"""Checks a rule's patches against their regions: in Triton's interpreter, and on a GPU if there is one."""

import contextlib
import warnings
from dataclasses import dataclass

import pytest
import torch

from kernelopt.agents.playbook.rule import propose
from kernelopt.configs.cards import known_card
from kernelopt.ir.aten import GraphIndex
from kernelopt.records.roles import Brief, Capture
from kernelopt.records.sources import variants
from kernelopt.records.subject import Subject
from kernelopt.runtime.compile.opaque import runner
from kernelopt.runtime.compile.patches import GraphPatch
from kernelopt.runtime.compile.regions import reference
from kernelopt.runtime.compile.trace import trace_model
from kernelopt.runtime.results import listed
from kernelopt.tools.inductor.launches import blank
from kernelopt.tools.triton_compile import has_triton, interpreting

# As shares of the largest result.
TOLERANCES = {dtype: torch.finfo(dtype).eps for dtype in (torch.float16, torch.bfloat16)}


def as_if_on_gpu(graph):
    nodes = [
        node.model_copy(update={"value": node.value and node.value.model_copy(update={"device": "cuda"})})
        for node in graph.nodes
    ]
    return graph.model_copy(update={"nodes": nodes})


@dataclass
class Rig:
    device: str
    on_gpu = staticmethod(as_if_on_gpu)

    def graphs(self, model, *args):
        if isinstance(model, torch.nn.Module):
            model = model.eval().to(self.device)
        return [as_if_on_gpu(graph) for graph in trace_model(model, [arg.to(self.device) for arg in args])]

    def patches(self, rule, model, *args, **brief):
        """Every patch that the rule proposes for this model on a GPU."""
        return self.proposed(rule, self.graphs(model, *args), **brief)

    def proposed(self, rule, graphs, **brief):
        capture = Capture(machine=known_card("h100"), graphs=graphs, eager_ms=1.0, cudnn_tf32=True)
        given = Brief(subject=Subject(model="test", device="cuda"), capture=capture, **brief)
        return [patch for graph in graphs for patch in propose(rule.RULES, GraphIndex(graph), given)]

    def inputs(self, patch):
        """Normal values, but for vectors of weights, which stay positive."""
        torch.manual_seed(0)
        tensors = [blank(spec, self.device) for spec in patch.region.specs]
        for tensor, spec in zip(tensors, patch.region.specs, strict=True):
            distinct = tensor[tuple(slice(None if step else 1) for step in spec.stride)]
            if tensor.dtype == torch.bool:
                distinct.bernoulli_(0.3)
            elif tensor.is_floating_point() and not (spec.weight and tensor.dim() == 1):
                distinct.normal_()
        return tensors

    def variants(self, patch):
        return variants(patch, 8)

    @contextlib.contextmanager
    def running(self):
        place = interpreting() if self.device == "cpu" else contextlib.nullcontext()
        with place, torch.no_grad(), warnings.catch_warnings(action="ignore", category=RuntimeWarning):
            yield

    def run(self, patch, inputs):
        with self.running():
            loaded = GraphPatch(patch)
            if self.device == "cpu":
                return loaded(*inputs)
            # As in a bundle: the first call is recorded, here on other tensors, and the second repeats it.
            count, run = len(loaded.activations), runner(loaded)
            given = [*inputs[:count], *loaded.prepare(*inputs[count:]), *loaded.summary(*inputs)]
            run([*(blank(spec, self.device) for spec in loaded.activations), *given[count:]])
            return run(given)

    def check(self, patches, change=None, tolerance=None, limit=8):
        """Each variant equals its region in float64, NaN and infinity included. `change` edits the inputs."""
        assert patches
        for patch in patches:
            inputs = self.inputs(patch)
            if change:
                change(*inputs)
            wide = [
                each.to("cpu", torch.float64 if each.is_floating_point() else None, copy=True)
                for each in inputs
            ]
            results = listed(reference(patch.region, "cpu", torch.float64)(*wide))
            self.compare(
                patch, inputs, [*results, *(wide[at] for at in patch.region.written)], tolerance, limit
            )

    def compare(self, patch, inputs, truths, tolerance=None, limit=8):
        """`truths` are the results, then the inputs that the region writes."""
        written = patch.region.written
        for variant in variants(patch, limit):
            given = [each.clone() if at in written else each for at, each in enumerate(inputs)]
            found = [*listed(self.run(variant, given)), *(given[at] for at in written)]
            for got, truth in zip(found, listed(truths), strict=True):
                share = tolerance if tolerance is not None else TOLERANCES.get(got.dtype, 3e-6)
                allowed = share * float(truth.double().nan_to_num(0.0, 0.0, 0.0).abs().max())
                got = got.to(truth.device, truth.dtype)
                torch.testing.assert_close(got, truth, rtol=0, atol=allowed, equal_nan=True)


@pytest.fixture(params=["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def rig(request):
    if not has_triton():
        pytest.skip("needs Triton")
    torch.manual_seed(0)
    return Rig(request.param)
