"""Candidates with the settings of torch.compile's modes, where such a mode would match the best patches.

Freezing is never taken over: it compiles the weights in, and a bundle must follow them when they change.
"""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager

from kernelopt.agents.playbook import dispatch
from kernelopt.graph.context import Context
from kernelopt.graph.nodes.trial import Bench
from kernelopt.graph.policy.beam import NOISE, merged
from kernelopt.graph.state import State
from kernelopt.records.roles import Brief
from kernelopt.records.search import Candidate
from kernelopt.tools.baselines import DEFAULT, EAGER, FREEZING, replays
from kernelopt.tools.worker import JobFailed

_TUNED, _LABEL = "max-autotune", "with the settings of torch.compile's modes"
# A tuned bundle takes as long to load as max-autotune takes to compile, so a small gain isn't worth it.
_GAIN = 1.02
# Nor is it needed by a candidate that is this far ahead of every mode.
_AHEAD = 1.1


def is_promising(latency_ms: float, modes_ms: Mapping[str, float]) -> bool:
    """Whether Inductor's autotuning is worth a try."""

    def gains(suffix: str) -> bool:
        untuned = [modes_ms.get(mode + suffix) for mode in (DEFAULT, "reduce-overhead")]
        tuned = modes_ms.get(_TUNED + suffix)
        return tuned is not None and tuned * _GAIN < min(filter(None, untuned), default=0.0)

    best_ms = min(ms for mode, ms in modes_ms.items() if mode != EAGER)
    return (gains("") or gains(FREEZING)) and latency_ms * _AHEAD > best_ms


@contextmanager
def _noting_failure(context: Context) -> Iterator[None]:
    try:
        yield
    except JobFailed as failure:
        context.say(f"  {_LABEL}: {failure.cause}")


def with_settings(
    state: State, context: Context, parents: Sequence[Candidate], modes_ms: Mapping[str, float]
) -> list[Candidate]:
    """New candidates that beat their parent. The modes have just filled Inductor's caches."""
    if DEFAULT not in modes_ms or context.out_of_time():
        return []
    settings = context.settings
    brief = Brief(subject=context.subject, capture=state["capture"], round=state["round"])
    bench = Bench(context, brief, state["candidates"])
    best = min(modes_ms.keys() - {EAGER}, key=modes_ms.__getitem__)
    may_tune = dispatch.is_allowed(dispatch.OPTIONS, settings) and not settings.keep_vendor_calls
    may_replay = dispatch.is_allowed(dispatch.REPLAY, settings) and context.subject.device == "cuda"
    replay = dispatch.dispatch_patches(dispatch.REPLAY, brief) if may_replay and replays(best) else []
    found: dict[str, Candidate] = {}
    for parent in parents:
        tuning = (
            dispatch.autotuning_patches(brief)
            if may_tune and is_promising(parent.latency_ms, modes_ms)
            else []
        )
        # With autotuning, Inductor will write other kernels.
        untouched = [one for one in parent.patches if one.kind != "kernel" and one.family != dispatch.EAGER]
        kept, children = untouched if tuning else parent.patches, []
        if tuning:
            with _noting_failure(context):
                patches = merged(brief.capture, kept, tuning)
                children.append(bench.fastest_launch(patches, parent, tuning[0].description))
        # The search skips a CUDA graph that seems not to pay, and a patch may hide what tuning would gain.
        for base in (kept, state["candidates"][0].patches) if tuning or replay else ():
            if min(one.latency_ms for one in [parent, *children]) > modes_ms[best]:
                with _noting_failure(context):
                    patches = merged(brief.capture, base, tuning, replay)
                    children.append(
                        bench.timed(patches, parent, f"With the settings of {best.removesuffix(FREEZING)}.")
                    )
        if child := min(children, key=lambda one: one.latency_ms, default=None):
            context.say(f"  {_LABEL}: {child.latency_ms:.3f} ms")
            is_optional = tuning and parent.latency_ms <= modes_ms.get(_TUNED, parent.latency_ms)
            if child.latency_ms * (_GAIN if is_optional else 1 + NOISE) < parent.latency_ms:
                found[child.id] = child
    known = {one.id for one in state["candidates"]}
    return [child for child in found.values() if child.id not in known]
