"""Masks with structure for a region in which many queries attend. A random mask leaves no tile to skip."""

import torch
from torch import Tensor

from kernelopt.verification.cases.draws import generator_for, unexpanded
from kernelopt.verification.cases.trials import Trial


def draw_queries(tensor: Tensor, inverted: bool, trial: Trial) -> None:
    """Each sequence has its own length. The first third of the queries have one pattern, the rest another.

    `padded` is causal and then both ways. `left-padded` is causal and then a window, so that some queries
    see no key. `scattered` is packed sequences and then a window with a few far keys.
    """
    target = torch.atleast_2d(unexpanded(tensor))
    (*lead, queries, keys), generator = target.shape, generator_for(target.device, trial.seed)

    def drawn(low: int, high: int) -> Tensor:
        return torch.randint(
            low, max(high, low + 1), (*lead, 1, 1), generator=generator, device=target.device
        )

    key, row = torch.arange(keys, device=target.device), torch.arange(queries, device=target.device)[:, None]
    at, early, width = row + keys - queries, row < queries // 3, drawn(keys // 8 + 1, keys // 2)
    if trial.style == "padded":
        shown = ((key <= row) | ~early) & (key < drawn(keys // 2 + 1, keys))
    elif trial.style == "left-padded":
        shown = (key <= at) & (early | (key > at - width)) & (key >= drawn(keys // 8, keys // 4))
    else:
        far = (key == 0) | (key == drawn(0, keys))
        shown = torch.where(early, key // width == row % keys // width, ((key - at).abs() < width) | far)
    if target.is_floating_point():
        # What is added to a key that counts is 0, but for a part of the queries in one draw.
        biased = (row >= queries * 2 // 3) & (trial.style == "padded")
        hidden = torch.finfo(target.dtype).min if trial.style == "padded" else -torch.inf
        target.masked_fill_(~biased, 0.0).masked_fill_(~shown, hidden)
    else:
        target.copy_(shown != inverted)
