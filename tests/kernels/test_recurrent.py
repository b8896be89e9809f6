import pytest
import torch
from torch import nn

from kernelopt.agents.playbook.rules import recurrent


class Picked(nn.Module):
    def __init__(self, layers, wanted):
        super().__init__()
        self.layers, self.wanted = layers, wanted

    def forward(self, x, *state):
        out, last = self.layers(x, (state if len(state) == 2 else state[0]) if state else None)
        return (out, *(last if isinstance(last, tuple) else (last,)))[self.wanted]


@pytest.fixture(autouse=True)
def without_tf32():
    with torch.backends.cudnn.flags(enabled=True, allow_tf32=False):
        yield


def by_fan_in(*inputs):
    for tensor in inputs:
        tensor /= 4 if tensor.dim() < 3 else 1


@pytest.mark.parametrize(
    ("layers", "states", "wanted"),
    [
        (nn.LSTM(9, 11, 2, batch_first=True), 2, 0),
        (nn.LSTM(9, 11, 2, bidirectional=True), 2, 1),
        (nn.LSTM(9, 11, bias=False), 0, 2),
        (nn.GRU(9, 11, 2), 1, 1),
        (nn.GRU(9, 11, bidirectional=True, batch_first=True), 1, 0),
    ],
    ids=str,
)
def test_layers(rig, layers, states, wanted):
    x = torch.randn(2, 3, 9) if layers.batch_first else torch.randn(3, 2, 9)
    start = torch.randn(states, layers.num_layers * (1 + layers.bidirectional), 2, 11)
    rig.check(rig.patches(recurrent, Picked(layers, wanted), x, *start), by_fan_in, limit=1)


def test_infinity_a_huge_state_and_a_nan_with_the_bits_of_an_empty_slot(rig):
    def spoil(x, h0, *weights):
        by_fan_in(*weights)
        h0.view(torch.int32)[0, 0, 3] = -1
        h0[0, 1] *= 1e6
        x[0, 2, 4] = torch.inf

    patches = rig.patches(recurrent, Picked(nn.GRU(9, 11), 0), torch.randn(2, 17, 9), torch.randn(1, 17, 11))
    rig.check(patches, spoil, limit=1)
