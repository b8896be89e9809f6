"""The quick search of a step of generation: its rules meet the whole model once, and all together.

Equal layers have equal regions, so each is tuned once. A compile of all layers for each rule would take
most of the run.
"""

from kernelopt.graph.context import Context
from kernelopt.graph.nodes.trial import Bench
from kernelopt.graph.policy.beam import largest_region, merged
from kernelopt.graph.state import Update
from kernelopt.records.evaluation import Evaluation
from kernelopt.records.patch import Patch
from kernelopt.records.roles import Analysis, Brief, Capture, CoderInput, PlannerInput, ReviewerInput
from kernelopt.records.search import BASELINE, Attempt, Candidate, Draft, Plan, Target
from kernelopt.tools.worker import side_by_side

Joint = tuple[Attempt, Candidate]


def is_joint(context: Context) -> bool:
    settings = context.settings
    offered = settings.use.playbook and "graph" in settings.patches
    return context.subject.is_step and settings.effort == "quick" and offered and not context.llm


def joint_attempt(context: Context, capture: Capture, number: int) -> Joint | None:
    """Round `number`. It needs no baseline, and so runs while those compile."""
    brief = Brief(
        subject=context.subject,
        capture=capture,
        round=number,
        kinds=("graph",),
        keep_vendor_calls=context.settings.keep_vendor_calls,
    )
    # A step is hundreds of launches, so the GPU is known to wait for them.
    root = Candidate(id=BASELINE, latency_ms=capture.eager_ms, busy_ms=0.0, description="")
    given = PlannerInput(brief=brief, beam=[root], best=root, analysis=Analysis(targets=[]), diagnoses=[])
    plans = context.playbook.plan(given)
    drafts = [context.playbook.code(CoderInput(brief=brief, plan=plan, parent=root)) for plan in plans]
    offers = [
        (target, patches)
        for plan, draft in sorted(
            zip(plans, drafts, strict=True), key=lambda one: largest_region(one[1].patches)
        )
        for target in plan.targets
        if (patches := [patch for patch in draft.patches if patch.fingerprint == target.fingerprint])
    ]
    context.say(f"Round {number}, playbook (graph): {len(offers)} regions, to be timed together")
    found = _evaluated(context, capture, offers)
    if not (chosen := [each.patch for _, each in found if each.patch]):
        return None
    plan = Plan(
        id="plan1",
        kind="graph",
        family=" + ".join(dict.fromkeys(patch.family for patch in chosen)),
        approach="Apply the rules that fuse most, all at once.",
        targets=[target for target, _ in found],
        parent=root.id,
    )
    bench = Bench(context, brief, [root])
    attempt = bench.attempt(Attempt(plan=plan, round=number), Draft(patches=chosen), found)
    bench.say(attempt)
    if not attempt.candidate:
        return None
    return attempt, bench.candidates[attempt.candidate]


def _evaluated(
    context: Context, capture: Capture, offers: list[tuple[Target, list[Patch]]]
) -> list[tuple[Target, Evaluation]]:
    """Of offers that overlap, the last is tried. The others get their turn only if it fails."""
    found: dict[int, Evaluation] = {}

    def evaluate(at: int) -> None:
        target, patches = offers[at]
        found[at] = context.evaluator.try_patch(target, *patches, until="alone")
        if error := found[at].error:
            context.say(f"  {patches[0].family}, {patches[0].description}: {' '.join(error.split())[:160]}")

    while True:
        living = {at: own[0] for at, (_, own) in enumerate(offers) if at not in found or found[at].patch}
        used = {patch.id for patch in merged(capture, list(living.values()))}
        if not (due := [at for at, patch in living.items() if patch.id in used and at not in found]):
            return [(offers[at][0], found[at]) for at in sorted(found)]
        side_by_side(evaluate, due)


def after_joint(joint: Joint | None, start: Update, context: Context) -> Update:
    """The state after the capture, with that round done if it beats what a CUDA graph alone could gain."""
    (root,) = start["candidates"]
    bar_ms = root.busy_ms or root.latency_ms
    if not joint or root.patches or "graph" not in start["stages"] or joint[1].latency_ms >= bar_ms:
        return start
    attempt, candidate = joint[0].model_copy(update={"speedup": bar_ms / joint[1].latency_ms}), joint[1]
    brief = Brief(subject=context.subject, capture=start["capture"], round=attempt.round)
    review = context.playbook.review(ReviewerInput(brief=brief, attempt=attempt, parent=root))
    return start | {
        "round": attempt.round,
        "attempts": [attempt.model_copy(update={"review": review})],
        "candidates": [root, candidate],
        "best_ms": candidate.latency_ms,
        "playbook_best": candidate.id,
        "stages": [stage for stage in start["stages"] if stage != "graph"],
    }
