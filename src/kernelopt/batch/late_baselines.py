"""Baselines that a score lacks: all of them after a failed run, or max-autotune after a quick one."""

import sys
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from kernelopt.batch.folder import Score
from kernelopt.batch.scores import speedups, with_further_figures
from kernelopt.configs.settings import Settings
from kernelopt.records.gates import Speed, Submission
from kernelopt.records.subject import Subject
from kernelopt.tools.baselines import DEFAULT, EAGER, modes_for, remedy_in, time_eager
from kernelopt.tools.capture import card_here, footprint
from kernelopt.tools.worker import JobFailed, Pool, side_by_side, using
from kernelopt.tools.worker.ledger import is_large
from kernelopt.tools.workload import readable, subject_of
from kernelopt.verification.speed.baseline_check import Examiner
from kernelopt.verification.speed.contenders import CLOSE, with_contenders
from kernelopt.verification.speed.gate import paired_with
from kernelopt.verification.speed.rule import OPTIMIZED


def _timed_alone(pool: Pool, subject: Subject, modes: list[str]) -> dict[str, float | str]:
    """Each mode's time, or the cause of its failure."""
    examiner = Examiner(pool, subject)

    def one(mode: str) -> float | str:
        try:
            if mode == EAGER:
                return pool.call(time_eager, subject, trusted=True)
            examined = examiner.examine(mode)
            return examined.fault or examined.latency_ms or 0.0
        except JobFailed as failure:
            return failure.cause

    # Side by side, a large model's modes would queue for the card, only to time the same templates twice.
    times = map(one, modes) if is_large(2 * pool.subject_bytes) else side_by_side(one, modes)
    return dict(zip(modes, times, strict=True))


def _say(line: str) -> None:
    print(line, file=sys.stderr)


def _log(title: str, outcomes: Mapping[str, float | str]) -> None:
    """A score keeps only the best mode, so the problem's log gets the others."""
    shown = (f"{mode} {ms if isinstance(ms, str) else round(ms, 4)}" for mode, ms in outcomes.items())
    _say(f"{title}: {', '.join(shown)}")


def with_baselines(score: Score, settings: Settings) -> Score:
    result, subject = score.result, subject_of(settings)
    bundle = Path(settings.out or ".", "bundle")
    workers = (
        settings.workers if subject.device == "cuda" else settings.workers.model_copy(update={"count": 1})
    )
    with Pool(workers, readable=[bundle, *readable(subject)]) as pool, using(pool):
        weights, card = True, None
        with suppress(JobFailed):
            # A run that failed early names no card.
            if subject.device == "cuda" and result.device not in (None, "cuda"):
                card = pool.call(card_here, subject.device, trusted=True)
            pool.subject_bytes, weights = pool.call(footprint, subject, trusted=True)
        # Where the default is wrong, the other modes get the options that mend it.
        remedy = remedy_in(result.measured_against)
        every = (
            EAGER,
            *(mode + remedy for mode in modes_for(subject.device, settings.max_autotune, weights)),
        )
        lacking = [mode for mode in every if mode not in (*score.modes, *score.faulty_modes)]
        if card and card != result.device:
            cause = f"it ran on {result.device}, and this is {card}"
            return score.model_copy(
                update={"failed_modes": score.faulty_modes | dict.fromkeys(lacking, cause)}
            )
        outcomes = _timed_alone(pool, subject, lacking)
        _log("Timed alone, in ms", outcomes)
        times = {mode: ms for mode, ms in outcomes.items() if not isinstance(ms, str)}
        failed = score.faulty_modes | {
            mode: cause for mode, cause in outcomes.items() if isinstance(cause, str)
        }
        known = result.latency_ms
        default_ms = known.compile or times.get(DEFAULT)
        if default_ms is None:
            return score.model_copy(update={"failed_modes": failed})
        best = {result.best_mode or DEFAULT: known.compile_best or default_ms}
        unpaired = {result.best_mode} if score.unpaired else set()
        new = {mode: ms for mode, ms in times.items() if mode != EAGER}
        if new and result.status == "optimized" and known.optimized:
            fastest = min(new, key=new.__getitem__)
            paired = with_contenders(
                Speed(
                    latency_ms={OPTIMIZED: known.optimized} | best,
                    back_to_back_ms=result.back_to_back_ms,
                    peak_bytes=result.peak_bytes,
                ),
                best | new,
                lambda mode: paired_with(Submission(subject=subject, bundle=str(bundle)), mode, _say),
                close=[fastest] if new[fastest] < CLOSE * min(best.values()) else [],
            )
            unpaired |= new.keys() - paired.latency_ms.keys()
            new = {mode: paired.latency_ms.get(mode, ms) for mode, ms in new.items()}
            result = with_further_figures(result, paired.back_to_back_ms, paired.peak_bytes)
        best |= new
    _log("Compared, in ms", best)
    best_mode = min(best, key=best.__getitem__)
    latency = known.model_copy(
        update={
            "eager": known.eager or times.get(EAGER),
            "compile": default_ms,
            "compile_best": best[best_mode],
            "optimized": known.optimized or default_ms,
        }
    )
    changes = {"latency_ms": latency, "best_mode": best_mode, "over": speedups(result.speedup, latency)}
    return score.model_copy(
        update={
            "result": result.model_copy(update=changes),
            "modes": [*score.modes, *times],
            "failed_modes": failed,
            "unpaired": best_mode in unpaired,
        }
    )
