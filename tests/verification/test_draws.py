import pytest
import torch

from kernelopt.ir.aten import GraphIndex
from kernelopt.records.subject import Subject
from kernelopt.runtime.compile.trace import trace_model
from kernelopt.tools.workload import Built
from kernelopt.verification.cases.draws import Domain, fill, generator_for
from kernelopt.verification.cases.model_problem import ModelProblem
from kernelopt.verification.cases.region_problem import RegionProblem
from kernelopt.verification.cases.trials import Survey, Trial


def test_every_far_draw_overflows_exp_however_few_its_values():
    tensor = torch.empty(2, 3, dtype=torch.float16)
    for seed in range(20):
        fill(tensor, Domain(), "far", generator_for("cpu", seed))
        assert tensor.float().exp().isinf().any() and tensor.float().neg().exp().isinf().any()


@pytest.mark.parametrize("kind", [torch.nn.Conv1d, torch.nn.ConvTranspose1d])
@torch.no_grad()
def test_uneven_scales_cancel_in_a_convolution_with_as_many_outputs_as_inputs(kind):
    layer, x = kind(6, 6, 3).eval(), torch.randn(2, 6, 9)
    index = GraphIndex(trace_model(layer, [x])[0])
    region = index.cut([index.find("aten.convolution.default")[0].name]).region
    built = Built(layer, (x,), {}, lambda _: ((x,), {}))
    for problem in (RegionProblem(region, "cpu"), ModelProblem(Subject(model="m"), built, Survey())):
        assert problem.load(Trial(style="uneven", seed=1, weights=1))
        assert problem.inputs[0].abs().max() > 1e6
        assert problem.reference().abs().max() < 100


@pytest.mark.parametrize(
    ("dtype", "read", "is_whole"),
    [
        (torch.uint8, lambda codes: codes >> 4, True),
        (torch.int32, lambda codes: codes.t() & 15, True),
        (torch.int8, lambda codes: codes.float(), True),
        (torch.uint8, lambda codes: codes.bool(), False),
        (torch.int64, lambda codes: 1 << codes, False),
    ],
)
@torch.no_grad()
def test_quantized_weights_are_drawn_with_all_their_bits(dtype, read, is_whole):
    class Layer(torch.nn.Module):
        def forward(self, x):
            return x * read(self.codes)

    layer = Layer()
    layer.register_buffer("codes", torch.ones(64, 64, dtype=dtype))
    (graph,) = trace_model(layer, [torch.randn(64, 64)])
    problem = RegionProblem(GraphIndex(graph).cut(node.name for node in graph.nodes).region, "cpu")
    problem.load(Trial(style="signed", seed=1, weights=1))
    low, high = map(int, problem.inputs[1].aminmax())
    limits = torch.iinfo(dtype)
    assert high - low > 0.99 * (limits.max - limits.min) if is_whole else (low, high) == (0, 1)
