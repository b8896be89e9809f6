"""A workload's headline: the times of its calls, each weighed by how often it is made. Pure functions."""

from collections.abc import Callable, Sequence

from kernelopt.records.generation import COMPILED_GENERATE, EAGER_GENERATE
from kernelopt.records.result import Latencies, RunResult
from kernelopt.tools.baselines import EAGER, STANDARDS


def per_token(result: RunResult) -> RunResult:
    """A bucket of generation's result, with the times of a token in `generate()` in place of its step's."""
    if not (measured := result.own_generation):
        return result
    theirs = {name: pace.token_ms for name, pace in measured.baselines.items()}
    own = measured.optimized.token_ms if measured.served else min(theirs.values())
    update = {
        "per_token": True,
        "latency_ms": Latencies(
            eager=theirs[EAGER_GENERATE],
            compile=theirs.get(COMPILED_GENERATE),
            compile_best=min(
                filter(None, [theirs.get(COMPILED_GENERATE), measured.best_step_ms]), default=None
            ),
            optimized=own,
        ),
        "speedup": min(theirs.values()) / own,
        "speedup_low": measured.speedup_low if measured.served else 1.0,
        "speedup_cautious": None,
        "back_to_back_ms": {},
        "peak_bytes": {},
        "speedup_over_playbook": None,
    }
    return result.model_copy(update=update)


def over_calls(whole: RunResult, results: Sequence[RunResult]) -> RunResult:
    """`whole`, with times and speedups for one run of the function.

    A run on one call stays as it is, and one on generation alone has the times of one token.
    """
    if whole.subject.call is None or all(one.subject.is_step for one in results):
        return per_token(whole)

    def total(time_of: Callable[[RunResult], float]) -> float:
        return sum(one.subject.count * time_of(one) for one in results)

    def standard_ms(one: RunResult) -> float:
        return one.baselines_ms[one.measured_against]

    def dropped_ms(one: RunResult) -> float | None:
        """A bucket that did not pass the gates runs eagerly."""
        return one.latency_ms.eager if one.subject.is_step and not one.serves_generation else None

    def mode_ms(mode: str) -> float:
        # A call in which the search found nothing faster was not timed in every mode.
        return total(lambda one: one.baselines_ms.get(mode, standard_ms(one)))

    timed = [mode for one in results for mode in one.baselines_ms if mode not in whole.failed_modes]
    times = {mode: mode_ms(mode) for mode in dict.fromkeys(timed)}
    standard = max((one.measured_against for one in results), key=STANDARDS.index)
    times[standard] = before = mode_ms(standard)
    after = total(lambda one: dropped_ms(one) or one.latency_ms.optimized or standard_ms(one))
    cautious = any(one.speedup_cautious for one in results)
    best = min((mode for mode in times if mode != EAGER), key=times.__getitem__, default=None)
    fastest = min(times, key=times.__getitem__)
    counts = ", ".join(f"{one.subject.count} of {one.subject.entry}" for one in results)
    summed = f"The times are sums over the calls that were searched: {counts}."
    if any(one.subject.is_step for one in results):
        summed += " A call of generate is one step there, at its bucket's whole context and without the loop."
    notes = [summed, *whole.subject.stepless] + [
        f"{count} of the calls of {entry} were not searched, because their sizes or values keep changing. "
        "They run eagerly, and are not in the times."
        for entry, count in whole.subject.left.items()
    ]
    update = {
        "latency_ms": Latencies(
            eager=times[EAGER],
            compile=None if standard == EAGER else before,
            compile_best=times[best] if best else None,
            optimized=after,
        ),
        "back_to_back_ms": {
            label: sum(one.subject.count * one.back_to_back_ms[label] for one in results)
            for label in whole.back_to_back_ms
            if all(label in one.back_to_back_ms for one in results)
        },
        "baselines_ms": times,
        "measured_against": standard,
        "best_mode": best,
        "recommended": None if whole.status == "optimized" and after < times[fastest] else fastest,
        "speedup": before / after,
        "speedup_low": before / total(lambda one: dropped_ms(one) or standard_ms(one) / one.speedup_low),
        "speedup_cautious": before
        / total(lambda one: dropped_ms(one) or standard_ms(one) / (one.speedup_cautious or one.speedup))
        if cautious
        else None,
        "notes": [*notes, *whole.notes],
    }
    # These hold for one call alone.
    own: dict[str, object] = {"gain_by_kind": {}, "speedup_over_playbook": None, "peak_bytes": {}}
    return whole.model_copy(update=update | own if len(results) > 1 else update)
