import copy
import random

import numpy as np
import pytest
import torch
from torch import nn

import kernelopt
from kernelopt.configs.layers import resolve
from kernelopt.errors import InputError
from kernelopt.tools.workload import build, outline_of, running, subjects_of
from kernelopt.tools.workload.recorder import record
from kernelopt.tools.workload.sources.stashed import stash_with
from kernelopt.verification.accuracy.handover import named_tensors
from kernelopt.verification.cases.model_problem import ModelProblem
from kernelopt.verification.cases.trials import Survey, Trial


class Cache:
    def __init__(self, rows=0):
        self.rows, self.at = torch.zeros(rows, 4), torch.tensor(0)


class Codec(nn.Module):
    def __init__(self):
        super().__init__()
        self.down, self.up, self.norm = nn.Linear(8, 4), nn.Linear(4, 8), nn.BatchNorm1d(4)
        self.act, self.core = nn.Tanh(), nn.Linear(4, 4)
        self.register_buffer("seen", torch.zeros(4))

    def encode(self, x, scale=1.0):
        return self.act(self.act(self.norm(self.down(x)))) * scale

    def decode(self, z):
        return self.up(z)

    def forward(self, x):
        return self.decode(self.encode(x))

    def sample(self, z, steps):
        for _ in range(steps):
            z = self.core(z) + torch.randn_like(z)
        return self.decode(z)

    def labels(self, x):
        return self.encode(x).argmax(1).tolist()

    def grow(self, z, cache):
        cache.rows = torch.cat([cache.rows, self.core(z)])
        return cache.rows.sum(0)

    def write(self, z, cache):
        cache.rows[cache.at] = self.core(z)[0]
        cache.at += 1
        self.seen += z[0]
        return cache.rows.sum(0) + self.seen

    def remember(self, x):
        self.memory = self.down(x)

    def recall(self, z):
        return self.up(z + self.memory)

    def lazy(self, z):
        if not hasattr(self, "ramp"):
            self.ramp = torch.arange(4.0)
        return self.core(z) + self.ramp


X, Z = torch.linspace(-1, 1, 16).view(2, 8), torch.linspace(-1, 1, 4).view(1, 4)


def steps(method, cache, count):
    return lambda m: [getattr(m, method)(Z, cache) for _ in range(count)]


@pytest.mark.parametrize(
    ("run", "calls", "left"),
    [
        (lambda m: m(X), [("forward", 1)], {}),
        (lambda m: m.forward(X), [("forward", 1)], {}),
        (lambda m: m.decode(m.encode(X)), [("encode", 1), ("decode", 1)], {}),
        (
            lambda m: [m.encode(X), m.encode(x=-X), m.encode(X, 1.0), m.encode(X, 2.0)],
            [("encode", 3), ("encode", 1)],
            {},
        ),
        (lambda m: m.sample(Z, 3), [("core.forward", 3), ("decode", 1)], {}),
        (lambda m: m.labels(X), [("encode", 1)], {}),
        (lambda m: m.down(X), [("down.forward", 1)], {}),
        (steps("write", Cache(5), 5), [("write", 5)], {}),
        (steps("grow", Cache(), 30), [("grow", 1)], {"grow": 29}),
        (lambda m: [m.decode(torch.ones(n, 4)) for n in (*range(1, 12), 7)], [("decode", 2)], {"decode": 10}),
    ],
)
def test_the_outermost_calls_that_compute_are_recorded(run, calls, left):
    workload = record(Codec().eval(), run)
    assert ([(call.entry, call.count) for call in workload.calls], workload.left) == (calls, left)


@pytest.mark.parametrize("fails", [False, True])
def test_the_model_and_the_random_state_are_left_as_they_were(fails):
    def run(m):
        m.train().encode(X)
        m.remember(X)
        m.up.weight.data.mul_(2)
        m.sample(Z, 2), random.random(), np.random.rand()
        if fails:
            raise KeyError("mine")

    def draws():
        return torch.get_rng_state().tolist(), random.getstate(), np.random.get_state()[2]

    model = Codec().eval()
    before, drawn = copy.deepcopy(model), draws()
    if fails:
        with pytest.raises(KeyError, match="mine"):
            record(model, run)
    else:
        record(model, run)
    assert draws() == drawn
    torch.testing.assert_close(model.state_dict(), before.state_dict(), rtol=0, atol=0)
    assert [(vars(m).keys(), m.training) for m in model.modules()] == [
        (vars(m).keys(), False) for m in before.modules()
    ]


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"run": lambda m: None}, "made no call on the Codec"),
        ({"run": lambda m: m.double()(X.double())}, "moves or casts the weights of `down`"),
        ({"run": lambda m: m.add_module("more", nn.ReLU())}, "adds or replaces layers"),
        ({"run": lambda m: m(X), "example_inputs": X}, "in place of example inputs"),
        ({"example_inputs": lambda m: m(X)}, "run=function"),
        ({"run": lambda m: m(X), "shapes": "batch=1,2"}, "a call at each size"),
    ],
)
def test_a_function_that_cannot_be_recorded_is_refused(given, message):
    model = Codec().eval()
    with pytest.raises(InputError, match=message):
        kernelopt.optimize(model, **given)
    assert model(X).dtype == torch.float32 and not hasattr(model, "more")


def test_a_model_without_forward_is_told_of_run():
    with pytest.raises(InputError, match="ModuleDict has no forward"):
        kernelopt.optimize(nn.ModuleDict({"codec": Codec()}), X)


def rebuilt(run, folder):
    model = Codec().eval()
    subjects = subjects_of(resolve({"model": stash_with(model, record(model, run), folder)}))
    return model, subjects[-1], build(subjects[-1])


@pytest.mark.parametrize(("method", "rows"), [("write", 1), ("grow", 2)])
def test_each_timed_or_compared_pass_starts_from_the_recorded_state(tmp_path, method, rows):
    model, subject, built = rebuilt(steps(method, Cache(rows), 1), tmp_path)
    results = []
    with running(subject):
        expected = getattr(model, method)(Z, Cache(rows))

        def noted(*args):
            results.append(built.model(*args))

        built.latency_ms(noted, "cpu")
        built.kernel_times(noted, "cpu")
        built.rewind()
        problem = ModelProblem(subject, built, Survey())
        for _ in range(3):
            problem.load(Trial(style="given", seed=0))
            compared = problem.observe(problem.reference, 0)
            results.append(next(iter(compared.values())))
    assert len(results) > 10 and all(torch.equal(result, expected) for result in results)
    # The cache's new rows are compared too.
    assert any(each.shape == (rows + (method == "grow"), 4) for each in named_tensors(compared).values())


def test_a_call_is_built_with_what_earlier_calls_left_and_with_its_own_strides(tmp_path):
    z = torch.randn(4, 2, 8)[0, :, ::2]
    model, subject, built = rebuilt(lambda m: (m.remember(X), m.recall(z)), tmp_path)
    model.remember(X)
    assert (subject.entry, built.args[0].stride(), built.rewind) == ("recall", (8, 2), None)
    torch.testing.assert_close(built.call(built.model), model.recall(z))


def test_a_cache_that_the_first_call_fills_is_not_emptied_for_timing(tmp_path):
    assert rebuilt(lambda m: m.lazy(Z), tmp_path)[2].rewind is None


def test_a_factory_may_return_a_function(tmp_path):
    (tmp_path / "net.py").write_text(
        "import torch\n"
        "def make():\n"
        "    model = torch.nn.Sequential(torch.nn.Linear(4, 2), torch.nn.Linear(2, 3))\n"
        "    return model, lambda m: [m[1](m[0](torch.randn(5, 4))) for _ in range(2)]\n"
    )
    (whole,) = subjects_of(
        resolve({"model": f"{tmp_path}/net.py:make", "dtype": "bfloat16", "device": "cpu"})
    )
    subjects = outline_of(whole).subjects(whole, {})
    assert [(each.entry, each.count) for each in subjects] == [("0.forward", 2), ("1.forward", 2)]
    one, other = build(subjects[1]), build(subjects[1])
    assert (one.args[0].shape, one.args[0].dtype) == ((5, 2), torch.bfloat16)
    assert torch.equal(one.call(one.model), other.call(other.model))
