"""From logits to tokens, as transformers chooses them, without ever waiting for the device."""

import math
import sys
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor
from transformers.generation import logits_process as kinds

from kernelopt.runtime.generation.draws import MOST_TOP_K, draw, draw_from_top

# The tokens that each bans, and at which lengths. Each would find them anew with `isin`, which may wait.
_BANS: dict[type, Callable[[Any], tuple[Tensor, range]]] = {
    kinds.MinLengthLogitsProcessor: lambda each: (each.eos_token_id, range(each.min_length)),
    kinds.MinNewTokensLengthLogitsProcessor: lambda each: (
        each.eos_token_id,
        range(each.prompt_length_to_skip + each.min_new_tokens),
    ),
    kinds.SuppressTokensLogitsProcessor: lambda each: (each.suppress_tokens, range(sys.maxsize)),
    kinds.SuppressTokensAtBeginLogitsProcessor: lambda each: (
        each.begin_suppress_tokens,
        range(each.begin_index, each.begin_index + 1),
    ),
}
_TOP = (kinds.TopKLogitsWarper, kinds.TopPLogitsWarper)
# These read neither the tokens so far nor any value on the host.
_BLIND = (*_TOP, kinds.TemperatureLogitsWarper, kinds.MinPLogitsWarper, kinds.LogitNormalization)
_KNOWN = (*_BANS, *_BLIND, kinds.RepetitionPenaltyLogitsProcessor)


def are_known(processors: Sequence[Any]) -> bool:
    return all(type(each) in _KNOWN for each in processors)


def takes_kernels(logits: Tensor) -> bool:
    """On a GPU, top-p's sort of so many is stable, which tells which of several equal tokens it keeps."""
    return logits.is_cuda and logits.shape[1] > 32


def _top_of(processors: Sequence[Any], logits: Tensor) -> list[Any]:
    """The values of the plain top-k, or top-k and top-p, with which the processors end."""
    for count in (1, 2) if takes_kernels(logits) else ():
        last = processors[-count:]
        if tuple(map(type, last)) == _TOP[:count] and all(
            (each.filter_value, each.min_tokens_to_keep) == (-math.inf, 1) for each in last
        ):
            return [last[0].top_k, *(each.top_p for each in last[1:])] if last[0].top_k <= MOST_TOP_K else []
    return []


class Choice:
    def __init__(self, processors: Sequence[Any], samples: bool, logits: Tensor) -> None:
        """`logits` are like all that it will be given."""
        self._samples, self._top = samples, _top_of(processors, logits) if samples else []
        self._processors = processors[: len(processors) - len(self._top)]
        self._bans: dict[int, tuple[Tensor, range]] = {}
        for each in (each for each in processors if type(each) in _BANS):
            banned, lengths = _BANS[type(each)](each)
            tokens = torch.arange(logits.shape[1], device=logits.device)
            self._bans[id(each)] = torch.isin(tokens, banned.to(logits.device)), lengths

    def __call__(self, logits: Tensor, length: int, ids: Callable[[], Tensor]) -> Tensor | None:
        """The tokens that follow `length` others. None if they are the logits' argmax."""
        scores = logits
        for each in self._processors:
            if not (ban := self._bans.get(id(each))):
                scores = each(None if type(each) in _BLIND else ids(), scores.float())
            elif length in ban[1]:
                scores = scores.masked_fill(ban[0], -math.inf)
        if not self._samples:
            return None if scores is logits else scores.argmax(-1)
        return draw_from_top(scores.float(), *self._top) if self._top else draw(scores.float().softmax(-1))
