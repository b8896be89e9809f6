"""How gate 4 calls and times what it compares."""

import itertools
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch

from kernelopt.runtime.layouts import distinct
from kernelopt.tools import gpu, timing
from kernelopt.tools.subject.examples import map_tensors, tensors_in
from kernelopt.tools.worker import mark
from kernelopt.verification.performance_rule import confirmed_excess_ms

Inputs = tuple[Sequence[Any], Mapping[str, Any]]

SECONDS_PER_LABEL = {"cuda": 0.12, "cpu": 1.5}
INPUT_COPIES = 4


def timed_calls(calls: Mapping[str, timing.Call], device: str) -> list[timing.Sample]:
    return timing.interleaved(calls, device, budget_s=SECONDS_PER_LABEL[device] * len(calls), mark=mark)


def new_values_cost_ms(model: Callable[..., Any], inputs: Inputs, device: str) -> float:
    """How much longer a call takes on floating-point values it hasn't seen: what a cache of results saves.

    Rewriting the inputs disturbs caches and threads, so calls on known values follow the same writes.
    """
    tensors = [
        distinct(tensor)
        for tensor in tensors_in(inputs)
        if tensor.is_floating_point() and tensor.layout == torch.strided
    ]

    def rewrite(label: str) -> None:
        for tensor in tensors:
            if label == "new":
                # Losing its last bit keeps a value's sign and range, and zero stays zero.
                tensor.mul_(1 - torch.finfo(tensor.dtype).eps)
            else:
                # `data` has a version counter of its own.
                tensor.data.mul_(1.0)

    def timed() -> tuple[list[float], list[float]]:
        calls = dict.fromkeys(("new", "known"), in_turn(model, [inputs]))
        samples = timing.interleaved(calls, device, budget_s=SECONDS_PER_LABEL[device] / 2, before=rewrite)
        new, known = ([sample.ms for sample in samples if sample.label == label] for label in calls)
        return new, known

    return confirmed_excess_ms(timed) if tensors else 0.0


def input_sets(args: Sequence[Any], kwargs: Mapping[str, Any], device: str) -> list[Inputs]:
    """Inputs that fit the L2 cache get copies, so that no call finds its own at the last one's address."""
    tensors = tensors_in((args, kwargs))
    if device != "cuda" or any(tensor.layout != torch.strided for tensor in tensors):
        return [(args, kwargs)]
    cache = torch.cuda.get_device_properties(torch.cuda.current_device()).L2_cache_size
    shared_storage = len({tensor.untyped_storage().data_ptr() for tensor in tensors}) < len(tensors)
    if shared_storage or sum(tensor.nbytes for tensor in tensors) > 2 * cache:
        return [(args, kwargs)]
    with gpu.shared():
        copies = [map_tensors(torch.clone, (args, kwargs)) for _ in range(INPUT_COPIES - 1)]
    alike = all(
        copy.stride() == own.stride() for copy, own in zip(tensors_in(copies[0]), tensors, strict=True)
    )
    return [(args, kwargs), *(copies if alike else [])]


def in_turn(model: Callable[..., Any], sets: Sequence[Inputs]) -> timing.Call:
    """The user's call, on one set of inputs after another."""
    turns = itertools.cycle(sets)

    def call() -> object:
        args, kwargs = next(turns)
        return model(*args, **kwargs)

    return call
