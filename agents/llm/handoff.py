"""Questions as files, for machines without a network and for users' own coding agents."""

import json
import logging
from pathlib import Path
from typing import Any

from kernelopt.agents.llm.budget import Budget
from kernelopt.agents.llm.question import HANDOFF, Question
from kernelopt.agents.llm.replies import REPLY_CHARACTERS
from kernelopt.agents.llm.transcript import Exchange, Step, Transcripts
from kernelopt.files import decoded, write_whole
from kernelopt.prompts.render import Prompts, PromptTooLong, estimate_tokens
from kernelopt.records.roles import ReplyPending

log = logging.getLogger(__name__)


class HandOff:
    """`handoff/` holds what is pending. Answered requests and their replies move to `handoff/answered/`."""

    def __init__(self, run_folder: Path, prompts: Prompts, transcripts: Transcripts, budget: Budget) -> None:
        self.folder = run_folder / "handoff"
        self.prompts = prompts
        self.transcripts = transcripts
        self.budget = budget

    def ask(self, question: Question[Any], begun: Exchange | None) -> Exchange:
        request, reply = (self.folder / f"{question.key}.{part}.md" for part in ("request", "reply"))
        exchange = Exchange(key=question.key, role=question.role, model=HANDOFF, prompt="")
        if begun and begun.model == HANDOFF and reply.exists():
            exchange = begun
        else:
            try:
                exchange = exchange.updated(prompt=self._request(question, reply.name))
            except PromptTooLong as error:
                return self.transcripts.write(exchange.updated(done=True, problem=str(error)))
        size = estimate_tokens(exchange.prompt)
        if not reply.exists():
            with self.budget.reserve(HANDOFF, size, 1):
                write_whole(request, exchange.prompt)
                self.transcripts.write(exchange)
            raise ReplyPending(str(request))
        with reply.open("rb") as file:
            text = decoded(file.read(4 * REPLY_CHARACTERS + 8), "replace")
        written = estimate_tokens(text)
        cost = self.budget.cost(HANDOFF, size, written)
        step = Step(text=text, input_tokens=size, output_tokens=written, estimated=True, cost_usd=cost)
        if problem := question.judge(step, HANDOFF).problem:
            complaint = f"{reply.name} can't be used: {problem}. Correct it and resume."
            write_whole(request, f"> {complaint}\n\n{exchange.prompt}")
            log.warning("%s", complaint)
            raise ReplyPending(str(request))
        exchange = self.transcripts.write(exchange.updated(steps=[step], done=True))
        write_whole(self.folder / "answered" / request.name, exchange.prompt)
        reply.replace(self.folder / "answered" / reply.name)
        request.unlink(missing_ok=True)
        return exchange

    def _request(self, question: Question[Any], reply_name: str) -> str:
        schema = json.dumps(_without_titles(question.reply.model_json_schema()), separators=(",", ":"))
        frame = {"role": question.role, "reply_file": reply_name, "schema": schema}
        room = self.budget.settings.prompt_tokens - estimate_tokens(
            self.prompts.fill(HANDOFF, task="", **frame)
        )
        return self.prompts.fill(HANDOFF, task=question.prompt(room, False), **frame)


def _without_titles(schema: Any) -> Any:
    if isinstance(schema, dict):
        return {key: _without_titles(value) for key, value in schema.items() if key != "title"}
    return [_without_titles(item) for item in schema] if isinstance(schema, list) else schema
