"""Unusual arguments, state and changes to a loaded model, each compared with the plain model."""

import collections
import copy
import dataclasses
import pickle
import types

import numpy as np
import pytest
import torch
from torch import nn

import kernelopt
from kernelopt.errors import FallbackWarning
from kernelopt.ir.aten import GraphIndex
from kernelopt.records.bundle import Coverage, Manifest
from kernelopt.records.patch import Patch
from kernelopt.records.stats import Stats
from kernelopt.runtime.bundle import save_bundle
from kernelopt.runtime.calls import call_key, describe_call, flatten, identity
from kernelopt.runtime.compile.trace import trace_model
from kernelopt.runtime.entries import Entry, root_of
from kernelopt.runtime.examples import recipe_of
from kernelopt.tools.workload.examples import map_tensors
from kernelopt.tools.workload.recorder import record
from tests.bundles import bundle_for

close = torch.testing.assert_close
X = torch.arange(4.0).view(2, 2)
WORDS = {"description": "test", "family": "test"}


@pytest.fixture
def load(tmp_path):
    def loaded(model, entry, *args):
        root = root_of(model).eval()
        callee = root if entry == "forward" else Entry(root, entry, identity(root))
        (graph,) = trace_model(copy.deepcopy(callee), args)
        patch = Patch(kind="dispatch", fingerprint=graph.fingerprint, source="EAGER = True\n", **WORDS)
        call = describe_call(callee, *flatten(args, {})).model_copy(update={"recipe": recipe_of(args, {})})
        manifest = Manifest(model=identity(root), covers=[Coverage(call=call, patches=[patch.id])])
        return kernelopt.load(model, save_bundle(tmp_path / "bundle", [patch], manifest))

    return loaded


class Average:
    def __init__(self):
        self.value = torch.zeros(2, 2)

    def __call__(self, x):
        self.value = self.value + x
        return self.value


@dataclasses.dataclass(slots=True)
class Total:
    value: torch.Tensor
    count: int = 0


class Stateful(nn.Module):
    def __init__(self):
        super().__init__()
        self.layer, self.average, self.total = nn.Linear(2, 2), Average(), Total(torch.zeros(2, 2))
        self.method, self.counts = Average().__call__, np.zeros(2)

    def note(self, x):
        self.total.value += x
        self.total.count += 1
        self.counts += 1
        return self.layer(self.average(x) + self.method(x))

    def forward(self, x):
        return self.layer(self.average(x))

    def sums(self):
        held = self.average.value, self.method.__self__.value, self.total.value, self.counts
        return [*(float(each.sum()) for each in held), self.total.count]


def test_state_in_any_object_is_put_back_and_kept_for_the_next_call(load):
    model = Stateful().eval()
    workload = record(model, lambda m: (m.note(X), m(X)))
    assert model.sums() == [0] * 5
    state = workload.calls[1].state[""]
    assert (state["average"].value.sum(), state["total"].count, state["counts"].sum()) == (6, 1, 2)
    kernelopt.warmup(load(model, "forward", X))
    assert model.sums() == [0] * 5


class Picks(nn.Module):
    def forward(self, x, pick=(0, 1), options=None):
        return x[pick] * 2


@pytest.mark.filterwarnings("ignore::kernelopt.errors.FallbackWarning")
def test_a_list_is_not_taken_for_its_tuple_default(load, monkeypatch):
    monkeypatch.setattr("kernelopt.runtime.graph_backend.cached_compile", lambda module, *_: module.forward)
    model = Picks()
    fast = load(model, "forward", X)
    for pick in ((0, 1), [0, 1], (0, 1)):
        close(fast(X, pick=pick), model(X, pick=pick))


def test_an_object_without_tensors_may_change_its_length(tmp_path):
    class Tagged(nn.Module):
        def forward(self, context, x):
            return x.sin()

    model, args = Tagged().eval(), [types.SimpleNamespace(tags=["a"]), X]
    (graph,) = trace_model(model, args)
    region, source = GraphIndex(graph).cut(["sin"]).region, "def forward(x):\n    return x.sin()\n"
    patches = [
        Patch(kind="graph", fingerprint=region.fingerprint, region=region, source=source, **WORDS),
        Patch(kind="dispatch", fingerprint=graph.fingerprint, source="EAGER = True\n", **WORDS),
    ]
    fast = kernelopt.load(model, bundle_for(tmp_path / "bundle", model, args, patches))
    for tags in (["a"], ["b"], [], ["a", "b"]):
        close(fast(types.SimpleNamespace(tags=tags), X), X.sin())
    assert kernelopt.stats(fast) == Stats(patched=4)


@dataclasses.dataclass
class Link:
    others: list
    x: torch.Tensor


@pytest.mark.filterwarnings("ignore:Sparse CSR", "ignore:The PyTorch API of nested")
def test_an_argument_may_hold_irregular_tensors_and_cycles(load):
    link, table = Link([], X), {}
    link.others.append(Link([link], X))
    table["self"] = table
    irregular = [X.to_sparse_csr(), torch.nested.nested_tensor([X, X[:1]])]
    options = types.SimpleNamespace(link=link, table=table, irregular=irregular)
    fast = load(Picks(), "forward", X, (0, 1), options)
    close(fast(X, options=options), X[0, 1] * 2)
    assert kernelopt.stats(fast) == Stats(patched=1)
    with pytest.warns(FallbackWarning, match="can't make up"):
        kernelopt.warmup(fast)
    assert len({call_key(fast, [each], "") for each in (X, *irregular)}) == 3
    other = map_tensors(torch.clone, options)
    assert other.link.others[0].others[0] is other.link is not link


@pytest.mark.filterwarnings("ignore:Sparse CSR", "ignore:The PyTorch API of nested")
def test_layers_that_take_irregular_tensors_are_recorded_as_part_of_their_caller():
    encoder = nn.TransformerEncoder(nn.TransformerEncoderLayer(2, 2, 4, batch_first=True), 2).eval()
    padding = torch.tensor([[False, True]])
    (call,) = record(encoder, lambda m: m(X[None], src_key_padding_mask=padding)).calls
    assert call.entry == "forward"

    class Spread(nn.Linear):
        def forward(self, x, edges):
            return edges @ x

    class Graph(nn.Module):
        def __init__(self):
            super().__init__()
            self.layer, self.spread, self.edges = nn.Linear(2, 2), Spread(2, 2), X.to_sparse_csr()

        def forward(self, x):
            return self.spread(self.layer(x), self.edges)

    assert [each.entry for each in record(Graph().eval(), lambda m: m(X)).calls] == ["forward"]


class Stack(nn.Module):
    def __init__(self):
        super().__init__()
        self.layers = nn.ModuleList(nn.Linear(2, 2) for _ in range(3))

    def encode(self, x):
        return self.layers[1](x)

    def forward(self, x):
        for layer in self.layers:
            x = layer(x)
        return self.encode(x)


def test_a_model_with_a_served_submodule_may_be_a_layer_of_a_compiled_one(load):
    model = Stack()
    fast = load(model, "layers.1.forward", X)
    close(torch.compile(nn.Sequential(fast, nn.Tanh()), backend="eager")(X), model(X).tanh())
    assert kernelopt.stats(fast) == Stats(patched=2)


def test_a_copy_that_is_made_while_recording_is_a_model_of_its_own():
    def run(m):
        copies.extend([copy.deepcopy(m), pickle.loads(pickle.dumps(m)), copy.copy(m)])
        m(X)

    model, copies = Stack().eval(), []
    assert [call.entry for call in record(model, run).calls] == ["forward"]
    assert all(vars(other).keys() == vars(model).keys() for other in copies)
    for other in copies[:2]:
        for parameter in other.parameters():
            parameter.zero_()
        assert not other(X).any() and model(X).any()


def test_a_served_method_may_be_wrapped_on_the_instance(load):
    model = Stack()
    fast, expected = load(model, "encode", X), model.encode(X) + 1
    inner = fast.encode
    fast.encode = lambda x: inner(x) + 1
    close(fast.encode(X), expected)
    assert kernelopt.stats(fast) == Stats(patched=1)


def test_a_copy_of_a_pipeline_keeps_its_bundle(load):
    fast = load(types.SimpleNamespace(stack=Stack()), "stack.layers.1.forward", X)
    for other in (copy.deepcopy(fast), pickle.loads(pickle.dumps(copy.deepcopy(fast)))):
        other.stack.layers[1].weight.zero_()
        close(other.stack.encode(X), other.stack.layers[1].bias.expand(2, 2))
        assert kernelopt.stats(other) == Stats(patched=1)
    assert fast.stack.layers[1].weight.any()


def test_rearranging_layers_puts_no_twin_into_the_users_model(load):
    model = Stack()
    fast = load(model, "layers.1.forward", X)
    del fast.layers[2]
    fast.layers.insert(0, nn.Linear(2, 2))
    fast.last = fast.layers[2]
    assert {type(each) for each in (*model.layers, model.last)} == {nn.Linear}
    fast.last(X)
    assert kernelopt.stats(fast) == Stats(patched=1)


def test_warmup_makes_up_a_defaultdict(load, recwarn):
    class Keyed(nn.Module):
        def forward(self, named):
            return named["a"] + 1

    fast = load(Keyed(), "forward", collections.defaultdict(list, a=X))
    kernelopt.warmup(fast)
    assert not [each for each in recwarn if each.category is FallbackWarning]
    assert kernelopt.runtime.loader.applied(fast)
