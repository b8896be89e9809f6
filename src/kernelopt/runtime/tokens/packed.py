"""Runs a split graph: the head at the call's own sizes, the body on a bucket of tokens, then the tail."""

from collections.abc import Callable, Collection, Sequence
from typing import Any

import torch
from torch import fx

from kernelopt.compat.dispatcher import without_autocast
from kernelopt.compat.dynamo import mark_dynamic
from kernelopt.compat.graphs import fakes, forward_of
from kernelopt.compat.inductor import inductor_compile
from kernelopt.records.patch import Options
from kernelopt.runtime.calls import card_of
from kernelopt.runtime.compile.trace import Traced, trace
from kernelopt.runtime.launch.replay import Lane
from kernelopt.runtime.results import need_copies
from kernelopt.runtime.tokens.body import Body, CompiledBody
from kernelopt.runtime.tokens.sizes import Sizes
from kernelopt.runtime.tokens.split import Part, Split, split

Run = Callable[..., Any]

_LEAST_BUCKET = 64
# The buckets between one power of two and the next.
_BUCKETS_PER_DOUBLING = 16
# With more of the tokens live, gathering them costs what it saves.
_MOST_LIVE = 7 / 8
# What an H200 multiplies while Python handles one node: tokens times weights times their squared width.
_WORK_PER_LAUNCH = 4e9


def bucket_for(tokens: int) -> int:
    step = max(_LEAST_BUCKET, (1 << tokens.bit_length()) // (2 * _BUCKETS_PER_DOUBLING))
    return max(1, -(-tokens // step)) * step


def split_of(module: fx.GraphModule, inputs: Sequence[Any], traced: Traced) -> Split | None:
    """A trace that was read from the cache has no example values."""
    known = all("val" in node.meta for node in traced.module.graph.find_nodes(op="placeholder"))
    return split(traced if known else trace(module, inputs))


def _compiled(part: Part, own: Sequence[Any], inputs: Sequence[Any], options: Options) -> Run:
    if options.eager:
        return forward_of(part.module)
    values = [*own, *fakes([inputs[at] for at in part.kept])]
    with without_autocast(), torch.no_grad():
        return inductor_compile(
            part.module, values, lambda *_: None, options.inductor | {"freezing": False}, []
        )


def _launch_bound(traced: Traced, weights: Sequence[torch.Tensor]) -> int:
    """Up to this many tokens, launching the kernels one by one takes longer than they do."""
    # Float32 takes several products of 16 bits.
    work = sum(each.numel() * each.element_size() ** 2 for each in weights)
    return int(len(traced.graph.nodes) * _WORK_PER_LAUNCH / max(1, work))


class Packed:
    """Stands in for `padded`, the graph as a whole, which still serves the calls that packing can't."""

    def __init__(
        self,
        parts: Split,
        body: CompiledBody,
        padded: Run,
        traced: Traced,
        inputs: Sequence[Any],
        options: Options,
        lane: Lane,
        listed: Collection[Any],
    ) -> None:
        """Calls whose tensors have the `listed` shapes have graphs of their own."""
        self._split, self._body, self._padded, self._lane = parts, Body(body), padded, lane
        self._head = _compiled(parts.head, [], inputs, options)
        self._tail = _compiled(parts.tail, parts.tail_takes, inputs, options)
        self._sizes = Sizes(inputs, traced.weights, [*parts.head.kept, *parts.tail.kept])
        self._listed = listed if traced.symbolic else ()
        # A padded graph of fixed sizes can have a CUDA graph of its own.
        weights = [inputs[at] for at in parts.body.kept]
        self._launch_bound = _launch_bound(traced, weights) if traced.symbolic and card_of(inputs) else 0
        self._primed: set[int] = set()
        self._started: tuple[list[Any], Sequence[Any] | None] | None = None
        self.activation_ids: list[int] = []
        self.can_start_early = True

    def __call__(self, *inputs: Any) -> Sequence[Any] | None:
        with self._lane.lock:
            started, self._started = self._started, None
            self.activation_ids = [id(inputs[at]) for at in self._sizes.activations]
            if started and self._sizes.are_same(started[0], inputs):
                results = started[1]
            # Counting the tokens waits for the device, which a caller's own capture forbids.
            elif card_of(inputs) and torch.cuda.is_current_stream_capturing():
                results = None
            else:
                self._sizes.remember(inputs)
                results = self._run(inputs)
            return self._padded(*inputs) if results is None else results

    @property
    def is_started(self) -> bool:
        return self._started is not None

    def start_early(self, activations: Sequence[Any]) -> bool:
        """As a `Launcher`'s."""
        inputs = None if self._started else self._sizes.inputs_with(activations)
        if inputs is None or all(each.shape in self._listed for each in activations):
            return False
        if card_of(activations) and torch.cuda.is_current_stream_capturing():
            return False
        try:
            self._started = inputs, self._run(inputs)
        except Exception:  # noqa: BLE001  The guards deal with it, or the call that follows raises it again.
            self._sizes.forget()
        return self._started is not None

    def end_early(self) -> bool:
        started, self._started = self._started, None
        if started:
            self._sizes.forget()
        return started is not None

    def release(self) -> None:
        self._sizes.forget()
        self._primed.clear()
        self._body.release()

    def _run(self, inputs: Sequence[Any]) -> Sequence[Any] | None:
        with without_autocast(), torch.no_grad():
            count, live, ends, *rows = self._head(*map(inputs.__getitem__, self._split.head.kept))
            weights = list(map(inputs.__getitem__, self._split.body.kept))
            tokens = count.item()
            if self._lane.warming or not self._primed:
                self._prime(inputs, live, ends, rows, weights)
                return None
            bucket = bucket_for(tokens)
            if tokens < 0 or bucket > max(self._launch_bound, _MOST_LIVE * len(ends)):
                return None
            return self._finish(inputs, live, ends, self._body(_gathered(rows, ends, bucket), weights))

    def _finish(self, inputs: Sequence[Any], live: Any, ends: Any, results: Sequence[Any]) -> list[Any]:
        places = (ends - 1).clamp_(min=0)
        kept = list(map(inputs.__getitem__, self._split.tail.kept))
        outputs = list(self._tail(live, *[each.index_select(0, places) for each in results], *kept))
        # `Aliases` has learned from the padded graph which results share memory, and these may differ.
        tensors = [at for at, each in enumerate(outputs) if isinstance(each, torch.Tensor)]
        given = [each for each in kept if isinstance(each, torch.Tensor)]
        for at, shared in zip(tensors, need_copies([outputs[at] for at in tensors], given), strict=True):
            outputs[at] = outputs[at].clone() if shared else outputs[at]
        return outputs

    def _prime(
        self, inputs: Sequence[Any], live: Any, ends: Any, rows: list[Any], weights: list[Any]
    ) -> None:
        """Compiles the body and the tail, whatever this call's mask. A warm-up captures every bucket."""
        every = {bucket_for(tokens) for tokens in range(0, len(ends), _LEAST_BUCKET) if self._lane.warming}
        ends, *rows = map(torch.zeros_like, (ends, *rows))
        for bucket in sorted({bucket_for(len(ends)), *(every - self._primed)}, reverse=True):
            blanks = _gathered(rows, ends, bucket)
            for blank in blanks:
                mark_dynamic(blank, 0)
            self._finish(inputs, live, ends, self._body(blanks, weights))
        self._primed |= every | {0}


def _gathered(rows: Sequence[torch.Tensor], ends: torch.Tensor, bucket: int) -> list[torch.Tensor]:
    """The live tokens' rows. The rest of the bucket repeats the last row, and nobody reads its results."""
    numbers = torch.arange(bucket, dtype=ends.dtype, device=ends.device)
    order = torch.searchsorted(ends[:-1], numbers, right=True, out_int32=True)
    return [each.index_select(0, order) for each in rows]
