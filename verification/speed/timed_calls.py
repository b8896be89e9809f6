"""How gate 4 calls and times what it compares."""

import itertools
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch

from kernelopt.compat.dynamo import frame_counter
from kernelopt.tools.device import gpu_lock, timer
from kernelopt.tools.worker import mark
from kernelopt.tools.workload.examples import map_tensors, tensors_in
from kernelopt.tools.workload.passes import Rewind

Inputs = tuple[Sequence[Any], Mapping[str, Any]]

SECONDS_PER_LABEL = {"cuda": 0.2, "cpu": 1.5}
INPUT_COPIES = 4


class CompileWatch:
    """Tells in whose calls Dynamo compiled. Call it with each label before that label's calls."""

    def __init__(self) -> None:
        self._frames = frame_counter()
        self._label, self._count = "", self._frames()
        self._compiled: set[str] = set()

    def __call__(self, label: str) -> None:
        if (count := self._frames()) != self._count:
            self._compiled.add(self._label)
        self._label, self._count = label, count

    def compiled(self) -> set[str]:
        self("")
        return self._compiled - {""}


def timed_calls(
    calls: Mapping[str, timer.Call],
    device: str,
    before: Callable[[str], object] = lambda _: None,
    rewind: Rewind | None = None,
    seconds: float | None = None,
) -> list[timer.Sample]:
    def prepare(label: str) -> None:
        before(label)
        if rewind:
            rewind()

    budget_s = (seconds or SECONDS_PER_LABEL[device]) * len(calls)
    return timer.interleaved(calls, device, budget_s=budget_s, mark=mark, before=prepare)


def input_sets(args: Sequence[Any], kwargs: Mapping[str, Any], device: str) -> list[Inputs]:
    """Inputs that fit the L2 cache get copies, so that no call finds its own at the last one's address."""
    tensors = tensors_in((args, kwargs))
    if device != "cuda" or any(tensor.layout != torch.strided for tensor in tensors):
        return [(args, kwargs)]
    cache = torch.cuda.get_device_properties(torch.cuda.current_device()).L2_cache_size
    shared_storage = len({tensor.untyped_storage().data_ptr() for tensor in tensors}) < len(tensors)
    if shared_storage or sum(tensor.nbytes for tensor in tensors) > 2 * cache:
        return [(args, kwargs)]
    with gpu_lock.shared():
        copies = [map_tensors(torch.clone, (args, kwargs)) for _ in range(INPUT_COPIES - 1)]
    alike = all(
        copy.stride() == own.stride() for copy, own in zip(tensors_in(copies[0]), tensors, strict=True)
    )
    return [(args, kwargs), *(copies if alike else [])]


def in_turn(model: Callable[..., Any], sets: Sequence[Inputs]) -> timer.Call:
    """The user's call, on one set of inputs after another."""
    turns = itertools.cycle(sets)

    def call() -> object:
        args, kwargs = next(turns)
        return model(*args, **kwargs)

    return call
