"""A group norm between convolutions, which keeps their channels-last layout."""

import math

from kernelopt.agents.playbook.emit.offer import Offer, Offers
from kernelopt.agents.playbook.emit.proposal import power_of_two, spec_of
from kernelopt.agents.playbook.match.match import Match
from kernelopt.agents.playbook.match.pattern import Maybe, Op, Tensor
from kernelopt.agents.playbook.match.pointwise import epilogue_after
from kernelopt.agents.playbook.match.terms import VECTOR, gpu_activation

# The most values that one program's registers hold.
_RESIDENT = 32768

_X = Tensor(gpu_activation(), lambda spec: 3 <= len(spec.shape) <= 5)["x"]
_NORM = Op("native_group_norm", input=_X, weight=Maybe(VECTOR)["weight"], bias=Maybe(VECTOR)["bias"])["norm"]
GROUP_NORM = _NORM >> epilogue_after(1, samples=True)["after"]


def write_group_norm(match: Match) -> Offers:
    shape, groups, after = spec_of(match.x).shape, match.norm.args["group"], match.after
    held = power_of_two(math.prod(shape[2:])) * power_of_two(shape[1] // groups)
    configs = [{"programs": 0}] * (held <= _RESIDENT)
    configs += [{"programs": 8 * match.machine.multiprocessors}] * (held > _RESIDENT // 4)
    given = (
        f"{match.name(match.x)}, {groups}, {match.names(match.weight, match.bias)}, {match.norm.args['eps']}"
    )
    yield Offer(
        f"group norm ({shape[1]} channels){f', {after.label}' * bool(after.nodes)}: channels last",
        f"return group_norm({given}, epilogue, {after.arguments(match)}, CONFIG)",
        ["group_norm"],
        after.source() + after.layouts(match, "channels_last", "channels_last"),
        configs,
    )
