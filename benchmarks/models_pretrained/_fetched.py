"""Reads what fetch.py wrote."""

from functools import cache
from pathlib import Path

import numpy as np
import torch


@cache
def fetched(name):
    """The state dict, and the examples to draw inputs from."""
    path = Path(__file__).with_name(f"{name}.npz")
    if not path.is_file():
        raise FileNotFoundError(f"There is no {path}. Run fetch.py in its folder first.")
    with np.load(path) as arrays:
        state = {key: torch.from_numpy(_single(array)) for key, array in arrays.items()}
    return state, state.pop("examples")


def _single(array):
    """Noise refills the bits that --half dropped, or a kernel that drops them too would look exact."""
    if array.dtype != np.float16:
        return array
    return array * (1 + (np.random.default_rng(0).random(array.shape, np.float32) - 0.5) / 2**10)
