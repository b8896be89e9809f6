"""The nodes that end the search at one shape: baselines, the four gates on each finalist, and its outcome."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any, Literal, cast

from langgraph.runtime import Runtime

from kernelopt.graph.context import Context
from kernelopt.graph.nodes.gate_seed import gate_seed
from kernelopt.graph.nodes.mode_settings import with_settings
from kernelopt.graph.nodes.modes import standard_in, with_quick_modes, with_slow_modes
from kernelopt.graph.nodes.root import SERVED_EAGERLY, staged_bundle
from kernelopt.graph.nodes.steps import context_of, entered, require_card
from kernelopt.graph.policy.beam import SOUND_COMPILE, best_of, candidate_id, doubted
from kernelopt.graph.policy.shapes import coverage_of, grows_into
from kernelopt.graph.state import State, Update
from kernelopt.graph.store.candidate_log import log_candidates
from kernelopt.graph.store.folder import staging
from kernelopt.records.bundle import Coverage, Manifest
from kernelopt.records.gates import Submission, Verdict
from kernelopt.records.patch import PLAYBOOK, Patch, PatchKind
from kernelopt.records.result import RECOMPILES
from kernelopt.records.search import Candidate
from kernelopt.runtime.bundle import save_bundle
from kernelopt.tools.baselines import DEFAULT, EAGER, standard_among
from kernelopt.tools.worker import JobFailed, side_by_side, using
from kernelopt.verification.speed.contenders import CLOSE, with_contenders
from kernelopt.verification.speed.gate import RECOMPILED, paired_with
from kernelopt.verification.subgraph import gates_graph

PLAYBOOK_RIVAL = "playbook"
# The launch comes first, so that what a CUDA graph gains is never counted for a kernel.
KIND_ORDER: tuple[PatchKind, ...] = ("dispatch", "graph", "kernel")
_MOST_VERDICTS = 4
# What gate 4's lower bound must clear by default.
_WORTH_THE_GATES = 1.01


def baselines(state: State, context: Context, at_once: bool = False) -> Update:
    """Waits for torch.compile's other modes, and lines up the finalists.

    The slow modes follow the release, unless they are wanted `at_once`.
    """
    require_card(state, context)
    state = with_quick_modes(state, context)
    state = cast(State, state | {"candidates": _timed_again(state, context)})
    if at_once:
        state = with_slow_modes(state, context)
    state = with_mode_settings(state, context)
    candidates = state["candidates"]
    log_candidates(state, context, candidates)
    finalists = first_finalists(candidates, candidates[0].latency_ms, context.settings.gates.min_speedup)
    stopped = [f"The search stopped early: {state['stopped']}."] if state["stopped"] else []
    return {
        "candidates": candidates,
        "playbook_best": state["playbook_best"],
        "baselines_ms": state["baselines_ms"],
        "failed_modes": state["failed_modes"],
        "finalists": finalists or _last_resort(state, context),
        "notes": [*state["notes"], *stopped],
    }


def with_mode_settings(state: State, context: Context) -> State:
    candidates = state["candidates"]
    # The playbook's best too, or an LLM would get the credit for autotuning.
    leaders = {one.id: one for one in (best_of(candidates), best_of(_by_playbook(candidates)))}
    candidates = [*candidates, *with_settings(state, context, list(leaders.values()), state["baselines_ms"])]
    playbook_best = state["playbook_best"] and best_of(_by_playbook(candidates)).id
    return cast(State, state | {"candidates": candidates, "playbook_best": playbook_best})


def _last_resort(state: State, context: Context) -> list[list[Patch]]:
    """A step without new code may still beat transformers' `generate`. On a GPU that takes a CUDA graph."""
    too_slow = any(verdict.generation for verdict in state["verdicts"])
    if too_slow or not context.subject.is_step or standard_in(state) == EAGER:
        return []
    root = state["candidates"][0]
    bare = [one for one in state["candidates"] if kinds_in(one.patches) == ["dispatch"]]
    launched = first_finalists(bare, root.latency_ms, context.settings.gates.min_speedup)
    if not bare and (best := best_of(state["candidates"])) is not root:
        # A joint search has timed the CUDA graph only with its kernels.
        launched = [[patch for patch in best.patches if patch.kind == "dispatch"]]
    untried = [
        each for each in [*launched[:1], root.patches] if candidate_id(each) not in state.get("judged", [])
    ]
    return untried[:1]


def first_finalists(candidates: list[Candidate], baseline_ms: float, min_speedup: float) -> list[list[Patch]]:
    bar_ms = baseline_ms / min(_WORTH_THE_GATES, min_speedup)
    faster = [one for one in candidates if not one.vetoed and one.patches and one.latency_ms < bar_ms]
    return [one.patches for one in sorted(faster, key=lambda one: one.latency_ms)][:_MOST_VERDICTS]


def _timed_again(state: State, context: Context) -> list[Candidate]:
    """Nothing compiles any more, so candidates that a busy machine may have wronged get a second timing."""
    candidates = state["candidates"]
    doubts = {one.id: one for one in [*doubted(candidates), *doubted(_by_playbook(candidates))]}

    def latency_ms(candidate: Candidate) -> float:
        try:
            return min(candidate.latency_ms, context.evaluator.time_model(candidate.patches).latency_ms)
        except JobFailed:
            return candidate.latency_ms

    again = dict(zip(doubts, side_by_side(latency_ms, doubts.values()), strict=True))
    return [one.model_copy(update={"latency_ms": again.get(one.id, one.latency_ms)}) for one in candidates]


def _by_playbook(candidates: list[Candidate]) -> list[Candidate]:
    return [one for one in candidates if all(patch.author == PLAYBOOK for patch in one.patches)]


def verify(state: State, runtime: Runtime[Context]) -> Update:
    """The gates judge the first finalist as a saved bundle. A failure drops it, or its guilty patches."""
    patches, *waiting = state["finalists"]
    with (
        context_of(runtime) as context,
        using(entered(state, context).pool),
        staging(context.folder) as scratch,
    ):
        require_card(state, context)
        context.say(f"Running the four gates on {len(patches)} patch{'es' * (len(patches) != 1)}")
        blocks = {block.fingerprint: block for candidate in state["candidates"] for block in candidate.blocks}
        submission = submission_of(state, context, patches, scratch)
        verdict: Verdict = gates_graph.invoke(
            {
                "submission": submission,
                "gate_settings": context.settings.gates,
                "machine": state["capture"].machine,
                "standard": standard_in(state),
                "blocks": [blocks[patch.fingerprint] for patch in patches if patch.kind == "kernel"],
            }
        )["verdict"]
        if verdict.accepted and verdict.speed and not verdict.generation:
            paired = partial(paired_with, submission, say=context.say)
            speed = with_contenders(verdict.speed, state["baselines_ms"], paired)
            verdict = verdict.model_copy(update={"speed": speed})
    for gate in verdict.gates:
        context.say(f"  gate {gate.index} {gate.status}: {gate.reason[:200]}")
    verdicts = [*state["verdicts"], verdict]
    finalists = (
        [patches]
        if verdict.accepted
        else next_finalists(verdict, patches, waiting, context.settings.gates.min_speedup)
    )
    if not verdict.accepted and len(verdicts) >= _MOST_VERDICTS:
        finalists = []
    judged = [*state.get("judged", []), candidate_id(patches)]
    finalists = finalists or _last_resort({**state, "judged": judged, "verdicts": verdicts}, context)
    update = {"verdicts": verdicts, "judged": judged, "finalists": finalists, "seconds": context.seconds()}
    return update | (_eager_alone(state) if any(RECOMPILED in gate.figures for gate in verdict.gates) else {})


def _eager_alone(state: State) -> Update:
    """Gate 4 makes more calls than the search, and may be the first to see Dynamo recompile."""
    compiled = [mode for mode in state["baselines_ms"] if mode != EAGER]
    return {
        "standard": EAGER,
        "baselines_ms": {EAGER: state["baselines_ms"][EAGER]},
        "failed_modes": state["failed_modes"] | dict.fromkeys(compiled, RECOMPILES),
        "finalists": [],
        "notes": [*state["notes"], SERVED_EAGERLY],
    }


def next_finalists(
    verdict: Verdict, failed: list[Patch], waiting: list[list[Patch]], needed: float
) -> list[list[Patch]]:
    guilty = {key for gate in verdict.gates for key in gate.guilty}
    lows = verdict.speed.speedup_low if verdict.speed else {}
    too_slow = bool(lows) and lows[standard_among(lows)] < needed
    if (too_slow or verdict.generation) and not guilty:
        # The others measured slower still.
        return []
    cleared = [[patch for patch in patches if patch.id not in guilty] for patches in [failed, *waiting]]
    distinct = {
        candidate_id(patches): patches
        for patches in cleared
        if any(patch.family != SOUND_COMPILE for patch in patches)
    }
    distinct.pop(candidate_id(failed), None)
    return list(distinct.values())


def after_gates(state: State) -> Literal["verify", "conclude"]:
    accepted = state["verdicts"] and state["verdicts"][-1].accepted
    return "verify" if state["finalists"] and not accepted else "conclude"


def kinds_in(patches: Sequence[Patch]) -> list[PatchKind]:
    return [kind for kind in KIND_ORDER if any(patch.kind == kind for patch in patches)]


def submission_of(state: State, context: Context, patches: list[Patch], scratch: Path) -> Submission:
    standard = standard_in(state)

    def staged(name: str, chosen: list[Patch]) -> str:
        return staged_bundle(scratch / name, state["signature"], chosen, standard != DEFAULT)

    def with_larger_buckets() -> str:
        own = Coverage(
            call=state["signature"].call,
            patches=[patch.id for patch in patches],
            subject=context.subject,
            unsound_compile=standard != DEFAULT,
        )
        larger = [one for one in state["finished"] if grows_into(context.subject, one.result.subject)]
        manifest = Manifest(model=state["signature"].model, covers=[own, *map(coverage_of, larger)])
        held = {patch.id: patch for patch in [*patches, *(patch for one in larger for patch in one.patches)]}
        return str(save_bundle(scratch / "bundle", list(held.values()), manifest))

    modes = {mode: ms for mode, ms in state["baselines_ms"].items() if mode not in (EAGER, standard)}
    common: dict[str, Any] = {
        "subject": context.subject,
        "best_mode": min([standard, *modes], key=state["baselines_ms"].__getitem__),
        "seed": gate_seed(context.settings, context.subject),
    }
    if context.subject.is_step:
        # The best mode is timed beside `generate()`, and no figure of a step alone is worth a compile.
        return Submission(bundle=with_larger_buckets(), **common)
    kinds = kinds_in(patches)
    rivals: dict[str, list[Patch]] = {
        kind: [patch for patch in patches if patch.kind in kinds[: at + 1]]
        for at, kind in enumerate(kinds[:-1])
    }
    playbook = next((one.patches for one in state["candidates"] if one.id == state["playbook_best"]), [])
    if context.llm and playbook and playbook not in (patches, state["candidates"][0].patches):
        rivals[PLAYBOOK_RIVAL] = playbook
    close = [
        mode
        for mode in sorted(modes, key=modes.__getitem__)
        if modes[mode] < CLOSE * min(*modes.values(), state["baselines_ms"][standard])
    ]
    return Submission(
        bundle=staged("bundle", patches),
        baselines=close[:2],
        rivals={label: staged(label, chosen) for label, chosen in rivals.items()},
        **common,
    )
