"""Nearest-neighbour upsampling by 2, folded into the 3×3 convolution after it."""

from kernelopt.agents.playbook.emit.offer import Offer, Offers
from kernelopt.agents.playbook.emit.proposal import spec_of
from kernelopt.agents.playbook.match.match import Match
from kernelopt.agents.playbook.match.pattern import Maybe, Op, Sized, Tensor
from kernelopt.agents.playbook.match.terms import VECTOR, WEIGHT

_X = Tensor(lambda spec: len(spec.shape) == 4 and spec.numel and not spec.weight)["x"]
# Torch spells it as an index, with an offset of 0.5 for `nearest-exact`. Both give `i // 2`.
_COUNT = Op("add", self=Op("arange", dtype={"torch": "float32"}), other=(0.0, 0.5), alpha=1)
_HALVED = Op("_to_copy", self=Op("mul", self=_COUNT, other=0.5), dtype={"torch": "int64"})
_INDICES = [None, None, Op("unsqueeze", self=_HALVED, dim=-1), _HALVED]
_WIDE = Op("_to_copy", self=_X, dtype={"torch": "float32"})
_NEAREST = (
    Op("_to_copy", self=Op("_unsafe_index", self=_WIDE, indices=_INDICES))
    | Op("_unsafe_index", self=_X, indices=_INDICES)
    | Op(
        "upsample_nearest2d", "_upsample_nearest_exact2d", self=_X, scales_h=(None, 2.0), scales_w=(None, 2.0)
    )
)
_ONES = {name: ([1], [1, 1]) for name in ("stride", "padding", "dilation")}


def _doubles(match: Match) -> bool:
    x, large = spec_of(match.x), spec_of(match.index.operand(match.end, "input"))
    alike = x.dtype == large.dtype and spec_of(match.weight).shape[2:] == (3, 3)
    return alike and large.shape[2:] == (2 * x.shape[2], 2 * x.shape[3])


UPSAMPLED = Sized(
    Op(
        "convolution",
        input=_NEAREST,
        weight=WEIGHT["weight"],
        bias=Maybe(VECTOR)["bias"],
        transposed=False,
        groups=1,
        **_ONES,
    )
).when(_doubles)


def write_upsampled(match: Match) -> Offers:
    columns, channels = spec_of(match.weight).shape[:2]
    yield Offer(
        f"upsampling and 3x3 convolution ({channels} to {columns} channels): one 2x2 convolution",
        f"return upsampled_convolution(x0, weight, {match.name(match.bias)})",
        ["phases"],
        'LAYOUT = OUTPUT_LAYOUT = "channels_last"',
        prepared={"weight": f"phase_weights({match.name(match.weight)})"},
    )
