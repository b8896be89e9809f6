"""From drafts to candidates: the evaluator's best patch for each target, then their fastest launch."""

import threading
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from typing import Any, TypeVar

from kernelopt.agents.playbook import dispatch
from kernelopt.graph.context import Context
from kernelopt.graph.policy.beam import candidate_id, merged
from kernelopt.records.base import digest
from kernelopt.records.evaluation import Evaluation
from kernelopt.records.patch import PLAYBOOK, Patch
from kernelopt.records.roles import Brief
from kernelopt.records.search import Attempt, Candidate, Draft, Plan, Target
from kernelopt.tools.worker import JobFailed, side_by_side
from kernelopt.verification.evaluator import UNMATCHED, model_failure

T = TypeVar("T")
Evaluations = list[tuple[Target, Evaluation]]


def _once(known: dict[str, Future[T]], key: str, work: Callable[[], T]) -> T:
    """The first to ask does the work, and the others wait for it."""
    own: Future[T] = Future()
    if known.setdefault(key, own) is own:
        try:
            own.set_result(work())
        except BaseException as error:
            own.set_exception(error)
            raise
    return known[key].result()


class Bench:
    """Measures candidates for one step of the search. Its methods may run side by side."""

    def __init__(self, context: Context, brief: Brief, known: Sequence[Candidate]) -> None:
        self.settings = context.settings
        self.evaluator = context.evaluator
        self.brief = brief
        self._say = context.say
        self.candidates = {candidate.id: candidate for candidate in known}
        self._timings: dict[str, Future[Candidate]] = {}
        self._offered = context.offered
        self._lock = threading.Lock()

    def offered(self, target: Target, patches: list[Patch]) -> Evaluation:
        """The playbook's patches for a region are evaluated alone, so once serves every parent."""
        named = [(patch.id, patch.family) for patch in patches]
        key = digest(self.brief.subject.model_dump(mode="json"), target.id, named)
        return _once(self._offered, key, lambda: self.evaluator.try_patch(target, *patches, until="alone"))

    def evaluations(self, plan: Plan, patches: list[Patch], thorough: bool = False) -> Evaluations:
        """For each of the plan's targets that has a patch."""
        groups = [
            (target, own)
            for target in plan.targets
            if (own := [patch for patch in patches if patch.fingerprint == target.fingerprint])
        ]
        if plan.kind == "graph" and plan.author == PLAYBOOK and not thorough:
            return side_by_side(lambda group: (group[0], self.offered(*group)), groups)
        options: dict[str, Any] = {"beside": self.candidates[plan.parent].patches, "thorough": thorough}
        return side_by_side(
            lambda group: (group[0], self.evaluator.try_patch(group[0], *group[1], until="alone", **options)),
            groups,
        )

    def attempt(
        self, attempt: Attempt, draft: Draft, found: Evaluations | None = None, kept: Sequence[Patch] = ()
    ) -> Attempt:
        """`kept` are the patches of an earlier try, which go on serving the targets that this one doesn't."""
        plan, parent = attempt.plan, self.candidates[attempt.plan.parent]
        if not draft.patches:
            return attempt.model_copy(
                update={"error": draft.error or "The coder wrote no patch.", "final": draft.gave_up}
            )
        found = self.evaluations(plan, draft.patches) if found is None else found
        choices = [choice for _, choice in found]
        chosen = [choice.patch for choice in choices if choice.patch]
        errors = [f"{target.id}: {choice.error}" for target, choice in found if choice.error]
        kept = [patch for patch in kept if patch.fingerprint not in {new.fingerprint for new in chosen}]
        first = {patch.fingerprint: patch for patch in reversed(draft.patches)}
        attempt = attempt.model_copy(
            update={
                "patches": [*chosen, *kept] if chosen else [first[target.fingerprint] for target, _ in found],
                "gates": [gate for choice in choices for gate in choice.gates],
                "variants": [time for choice in choices for time in choice.variants],
            }
        )
        if not chosen:
            return attempt.model_copy(
                update={
                    "error": "\n\n".join(errors[:4]) or "No patch is for a target of the plan.",
                    "final": any(choice.untimed for choice in choices),
                }
            )
        try:
            patches = merged(self.brief.capture, parent.patches, kept, chosen)
            candidate = self.fastest_launch(patches, parent, f"{plan.family}: {plan.approach}")
        except JobFailed as failure:
            return attempt.model_copy(update={"error": model_failure(failure)})
        if not {patch.id for patch in chosen} & {patch.id for patch in candidate.patches}:
            return attempt.model_copy(update={"error": UNMATCHED})
        return attempt.model_copy(update={"candidate": candidate.id, "latency_ms": candidate.latency_ms})

    def say(self, attempt: Attempt) -> None:
        error = " ".join((attempt.error or "").split())[:160]
        self._say(
            f"  {attempt.plan.family}: {f'{attempt.latency_ms:.3f} ms' if attempt.latency_ms else error}"
        )

    def fastest_launch(self, patches: list[Patch], parent: Candidate, description: str) -> Candidate:
        """The patches as they are, or replayed: while the GPU waits for Python, no kernel's gain can show."""
        allowed = dispatch.is_allowed(dispatch.REPLAY, self.settings)
        replay = (
            dispatch.dispatch_patches(dispatch.REPLAY, self.brief)
            if allowed and not dispatch.replays(patches)
            else []
        )
        # Far from the GPU's limit, the answer is known and one compile can be saved.
        capture = self.brief.capture
        waits_long = dispatch.replay_may_pay(parent.latency_ms / 2, parent.busy_ms, capture)
        plain = None if replay and waits_long else self.timed(patches, parent, description)
        if plain and not (replay and dispatch.replay_may_pay(plain.latency_ms, plain.busy_ms, capture)):
            return plain
        try:
            replayed = self.timed([*patches, *replay], parent, f"{description} Replayed as a CUDA graph.")
        except JobFailed:
            return plain or self.timed(patches, parent, description)
        return plain if plain and plain.latency_ms <= replayed.latency_ms else replayed

    def timed(self, patches: list[Patch], parent: Candidate, description: str) -> Candidate:
        key = candidate_id(patches)
        with self._lock:
            if key in self.candidates:
                return self.candidates[key]
        return _once(self._timings, key, lambda: self._measure(patches, parent, description))

    def _measure(self, patches: list[Patch], parent: Candidate, description: str) -> Candidate:
        measured = self.evaluator.time_model(patches)
        applied = [patch for patch in patches if patch.id in measured.applied]
        candidate = Candidate(
            id=candidate_id(applied),
            parent=parent.id,
            patches=applied,
            latency_ms=measured.latency_ms,
            busy_ms=measured.busy_ms,
            blocks=measured.blocks,
            metrics=measured.kernels,
            description=description,
            round=self.brief.round,
        )
        with self._lock:
            return self.candidates.setdefault(candidate.id, candidate)


def with_speedup(attempt: Attempt, candidates: dict[str, Candidate]) -> Attempt:
    """Over the parent under the same launch, so that a CUDA graph's gain is never a kernel's."""
    if attempt.candidate is None:
        return attempt
    child, parent = candidates[attempt.candidate], candidates[attempt.plan.parent]
    added = [
        patch
        for patch in child.patches
        if patch.kind == "dispatch" and patch not in [*parent.patches, *attempt.patches]
    ]
    like = candidates.get(candidate_id([*parent.patches, *added]), parent)
    return attempt.model_copy(update={"speedup": like.latency_ms / child.latency_ms})
