import pytest
import torch
import torch.nn.functional as F
from torch import nn

from kernelopt.agents.playbook.rules import attention
from kernelopt.ir.aten import GETITEM, INPUT, AtenGraph, Node, TensorSpec


def fused_graph(queries, keys, features, bias, causal):
    """The graph that `scaled_dot_product_attention` gives on a GPU in float32."""

    heads = 2 if features < 128 else 1

    def spec(tensor):
        return TensorSpec(shape=tensor.shape, stride=tensor.stride(), dtype="float32", device="cuda")

    given = {
        name: spec(torch.empty(2, tokens, heads, features).transpose(1, 2))
        for name, tokens in (("query", queries), ("key", keys), ("value", keys))
    }
    if bias:
        given["attn_bias"] = spec(torch.empty(2, 1, queries, keys).expand(-1, heads, -1, -1))
    args = {name: {"ref": name} for name in given}
    args = {"attn_bias": None, "dropout_p": 0.0, "is_causal": causal, "scale": None} | args
    args = {name: args[name] for name in ("query", "key", "value")} | args
    nodes = [Node(name=name, op=INPUT, value=value) for name, value in given.items()]
    nodes.append(Node(name="all", op="aten._scaled_dot_product_efficient_attention.default", args=args))
    nodes.append(
        Node(name="out", op=GETITEM, args={"input": {"ref": "all"}, "index": 0}, value=given["query"])
    )
    return AtenGraph(nodes=nodes, outputs=["out"])


def uneven(q, k, v):
    q[..., 1] *= 2.0**26
    k[..., 1] /= 2.0**26


def tiny_values(q, k, v):
    v *= 1e-9


def huge_values(q, k, v):
    v *= 1e9


def with_nan(q, k, v):
    q[0, 0, 3, 1] = v[1, 1, 0, 2] = torch.nan


def masked(q, k, v, bias):
    bias[0, 0, :, 20:] = bias[1, 0, 5] = -torch.inf


@pytest.mark.parametrize(
    ("features", "causal", "change"),
    [
        *((20, False, change) for change in (None, uneven, tiny_values, huge_values, with_nan, masked)),
        (72, True, None),
        (136, True, None),
        (136, False, masked),
    ],
)
def test_scaled_dot_product(rig, features, causal, change):
    patch, *_ = rig.proposed(
        attention, [fused_graph(67 if features < 128 else 9, 75, features, change is masked, causal)]
    )
    inputs = rig.inputs(patch)
    if change:
        change(*inputs)
    truth = F.scaled_dot_product_attention(*(each.double() for each in inputs), is_causal=causal)
    rig.compare(patch, inputs, truth, limit=1)


class WrittenOut(nn.Module):
    def __init__(self, weigh):
        super().__init__()
        self.weigh = weigh
        self.register_buffer("allowed", torch.ones(1, 1, 70, 70).tril())

    def forward(self, x):
        q, k, v = x.unflatten(2, (3, 2, 12)).permute(2, 0, 3, 1, 4)
        scores = (q @ k.mT * 0.3).masked_fill(self.allowed == 0, -torch.inf)
        return (self.weigh(scores) @ v).transpose(1, 2).flatten(2)


@pytest.mark.parametrize("weigh", [torch.relu, nn.Softmax(-1)])
def test_written_out_with_a_causal_mask(rig, weigh):
    def causal(q, k, v, hidden):
        hidden.copy_(torch.ones_like(hidden).triu(1))
        v[0, 0, 69, 1] = torch.nan

    patches = rig.patches(attention, WrittenOut(weigh), torch.randn(2, 70, 72))
    assert "filled_spans" in patches[0].source and patches[0].region.output.shape == (2, 70, 2, 12)
    rig.check(patches, causal, limit=1)


def test_windows_with_biases_in_five_dimensions(rig):
    def model(q, k, v, position, shift):
        scores = (q @ k.mT + position).view(2, 3, 2, 9, 9) + shift[:, None]
        return scores.view(6, 2, 9, 9).softmax(-1) @ v

    args = [*torch.randn(3, 6, 2, 9, 8), torch.randn(2, 9, 9), torch.randn(3, 9, 9)]
    rig.check(rig.patches(attention, model, *args), limit=1)


def test_weights_that_are_returned_are_left_alone(rig):
    def model(q):
        weights = (q @ q.mT).softmax(-1)
        return weights @ q, weights

    assert not rig.patches(attention, model, torch.randn(2, 9, 8))
