"""The quick search of a step of generation: its rules meet the whole model once, and all together.

Equal layers have equal regions, so each is tuned once. A compile of all layers for each rule would take
most of the run.
"""

from contextlib import suppress

from kernelopt.graph.context import Context
from kernelopt.graph.nodes.offers import Offer, first_offers
from kernelopt.graph.nodes.trial import Bench, Evaluations
from kernelopt.graph.policy.beam import merged
from kernelopt.graph.state import Update
from kernelopt.records.evaluation import Evaluation
from kernelopt.records.roles import Brief, Capture, ReviewerInput
from kernelopt.records.search import BASELINE, Attempt, Candidate, Draft, Plan
from kernelopt.tools.worker import JobFailed, side_by_side

Joint = tuple[Attempt, Candidate]


def is_joint(context: Context) -> bool:
    settings = context.settings
    offered = settings.use.playbook and "graph" in settings.patches
    return context.subject.is_step and settings.effort == "quick" and offered and not context.llm


def joint_attempt(context: Context, capture: Capture, number: int) -> Joint | None:
    """Round `number`. It needs no baseline, and so runs while those compile."""
    bench, offers = first_offers(context, capture, number)
    context.say(f"Round {number}, playbook (graph): {len(offers)} regions, to be timed together")
    found = _evaluated(context, bench, offers)
    if not (chosen := [each.patch for _, each in found if each.patch]):
        return None
    plan = Plan(
        id="plan1",
        kind="graph",
        family=" + ".join(dict.fromkeys(patch.family for patch in chosen)),
        approach="Apply the rules that fuse most, all at once.",
        targets=[target for target, _ in found],
        parent=BASELINE,
    )
    attempt = bench.attempt(Attempt(plan=plan, round=number), Draft(patches=chosen), found)
    bench.say(attempt)
    if not attempt.candidate:
        return None
    return attempt, bench.candidates[attempt.candidate]


def _evaluated(context: Context, bench: Bench, offers: list[Offer]) -> Evaluations:
    """Of offers that overlap, the last is tried. The others get their turn only if it fails."""
    found: dict[int, Evaluation] = {}

    def evaluate(at: int) -> None:
        target, patches = offers[at]
        found[at] = bench.offered(target, patches)
        if error := found[at].error:
            context.say(f"  {patches[0].family}, {patches[0].description}: {' '.join(error.split())[:160]}")

    while True:
        living = {at: own[0] for at, (_, own) in enumerate(offers) if at not in found or found[at].patch}
        used = {patch.id for patch in merged(bench.brief.capture, list(living.values()))}
        if not (due := [at for at, patch in living.items() if patch.id in used and at not in found]):
            return [(offers[at][0], found[at]) for at in sorted(found)]
        side_by_side(evaluate, due)


def after_joint(joint: Joint | None, start: Update, context: Context) -> Update:
    """The state after the capture, with that round done if it beats Inductor's kernels under its launch."""
    (root,) = start["candidates"]
    if not joint or root.patches or "graph" not in start["stages"]:
        return start
    attempt, candidate = joint
    brief = Brief(subject=context.subject, capture=start["capture"], round=attempt.round)
    bench, bar_ms = Bench(context, brief, [root]), root.busy_ms or root.latency_ms
    launch = [patch for patch in candidate.patches if patch.kind == "dispatch"]
    if launch and candidate.latency_ms >= bar_ms:
        # The kernels' own times leave out the gaps between them, which a CUDA graph has too.
        with suppress(JobFailed):
            bar_ms = bench.timed(launch, root, launch[0].description).latency_ms
    if candidate.latency_ms >= bar_ms:
        return start | {"candidates": list(bench.candidates.values())}
    attempt = attempt.model_copy(update={"speedup": bar_ms / candidate.latency_ms})
    review = context.playbook.review(ReviewerInput(brief=brief, attempt=attempt, parent=root))
    return start | {
        "round": attempt.round,
        "attempts": [attempt.model_copy(update={"review": review})],
        "candidates": [*bench.candidates.values(), candidate],
        "best_ms": candidate.latency_ms,
        "playbook_best": candidate.id,
        "stages": [stage for stage in start["stages"] if stage != "graph"],
    }
