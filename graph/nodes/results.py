"""The last nodes: one shape's result, and after the last shape the bundle, result.json and the report."""

from typing import Literal

from kernelopt.files import write_whole
from kernelopt.graph.context import Context
from kernelopt.graph.nodes.between import listed_patch, unserved_range, verify_between, with_between
from kernelopt.graph.nodes.lessons import learn
from kernelopt.graph.nodes.modes import missing_modes
from kernelopt.graph.policy.outcome import (
    PLACE,
    coarser_than_the_original,
    failed_shapes,
    over_shapes,
    released,
    result_of,
    served,
)
from kernelopt.graph.policy.shapes import coverage_of, search_order
from kernelopt.graph.policy.totals import over_calls, per_token
from kernelopt.graph.state import Finished, State, Update
from kernelopt.graph.store.folder import RESULT_FILE
from kernelopt.records.bundle import Evidence, Manifest
from kernelopt.records.result import ShapeResult
from kernelopt.records.subject import Subject
from kernelopt.report import write_run_report
from kernelopt.runtime.bundle import save_bundle
from kernelopt.tools.baselines import DEFAULT

# What the gates and a result read of the search at one shape.
_SEARCH = {
    *("capture", "signature", "standard", "root_gates", "notes", "candidates", "attempts", "round"),
    *("playbook_best", "baselines_ms", "failed_modes", "finalists", "verdicts", "judged"),
}


def finished_at(state: State, context: Context) -> Finished:
    if context.memory:
        learn(context.memory, state, context.run_id)
    result = result_of(state, context.subject, with_llm=context.llm is not None)
    return Finished(
        result=result.model_copy(update={"missing_modes": missing_modes(state, context)}),
        signature=state["signature"],
        patches=served(state),
        gates=[] if released(state) else state.get("root_gates", []),
    )


def conclude(state: State, context: Context) -> Update:
    finished, shape = finished_at(state, context), context.subjects.index(context.subject)
    search = {key: value for key, value in state.items() if key in _SEARCH} | {"shape": shape}
    done = [*state["finished"], finished]
    left = [at for at in search_order(context.subjects) if at not in places_of(done, context.subjects)]
    return {
        "finished": done,
        "shape": left[0] if left else shape,
        "waiting": [*state.get("waiting", []), *([search] if finished.result.missing_modes else [])],
        "is_last": not left,
    }


def places_of(finished: list[Finished], subjects: list[Subject]) -> list[int]:
    """Where each stands among the subjects. A resumed run may have found the model's files elsewhere."""
    keys = [(subject.call, subject.sizes) for subject in subjects]
    return [keys.index((one.result.subject.call, one.result.subject.sizes)) for one in finished]


def after_shape(state: State) -> Literal["next shape", "release"]:
    return "release" if state["is_last"] else "next shape"


def after_release(state: State) -> Literal["max-autotune", "done"]:
    return "max-autotune" if state.get("waiting") else "done"


def release(state: State, context: Context) -> Update:
    update = _published(state, context, is_first=True)
    if not state.get("waiting"):
        context.close()
    return update


def revise(state: State, context: Context) -> Update:
    """Saves all again, with the slow baselines. The sizes between keep their patches and their verdict."""
    context.is_saved = False
    update = _published(state, context, is_first=False)
    context.close()
    return update


def _published(state: State, context: Context, is_first: bool) -> Update:
    places = places_of(state["finished"], context.subjects)
    finished = [state["finished"][places.index(at)] for at in sorted(set(places))]
    first = max(finished, key=lambda one: (one.result.status == "optimized", one.result.serves_generation))
    patches = list({patch.id: patch for one in finished for patch in one.patches}.values())
    manifest = Manifest(
        model=first.signature.model,
        covers=list(map(coverage_of, finished)),
        unsound_compile=any(one.result.measured_against != DEFAULT for one in finished),
    )
    shapes = [
        ShapeResult(
            **one.result.subject.model_dump(include=PLACE),
            patches=[patch.id for patch in one.patches],
            gate_seed=one.result.gate_seed,
            **per_token(one.result).model_dump(
                include={"status", "speedup", "speedup_cautious", "latency_ms", "gates", "measured_against"}
                | {"back_to_back_ms", "peak_bytes"}
            ),
        )
        for one in finished
    ]
    whole = over_shapes(first.result, [one.result for one in finished])
    between = None
    if len(finished) > 1:
        whole = whole.model_copy(update={"shapes": shapes})
        between = verify_between(state, context, finished, manifest) if is_first else state["between"]
    if between:
        manifest, whole = with_between(manifest, whole, between)
        shapes = whole.shapes
        # The range's launch is its own, and a tuned candidate may have taken the place of its other patches.
        if lost := {patch.id for patch in between.patches} - {patch.id for patch in patches}:
            patches += [patch for patch in between.patches if patch.id in lost]
            known = (
                [listed_patch(patch) for patch in between.patches] if is_first else state["result"].patches
            )
            listed = [patch for patch in known if patch.id in lost]
            whole = whole.model_copy(update={"patches": [*whole.patches, *listed]})
    whole = over_calls(whole, [one.result for one in finished])
    evidence = [
        Evidence(
            device=one.signature.card,
            torch=one.signature.torch,
            gates=one.gates or one.result.gates,
            latency_ms=one.result.latency_ms.model_dump(exclude_none=True),
        )
        for one in finished
        if one.patches or one.result.serves_generation
    ]
    bundle = save_bundle(
        context.folder / "bundle", patches, manifest.model_copy(update={"evidence": evidence})
    )
    notes = [
        *coarser_than_the_original(shapes),
        *failed_shapes(whole.shapes),
        *([] if between else unserved_range(context, finished)),
        *whole.notes,
        *(context.llm.notes() if context.llm else ()),
    ]
    update = {
        "notes": notes,
        "bundle": str(bundle),
        "settings": context.settings.model_dump(mode="json"),
        "seconds": context.seconds(),
        "worker_peak_bytes": context.pool.peak_bytes,
    }
    if context.llm:
        update |= {"usage": context.llm.usage()}
    result = whole.model_copy(update=update)
    write_whole(context.folder / RESULT_FILE, result.model_dump_json(indent=1))
    write_run_report(result, context.folder)
    return {"result": result, "between": between}
