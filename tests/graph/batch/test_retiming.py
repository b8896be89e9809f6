from unittest import mock

import pytest

from kernelopt.configs.settings import Settings
from kernelopt.graph.batch import retiming
from kernelopt.graph.batch.folder import Score
from kernelopt.graph.batch.problems import find_problems
from kernelopt.graph.batch.scoring import unscored
from kernelopt.records.result import Latencies


@pytest.fixture
def problem(write_models):
    return find_problems(write_models("1_relu.py"))[0]


def settings_for(problem, **more):
    return Settings(model=problem.path, device="cpu", workers={"sandbox": "off"}, **more)


def test_a_failed_problem_is_scored_at_the_default_time_against_each_baseline(problem):
    failed = Score(result=unscored(problem, "failed", "crashed"))
    result = retiming.with_baselines(failed, settings_for(problem, max_autotune=False)).result
    times = result.latency_ms
    assert (result.status, result.speedup, times.optimized) == ("failed", 1, times.compile)
    assert result.over.eager == pytest.approx(times.eager / times.compile)
    assert result.over.compile_best == pytest.approx(times.compile_best / times.compile)


@pytest.mark.parametrize("weights", [True, False])
def test_a_later_mode_that_comes_close_is_timed_beside_the_bundle(problem, monkeypatch, weights):
    alone = {"max-autotune": 6.2} | ({"max-autotune+freezing": 20} if weights else {})
    if weights:
        monkeypatch.setattr(retiming.Pool, "call", lambda *_, **__: (0, True))
    monkeypatch.setattr(
        retiming, "_timed_alone", lambda pool, subject, modes: {mode: alone[mode] for mode in modes}
    )

    monkeypatch.setattr(retiming, "speedup_over", lambda _, mode: {"max-autotune": 2.5}[mode])
    times = Latencies(eager=10, compile=8, compile_best=6, optimized=2)
    won = unscored(problem, "optimized").model_copy(update={"speedup": 4, "latency_ms": times})
    score = Score(result=won, modes=["eager", "default", "default+freezing"])
    later = retiming.with_baselines(score, settings_for(problem))
    assert (later.result.best_mode, later.result.over.compile_best, later.result.speedup) == (
        "max-autotune",
        2.5,
        4,
    )
    assert later.modes == [*score.modes, *alone]


@pytest.mark.parametrize(("first", "asked", "over_best"), [(2.8, 2, 2.05), (2.0, 1, 2.0)])
def test_a_mode_that_is_slower_in_pairs_hides_no_other(problem, monkeypatch, first, asked, over_best):
    alone = {"max-autotune": 4.0, "max-autotune+freezing": 4.1}
    paired = mock.Mock(side_effect=[first, 2.05])
    monkeypatch.setattr(retiming.Pool, "call", lambda *_, **__: (0, True))
    monkeypatch.setattr(retiming, "_timed_alone", lambda *_: alone)
    monkeypatch.setattr(retiming, "speedup_over", paired)
    times = Latencies(eager=10, compile=8, compile_best=6, optimized=2)
    won = unscored(problem, "optimized").model_copy(update={"speedup": 4, "latency_ms": times})
    later = retiming.with_baselines(Score(result=won), settings_for(problem))
    assert later.result.over.compile_best == pytest.approx(over_best)
    assert [call.args[1] for call in paired.call_args_list] == list(alone)[:asked]
