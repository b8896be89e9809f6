import torch

from kernelopt.runtime.calls import call_key
from kernelopt.runtime.spans import Spans


def test_only_a_like_call_between_known_ones_is_routed():
    model, spans = torch.nn.Identity(), Spans({(4, 6)})

    def call(*leaves):
        return call_key(model, leaves, ""), leaves

    for size in (2, 9), (7, 3):
        spans.add(*call(torch.ones(size), 1), "route")
    assert spans.find(*call(torch.ones(5, 5), 1)) == "route"
    others = [
        torch.ones(8, 5),
        torch.ones(5, 2),
        torch.ones(4, 6),
        torch.ones(5, 5).T,
        torch.ones(5, 5).int(),
    ]
    assert [spans.find(*call(each, 1)) for each in others] == [None] * 5
    assert spans.find(*call(torch.ones(5, 5), 2)) is None
