"""Which batches and capacities a bundle covers, given how `generate` was called. Pure functions."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from kernelopt.errors import InputError
from kernelopt.records.base import Record
from kernelopt.records.subject import Subject

Shapes = Mapping[str, Sequence[int]]

# Shorter contexts leave the gates too few steps.
SHORTEST_CONTEXT = 16
_USUAL_CONTEXT, _AMPLE_CONTEXT = 512, 4096
# A context grows beyond the usual one only while its cache stays within this share of the weights.
_CACHE_SHARE = 0.1
_MOST_BATCHES = 4
# Enough that the prompt's own noise is lost in them.
_TIMED_STEPS = {"cuda": 128, "cpu": 16}
# A compiled step reads all of its cache, so the baseline's is cut to the request, in multiples of this.
_FIT = 256


class Request(Record):
    """One call of `generate`. An encoder-decoder's prompt is its encoder's."""

    batch: int
    prompt: int
    # The tokens in the cache at the end, and the one-token calls that led there.
    length: int
    steps: int
    source: int = 0


class Generator(Record):
    """A transformers model that takes the step, and the requests that were made of it."""

    entry: str
    name: str
    requests: list[Request]
    autocast: str | None = None
    # The most positions that it has, where its config says.
    limit: int | None = None
    weight_bytes: int
    # Of the cache, for one token of one sequence.
    token_bytes: int
    # Whether its encoder takes tokens, and so inputs of any length.
    source_varies: bool = False

    def buckets(self, shapes: Shapes) -> list[dict[str, int]]:
        """The sizes of each, as `--shapes` names them."""
        refuse_contexts(self.name, self.limit, shapes)
        batches = {request.batch for request in self.requests}
        if len(batches) > _MOST_BATCHES:
            batches = set(map(_power_of_two, batches))
        source = max(request.source for request in self.requests)
        if self.source_varies:
            source = self._within_limit(max(_USUAL_CONTEXT, _power_of_two(source)))
        return [
            {"batch": batch, "context": context} | ({"source": source} if source else {})
            for batch in shapes.get("batch") or sorted(batches)
            for context in shapes.get("context") or [self.usual_context(batch)]
        ]

    def served_by(self, sizes: Mapping[str, int], buckets: Sequence[Mapping[str, int]]) -> list[Request]:
        """The requests for which this is the smallest bucket."""

        def home(request: Request) -> Mapping[str, int] | None:
            fit = [
                one for one in buckets if one["batch"] >= request.batch and one["context"] >= request.length
            ]
            return min(fit, key=lambda one: (one["batch"], one["context"]), default=None)

        return [request for request in self.requests if home(request) == sizes]

    def usual_context(self, batch: int) -> int:
        context = max(_USUAL_CONTEXT, _power_of_two(2 * max(request.length for request in self.requests)))
        spare = _CACHE_SHARE * self.weight_bytes
        while context < _AMPLE_CONTEXT and 2 * context * batch * self.token_bytes <= spare:
            context *= 2
        return self._within_limit(context)

    def _within_limit(self, length: int) -> int:
        return min(length, self.limit or length)


class TimedRequest(NamedTuple):
    prompt: int
    # The slot of its first step.
    slot: int
    steps: int
    # The bucket as someone would size it for this request alone.
    fitted: Subject


def timed_request(subject: Subject) -> TimedRequest:
    """The call of `generate` that gate 4 times at a bucket."""
    assert subject.prompt
    capacity, source = subject.sizes["context"], subject.sizes.get("source")
    steps = min(_TIMED_STEPS[subject.device], capacity // 2)
    prompt = min(subject.prompt, source or capacity - steps - 1)
    slot = 1 if source else prompt
    needs = {"context": slot + steps, "source": prompt}
    sizes = {
        name: min(size, -(-needs.get(name, size) // _FIT) * _FIT) for name, size in subject.sizes.items()
    }
    return TimedRequest(prompt, slot, steps, subject.model_copy(update={"sizes": sizes}))


def refuse_contexts(name: str, limit: int | None, shapes: Shapes) -> None:
    for context in shapes.get("context", ()):
        if limit and context > limit:
            raise InputError(f"{name} takes at most {limit} tokens, so context can't be {context}.")
        if context < SHORTEST_CONTEXT:
            raise InputError(
                f"context counts the prompt and the new tokens, and must be at least {SHORTEST_CONTEXT}."
            )


def _power_of_two(size: int) -> int:
    return 1 << (size - 1).bit_length()
