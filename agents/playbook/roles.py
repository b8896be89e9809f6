"""The five roles, answered by rules."""

import logging
from collections.abc import Callable, Iterable, Sequence

from kernelopt.agents.playbook import dispatch
from kernelopt.agents.playbook.registry import graph_families, rules
from kernelopt.agents.playbook.rule import KernelRule, Rule, is_offered, propose
from kernelopt.agents.targets import above_floor_us, dispatch_targets, region_target
from kernelopt.ir.aten import GraphIndex
from kernelopt.ir.matches import occurrences
from kernelopt.ir.patterns import pattern_of
from kernelopt.records.patch import Patch
from kernelopt.records.roles import (
    Analysis,
    AnalyzerInput,
    Brief,
    CoderInput,
    PlannerInput,
    ProfilerInput,
    ReviewerInput,
)
from kernelopt.records.search import Candidate, Diagnosis, Draft, Plan, Review, Target
from kernelopt.records.sources import imports_triton, prepares
from kernelopt.records.subject import Machine
from kernelopt.tools.inductor.blocks import launched_by

log = logging.getLogger(__name__)

KERNELS, RECALLED = "retune and rewrite", "recalled"
# A kernel is left alone when reaching its floor would gain less than this share of the call.
WORTH_SHARE = 0.015
_MOST_KERNELS = 12
_CAUSES = {
    "NEAR_OPTIMAL": "It keeps one unit busy, so only less work makes it faster.",
    "UNDERUTILIZED": "Too little work is in flight to fill the card.",
    "MEMORY_BOUND": "It waits for memory.",
    "COMPUTE_BOUND": "It is limited by arithmetic.",
    None: "Known from its time and its floor alone.",
}


class Playbook:
    """`recall` gives the patches that the library offers for a round's best candidate."""

    def __init__(
        self,
        families: Sequence[str] | None = None,
        thorough: bool = False,
        recall: Callable[[Brief, Candidate], list[Patch]] = lambda *_: [],
    ) -> None:
        self._families = graph_families(families)
        self._kernel_rules = [rule for rule in rules(families) if isinstance(rule, KernelRule)]
        self._dispatch = [family for family in dispatch.APPROACHES if families is None or family in families]
        self._thorough = thorough
        self._recall = recall

    def analyze(self, given: AnalyzerInput) -> Analysis:
        ranked = sorted(given.targets, key=above_floor_us, reverse=True)
        groups = {
            frozenset([block.id, *block.fusible_with]) for block in given.best.blocks if block.fusible_with
        }
        return Analysis(
            targets=ranked,
            fusible_groups=sorted(map(sorted, groups)),
            summary="Ranked by time above the floor.",
        )

    def diagnose(self, given: ProfilerInput) -> list[Diagnosis]:
        found = []
        for target in given.targets:
            own = (
                kernel
                for kernel in given.profile.kernels
                if target.block and launched_by(target.block, kernel.name, given.best.patches)
            )
            if profile := next(own, None):
                evidence = [f"{target.time_us or 0:.1f} us against a floor of {target.floor_us or 0:.1f} us"]
                evidence += [f"{rule.name}: {rule.advice}" for rule in profile.rules]
                found.append(
                    Diagnosis(
                        target=target.id,
                        cause=_CAUSES[profile.tier],
                        tier=profile.tier,
                        evidence=evidence,
                        profile=profile,
                    )
                )
        return found

    def plan(self, given: PlannerInput) -> list[Plan]:
        """Every rule that matches gets a plan: unlike an LLM's, they cost nothing to write."""
        kinds = given.brief.kinds
        plans = [
            *(self._graph_plans(given) if "graph" in kinds else ()),
            *(self._kernel_plans(given) if "kernel" in kinds else ()),
            *(self._dispatch_plans(given) if "dispatch" in kinds else ()),
        ]
        tried = {(attempt.plan.family, attempt.plan.kind) for attempt in given.attempts}
        return [
            plan.model_copy(update={"parent": given.best.id})
            for plan in plans
            if plan.targets and (plan.family, plan.kind) not in tried
        ]

    def code(self, given: CoderInput) -> Draft:
        plan, brief = given.plan, given.brief
        if plan.kind == "dispatch":
            return Draft(patches=dispatch.dispatch_patches(plan.family, brief))
        wanted = {target.fingerprint for target in plan.targets}
        if plan.family == RECALLED:
            patches = self._recalled(brief, given.parent)
        elif plan.kind == "graph":
            patches = _proposals(self._families[plan.family], brief)
        else:
            diagnoses = {diagnosis.target: diagnosis for diagnosis in given.diagnoses}
            patches = self._recalled(brief, given.parent) + [
                patch
                for target in plan.targets
                if target.block
                for rule in self._kernel_rules
                for patch in rule.rewrite(target.block, diagnoses.get(target.id), brief)
            ]
        patches = [patch for patch in patches if patch.fingerprint in wanted]
        return Draft(patches=patches, error=None if patches else "no rule applies to these kernels")

    def review(self, given: ReviewerInput) -> Review:
        attempt = given.attempt
        if attempt.error or attempt.speedup is None:
            return Review(keep=False, reason=attempt.error or "It was not timed.")
        lesson = f"{attempt.plan.approach} It measured {attempt.speedup:.2f}x."
        return Review(keep=True, reason="It passed gates 1 and 2.", lesson=lesson)

    def _recalled(self, brief: Brief, best: Candidate) -> list[Patch]:
        return [patch for patch in self._recall(brief, best) if is_offered(brief, patch.replaces_vendor)]

    def _graph_plans(self, given: PlannerInput) -> Iterable[Plan]:
        brief = given.brief
        indexes = [GraphIndex(graph) for graph in brief.capture.graphs]
        approaches = {family: own[0].approach for family, own in self._families.items()}
        approaches[RECALLED] = "Apply the library's rules for this pattern."
        # A plan for each pattern, so that a rule which is slow here doesn't sink the others.
        recalled: dict[str, list[Patch]] = {}
        for patch in self._recalled(brief, given.best):
            if patch.region and any(occurrences(index, patch.region) for index in indexes):
                recalled.setdefault(pattern_of(patch.region).fingerprint, []).append(patch)
        proposed = [(family, _proposals(own, brief)) for family, own in self._families.items()]
        for family, patches in [*proposed, *((RECALLED, patches) for patches in recalled.values())]:
            distinct = {patch.fingerprint: patch for patch in patches}.values()
            targets = [
                region_target(patch.region, indexes, brief.capture) for patch in distinct if patch.region
            ]
            yield Plan(kind="graph", family=family, approach=approaches[family], targets=targets)

    def _kernel_plans(self, given: PlannerInput) -> Iterable[Plan]:
        targets = worthwhile(given.analysis.targets, given.best.latency_ms)
        approach = (
            "Retune or rewrite each of Inductor's kernels that is above its floor, as its tier suggests."
        )
        yield Plan(kind="kernel", family=KERNELS, approach=approach, targets=targets)

    def _dispatch_plans(self, given: PlannerInput) -> Iterable[Plan]:
        best, brief = given.best, given.brief
        promising = {
            dispatch.REPLAY: dispatch.replay_may_pay(best.latency_ms, best.busy_ms, brief.capture)
            and not dispatch.replays(best.patches),
            dispatch.PACK: not any(patch.options.pack for patch in best.patches),
            dispatch.EAGER: brief.capture.eager_ms < best.latency_ms,
            dispatch.OPTIONS: self._thorough and bool(worthwhile(given.analysis.targets, best.latency_ms)),
        }
        for family in self._dispatch:
            if promising[family] and dispatch.dispatch_patches(family, brief):
                yield Plan(
                    kind="dispatch",
                    family=family,
                    approach=dispatch.APPROACHES[family],
                    targets=dispatch_targets(brief.capture, best),
                )


def _proposals(family: Sequence[Rule], brief: Brief) -> list[Patch]:
    patches: list[Patch] = []
    for graph in brief.capture.graphs:
        try:
            patches += propose(family, GraphIndex(graph), brief)
        except Exception as error:  # noqa: BLE001  A graph that one rule can't read may gain from the others.
            log.warning("The playbook's %s rule failed on a graph and skips it: %r", family[0].family, error)
    if brief.subject.is_step:
        # Gate 1 refuses a second copy of a language model's weights.
        patches = [patch for patch in patches if not prepares(patch.source)]
    return [patch for patch in patches if _compiles_for(patch, brief.capture.machine)]


def _compiles_for(patch: Patch, machine: Machine) -> bool:
    """Torch's own ops emulate a type that the card lacks, and Triton's kernels don't."""
    nodes = (*patch.region.inputs, *patch.region.nodes) if patch.region else ()
    lacks = any(node.value and not machine.supports(node.value.dtype) for node in nodes)
    return not (lacks and imports_triton(patch.source))


def worthwhile(targets: Sequence[Target], latency_ms: float) -> list[Target]:
    """The kernels whose time above their floor is a real share of the call, largest first."""
    kernels = [
        target
        for target in targets
        if target.block and above_floor_us(target) > WORTH_SHARE * latency_ms * 1e3
    ]
    return sorted(kernels, key=above_floor_us, reverse=True)[:_MOST_KERNELS]
