import copy
import dataclasses
import gc
import json
import pickle
import subprocess
import sys
import threading
import warnings
import weakref
from concurrent.futures import ThreadPoolExecutor, wait
from pathlib import Path

import pytest
import torch
from torch import nn
from torch.autograd import forward_ad

import kernelopt
from kernelopt.errors import BundleError, FallbackWarning, UncoveredCallError
from kernelopt.ir.aten import GraphIndex
from kernelopt.records.bundle import Evidence
from kernelopt.records.patch import Patch
from kernelopt.runtime.backend import stitch
from kernelopt.runtime.bundle import read_bundle, save_bundle
from kernelopt.runtime.calls import flatten
from kernelopt.runtime.compile.patches import GraphPatch
from kernelopt.runtime.compile.trace import trace_model
from kernelopt.runtime.launch.fold import Folded
from kernelopt.runtime.loader import applied
from tests.bundles import bundle_for, router_of

CPU = pytest.param(("cpu", "EAGER = True\n"), id="cpu")
REPLAY = pytest.param(("cuda", "REPLAY = True\n"), id="replay", marks=pytest.mark.gpu)
PLAIN = pytest.param(("cuda", None), id="plain", marks=pytest.mark.gpu)


def close(actual, expected):
    # On a GPU these convolutions may use TF32.
    tolerance = 1e-2 if actual.is_cuda else 1e-5
    torch.testing.assert_close(actual, expected, rtol=tolerance, atol=tolerance)


@pytest.fixture(params=[CPU, REPLAY, PLAIN])
def loaded(request, make_net, patches_for, tmp_path):
    device, dispatch = request.param
    model, x = make_net(device), torch.randn(2, 4, 6, 6, device=device)
    patches = patches_for(model, x, dispatch=dispatch)
    fast = kernelopt.load(model, bundle_for(tmp_path / "bundle", model, [x], patches))
    for _ in range(3):
        close(fast(x), model(x))
    assert applied(fast) == {patch.id for patch in patches}
    return model, fast, x


@pytest.fixture
def bundle(make_net, patches_for, tmp_path):
    model, x = make_net(), torch.randn(2, 4, 6, 6)
    return bundle_for(tmp_path / "bundle", model, [x], patches_for(model, x))


def test_it_stands_in_for_the_model(loaded):
    model, fast, x = loaded
    assert isinstance(fast, type(model))
    assert fast.label == "net"
    assert list(fast.state_dict()) == list(model.state_dict())
    first = fast(x)
    close(fast.forward(-x), model(-x))
    close(first, model(x))
    twin = copy.deepcopy(fast)
    twin.body[3].bias.add_(1)
    close(twin(x), first + 1)
    close(fast(x), first)


def test_it_follows_every_change_of_the_weights(loaded, make_net):
    model, fast, x = loaded

    def train():
        model.train()(5 * x + 3)
        model.eval()

    def edit_data():
        model.body[0].weight.data.mul_(2)

    def foreach():
        torch._foreach_mul_([each.data for each in model.body[1].parameters()], -2.0)

    def one_value():
        model.body[3].running_mean.data[-1] += 1

    def fused_step():
        weight = model.body[0].weight
        weight.grad = torch.ones_like(weight)
        torch.optim.SGD([weight], lr=0.2, fused=True).step()

    def replace():
        model.body[2].weight = nn.Parameter(torch.randn_like(model.body[2].weight) / 6)

    def move():
        fast.double().body[0].weight.data.neg_()
        fast.float()

    changes = [
        lambda: fast.load_state_dict(make_net().state_dict()),
        lambda: model.body[1].weight.mul_(3),
        train,
        edit_data,
        foreach,
        one_value,
        fused_step,
        replace,
        move,
    ]
    for change in changes:
        before = fast(x)
        change()
        assert (model(x) - before).abs().max() > 0.1
        close(fast(x), model(x))
        close(fast(x), model(x))
    assert kernelopt.stats(fast).fallback == 0


def test_a_changed_attribute_is_not_served_by_the_old_graph(loaded):
    model, fast, x = loaded
    fast.scale = 2
    for _ in range(2):
        close(fast(x), model(x))
    fast.scale = 1
    for _ in range(2):
        close(fast(-x), model(-x))


def warmed(model, bundle, x, calls=2):
    """The loaded model once it starts early, and the one compile that serves it."""
    fast = kernelopt.load(model, bundle)
    for _ in range(calls):
        fast(x)
    (stitched,) = router_of(fast).stitched.values()
    return fast, stitched


def test_a_graph_that_starts_before_its_guards_runs_once_a_call(make_net, bundle, monkeypatch):
    model, x, spaced = make_net(), torch.randn(2, 4, 6, 6), torch.randn(2, 4, 6, 12)[..., ::2]
    fast, stitched = warmed(model, bundle, x)
    launcher, guarded, early = stitched.backend.whole, stitched._compiled, []
    run = launcher._run
    monkeypatch.setattr(launcher, "_run", lambda *given: early.append("run") or run(*given))
    monkeypatch.setattr(stitched, "_compiled", lambda *args: early.append("guards") or guarded(*args))
    close(fast(-x), model(-x))
    assert early == ["run", "guards"]
    close(fast(spaced), model(spaced))
    assert early[2:] == ["guards"]


def test_a_head_start_comes_before_routing_and_stops_where_it_guesses_wrong(
    make_net, patches_for, tmp_path, monkeypatch
):
    class Scaled(nn.Module):
        def __init__(self):
            super().__init__()
            self.net = make_net()

        def forward(self, x, by=1):
            return self.net(x) * by

    model, x, steps = Scaled().eval(), torch.randn(2, 4, 6, 6), []
    fast, stitched = warmed(model, bundle_for(tmp_path / "bundle", model, [x], patches_for(model, x)), x)
    router, launcher = router_of(fast), stitched.backend.whole
    run, serve, router._plain = launcher._run, router._serve, model
    monkeypatch.setattr(launcher, "_run", lambda *given: steps.append("run") or run(*given))
    monkeypatch.setattr(router, "_serve", lambda *given: steps.append("route") or serve(*given))
    close(fast(-x), model(-x))
    assert steps == ["run", "route"]
    with pytest.warns(FallbackWarning):
        for _ in range(6):
            close(fast(x, by=2), model(x, by=2))
            close(fast(x), model(x))
    assert steps.count("run") == 1 + 6 + 2


def test_a_model_that_assigns_its_state_anew_is_folded_once_and_run_once_a_call(
    make_net, patches_for, tmp_path, monkeypatch
):
    class Stateful(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.net = make_net()
            self.register_buffer("state", torch.zeros(2, 144))

        def forward(self, x):
            self.state = 0.5 * self.state + self.net(x)
            return self.state

    model, x, steps = Stateful().eval(), torch.randn(2, 4, 6, 6), []
    bundle = bundle_for(tmp_path / "bundle", model, [x], patches_for(model, x))
    fast, stitched = warmed(model, bundle, x, calls=4)
    launcher, before = stitched.backend.whole, model.state
    run = launcher._run
    monkeypatch.setattr(launcher, "_run", lambda *given: steps.append("run") or run(*given))
    monkeypatch.setattr(Folded, "renew", lambda *_: steps.append("fold"))
    close(fast(x), 0.5 * before + model.net(x))
    assert steps == ["run"]


def test_what_an_early_start_raises_is_left_to_the_guards(make_net, bundle, monkeypatch):
    model, x, failures = make_net(), torch.randn(2, 4, 6, 6), [AssertionError("expected size 10==5")]
    fast, stitched = warmed(model, bundle, x)
    run = stitched.backend.whole._run

    def failing_once(*given):
        if failures:
            raise failures.pop()
        return run(*given)

    monkeypatch.setattr(stitched.backend.whole, "_run", failing_once)
    close(fast(-x), model(-x))
    assert not failures


def test_a_hook_added_later_runs_until_it_is_removed(loaded):
    model, fast, x = loaded
    plain = model(x)
    for module in (fast, model.body[3]):
        with module.register_forward_hook(lambda _, __, result: result + 2):
            close(fast(x), plain + 2)
        close(fast(x), plain)


def test_hooks_that_take_keywords_run_too(loaded):
    model, fast, x = loaded
    layer = model.body[3]
    with layer.register_forward_hook(lambda _, __, ___, result: result + 2, with_kwargs=True):
        close(fast(x), model(x))
    with layer.register_forward_pre_hook(lambda _, args, named: ((args[0] + 2,), named), with_kwargs=True):
        close(fast(x), model(x))


def test_a_backward_hook_added_later_runs(make_net, patches_for, tmp_path):
    model, x, seen = make_net(), torch.randn(2, 4, 6, 6), []
    fast = kernelopt.load(model, bundle_for(tmp_path / "bundle", model, [x], patches_for(model, x)))
    with torch.enable_grad(), pytest.warns(FallbackWarning):
        fast(x)
        model.body[3].register_full_backward_hook(lambda *_: seen.append(True))
        fast(x).sum().backward()
    assert seen


def test_a_hook_reaches_a_graph_that_compiled_later(make_net, patches_for, tmp_path):
    model, x, spaced = make_net(), torch.randn(2, 4, 6, 6), torch.randn(2, 4, 6, 12)[..., ::2]
    patches = patches_for(model, x) + patches_for(model, spaced)
    fast = kernelopt.load(model, bundle_for(tmp_path / "bundle", model, [x], patches))
    fast(x)
    plain = fast(spaced)
    with model.body[3].register_forward_hook(lambda _, __, result: result + 2):
        close(fast(spaced), plain + 2)


def test_other_instances_of_its_class_use_their_own_layers(make_net, patches_for, tmp_path):
    model, x = make_net().body, torch.randn(2, 4, 6, 6)
    fast = kernelopt.load(model, bundle_for(tmp_path / "bundle", model, [x], patches_for(model, x)))
    head = fast[:2]
    for part in (head, head.forward, copy.deepcopy(head), pickle.loads(pickle.dumps(head))):
        close(part(x), model[:2](x))
    close(type(fast)(nn.ReLU())(x), x.relu())


def test_a_model_that_copies_itself_gets_its_own_weights(make_net, patches_for, tmp_path):
    model, x = torch.fx.symbolic_trace(make_net().body).eval(), torch.randn(2, 4, 6, 6)
    other = copy.deepcopy(
        kernelopt.load(model, bundle_for(tmp_path / "bundle", model, [x], patches_for(model, x)))
    )
    other.get_submodule("3").bias.add_(1)
    close(other(x), model(x) + 1)
    assert len(applied(other)) == 2


def test_forward_can_be_wrapped_and_the_models_own_refresh_stays(make_net, bundle):
    model, x = make_net(), torch.randn(2, 4, 6, 6)
    plain = model(x)
    type(model).refresh = lambda _: "its own"
    try:
        fast = kernelopt.load(model, bundle)
        assert fast.refresh() == "its own"
    finally:
        del type(model).refresh
    with fast.register_forward_hook(lambda _, __, result: result + 2):
        close(fast.forward(x), plain)
    inner = fast.forward
    fast.forward = lambda value: inner(value)
    close(fast(x), plain)


def test_weights_made_in_inference_mode_can_be_loaded(make_net, bundle):
    with torch.inference_mode():
        model, x = make_net(), torch.randn(2, 4, 6, 6)
        fast = kernelopt.load(model, bundle)
        fast(x)
        fast.load_state_dict(make_net().state_dict())
        close(fast(x), model(x))


def test_it_keeps_its_patches_inside_a_larger_compiled_model(make_net, bundle):
    model, x = make_net(), torch.randn(2, 4, 6, 6)
    fast = kernelopt.load(model, bundle)
    close(torch.compile(nn.Sequential(fast, nn.ReLU()), backend="eager")(x), model(x).relu())
    assert len(applied(fast)) == 2


@pytest.mark.parametrize("moved", [False, True])
def test_dropping_or_moving_it_frees_its_folded_weights(make_net, bundle, moved):
    model = make_net()
    fast = kernelopt.load(model, bundle)
    fast(torch.randn(2, 4, 6, 6))
    (stitched,) = router_of(fast).stitched.values()
    folded = [weakref.ref(one.folded.tensors[0]) for one in stitched.backend.whole._instances.values()]
    fast.float()
    assert folded[0]() is not None
    if moved:
        fast.double()
    else:
        del fast, stitched
    gc.collect()
    assert [reference() for reference in folded] == [None]


@pytest.mark.gpu
def test_a_replay_survives_memory_that_others_free(make_net, patches_for, tmp_path):
    model = nn.Sequential(make_net(), nn.Linear(144, 32768), nn.Linear(32768, 16)).cuda().eval()
    x = torch.randn(2, 4, 6, 6, device="cuda")
    patches = patches_for(model, x, dispatch="REPLAY = True\n")
    fast = kernelopt.load(model, bundle_for(tmp_path / "bundle", model, [x], patches))
    other = torch.compile(nn.Linear(6, 6).cuda(), mode="reduce-overhead")
    copies = {name: tensor.clone() for name, tensor in model.state_dict().items()}
    for free in (lambda: [other(x) for _ in range(3)], lambda: model.load_state_dict(copies, assign=True)):
        fast(x)
        free()
        torch.cuda.empty_cache()
        close(fast(x), model(x))


def test_a_call_waits_while_another_model_compiles(make_net, bundle):
    model, x = make_net(), torch.randn(2, 4, 6, 6)
    fast = kernelopt.load(model, bundle)
    fast(x)
    began, calls = threading.Event(), []

    def call():
        began.set()
        with torch.no_grad():
            return fast(x)

    def traced(value):
        calls.append(pool.submit(call))
        began.wait()
        wait(calls, timeout=0.2)
        return value

    def backend(module, _):
        torch.fx.symbolic_trace(traced)
        return module.forward

    with ThreadPoolExecutor(1) as pool:
        torch.compile(lambda value: value + 1, backend=backend)(x)
    close(calls[0].result(), model(x))


def test_training_is_noticed_when_the_graph_has_state_of_its_own(make_net, patches_for, tmp_path):
    class Counting(nn.Module):
        def __init__(self):
            super().__init__()
            self.net = make_net()
            self.register_buffer("calls", torch.zeros(()))

        def forward(self, x):
            self.calls += 1
            return self.net(x)

    model, x = Counting().eval(), torch.randn(2, 4, 6, 6)
    fast = kernelopt.load(model, bundle_for(tmp_path / "bundle", model, [x], patches_for(model, x)))
    fast(x)
    model.train()(5 * x + 3)
    close(fast.eval()(x), model(x))


def test_a_dataclass_with_slots_is_an_input_like_any_other():
    request = dataclasses.make_dataclass("Request", ["x", "limit"], slots=True)
    assert flatten([request(x=1, limit=2)], {}) == ([2, 1], "[{limit:*,x:*}]{}")


def test_threads_and_streams_get_their_own_results(loaded):
    model, fast, x = loaded
    inputs = [torch.randn_like(x) for _ in range(64)]

    def call(value):
        with torch.inference_mode(), torch.cuda.stream(torch.cuda.Stream() if x.is_cuda else None):
            return fast(value)

    expected = [model(value).cpu() for value in inputs]
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(call, inputs))
    if x.is_cuda:
        torch.cuda.synchronize()
    for result, value in zip(results, expected, strict=True):
        close(result, value.to(x.device))


def test_other_calls_fall_back_with_one_warning(make_net, bundle):
    model = make_net()
    fast = kernelopt.load(model, bundle)
    x = torch.randn(3, 4, 6, 6)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        close(fast(x), model(x))
        close(fast(x), model(x))
    (warning,) = [item for item in caught if item.category is FallbackWarning]
    assert "[2, 4, 6, 6]" in str(warning.message) and "[3, 4, 6, 6]" in str(warning.message)
    assert applied(fast) == set()


def test_strict_raises_on_shape_mode_and_gradients(make_net, bundle):
    fast, x = kernelopt.load(make_net(), bundle, strict=True), torch.randn(2, 4, 6, 6)
    with pytest.raises(UncoveredCallError, match=r"\[1, 4, 6, 6\]"):
        fast(x[:1])
    with pytest.raises(UncoveredCallError, match=r"laid out as \[0, 2, 3, 1\]"):
        fast(x.to(memory_format=torch.channels_last))
    with torch.enable_grad(), pytest.raises(UncoveredCallError, match="no_grad"):
        fast(x)
    with pytest.raises(UncoveredCallError, match="training mode"):
        fast.train()(x)


def test_strict_raises_when_a_call_misses_one_of_its_patches(make_net, bundle):
    model, x = make_net(), torch.randn(2, 4, 6, 6)
    fast = kernelopt.load(model, bundle, strict=True)
    fast(x)
    for change in (lambda: setattr(fast, "scale", 2), lambda: [norm.train() for norm in model.body[1::2]]):
        change()
        for _ in range(2):
            with pytest.raises(UncoveredCallError, match="missed patches"):
                fast(x)
        fast.eval().scale = 1
        close(fast(x), model(x))


def test_strict_allows_a_first_call_that_fills_a_cache(make_net, patches_for, tmp_path):
    class Lazy(nn.Module):
        def __init__(self):
            super().__init__()
            self.net, self.tables = make_net(), {}

        def forward(self, x):
            if not self.tables:
                self.tables["ramp"] = torch.arange(144.0)
            return self.net(x) + self.tables["ramp"]

    model, x = Lazy().eval(), torch.randn(2, 4, 6, 6)
    expected = model(x)
    bundle = bundle_for(tmp_path / "bundle", model, [x], patches_for(model, x))
    model.tables.clear()
    fast = kernelopt.load(model, bundle, strict=True)
    for _ in range(2):
        close(fast(x), expected)
    assert len(applied(fast)) == 2


def test_a_shallow_copy_has_attributes_of_its_own(make_net, bundle):
    fast = kernelopt.load(make_net(), bundle)
    other = copy.copy(fast)
    other.label = "other"
    assert (fast.label, other.body is fast.body, router_of(other).model.label) == ("net", True, "other")


def test_forward_mode_tangents_are_eagers(make_net, bundle):
    model, x = make_net(), torch.randn(2, 4, 6, 6)
    fast = kernelopt.load(model, bundle)
    fast(x)
    with pytest.warns(FallbackWarning, match="forward-mode"):
        close(torch.func.jvp(fast, (x,), (-x,))[1], torch.func.jvp(model, (x,), (-x,))[1])
    with forward_ad.dual_level():
        tangents = [
            forward_ad.unpack_dual(each(forward_ad.make_dual(x, x))).tangent for each in (fast, model)
        ]
        close(*tangents)


@pytest.mark.gpu
def test_a_callers_own_cuda_graph_follows_the_weights(loaded):
    model, fast, x = loaded
    if not x.is_cuda:
        pytest.skip("CUDA graphs need tensors on the GPU")
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        result = fast(x)
    for _ in range(2):
        model.body[0].weight.data.neg_()
        graph.replay()
        close(result, model(x))
        close(fast(x), model(x))
        fast.refresh()


COUNTING = """
import torch

OPAQUE = True


def prepare(weight):
    return weight, weight.new_zeros(())


def forward(x, weight, inside):
    inside.add_(1)
    torch.cuda._sleep(50_000_000)
    result = x * weight * inside
    torch.cuda._sleep(50_000_000)
    inside.sub_(1)
    return result
"""


@pytest.mark.gpu
def test_two_cuda_graphs_of_the_caller_share_no_scratch():
    class Scale(nn.Module):
        def __init__(self):
            super().__init__()
            self.weight = nn.Parameter(torch.ones(4))

        def forward(self, x):
            return x * self.weight

    model, x = Scale().cuda(), torch.ones(4, device="cuda")
    index = GraphIndex(trace_model(model, [x])[0])
    region = index.cut([index.find("aten.mul.Tensor")[0].name]).region
    words = {"description": "test", "family": "test"}
    patch = Patch(kind="graph", fingerprint=region.fingerprint, region=region, source=COUNTING, **words)
    prepared = GraphPatch(patch).prepare(model.weight)

    def side_by_side(call):
        call(x)
        graphs, results = [torch.cuda.CUDAGraph() for _ in range(2)], []
        for graph in graphs:
            with torch.cuda.graph(graph):
                results.append(call(x))
        for _ in range(2):
            for graph, delay in zip(graphs, (1, 20_000_000), strict=True):
                with torch.cuda.stream(torch.cuda.Stream()):
                    # Two additions at the same moment would count as one.
                    torch.cuda._sleep(delay)
                    graph.replay()
            torch.cuda.synchronize()
        return torch.cat(results).max().item()

    assert side_by_side(lambda value: GraphPatch(patch).forward(value, *prepared)) == 2
    assert side_by_side(stitch(model, [patch])) == 1


@pytest.mark.gpu
def test_an_edit_that_is_still_queued_is_seen(loaded):
    model, fast, x = loaded
    for _ in range(3):
        if x.is_cuda:
            torch.cuda._sleep(20_000_000)
        model.body[0].weight.data.neg_()
        close(fast(x), model(x))


def test_another_card_is_detected(make_net, bundle):
    saved = read_bundle(bundle)
    evidence = [Evidence(device="NVIDIA H100", torch="2.0.0", gates=[])]
    save_bundle(bundle, saved.patches, saved.manifest.model_copy(update={"evidence": evidence}))
    with pytest.raises(UncoveredCallError, match=r"H100.*kernelopt reverify"):
        kernelopt.load(make_net(), bundle, strict=True)(torch.randn(2, 4, 6, 6))


def edit_manifest(bundle, **changes):
    path = bundle / "manifest.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | changes))


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (
            lambda bundle: next(bundle.glob("graph_*.py")).write_text("pass"),
            "was changed after it was verified",
        ),
        (lambda bundle: next(bundle.glob("graph_*.py")).unlink(), "is missing"),
        (lambda bundle: (bundle / "manifest.json").write_text("{"), "can't be read"),
        (lambda bundle: (bundle / "manifest.json").unlink(), "is not a bundle"),
        (lambda bundle: edit_manifest(bundle, covers=[]), "was changed after it was written"),
        (lambda bundle: edit_manifest(bundle, format=3), "format 3.*Upgrade"),
    ],
)
def test_a_bad_bundle_is_refused_by_name(make_net, bundle, damage, message):
    damage(bundle)
    with pytest.raises(BundleError, match=message) as refusal:
        kernelopt.load(make_net(), bundle)
    assert str(bundle) in str(refusal.value)


def test_another_models_bundle_is_refused(bundle):
    with pytest.raises(BundleError, match=r"another model: its Net .* this Linear"):
        kernelopt.load(nn.Linear(2, 2), bundle)


def test_saving_never_overwrites_other_files(bundle, tmp_path):
    saved = read_bundle(bundle)
    (tmp_path / "manifest.json").write_text('{"name": "an app"}')
    with pytest.raises(BundleError, match="not a bundle"):
        save_bundle(tmp_path, saved.patches, saved.manifest)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["bundle", "manifest.json"]
    assert (tmp_path / "manifest.json").read_text() == '{"name": "an app"}'


def test_saving_follows_a_link_and_finishes_what_a_crash_left(bundle, tmp_path):
    saved = read_bundle(bundle)
    (bundle / "manifest.json").unlink()
    (tmp_path / "link").symlink_to(bundle)
    save_bundle(tmp_path / "link", saved.patches[:1], saved.manifest)
    assert read_bundle(bundle).patches == saved.patches[:1]
    assert len(list(bundle.iterdir())) == 2


def test_loading_imports_no_search_and_no_llm_client():
    code = "import sys, kernelopt; kernelopt.load; print(*{name.split('.')[0] for name in sys.modules})"
    imported = subprocess.run(
        [sys.executable, "-c", code], capture_output=True, text=True, check=True
    ).stdout.split()
    assert "torch" in imported
    assert not {"langgraph", "langchain_core", "openai"} & set(imported)


def test_a_bundle_of_format_1_still_loads(make_net):
    """The stored files are never written again: a later format needs a migration, and a folder of its own."""
    model, x = make_net(), torch.randn(2, 4, 6, 6)
    fast = kernelopt.load(model, Path(__file__).parents[1] / "stored" / "bundle-1", strict=True)
    close(fast(x), model(x))
    assert len(applied(fast)) == 2
