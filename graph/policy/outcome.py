"""From the state at the end of a search to its result. Pure functions."""

from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from typing import TypeVar

from kernelopt.graph.nodes.finalists import PLAYBOOK_RIVAL, kinds_in
from kernelopt.graph.nodes.modes import standard_in
from kernelopt.graph.policy.beam import candidate_id
from kernelopt.graph.state import State
from kernelopt.records.gates import GATE_NAMES, GateResult, Speed
from kernelopt.records.patch import Patch
from kernelopt.records.result import (
    RECOMPILES,
    WRONG,
    Latencies,
    ReleasedPatch,
    RunResult,
    ShapeResult,
    TreeNode,
)
from kernelopt.records.search import Attempt, Candidate
from kernelopt.records.sizes import place_text
from kernelopt.records.subject import Subject
from kernelopt.tools.baselines import DEFAULT, EAGER, standard_among, title
from kernelopt.verification.speed.rule import OPTIMIZED

T = TypeVar("T")
# What tells the subjects of a run apart.
PLACE = {"entry", "call", "sizes"}
_DISTURBED, _SLOWED, _OUTRUN = 1.25, 1.15, 1.02


def released(state: State) -> list[Patch]:
    return state["finalists"][0] if state["verdicts"] and state["verdicts"][-1].accepted else []


def served(state: State) -> list[Patch]:
    """What was released, or else the patches that make the compile right, where it needs any."""
    recompiles = standard_in(state) == EAGER and RECOMPILES in state["failed_modes"].values()
    return released(state) or ([] if recompiles else state["candidates"][0].patches)


def result_of(state: State, subject: Subject, with_llm: bool) -> RunResult:
    patches, machine, candidates = released(state), state["capture"].machine, state["candidates"]
    verdict = state["verdicts"][-1] if state["verdicts"] else None
    speed = verdict.speed if verdict else None
    # Gate 4's paired timings replace the search's own wherever it took them.
    times = {
        mode: (speed.latency_ms if speed else {}).get(mode, ms) for mode, ms in state["baselines_ms"].items()
    }
    best_mode = min((mode for mode in times if mode != EAGER), key=times.__getitem__, default=None)
    standard = standard_in(state)
    fastest = min(times, key=times.__getitem__)
    gained = speed if patches else None
    optimized_ms = gained.latency_ms[OPTIMIZED] if gained else times[standard]
    winner = next((one for one in candidates if one.id == candidate_id(served(state))), None)
    originals = {block.fingerprint: block.code for candidate in candidates for block in candidate.blocks}
    judged = [*(one.gates for one in state["attempts"]), *(one.gates for one in state["verdicts"])]
    failed = [gate for gates in judged for gate in gates if gate.status == "failed"]
    winner_ms = winner.latency_ms if winner else optimized_ms
    # The search times a step without its guards, and gate 4 times its best mode beside `generate()`.
    paired = None if subject.is_step else gained
    cautious = slowed_baseline(state["baselines_ms"][standard], winner_ms, paired) if paired else None
    gains = gain_by_kind(paired, patches) if paired else {}
    unpaired = paired is not None and best_mode is not None and best_mode not in paired.latency_ms
    notes = [
        *state["notes"],
        *_rejections(state),
        *disturbance(winner, paired),
        *_overstatement(cautious, standard),
    ]
    notes += _faster_part(gained, patches) if gained else []
    if paired and not gains:
        notes.append("The gain is not split by patch kind, because a part of the bundle could not be timed.")
    if unpaired:
        notes.append(f"The best mode, {best_mode}, could be timed only alone, not beside the bundle.")
    generation = verdict.generation if verdict else None
    wins = generation.served and generation.is_fastest if generation else bool(patches)
    if generation and generation.served and not patches:
        notes.append("No patch made the step faster, so the bundle serves it as torch.compile compiles it.")
    if subject.is_step and not (generation and generation.served):
        notes.append("This bucket did not pass the gates, so its requests run eagerly.")
    return RunResult(
        status="optimized" if wins else "unchanged",
        generation=[generation] if generation else [],
        device=machine.name,
        versions=machine.versions,
        latency_ms=Latencies(
            eager=times[EAGER],
            compile=None if standard == EAGER else times[standard],
            compile_best=times[best_mode] if best_mode else None,
            optimized=optimized_ms,
        ),
        back_to_back_ms=_without_rivals(gained.back_to_back_ms, times) if gained else {},
        peak_bytes=_without_rivals(gained.peak_bytes, times) if gained else {},
        measured_against=standard,
        speedup=gained.speedup[standard] if gained else 1.0,
        speedup_low=gained.speedup_low[standard] if gained else 1.0,
        speedup_cautious=cautious,
        gate_seed=verdict.seed if verdict else None,
        gates=verdict.gates
        if verdict
        else [
            GateResult.of(index, "skipped", f"No candidate was faster than {title(standard)}.")
            for index in GATE_NAMES
        ],
        patches=[_released(patch, originals) for patch in patches],
        subject=subject,
        machine=machine,
        baselines_ms=times,
        failed_modes=state.get("failed_modes", {}),
        best_mode=best_mode,
        unpaired=unpaired,
        recommended=None if (wins if generation else gained and optimized_ms < times[fastest]) else fastest,
        gain_by_kind=gains,
        speedup_over_playbook=_over_playbook(state, gained, patches) if with_llm and gained else None,
        proves_nothing=list(
            dict.fromkeys(reason for one in state["verdicts"] for reason in one.proves_nothing)
        ),
        notes=notes,
        failures_per_gate=dict(Counter(gate.index for gate in failed)),
        blocks=candidates[0].blocks,
        blocks_after=[block.model_copy(update={"code": ""}) for block in winner.blocks] if winner else [],
        kernels_before=candidates[0].metrics,
        kernels_after=winner.metrics if winner else [],
        tree=[TreeNode(**one.model_dump(include=set(TreeNode.model_fields))) for one in candidates],
        attempts=[_without_code(attempt) for attempt in state["attempts"]],
    )


def _without_rivals(figures: Mapping[str, T], modes: Collection[str]) -> dict[str, T]:
    return {label: figure for label, figure in figures.items() if label in (*modes, OPTIMIZED)}


def over_shapes(first: RunResult, results: Sequence[RunResult]) -> RunResult:
    """`first`, with what the run released, tried and noted at each of its shapes."""
    if len(results) == 1:
        return first
    common = [note for note in first.notes if all(note in one.notes for one in results)]
    notes = [
        f"At {place_text(one.subject)}: {note}" for one in results for note in one.notes if note not in common
    ]
    update = {
        "patches": list({patch.id: patch for one in results for patch in one.patches}.values()),
        "notes": [*common, *notes],
        "missing_modes": list(dict.fromkeys(mode for one in results for mode in one.missing_modes)),
        "generation": [each for one in results for each in one.generation],
        "proves_nothing": list(dict.fromkeys(reason for one in results for reason in one.proves_nothing)),
        "failures_per_gate": dict(sum((Counter(one.failures_per_gate) for one in results), Counter())),
        "attempts": [
            attempt.model_copy(update=one.subject.model_dump(include=PLACE))
            for one in results
            for attempt in one.attempts
        ],
    }
    whole = first.model_copy(update=update)
    for one in results:
        whole = without_modes(whole, one.failed_modes)
    return whole


def without_modes(result: RunResult, failed: Mapping[str, str]) -> RunResult:
    """A mode that is no baseline at one size is not recommended for the model at any."""
    # That a mode is wrong says more than that it also timed out.
    failed = {**failed, **result.failed_modes, **{mode: WRONG for mode in failed if failed[mode] == WRONG}}
    left = {mode: ms for mode, ms in result.baselines_ms.items() if mode not in failed}
    if DEFAULT in failed and DEFAULT in result.baselines_ms:
        # Where the default failed, the others may not have been tried.
        left = {EAGER: left[EAGER]}
    fastest = min(left, key=left.__getitem__)
    faster = result.subject.is_step or (result.latency_ms.optimized or 0.0) < left[fastest]
    beaten = result.status == "optimized" and faster
    return result.model_copy(update={"failed_modes": failed, "recommended": None if beaten else fastest})


def failed_shapes(shapes: Sequence[ShapeResult]) -> list[str]:
    return [
        f"At {shape.label}, gate {gate.index} failed, so nothing faster is served there: {gate.reason[:300]}"
        for shape in shapes
        if (gate := shape.failure)
    ]


def gain_by_kind(speed: Speed, patches: Sequence[Patch]) -> dict[str, float]:
    """What each kind adds to those before it, or nothing if a rival could not be timed.

    A kind's rival holds that kind and the earlier ones, so the last kind's is the result itself.
    """
    kinds = kinds_in(patches)
    if any(kind not in speed.speedup for kind in kinds[:-1]):
        return {}
    gains, earlier = {}, 1.0
    for kind in kinds:
        reached = speed.speedup[standard_among(speed.speedup)] / speed.speedup.get(kind, 1.0)
        gains[str(kind)], earlier = reached / earlier, reached
    return gains


def _faster_part(speed: Speed, patches: Sequence[Patch]) -> list[str]:
    """The search chose by times taken alone. The part has not been through the gates, so it is only named."""
    kinds = kinds_in(patches)
    gains = {",".join(kinds[: at + 1]): 1 / speed.speedup.get(kind, 1.0) for at, kind in enumerate(kinds)}
    part = max(gains, key=gains.__getitem__)
    note = (
        f"Gate 4 timed this bundle {gains[part]:.2f}× faster with only its {part.replace(',', ' and ')} "
        f"patches, as happens when a call waits for the host. `--patches {part}` searches for those alone."
    )
    return [note] if gains[part] > _OUTRUN else []


def disturbance(searched: Candidate | None, speed: Speed | None) -> list[str]:
    """Noise only adds time, so a gate 4 far slower than the search deserves a word."""
    if not (searched and speed) or speed.latency_ms[OPTIMIZED] < _DISTURBED * searched.latency_ms:
        return []
    return [
        f"The search timed this result at {searched.latency_ms:.3f} ms. Gate 4 timed it far slower, as "
        "happens when other work shares the device. Its figures may understate the speedup."
    ]


def slowed_baseline(default_ms: float, winner_ms: float, speed: Speed) -> float | None:
    """The speedup by the search's time for the default, where gate 4's is far above that."""
    gated_ms = speed.latency_ms[OPTIMIZED]
    cautious = default_ms / min(winner_ms, gated_ms)
    return (
        cautious
        if speed.latency_ms[standard_among(speed.latency_ms)] / gated_ms > _SLOWED * cautious
        else None
    )


def _overstatement(cautious: float | None, standard: str) -> list[str]:
    note = (
        "Gate 4 timed {} far slower than the search did, as happens to a call of many "
        "launches when the cores are busy. Over the search's time the speedup is {:.2f}×."
    )
    return [note.format(title(standard), cautious)] if cautious else []


def coarser_than_the_original(shapes: Sequence[ShapeResult]) -> list[str]:
    """One note at most. cuDNN is free to leave TF32 unused, and a user may have come to rely on that."""
    gates = [gate for shape in shapes if shape.status == "optimized" for gate in shape.gates]
    return [
        f"This result is as accurate as the TF32 that your flags allow. The original was more accurate than "
        f"that, with an error of {gate.figures['tf32_reference_error']:.2g} against "
        f"{gate.figures['tf32_error']:.2g}. "
        "To keep float32's accuracy, optimize with cudnn_tf32 and matmul_tf32 set to false."
        for gate in gates
        if gate.index == 3 and gate.only_as_tf32
    ][:1]


def _over_playbook(state: State, speed: Speed, patches: Sequence[Patch]) -> float | None:
    if state["playbook_best"] is None:
        return None
    if state["playbook_best"] == candidate_id(patches):
        return 1.0
    gained_nothing = state["playbook_best"] == state["candidates"][0].id
    return speed.speedup.get(standard_in(state) if gained_nothing else PLAYBOOK_RIVAL)


def _rejections(state: State) -> list[str]:
    return [
        f"A finalist failed gate {gate.index}: {gate.reason[:300]}"
        for verdict in state["verdicts"][:-1]
        for gate in verdict.gates
        if gate.status == "failed"
    ]


def _released(patch: Patch, originals: Mapping[str, str]) -> ReleasedPatch:
    original = patch.region.source() if patch.region else originals.get(patch.fingerprint, "")
    return ReleasedPatch(
        id=patch.id, original=original, **patch.model_dump(include=set(ReleasedPatch.model_fields))
    )


def _without_code(attempt: Attempt) -> Attempt:
    """Regions and blocks make up most of an attempt's size, and the result has them elsewhere."""
    targets = [target.model_copy(update={"block": None, "region": None}) for target in attempt.plan.targets]
    patches = [patch.model_copy(update={"region": None}) for patch in attempt.patches]
    return attempt.model_copy(
        update={"plan": attempt.plan.model_copy(update={"targets": targets}), "patches": patches}
    )
