"""Time, token and money budgets, kept even when several calls are under way."""

import math
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from kernelopt.agents.llm.transcript import Transcripts
from kernelopt.configs.settings import LLMSettings
from kernelopt.errors import MachineError
from kernelopt.records.roles import BudgetSpent

# A call with less room than this for its reply is not worth its prompt.
_SHORTEST_REPLY = 256
_TICK_S = 0.2


class Budget:
    def __init__(
        self, settings: LLMSettings, transcripts: Transcripts, out_of_time: Callable[[], bool]
    ) -> None:
        self.out_of_time = out_of_time
        self.settings = settings
        self.transcripts = transcripts
        self._held: list[tuple[int, float]] = []
        self._changed = threading.Condition()
        # Set when the run is interrupted or closed. Calls under way still end, and reach the disk.
        self.halted = False

    def _require_time(self) -> None:
        if self.halted:
            # Not BudgetSpent, which would end the search for a resumed run too.
            raise MachineError("The run was stopped.")
        if self.out_of_time():
            raise BudgetSpent("the time budget ran out")

    def pause(self, seconds: float) -> None:
        """Waits for a retry, unless the run or its time ends first."""
        end = time.monotonic() + seconds
        self._require_time()
        while (left := end - time.monotonic()) > 0:
            time.sleep(min(left, _TICK_S))
            self._require_time()

    def cost(self, model: str, input_tokens: int, output_tokens: int) -> float | None:
        price = self.settings.prices.get(model)
        return (input_tokens * price[0] + output_tokens * price[1]) / 1e6 if price else None

    @contextmanager
    def reserve(self, model: str, prompt_tokens: int, reply_tokens: int) -> Iterator[int]:
        """Holds the most that a call can take until it is on disk, and gives the limit for its reply."""
        with self._changed:
            while (room := self._room(model, prompt_tokens))[0] < reply_tokens and self._held:
                self._changed.wait()
            self._require_time()
            if room[0] < min(reply_tokens, _SHORTEST_REPLY):
                raise BudgetSpent(f"{room[1]} leaves no room for another call")
            limit = int(min(reply_tokens, room[0]))
            hold = (prompt_tokens + limit, self.cost(model, prompt_tokens, limit) or 0.0)
            self._held.append(hold)
        try:
            yield limit
        finally:
            with self._changed:
                self._held.remove(hold)
                self._changed.notify_all()

    def _room(self, model: str, prompt_tokens: int) -> tuple[float, str]:
        """How many reply tokens the tighter budget still pays for, and which budget that is."""
        rooms = [(math.inf, "")]
        tokens, dollars = self.settings.max_tokens, self.settings.max_cost_usd
        if tokens is None and dollars is None:
            return rooms[0]
        steps = [step for exchange in self.transcripts.all() for step in exchange.steps]
        if tokens is not None:
            used = sum(step.input_tokens + step.output_tokens for step in steps)
            left = tokens - used - sum(hold[0] for hold in self._held) - prompt_tokens
            rooms.append((left, f"the budget of {tokens:,} tokens"))
        if dollars is not None:
            spent = sum(step.cost_usd or 0.0 for step in steps) + sum(hold[1] for hold in self._held)
            money = dollars - spent - (self.cost(model, prompt_tokens, 0) or 0.0)
            rooms.append((money / (self.cost(model, 0, 1) or 1e-18), f"the budget of ${dollars:g}"))
        return min(rooms)
