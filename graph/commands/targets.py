"""`kernelopt targets`: what is left above its floor, and for one target all that a coder needs."""

from collections.abc import Mapping, Sequence
from typing import Any

from kernelopt.agents.feedback import target_brief
from kernelopt.agents.llm.view import View
from kernelopt.agents.starter import starting_patch
from kernelopt.graph.commands.names import named, targets_at, view_of
from kernelopt.graph.interrupts import Caller
from kernelopt.graph.nodes.root import SERVED_EAGERLY
from kernelopt.graph.saved_run import Place, saved_run, settings_of
from kernelopt.prompts.render import clip, estimate_tokens, floor_text, microseconds, short_name
from kernelopt.records.search import Target
from kernelopt.records.tries import ListedTarget, Standing, Targets
from kernelopt.tools.worker import side_by_side

# Each takes a compile. The regions come with the highest floor first.
_TIMED_REGIONS = 16
_GRAPH_TOKENS = 4000
_NO_STARTER = "Only Inductor knows this kernel's grid. Write `launch` anew, or take its nodes as the target."


def targets(
    wanted: Mapping[str, Sequence[str]], at: str | None, flags: Mapping[str, Any], caller: Caller
) -> Targets:
    """`wanted` gives each run's folder the names of some targets. For a run without any, all are listed."""
    listed, standings, texts = [], [], []
    for folder, settings in settings_of(wanted, flags).items():
        with saved_run(settings, caller) as run:
            names = wanted[folder]
            for place, target in (pair for name in names for pair in named(run, name, at)):
                listed.append(one := _in_full(place, target))
                starter = _starter_text(one)
                texts.append(f"# {target.id} of {_title(place)}\n{one.brief}\n## Starting patch\n{starter}")
            for place in () if names else run.places(at):
                found, standing, text = _overview(place)
                listed += found
                standings.append(standing)
                texts.append(text)
    return Targets(targets=listed, best=standings, text="\n\n".join(texts))


def alone_us(view: View, target: Target) -> float | None:
    """One occurrence under the patch that serves this very target, if it was timed."""
    serving = {patch.id for patch in view.candidate.patches if patch.fingerprint == target.fingerprint}
    times = [time.time_us for one in view.attempts for time in one.variants if time.patch in serving]
    return min(filter(None, times), default=None)


def _starter_text(target: ListedTarget) -> str:
    if not target.starting_patch:
        return _NO_STARTER
    if target.kind == "graph" and estimate_tokens(target.starting_patch) > _GRAPH_TOKENS:
        return "It is the reference above, named `forward`. The JSON has it as `starting_patch`."
    return f"```python\n{target.starting_patch}```"


def _title(place: Place) -> str:
    return f"{place.run.name} at {place.name}" if place.name else place.run.name


def _timed(place: Place, targets: list[Target]) -> list[Target]:
    known = place.progress.originals_us
    regions = [one for one in targets if one.region][:_TIMED_REGIONS]
    if new := [one for one in regions if one.fingerprint not in known]:
        place.context.say(f"Timing {len(new)} of the regions of {_title(place)} alone")
        side_by_side(place.evaluator.time_original, new)
        place.save()
    return [
        one.model_copy(update={"time_us": time_us * one.occurrences})
        if one.region and (time_us := known.get(one.fingerprint))
        else one
        for one in targets
    ]


def _listed(place: Place, view: View, target: Target) -> ListedTarget:
    serving = [] if target.kind == "dispatch" else view.overlapping([target])
    patched_us = alone_us(view, target)
    now_us = target.time_us if target.block or not serving else patched_us and patched_us * target.occurrences
    return ListedTarget(
        run=place.run.name,
        at=place.name,
        id=target.id,
        kind=target.kind,
        title=target.title,
        occurrences=target.occurrences,
        time_us=now_us,
        original_us=None if serving and target.block else target.time_us,
        floor_us=target.floor_us if floor_text(target.floor_us, view.least_us(target)) else None,
        patched_by=list(dict.fromkeys(patch.family for patch in serving)),
    )


def _in_full(place: Place, target: Target) -> ListedTarget:
    (target,), view = _timed(place, [target]), view_of(place)
    details = {
        "brief": target_brief(target, view.brief, view.candidate, view.variants, view.attempts),
        "starting_patch": starting_patch(target, place.context.subject.device),
    }
    return _listed(place, view, target).model_copy(update=details)


def _overview(place: Place) -> tuple[list[ListedTarget], Standing, str]:
    view, best = view_of(place), place.progress.best
    allowed = _timed(place, [one for one in targets_at(place) if one.kind in view.brief.kinds])
    pairs = [(_listed(place, view, target), target) for target in allowed]
    pairs.sort(key=lambda pair: -_above_floor_us(*pair))
    standing = Standing(
        run=place.run.name,
        at=place.name,
        latency_ms=best.latency_ms,
        patches=view.patch_lines(best),
        graph=view.listing(),
    )
    lines = [
        f"# {_title(place)}: {microseconds(best.latency_ms * 1e3)} a call at best so far",
        *(standing.patches or ["It has no patches."]),
        "\nTargets, furthest above the floor first:" if place.progress.searchable else SERVED_EAGERLY,
        *(_line(listed, view.place(target)) for listed, target in pairs),
        "\nThe graph. A range of its nodes, such as a..b, is a target too:",
        clip(standing.graph, _GRAPH_TOKENS).replace("more characters]", "more characters, which --json has]"),
    ]
    return [listed for listed, _ in pairs], standing, "\n".join(lines)


def _above_floor_us(listed: ListedTarget, target: Target) -> float:
    return max(0.0, (listed.time_us or 0.0) - (target.floor_us or 0.0))


def _line(one: ListedTarget, where: str) -> str:
    time = microseconds(one.time_us) if one.time_us else "not timed"
    if one.original_us and not one.time_us:
        time = f"{microseconds(one.original_us)} unpatched"
    uses = f", in all for {one.occurrences} uses" if one.occurrences > 1 else ""
    patched = f"; patched by {', '.join(one.patched_by)}" if one.patched_by else ""
    return f"- {one.id}: {short_name(one.title)}; {time}{floor_text(one.floor_us)}{uses}{where}{patched}"
