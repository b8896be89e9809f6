import copy
import gc
import re
import weakref
from collections import OrderedDict

import pytest
import torch
from torch import nn
from torch._dynamo.eval_frame import _debug_get_cache_entry_list

from kernelopt import load
from kernelopt.runtime.backend import stitch
from tests.bundles import bundle_for

close = torch.testing.assert_close


def plus_two(module, args, result):
    return result + 2


@pytest.fixture
def warmed(patches_for):
    def make(model):
        x = torch.randn(2, 4, 6, 6)
        fast = stitch(model, patches_for(model, x))
        for _ in range(3):
            fast(x)
        return fast, x

    return make


def guarded_tables(fast):
    (entry,) = _debug_get_cache_entry_list(fast._entry.__code__)
    return set(re.findall(r"\['3'\]\.(_\w+_hooks\w*)", str(entry.guard_manager)))


def test_inference_guards_only_the_forward_hooks(make_net, warmed):
    assert guarded_tables(warmed(make_net())[0]) == {"_forward_hooks", "_forward_pre_hooks"}


def test_a_model_that_turns_gradients_on_keeps_its_guards_on_backward_hooks(make_net, warmed):
    class Tracking(nn.Module):
        def __init__(self):
            super().__init__()
            self.net = make_net()

        def forward(self, x):
            y = self.net(x)
            with torch.enable_grad():
                return y + 1

    assert {"_backward_hooks", "_backward_pre_hooks"} < guarded_tables(warmed(Tracking().eval())[0])


def test_hooks_that_are_put_back_without_registering_run(make_net, warmed):
    model = make_net()
    fast, x = warmed(model)
    plain = model(x)
    model.body[3]._forward_hooks = OrderedDict({0: plus_two})
    close(fast(x), plain + 2)


def test_a_layer_that_had_its_hook_before_it_joined_the_model_runs_it(make_net, warmed):
    model = make_net()
    spare = copy.deepcopy(model.body[3])
    spare.register_forward_hook(plus_two)
    fast, x = warmed(model)
    plain = model(x)
    model.body[3] = spare
    close(fast(x), plain + 2)


def test_a_dropped_model_is_freed(make_net, warmed):
    model = make_net()
    warmed(model)
    weight = weakref.ref(model.body[0].weight)
    del model
    gc.collect()
    assert weight() is None


def test_a_hook_that_was_away_while_the_model_compiled_again_runs(make_net, warmed):
    model = make_net()
    model.body[3].register_forward_hook(plus_two)
    fast, x = warmed(model)
    hooks = dict(model.body[3]._forward_hooks)
    model.body[3]._forward_hooks.clear()
    plain = fast(x)
    model.body[3]._forward_hooks.update(hooks)
    close(fast(x), plain + 2)


def test_a_hooked_layer_that_had_a_stand_in_runs_its_hook(make_net, warmed):
    model = make_net()
    hooked, stand_in = model.body[3], copy.deepcopy(model.body[3])
    hooked.register_forward_hook(plus_two)
    fast, x = warmed(model)
    model.body[3] = stand_in
    plain = fast(x)
    model.body[3] = hooked
    close(fast(x), plain + 2)


class Tapped(nn.Module):
    def __init__(self):
        super().__init__()
        self.tap = nn.Identity()

    def forward(self, x):
        tapped = self.tap(x)
        torch._dynamo.graph_break()
        return tapped * 3


def test_a_hook_runs_in_a_frame_that_compiled_again_without_any_op():
    model, x = Tapped(), torch.ones(1)
    fast = stitch(model, [])
    for _ in range(2):
        with model.tap.register_forward_hook(plus_two):
            assert [fast(x).item(), fast(x).item()] == [9, 9]
        assert [fast(x).item(), fast(x).item()] == [3, 3]


@pytest.mark.parametrize("limit", [1, 2])
def test_a_model_that_met_dynamos_limit_compiles_again_after_a_new_hook(limit):
    class Scaled(nn.Module):
        factor = "0"

        def forward(self, x):
            return x * int(self.factor)

    model, x = Scaled(), torch.ones(1)
    fast = stitch(model, [])
    with torch._dynamo.config.patch(recompile_limit=limit):
        for factor in range(4):
            model.factor = str(factor)
            assert fast(x).item() == factor
        assert fast.backend.graphs == limit
        nn.Identity().register_forward_hook(plus_two)
        assert (fast(x).item(), fast.backend.graphs) == (3, limit + 1)


def test_a_global_hook_meets_only_the_models_own_modules(make_net, patches_for):
    model, x = make_net(), torch.randn(2, 4, 6, 6)
    patches = patches_for(model, x)
    with (
        nn.modules.module.register_module_forward_hook(plus_two),
        torch._inductor.config.patch(force_disable_caches=True),
    ):
        close(stitch(model, patches)(x), model(x))


@pytest.fixture(params=["stitched", "named backend"])
def compiled(request, tmp_path):
    def make(model, x, patches):
        if request.param == "stitched":
            return stitch(model, patches)
        options = {"bundle": bundle_for(tmp_path / "bundle", model, [x], patches)}
        return torch.compile(model, backend="kernelopt", options=options, dynamic=False)

    return make


def test_a_global_hook_after_the_warm_up_runs_until_it_is_removed(make_net, patches_for, compiled):
    def doubled(module, args, result):
        return result * 2 if isinstance(module, nn.BatchNorm2d) else None

    model, x = make_net(), torch.randn(2, 4, 6, 6)
    fast = compiled(model, x, patches_for(model, x))
    plain = [fast(x) for _ in range(3)][-1]
    with nn.modules.module.register_module_forward_hook(doubled):
        close(fast(x), model(x))
    close(fast(x), plain)


def test_a_global_hook_runs_in_a_frame_without_any_op():
    model, x = Tapped(), torch.ones(1)
    fast = stitch(model, [])
    assert [fast(x).item(), fast(x).item()] == [3, 3]
    with nn.modules.module.register_module_forward_hook(plus_two):
        assert fast(x).item() == model(x).item() == 11
    assert fast(x).item() == 3


def test_an_autocast_dtype_that_is_set_after_the_warm_up_takes_effect(compiled):
    class Casting(nn.Module):
        def forward(self, x):
            with torch.autocast("cpu"):
                return x @ x

    x = torch.randn(4, 4)
    fast = compiled(Casting(), x, [])
    assert [fast(x).dtype, fast(x).dtype] == [torch.bfloat16] * 2
    torch.set_autocast_dtype("cpu", torch.float16)
    try:
        assert fast(x).dtype == torch.float16
    finally:
        torch.set_autocast_dtype("cpu", torch.bfloat16)


def test_a_layers_hook_after_the_warm_up_runs(make_net, patches_for, compiled):
    model, x = make_net(), torch.randn(2, 4, 6, 6)
    fast = compiled(model, x, patches_for(model, x))
    plain = [fast(x) for _ in range(2)][-1]
    with model.body[3].register_forward_hook(plus_two):
        close(fast(x), plain + 2)


def test_forward_alone_meets_no_call_and_no_global_hook(tmp_path):
    class Wrapped(nn.ReLU):
        def __call__(self, x):
            return super().__call__(x) + 2

    x = torch.ones(1)
    wrapped, plain = (
        load(each, bundle_for(tmp_path / "bundle", each, [x], [])) for each in (Wrapped(), nn.ReLU())
    )
    assert wrapped.forward(x).item() == 1
    with nn.modules.module.register_module_forward_hook(plus_two):
        assert plain.forward(x).item() == 1
