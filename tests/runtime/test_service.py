"""Small random models with the playbook's patches, under random sequences of what a service does to a model.

Each step is taken on two equal models, one of them loaded. After it, their results must have the same values
and share memory in the same way.
"""

import contextlib
import copy
import itertools
import random
import warnings

import pytest
import torch
import torch.nn.functional as F
from torch import nn

import kernelopt
from kernelopt.agents.playbook.rule import propose
from kernelopt.agents.playbook.rules import fold_batch_norm, folded_scales, reduced_matmul
from kernelopt.configs.cards import known_card
from kernelopt.errors import FallbackWarning
from kernelopt.ir.aten import GraphIndex
from kernelopt.records.patch import Patch
from kernelopt.records.roles import Brief, Capture
from kernelopt.records.subject import Subject
from kernelopt.runtime.backend import Stitched
from kernelopt.runtime.compile.trace import trace_model
from kernelopt.runtime.loader import applied
from tests.bundles import bundle_for

# From the input, a convolution's output and the scores, to one more result.
RESULTS = [
    lambda own, x, y, z: z.clone().detach(),
    lambda own, x, y, z: z.detach(),
    lambda own, x, y, z: z[1:],
    lambda own, x, y, z: z * 1,
    lambda own, x, y, z: z[:, None].expand(-1, 3),
    lambda own, x, y, z: F.dropout(input=z, training=False),
    lambda own, x, y, z: y,
    lambda own, x, y, z: y.flatten(1),
    lambda own, x, y, z: y.chunk(2, 1)[1],
    lambda own, x, y, z: y.view(torch.int32).view(torch.float32).mT,
    lambda own, x, y, z: x.contiguous(),
    lambda own, x, y, z: x.clone(),
    lambda own, x, y, z: x[1, :, 2:],
    lambda own, x, y, z: own.head.weight[0],
    lambda own, x, y, z: own.head.bias.clone(),
]


class Model(nn.Module):
    def __init__(self, results, keeps_state=False, writes=False):
        super().__init__()
        self.conv, self.norm = nn.Conv2d(3, 4, 3, padding=1), nn.BatchNorm2d(4)
        self.hidden, self.head = nn.Linear(4, 8), nn.Linear(8, 16)
        self.gain, self.centre = nn.Parameter(torch.rand(8) + 0.5), torch.zeros(1)
        self.results, self.keeps_state, self.writes, self.scale = results, keeps_state, writes, 2.0

    def forward(self, x):
        if self.keeps_state:
            self.centre.mul_(0.5).add_(x.mean())
            torch._dynamo.graph_break()
        y = self.norm(self.conv(x.mul_(2) if self.writes else x))
        hidden = (self.hidden(y.mean((2, 3))) * self.gain).relu()
        z = (self.head(hidden) * self.scale - self.centre).mean(-1)
        return z, *[result(self, x, y, z) for result in self.results]


def patches_of(model, x, dispatch):
    patches = []
    for graph in trace_model(copy.deepcopy(model), [x.clone()]):
        capture = Capture(
            machine=known_card("h100", device=x.device.type, name="test"), graphs=[graph], eager_ms=1.0
        )
        brief = Brief(subject=Subject(model="test"), capture=capture, keep_vendor_calls=x.is_cuda)
        for rule in (fold_batch_norm, folded_scales, reduced_matmul):
            patches += itertools.islice(propose(rule.RULES, GraphIndex(graph), brief), 1)
        words = {"description": "test", "family": "test"}
        patches += [Patch(kind="dispatch", fingerprint=graph.fingerprint, source=dispatch, **words)] * bool(
            dispatch
        )
    return patches


def some_weight(model, draw):
    return draw.choice([*model.parameters(), model.norm.running_mean, model.centre])


def through_data(model, draw):
    some_weight(model, draw).data.view(-1)[-1] += 1


def through_numpy(model, draw):
    weight = some_weight(model, draw).detach()
    (weight if weight.is_cuda else weight.numpy())[...] *= -1


def moving_average(model, draw):
    weights = [each.data for each in model.parameters()]
    torch._foreach_lerp_(weights, [torch.full_like(each, draw.random()) for each in weights], 0.3)


def new_state(model, draw):
    state = {name: each * 0.5 if each.dim() else each for name, each in model.head.state_dict().items()}
    model.head.load_state_dict(state, assign=draw.random() < 0.5)


def new_memory(model, draw):
    model.conv.weight.data = model.conv.weight.flip(0)


def swapped(model, draw):
    torch.utils.swap_tensors(model.head.weight, nn.Parameter(-model.head.weight))


def training_spell(model, draw):
    nn.BatchNorm2d.forward(
        model.norm.train(), torch.arange(32.0).view(2, 4, 2, 2).to(model.gain) * draw.random()
    )
    model.norm.eval()


def round_trip(model, draw):
    model.double().float()


def banned_score(model, draw):
    model.hidden.bias.data[0] = draw.choice([-torch.inf, 0.5])


def new_attribute(model, draw):
    model.scale = 5 - model.scale


def own_hook(model, draw):
    if model.norm._forward_hooks:
        model.norm._forward_hooks.clear()
    else:
        model.norm.register_forward_hook(lambda _, __, result: result + 1)


EDITS = [
    through_data,
    through_numpy,
    moving_average,
    new_state,
    new_memory,
    swapped,
    training_spell,
    banned_score,
]
STEPS = [*EDITS, *EDITS, round_trip, new_attribute, own_hook]


def negated_linear(module, args, result):
    return -result if isinstance(module, nn.Linear) else None


def sharing(model, x, results):
    """For each result: the first tensor with its storage, its place there, and the first that it is."""
    tensors = [x, *model.parameters(), *results]
    storages = [each.untyped_storage().data_ptr() for each in tensors]
    found = []
    for result, storage in list(zip(tensors, storages, strict=True))[-len(results) :]:
        first = storages.index(storage)
        steps = result.stride() if storages.count(storage) > 1 or 0 in result.stride() else None
        found.append(
            (
                first,
                result.data_ptr() - tensors[first].data_ptr(),
                steps,
                [*map(id, tensors)].index(id(result)),
            )
        )
    return found


def assert_same_call(fast, eager, x):
    ours, theirs = x.clone(), x.clone()
    results, expected = fast(ours), eager(theirs)
    tolerance = 2e-2 if x.is_cuda else 1e-4
    torch.testing.assert_close(
        (ours, *results), (theirs, *expected), rtol=tolerance, atol=tolerance, equal_nan=True
    )
    assert sharing(fast, ours, results) == sharing(eager, theirs, expected)
    # Callers change their results in place.
    for scores in (results[0], expected[0]):
        scores.zero_()
    return results


CASES = [("cpu", "EAGER = True\n", seed) for seed in range(6)] + [("cpu", "", 6)]
CASES += [
    pytest.param("cuda", dispatch, seed, marks=pytest.mark.gpu)
    for dispatch in ("REPLAY = True\n", "")
    for seed in range(4)
]


@pytest.mark.parametrize(("device", "dispatch", "seed"), CASES)
def test_a_loaded_model_stays_equal_to_eager(device, dispatch, seed, tmp_path):
    draw = random.Random(seed)
    torch.manual_seed(seed)
    torch.compiler.reset()
    with torch.inference_mode(seed % 3 == 2), torch.no_grad(), warnings.catch_warnings():
        warnings.simplefilter("ignore", FallbackWarning)
        with torch.device(device):
            model = Model(draw.sample(RESULTS, 5), seed % 2 == 1, seed % 4 == 0).eval()
            x = torch.randn(2, 3, 4, 4)
        eager, patches = copy.deepcopy(model), patches_of(model, x, dispatch)
        fast = kernelopt.load(model, bundle_for(tmp_path / "bundle", model, [x], patches))
        assert_same_call(fast, eager, x)
        assert sum(patch.kind == "graph" and patch.id in applied(fast) for patch in patches) >= 2
        # Without a dispatch patch, each change of the graph costs a compile in Inductor.
        for number in range(16):
            step, state = draw.choice(STEPS if dispatch else EDITS), draw.random()
            for each in (draw.choice([model, fast]), eager):
                step(each, random.Random(state))
            hooked = number == 8 and dispatch
            with (
                nn.modules.module.register_module_forward_hook(negated_linear)
                if hooked
                else contextlib.nullcontext()
            ):
                earlier = assert_same_call(fast, eager, torch.randn_like(x))
                later = assert_same_call(fast, eager, torch.randn_like(x))
            assert earlier[0].data_ptr() != later[0].data_ptr()
            # `swap_tensors` refuses a weight of which a view is still held.
            del earlier, later


@pytest.mark.parametrize("patched", [False, True])
def test_results_share_memory_as_eagers_do_at_any_size(patched):
    model = Model(RESULTS).eval()
    patches = patches_of(model, torch.randn(5, 3, 4, 4), "") if patched else []
    stitched = Stitched(model, patches, dynamic=True)
    for batch in (5, 7):
        x = torch.randn(batch, 3, 4, 4)
        results, expected = stitched(x), model(x)
        torch.testing.assert_close(results, expected)
        assert sharing(model, x, results) == sharing(model, x, expected)
    assert (stitched.backend.graphs, bool(stitched.applied)) == (1, patched)


@pytest.mark.parametrize("named", [False, True])
def test_a_weight_may_become_another_view_of_its_memory(named, tmp_path):
    model, x = nn.Sequential(nn.Conv2d(3, 4, 3), nn.BatchNorm2d(4)).eval(), torch.randn(2, 3, 4, 4)
    bundle = bundle_for(tmp_path / "bundle", model, [x], patches_of(model, x, "EAGER = True\n"))
    options = {"backend": "kernelopt", "options": {"bundle": bundle}, "dynamic": False}
    fast = torch.compile(model, **options) if named else kernelopt.load(model, bundle)
    for tensors, view in [
        ([], None),
        ([model[0].weight], lambda each: each.mT),
        (model.state_dict(keep_vars=True).values(), lambda each: each[:2] if each.dim() else each),
    ]:
        for tensor in tensors:
            tensor.data = view(tensor.data)
        with warnings.catch_warnings(action="ignore", category=FallbackWarning):
            for _ in range(2):
                torch.testing.assert_close(fast(x), model(x))


def test_forward_may_assign_a_weights_data(tmp_path):
    class Constrained(nn.Sequential):
        def forward(self, x):
            self[0].weight.data = self[0].weight.data * 0.5
            return super().forward(x)

    model, x = Constrained(nn.Conv2d(3, 4, 3), nn.BatchNorm2d(4)).eval(), torch.randn(2, 3, 4, 4)
    eager = copy.deepcopy(model)
    fast = kernelopt.load(
        model, bundle_for(tmp_path / "bundle", model, [x], patches_of(model, x, "EAGER = True\n"))
    )
    for _ in range(3):
        torch.testing.assert_close((fast(x), fast[0].weight), (eager(x), eager[0].weight))
