"""The nodes that open a run and look at the model: start, capture and survey."""

import importlib.util
from functools import partial
from typing import Any

from langgraph.runtime import Runtime

from kernelopt.agents.playbook.roles import worthwhile
from kernelopt.agents.targets import dispatch_targets, graph_targets, kernel_targets, region_target
from kernelopt.configs.files import load_env
from kernelopt.configs.layers import resolve
from kernelopt.configs.settings import Settings
from kernelopt.errors import KernelOptError
from kernelopt.graph.context import Context
from kernelopt.graph.nodes.joint import after_joint, is_joint, joint_attempt
from kernelopt.graph.nodes.modes import modes_at
from kernelopt.graph.nodes.offers import try_offers
from kernelopt.graph.nodes.root import root_of
from kernelopt.graph.nodes.steps import brief, context_of, require_card
from kernelopt.graph.policy.beam import best_of
from kernelopt.graph.policy.shapes import search_order, searched, winners_of
from kernelopt.graph.state import CARRIES, Finished, Request, Stage, State, Update
from kernelopt.graph.store.folder import claim, write_run_file
from kernelopt.ir.aten import GraphIndex
from kernelopt.records.blocks import Profile
from kernelopt.records.generation import COMPILED_GENERATE
from kernelopt.records.patch import PLAYBOOK, Patch
from kernelopt.records.roles import Capture
from kernelopt.records.search import Candidate, Target
from kernelopt.records.sizes import place_text
from kernelopt.records.sources import kernel_names
from kernelopt.tools.baselines import DEFAULT, EAGER, FREEZING
from kernelopt.tools.capture import first_look, step_footprint
from kernelopt.tools.ncu.profiles import MOST_KERNELS, profile_blocks
from kernelopt.tools.worker import JobFailed, side_by_side
from kernelopt.tools.workload import prefetch, short_name, subjects_of
from kernelopt.verification.speed.baseline_check import faults, findings, latencies, standard_of

_TIMED_REGIONS = 16


def begin_run(context: Context, settings: Settings) -> Context:
    """Checks all input that can be checked in seconds, and claims the run's folder."""
    subjects = subjects_of(settings)
    with claim(settings, short_name(subjects[0])) as folder:
        prefetch(subjects[0])
        context.open(settings, subjects, folder)
        try:
            write_run_file(folder, context.run_id, settings, context.subject.device)
        except OSError:
            context.close()
            raise
    return context


def start(state: Request, runtime: Runtime[Context]) -> Update:
    """`kernelopt run` has opened the run already. A server's thread opens its own."""
    with context_of(runtime) as context:
        if not context.is_open:
            load_env()
            begin_run(context, resolve({**state.get("options", {}), "model": state.get("model")}))
    return {
        "run_id": context.run_id,
        "folder": str(context.folder),
        "settings": context.settings,
        "seconds": 0.0,
        "finished": [],
        "waiting": [],
        "shape": search_order(context.subjects)[0],
        "round": 0,
    }


def capture(state: State, context: Context) -> Update:
    """The model's graphs, and as the first candidate a compile of them that is right."""
    subject, pool = context.subject, context.pool
    if state["finished"]:
        require_card(state, context)
    context.say(f"Capturing {short_name(subject)} on {subject.device} {place_text(subject)}".rstrip())
    pool.subject_bytes = pool.weight_bytes = 0
    # The quick modes compile beside the search. A hand-off ends the process, and would lose them, and
    # max-autotune would take every core from the search for minutes.
    beside = subject.device == "cuda" and context.settings.llm.model != "handoff"
    try:
        if beside and subject.is_step:
            _start_baselines(context)
        captured, signature = pool.call(first_look, subject, trusted=True)
        context.fit(captured)
        context.card_checked = True
        together = partial(joint_attempt, context, captured, state["round"] + 1)
        joint = context.begun("joint", together).result if beside and is_joint(context) else together
        modes = modes_at(subject, False, captured.has_weights) if beside else []
        for mode in modes:
            if mode.endswith(FREEZING):
                context.baseline(mode)
        standard_work = context.begun(DEFAULT, context.examiner().up_to_standard)
        first = searched(state["finished"], subject, signature.call)
        # At a later shape, the round leaves out the rules that lost at the first.
        if beside and "graph" in context.settings.patches and not (first or is_joint(context)):
            context.begun("offers", partial(try_offers, context, captured, state["round"] + 1))
        examined = standard_work.result()
        root = root_of(context, captured, signature, examined)
        for mode in modes if root.searchable else []:
            if mode != DEFAULT:
                context.baseline(mode)
    except JobFailed as failure:
        raise KernelOptError(
            f"torch.compile itself fails on this model ({failure.cause}): {failure.message}"
        ) from failure
    standard, start_ms = standard_of(examined), root.candidate.latency_ms
    for line in [*findings(examined), *root.notes]:
        context.say(line)
    compiled = f" and torch.compile {start_ms:.3f} ms" if standard != EAGER else ""
    context.say(f"Eager takes {captured.eager_ms:.3f} ms{compiled}")
    # The default's time is taken as the candidates' are, unless theirs leaves out a step's guards.
    times = (
        {EAGER: captured.eager_ms}
        | latencies(examined)
        | ({DEFAULT: start_ms} if standard == DEFAULT and not subject.is_step else {})
    )
    update = {
        "capture": captured,
        "signature": signature,
        "standard": standard,
        "root_gates": root.gates,
        "baselines_ms": times,
        "failed_modes": faults(examined),
        "notes": [*findings(examined), *root.notes, *_limits(context, captured)],
        "candidates": [root.candidate],
        "best_ms": start_ms,
        "stages": _stages(context, first) if root.searchable else [],
        **{key: [] for key in ("attempts", "plans", "banned", "verdicts", "judged", "finalists")},
        **dict.fromkeys(("llm_rounds", "stale_rounds", "replans", "forgiven"), 0),
        **dict.fromkeys(("playbook_best", "stopped")),
    }
    return after_joint(joint(), update, context) if is_joint(context) else update


def _start_baselines(context: Context) -> None:
    """Each compile of a language model takes a minute, so none waits for the trace or for another."""
    from kernelopt.verification.generation.paces import compile_generate

    pool, subject = context.pool, context.subject
    pool.subject_bytes, pool.weight_bytes = pool.call(step_footprint, subject, trusted=True)
    context.begun(DEFAULT, context.examiner().up_to_standard)
    for mode in modes_at(subject, False):
        if mode != DEFAULT:
            context.baseline(mode)
    context.begun(COMPILED_GENERATE, partial(pool.call, compile_generate, subject, trusted=True))


def survey(state: State, context: Context) -> Update:
    """Starts a round: the best candidate's targets, and Nsight Compute on the kernels that matter."""
    require_card(state, context)
    captured, best, kinds = state["capture"], best_of(state["candidates"]), brief(state, context).kinds
    stage = state["stages"][0]
    who = {"llm": "LLM agents", **dict.fromkeys(CARRIES, "winners of another shape")}.get(
        stage, f"playbook ({stage})"
    )
    context.say(f"Round {state['round'] + 1}, {who}, from {best.latency_ms:.3f} ms")
    kernels = kernel_targets(best)
    profiled = (
        worthwhile(kernels, best.latency_ms)
        if stage in ("kernel", "llm") and context.settings.use.ncu
        else []
    )
    profile = Profile(kernels=best.metrics)
    if profiled:
        context.say(f"Profiling {len(profiled)} kernels with Nsight Compute")
        blocks = [target.block for target in profiled if target.block]
        profile = profile_blocks(
            context.subject, best.patches, blocks, captured.machine, sharper=context.settings.search.sharper
        )
    own = [patch for patch in best.patches if patch.region and patch.author != PLAYBOOK and stage == "llm"]
    if names := _longest_kernels(best, own if context.settings.use.ncu else []):
        context.say(f"Profiling {len(names)} of the agents' own kernels with Nsight Compute")
        options: dict[str, Any] = {"sharper": context.settings.search.sharper, "names": names}
        try:
            more = profile_blocks(
                context.subject, best.patches, [], captured.machine, whole_model=True, **options
            )
        except JobFailed as failure:
            more = Profile(note=f"The agents' own kernels could not be profiled ({failure.cause}).")
        earlier = [kernel for kernel in profile.kernels if kernel.name not in names]
        found = [kernel for kernel in more.kernels if kernel.name in names]
        profile = Profile(kernels=[*earlier, *found], note=more.note or profile.note)
    targets = [
        *(kernels if "kernel" in kinds else ()),
        *(dispatch_targets(captured, best) if "dispatch" in kinds else ()),
    ]
    if stage == "llm" and "graph" in kinds:
        known = {
            target.id: target for target in state.get("targets", []) if target.region and state["llm_rounds"]
        }
        indexes = [GraphIndex(graph) for graph in captured.graphs]
        served = [region_target(patch.region, indexes, captured) for patch in own if patch.region]
        regions = {
            one.id: one for one in [*served[:_TIMED_REGIONS], *graph_targets(captured)[:_TIMED_REGIONS]]
        }
        targets += side_by_side(lambda one: known.get(one.id) or _timed(context, one), regions.values())
    return {
        "round": state["round"] + 1,
        "targets": targets,
        "profile": profile,
        "candidates": [
            _with_profile(best, profile) if candidate is best and (profiled or names) else candidate
            for candidate in state["candidates"]
        ],
        "notes": list(dict.fromkeys([*state["notes"], *filter(None, [profile.note])])),
    }


def _longest_kernels(candidate: Candidate, patches: list[Patch]) -> list[str]:
    names = {name for patch in patches for name in kernel_names(patch.source)}
    ranked = sorted(candidate.metrics, key=lambda kernel: -kernel.duration_us)
    return [kernel.name for kernel in ranked if kernel.name in names][:MOST_KERNELS]


def _timed(context: Context, target: Target) -> Target:
    alone_us = context.evaluator.time_original(target)
    return target.model_copy(update={"time_us": alone_us and alone_us * target.occurrences})


def _with_profile(candidate: Candidate, profile: Profile) -> Candidate:
    """The candidate with Nsight Compute's figures in place of plain times, and its longest kernel's tier."""
    profiled = {kernel.name: kernel for kernel in profile.kernels if kernel.source == "ncu"}
    metrics = [
        profiled[kernel.name].model_copy(
            update={
                "duration_us": kernel.duration_us,
                "launches": kernel.launches,
                "floor_us": (profiled[kernel.name].floor_us or 0.0) * kernel.launches or None,
            }
        )
        if kernel.name in profiled
        else kernel
        for kernel in candidate.metrics
    ]
    return candidate.model_copy(
        update={"metrics": metrics, "tier": next((kernel.tier for kernel in metrics if kernel.tier), None)}
    )


def _stages(context: Context, first: Finished | None) -> list[Stage]:
    settings = context.settings
    wanted: dict[Stage, bool] = {
        "graph": bool({"graph", "dispatch"} & set(settings.patches)),
        "kernel": "kernel" in settings.patches and context.subject.device == "cuda",
    }
    stages = [stage for stage in wanted if wanted[stage]]
    # Without the playbook, its rounds still offer the library's rules.
    if stages and not (settings.use.playbook or context.recalls()):
        stages = []
    if first:
        kinds = {patch.kind for patch in winners_of(first)}
        carried = zip(CARRIES, (kinds & {"graph"}, kinds - {"graph"}), strict=True)
        return [*stages, *(stage for stage, found in carried if found)]
    return [*stages, "llm"] if context.llm else stages


def _limits(context: Context, captured: Capture) -> list[str]:
    """What this run can't do or leaves out."""
    settings, on_gpu = context.settings, context.subject.device == "cuda"
    limits = {
        "This ran on the CPU: its timings are real, but no Triton kernel was timed, "
        "and there was no Nsight Compute and no CUDA graph.": not on_gpu,
        "Triton is not installed, so no Triton code could be checked.": not importlib.util.find_spec(
            "triton"
        ),
        "Nsight Compute was left out.": on_gpu and not settings.use.ncu,
        "The max-autotune baselines were left out.": not settings.max_autotune,
        "Dynamo captured no graph that could be rewritten.": not captured.graphs,
        "With neither the playbook nor an LLM, nothing proposes new patches.": not (
            settings.use.playbook or context.llm or context.recalls()
        ),
        context.pool.note or "": bool(context.pool.note and context.llm),
    }
    return [text for text, holds in limits.items() if holds]
