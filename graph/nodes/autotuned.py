"""The best patches on top of Inductor's autotuning, where that mode alone would match them."""

from collections.abc import Mapping, Sequence

from kernelopt.agents.playbook import dispatch
from kernelopt.graph.context import Context
from kernelopt.graph.nodes.trial import Bench
from kernelopt.graph.policy.beam import merged
from kernelopt.graph.state import State
from kernelopt.records.roles import Brief
from kernelopt.records.search import Candidate
from kernelopt.tools.baselines import DEFAULT, EAGER
from kernelopt.tools.worker import JobFailed

# Such a bundle takes as long to load as max-autotune takes to compile, so a small gain isn't worth it.
_GAIN = 1.02
# Nor is it needed by a candidate that is this far ahead of every mode.
_AHEAD = 1.1


def is_promising(latency_ms: float, modes_ms: Mapping[str, float]) -> bool:
    untuned = min(modes_ms[DEFAULT], modes_ms.get("reduce-overhead", modes_ms[DEFAULT]))
    gains = modes_ms.get("max-autotune", untuned) * _GAIN < untuned
    return gains and latency_ms * _AHEAD > min(ms for mode, ms in modes_ms.items() if mode != EAGER)


def autotuned(
    state: State, context: Context, parents: Sequence[Candidate], modes_ms: Mapping[str, float]
) -> list[Candidate]:
    """New candidates that clearly beat their parent. The mode has just filled Inductor's caches."""
    settings = context.settings
    if (
        DEFAULT not in modes_ms
        or context.out_of_time()
        or settings.keep_vendor_calls
        or not dispatch.is_allowed(dispatch.OPTIONS, settings)
    ):
        return []
    brief = Brief(subject=context.subject, capture=state["capture"], round=state["round"])
    bench, tuning = Bench(context, brief, state["candidates"]), dispatch.autotuning_patches(brief)
    found: dict[str, Candidate] = {}
    for parent in parents:
        if not (tuning and is_promising(parent.latency_ms, modes_ms)):
            continue
        # Inductor will write other kernels.
        kept = [one for one in parent.patches if one.kind != "kernel" and one.family != dispatch.EAGER]
        try:
            child = bench.fastest_launch(merged(brief.capture, kept, tuning), parent, tuning[0].description)
        except JobFailed as failure:
            context.say(f"  with Inductor's autotuning: {failure.cause}")
            continue
        context.say(f"  with Inductor's autotuning: {child.latency_ms:.3f} ms")
        if child.latency_ms * _GAIN < parent.latency_ms:
            found[child.id] = child
    known = {one.id for one in state["candidates"]}
    return [child for child in found.values() if child.id not in known]
