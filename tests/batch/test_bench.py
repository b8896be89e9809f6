"""`kernelopt bench` and `compare`, with runner processes in which `run` is scripted."""

import csv
import json
import shutil
import sys
import zipfile

import pytest

from kernelopt.batch import archive, job, runners
from kernelopt.cli.main import main

# Each model's name says what its run does. Importing the real graph would take seconds.
SCRIPT = """
import os, runpy, sys, types
from pathlib import Path
from kernelopt.errors import InputError, LLMError
from kernelopt.records.result import RunResult

class HandedOff(Exception):
    requests = ["planner.request.md"]

def run(settings, resume):
    name, folder = Path(settings.model).stem.partition("_")[2], Path(settings.out)
    assert Path(settings.model).read_text() and settings.memory.path.startswith(str(folder.parent.parent))
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "run.json").write_text("{}")
    with open(os.environ["CALLS"], "a") as calls:
        print(name, resume, file=calls)
    if name == "crash":
        os.abort()
    if name == "broken":
        raise InputError('=HYPERLINK("x");@cmd\\n\\x1b[2J')
    if (name == "flaky" and not resume) or (name == "offline" and "ONLINE" not in os.environ):
        raise LLMError("503")
    if name == "full" and not resume:
        raise OSError(28, "No space left on device", str(folder / "result.json"))
    if name == "handoff" and not resume:
        raise HandedOff
    speedup = {"fast": 4.0, "constant": 16.0}.get(name, 1.0) * (1 + settings.seed)
    return RunResult(
        status="optimized" if speedup > 1 else "unchanged", device="cpu", subject={"model": name},
        speedup=speedup, speedup_low=0.99 * speedup, gain_by_kind={"graph": speedup / 2, "dispatch": 2},
        latency_ms={"eager": 16, "compile": 8, "compile_best": 4, "optimized": 8 / speedup},
        baselines_ms={"default": 8}, proves_nothing=["constant"] * (name == "constant"),
        failures_per_gate={2: 1}, usage={"calls": 1, "input_tokens": 10, "cost_usd": 0.5},
    )

fake = types.SimpleNamespace(run=run, HandedOff=HandedOff, with_baselines=lambda score, _: score)
sys.modules.update(dict.fromkeys(["kernelopt.graph.run", "kernelopt.batch.late_baselines"], fake))
runpy.run_module("kernelopt.batch", run_name="__main__")
"""


@pytest.fixture
def bench(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("CALLS", str(tmp_path / "calls"))
    monkeypatch.setattr(runners, "COMMAND", (sys.executable, "-c", SCRIPT))
    monkeypatch.setitem(job.PAUSES_S, "outage", (0.0,))

    def call(words, code=0):
        """The JSON or the error, and the runs that it took."""
        (tmp_path / "calls").write_text("")
        extra = ["--device", "cpu", "--sandbox", "off"] if words.startswith("bench") else []
        status = main([*words.split(), *extra, "--json"])
        output = capsys.readouterr()
        assert status == code, output.err
        return json.loads(output.out) if output.out else output.err, (
            tmp_path / "calls"
        ).read_text().splitlines()

    return call


def test_every_problem_is_scored_whatever_happens_to_it(bench, write_models, tmp_path):
    write_models(*(f"level1/{n}_{name}.py" for n, name in enumerate(["fast", "crash", "broken", "flaky"], 1)))
    write_models("level2/1_constant.py")
    summary, calls = bench("bench --kernelbench models --out out --jobs 2")
    assert summary == json.loads((tmp_path / "out/summary.json").read_text())
    rows = [(each["level"], each["id"], each["status"], each["speedup"]) for each in summary["problems"]]
    assert rows == [
        (1, 1, "optimized", 4),
        (1, 2, "failed", 1),
        (1, 3, "failed", 1),
        (1, 4, "unchanged", 1),
        (2, 1, "optimized", 16),
    ]
    assert "signal 6" in summary["problems"][1]["error"]
    assert {"flaky False", "flaky True", "crash True"} < set(calls)
    assert summary["problems"][3]["over"] == {"eager": 2, "compile": 1, "compile_best": 0.5}
    overall = summary["overall"]
    assert summary["geomean"] == pytest.approx(64**0.2)
    assert (
        overall["geomean_meaningful"]["compile"]
        == summary["levels"]["1"]["geomean"]["compile"]
        == pytest.approx(2**0.5)
    )
    assert overall["gain_by_kind"] == pytest.approx({"graph": 16**0.2, "dispatch": 4**0.2})
    assert (overall["fast_p"]["2"], summary["proves_nothing"]) == (0.4, ["L2/1"])
    assert (summary["failures_per_gate"], summary["usage"]["cost_usd"]) == ({"2": 3}, 1.5)
    assert "L1/2, L1/3" in summary["notes"][0]
    with (tmp_path / "out/summary.csv").open(newline="") as file:
        assert list(csv.DictReader(file))[2]["error"] == "'=HYPERLINK(\"x\");'@cmd [2J"
    assert (tmp_path / "out/report.html").is_file()
    assert bench("bench --kernelbench models --out out")[1] == []
    assert bench("bench --resume out --retry-failed")[1] == ["crash False", "crash True", "broken False"]


def test_an_outage_is_not_scored_and_the_archive_resumes_elsewhere(
    bench, write_models, tmp_path, monkeypatch
):
    write_models("1_fast.py", "2_offline.py", "3_handoff.py")
    summary, _ = bench("bench --models models --out out", code=1)
    assert (summary["pending"], summary["geomean"]) == (2, pytest.approx(4))
    assert "planner.request.md" in summary["problems"][2]["error"]
    (tmp_path / "out/resume.zip").rename(tmp_path / "moved.zip")
    for folder in ("out", "models"):
        shutil.rmtree(tmp_path / folder)
    monkeypatch.setenv("ONLINE", "1")
    summary, calls = bench("bench --resume moved.zip --out elsewhere")
    assert calls == ["offline True", "handoff True"]
    assert [each["status"] for each in summary["problems"]] == ["optimized", "unchanged", "unchanged"]


def test_a_full_disk_stops_the_batch_and_is_no_problems_score(bench, write_models, tmp_path):
    write_models("1_fast.py", "2_full.py")
    error, _ = bench("bench --models models --out out", code=1)
    assert "result.json: no space" in error
    assert error.endswith(f"kernelopt bench --resume {tmp_path / 'out'}\n")
    summary, calls = bench("bench --resume out")
    assert calls == ["full True"]
    assert [each["status"] for each in summary["problems"]] == ["optimized", "unchanged"]


def test_a_volume_takes_a_batch_and_its_archive_after_a_crash(bench, write_models, tmp_path, monkeypatch):
    write_models("1_fast.py")
    for volume in ("first", "second"):
        (tmp_path / volume / "lost+found").mkdir(parents=True)
        (tmp_path / volume / ".batch.json.12.34").write_text("{")
    (tmp_path / "link").symlink_to("first")
    summary, _ = bench("bench --models models --out link")
    move = archive.move_over

    def cut_short(source, target):
        move(source, target)
        raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(archive, "move_over", cut_short)
        bench("bench --resume first/resume.zip --out second", code=130)
    again, calls = bench("bench --resume first/resume.zip --out second")
    assert (again["problems"], calls) == (summary["problems"], [])
    assert "already holds" in bench("bench --resume first/resume.zip --out second", code=2)[0]


def test_bad_input_is_refused_and_overwrites_nothing(bench, write_models, tmp_path):
    write_models("1_fast.py", "2_plain.py")
    bench("bench --models models --problems 1 --out out")
    before = (tmp_path / "out/summary.json").read_bytes()
    with zipfile.ZipFile(tmp_path / "other.zip", "w") as archive:
        archive.writestr("../escaped", "")
    for words, message in [
        ("--models models --out out --seed 3", "seed = 0, not 3"),
        ("--resume out --effort quick", "effort = standard, not quick"),
        ("--models models --out models", "already holds something else"),
        ("--models nowhere --out new", "not a folder"),
        ("--models models --out new --inputs missing.pt", "no file"),
        ("--models models --out new --rules nonsense", "nonsense"),
        ("--models models --out new --ray auto --memory m.db", "share no SQLite"),
        ("--resume models", "not a batch"),
        ("--resume other.zip --out new", "not a batch's archive"),
        ("--resume out/summary.csv --out new", "not a batch's archive"),
    ]:
        assert message in bench(f"bench {words}", code=2)[0]
    assert not (tmp_path / "new").exists()
    assert (tmp_path / "out/summary.json").read_bytes() == before
    assert bench("bench --models models --out out")[1] == ["plain False"]
    write_models("1_fast.py", body="x.sin()")
    assert "is not the file" in bench("bench --models models --out out", code=2)[0]
    (tmp_path / "out/batch.json").write_text('{"format": 99}')
    assert "batch format 99" in bench("bench --resume out", code=2)[0]


def test_two_batches_are_compared_problem_by_problem(bench, write_models, capsys):
    write_models("1_fast.py", "2_plain.py", "3_broken.py", "4_constant.py")
    bench("bench --models models --out a")
    bench("bench --models models --out b --seed 1 --problems 1-3")
    comparison, _ = bench("compare a b/summary.json")
    assert [(pair["ratio"], pair["faster"]) for pair in comparison["problems"]] == [
        (2, "second"),
        (2, "second"),
        (1, None),
    ]
    # The logarithms are ln 2, ln 2 and 0, so their standard error is ln 2 / 3.
    expected = {
        "count": 3,
        "ratio": 2 ** (2 / 3),
        "low": 2 ** ((2 - 4.302653) / 3),
        "high": 2 ** ((2 + 4.302653) / 3),
    }
    assert comparison["overall"]["compile"] == pytest.approx(expected)
    assert (comparison["only_first"], comparison["settings"]) == (["4"], {"seed": [0, 1]})
    assert main(["compare", "a", "b"]) == 0
    assert "1.587× (95%: 0.587 to 4.290), 3 problems" in capsys.readouterr().out
    assert "summary.json: No such file" in bench("compare a models", code=2)[0]


@pytest.mark.parametrize(
    ("jobs", "device", "threads"), [(3, "cuda", "2"), (3, "cpu", None), (1, "cuda", None)]
)
def test_only_problems_that_share_a_gpu_get_few_threads(monkeypatch, tmp_path, jobs, device, threads):
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    assert runners.LocalRunners(tmp_path, jobs, device).environment.get("OMP_NUM_THREADS") == threads
