import collections

import pytest
import torch
import triton
import triton.language as tl
from torch import nn
from torch.nn import functional as F

from kernelopt.agents.playbook.rules import fused_convolution, half_linear
from kernelopt.agents.playbook.tiles import convolution
from kernelopt.runtime.compile import patches as loading
from kernelopt.verification.static.rules import refusals


@triton.jit
def _ending(Totals, Out, operands, count, N: tl.constexpr, GATED: tl.constexpr, EPILOGUE: tl.constexpr):
    offset = tl.program_id(0) * 8192 + tl.arange(0, 8192)
    mask = offset < count
    x = tl.load(Totals + offset, mask)
    given = (x, tl.load(Totals + count + offset, mask)) if GATED else x
    tl.store(Out + offset, EPILOGUE(given, operands, offset % N, mask, offset, mask), mask)


def _launch(
    x, weight, second, out, biases, operands, samples, lines, positions, tiles, product, tile, epilogue, **_
):
    image, totals = x.base.float().movedim(-1, 1), []
    for at, each in enumerate(filter(None, [weight, second])):
        taps = each.base.float().unflatten(1, (*product.taps, product.depth)).movedim(-1, 1)
        totals.append(
            torch.conv2d(image, taps, biases[at].float() if biases else None, padding=product.padding)
        )
    count = samples * lines * positions * product.columns
    assert tiles * tile.rows * tile.columns >= count
    stacked = torch.stack(totals).movedim(2, -1).contiguous()
    _ending[(triton.cdiv(count, 8192),)](
        stacked, out.base, operands, count, product.columns, bool(second), epilogue
    )


@pytest.fixture(autouse=True)
def stand_in(rig, monkeypatch):
    """The interpreter can't run Gluon, so without a GPU `_launch` does that kernel's work."""
    load = loading.load_source

    def loaded(source):
        module = load(source)
        module.persistent_product = collections.defaultdict(lambda: _launch)
        return module

    if rig.device == "cpu":
        monkeypatch.setattr(loading, "load_source", loaded)


@pytest.fixture(autouse=True)
def small_sizes(monkeypatch):
    monkeypatch.setattr(half_linear, "MIN_WORK", 0)
    monkeypatch.setattr(half_linear, "is_small", lambda *sizes: False)
    monkeypatch.setattr(convolution, "_SMALL", 0)


class Calling(nn.Module):
    def __init__(self, function, *layers):
        super().__init__()
        self.function, self.layers = function, nn.ModuleList(layers)

    def forward(self, *args):
        return self.function(*self.layers, *args)


def persistent(rig, rule, function, layers, *shapes, dtype=torch.bfloat16):
    model = Calling(function, *layers).to(dtype)
    patches = rig.patches(rule, model, *(torch.randn(shape, dtype=dtype) for shape in shapes))
    return [patch for patch in patches if "def persistent(" in patch.source]


def special(x, *_):
    x[0, 1], x[-1, 2] = torch.nan, torch.inf


def _second_half_gates(both, x):
    up, gate = both(x).chunk(2, -1)
    return up * F.gelu(gate)


def _sliced(both, x):
    y = both(x)
    return F.silu(y[..., :136]) * y[..., 136:]


@pytest.mark.parametrize(
    ("function", "layers", "shape"),
    [
        (
            lambda gate, up, x: F.silu(gate(x)) * up(x),
            lambda: [nn.Linear(72, 136, False) for _ in "gu"],
            (3, 50, 72),
        ),
        (lambda gate, up, x: up(x) * F.relu(gate(x)), lambda: [nn.Linear(72, 136) for _ in "gu"], (150, 72)),
        (_second_half_gates, lambda: [nn.Linear(72, 272)], (3, 50, 72)),
        (_sliced, lambda: [nn.Linear(72, 272)], (150, 72)),
    ],
)
def test_a_gate_and_its_up_projection_are_one_product(rig, function, layers, shape):
    (patch,) = persistent(rig, half_linear, function, layers(), shape)
    assert "by a gate and an up projection of 72×136" in patch.description
    assert not refusals(patch.source, "graph")
    rig.check([patch], special)


def _reused(gate, up, x):
    y = up(x)
    return F.silu(gate(x)) * y, y


@pytest.mark.parametrize(
    "function",
    [
        _reused,
        lambda gate, up, x: F.silu(gate(x)) * up(x + 1),
        lambda gate, up, x: F.silu(gate(x)) * up(x).transpose(0, 1),
        lambda gate, up, x: torch.mul(*gate(x).chunk(2, 0)),
    ],
)
def test_other_products_make_no_gate(rig, function):
    patches = persistent(rig, half_linear, function, [nn.Linear(24, 40) for _ in "gu"], (8, 8, 24))
    assert not any("gate" in patch.description for patch in patches)


@pytest.mark.parametrize("batch", [1, 3])
def test_modulation_and_a_residual(rig, batch):
    def block(first, second, x, terms):
        return second(x + terms.chunk(2, 1)[1][:, None] * first(x))

    layers = [nn.Linear(72, 72), nn.Linear(72, 8)]
    (patch,) = persistent(rig, half_linear, block, layers, (batch, 50, 72), (batch, 144), dtype=torch.float16)
    assert patch.description.endswith("with mul, add")
    rig.check([patch])


def test_convolutions_with_a_time_embedding_and_a_residual(rig):
    def block(first, second, third, x, time):
        y = first(x)
        return third(second(y) + time[:, :, None, None]) + y

    layers = [nn.Conv2d(3, 64, 1), nn.Conv2d(64, 128, (3, 2), padding=(1, 1)), nn.Conv2d(128, 64, (1, 2))]
    patches = persistent(rig, fused_convolution, block, layers, (2, 3, 9, 21), (2, 128))
    assert len(patches) == 1
    rig.check(patches)


def test_strided_windows_of_a_signal_are_rows(rig):
    layers = [
        nn.Sequential(
            nn.Conv1d(1, 24, 4), nn.Conv1d(24, 40, 3, 2, bias=False), nn.GELU(), nn.Conv1d(40, 8, 2, 3)
        )
    ]
    patches = persistent(rig, fused_convolution, lambda net, x: net(x) + 1, layers, (2, 1, 301))
    assert patches
    rig.check(patches)


@pytest.mark.gpu
@pytest.mark.parametrize("rig", ["cuda"], indirect=True)
@pytest.mark.parametrize("depth", [40, 1096])
def test_programs_take_many_tiles_in_turn(rig, depth):
    def block(gate, up, down, last, x):
        return last(F.gelu(down(F.silu(gate(x)) * up(x))))

    layers = [nn.Linear(depth, 1160), nn.Linear(depth, 1160), nn.Linear(1160, 1416), nn.Linear(1416, 8)]
    rig.check(persistent(rig, half_linear, block, layers, (5001, depth)))
