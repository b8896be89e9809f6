"""The four gates as a graph: each runs only while none has failed."""

import tempfile
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextvars import copy_context
from typing import Any, NotRequired

from langgraph.graph import END, START, StateGraph
from typing_extensions import TypedDict

from kernelopt.configs.settings import GateSettings
from kernelopt.disk import needing_room
from kernelopt.errors import InputError, MachineError
from kernelopt.records.blocks import Block
from kernelopt.records.gates import GATE_NAMES, GateResult, GateStatus, Speed, Submission, Verdict
from kernelopt.records.generation import Generation
from kernelopt.records.patch import Patch
from kernelopt.records.subject import Machine, Subject
from kernelopt.tools.worker import JobFailed, current_pool, side_by_side
from kernelopt.verification import gates
from kernelopt.verification.cases.survey import survey
from kernelopt.verification.cases.trials import Survey
from kernelopt.verification.static.rules import read_source, refusals
from kernelopt.verification.sweep import check_range


class GatesInput(TypedDict):
    submission: Submission
    gate_settings: GateSettings
    machine: Machine
    blocks: list[Block]
    # The mode that gate 4 measures against, where the caller has compared the modes with eager already.
    standard: NotRequired[str]


class GatesOutput(TypedDict):
    verdict: Verdict


class GatesState(GatesInput, GatesOutput):
    gate_results: NotRequired[list[GateResult]]
    # As plain data, so that a checkpoint needs no further class.
    survey: NotRequired[dict[str, Any]]
    # The results of gates 3 and 4, where they ran beside gate 2.
    early: NotRequired[GateResult]
    early_timing: NotRequired[GateResult]
    speed: NotRequired[Speed | None]
    generation: NotRequired[Generation | None]


def _survey(state: GatesState) -> Survey:
    if "survey" not in state:
        submission = state["submission"]
        rebuilds = submission.candidate_file is not None
        try:
            found = current_pool().call(survey, submission.subject, submission.seed, rebuilds, trusted=True)
        except JobFailed as failure:
            if not rebuilds:
                raise
            # No candidate has run, so this must not read as a rejection.
            raise InputError(
                f"The reference can't be run here: {failure.message}. "
                "If it is too large, give it smaller sizes with --batch-size or --shapes."
            ) from failure
        state["survey"] = found.model_dump(mode="json")
    return Survey.model_validate(state["survey"])


def _seeds(state: GatesState) -> list[int]:
    return [state["submission"].seed + at for at in range(state["gate_settings"].seeds)]


def _patches(state: GatesState) -> list[Patch]:
    return gates.patches_of(state["submission"], lambda: _survey(state))


def _each_patch(
    index: int, state: GatesState, check: Callable[[Patch, Block | None, list[Patch]], GateResult]
) -> GateResult:
    """Checks the bundle's patches side by side, and sums up."""
    every = _patches(state)
    patches = [patch for patch in every if index == 1 or patch.kind != "dispatch"]
    if not patches:
        why = (
            "a dispatch patch has nothing to check in isolation"
            if every
            else "the bundle has no patch to check"
        )
        return GateResult.of(index, "skipped", why)
    blocks = {block.fingerprint: block for block in state["blocks"]}
    with ThreadPoolExecutor(current_pool().size) as threads:
        futures = [
            threads.submit(
                copy_context().run,
                check,
                patch,
                blocks.get(patch.fingerprint),
                [p for p in every if p != patch],
            )
            for patch in patches
        ]
        results = [future.result() for future in futures]
    plains = {result.plain for result in results}
    plain: GateStatus | None = "failed" if "failed" in plains else "passed" if "passed" in plains else None
    notes = sorted({note for result in results for note in result.notes})[:12]
    for status in ("failed", "skipped"):
        if found := [pair for pair in zip(patches, results, strict=True) if pair[1].status == status]:
            reason = f"{found[0][0].description}: {found[0][1].reason}"
            reason += f" ({len(found)} patches {status})" if len(found) > 1 else ""
            guilty = [key for _, result in found for key in result.guilty]
            return GateResult.of(index, status, reason, plain=plain, notes=notes, guilty=guilty)  # type: ignore[arg-type]
    keys = {key for result in results for key in result.figures}
    figures = {key: max(result.figures.get(key, 0.0) for result in results) for key in sorted(keys)}
    what = "the static rules and the card's limits" if index == 1 else "the accuracy rule in isolation"
    reason = results[0].reason if len(results) == 1 else f"all {len(results)} patches meet {what}"
    return GateResult.of(index, "passed", reason, plain=plain, notes=notes, figures=figures)


def _guarded(index: int, gate: Callable[[GatesState], GateResult], state: GatesState) -> GateResult:
    try:
        with needing_room(tempfile.gettempdir()):
            return gate(state)
    except (InputError, MachineError):
        raise
    except Exception as error:  # noqa: BLE001  Whatever a candidate made go wrong, it has not passed.
        return GateResult.of(index, "failed", f"the gate raised {type(error).__name__}: {error}")


def _static(state: GatesState) -> GateResult:
    submission, machine = state["submission"], state["machine"]
    if file := submission.candidate_file:
        # A refusal must not wait for the reference to be built.
        refused = refusals(read_source(file), "module")
        return gates.check_module_static(
            submission.subject, file, machine, Survey() if refused else _survey(state)
        )
    return _each_patch(
        1, state, lambda patch, block, _: gates.check_static(submission.subject, patch, block, machine)
    )


def _module(index: int, state: GatesState) -> GateResult:
    found = _survey(state)
    static = state.get("gate_results", [])[0]
    if found.allows_tf32 and static.status == "skipped":
        static = _static(state)
    dots = bool(static.figures.get("tf32_kernels"))
    return gates.check_module(state["submission"], index, _seeds(state), found, dots)


def _isolated(state: GatesState) -> GateResult:
    if state["submission"].candidate_file:
        return _module(2, state)
    subject, seeds = state["submission"].subject, _seeds(state)
    overlaps = 3 in state["submission"].gates and (current_pool().size > 2 or _times_beside(subject))
    # A search's finalist has passed gate 2 with other seeds, so its timing is seldom in vain.
    likely = _times_beside(subject) or (subject.device == "cuda" and "standard" in state)
    timing = overlaps and likely and 4 in state["submission"].gates
    with ThreadPoolExecutor(2) as threads:
        # These spend most of their time compiling. Their results count only if the gates before them pass.
        early = threads.submit(copy_context().run, _guarded, 3, _model_level, state) if overlaps else None
        timed = threads.submit(copy_context().run, _guarded, 4, _performance, state) if timing else None
        result = _each_patch(
            2, state, lambda patch, block, others: gates.check_isolated(subject, patch, block, others, seeds)
        )
        if early:
            state["early"] = early.result()
        if timed:
            state["early_timing"] = timed.result()
    return result


def _times_beside(subject: Subject) -> bool:
    """Loading a language model takes long, and on a GPU the other workers stop while it is timed."""
    return subject.is_step and subject.device == "cuda" and current_pool().size > 1


def _step_and_whole(
    subject: Subject, step: Callable[[], GateResult], whole: Callable[[], GateResult]
) -> GateResult:
    """One gate's result for a step of generation and for `generate()` as a whole."""
    if _times_beside(subject):
        first, second = side_by_side(lambda part: part(), [step, whole])
    else:
        second = first if (first := step()).status == "failed" else whole()
    if first.status == "failed":
        return first
    reason = (
        f"{second.reason}. One step alone: {first.reason}" if second.status == "passed" else second.reason
    )
    joined = {
        "figures": first.figures | second.figures,
        "notes": [*first.notes, *second.notes],
        "plain": first.plain,
    }
    return second.model_copy(update={"reason": reason, "only_as_tf32": first.only_as_tf32, **joined})


def _model_level(state: GatesState) -> GateResult:
    if "early" in state:
        return state["early"]
    submission = state["submission"]
    if submission.sizes:
        return check_range(submission, _survey(state), _seeds(state))
    if submission.candidate_file:
        return _module(3, state)
    if not submission.subject.is_step:
        return gates.check_bundle(submission, _survey(state))
    from kernelopt.verification.generation.accuracy import check_generation

    return _step_and_whole(
        submission.subject,
        lambda: gates.check_bundle(submission, _survey(state)),
        lambda: check_generation(submission),
    )


def _performance(state: GatesState) -> GateResult:
    if "early_timing" in state:
        return state["early_timing"]
    submission = state["submission"]
    if submission.candidate_file and submission.subject.device == "cpu":
        return GateResult.of(4, "skipped", "timing a ModelNew takes a GPU")
    if submission.candidate_file and (refused := refusals(read_source(submission.candidate_file), "module")):
        return GateResult.of(4, "failed", f"not run, since {refused[0]}")
    from kernelopt.verification.speed.baseline_check import Examiner, findings, standard_of
    from kernelopt.verification.speed.gate import gate_performance

    examined = {} if "standard" in state else Examiner(current_pool(), submission.subject).up_to_standard()
    standard = state.get("standard") or standard_of(examined)
    settings = state["gate_settings"]

    def step() -> GateResult:
        result, state["speed"] = gate_performance(submission, settings, standard, findings(examined))
        return result

    def whole() -> GateResult:
        from kernelopt.verification.generation.speed import gate_generation

        mode, machine = submission.best_mode or standard, state["machine"]
        result, state["generation"] = gate_generation(submission, mode, machine, settings.min_speedup)
        return result

    if not submission.subject.is_step:
        return step()
    # Without patches a step is the standard itself, and only its loop can gain.
    if not _patches(state):
        return whole()
    result = _step_and_whole(submission.subject, step, whole)
    speed = state.get("speed")
    if result.status == "failed" and not (speed and speed.speedup_low[standard] >= settings.min_speedup):
        # The step failed, so the times of `generate()` count for nothing.
        state["generation"] = None
    return result


def is_accepted(results: list[GateResult], asked: tuple[int, ...]) -> bool:
    """No gate failed, and where correctness was asked about, some gate showed it."""
    status = {result.index: result.status for result in results}
    decisive = [index for index in asked if index in (2, 3)] or list(asked)
    return "failed" not in status.values() and any(status[index] == "passed" for index in decisive)


def _node(index: int, gate: Callable[[GatesState], GateResult]) -> Any:
    def run(state: GatesState) -> dict[str, Any]:
        state = state.copy()
        earlier, asked = state.get("gate_results", []), state["submission"].gates
        failed = next((result for result in earlier if result.status == "failed"), None)
        if failed or index not in asked:
            result = GateResult.of(
                index, "skipped", f"gate {failed.index} failed" if failed else "not asked for"
            )
        else:
            result = _guarded(index, gate, state)
        results = [*earlier, result]
        update = {
            "gate_results": results,
            **{
                key: value
                for key, value in state.items()
                if key in ("survey", "early", "early_timing", "speed", "generation")
            },
        }
        if index == len(GATE_NAMES):
            accepted, generation = is_accepted(results, asked), None if failed else state.get("generation")
            update["verdict"] = Verdict(
                accepted=accepted,
                gates=results,
                seed=state["submission"].seed,
                speed=None if failed else state.get("speed"),
                generation=generation and generation.model_copy(update={"served": accepted}),
                proves_nothing=state.get("survey", {}).get("proves_nothing", []),
            )
        return update

    return run


def _build() -> Any:
    builder = StateGraph(GatesState, input_schema=GatesInput, output_schema=GatesOutput)
    previous = START
    for index, gate in enumerate((_static, _isolated, _model_level, _performance), 1):
        name = GATE_NAMES[index].lower()
        builder.add_node(name, _node(index, gate))
        builder.add_edge(previous, name)
        previous = name
    builder.add_edge(previous, END)
    return builder.compile(name="gates")


gates_graph = _build()
