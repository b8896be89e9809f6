"""`kernelopt.warmup`: makes each call that a bundle covers, so that no request waits for a compile."""

import itertools
import math
import os
import time
import warnings
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast

import torch

from kernelopt.errors import BundleError, FallbackWarning, KernelOptError
from kernelopt.records.bundle import Call
from kernelopt.records.sizes import MOST_CAPTURED, size_axes
from kernelopt.runtime.backend import careful_turn
from kernelopt.runtime.bundle import Bundle, read_bundle
from kernelopt.runtime.calls import unverified_here
from kernelopt.runtime.compile.archive import device_of, save_archive
from kernelopt.runtime.compile.artifacts import artifacts_of
from kernelopt.runtime.examples import Unbuildable, examples_of
from kernelopt.runtime.generation.state import bucket_of
from kernelopt.runtime.graph_backend import Backend, Shared
from kernelopt.runtime.loader import routers_of
from kernelopt.runtime.router import Router
from kernelopt.runtime.signatures import call_text
from kernelopt.runtime.snapshot import Snapshot, Watch, cards_of, eagerly, same_random_state

if TYPE_CHECKING:
    from kernelopt.runtime.generation.server import Server

# The first call may fill a cache of the model's, the second then compiles again, and the third replays.
_PASSES = 3
# Triton compiles a kernel anew by whether each of its integers divides by this.
_DIVISOR = 16
# The time for the sizes that only get a CUDA graph. A convolution compiles for each image size.
_CAPTURING_S = 60.0


class _Unwarmed(Exception):
    def __init__(self, reason: str, fix: str = "Make that call once.") -> None:
        super().__init__(f"{reason}. {fix}")


def warmup(loaded: Any, *, save: bool = False) -> list[Path]:
    """Compiles all that the bundle of a loaded model covers. The model, `stats` and the random state stay.

    Call it under `torch.inference_mode()` if the requests will be, since Dynamo compiles for each mode.
    With `save`, what was compiled is kept in the bundle for later processes. It returns the files it wrote.
    """
    routers = routers_of(loaded)
    bundles = {router.bundle.path: router.bundle for router in routers} if save else {}
    files = [
        _save(bundle, [router for router in routers if router.bundle.path == path])
        for path, bundle in bundles.items()
    ]
    _warm_all(routers)
    return files


def _save(bundle: Bundle, routers: Sequence[Router]) -> Path:
    device = device_of(bundle)
    if device == "cuda" and not torch.cuda.is_available():
        raise BundleError(
            f"{bundle.path} is for a GPU, and there is none here. Save on the card that will serve."
        )
    if problem := unverified_here(bundle, device):
        raise BundleError(f"{problem}, and then save again.")
    if read_bundle(bundle.path).manifest.digest != bundle.manifest.digest:
        raise BundleError(f"{bundle.path} was replaced after it was loaded. Load it again, and then save.")
    if not os.access(bundle.path, os.W_OK):
        raise BundleError(f"Can't write to {bundle.path}. Save into a copy of it on a writable disk.")

    def compile_all() -> list[Backend]:
        backends = []
        # The caches' keys hold the mode. New routers compile again what these may have compiled before.
        for inference in (False, True):
            shared = Shared()
            fresh = [type(router)(router.model, bundle, shared) for router in routers]
            with torch.inference_mode(inference):
                _warm_all(fresh)
            with shared.lane.lock:
                for router in fresh:
                    backends += [stitched.backend for stitched in router.stitched.values()]
                    router.release()
        return backends + [body.backend for each in backends for body in each.bodies.values()]

    return save_archive(bundle, artifacts_of(compile_all, device))


def _warm_all(routers: Sequence[Router]) -> None:
    for shared in {id(router.shared): router.shared for router in routers}.values():
        own = [router for router in routers if router.shared is shared]
        cards = sorted({card for router in own for card in cards_of(router.owner)})
        with careful_turn(shared.lane), same_random_state(cards), torch.no_grad():
            # One for all entries, since `decode` may read what `encode` left in the model.
            start = Snapshot(*(router.owner for router in own))
            shared.lane.warming = shared.lane.may_plan = True
            try:
                for router in own:
                    _warm_entry(router, start)
            finally:
                shared.lane.warming = shared.lane.may_plan = False
                start.restore()


def _warm_entry(router: Router, start: Snapshot) -> None:
    counts = router.patched, router.unchanged, Counter(router.reasons)
    try:
        for coverage in router.covers:
            try:
                _warm(router, coverage.call, start, _PASSES)
            except _Unwarmed as cause:
                message = f"warmup left out {router.entry}{call_text(coverage.call)}: {cause}"
                warnings.warn(message, FallbackWarning, stacklevel=4)
        for call in _calls_between(router):
            # A model need not take every size.
            with suppress(_Unwarmed):
                _warm(router, call, start, 1)
    finally:
        router.patched, router.unchanged, router.reasons = counts


def _warm(router: Router, call: Call, start: Snapshot, passes: int) -> None:
    if call.training != router.owner.training:
        mode, switch = ("training", "train") if call.training else ("eval", "eval")
        raise _Unwarmed(f"the model is not in {mode} mode", f"Call model.{switch}() first.")
    tensors = [*router.owner.parameters(), *router.owner.buffers()]
    on_gpu = any(leaf.shape is not None and leaf.kind.startswith("cuda") for leaf in call.leaves)
    card = next((each.device for each in tensors if each.is_cuda), torch.device("cuda" if on_gpu else "cpu"))
    if card.type == "cuda" and not torch.cuda.is_available():
        raise _Unwarmed("there is no GPU")
    dtype = getattr(torch, call.autocast) if call.autocast else None
    with torch.autocast(card.type, dtype, enabled=dtype is not None):
        if bucket_of(call):
            if miss := cast("Server", router).warm(call, passes):
                raise _Unwarmed(miss.reason)
            start.restore_values()
            return
        for done in range(passes):
            try:
                examples = list(examples_of(call, card))
            except Unbuildable as kind:
                raise _Unwarmed(f"it can't make up a {kind}") from None
            failures = [_call(router, args, kwargs, start) for args, kwargs in examples]
            if all(failures) and not done:
                raise _Unwarmed(f"the model refuses made-up values ({failures[0]})")


def _call(router: Router, args: Any, kwargs: Any, start: Snapshot) -> str | None:
    """An eager call comes first. It shows which parameters are written, and whether the values will do."""
    before = Snapshot(router.owner, args, kwargs)
    try:
        # Dynamo's stance is the process's, so other models' calls wait as they do for a compile.
        with router.shared.lane.compiling, eagerly(Watch(start)):
            router.model(*args, **kwargs)
    except (KernelOptError, torch.OutOfMemoryError):
        raise
    except Exception as error:  # noqa: BLE001  The user's model may raise anything.
        return f"{type(error).__name__}: {error!s:.200}"
    finally:
        before.restore()
        start.restore_values()
    router(args, kwargs)
    start.restore_values()
    return None


def _calls_between(router: Router) -> Iterator[Call]:
    """Those that may compile, and then those that get a CUDA graph."""
    if router.between is None:
        return
    verified, axes = router.between.call, size_axes(router.ends())
    usual = tuple((verified.leaves[at].shape or ())[dimension] for (at, dimension), *_ in axes.values())
    ranges = [range(min(sizes), max(sizes) + 1) for sizes in axes]

    def call_at(point: Sequence[int]) -> Call:
        size_at = {place: size for places, size in zip(axes.values(), point, strict=True) for place in places}
        leaves = tuple(
            leaf.model_copy(
                update={"shape": tuple(size_at.get((at, d), n) for d, n in enumerate(leaf.shape))}
            )
            if leaf.shape
            else leaf
            for at, leaf in enumerate(verified.leaves)
        )
        return verified.model_copy(update={"leaves": leaves})

    yield from map(call_at, _compiling_points(usual, ranges))
    if None in router.stitched and router.stitched[None].backend.replays_sizes:
        deadline = time.monotonic() + _CAPTURING_S
        yield from (call_at(point) for point in _round_points(ranges) if time.monotonic() < deadline)


def _compiling_points(usual: tuple[int, ...], ranges: Sequence[range]) -> list[tuple[int, ...]]:
    """Each size takes a run of values by itself, and then all combine their least and their special ones.

    Inductor tunes for the first. The rest start with the largest, whose memory the others then reuse.
    """
    runs = [
        (*usual[:axis], size, *usual[axis + 1 :])
        for axis, sizes in enumerate(ranges)
        for size in [*sizes[: _DIVISOR + 1], *sizes[-2:]]
    ]
    special = [
        {sizes[0], size, *sizes[-2:], *[each for each in sizes[1:] if each % _DIVISOR == 0][:1]}
        for sizes, size in zip(ranges, usual, strict=True)
    ]
    return [usual, *sorted({*runs, *itertools.product(*special)} - {usual}, key=math.prod, reverse=True)]


def _round_points(ranges: Sequence[range]) -> list[tuple[int, ...]]:
    """All, or else the multiples of a power of two on the longest axes. The smallest gain most."""
    lines = list(ranges)
    while math.prod(map(len, lines)) > MOST_CAPTURED:
        longest = max(lines, key=len)
        step = 2 * longest.step
        lines[lines.index(longest)] = range(-(-longest.start // step) * step, longest.stop, step)
    return sorted(itertools.product(*lines), key=math.prod)
