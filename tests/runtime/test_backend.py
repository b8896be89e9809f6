import pytest
import torch
from torch import nn

from kernelopt.errors import FallbackWarning, PatchError
from kernelopt.ir.aten import GraphIndex
from kernelopt.ir.matches import occurrences
from kernelopt.records.patch import Patch
from kernelopt.runtime.backend import stitch
from kernelopt.runtime.compile.regions import reference
from kernelopt.runtime.compile.trace import trace_model
from tests.bundles import bundle_for


@pytest.mark.parametrize("opaque", [True, False])
def test_equal_layers_share_one_patch_and_batch_norm_is_gone(make_net, patches_for, opaque):
    model, x = make_net(), torch.randn(2, 4, 6, 6)
    patches = patches_for(model, x, opaque, dispatch=None)
    fast = stitch(model, patches)
    torch.testing.assert_close(fast(x), model(x))
    assert fast.applied == {patches[0].id}
    assert "batch_norm" not in fast.sources[0]
    assert fast.sources[0].count(f"= torch.ops.kernelopt.patch_{patches[0].id}") == 2 * opaque


def test_a_region_runs_as_it_stands(make_net, patches_for):
    model, x = make_net(), torch.randn(2, 4, 6, 6)
    region = patches_for(model, x)[0].region
    convolution, norm = model.body[:2]
    weights = convolution.weight, norm.weight, norm.bias, norm.running_mean, norm.running_var
    assert torch.equal(reference(region)(x, *weights), norm(convolution(x)))
    assert len(occurrences(GraphIndex(trace_model(model, [x])[0]), region)) == 2
    assert occurrences(GraphIndex(trace_model(model, [x[:1]])[0]), region) == []


def test_state_changed_by_the_graph_is_no_weight_and_still_changes():
    model, x = nn.Sequential(nn.BatchNorm1d(3), nn.ReLU()), torch.randn(8, 3)
    (graph,) = trace_model(model, [x])
    assert not graph.pure
    assert sum(node.value.weight for node in graph.nodes if node.op == "input") == 2
    index = GraphIndex(graph)
    region = index.cut([index.find("aten.relu.default")[0].name]).region
    source = "def forward(x):\n    return x.clamp(min=0)\n"
    patch = Patch(
        kind="graph", fingerprint=region.fingerprint, region=region, source=source, description="", family=""
    )
    expected = model[0].running_mean * 0.9 + 0.1 * x.mean(0)
    fast = stitch(model, [patch])
    fast(x)
    assert fast.applied == {patch.id}
    torch.testing.assert_close(model[0].running_mean, expected)
    assert model[0].num_batches_tracked == 2


def test_a_result_of_the_wrong_shape_is_named(make_net, patches_for):
    model, x = make_net(), torch.randn(2, 4, 6, 6)
    fold, launch = patches_for(model, x)
    wrong = fold.model_copy(update={"source": fold.source.replace("padding=1", "padding=0")})
    with pytest.raises(PatchError, match=r"\[2, 4, 4, 4\].*\[2, 4, 6, 6\]"):
        stitch(model, [wrong, launch])(x)


def test_the_named_backend_keeps_instances_apart_and_warns_on_other_graphs(make_net, patches_for, tmp_path):
    first, second, x = make_net(), make_net(), torch.randn(2, 4, 6, 6)
    options = {"bundle": bundle_for(tmp_path / "bundle", first, [x], patches_for(first, x))}
    compiled = [torch.compile(model, backend="kernelopt", options=options) for model in (first, second)]
    with torch.profiler.profile() as trace:
        results = [fast(x) for fast in compiled * 2]
    assert (
        sum(
            event.name.startswith("kernelopt::patch") and bool(event.cpu_children) for event in trace.events()
        )
        >= 8
    )
    for result, model in zip(results, [first, second] * 2, strict=True):
        torch.testing.assert_close(result, model(x))
    with pytest.warns(FallbackWarning, match="matches nothing"):
        result = torch.compile(nn.Flatten(), backend="kernelopt", options=options)(x)
    assert torch.equal(result, x.flatten(1))


def test_a_deep_residual_chain_of_opaque_patches_compiles():
    """Inductor's own way of meeting an unknown op takes time exponential in the depth."""

    def chain(x):
        for _ in range(40):
            x = torch.atan2(x, x.flip(0))
        return x

    x = torch.rand(4)
    index = GraphIndex(trace_model(chain, [x])[0])
    region = index.cut([index.find("aten.atan2.default")[0].name]).region
    source = "OPAQUE = True\n\n\ndef forward(x, y):\n    return x.atan2(y)\n"
    patch = Patch(
        kind="graph", fingerprint=region.fingerprint, region=region, source=source, description="", family=""
    )
    fast = stitch(chain, [patch])
    torch.testing.assert_close(fast(x), chain(x))
    assert fast.sources[0].count("= torch.ops.kernelopt.patch") == 40


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
@pytest.mark.parametrize("layer", [nn.LSTM, nn.GRU])
def test_a_recurrent_layer_is_one_node_of_one_graph(layer, device):
    class Model(nn.Module):
        def __init__(self):
            super().__init__()
            self.layer = layer(3, 4, num_layers=2, batch_first=True, bidirectional=True)

        def forward(self, x):
            return self.layer(x)[0].relu()

    model, x = Model().to(device).eval(), torch.randn(2, 50, 3, device=device)
    (graph,) = trace_model(model, [x])
    assert len(GraphIndex(graph).find(f"aten.{layer.__name__.lower()}.input")) == 1
    source = "REPLAY = True\n" if x.is_cuda else "EAGER = True\n"
    fast = stitch(
        model,
        [Patch(kind="dispatch", fingerprint=graph.fingerprint, source=source, description="", family="")],
    )
    for value in (x, -x, 2 * x):
        torch.testing.assert_close(fast(value), model(value))
    assert len(fast.applied) == 1


@pytest.mark.parametrize("cause", ["attribute", "reset"])
def test_a_recurrent_layer_keeps_its_patch_when_a_later_call_compiles(cause):
    class Model(nn.Module):
        def __init__(self):
            super().__init__()
            self.layer, self.limit = nn.LSTM(3, 4), 1

        def forward(self, x):
            return self.layer(x)[0].relu() if self.limit > 0 else x

    model, x = Model().eval(), torch.randn(5, 2, 3)
    (graph,) = trace_model(model, [x])
    eager = Patch(
        kind="dispatch", fingerprint=graph.fingerprint, source="EAGER = True\n", description="", family=""
    )
    fast = stitch(model, [eager])
    fast(x)
    fast.applied.clear()
    if cause == "attribute":
        model.limit = 2
    else:
        torch.compiler.reset()
    torch.testing.assert_close(fast(x), model(x))
    assert (fast.applied, fast.backend.graphs) == ({eager.id}, 2)
    assert not torch._dynamo.config.allow_rnn
