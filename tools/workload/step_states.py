"""The step of generation as a subject: whether a model takes it, and states that generation could reach.

Importing this imports transformers.
"""

from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor, nn

from kernelopt.compat.transformers import layers_of, window_of
from kernelopt.errors import InputError
from kernelopt.runtime.generation.feed import (
    OTHER_CACHE,
    empty_state,
    first_feed,
    tensors_of,
)
from kernelopt.runtime.generation.probe import Source, objection_to, probe
from kernelopt.runtime.generation.state import Bucket, State
from kernelopt.runtime.generation.step import Step
from kernelopt.tools.workload.buckets import Generator, Request
from kernelopt.tools.workload.sources.hf_inputs import limit_of, main_input
from kernelopt.tools.workload.sources.source import blamed

_SAMPLE_TOKENS = 8


def bucket_from(sizes: Mapping[str, int]) -> Bucket:
    return Bucket(sizes["batch"], sizes["context"], sizes.get("source", 0))


def _sample(model: Any) -> Tensor:
    tokens = {"seq": _SAMPLE_TOKENS} if model.main_input_name == "input_ids" else {}
    return main_input(model, tokens).to(model.device)


def windows_of(model: Any) -> list[int | None]:
    """For each layer, how many tokens a query sees, if not all."""
    own, _ = layers_of(first_feed(model, _sample(model)).cache) or ([], [])
    return list(map(window_of, own))


def generator_of(root: nn.Module, entry: str, requests: list[Request], autocast: str | None) -> Generator:
    """Raises InputError, with the cause, if the model can't take the step."""
    step = Step(root, entry)
    model: Any = step.owner
    if reason := objection_to(model):
        raise InputError(reason)
    with blamed("it fails on a random prompt"):
        feed = first_feed(model, _sample(model))
    if not layers_of(feed.cache):
        raise InputError(OTHER_CACHE)
    width = 0 if feed.source is None else feed.source.shape[2]
    source_varies = bool(width) and model.main_input_name == "input_ids"
    if not source_varies and any(request.source != feed.needs.source for request in requests):
        raise InputError("its encoder's inputs have another size than its config gives")
    generator = Generator(
        entry=entry,
        name=type(model).__name__,
        requests=requests,
        autocast=autocast,
        limit=limit_of(model.config),
        weight_bytes=sum(weight.nbytes for weight in model.parameters()),
        token_bytes=sum(each[:, :, 0].nbytes for each in tensors_of(feed.cache)[0]),
        source_varies=source_varies,
    )
    if isinstance(source := probe(step, width, generator.usual_context(2), 2), str):
        raise InputError(source)
    if source_varies and source is Source.IGNORED:
        raise InputError("it ignores the mask of its encoder's output")
    return generator


class States:
    """Draws without a prompt's cost. Each channel of the cache has a short prompt's mean and spread.

    A sequence starts with that prompt's first keys and values. A trained model puts much of its attention
    there, and without them its logits are so unsteady that rounding moves them by a third.
    """

    def __init__(self, model: Any, bucket: Bucket) -> None:
        self._feed, self._bucket = first_feed(model, _sample(model)), bucket
        own, cross = tensors_of(self._feed.cache)
        self._firsts = [each[:, :, :1] for each in own]
        rest = [each[:, :, 1:] if each.shape[2] > 1 else each for each in own]
        self._moments = [torch.std_mean(each, 2, correction=0, keepdim=True) for each in [*rest, *cross]]
        self._words = model.get_input_embeddings().weight.shape[0]

    def at(self, slot: int, padded: bool = False) -> State:
        """The slots to come are filled too, as an earlier request would leave them."""
        state = empty_state(self._feed, self._bucket)
        for buffer, (spread, mean) in zip([*state.cache, *state.cross], self._moments, strict=True):
            buffer.normal_().mul_(spread).add_(mean)
        state.tokens.random_(self._words)
        state.slot.fill_(slot)
        padding = torch.randint_like(state.positions, slot + 1 if padded else 1)
        slots = torch.arange(self._bucket.capacity, device=padding.device)
        state.positions.copy_(slot - padding)
        state.real.copy_(slots >= padding)
        starts = (slots == padding)[:, None, :, None]
        for buffer, first in zip(state.cache, self._firsts, strict=True):
            torch.where(starts, first, buffer, out=buffer)
        if state.source_real is not None:
            source = self._bucket.source
            lengths = torch.randint_like(padding, 1 if padded else source, source + 1)
            state.source_real.copy_(torch.arange(source, device=padding.device) < lengths)
        return state

    def anywhere(self) -> State:
        """With padding, and room for the two steps that a trial may take."""
        return self.at(int(torch.randint(1, self._bucket.capacity - 1, ())), padded=True)
