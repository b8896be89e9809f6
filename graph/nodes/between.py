"""The sizes between those of `--shapes`. One in the middle is timed, and many more are checked."""

import math
from collections import Counter
from collections.abc import Mapping, Sequence

from kernelopt.agents.playbook import dispatch
from kernelopt.errors import InputError
from kernelopt.graph.context import Context
from kernelopt.graph.nodes.gate_seed import gate_seed
from kernelopt.graph.nodes.steps import require_card
from kernelopt.graph.policy.outcome import PLACE, without_modes
from kernelopt.graph.policy.shapes import ranges_of
from kernelopt.graph.state import Between, Finished, State
from kernelopt.graph.store.folder import staging
from kernelopt.records.bundle import Coverage, Manifest
from kernelopt.records.gates import GATE_NAMES, GateResult, Submission, Verdict
from kernelopt.records.guard import FIXED
from kernelopt.records.patch import PLAYBOOK, SYMBOLIC, Patch, options_of
from kernelopt.records.result import Latencies, ReleasedPatch, RunResult, ShapeResult
from kernelopt.records.sizes import MOST_CAPTURED, place_text, sizes_text
from kernelopt.records.subject import Subject
from kernelopt.runtime.bundle import save_bundle
from kernelopt.tools.baselines import DEFAULT, EAGER
from kernelopt.tools.capture import signature_of
from kernelopt.tools.worker import JobFailed
from kernelopt.verification.cases.probes import probe_sizes
from kernelopt.verification.speed.baseline_check import Examiner, faults, findings, standard_of
from kernelopt.verification.speed.rule import OPTIMIZED
from kernelopt.verification.subgraph import gates_graph
from kernelopt.verification.sweep import runnable

# Each passage after the first is without the patches that failed the one before. The playbook's patches get
# as many again once they are alone.
_MOST_PASSAGES = 4
_NO_PLACE = (
    "It found no place at this size: its guard refuses it, another patch took its nodes, or its region is "
    "another once sizes vary, as where it reads a mask or a slice of such a size. "
    "List the sizes that you serve in --shapes."
)


def verify_between(
    state: State, context: Context, finished: list[Finished], manifest: Manifest
) -> Between | None:
    """The patches that the range admits serve it, if they pass the gates there."""
    largest = max(finished, key=lambda one: one.result.latency_ms.compile or one.result.latency_ms.eager or 0)
    general = [patch for patch in largest.patches if patch.region and patch.guard != FIXED]
    shapes = _range_ends(context)
    probes = probe_sizes(shapes, general, largest.result.subject.sizes) if shapes else []
    general += _launches(state, context, finished) if probes and not manifest.unsound_compile else []
    if not (general and probes):
        return None
    require_card(state, context)
    (own,) = (one for one in context.subjects if place_text(one) == place_text(largest.result.subject))
    subject, standard, notes = own.model_copy(update={"sizes": probes[0]}), DEFAULT, []
    verdicts: list[Verdict] = []
    dropped: dict[str, GateResult] = {}
    offered, failed_modes = general, {}
    try:
        # Without any, the first one's error says why.
        middle, *further = context.pool.call(runnable, subject, probes, trusted=True) or probes[:1]
        subject = subject.model_copy(update={"sizes": middle})
        context.say(f"Verifying the sizes between, at {sizes_text(middle)} and {len(further)} more")
        call = context.pool.call(signature_of, subject, trusted=True).call
        examined = Examiner(context.pool, subject).up_to_standard()
        standard, notes = standard_of(examined), findings(examined)
        failed_modes = faults(examined)
        unsound = manifest.unsound_compile or standard != DEFAULT
        manifest = manifest.model_copy(update={"unsound_compile": unsound})
        # A graph that has a dispatch patch would reach Inductor.
        offered = general = [patch for patch in general if not (unsound and patch.kind == "dispatch")]
        passages = _MOST_PASSAGES
        while general and len(verdicts) < passages:
            ids = [patch.id for patch in general]
            between = Coverage(call=call, patches=ids, subject=subject, unsound_compile=unsound)
            wider = manifest.model_copy(update={"between": between})
            submission = Submission(subject=subject, sizes=further, seed=gate_seed(context.settings, subject))
            verdicts.append(verdict := _judged(state, context, wider, general, submission, standard))
            before, dropped = dropped, _left_out(offered, dropped, verdict, len(verdicts) == passages)
            if dropped == before:
                manifest = wider if verdict.accepted else manifest
                break
            mixed = any(patch.author != PLAYBOOK for patch in general)
            general = [patch for patch in offered if patch.id not in dropped]
            if mixed and all(patch.author == PLAYBOOK for patch in general):
                passages = len(verdicts) + _MOST_PASSAGES
    except (InputError, JobFailed) as error:
        # The user never asked for this size, and the model need not take it.
        reason = f"The model does not run at this size: {error}"
        skipped = [GateResult.of(index, "skipped", reason) for index in GATE_NAMES]
        verdicts.append(Verdict(accepted=False, gates=skipped))
        notes.append(reason)
    notes += [_dropped(patch, dropped[patch.id]) for patch in offered if patch.id in dropped]
    verdicts = list(map(_unless_idle, verdicts))
    failed = [gate.index for verdict in verdicts for gate in verdict.gates if gate.status == "failed"]
    shape = _shape(subject, verdicts[-1], standard, [patch.id for patch in general])
    return Between(
        coverage=manifest.between,
        patches=general if manifest.between else [],
        unsound_compile=standard != DEFAULT,
        shape=shape,
        failed_modes=failed_modes,
        failed_gates=failed,
        notes=list(dict.fromkeys(notes)),
    )


def unserved_range(context: Context, finished: list[Finished]) -> list[str]:
    """The note for a run in which `verify_between` had nothing to try."""
    shapes = _range_ends(context)
    if not (shapes and any(one.patches for one in finished) and probe_sizes(shapes, [], {})):
        return []
    return [
        "Only the listed shapes get patches, since none that won at the largest serves other sizes. "
        "List every size that you serve in --shapes."
    ]


def _range_ends(context: Context) -> Mapping[str, Sequence[int]]:
    """A workload has none: its shapes are buckets of generation, each of which serves all that it holds."""
    return context.settings.shapes if context.subject.call is None else {}


def _launches(state: State, context: Context, finished: list[Finished]) -> list[Patch]:
    """What won at some shape. Where sizes are too many for a CUDA graph each, tokens go into buckets."""
    won = options_of(patch for one in finished for patch in one.patches)
    sizes = math.prod(high - low + 1 for low, high in ranges_of(context.subjects).values())
    attends = any(map(dispatch.attentions_in, state["capture"].graphs))
    wanted = {
        dispatch.REPLAY: won.replay,
        dispatch.PACK: won.pack or (won.replay and attends and sizes > MOST_CAPTURED),
    }
    allowed = [
        family for family in wanted if wanted[family] and dispatch.is_allowed(family, context.settings)
    ]
    return [dispatch.dispatch_patch(family, SYMBOLIC) for family in allowed]


def listed_patch(patch: Patch) -> ReleasedPatch:
    return ReleasedPatch(**patch.model_dump(include={*ReleasedPatch.model_fields}), id=patch.id)


def with_between(manifest: Manifest, result: RunResult, between: Between) -> tuple[Manifest, RunResult]:
    unsound = manifest.unsound_compile or between.unsound_compile
    notes = [f"At {between.shape.label}: {note}" for note in between.notes if note not in result.notes]
    update = {
        "shapes": [*result.shapes, between.shape],
        "notes": [*result.notes, *notes],
        "failures_per_gate": dict(Counter(result.failures_per_gate) + Counter(between.failed_gates)),
    }
    return (
        manifest.model_copy(update={"between": between.coverage, "unsound_compile": unsound}),
        without_modes(result, between.failed_modes).model_copy(update=update),
    )


def _left_out(
    offered: list[Patch], before: dict[str, GateResult], verdict: Verdict, last: bool
) -> dict[str, GateResult]:
    """By id, the gate that cost each patch the range. No other patch may cost the playbook's theirs."""
    present = {patch.id: patch for patch in offered if patch.id not in before}
    guilty = {key: gate for gate in verdict.gates for key in gate.guilty if key in present}
    others = [key for key, patch in present.items() if patch.author != PLAYBOOK]
    failed = next((gate for gate in verdict.gates if gate.status == "failed"), None)
    if failed and (last or not guilty):
        guilty = dict.fromkeys(others, failed) | guilty
    if failed and not guilty:
        # The kernels may pass under a plainer launch.
        guilty = dict.fromkeys(
            [key for key, patch in present.items() if patch.kind == "dispatch"][-1:], failed
        )
    if guilty.keys().isdisjoint(others):
        return before | guilty
    # Such a patch may have taken their places or broken them, so they start afresh.
    own = {patch.id for patch in offered if patch.author == PLAYBOOK}
    return {key: gate for key, gate in (before | guilty).items() if key not in own}


def _judged(
    state: State,
    context: Context,
    manifest: Manifest,
    general: list[Patch],
    submission: Submission,
    standard: str,
) -> Verdict:
    listed = [patch for one in state["finished"] for patch in one.patches]
    patches = list({patch.id: patch for patch in [*listed, *general]}.values())
    with staging(context.folder) as scratch:
        bundle = str(save_bundle(scratch / "bundle", patches, manifest))
        given = {
            "submission": submission.model_copy(update={"bundle": bundle}),
            "gate_settings": context.settings.gates,
            "machine": state["capture"].machine,
            "blocks": [],
            "standard": standard,
        }
        verdict: Verdict = gates_graph.invoke(given)["verdict"]
    return verdict


def _unless_idle(verdict: Verdict) -> Verdict:
    """Nobody said that a patch has a place between the shapes, so no gate has failed if it finds none."""
    first = next((gate.index for gate in verdict.gates if gate.idle and gate.idle == gate.guilty), math.inf)
    gates = [
        gate if gate.index < first else GateResult.of(gate.index, "skipped", "a patch found no place here")
        for gate in verdict.gates
    ]
    return verdict.model_copy(update={"gates": gates})


def _dropped(patch: Patch, gate: GateResult) -> str:
    why = _NO_PLACE if patch.id in gate.idle else f"Gate {gate.index}: {gate.reason[:200]}"
    return f"the {patch.family} patch by {patch.author} is left out. {why}"


def _shape(subject: Subject, verdict: Verdict, standard: str, patches: list[str]) -> ShapeResult:
    times = verdict.speed.latency_ms if verdict.speed else {}
    return ShapeResult(
        **subject.model_dump(include=PLACE),
        between=True,
        gate_seed=verdict.seed,
        status="optimized" if verdict.accepted else "unchanged",
        measured_against=standard,
        speedup=verdict.speed.speedup[standard] if verdict.accepted and verdict.speed else 1.0,
        latency_ms=Latencies(
            eager=times.get(EAGER),
            compile=None if standard == EAGER else times.get(standard),
            optimized=times.get(OPTIMIZED),
        ),
        gates=verdict.gates,
        patches=patches if verdict.accepted else [],
    )
