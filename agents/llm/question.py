"""A question to a role, apart from who answers it: a server, a hand-off file or an earlier run."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

from langchain_core.tools import BaseTool

from kernelopt.agents.llm.replies import Reply, Unusable
from kernelopt.agents.llm.transcript import Exchange, Step
from kernelopt.configs.settings import Role

HANDOFF = "handoff"
T = TypeVar("T")


@dataclass(frozen=True)
class Answer(Generic[T]):
    """What could be used of a reply, and what was wrong with the rest."""

    value: T | None = None
    problem: str | None = None


@dataclass(frozen=True)
class Question(Generic[T]):
    key: str
    role: Role
    # From a budget in tokens, and whether tools are on offer.
    prompt: Callable[[int, bool], str]
    reply: type[Reply]
    # From a valid reply and its author to the role's output, with the parts that had to be left out.
    resolve: Callable[[Any, str], tuple[T | None, list[str]]]
    tools: Sequence[BaseTool] = ()

    def judge(self, step: Step, model: str) -> Answer[T]:
        try:
            reply, name = self.reply.read(step.text)
        except Unusable as error:
            cut = "the reply was cut off at its token limit, so be briefer: " if step.cut_off else ""
            return Answer(problem=f"{cut}{error}")
        value, faults = self.resolve(reply, f"{model}:{name}" if model == HANDOFF and name else model)
        return Answer(value, "; ".join(faults)[:2000] or None)

    def answer(self, exchange: Exchange) -> Answer[T]:
        """The last reply of which anything can be used."""
        answers = [self.judge(step, exchange.model) for step in exchange.steps if not step.tools]
        usable = [answer for answer in answers if answer.value is not None]
        return usable[-1] if usable else Answer(problem=answers[-1].problem if answers else exchange.problem)
