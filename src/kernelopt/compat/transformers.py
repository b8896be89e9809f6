"""What generation needs of transformers that is private, or differs between its versions.

Importing this imports transformers, which only the users of its models have.
"""

import contextlib
import inspect
import math
from collections.abc import Sequence
from typing import Any, cast

from torch import Tensor, nn
from transformers import GenerationMixin, PrefixConstrainedLogitsProcessor, cache_utils
from transformers.cache_utils import Cache, CacheLayerMixin, DynamicCache, EncoderDecoderCache
from transformers.modeling_outputs import BaseModelOutput, CausalLMOutputWithPast, Seq2SeqLMOutput


def cache_keyword(model: nn.Module) -> str:
    return "cache" if "cache" in inspect.signature(model.forward).parameters else "past_key_values"


def encoded(hidden: Any) -> Any:
    """As `encoder_outputs`."""
    return BaseModelOutput(last_hidden_state=hidden)


def is_own_hook(hook: Any) -> bool:
    """transformers leaves hooks on a model that once returned hidden states. They do nothing otherwise."""
    return getattr(hook, "__name__", "") == "output_capturing_hook"


def is_builtin(processor: Any) -> bool:
    """Whether a logits processor or a stopping criterion runs none of the caller's code."""
    own = type(processor).__module__.startswith("transformers.generation.")
    return own and not isinstance(processor, PrefixConstrainedLogitsProcessor)


def attention_of(model: Any) -> Any:
    """Which code computes attention."""
    return model.config.get_text_config(decoder=True)._attn_implementation


def output_kind(model: Any) -> Any:
    return Seq2SeqLMOutput if model.config.is_encoder_decoder else CausalLMOutputWithPast


def position_limit(model: Any) -> float:
    """Past this many tokens, a model's table of positions ends, or its rotary frequencies start to change."""
    config = model.config.get_text_config(decoder=True)
    rotary = getattr(config, "rope_parameters", None)
    limit = getattr(config, "max_position_embeddings", None) or getattr(config, "max_target_positions", None)
    return limit if limit and limit > 0 and (not rotary or "dynamic" in str(rotary)) else math.inf


def overrides(model: nn.Module, *methods: str) -> bool:
    return any(
        name in vars(model) or getattr(type(model), name) is not getattr(GenerationMixin, name)
        for name in methods
    )


def has_usual_inputs(model: nn.Module) -> bool:
    """Whether each call's arguments follow from the last one's, as the step's do."""
    return not overrides(model, "prepare_inputs_for_generation", "_update_model_kwargs_for_generation")


def prefill(model: Any, ids: Tensor, config: Any, arguments: dict[str, Any]) -> Any:
    return model._prefill(ids, config, arguments, is_first_iteration=True)


def advanced(model: Any, output: Any, arguments: dict[str, Any], tokens: int) -> dict[str, Any]:
    """`generate`'s arguments for the model, after that many more tokens."""
    more = {"num_new_tokens": tokens} if tokens > 1 else {}
    encoder = model.config.is_encoder_decoder
    return dict(model._update_model_kwargs_for_generation(output, arguments, encoder, **more))


def forget_static_runs(model: nn.Module) -> None:
    """transformers keeps the compiled call and the longest static cache of earlier requests in the model."""
    for name in ("_compiled_call", "_cache", "_previous_max_cache_length"):
        vars(model).pop(name, None)


def pad_token(config: Any) -> Tensor | None:
    return config._pad_token_tensor


def is_callers(cache: Any) -> bool:
    return getattr(cache, "_is_user_defined", False)


def stand_in_class(base: Any, model: nn.Module) -> type:
    """A subclass whose instances send `generate`'s work to the object in their slot `request`."""
    usual_loop = not overrides(model, "_sample", "_has_unfinished_sequences")

    def call(self: Any, /, *args: Any, **kwargs: Any) -> Any:
        return self.request.forward(args, kwargs)

    def sample(self: Any, input_ids: Tensor, **arguments: Any) -> Any:
        try:
            tokens = self.request.decode(self, input_ids, dict(arguments))
            return self.request.run(base._sample, self, input_ids, arguments) if tokens is None else tokens
        finally:
            # Whisper runs this loop for each segment, and keeps what it returns.
            self.request.close()

    def beam_search(self: Any, input_ids: Tensor, **arguments: Any) -> Any:
        return self.request.run(base._beam_search, self, input_ids, arguments)

    def prepare_cache(self: Any, generation_config: Any, model_kwargs: Any, *args: Any, **kwargs: Any) -> Any:
        # The step has a static cache of its own.
        unseen = not generation_config.return_dict_in_generate and not model_kwargs.get(cache_keyword(model))
        if unseen and generation_config.cache_implementation == "static":
            generation_config.cache_implementation = None
        return base._prepare_cache_for_generation(self, generation_config, model_kwargs, *args, **kwargs)

    def compiled_call(self: Any, config: Any) -> Any:
        # transformers would compile the stand-in, and keep that in the user's model.
        return self.request.with_static_cache(cast(Any, model).get_compiled_call(config))

    members = {
        "__slots__": ("request",),
        "__module__": base.__module__,
        "__call__": call,
        "_beam_search": beam_search,
        "_prepare_cache_for_generation": prepare_cache,
        "get_compiled_call": compiled_call,
        # On a GPU, older versions swap the code of experts here, which gives a graph that was not verified.
        "_optimize_model_for_decode": lambda _: contextlib.nullcontext(),
    }
    return type(base.__name__, (base,), members | ({"_sample": sample} if usual_loop else {}))


class _SlotLayer(CacheLayerMixin):
    """Buffers of full length, and the slot that the token goes to. A window is left to the mask."""

    is_compileable = True
    is_sliding = False

    def __init__(self, keys: Tensor, values: Tensor, slot: Tensor) -> None:
        self.keys: Any = keys
        self.values: Any = values
        self.slot, self.written, self.is_initialized = slot, False, True

    def lazy_initialization(self, key_states: Tensor, value_states: Tensor) -> None:
        """The buffers are there from the start."""

    def update(self, key_states: Tensor, value_states: Tensor, *_: Any, **__: Any) -> tuple[Tensor, Tensor]:
        # Under autocast, the cache of transformers 5.17 widens the values to the type of the rotated keys.
        self.keys.index_copy_(2, self.slot, key_states.to(self.keys.dtype))
        self.values.index_copy_(2, self.slot, value_states.to(self.values.dtype))
        self.written = True
        return self.keys, self.values

    def get_mask_sizes(self, query_length: int) -> tuple[int, int]:
        return self.keys.shape[2], 0

    def get_seq_length(self) -> Any:
        return (self.slot + 1 if self.written else self.slot).view(())

    def get_max_length(self) -> int:
        return int(self.keys.shape[2])


class _SourceLayer(_SlotLayer):
    """Of cross-attention, which only reads it."""

    def get_seq_length(self) -> Any:
        return self.keys.shape[2]


def slot_cache(own: Sequence[Tensor], cross: Sequence[Tensor], slot: Tensor) -> Cache:
    """Over buffers in which each layer's keys are followed by its values."""
    cache = Cache(layers=[_SlotLayer(own[at], own[at + 1], slot) for at in range(0, len(own), 2)])
    if not cross:
        return cache
    source = Cache(layers=[_SourceLayer(cross[at], cross[at + 1], slot) for at in range(0, len(cross), 2)])
    return EncoderDecoderCache(cache, source)


def layers_of(cache: Any) -> tuple[list[Any], list[Any]] | None:
    """Of self-attention and cross-attention. None unless the cache holds keys and values and nothing else."""
    both = type(cache) is EncoderDecoderCache
    parts = [cache.self_attention_cache, cache.cross_attention_cache] if both else [cache]
    if any(type(part) is not DynamicCache or part.offloading for part in parts):
        return None
    if not all(_is_plain(layer) for part in parts for layer in part.layers):
        return None
    # The last layers may be unused, as where an encoder-decoder's cache has as many as its encoder.
    own, *cross = used = [[each for each in part.layers if each.is_initialized] for part in parts]
    whole = all(layers == part.layers[: len(layers)] for layers, part in zip(used, parts, strict=True))
    return (own, cross[0] if cross else []) if own and whole else None


def _is_unused(layer: Any) -> bool:
    return _is_plain(layer) and not layer.is_initialized


def _is_plain(layer: Any) -> bool:
    kinds = cache_utils.DynamicLayer, cache_utils.DynamicSlidingWindowLayer
    return type(layer) in kinds and not getattr(layer, "record_past", False)


def window_of(layer: Any) -> int | None:
    """How many tokens a query sees, itself included."""
    return layer.sliding_window if layer.is_sliding else None


def hold(layer: Any, keys: Tensor, values: Tensor, length: int) -> None:
    """Makes a layer hold views of the buffers, as it would after `length` tokens."""
    start = 0
    if layer.is_sliding:
        start, layer.cumulative_length = max(length - layer.sliding_window + 1, 0), length
    layer.keys, layer.values = keys.narrow(2, start, length - start), values.narrow(2, start, length - start)


def all_layers(cache: Any) -> list[Any]:
    if isinstance(cache, EncoderDecoderCache):
        return [*cache.self_attention_cache.layers, *cache.cross_attention_cache.layers]
    return list(cache.layers)


def is_empty(cache: Any) -> bool:
    return cache is None or (isinstance(cache, Cache) and all(map(_is_unused, all_layers(cache))))
