"""Drawing tokens with the random numbers that transformers would use."""

from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from typing import Any

import torch
from torch import Tensor
from transformers import LogitsProcessorList, StoppingCriteriaList

from kernelopt.compat.dynamo import compile_lock
from kernelopt.compat.tensors import assert_async

# A `top_p` of 0 still keeps one token.
_LEAST_SHARE = 1e-30
# With a higher `top_k`, most of the kernels' groups hold candidates, and a sort is faster.
MOST_TOP_K, GROUPS = 256, 1024
_WIDTH, _CHUNK = 16, 128
_BROKEN = "probability tensor contains either `inf`, `nan` or element < 0"


def _noise(like: Tensor) -> Tensor:
    noise = like.new_empty(like.shape)
    with compile_lock():
        return noise.exponential_()


def draw(weights: Tensor) -> Tensor:
    """What `torch.multinomial` does for one token, without its three passes to check the weights."""
    ratios, tokens = (weights / _noise(weights)).max(1)
    assert_async(ratios.min() > 0, _BROKEN)
    return tokens


def draw_from_top(scores: Tensor, top_k: int, top_p: float = 1.0, noise: Tensor | None = None) -> Tensor:
    """On a GPU, the same after transformers' top-k and top-p, which sorts the whole vocabulary."""
    from kernelopt.runtime.generation import draw_kernels as kernels

    scores, (rows, words) = scores.contiguous(), scores.shape
    noise = _noise(scores) if noise is None else noise
    maxima, sound = scores.new_empty(rows, GROUPS), scores.new_empty((), dtype=torch.int32)
    scratch, tokens = sound.new_empty(rows, GROUPS + 2 * words), scores.new_empty(rows, dtype=torch.int64)
    share = max(float(top_p), _LEAST_SHARE)
    with torch.cuda.device_of(scores):
        kernels.group_maxima[rows, GROUPS // _WIDTH](scores, maxima, sound, words, GROUPS, _WIDTH)
        kernels.draw_from_top[rows,](
            scores, noise, maxima, scratch, tokens, sound, words, top_k, share, GROUPS, _CHUNK
        )
    assert_async(sound, _BROKEN)
    return tokens


def compile_draws(device: torch.device) -> None:
    """It takes no random number."""
    if device.type == "cuda":
        ones = torch.ones(1, 1, dtype=torch.float32, device=device)
        draw_from_top(ones, 1, noise=ones)


@contextmanager
def between_captures(arguments: Mapping[str, Any]) -> Iterator[dict[str, Any]]:
    """The arguments of a loop of transformers', such that it holds the lock while it draws.

    While any thread captures a CUDA graph, torch 2.11 raises at every other thread's draw on that GPU. A
    request that runs beside another captures one for its own state, and it holds this lock meanwhile.
    """
    with ExitStack() as held:

        def before(_: Tensor, scores: Tensor) -> Tensor:
            held.enter_context(compile_lock())
            return scores

        def after(ids: Tensor, *_: Any, **__: Any) -> Tensor:
            held.close()
            return ids.new_zeros(len(ids), dtype=torch.bool)

        around = {
            "logits_processor": LogitsProcessorList([*arguments["logits_processor"], before]),
            "stopping_criteria": StoppingCriteriaList([after, *arguments["stopping_criteria"]]),
        }
        yield {**arguments, **(around if arguments["generation_config"].do_sample else {})}
