"""The playbook's offers for regions. Trying one needs no baseline, and so begins while those compile."""

from kernelopt.graph.context import Context
from kernelopt.graph.nodes.trial import Bench
from kernelopt.graph.policy.beam import largest_region
from kernelopt.graph.policy.shapes import ranges_of
from kernelopt.records.patch import Patch
from kernelopt.records.roles import Analysis, Brief, Capture, CoderInput, PlannerInput
from kernelopt.records.search import BASELINE, Candidate, Target
from kernelopt.tools.worker import side_by_side

Offer = tuple[Target, list[Patch]]


def first_offers(context: Context, capture: Capture, number: int) -> tuple[Bench, list[Offer]]:
    """Those of round `number`, and a bench for them. The rules that fuse most come last."""
    brief = Brief(
        subject=context.subject,
        capture=capture,
        round=number,
        kinds=("graph",),
        keep_vendor_calls=context.settings.keep_vendor_calls,
        ranges=ranges_of(context.subjects),
    )
    # Only the joint search times a model from here. A step is hundreds of launches, for which the GPU waits.
    root = Candidate(id=BASELINE, latency_ms=capture.eager_ms, busy_ms=0.0, description="")
    bench = Bench(context, brief, [root])
    given = PlannerInput(brief=brief, beam=[root], best=root, analysis=Analysis(targets=[]), diagnoses=[])
    plans = context.playbook.plan(given)
    drafts = [context.playbook.code(CoderInput(brief=brief, plan=plan, parent=root)) for plan in plans]
    return bench, [
        (target, patches)
        for plan, draft in sorted(
            zip(plans, drafts, strict=True), key=lambda one: largest_region(one[1].patches)
        )
        for target in plan.targets
        if (patches := [patch for patch in draft.patches if patch.fingerprint == target.fingerprint])
    ]


def try_offers(context: Context, capture: Capture, number: int) -> None:
    """The round's trials then find these evaluations made, or under way."""
    bench, offers = first_offers(context, capture, number)
    side_by_side(lambda offer: bench.offered(*offer), offers)
