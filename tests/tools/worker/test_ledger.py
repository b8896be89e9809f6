import threading

import pytest

from kernelopt.tools.device import gpu_lock
from kernelopt.tools.worker import ledger


def entries(job=(), next=(), worker=()):
    return {"job": job, "next": next, "worker": worker}


@pytest.mark.parametrize(
    ("size", "held", "starts"),
    [
        (400, entries(job=[500]), True),
        (600, entries(job=[500]), True),
        (750, entries(job=[500]), False),
        (500, entries(job=[750]), False),
        (300, entries(job=[300] * 3), True),
        (300, entries(job=[300] * 4), False),
        (400, entries(job=[500], worker=[300]), False),
        (5000, entries(worker=[200]), True),
        (5000, entries(job=[0]), False),
        (0, entries(job=[5000]), False),
        (990, entries(job=[20, 20]), True),
        (1000, entries(job=[20], worker=[100]), True),
        (1000, entries(job=[20, 100]), False),
    ],
)
def test_the_next_job_waits_for_room(size, held, starts):
    assert ledger.may_start(size, held, 1000) is starts


@pytest.mark.parametrize(
    ("size", "held", "overtakes"),
    [
        (20, entries(job=[600], next=[600]), True),
        (100, entries(job=[600], next=[600]), False),
        (20, entries(job=[30] * 4, next=[600]), False),
        (20, entries(job=[600], next=[5000]), False),
        (20, entries(job=[990]), False),
    ],
)
def test_small_jobs_pass_a_waiting_one_without_starving_it(size, held, overtakes):
    assert ledger.may_overtake(size, held, 1000) is overtakes


@pytest.mark.parametrize(
    ("held", "wanted"),
    [(entries(job=[900], worker=[50]), False), (entries(next=[10]), True), (entries(worker=[110] * 5), True)],
)
def test_idle_workers_give_way_to_a_waiting_job_and_never_fill_the_card(held, wanted):
    assert ledger.wants_room(held, 1000) is wanted


def test_a_reservation_blocks_until_it_ends_and_a_dead_one_does_not(tmp_path, monkeypatch):
    monkeypatch.setenv(gpu_lock.LOCK_FOLDER, str(tmp_path))
    monkeypatch.setattr(ledger, "capacity_bytes", lambda: 1000)
    waited, entered = threading.Event(), threading.Event()

    def second():
        with ledger.reserve(700, check=waited.set):
            entered.set()

    thread = threading.Thread(target=second)
    with ledger.reserve(700):
        (next(tmp_path.glob("ledger-*")) / "job-900-dead").touch()
        thread.start()
        assert waited.wait(30)
        assert not entered.is_set()
    assert entered.wait(30)
    thread.join()


def test_three_jobs_on_an_8b_model_share_an_80_gb_card():
    weights, capacity = 16_100 << 20, 76 << 30
    baseline, judge = (ledger.reservation(peaks, weights + (300 << 20), weights) for peaks in (2.5, 3.5))
    contexts = [ledger.WORKER_BYTES] * 6
    assert ledger.may_start(judge, {"job": [baseline] * 2, "worker": contexts}, capacity)
    assert not ledger.may_start(judge, {"job": [baseline] * 3, "worker": contexts}, capacity)
    assert ledger.reservation(3.5, 1000, 0) == 3500


@pytest.mark.parametrize(
    ("size", "tries"),
    [(1, [125, 500, 1001]), (200, [400, 800, 1001]), (400, [800, 1001]), (600, [1001])],
)
def test_only_the_last_try_stops_every_other_job(size, tries, monkeypatch):
    monkeypatch.setattr(ledger, "capacity_bytes", lambda: 1000)
    assert ledger.further_tries(size) == tries
