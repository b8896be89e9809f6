"""Requests of mixed size, and the ways to serve them that benchmarks/serving.py compares."""

import itertools
import random
import statistics
import time
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

import torch
import torch.nn.functional as F
from torch._dynamo.utils import counters
from torch.utils._pytree import tree_leaves, tree_map_only

import kernelopt
from kernelopt.records.subject import Subject
from kernelopt.tools.baselines import with_room
from kernelopt.tools.device import gpu_lock, timer
from kernelopt.tools.device.frames import with_frame_room
from kernelopt.tools.triton_compile import has_triton
from kernelopt.tools.workload import Built, build, running

OURS = "kernelopt"
# "own-attention" keeps cuDNN's attention out, which plans each new size. "buckets" pads for CUDA graphs.
WAYS = (OURS, "default", "own-attention", "buckets")
# A size with more than twice as many values is padded to a multiple of this.
BUCKET = 32
# These requests are listed, to tell a stall from a slow size.
SLOWEST = 5
# So that it neither disturbs nor starves a run on the same card.
TURN = 100


class Request(NamedTuple):
    sizes: dict[str, int]
    args: Sequence[Any]
    kwargs: dict[str, Any]


class Traffic:
    """Sizes are drawn evenly from each range."""

    def __init__(self, subjects: Sequence[Subject]) -> None:
        self.subject = subjects[0]
        self.built: Built = build(self.subject)
        taken = {name: [each.sizes[name] for each in subjects] for name in self.subject.sizes}
        self.ranges = {name: range(min(sizes), max(sizes) + 1) for name, sizes in taken.items()}

    def request(self, sizes: dict[str, int], seed: int = 0) -> Request:
        return Request(sizes, *build(self.subject.model_copy(update={"sizes": sizes}), self.built).draw(seed))

    def drawn(self, count: int, seed: int) -> list[Request]:
        draw = random.Random(seed)
        return [
            self.request(
                {name: draw.choice(line) for name, line in self.ranges.items()}, draw.getrandbits(30)
            )
            for _ in range(count)
        ]

    def grid(self, lines: Callable[[range], Any]) -> list[Request]:
        """The largest first."""
        points = itertools.product(*(sorted({*lines(line)}, reverse=True) for line in self.ranges.values()))
        return [self.request(dict(zip(self.ranges, point, strict=True))) for point in points]


def bucket_of(line: range, size: int) -> int:
    return min(-(-size // BUCKET) * BUCKET, line[-1]) if len(line) > 2 * BUCKET else size


def bucketed(traffic: Traffic) -> Callable[..., Any]:
    """Pads with zeros, which only a model with a mask can take. The caller checks the results."""
    compiled = torch.compile(traffic.built.model, mode="reduce-overhead")
    ends = [traffic.request({name: line[at] for name, line in traffic.ranges.items()}) for at in (0, -1)]
    least, most = (tree_leaves(each[1:]) for each in ends)
    lines = {
        one.dim(): [range(low, high + 1) for low, high in zip(one.shape, other.shape, strict=True)]
        for one, other in zip(least, most, strict=True)
        if isinstance(one, torch.Tensor)
    }

    def padded(tensor: torch.Tensor) -> torch.Tensor:
        extra = [bucket_of(line, n) - n for line, n in zip(lines[tensor.dim()], tensor.shape, strict=True)]
        return F.pad(tensor, [n for size in extra[::-1] for n in (0, size)]) if any(extra) else tensor

    def call(*args: Any, **kwargs: Any) -> Any:
        torch.compiler.cudagraph_mark_step_begin()
        args, kwargs = tree_map_only(torch.Tensor, padded, (args, kwargs))
        return compiled(*args, **kwargs)

    return call


def warmed(way: str, traffic: Traffic, bundle: str) -> Callable[..., Any]:
    if way == OURS:
        fast = kernelopt.load(traffic.built.model, bundle, strict=True)
        kernelopt.warmup(fast)
        return fast
    if way == "buckets":
        # Its graphs are warmed, recorded and only then replayed.
        call, repeats = bucketed(traffic), timer.WARM_CALLS
        requests = traffic.grid(lambda line: (bucket_of(line, size) for size in line))
    else:
        torch.backends.cuda.enable_cudnn_sdp(way == "default")
        call, repeats = torch.compile(traffic.built.model), 1
        # Dynamo compiles a size of 1 apart, and Triton by whether sizes divide by 16.
        requests = traffic.grid(lambda line: [*line[:2], *line[-2:], *line[15:17]]) + traffic.drawn(20, -1)
    # All sizes differ between the first two, so that one compile leaves them all open.
    middle = traffic.request({name: line[len(line) // 2] for name, line in traffic.ranges.items()})
    for request in [requests[0], middle, *requests]:
        for _ in range(repeats):
            call(*request.args, **request.kwargs)
    return call


def error_of(call: Callable[..., Any], model: torch.nn.Module, requests: Sequence[Request]) -> float:
    """The largest difference from eager, as a share of the largest value. Padding is cut off first."""
    errors = []
    for _, args, kwargs in requests:
        for want, got in zip(
            tree_leaves(model(*args, **kwargs)), tree_leaves(call(*args, **kwargs)), strict=True
        ):
            own = got[tuple(map(slice, want.shape))].float()
            errors.append(float((own - want.float()).abs().max() / want.float().abs().max()))
    return max(errors, key=lambda error: (error != error, error))


def stall_counter(device: str) -> Callable[[], tuple[int, int]]:
    """Counts compiles by Dynamo and Triton, and the times that torch asked the driver for memory."""
    kernels: list[None] = []
    if has_triton():
        from triton import knobs

        knobs.compilation.listener = lambda **_: kernels.append(None)
    return lambda: (
        counters["stats"]["unique_graphs"] + len(kernels),
        torch.cuda.memory_stats_as_nested_dict()["num_device_alloc"] if device == "cuda" else 0,
    )


@with_frame_room
def one_pass(call: Callable[..., Any], requests: Sequence[Request], device: str) -> dict[str, Any]:
    """Each request waits for its result. A time far above `cpu_ms` was spent off the processor."""
    stalls, rows = stall_counter(device), []
    for start in range(0, len(requests), TURN):
        with timer.alone(hush=device == "cuda"):
            for sizes, args, kwargs in requests[start : start + TURN]:
                before, busy = stalls(), time.thread_time()
                ms = timer.mean_ms(partial(call, *args, **kwargs), timer.synchronizer(device))
                cpu_ms = (time.thread_time() - busy) * 1e3
                compiles, allocations = (now - then for now, then in zip(stalls(), before, strict=True))
                rows.append(
                    {"ms": ms, "cpu_ms": cpu_ms, "compiles": compiles, "allocations": allocations, **sizes}
                )
    times = [row["ms"] for row in rows]
    return {
        "requests_per_s": 1e3 / statistics.mean(times),
        "p50_ms": statistics.median(times),
        "p99_ms": statistics.quantiles(times, n=100)[98],
        **{key: sum(row[key] for row in rows) for key in ("compiles", "allocations")},
        "slowest": sorted(rows, key=lambda row: -row["ms"])[:SLOWEST],
    }


def served(way: str, bundle: str, subjects: Sequence[Subject], count: int, passes: int) -> dict[str, Any]:
    """Give each way a process of its own. Every pass has new requests, the same for all ways."""
    with running(subjects[0]), with_room():
        traffic, began = Traffic(subjects), time.perf_counter()
        call = warmed(way, traffic, bundle)
        report: dict[str, Any] = {"warm_up_s": time.perf_counter() - began}
        device = subjects[0].device
        report["passes"] = [one_pass(call, traffic.drawn(count, seed), device) for seed in range(passes)]
        report["reserved_mb"] = torch.cuda.memory_reserved() / 2**20 if device == "cuda" else None
        with gpu_lock.shared():
            return report | {"error": error_of(call, traffic.built.model, traffic.drawn(20, passes))}


def compared(ways: dict[str, Any]) -> list[dict[str, float]]:
    """In each pass, against whichever set-up is best by that measure. One that padding makes wrong is out."""
    rivals = [each["passes"] for way, each in ways.items() if way != OURS and each["error"] < 0.05]
    return [
        {
            "throughput": ours["requests_per_s"] / max(each["requests_per_s"] for each in others),
            "p99": ours["p99_ms"] / min(each["p99_ms"] for each in others),
        }
        for ours, *others in zip(ways[OURS]["passes"], *rivals, strict=True)
    ]
