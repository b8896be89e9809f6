import pytest
import torch

from kernelopt.agents.llm.graph_text import Listing
from kernelopt.agents.targets import graph_targets
from kernelopt.configs.cards import known_card
from kernelopt.records.roles import Capture
from kernelopt.runtime.compile.trace import trace_model


@torch.no_grad()
def traced(model, *inputs):
    graphs = trace_model(model, inputs)
    capture = Capture(machine=known_card("h100", bandwidth_gb_s=1000), graphs=graphs, eager_ms=1)
    return graphs[0], [target.region for target in graph_targets(capture)]


class Unrolled(torch.nn.Module):
    def forward(self, x, state):
        for step in range(len(x)):
            state = (x[step] @ state).tanh()
        return state, state.sum(0)


def test_a_long_computation_on_a_few_tensors_is_a_target_as_a_whole():
    graph, regions = traced(Unrolled(), torch.randn(8, 4, 4), torch.randn(4, 4))
    whole = max(regions, key=lambda region: len(region.nodes))
    assert len(whole.nodes) == len(graph.nodes) - 2 > 16
    assert len(whole.results) == 2


class Quantized(torch.nn.Module):
    def __init__(self, fills):
        super().__init__()
        self.fills = fills
        self.register_buffer("codes", torch.ones(8, 16, dtype=torch.uint8))

    def forward(self, x):
        weight = torch.cat([self.codes & 15, self.codes >> 4])
        return x @ (torch.empty(16, 16).copy_(weight) if self.fills else weight.float())


@pytest.mark.parametrize("fills", [False, True])
def test_a_quantized_layers_target_reads_the_packed_weights(fills):
    layers = [(Quantized(fills), torch.nn.Linear(16, 16)) for _ in range(6)]
    graph, regions = traced(torch.nn.Sequential(*sum(layers, ())), torch.randn(2, 16))
    assert sorted([spec.dtype for spec in region.specs[1:]] for region in regions) == [
        ["float32", "float32"],
        ["uint8"],
    ]
    lines = Listing(graph).lines({})
    assert sum("rshift" in line.partition(" = ")[0] for line in lines) == 6
    assert not any(line.startswith("t = ") for line in lines)
