"""A patch's allocations and Triton launches, recorded once and then repeated without its Python.

Planning a launch and binding its arguments takes far longer than the launch, and the GPU waits meanwhile. A
CUDA graph would save that too, but copies the inputs and the outputs. A tape takes any tensors.
"""

import copy
import dataclasses
import itertools
import operator
import re
import threading
from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import torch
from torch.utils.weak import WeakIdKeyDictionary

from kernelopt.compat.dispatcher import TorchDispatchMode, float32_precisions
from kernelopt.compat.triton_runtime import active_driver
from kernelopt.runtime.results import listed

Values = list[Any]
Run = Callable[[Sequence[torch.Tensor]], Any]
Fill = Callable[[Values], Any]

# Besides views. No flag or context that the patch might set changes what these do.
_REPEATABLE = re.compile(
    r"(new_)?(empty|zeros|ones|full)(_like|_strided|_permuted)?|zero_|fill_|copy_|clone|sum"
)
# Triton's launcher takes the grid's three sizes, then the stream.
_STREAM_AT = 3
_ALIGNMENT = 64
# A patch that is right for any size has one for each size that it meets.
_MOST_TAPES = 512
_recording = threading.RLock()
_thread = threading.local()


def can_be_taped(source: str) -> bool:
    """An address that a patch computes with would be repeated as a number. Its alignment is in the key."""
    return not re.search(r"storage|data_ptr(?!\(\) *% *(2|4|8|16|32|64)\b)", source)


@dataclasses.dataclass
class _Step:
    call: Callable[..., Any]
    args: list[Any]
    fills: list[tuple[int, Fill]]
    kwargs: dict[str, Any]
    reads: set[int]
    writes: int | None = None
    is_view: bool = False
    frees: Sequence[int] = ()


class _Recorder(TorchDispatchMode):
    """Each tensor has a slot. Slot 0 holds the stream."""

    def __init__(self, inputs: Sequence[torch.Tensor], stream: int) -> None:
        super().__init__()
        self.steps: list[_Step] = []
        self.whole = True
        self.slots: Any = WeakIdKeyDictionary({tensor: at for at, tensor in enumerate(inputs, 1)})
        self.size = 1 + len(inputs)
        self._stream = stream
        self._devices = {tensor.device for tensor in inputs}
        # For a view's slot, that of the tensor whose memory it shows, and how many bytes further it starts.
        self._origins: dict[int, tuple[int, int]] = {}

    def _tensor(self, tensor: torch.Tensor, reads: set[int], as_pointer: bool) -> Fill:
        slot, offset = self.slots.get(tensor, 0), 0
        self.whole &= slot > 0
        if as_pointer:
            slot, offset = self._origins.get(slot, (slot, 0))
        reads.add(slot)
        return (lambda values: values[slot].data_ptr() + offset) if offset else operator.itemgetter(slot)

    def _split(self, value: Any, reads: set[int], as_pointer: bool = False) -> Fill | None:
        """How to make an argument anew. None for a constant."""
        if isinstance(value, torch.Tensor):
            return self._tensor(value, reads, as_pointer)
        if isinstance(value, tuple | list):
            parts = [self._split(item, reads, as_pointer) for item in value]
            pairs = [(part, None if part else item) for part, item in zip(parts, value, strict=True)]
            return (lambda values: tuple([p(values) if p else c for p, c in pairs])) if any(parts) else None
        base = getattr(value, "base", None)
        if dataclasses.is_dataclass(value) and isinstance(base, torch.Tensor):
            return _descriptor(value, self._tensor(base, reads, False))
        self.whole &= not hasattr(value, "data_ptr")
        return None

    def _add(
        self, call: Callable[..., Any], args: Sequence[Any], kwargs: dict[str, Any], as_pointers: bool = False
    ) -> _Step:
        reads: set[int] = set()
        parts = [self._split(value, reads, as_pointers) for value in args]
        self.whole &= self._split(list(kwargs.values()), reads) is None
        fixed = [None if part else value for part, value in zip(parts, args, strict=True)]
        fills = [(at, part) for at, part in enumerate(parts) if part]
        self.steps.append(_Step(call, fixed, fills, kwargs, reads))
        return self.steps[-1]

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result, name = func(*args, **(kwargs or {})), func.overloadpacket.__name__
        if not (isinstance(result, torch.Tensor) and (func.is_view or _REPEATABLE.fullmatch(name))):
            self.whole = False
            return result
        # A copy on the host can be read without an op. In inference mode `to` counts as a view.
        self.whole &= result.device in self._devices and (name != "to" or result is args[0])
        if "empty" in name:
            place = {"dtype": result.dtype, "device": result.device}
            step = self._add(torch.empty_strided, (result.shape, result.stride()), place)
        else:
            step = self._add(func, args, kwargs or {})
        # `reshape` and `contiguous` count as views, and may copy.
        if func.is_view and result.numel() and _memory(result) == _memory(args[0]):
            source = self.slots.get(args[0], 0)
            slot, offset = self._origins.get(source, (source, 0))
            step.is_view = True
            self._origins[self.size] = (slot, offset + result.data_ptr() - args[0].data_ptr())
        step.writes = self.slots[result] = self.size
        self.size += 1
        return result

    def launched(self, launcher: Callable[..., Any], args: Sequence[Any]) -> None:
        self.whole &= args[_STREAM_AT] == self._stream
        self._add(launcher, args, {}, as_pointers=True).fills.append((_STREAM_AT, operator.itemgetter(0)))


def _memory(tensor: torch.Tensor) -> int:
    return tensor.untyped_storage().data_ptr()


def _descriptor(recorded: Any, base: Any) -> Fill:
    blank = copy.copy(recorded)
    blank.base = None

    def fill(values: Values) -> Any:
        made = object.__new__(type(blank))
        vars(made).update(vars(blank), base=base(values))
        return made

    return fill


@contextmanager
def watching_launches(kind: Any, before: Callable[[Any, Sequence[Any]], None]) -> Iterator[None]:
    """Calls `before` with the launcher and the arguments of each launch of this thread.

    Every launch goes through the driver's launcher class, `kind`, however the patch reached its kernel.
    """
    with _recording:
        launch, thread = kind.__call__, threading.get_ident()

        def noted(launcher: Any, *args: Any) -> Any:
            if threading.get_ident() == thread:
                before(launcher, args)
            return launch(launcher, *args)

        kind.__call__ = noted
        try:
            yield
        finally:
            kind.__call__ = launch


class _Tape:
    def __init__(self, recorder: _Recorder, count: int, results: list[int]) -> None:
        self._steps: list[_Step] = []
        self._results: Fill = operator.itemgetter(*results) if results else lambda _: None
        self._blank = [None] * (recorder.size - 1 - count)
        later = set(results)
        for step in reversed(recorder.steps):
            if step.is_view and step.writes not in later:
                continue
            self._steps.insert(0, step)
            # Scratch is freed after its last use, as the patch itself would.
            used = step.reads | ({step.writes} if step.writes else set())
            step.frees = sorted(used - later)
            later |= used

    def __call__(self, inputs: Sequence[torch.Tensor], stream: int) -> Any:
        values: Values = [stream, *inputs, *self._blank]
        for step in self._steps:
            args = step.args.copy()
            for at, fill in step.fills:
                args[at] = fill(values)
            if step.writes:
                values[step.writes] = step.call(*args, **step.kwargs)
            else:
                step.call(*args)
            for slot in step.frees:
                values[slot] = None
        return self._results(values)


class Taped:
    """Stands in for `run`, whose steps depend on nothing but the flags and its inputs' sizes and layouts."""

    def __init__(self, run: Run, waits: bool = False) -> None:
        """`waits` records only what comes a second time, since a recording costs many calls."""
        self._run, self._driver, self._waits = run, active_driver(), waits
        self._met: set[Hashable] = set()
        # None where the patch does something that a tape can't repeat.
        self.tapes: dict[Hashable, _Tape | None] = {}

    def __call__(self, inputs: Sequence[torch.Tensor]) -> Any:
        device = self._driver.get_current_device()
        if not hasattr(_thread, "has_context") and torch.cuda.is_initialized():
            # Triton encodes a tensor descriptor before its launch gives a new thread the card's context.
            torch.cuda.set_device(device)
            _thread.has_context = True
        stream = self._driver.get_current_stream(device)
        layouts = [(each.shape, each.stride(), each.data_ptr() % _ALIGNMENT) for each in inputs]
        key = (device, float32_precisions(), *layouts)
        if tape := self.tapes.get(key):
            return tape(inputs, stream)
        # One tensor given twice would hide which of the two the patch reads.
        twice = any(one is other for one, other in itertools.combinations(inputs, 2))
        if twice or key in self.tapes:
            return self._run(inputs)
        if self._waits and key not in self._met:
            if len(self._met) >= _MOST_TAPES:
                self._met.clear()
            self._met.add(key)
            return self._run(inputs)
        recorder = _Recorder(inputs, stream)
        with watching_launches(self._driver.launcher_cls, recorder.launched), recorder:
            result = self._run(inputs)
        slots = [recorder.slots.get(each) for each in listed(result)]
        with _recording:
            if len(self.tapes) >= _MOST_TAPES:
                del self.tapes[next(iter(self.tapes))]
            self.tapes[key] = _Tape(recorder, len(inputs), slots) if recorder.whole and all(slots) else None
        return result
