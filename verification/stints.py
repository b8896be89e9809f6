"""The shared device lock, held across trials: taken anew for each, it would queue behind every timing."""

import functools
import time
from contextlib import ExitStack

import torch

from kernelopt.tools.gpu import shared

# How long a waiting timing is kept out, beyond the trial that is under way: as long as the wait was.
SHORTEST_S, LONGEST_S = 0.5, 3.0


class Stints(ExitStack):
    """`hold` before device work, and `close` before anything slow that needs no device, such as compiling."""

    _until: float | None = None

    def hold(self) -> None:
        asked = time.monotonic()
        if self._until is None or asked > self._until:
            self.close()
            self.enter_context(shared())
            self.callback(setattr, self, "_until", None)
            now = time.monotonic()
            self._until = now + min(max(now - asked, SHORTEST_S), LONGEST_S)


@functools.cache
def start_libraries(device: str, convolutions: bool) -> None:
    """cuBLAS and cuDNN take seconds to start and microseconds of the device, so that needs no lock."""
    for dtype in (torch.float32, torch.float64) if device == "cuda" else ():
        tiny = torch.ones(8, 8, 3, 3, dtype=dtype, device=device)
        tiny.flatten(1) @ tiny.flatten(1).T
        if convolutions:
            torch.conv2d(tiny, tiny, padding=1)
