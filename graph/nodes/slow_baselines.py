"""After the first release: the max-autotune modes at one shape, and the candidate with their tuning."""

import math
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Literal, cast

from langgraph.runtime import Runtime

from kernelopt.errors import MachineError
from kernelopt.graph.context import Context
from kernelopt.graph.nodes import finalists
from kernelopt.graph.nodes.modes import standard_in, with_slow_modes
from kernelopt.graph.nodes.results import finished_at, places_of
from kernelopt.graph.nodes.steps import entered, require_card
from kernelopt.graph.policy.beam import candidate_id
from kernelopt.graph.policy.outcome import released
from kernelopt.graph.policy.shapes import grows_into
from kernelopt.graph.state import State, Update
from kernelopt.graph.store.candidate_log import log_candidates
from kernelopt.graph.store.folder import staging
from kernelopt.records.gates import Speed
from kernelopt.records.sizes import place_text
from kernelopt.tools.baselines import EAGER
from kernelopt.verification.speed.contenders import with_contenders
from kernelopt.verification.speed.gate import paired_with


def slow_baselines(state: State, context: Context) -> Update:
    """Works on a copy of the shape's state, so what is cut short leaves the saved result as it is."""
    first, *rest = state["waiting"]
    here, is_timed = cast(State, state | first), False
    is_news, context.is_saved = not context.is_saved, True
    if context.out_of_time():
        return {"is_last": True}
    entered(here, context)
    require_card(here, context)
    if is_news:
        for line in (state["result"].verdict, *state["result"].warnings):
            context.say(line)
        context.say(f"The bundle and the report are saved in {context.folder}. Ctrl-C keeps them.")
    if place := place_text(context.subject):
        context.say(f"At {place}, with {len(rest)} more to follow")
    with _within_budget(context):
        pair = _with_best_step if context.subject.is_step else _paired
        here, is_timed = pair(with_slow_modes(here, context), context), True
        # A smaller bucket has met the gates with this one's patches.
        if not any(grows_into(other, context.subject) for other in context.subjects):
            here = _with_autotuning(here, context)
    if not is_timed:
        return {"is_last": True}
    log_candidates(here, context, here["candidates"])
    finished = list(state["finished"])
    finished[places_of(finished, context.subjects).index(here["shape"])] = finished_at(here, context)
    return {"finished": finished, "waiting": rest, "is_last": not rest}


def after_slow_baselines(state: State) -> Literal["next shape", "revise"]:
    return "revise" if state["is_last"] else "next shape"


@contextmanager
def _within_budget(context: Context) -> Iterator[None]:
    """A compile can't be asked to stop, so the workers end with the budget."""
    budget_s = context.settings.budget_s
    timer = threading.Timer((budget_s or 0.0) - context.seconds(), context.pool.close)
    if budget_s:
        timer.start()
    try:
        yield
    except (MachineError, OSError):
        if not context.out_of_time():
            raise
        context.say("The time budget ran out")
    finally:
        timer.cancel()


def _paired(state: State, context: Context, rival: str | None = None) -> State:
    """The released bundle, timed in pairs with each new mode that may be the best, or with this rival."""
    if not (patches := released(state)):
        return state
    *earlier, verdict = state["verdicts"]
    assert verdict.speed
    with staging(context.folder) as scratch:
        submission = finalists.submission_of(state, context, patches, scratch)

        def paired(label: str) -> Speed | None:
            context.say(f"Timing the bundle beside {label}")
            return paired_with(submission, label, context.say)

        if rival:
            others = {label: ratio for label, ratio in verdict.speed.speedup.items() if label != rival}
            pair = paired(rival) if rival in submission.rivals else None
            speed = verdict.speed.model_copy(update={"speedup": others | (pair.speedup if pair else {})})
        else:
            speed = with_contenders(verdict.speed, state["baselines_ms"], paired, submission.baselines)
    return cast(State, state | {"verdicts": [*earlier, verdict.model_copy(update={"speed": speed})]})


def _with_best_step(state: State, context: Context) -> State:
    """`generate()` is timed again where another mode now has the fastest step. The bucket stays served."""
    from kernelopt.verification.generation.speed import gate_generation

    earlier, verdict = state["verdicts"][:-1], next(reversed(state["verdicts"]), None)
    if not (verdict and verdict.accepted and verdict.generation):
        return state
    with staging(context.folder) as scratch:
        submission = finalists.submission_of(state, context, released(state), scratch)
        if (mode := submission.best_mode or EAGER) in (verdict.generation.best_mode, EAGER):
            return state
        context.say(f"Timing generate() beside {mode}")
        gate, timed = gate_generation(submission, mode, state["capture"].machine, 1.0)
    if not (timed and timed.best_step_ms):
        note = (
            f"The step in {mode} could not be timed beside generate(), and may be faster: {gate.reason:.200}"
        )
        return cast(State, state | {"notes": [*state["notes"], note]})
    old = verdict.generation
    if (
        old.best_step_ms
        and old.best_step_ms / old.optimized.token_ms < timed.best_step_ms / timed.optimized.token_ms
    ):
        return state
    verdict = verdict.model_copy(update={"generation": timed.model_copy(update={"served": True})})
    return cast(State, state | {"verdicts": [*earlier, verdict]})


def _with_autotuning(state: State, context: Context) -> State:
    """A tuned candidate replaces the released one only if it passes the four gates, and is faster there."""
    before, state = state, finalists.with_mode_settings(state, context)
    tuned = state["candidates"][len(before["candidates"]) :]
    present = released(state)
    same = [one.latency_ms for one in before["candidates"] if present and one.id == candidate_id(present)]
    ahead = [one for one in tuned if one.latency_ms < min(same, default=math.inf)]
    old = {patch.id for one in before["candidates"] for patch in one.patches}
    root_ms = state["candidates"][0].latency_ms
    lined_up = finalists.first_finalists(ahead, root_ms, context.settings.gates.min_speedup)
    tried = cast(State, state | {"finalists": lined_up, "verdicts": [], "judged": []})
    while finalists.after_gates(tried) == "verify":
        tried = cast(State, tried | finalists.verify(tried, Runtime(context=context)))
        # Without its tuning, a finalist is one that the first release has had its chance at.
        tried["finalists"] = [one for one in tried["finalists"] if {patch.id for patch in one} - old]
    gain = _speedup(tried)
    if gain > _speedup(state):
        order, state = (before, tried), tried
    else:
        # The last verdict stays the one on the released bundle.
        order = (cast(State, {"verdicts": [], "judged": []}) if gain else tried, before)
    verdicts = [verdict for one in order for verdict in one["verdicts"]]
    judged = [key for one in order for key in one.get("judged", [])]
    state = cast(State, state | {"verdicts": verdicts, "judged": judged})
    if context.llm and state["playbook_best"] != before["playbook_best"] and released(state) == present:
        return _paired(state, context, finalists.PLAYBOOK_RIVAL)
    return state


def _speedup(state: State) -> float:
    speed = state["verdicts"][-1].speed if released(state) else None
    return speed.speedup[standard_in(state)] if speed else 0.0
