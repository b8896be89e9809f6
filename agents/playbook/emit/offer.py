"""What a rule's writer yields, and the patch source that it stands for."""

import re
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from kernelopt.agents.playbook.emit.compose import compose
from kernelopt.agents.playbook.emit.proposal import as_tuple, configs_source, function, spec_of
from kernelopt.agents.playbook.match.match import Match
from kernelopt.ir.aten import Node
from kernelopt.records.guard import FIXED, Guard


class Offer(NamedTuple):
    """One way to compute a matched region. docs/playbook.md explains each field."""

    description: str
    forward: str
    kernels: Sequence[str] = ()
    head: str = ""
    configs: Sequence[Mapping[str, object]] = ()
    prepared: Mapping[str, str | None] | None = None
    guard: Guard = FIXED
    keeps: Sequence[Node] = ()
    fallback: bool = False
    summary: tuple[Node, str] | None = None

    def source(self, match: Match) -> str:
        parts, parameters = (
            [self.head, configs_source(self.configs) if self.configs else ""],
            match.parameters,
        )
        if self.prepared is not None:
            lines, names = self._preparation(match, self.prepared)
            parts.append(function("prepare", match.weights, [*lines, f"return {as_tuple(names)}"]))
            parameters = ", ".join(filter(None, [match.activations, *names]))
        body = self.forward.splitlines()
        if self.summary:
            parts.append(
                function("shared_summary", str(match.name(self.summary[0])), [f"return {self.summary[1]}"])
            )
            if starred := parameters.partition("*")[2]:
                body.insert(0, f"*{starred}, summary = {starred}")
            else:
                parameters += ", summary"
        parts.append(function("forward", parameters, body))
        tail = "\n\n".join(filter(None, parts))
        if self.kernels:
            return compose(*self.kernels, tail=f"import torch\n{tail}")
        # A user's own module may have to begin with its own lines.
        return tail if "from __future__" in self.head else f"import torch\n\n\n{tail}"

    def _preparation(self, match: Match, prepared: Mapping[str, str | None]) -> tuple[list[str], list[str]]:
        """The statements of `prepare`, and the names of what it returns."""
        values = {name: value for name, value in prepared.items() if value}
        devices = {
            node.name: spec_of(node).device for node in match.cut.region.inputs if spec_of(node).weight
        }
        kept, device = re.findall(r"\bw\d+\b", self.forward), spec_of(match.end).device
        # A constant such as `torch.tensor(0.5)` lies on the CPU, where no kernel can read it.
        beside = [name for name in devices if devices[name] == device]
        values |= {
            name: f"{name}.to({beside[0]}.device)" for name in kept if beside and devices[name] != device
        }
        names = sorted(dict.fromkeys([*values, *kept]), key=lambda name: name.startswith("*"))
        return [f"{name.lstrip('*')} = {value}" for name, value in values.items()], names


Offers = Iterator[Offer]
