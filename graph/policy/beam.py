"""Which candidates the search goes on from. Pure functions."""

import math
from collections.abc import Sequence

from kernelopt.configs.settings import SearchSettings
from kernelopt.ir.aten import GraphIndex
from kernelopt.ir.matches import match_patches
from kernelopt.records.base import digest
from kernelopt.records.patch import Patch
from kernelopt.records.roles import Capture
from kernelopt.records.search import BASELINE, Candidate

# Timings from separate workers differ by about this much.
NOISE = 0.005
# The family of the dispatch patches that keep Inductor from miscompiling a model.
SOUND_COMPILE = "sound-compile"


def candidate_id(patches: Sequence[Patch]) -> str:
    """Equal sets of patches get one id, and so are timed once."""
    return digest(sorted(patch.id for patch in patches))[:8] if patches else BASELINE


def best_of(candidates: Sequence[Candidate]) -> Candidate:
    return min(
        (candidate for candidate in candidates if not candidate.vetoed),
        key=lambda candidate: candidate.latency_ms,
    )


def beam(candidates: Sequence[Candidate], settings: SearchSettings) -> list[Candidate]:
    """The best by upper confidence bound. The first candidate is the baseline."""
    living = [candidate for candidate in candidates if not candidate.vetoed]
    gains = {candidate.id: candidates[0].latency_ms / candidate.latency_ms for candidate in living}
    if settings.sharper:
        # Raw speedups differ by a few percent, which the exploration term would swamp.
        low, high = min(gains.values()), max(gains.values())
        gains = {key: (gain - low) / (high - low) if high > low else 0.0 for key, gain in gains.items()}
    visits = math.log(max(1, sum(candidate.visits for candidate in candidates)))

    def score(candidate: Candidate) -> float:
        return gains[candidate.id] + settings.exploration * math.sqrt(visits / max(1, candidate.visits))

    kept = sorted(living, key=score, reverse=True)[: settings.beam_width]
    if settings.sharper and (best := best_of(living)) not in kept:
        kept[-1] = best
    return kept


def doubted(candidates: Sequence[Candidate], limit: int = 2) -> list[Candidate]:
    """Those that keep the GPU busy for less time than the best one, yet were timed slower.

    Their calls may have waited for cores that were compiling. One that does better as a replay is explained.
    """
    best = best_of(candidates)
    work = {
        candidate.id: candidate_id([patch for patch in candidate.patches if patch.kind != "dispatch"])
        for candidate in candidates
    }
    living = sorted(
        (one for one in candidates if not one.vetoed), key=lambda one: one.latency_ms, reverse=True
    )
    fastest = {work[one.id]: one for one in living}
    bar = min(best.latency_ms, best.busy_ms or 0.0) * (1 - NOISE)
    lighter = [
        one
        for one in living
        if one is not best
        and one.busy_ms
        and one.busy_ms < bar
        and fastest[work[one.id]].latency_ms > one.latency_ms / 2
    ]
    return sorted(lighter, key=lambda one: one.busy_ms or 0.0)[:limit]


def merged(capture: Capture, *layers: Sequence[Patch]) -> list[Patch]:
    """Later patches replace earlier ones for the same target. A graph patch with no match is dropped."""
    chosen: dict[tuple[str, ...], Patch] = {}
    for patch in (patch for layer in layers for patch in layer):
        # Dispatch patches of different families add up.
        key = (patch.kind, patch.fingerprint, patch.family if patch.kind == "dispatch" else "")
        chosen.pop(key, None)
        chosen[key] = patch
    # The last dispatch patch has the last word on an option.
    patches = sorted(chosen.values(), key=lambda patch: patch.family == SOUND_COMPILE)
    matched = {
        match.patch.id for graph in capture.graphs for match in match_patches(GraphIndex(graph), patches)
    }
    return [patch for patch in patches if patch.kind != "graph" or patch.id in matched]


def combinations(
    capture: Capture, best: Candidate, winners: Sequence[Sequence[Patch]], limit: int = 4
) -> list[list[Patch]]:
    """The best candidate with more and more of the other winners, which come best first and yield to it.

    Last comes the other way to settle overlaps: the winner with the largest regions fuses most.
    """
    found: dict[str, list[Patch]] = {}
    patches = best.patches
    for winner in winners:
        patches = merged(capture, winner, patches)
        found[candidate_id(patches)] = patches
    if len(winners) > 1:
        fused = merged(capture, best.patches, *sorted(winners, key=largest_region))
        found[candidate_id(fused)] = fused
    found.pop(best.id, None)
    return list(found.values())[-limit:]


def largest_region(patches: Sequence[Patch]) -> int:
    return max((len(patch.region.nodes) for patch in patches if patch.region), default=0)
