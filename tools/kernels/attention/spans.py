"""Which keys each query sees under a mask. Causal, padded, windowed and packed masks leave it one run."""

import torch

# A key at this value or under has no weight beside one that is above half of it.
_HIDES = -65504.0


def mask_spans(mask: torch.Tensor, hidden: str = "-inf") -> torch.Tensor:
    """For each row, its first key that can have weight, one past its last, and whether all between add 0.

    A mask of truth values adds 0 or `hidden`. Inductor fuses all this into one pass over the mask.
    """
    mask = mask[tuple(slice(None) if step else slice(1) for step in mask.stride()[:-1])]
    bias = torch.where(mask, 0.0, float(hidden)) if mask.dtype == torch.bool else mask
    count, top, shown = mask.shape[-1], bias.amax(-1), ~(bias <= _HIDES)
    key = torch.arange(count, dtype=torch.int32, device=mask.device)
    # Where a finite value hides the whole row, every key still has weight.
    narrow = (top > _HIDES / 2) | (top == -torch.inf)
    first = torch.where(narrow, torch.where(shown, key, count).amin(-1), 0)
    end = torch.where(narrow, torch.where(shown, key + 1, 0).amax(-1), count)
    plain = (bias == 0).sum(-1, dtype=torch.int32) >= end - first
    return torch.stack([first, end, plain.int()], -1)


def filled_spans(hides: torch.Tensor, queries: int, keys: int) -> torch.Tensor:
    """For `masked_fill` with -inf: the keys that the mask `[..., query, key]` leaves a query in any head."""
    return mask_spans(~hides.expand(*hides.shape[:-2], queries, keys).reshape(-1, queries, keys).all(0))
