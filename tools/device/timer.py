"""Timings. Each makes its first call unlocked, since that may compile, and then takes the device lock."""

import functools
import gc
import itertools
import math
import random
import re
import statistics
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, nullcontext, suppress
from time import perf_counter, sleep
from typing import Any

import torch
from torch.profiler import ProfilerActivity, profile

from kernelopt.records.base import Record
from kernelopt.records.blocks import KernelProfile
from kernelopt.tools.device import gpu_lock
from kernelopt.tools.device.frames import with_frame_room
from kernelopt.tools.device.pause import hushed

Call = Callable[[], object]
Device = str | torch.device

# torch.compile's CUDA graph modes run, record and only then replay.
WARM_CALLS = 3
WINDOWS = 3
# Above this, launch overhead and the L2 cache are lost in the kernel's own time.
LONG_KERNEL_US = 1000.0
BRIEF_KERNEL_US = 400.0
# The most untimed calls before a timed one, and how long they may take if there are several.
LEAD_INS, LEAD_IN_MS = 6, 24.0
# The fewest that give a median a 95% interval, and one more.
MIN_ROUNDS = 7
# A run of calls back to back lasts about this long, so that filling the GPU's queue is a small part of it.
BURST_MS, MOST_BURSTS = 12.0, 11
# Beside another process's work, a launch waits for a time slice of about 2 ms.
IDLE_LAUNCH_MS, IDLE_LAUNCHES, LONGEST_SETTLING_S = 0.4, 3, 2.0
_COMPILER_RANGE = re.compile("Torch-Compiled Region|TorchDynamo|Pregraph|AOTDispatcher")


def _on_gpu(device: Device) -> bool:
    return torch.device(device).type == "cuda"


def synchronizer(device: Device) -> Call:
    """Waits for every stream of the device, so work on a side stream is counted."""
    return torch.cuda.synchronize if _on_gpu(device) else lambda: None


def settle(launch: Call, synchronize: Call) -> None:
    """Waits out what others queued without the lock, as a first call does. `launch` is next to no work."""
    deadline, prompt = perf_counter() + LONGEST_SETTLING_S, 0
    while prompt < IDLE_LAUNCHES and perf_counter() < deadline:
        # The pause lets the card go back to whoever has work.
        sleep(IDLE_LAUNCH_MS / 1e3)
        prompt = prompt + 1 if mean_ms(launch, synchronize) < IDLE_LAUNCH_MS else 0


@contextmanager
def alone(hush: bool = False) -> Iterator[None]:
    """The device lock and an idle card, without the garbage collector, whose pauses belong to no call."""
    collecting = gc.isenabled()
    probe = torch.zeros(1, device="cuda") if torch.cuda.is_initialized() else None
    with gpu_lock.exclusive(), hushed() if hush else nullcontext():
        gc.disable()
        try:
            if probe is not None:
                settle(probe.zero_, torch.cuda.synchronize)
            yield
        finally:
            if collecting:
                gc.enable()


def mean_ms(call: Call, synchronize: Call, repeats: int = 1) -> float:
    """The mean of calls that each wait for the device. The caller holds the lock."""
    synchronize()
    start = perf_counter()
    for _ in range(repeats):
        call()
        synchronize()
    return (perf_counter() - start) * 1e3 / repeats


def warm_ms(call: Call, synchronize: Call, before: Call = lambda: None) -> float:
    """Warms a call that has run once, and estimates its time."""
    times = []
    for _ in range(WARM_CALLS - 1):
        before()
        times.append(mean_ms(call, synchronize))
    return max(1e-4, min(times))


@with_frame_room
def latency_ms(call: Call, device: Device, *, budget_s: float = 0.1) -> float:
    """The median of synchronized calls, in the quietest of three windows. Noise only ever adds time."""
    synchronize = synchronizer(device)
    call()
    with alone(hush=_on_gpu(device)):
        count = min(300, max(1, round(budget_s * 1e3 / WINDOWS / warm_ms(call, synchronize))))
        return min(
            statistics.median(mean_ms(call, synchronize) for _ in range(count)) for _ in range(WINDOWS)
        )


class Sample(Record):
    """One timed call, the last of those that ran between two marks, and the time of them all."""

    label: str
    ms: float
    calls: int
    total_ms: float


def _lead_ins(estimates: Mapping[str, float]) -> dict[str, int]:
    """Untimed calls that warm the host's caches and branch predictors after another model's call.

    torch.compile's guards and launches take several calls to reach their steady speed, and a replay hardly
    any, so too few would overstate a speedup. Calls of like speed must get the same number, or the number
    would decide between them.
    """
    least = min(estimates.values())
    return {
        label: max(1, min(LEAD_INS, int(LEAD_IN_MS / (least if ms < 2 * least else ms))))
        for label, ms in estimates.items()
    }


@with_frame_room
def interleaved(
    calls: Mapping[str, Call],
    device: Device,
    *,
    rounds: int = 500,
    budget_s: float = 0.5,
    mark: Call = lambda: None,
    before: Callable[[str], object] = lambda _: None,
) -> list[Sample]:
    """Rounds that time each call once, in a new random order, until they or the budget run out.

    A shared core changes speed by half from one millisecond to the next, so only close neighbours compare.
    `before(label)` runs ahead of each call, off the clock.
    """
    synchronize = synchronizer(device)
    for label, call in calls.items():
        before(label)
        call()
    taken: list[tuple[str, list[float]]] = []
    order = random.Random()
    with alone(hush=_on_gpu(device)):
        estimates = {}
        for label, call in calls.items():
            estimates[label] = warm_ms(call, synchronize, functools.partial(before, label))
        # One model under several labels follows no other.
        lead_ins = _lead_ins(estimates) if len(set(map(id, calls.values()))) > 1 else dict.fromkeys(calls, 1)
        deadline = perf_counter() + budget_s
        for done in range(rounds):
            if done >= MIN_ROUNDS and perf_counter() > deadline:
                break
            for label in order.sample(list(calls), len(calls)):
                mark()
                times = []
                for _ in range(lead_ins[label] + 1):
                    before(label)
                    times.append(mean_ms(calls[label], synchronize))
                mark()
                taken.append((label, times))
    return [
        Sample(label=label, ms=times[-1], calls=len(times), total_ms=sum(times)) for label, times in taken
    ]


def paired(
    calls: Mapping[str, Call], device: Device, *, rounds: int = 500, budget_s: float = 0.5
) -> dict[str, list[float]]:
    """Milliseconds per call, with one value for each round of `interleaved`."""
    samples = interleaved(calls, device, rounds=rounds, budget_s=budget_s)
    return {label: [sample.ms for sample in samples if sample.label == label] for label in calls}


@with_frame_room
def back_to_back(
    calls: Mapping[str, Call], device: Device, *, budget_s: float = 0.5
) -> dict[str, list[float]]:
    """Milliseconds per warm call when the device is waited for only after several, with one value a round."""
    synchronize = synchronizer(device)

    def burst_ms(call: Call, count: int) -> float:
        def burst() -> None:
            for _ in range(count):
                call()

        return max(1e-4, mean_ms(burst, synchronize) / count)

    times: dict[str, list[float]] = {label: [] for label in calls}
    with alone(hush=_on_gpu(device)):
        estimates = {label: burst_ms(call, 2) for label, call in calls.items()}
        lead_ins, deadline = _lead_ins(estimates), perf_counter() + budget_s
        # Every other worker stands still meanwhile, and the host's noise is little beside long calls.
        is_long = min(estimates.values()) * 1e3 > LONG_KERNEL_US
        for done in range(WINDOWS if is_long else MOST_BURSTS):
            if done >= WINDOWS and perf_counter() > deadline:
                break
            for label in random.Random().sample(list(calls), len(calls)):
                burst_ms(calls[label], lead_ins[label])
                times[label].append(burst_ms(calls[label], max(2, round(BURST_MS / estimates[label]))))
    return times


def _events_us(calls: Sequence[Call]) -> list[float]:
    """Each call's time on the device. They are queued without a wait between them."""
    events = [torch.cuda.Event(enable_timing=True) for _ in range(len(calls) + 1)]
    events[0].record()
    for call, end in zip(calls, events[1:], strict=True):
        call()
        end.record()
    torch.cuda.synchronize()
    return [start.elapsed_time(end) * 1e3 for start, end in itertools.pairwise(events)]


def _event_us(call: Call) -> float:
    return _events_us([call])[0]


def outlasts_its_launch(total_us: float, launch_us: float) -> bool:
    """Whether a call is long, and keeps the device busy for as long as Python takes to launch the next."""
    return total_us - launch_us > max(LONG_KERNEL_US, launch_us)


@contextmanager
def tuning_turn(launch: Call, device: str) -> Iterator[None]:
    """For Inductor's autotuner, which takes the least of up to a hundred times.

    Some runs of a kernel far shorter than a time slice are undisturbed, so it need not have the card alone.
    """
    with gpu_lock.shared():
        brief = _on_gpu(device) and any(_event_us(launch) < BRIEF_KERNEL_US for _ in range(2))
        with nullcontext() if brief else gpu_lock.exclusive():
            yield


def l2_evictor() -> Call:
    """Reads twice the L2 cache's size. Writing would leave dirty lines for the timed kernel to pay for."""
    size = torch.cuda.get_device_properties(torch.cuda.current_device()).L2_cache_size
    rows = torch.empty(max(1, size // 8192), 4096, dtype=torch.float32, device="cuda")
    largest = rows.new_empty(len(rows))
    return lambda: torch.amax(rows, dim=1, out=largest)


@functools.cache
def _capture_stream() -> torch.cuda.Stream:
    # One for the process: cuBLAS keeps a workspace for every stream that it has seen.
    return torch.cuda.Stream()


def _captured(calls: Sequence[Call]) -> torch.cuda.CUDAGraph:
    graph = torch.cuda.CUDAGraph()
    torch.cuda.synchronize()
    with torch.cuda.stream(_capture_stream()):
        for call in dict.fromkeys(calls):
            call()
        torch.cuda.synchronize()
        graph.capture_begin()
        try:
            for call in calls:
                call()
        except BaseException:
            # Ending a broken capture fails too, and would hide what broke it.
            with suppress(RuntimeError):
                graph.capture_end()
            raise
        graph.capture_end()
    return graph


def isolated_us(fn: Callable[..., object], args: Sequence[Any], device: Device) -> float:
    """Device time of `fn(*args)` from a cold L2 cache, without launch overhead.

    It replays a CUDA graph of evictions and calls, and takes off a graph of the evictions alone. So `fn` must
    not synchronize.
    """
    call: Call = functools.partial(fn, *args)
    if not _on_gpu(device):
        return latency_ms(call, device, budget_s=0.02) * 1e3
    call()
    evict = l2_evictor()
    with alone():
        launch_us = mean_ms(call, lambda: None) * 1e3
        torch.cuda.synchronize()
        estimate = _event_us(call)
        if outlasts_its_launch(estimate, launch_us):
            return min(_events_us([evict, call] * 3)[1::2])
        repeats = min(10, math.ceil(LONG_KERNEL_US / max(estimate - launch_us, launch_us / 4, 1.0)))
        both, empty = _captured([evict, call] * repeats + [evict]), _captured([evict] * (repeats + 1))
        # Another process's time slice can fall into either, and only ever adds time.
        with_calls, without = map(
            min, zip(*[(_event_us(both.replay), _event_us(empty.replay)) for _ in range(6)], strict=True)
        )
        return max(0.1, (with_calls - without) / repeats)


_profiled: set[ProfilerActivity] = set()


def _start_profiler(activity: ProfilerActivity) -> None:
    """The first profile of a process takes seconds to start, which must not happen under the lock."""
    if activity not in _profiled:
        _profiled.add(activity)
        with profile(activities=[activity]):
            pass


def launches_are_slowed() -> bool:
    """CUPTI stays attached after a profile, and slows every later launch and replay of this process."""
    return ProfilerActivity.CUDA in _profiled


def per_call_us(launches: Sequence[float], calls: int) -> float:
    """Each launch at its best over the calls, since another process may have had the device during one."""
    each, uneven = divmod(len(launches), calls)
    return sum(launches) / calls if uneven else sum(min(launches[at::each]) for at in range(each))


def _operator(name: str) -> str:
    """On the CPU, the profiler sees Inductor's loops only as the own time of a range around them."""
    if "CompiledFxGraph" in name:
        return "Inductor's generated code"
    return "torch.compile's guards and wrappers" if _COMPILER_RANGE.match(name) else name


def kernel_times(
    call: Call, device: Device, *, calls: int = 3, before: Call = lambda: None
) -> list[KernelProfile]:
    """Each device kernel's total time in one call, longest first. On the CPU, each operator's own time.

    `before` runs ahead of each warm-up call and of the profile.
    """
    on_gpu, synchronize = _on_gpu(device), synchronizer(device)
    activity = ProfilerActivity.CUDA if on_gpu else ProfilerActivity.CPU
    before()
    call()
    _start_profiler(activity)
    # Stopping a profile reads its events, which needs no lock.
    with ExitStack() as profiling, alone():
        warm_ms(call, synchronize, before)
        before()
        trace = profiling.enter_context(profile(activities=[activity]))
        mean_ms(call, synchronize, calls)
    durations: dict[str, list[float]] = defaultdict(list)
    ended: dict[int, float] = {}
    for event in sorted(trace.events(), key=lambda event: event.time_range.start):
        if not on_gpu:
            durations[_operator(event.name)].append(event.self_cpu_time_total)
        elif event.device_type == torch.autograd.DeviceType.CUDA and not event.is_user_annotation:
            # It runs on a stream of its own beside the model, and no patch can replace it.
            if event.name == "weight_checksum":
                continue
            # A kernel that is launched early starts by waiting for those before it on its stream.
            span, stream = event.time_range, event.device_resource_id
            began = max(span.start, ended.get(stream, span.start))
            ended[stream] = max(began, span.end)
            durations[event.name].append(ended[stream] - began)
    kernels = [
        KernelProfile(
            name=name,
            duration_us=per_call_us(times, calls),
            launches=max(1, round(len(times) / calls)),
            source="torch.profiler",
        )
        for name, times in durations.items()
    ]
    return sorted(kernels, key=lambda kernel: -kernel.duration_us)
