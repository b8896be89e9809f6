from unittest import mock

import pytest

from kernelopt.batch import late_baselines
from kernelopt.batch.folder import Plan, Score
from kernelopt.batch.problems import find_problems
from kernelopt.batch.scores import speedups, summarize, unscored
from kernelopt.configs.settings import Settings
from kernelopt.records.gates import Speed
from kernelopt.records.result import WRONG, Latencies
from kernelopt.records.subject import Subject
from kernelopt.tools.worker import JobFailed
from kernelopt.verification.speed.baseline_check import Examined
from kernelopt.verification.speed.baseline_run import BaselineRun


@pytest.fixture
def problem(write_models):
    return find_problems(write_models("1_relu.py"))[0]


def settings_for(problem, **more):
    return Settings(model=problem.path, device="cpu", workers={"sandbox": "off"}, **more)


def quick_win(problem, **more):
    times = Latencies(eager=10, compile=8, compile_best=6, optimized=2)
    figures = {"speedup": 4, "gain_by_kind": {"graph": 4}, "latency_ms": times}
    won = unscored(problem, "optimized").model_copy(update=figures | more)
    return Score(result=won, modes=["eager", "default", "default+freezing"])


def pair(ratio, mode="max-autotune"):
    return Speed(
        latency_ms={"optimized": 1, mode: ratio},
        speedup={mode: ratio},
        back_to_back_ms={"optimized": 2, mode: 3},
        peak_bytes={"optimized": 31, mode: 40},
    )


def test_a_failed_problem_is_scored_at_the_default_time_against_each_baseline(problem):
    failed = Score(result=unscored(problem, "failed", "crashed"))
    result = late_baselines.with_baselines(failed, settings_for(problem, max_autotune=False)).result
    times = result.latency_ms
    assert (result.status, result.speedup, times.optimized) == ("failed", 1, times.compile)
    assert result.over.eager == pytest.approx(times.eager / times.compile)
    assert result.over.compile_best == pytest.approx(times.compile_best / times.compile)


@pytest.mark.parametrize("weights", [True, False])
def test_a_later_mode_that_comes_close_is_timed_beside_the_bundle(problem, monkeypatch, weights):
    alone = {"max-autotune": 6.2} | ({"max-autotune+freezing": 20} if weights else {})
    if weights:
        monkeypatch.setattr(late_baselines.Pool, "call", lambda *_, **__: (0, True))
    monkeypatch.setattr(
        late_baselines, "_timed_alone", lambda pool, subject, modes: {mode: alone[mode] for mode in modes}
    )

    monkeypatch.setattr(late_baselines, "paired_with", lambda _, mode, say: pair({"max-autotune": 2.5}[mode]))
    score = quick_win(problem, back_to_back_ms={"optimized": 1, "default": 3}, peak_bytes={"optimized": 30})
    later = late_baselines.with_baselines(score, settings_for(problem))
    assert (later.result.best_mode, later.result.over.compile_best, later.result.speedup) == (
        "max-autotune",
        2.5,
        4,
    )
    assert later.modes == [*score.modes, *alone]
    bursts = later.result.over_back_to_back
    assert (bursts.compile, bursts.compile_best, later.result.memory_ratio) == (3, 1.5, 0.75)


@pytest.mark.parametrize(("first", "asked", "over_best"), [(2.8, 2, 2.05), (2.0, 1, 2.0)])
def test_a_mode_that_is_slower_in_pairs_hides_no_other(problem, monkeypatch, first, asked, over_best):
    alone = {"max-autotune": 4.0, "max-autotune+freezing": 4.1}
    paired = mock.Mock(side_effect=[pair(first), pair(2.05, "max-autotune+freezing")])
    monkeypatch.setattr(late_baselines.Pool, "call", lambda *_, **__: (0, True))
    monkeypatch.setattr(late_baselines, "_timed_alone", lambda *_: alone)
    monkeypatch.setattr(late_baselines, "paired_with", paired)
    later = late_baselines.with_baselines(quick_win(problem), settings_for(problem))
    assert later.result.over.compile_best == pytest.approx(over_best)
    assert [call.args[1] for call in paired.call_args_list] == list(alone)[:asked]


def notes_of(problem, score):
    plan = Plan(settings=Settings(max_autotune=False), problems=[problem], memory="")
    return " ".join(summarize(plan, {problem.slug: score}).notes)


def test_a_mode_that_fails_is_named_and_tried_again(problem, monkeypatch):
    outcomes = [{"max-autotune": 20.0, "max-autotune+freezing": "timeout"}, {"max-autotune+freezing": 30.0}]
    alone = mock.Mock(side_effect=outcomes)
    monkeypatch.setattr(late_baselines.Pool, "call", lambda *_, **__: (0, True))
    monkeypatch.setattr(late_baselines, "_timed_alone", alone)
    first = late_baselines.with_baselines(quick_win(problem), settings_for(problem))
    assert first.lacks_autotuning
    assert "max-autotune+freezing (timeout)" in notes_of(problem, first)
    second = late_baselines.with_baselines(first, settings_for(problem))
    assert alone.call_args.args[2] == ["max-autotune+freezing"]
    assert not second.lacks_autotuning
    assert (
        notes_of(problem, second)
        == "For 1 of the problems `--best-modes` added max-autotune after the search."
    )


@pytest.mark.parametrize(("paired", "noted"), [(None, True), (2.5, False)])
def test_a_best_mode_that_could_not_be_paired_is_named(problem, monkeypatch, paired, noted):
    monkeypatch.setattr(late_baselines.Pool, "call", lambda *_, **__: (0, True))
    monkeypatch.setattr(late_baselines, "_timed_alone", lambda *_: {"max-autotune": 5.0})
    monkeypatch.setattr(late_baselines, "paired_with", lambda *_: paired and pair(paired))
    later = late_baselines.with_baselines(quick_win(problem), settings_for(problem))
    assert later.result.over.compile_best == 2.5
    assert ("only alone" in notes_of(problem, later)) is noted


@pytest.mark.parametrize(("ran_on", "over_best"), [("H200", 2.5), ("H100", None), (None, 2.5), ("cuda", 2.5)])
def test_times_from_two_cards_are_never_compared(problem, monkeypatch, ran_on, over_best):
    subject = late_baselines.subject_of(settings_for(problem)).model_copy(update={"device": "cuda"})
    monkeypatch.setattr(late_baselines, "subject_of", lambda _: subject)
    monkeypatch.setattr(
        late_baselines.Pool,
        "call",
        lambda _, job, *__, **___: "H200" if job is late_baselines.card_here else (0, True),
    )
    monkeypatch.setattr(late_baselines, "_timed_alone", lambda *_: {"max-autotune": 5.0})
    monkeypatch.setattr(late_baselines, "paired_with", lambda *_: pair(2.5))
    score = quick_win(problem, device=ran_on)
    later = late_baselines.with_baselines(score, settings_for(problem))
    if over_best:
        assert later.result.over.compile_best == over_best
    else:
        assert later.result == score.result
        assert "it ran on H100, and this is H200" in notes_of(problem, later)
        assert "added" not in notes_of(problem, later)


def test_autotuning_gets_as_long_as_in_a_run():
    pool = mock.Mock(subject_bytes=0, scratch=None, settings=mock.Mock(timeout_s=600))

    def call(job, *_, timeout_s=None, **__):
        if timeout_s is None:
            raise JobFailed("error", "no survey")
        return BaselineRun(latency_ms=timeout_s)

    pool.call.side_effect = call
    allowed = late_baselines._timed_alone(pool, Subject(model="net"), ["default", "max-autotune+freezing"])
    assert allowed == {"default": 600, "max-autotune+freezing": 7200}


def test_a_wrong_mode_is_never_the_best_and_is_not_tried_again(problem, monkeypatch):
    asked = []
    monkeypatch.setattr(late_baselines.Pool, "call", lambda *_, **__: (0, False))
    monkeypatch.setattr(
        late_baselines.Examiner, "examine", lambda _, mode: asked.append(mode) or Examined(fault=WRONG)
    )
    score = quick_win(problem, measured_against="default+no-patterns", best_mode="default+no-patterns")
    known = {"modes": ["eager", "default+no-patterns"], "failed_modes": {"default": WRONG}}
    later = late_baselines.with_baselines(score.model_copy(update=known), settings_for(problem))
    assert asked == ["max-autotune+no-patterns"]
    assert (later.result.best_mode, later.lacks_autotuning) == ("default+no-patterns", False)
    assert "default (wrong results), max-autotune+no-patterns (wrong results)" in notes_of(problem, later)


def test_a_speedup_over_eager_is_not_scaled_by_a_compile_time_that_does_not_exist():
    over = speedups(2.0, Latencies(eager=10, compile_best=8, optimized=5))
    assert (over.eager, over.compile, over.compile_best) == (2.0, 2.0, 1.6)
