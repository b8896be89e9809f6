import gc
import time
from contextlib import contextmanager, nullcontext
from functools import partial
from types import SimpleNamespace
from unittest import mock

import pytest
import torch

from kernelopt.compat.autotuning import guard_autotuning
from kernelopt.tools.device import gpu_lock, timer


class Clock:
    """Time passes only in the calls that are timed."""

    def __init__(self):
        self.now = 0.0

    def call(self, ms, first_ms=5000):
        durations = iter([first_ms])

        def run():
            self.now += next(durations, ms) / 1e3

        return run


@pytest.fixture
def clock(monkeypatch, tmp_path):
    clock = Clock()
    monkeypatch.setenv(gpu_lock.LOCK_FOLDER, str(tmp_path))
    monkeypatch.setattr(timer, "perf_counter", lambda: clock.now)
    return clock


def test_the_compiling_call_is_neither_timed_nor_locked(clock, tmp_path):
    inner, locked = clock.call(30), []

    def call():
        locked.append(gpu_lock.is_locked(tmp_path / f"gpu-{gpu_lock.device_key()}.lock"))
        inner()

    assert timer.latency_ms(call, "cpu") == pytest.approx(30)
    assert locked == [False] + [True] * (len(locked) - 1)
    assert gc.isenabled()


def test_every_round_times_every_call_in_a_changing_order(clock):
    samples = timer.interleaved({"a": clock.call(0.1), "b": clock.call(7)}, "cpu", rounds=40, budget_s=9)
    rounds = {(one.label, two.label) for one, two in zip(samples[::2], samples[1::2], strict=True)}
    assert rounds == {("a", "b"), ("b", "a")}
    assert {(sample.label, round(sample.ms, 6)) for sample in samples} == {("a", 0.1), ("b", 7)}


def test_calls_back_to_back_overlap_the_hosts_work_with_the_devices(clock, monkeypatch):
    done = [0.0]

    def call():
        clock.now += 0.2e-3
        done[0] = max(done[0], clock.now) + 0.5e-3

    def wait():
        clock.now = max(clock.now, done[0])

    monkeypatch.setattr(timer, "synchronizer", lambda _: wait)
    assert timer.latency_ms(call, "cpu") == pytest.approx(0.7)
    assert timer.back_to_back({"a": call}, "cpu") == {"a": pytest.approx([0.5] * timer.MOST_BURSTS, rel=0.03)}


def test_slow_calls_get_the_fewest_rounds(clock):
    assert timer.paired({"a": clock.call(900)}, "cpu") == {"a": pytest.approx([900] * timer.MIN_ROUNDS)}


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def test_kernel_times_count_launches_per_call(device):
    x = torch.ones(1000, device=device)
    kernels = timer.kernel_times(lambda: x.sin().sin().cos(), device)
    launches = {name: sum(k.launches for k in kernels if name in k.name) for name in ("sin", "cos")}
    assert launches == {"sin": 2, "cos": 1}


def test_the_compilers_ranges_are_named_for_what_they_hold():
    compiled, x = torch.compile(lambda x: x.sin()), torch.ones(8)
    names = {kernel.name for kernel in timer.kernel_times(lambda: compiled(x), "cpu")}
    assert {name for name in names if not name.startswith("aten::")} == {
        "Inductor's generated code",
        "torch.compile's guards and wrappers",
    }


@pytest.mark.gpu
def test_work_on_a_side_stream_is_waited_for():
    x, side, done = torch.ones(4096, 4096, device="cuda"), torch.cuda.Stream(), torch.cuda.Event()

    def call():
        with torch.cuda.stream(side):
            x @ x
            done.record()

    timer.mean_ms(call, timer.synchronizer("cuda"))
    assert done.query()


@pytest.mark.gpu
def test_isolated_timing_really_runs_the_kernel():
    count = torch.zeros(1, device="cuda")
    assert timer.isolated_us(count.add_, (1,), "cuda") > 0
    assert count.item() > 6


@pytest.mark.parametrize("ms", [timer.LEAD_IN_MS / 2, timer.LEAD_IN_MS / timer.LEAD_INS])
def test_calls_of_like_speed_are_warmed_alike(clock, ms):
    samples = timer.interleaved({"a": clock.call(0.99 * ms), "b": clock.call(1.01 * ms)}, "cpu", rounds=1)
    assert samples[0].calls == samples[1].calls


@pytest.mark.parametrize("timed", [timer.paired, timer.back_to_back])
def test_a_speedup_is_that_of_each_side_in_a_loop_of_its_own(clock, timed):
    """Each call's time after another model's, as measured for BERT-base on an H100."""
    after_a_switch = {
        "reduce-overhead": [1.011, 0.825, 0.774, 0.753, 0.748, 0.741, 0.74, 0.736, 0.729],
        "replay": [0.748, 0.616, 0.603, 0.595, 0.595, 0.595, 0.592],
    }
    streak = []

    def call(label):
        streak[:] = [*(each for each in streak if each == label), label]
        clock.now += after_a_switch[label][: len(streak)][-1] / 1e3

    theirs, own = timed({label: partial(call, label) for label in after_a_switch}, "cpu").values()
    assert max(theirs) / min(own) == pytest.approx(0.729 / 0.592, rel=0.02)


@pytest.mark.parametrize("fast_ms", [0.1, 2, 50])
def test_a_slow_baseline_is_never_timed_cold(clock, fast_ms):
    samples = timer.interleaved({"result": clock.call(fast_ms), "default": clock.call(60)}, "cpu", rounds=1)
    assert min(sample.calls for sample in samples) >= 2


def test_slow_marks_count_against_the_budget(clock):
    samples = timer.interleaved({"a": clock.call(0.05)}, "cpu", budget_s=1, mark=clock.call(25, 25))
    assert len(samples) == 20


def test_a_disturbed_launch_does_not_count():
    assert timer.per_call_us([1, 20, 900, 10, 2, 11], calls=3) == 11
    assert timer.per_call_us([3, 3], calls=3) == 2


def test_a_timing_waits_until_the_card_answers_at_once(clock):
    answers = iter([2.1, 0.02, 1.9, 0.02, 0.02, 0.02, None])
    timer.settle(lambda: clock.call(0, next(answers))(), lambda: None)
    assert next(answers) is None


def test_a_card_that_another_program_keeps_busy_is_not_waited_for_forever(clock):
    timer.settle(clock.call(100, 100), lambda: None)
    assert clock.now == pytest.approx(timer.LONGEST_SETTLING_S, abs=0.11)


@pytest.mark.parametrize(
    ("total_us", "launch_us", "long"), [(1250, 850, False), (1500, 30, True), (5000, 3000, False)]
)
def test_pythons_time_does_not_make_a_kernel_a_long_one(total_us, launch_us, long):
    assert timer.outlasts_its_launch(total_us, launch_us) == long


@pytest.mark.gpu
def test_a_slow_launch_is_no_part_of_an_isolated_time():
    count = torch.zeros(1, device="cuda")

    def call():
        time.sleep(0.02)
        count.add_(1)

    assert timer.isolated_us(call, (), "cuda") < 1000


@pytest.mark.parametrize(("times_us", "alone"), [([2100, 30], False), ([900, 900], True)])
def test_only_a_long_kernel_is_tuned_alone(clock, monkeypatch, times_us, alone):
    monkeypatch.setattr(timer, "_event_us", lambda _: times_us.pop(0))
    with timer.tuning_turn(lambda: None, "cuda"):
        assert gpu_lock.is_locked(gpu_lock.lock_folder() / f"gpu-{gpu_lock.device_key()}.lock")
        assert gpu_lock.is_locked(gpu_lock.lock_folder() / f"gpu-{gpu_lock.device_key()}.timing") == alone


def test_inductors_tuner_launches_nothing_outside_its_turn(monkeypatch):
    from torch._inductor.runtime.benchmarking import benchmarker
    from torch._inductor.runtime.triton_heuristics import CachingAutotuner

    turns, launches = [], []

    @contextmanager
    def turn(launch, device):
        turns.append(device)
        yield
        turns.pop()

    for name in ("benchmark_gpu", "benchmark_cpu"):
        monkeypatch.setattr(benchmarker, name, lambda launch, **_: launch())
    guard_autotuning(turn)
    tuner = mock.MagicMock(inductor_meta={}, device_props=mock.Mock(type="cpu"))
    tuner.maybe_clone_args.return_value = (), {}
    launcher = mock.Mock(n_spills=0, side_effect=lambda **_: launches.append(list(turns)))
    CachingAutotuner.bench(tuner, launcher)
    assert launches == [["cpu"]]


def test_a_kernel_that_starts_early_is_not_charged_for_its_wait(monkeypatch):
    spans = [
        ("first", 1, 0, 10),
        ("early", 1, 2, 13),
        ("beside", 2, 4, 9),
        ("earlier", 1, 5, 15),
        ("late", 1, 20, 24),
    ]
    events = [
        SimpleNamespace(
            name=name,
            device_resource_id=stream,
            time_range=SimpleNamespace(start=start, end=end),
            device_type=torch.autograd.DeviceType.CUDA,
            is_user_annotation=False,
        )
        for name, stream, start, end in spans
    ]
    monkeypatch.setattr(timer, "profile", lambda **_: nullcontext(SimpleNamespace(events=lambda: events)))
    monkeypatch.setattr(timer, "_start_profiler", lambda _: None)
    monkeypatch.setattr(timer, "synchronizer", lambda _: int)
    times = {kernel.name: kernel.duration_us for kernel in timer.kernel_times(int, "cuda", calls=1)}
    assert times == {"first": 10, "early": 3, "beside": 5, "earlier": 2, "late": 4}
