import csv
import ctypes
import math
import os
import signal
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import psutil
import pytest

from kernelopt.configs.settings import WorkerSettings
from kernelopt.errors import BundleError, MachineError
from kernelopt.records.gates import Speed
from kernelopt.tools.device import gpu_lock, pause
from kernelopt.tools.worker import JobFailed, Pool, current_pool, ledger, mark, process, serve, using, wire
from kernelopt.tools.worker.environment import worker_environment


def pid() -> int:
    return os.getpid()


def echo(speed: Speed, values: dict[int, float], path: Path | None = None) -> tuple[Speed, dict[int, float]]:
    return speed, values


def environment() -> dict[str, str]:
    return dict(os.environ)


def misbehave(how: str) -> None:
    if how == "raise":
        raise ZeroDivisionError("no good \udcff")
    if how == "bundle":
        raise BundleError("damaged")
    if how == "segfault":
        ctypes.string_at(0)
    if how == "exit":
        sys.exit(0)
    if how == "hard exit":
        os._exit(0)
    if how == "kill the keeper":
        os.kill(os.getppid(), signal.SIGKILL)
    if how == "allocate":
        bytearray(1 << 60)
    if how == "endless reply":
        serve._connection.sendall(wire._HEADER.pack(wire.Kind.RESULT, wire.MAX_REPLY_BYTES + 1))
    hoard = []
    while True:
        if how == "flood":
            print("x" * 100_000)
        else:
            hoard += [b"x" * (50 << 20)] if how == "hoard" else []
            time.sleep(0.02)


def leave_a_daemon(record: Path, how: str) -> None:
    subprocess.run(
        ["sh", "-c", f"setsid sleep 300 >/dev/null 2>&1 & echo $! {os.getpid()} > {record}"], check=True
    )
    misbehave(how)


def fill_the_card(record: Path, times: int) -> list[int]:
    with record.open("a") as tries:
        tries.write("x")
    if record.stat().st_size <= times:
        raise RuntimeError("CUDA out of memory. Tried to allocate 16.00 GiB")
    return [
        int(file.name.split("-")[1])
        for file in gpu_lock.lock_folder().glob("ledger-*/job-*")
        if gpu_lock.is_locked(file)
    ]


def take_the_device() -> str:
    with gpu_lock.exclusive():
        return "mine"


def states_around_a_hush(other: int) -> list[bool]:
    def stopped_within(seconds: float, wanted: bool) -> bool:
        deadline = time.monotonic() + seconds
        while (stopped := psutil.Process(other).status() == psutil.STATUS_STOPPED) != wanted:
            if time.monotonic() > deadline:
                break
            time.sleep(0.01)
        return stopped

    with gpu_lock.exclusive(), pause.hushed():
        during = stopped_within(5, True)
    return [during, stopped_within(5, False)]


def marked_sleep(seconds: float) -> None:
    mark()
    time.sleep(seconds)
    mark()


def write_out_of_bounds() -> None:
    import torch

    torch.zeros(4, device="cuda")[torch.tensor([1 << 20], device="cuda")] = 1


def add_on_the_gpu() -> float:
    import torch

    return torch.ones(8, device="cuda").sum().item()


def take_all_device_memory() -> None:
    import torch

    torch.empty(1 << 44, device="cuda")


def gone(pids):
    def running(number):
        try:
            return psutil.Process(number).status() != psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return False

    deadline = time.monotonic() + 30
    while any(map(running, pids)) and time.monotonic() < deadline:
        time.sleep(0.05)
    return not any(map(running, pids))


@pytest.fixture(autouse=True, scope="module")
def own_locks(tmp_path_factory):
    """Tests that run beside these would show in the ledger, and wait for their locks and hushes."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv(gpu_lock.LOCK_FOLDER, str(tmp_path_factory.mktemp("locks")))
        yield


@pytest.fixture
def pool():
    with Pool(WorkerSettings(count=2, sandbox="off", memory_gb=1.5)) as pool:
        yield pool


def test_arguments_and_results_keep_their_types(pool):
    speed = Speed(latency_ms={"a": math.inf})
    assert pool.call(echo, speed, {1: -math.inf}) == (speed, {1: -math.inf})


def test_a_job_without_annotations_is_refused(pool):
    with pytest.raises(TypeError, match="annotation for pids, return"):
        pool.call(gone, [])


def test_warm_fresh_and_trusted_workers_are_kept_apart(pool):
    warm, trusted = pool.call(pid), pool.call(pid, trusted=True)
    fresh = pool.call(pid, fresh=True)
    assert len({warm, trusted, fresh, os.getpid()}) == 4
    assert (pool.call(pid), pool.call(pid, trusted=True)) == (warm, trusted)
    assert not psutil.pid_exists(fresh)
    assert pool.peak_bytes > 10 << 20
    pool.close()
    assert gone([warm, trusted])
    assert not pool.scratch.exists()


def test_an_exception_keeps_its_traceback_and_the_worker(pool):
    warm = pool.call(pid)
    with pytest.raises(JobFailed, match="ZeroDivisionError: no good") as failure:
        pool.call(misbehave, "raise")
    assert failure.value.cause == "error"
    assert "in misbehave" in failure.value.traceback
    with pytest.raises(BundleError, match=r"^damaged$"):
        pool.call(misbehave, "bundle")
    assert pool.call(pid) == warm


@pytest.mark.parametrize(
    ("how", "cause", "words"),
    [
        ("hang", "timeout", "timed out after 1 s"),
        ("segfault", "crash", "Segmentation fault"),
        ("exit", "exit", r"exit\(0\)"),
        ("hard exit", "exit", "status 0"),
        ("flood", "output", "printed over"),
        ("endless reply", "protocol", "over the limit"),
        ("hoard", "memory", "1.5 GB"),
        ("allocate", "memory", "MemoryError"),
        ("kill the keeper", "crash", "killed"),
    ],
)
@pytest.mark.skipif(sys.platform != "linux", reason="only Linux hands orphans to the keeper")
def test_a_bad_job_costs_only_itself(pool, tmp_path, how, cause, words):
    pool.call(pid)
    with pytest.raises(JobFailed, match=words) as failure:
        pool.call(leave_a_daemon, tmp_path / "pids", how, timeout_s=1 if how == "hang" else 60)
    assert failure.value.cause == cause
    if how in ("hang", "segfault"):
        assert "in misbehave" in failure.value.traceback
    assert gone([int(word) for word in (tmp_path / "pids").read_text().split()])
    assert pool.call(pid)


def test_a_worker_that_died_while_idle_fails_no_job(pool):
    first = pool.call(pid)
    keeper = psutil.Process(first).ppid()
    os.kill(first, signal.SIGKILL)
    assert gone([first, keeper])
    assert pool.call(pid) != first


def test_waiting_for_the_device_is_not_counted(pool):
    pool.call(pid)
    with ThreadPoolExecutor() as threads:
        with gpu_lock.exclusive():
            job = threads.submit(pool.call, take_the_device, timeout_s=1)
            time.sleep(2)
            assert not job.done()
        assert job.result() == "mine"


def test_a_hush_stops_the_other_workers_until_it_ends(pool):
    other = pool.call(pid, trusted=True)
    assert pool.call(states_around_a_hush, other) == [True, False]
    assert pool.call(pid, trusted=True) == other


def test_a_job_that_reserves_nothing_passes_a_full_ledger():
    with (
        ThreadPoolExecutor() as threads,
        Pool(WorkerSettings(count=2, sandbox="off")) as pool,
        ledger.reserve(ledger.capacity_bytes() + 1),
    ):
        pool.subject_bytes = ledger.capacity_bytes() // 4
        large = threads.submit(pool.call, pid)
        assert threads.submit(pool.call, pid, peaks=0).result(60)
        assert not large.done()


def test_a_small_job_holds_no_worker_while_it_waits_for_memory(monkeypatch):
    waits, may_start = threading.Event(), ledger.may_start
    with ThreadPoolExecutor() as threads, Pool(WorkerSettings(count=1, sandbox="off")) as pool:
        pool.subject_bytes = 1 << 20
        with ledger.reserve(ledger.capacity_bytes() + 1):
            monkeypatch.setattr(ledger, "may_start", lambda *args: waits.set() or may_start(*args))
            small = threads.submit(pool.call, pid)
            assert waits.wait(30)
            assert not any(map(gpu_lock.is_locked, gpu_lock.lock_folder().glob("ledger-*/worker-*")))
        assert small.result(60)


def test_idle_workers_are_ended_only_while_the_card_is_crowded(pool, monkeypatch):
    asked = threading.Event()
    monkeypatch.setattr("kernelopt.tools.worker.pool.IDLE_S", 0.05)
    monkeypatch.setattr(ledger, "is_crowded", asked.set)
    first = pool.call(pid)
    assert asked.wait(30) and pool.call(pid) == first
    monkeypatch.setattr(ledger, "is_crowded", lambda: True)
    assert gone([first]) and pool.call(pid) != first


@pytest.mark.parametrize(("share", "times", "got"), [(0, 1, 1 / 8), (0, 2, 1 / 2), (0.3, 1, 1)])
def test_a_job_that_finds_the_card_full_gets_more_of_it_and_at_last_all(pool, tmp_path, share, times, got):
    pool.subject_bytes = int(share * ledger.capacity_bytes())
    reserved = int(got * ledger.capacity_bytes()) + (got == 1)
    assert pool.call(fill_the_card, tmp_path / "tried", times) == [reserved]


def test_a_job_that_fills_the_card_alone_fails(pool, tmp_path):
    with pytest.raises(JobFailed, match="out of memory"):
        pool.call(fill_the_card, tmp_path / "tried", 4)


def test_the_journal_has_each_try_with_its_reservation(tmp_path):
    with Pool(WorkerSettings(count=1, sandbox="off"), journal=tmp_path / "jobs.csv") as pool:
        pool.subject_bytes = 10 << 20
        pool.call(fill_the_card, tmp_path / "tried", 1)
        with pytest.raises(JobFailed):
            pool.call(misbehave, "segfault", peaks=0)
    rows = list(csv.DictReader((tmp_path / "jobs.csv").read_text().splitlines()))
    assert [(row["job"], int(row["reserved_mb"]), row["outcome"]) for row in rows] == [
        ("fill_the_card", 20, "memory"),
        ("fill_the_card", ledger.capacity_bytes() >> 23, "done"),
        ("misbehave", 0, "crash"),
    ]


def meet(folder: Path, name: int, count: int) -> bool:
    (folder / str(name)).touch()
    deadline = time.monotonic() + 60
    while len(list(folder.iterdir())) < count and time.monotonic() < deadline:
        time.sleep(0.05)
    return time.monotonic() < deadline


def test_a_pool_grows_up_to_its_limit_and_never_shrinks(tmp_path):
    with Pool(WorkerSettings(count=1, sandbox="off")) as fixed:
        fixed.grow(9)
        assert fixed.size == 1
    with Pool(WorkerSettings(count=1, most=3, sandbox="off")) as pool, ThreadPoolExecutor(3) as threads:
        sizes = [pool.grow(factor) or pool.size for factor in (0.5, 2.5, 1, 9)]
        assert sizes == [1, 2, 2, 3]
        assert all(threads.map(lambda name: pool.call(meet, tmp_path, name, 3), range(3)))


def test_closing_stops_a_job_without_blaming_it(pool, tmp_path):
    with ThreadPoolExecutor() as threads:
        job = threads.submit(pool.call, leave_a_daemon, tmp_path / "pids", "hang")
        while not (tmp_path / "pids").exists() and not job.done():
            time.sleep(0.02)
        pool.close()
        with pytest.raises(MachineError, match="stopped"):
            job.result()


def test_marks_bracket_the_work_on_the_callers_clock(pool):
    marks = []
    pool.call(marked_sleep, 0.05, marks=marks)
    assert len(marks) == 2
    assert marks[1] - marks[0] >= 0.05


def test_the_pool_in_use_is_scoped(pool):
    with using(pool):
        assert current_pool() is pool
    with pytest.raises(RuntimeError, match="no pool"):
        current_pool()


@pytest.mark.gpu
def test_a_poisoned_context_and_a_full_card_cost_one_job_each():
    with Pool(WorkerSettings(count=1, sandbox="off")) as pool:
        for job, cause in ((write_out_of_bounds, "device"), (take_all_device_memory, "memory")):
            with pytest.raises(JobFailed) as failure:
                pool.call(job)
            assert failure.value.cause == cause
            assert pool.call(add_on_the_gpu) == 8


SPAWNED_RUN = """
import sys
from pathlib import Path
sys.path.insert(0, {folder!r})
import test_pool
from kernelopt.configs.settings import WorkerSettings
from kernelopt.tools.worker import Pool, process
process.START_METHOD = "spawn"
pool = Pool(WorkerSettings(sandbox="off"))
print(*pool.call(test_pool.environment), flush=True)
pool.call(test_pool.leave_a_daemon, Path({record!r}), "hang")
"""


@pytest.mark.skipif(process.START_METHOD != "fork", reason="only Linux hands orphans to the keeper")
def test_a_killed_run_leaves_no_process_and_its_workers_had_no_keys(tmp_path):
    record = tmp_path / "pids"
    secrets = dict.fromkeys(["OPENAI_API_KEY", "HF_TOKEN", "KERNELOPT_API_KEY", "MY_SETTING"], "secret")
    secrets["HTTPS_PROXY"] = "http://user:secret@localhost:1"
    script = SPAWNED_RUN.format(folder=str(Path(__file__).parent), record=str(record))
    variables = os.environ | secrets | {"TRITON_CACHE_DIR": str(tmp_path)}
    with subprocess.Popen(
        [sys.executable, "-c", script], env=variables, stdout=subprocess.PIPE, text=True
    ) as run:
        try:
            names = set(run.stdout.readline().split())
            while run.poll() is None and not (record.exists() and record.read_text()):
                time.sleep(0.05)
            family = [child.pid for child in psutil.Process(run.pid).children(recursive=True)]
        finally:
            run.kill()
    assert "TRITON_CACHE_DIR" in names
    assert names.isdisjoint(secrets)
    assert len(family) == 4, "the zygote, a keeper, its worker and the daemon"
    assert gone(family)


def test_triton_has_one_cache_before_and_after_inductors_first_kernel(monkeypatch, tmp_path):
    from torch._inductor.runtime.cache_dir_utils import triton_cache_dir

    monkeypatch.delenv("TRITON_CACHE_DIR", raising=False)
    monkeypatch.setenv("TORCHINDUCTOR_CACHE_DIR", str(tmp_path))
    assert worker_environment()["TRITON_CACHE_DIR"] == triton_cache_dir(0)


def card_key() -> str:
    return gpu_lock.device_key()


def test_a_pool_on_the_second_card_uses_that_cards_lock_and_ledger(tmp_path, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "7,5")
    monkeypatch.setenv(gpu_lock.LOCK_FOLDER, str(tmp_path))
    with Pool(WorkerSettings(count=1), readable=[__file__], card=1) as second:
        assert second.call(card_key) == "5"
    assert [folder.name for folder in tmp_path.glob("ledger-*")] == ["ledger-5"]
    assert gpu_lock.device_key() == "7"


def imported(name: str) -> bool:
    return name in sys.modules


@pytest.mark.skipif(process.START_METHOD != "fork", reason="only a fork inherits imports")
def test_workers_inherit_the_models_libraries():
    with Pool(WorkerSettings(count=1, sandbox="off")) as pool:
        pool.libraries = ["no_such_library", "tabnanny"]
        assert pool.call(imported, "tabnanny")


@pytest.mark.gpu
def test_a_library_that_starts_the_gpus_driver_is_left_to_the_jobs(tmp_path, monkeypatch):
    (tmp_path / "eager_library.py").write_text("import torch\ntorch.cuda.init()\n")
    monkeypatch.setenv("PYTHONPATH", os.pathsep.join([str(tmp_path), *sys.path]))
    with Pool(WorkerSettings(count=1, sandbox="off")) as pool:
        pool.libraries = ["eager_library"]
        assert pool.call(add_on_the_gpu) == pool.call(add_on_the_gpu, fresh=True) == 8
        # The zygote has started anew, and forks again.
        assert pool.call(imported, "torch._inductor.lowering", fresh=True)
        assert not pool.call(imported, "eager_library", fresh=True)
