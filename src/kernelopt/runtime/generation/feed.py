"""A model's own call of `forward` with a cache, and the state that stands for it."""

import inspect
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from kernelopt.compat.tensors import zero_all
from kernelopt.compat.transformers import cache_keyword, encoded, layers_of
from kernelopt.errors import InputError
from kernelopt.runtime.generation.state import Bucket, State
from kernelopt.runtime.launch.captures import keep_in_place

OTHER_CACHE = "the cache is no DynamicCache of plain keys and values"


class Feed(NamedTuple):
    tokens: Tensor
    positions: Tensor | None
    # Over the cached tokens and the new ones.
    mask: Tensor | None
    cache: Any
    # An encoder's output, and its mask.
    source: Tensor | None = None
    source_mask: Tensor | None = None

    @property
    def needs(self) -> Bucket:
        source = 0 if self.source is None else self.source.shape[1]
        return Bucket(len(self.tokens), self.cache.get_seq_length() + 1, source)


class Keywords:
    """The names under which one model's `forward` takes a feed."""

    def __init__(self, model: Any) -> None:
        self.has_encoder = bool(model.config.is_encoder_decoder)
        prefix = "decoder_" * self.has_encoder
        self.tokens, self.mask = f"{prefix}input_ids", f"{prefix}attention_mask"
        self.positions = f"{prefix}position_ids"
        self.has_positions = self.positions in inspect.signature(model.forward).parameters
        self.cache = cache_keyword(model)

    def arguments(self, feed: Feed) -> dict[str, Any]:
        named = {self.tokens: feed.tokens, self.mask: feed.mask, self.cache: feed.cache}
        if self.has_positions:
            named[self.positions] = feed.positions
        if self.has_encoder:
            named["encoder_outputs"], named["attention_mask"] = encoded(feed.source), feed.source_mask
        return {**named, "use_cache": True, "return_dict": True}

    def feed(self, arguments: Mapping[str, Any]) -> tuple[Feed, dict[str, Any]]:
        """With the arguments that are no part of it."""
        rest = dict(arguments)
        parts = [rest.pop(name, None) for name in (self.tokens, self.positions, self.mask, self.cache)]
        if self.has_encoder:
            output = rest.pop("encoder_outputs", None)
            parts += [output[0] if output else None, rest.pop("attention_mask", None)]
        return Feed(*parts), rest


def first_feed(model: Any, prompt: Tensor, mask: Tensor | None = None) -> Feed:
    """Runs the prompt. The result feeds the first greedy token, as the second call in `generate` does."""
    keywords, source, source_mask = Keywords(model), None, None
    if keywords.has_encoder:
        source, source_mask = model.get_encoder()(prompt, attention_mask=mask)[0], mask
        start = model.generation_config.decoder_start_token_id or 0
        prompt, mask = torch.full((len(prompt), 1), start, device=prompt.device), None
    mask = torch.ones_like(prompt) if mask is None else mask
    return next_feed(model, Feed(prompt, (mask.cumsum(1) - 1).clamp(0), mask, None, source, source_mask))[1]


def next_feed(model: nn.Module, feed: Feed) -> tuple[Tensor, Feed]:
    """The last logits of the model's own call, and the feed of their argmax. The cache grows in place."""
    assert feed.positions is not None and feed.mask is not None
    keywords = Keywords(model)
    last = {"logits_to_keep": 1} if "logits_to_keep" in inspect.signature(model.forward).parameters else {}
    with torch.no_grad():
        output = model(**keywords.arguments(feed), **last)
    logits = output.logits[:, -1]
    return logits, feed._replace(
        tokens=logits.argmax(-1, keepdim=True),
        positions=feed.positions[:, -1:] + 1,
        mask=nn.functional.pad(feed.mask, (0, 1), value=1),
        cache=output.get(keywords.cache),
    )


def tensors_of(cache: Any) -> tuple[list[Tensor], list[Tensor]]:
    """In the order of a state's `cache` and `cross`."""
    if not (layers := layers_of(cache)):
        raise InputError(f"This model can't take the step of generation: {OTHER_CACHE}.")
    return held_by(layers[0]), held_by(layers[1])


def held_by(layers: Sequence[Any]) -> list[Tensor]:
    return [each for layer in layers for each in (layer.keys, layer.values)]


def empty_state(feed: Feed, bucket: Bucket) -> State:
    """For feeds like this one. It is made outside inference mode, so that it can be written in any."""
    own, cross = tensors_of(feed.cache)

    def buffers(like: list[Tensor], length: int) -> list[Tensor]:
        return [each.new_zeros(bucket.batch, each.shape[1], length, each.shape[3]) for each in like]

    def table(*shape: int, dtype: torch.dtype = torch.int64) -> Tensor:
        return torch.zeros(shape, dtype=dtype, device=feed.tokens.device)

    with torch.inference_mode(False):
        real = table(bucket.batch, bucket.capacity, dtype=torch.bool)
        state = State(
            table(bucket.batch, 1), table(bucket.batch, 1), table(1), real, buffers(own, bucket.capacity)
        )
        if feed.source is not None:
            state.cross, state.source_width = buffers(cross, bucket.source), feed.source.shape[2]
            state.source_real = table(bucket.batch, bucket.source, dtype=torch.bool)
            keep_in_place(state.source_real, *state.cross)
    keep_in_place(real)
    return state


def set_inputs(state: State, feed: Feed) -> None:
    """All but the caches. The rows that pad the batch start anew at position 0."""
    rows, length, source = feed.needs
    state.slot.fill_(length - 1)
    state.tokens.zero_()[:rows] = feed.tokens
    state.positions.zero_()[:rows] = length - 1 if feed.positions is None else feed.positions
    state.real.fill_(True)
    if feed.mask is not None:
        state.real[:rows, :length] = feed.mask
    if state.source_real is not None:
        state.source_real.fill_(True)[:, source:] = False
        if feed.source_mask is not None and feed.source_mask.shape == (rows, source):
            state.source_real[:rows, :source] = feed.source_mask


def set_cache(buffers: list[Tensor], tensors: list[Tensor], length: int) -> None:
    """The rest becomes zero, since a mask doesn't hide a NaN that an earlier request left."""
    zero_all(buffers)
    for buffer, tensor in zip(buffers, tensors, strict=True):
        # A layer with a window holds only its last tokens.
        buffer[: len(tensor), :, length - tensor.shape[2] : length] = tensor


def state_of(feed: Feed, bucket: Bucket) -> State:
    if not bucket.holds(feed.needs):
        raise InputError(f"This prompt needs {feed.needs}, which is more than {bucket}.")
    state, (own, cross) = empty_state(feed, bucket), tensors_of(feed.cache)
    with torch.no_grad():
        set_inputs(state, feed)
        set_cache(state.cache, own, feed.needs.capacity - 1)
        set_cache(state.cross, cross, feed.needs.source)
    return state
