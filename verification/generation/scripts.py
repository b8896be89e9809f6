"""The requests that gate 3 makes of `generate`, and what it keeps of each."""

import inspect
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

import torch
from torch import Tensor
from transformers import LogitsProcessorList

from kernelopt.compat.transformers import forget_static_runs
from kernelopt.records.base import Record
from kernelopt.runtime.generation.feed import tensors_of
from kernelopt.runtime.generation.state import Bucket
from kernelopt.tools.device.gpu_lock import give_way
from kernelopt.tools.workload.modes import seeded
from kernelopt.tools.workload.sources.hf_inputs import main_input

# The first script has enough steps to cross a split of the keys. The others take half of theirs on each
# side of an edge.
_FIRST_STEPS, _EDGE_STEPS = 32, 12
# Float64 takes four times the memory of a 16-bit cache, so long prompts come in few rows.
_LONG_ROWS = 2
# The step's own trials compare every logit. Here, a sample of the vocabulary is compared at every step.
_WORDS = 4096
_SOURCE_TOKENS = 64


class Script(Record):
    """After a prompt, `steps` tokens are fed, one to each call."""

    what: str
    rows: int
    prompt: int
    steps: int
    seed: int
    # Whether the tokens are the model's own greedy ones, which takes the loop that plain requests take.
    greedy: bool = False

    def steps_within(self, capacity: int) -> int:
        return max(0, min(self.steps, capacity - self.prompt))

    def __str__(self) -> str:
        kind = "greedy" if self.greedy else "given"
        prompt = f"a prompt of {self.rows} × {self.prompt}"
        return f"{self.steps} {kind} tokens {self.what} ({prompt}, seed {self.seed})"


def scripts_for(bucket: Bucket, windows: Sequence[int], limit: int | None, seed: int) -> list[Script]:
    """Long prompts lead to each edge at little cost."""
    capacity, few, half = bucket.capacity, min(bucket.batch, _LONG_ROWS), _EDGE_STEPS // 2
    if bucket.source and capacity == limit:
        # Whisper refuses a request whose last token has no position, though that token is never fed.
        capacity = limit = capacity - 1
    first = min(_FIRST_STEPS, capacity - half)
    beyond = min(half, (limit or capacity + half) - capacity)
    plans = [
        ("from the start", bucket.batch, half, first, False),
        ("from the start", bucket.batch, half, min(first, _EDGE_STEPS), True),
        *(
            ("past a window's end", few, window - half, _EDGE_STEPS, False)
            for window in sorted(set(windows))
            if first <= window <= capacity - half
        ),
        ("up to the last slot", few, capacity - _EDGE_STEPS, _EDGE_STEPS, False),
        *[("across the bucket's end", few, capacity - half, half + beyond, False)] * bool(beyond),
        (
            "across the bucket's end" if beyond else "up to the last slot",
            few,
            capacity - half,
            half + beyond,
            True,
        ),
    ]
    return [
        Script(what=what, rows=rows, prompt=prompt, steps=steps, greedy=greedy, seed=seed + at)
        for at, (what, rows, prompt, steps, greedy) in enumerate(plans)
    ]


def request(model: Any, rows: int, length: int, new_tokens: int) -> dict[str, Any]:
    """The arguments of a greedy `generate` that no token stops. `length` is that of the main input."""
    sizes = {"batch": rows} | ({"seq": length} if model.main_input_name == "input_ids" else {})
    given = main_input(model, sizes).to(model.device)
    mask = {} if given.is_floating_point() else {"attention_mask": torch.ones_like(given)}
    # In the model itself, which is a job's own, since Whisper takes None among the arguments for unset.
    model.generation_config.eos_token_id = model.generation_config.cache_implementation = None
    # A live model's copy may bring a longer cache, which would slow the baseline.
    forget_static_runs(model)
    options = {"do_sample": False, "num_beams": 1, "num_return_sequences": 1}
    # Otherwise Whisper starts again after a token that is a timestamp.
    if "force_unique_generate_call" in inspect.signature(model.generate).parameters:
        options["force_unique_generate_call"] = True
    return {model.main_input_name: given, **mask, **options, "max_new_tokens": new_tokens}


def _arguments(model: Any, script: Script, source: int) -> tuple[dict[str, Any], Tensor]:
    """With the tokens to feed. Each row has other padding: on the left, or on the right for an encoder."""
    words = model.config.get_text_config(decoder=True).vocab_size
    with seeded(script.seed, "cpu"):
        length = min(source, _SOURCE_TOKENS) if source else script.prompt
        arguments = request(model, script.rows, length, script.steps + 1)
        drawn = torch.randint(words, (script.rows, script.prompt + script.steps + 1)).to(model.device)
        padding = torch.randint(1, max(2, length // 2), (script.rows, 1))
    # A prompt without padding takes other paths through transformers.
    padding[0] *= script.rows == 1 and not script.greedy
    if "attention_mask" in arguments:
        real = (torch.arange(length) >= padding).long().to(model.device)
        arguments["attention_mask"] = real.flip(1) if source else real
    if source:
        drawn[:, 0] = model.generation_config.decoder_start_token_id or 0
        arguments["decoder_input_ids"] = drawn[:, : script.prompt]
    return arguments, drawn[:, script.prompt :]


def greedy_tokens(model: Any, script: Script, source: int) -> Tensor:
    arguments, _ = _arguments(model, script, source)
    tokens: Tensor = model.generate(**arguments, return_dict_in_generate=False)[:, -script.steps - 1 :]
    return tokens


@dataclass
class _Teacher:
    """A logits processor that keeps the scores, and lets only the given token be chosen."""

    tokens: Tensor
    after_prompt: Callable[[], object]
    scores: list[Tensor] = field(default_factory=list)
    # How far each given token's score lies below the best.
    shortfalls: list[Tensor] = field(default_factory=list)

    def __call__(self, input_ids: Tensor, scores: Tensor) -> Tensor:
        # A script takes seconds, for which no timing should wait.
        give_way()
        token = self.tokens[:, len(self.scores), None]
        self.scores.append(scores[:, :: -(-scores.shape[1] // _WORDS)].clone())
        self.shortfalls.append(scores.amax(1) - scores.gather(1, token)[:, 0])
        if len(self.scores) == 1:
            self.after_prompt()
        return torch.full_like(scores, -torch.inf).scatter_(1, token, 0.0)


def taught(
    model: Any,
    script: Script,
    source: int,
    tokens: Tensor | None = None,
    after_prompt: Callable[[], object] = lambda: None,
) -> tuple[dict[str, Tensor], Tensor]:
    """Each step's logits and the cache's newest rows, and each token's shortfall, as [row, step]."""
    arguments, drawn = _arguments(model, script, source)
    teacher = _Teacher(drawn if tokens is None else tokens, after_prompt)
    output = model.generate(
        **arguments, logits_processor=LogitsProcessorList([teacher]), return_dict_in_generate=True
    )
    tensors = {"logits": torch.stack(teacher.scores, 1)}
    for at, cached in enumerate(tensors_of(output.past_key_values)[0]):
        tensors[f"layer {at // 2}'s {('keys', 'values')[at % 2]}"] = cached[:, :, -script.steps - 1 :].clone()
    return tensors, torch.stack(teacher.shortfalls, 1)
