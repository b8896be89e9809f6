"""What a cache of results saves gate 4's submission, whose timed calls all meet the same few inputs."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from kernelopt.runtime.layouts import distinct
from kernelopt.tools.device import timer
from kernelopt.tools.workload import Built
from kernelopt.tools.workload.examples import tensors_in
from kernelopt.verification.speed.rule import confirmed_excess_ms
from kernelopt.verification.speed.timed_calls import SECONDS_PER_LABEL, in_turn

NEW, KNOWN = "new", "known"
# Drawing larger inputs before every call would hold the device for too long.
REDRAWN_BYTES = 1 << 26


class Rewriter:
    """Writes every input, with new values or with those it has. Both disturb caches and threads alike."""

    def __init__(self, built: Built) -> None:
        self._draw, self._seed = built.draw, 0
        self._rewind = built.rewind
        self._inputs = tensors_in((built.args, built.kwargs))
        self._floats = [distinct(each) for each in self._inputs if _dense(each) and each.is_floating_point()]
        small = sum(each.numel() * each.element_size() for each in self._inputs) <= REDRAWN_BYTES
        self._redraws = small and any(map(_is_discrete, self._inputs))

    def __call__(self, label: str) -> None:
        if self._rewind:
            self._rewind()
        new = label == NEW
        self._seed += new
        # `data` has a version counter of its own.
        for tensor in self._floats:
            # Losing its last bit keeps a value's sign and range, and zero stays zero.
            (tensor if new else tensor.data).mul_(1.0 - new * torch.finfo(tensor.dtype).eps)
        # Only the model's own source knows which indices and masks go together.
        drawn = tensors_in(self._draw(self._seed)) if self._redraws else []
        if [each.shape for each in drawn] != [each.shape for each in self._inputs]:
            return
        for tensor, values in zip(self._inputs, drawn, strict=True):
            if _is_discrete(tensor):
                target = distinct(tensor if new else tensor.data)
                target.copy_(values[tuple(map(slice, target.shape))])


def _dense(tensor: Tensor) -> bool:
    return tensor.layout == torch.strided


def _is_discrete(tensor: Tensor) -> bool:
    return _dense(tensor) and not (tensor.is_floating_point() or tensor.is_complex())


def cached_ms(
    model: Callable[..., Any],
    original: Callable[..., Any],
    built: Built,
    device: str,
    seconds: float | None = None,
) -> float:
    """How much more the model loses on unseen values than the original, whose table rows may be cold too.

    It leaves other values in the inputs.
    """
    if built.rewind:
        built.rewind()
    rewrite, budget_s = Rewriter(built), (seconds or SECONDS_PER_LABEL[device]) / 2
    own = _excess_ms(model, built, rewrite, device, budget_s)
    return own and max(0.0, own - _excess_ms(original, built, rewrite, device, budget_s))


def _excess_ms(
    model: Callable[..., Any], built: Built, rewrite: Rewriter, device: str, budget_s: float
) -> float:
    calls = dict.fromkeys((NEW, KNOWN), in_turn(model, [(built.args, built.kwargs)]))

    def timed() -> tuple[list[float], list[float]]:
        samples = timer.interleaved(calls, device, budget_s=budget_s, before=rewrite)
        new, known = ([sample.ms for sample in samples if sample.label == label] for label in calls)
        return new, known

    return confirmed_excess_ms(timed)
