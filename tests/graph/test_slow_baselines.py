"""The real graph, checkpoints and run folder, with stand-ins for all that compiles."""

import json
import time
from concurrent.futures import Future
from types import SimpleNamespace

import pytest

from kernelopt.cli.main import main
from kernelopt.errors import MachineError
from kernelopt.graph import progress
from kernelopt.graph.context import Context
from kernelopt.graph.nodes import finalists, first_look, results, slow_baselines
from kernelopt.graph.policy.beam import candidate_id
from kernelopt.graph.state import Between
from kernelopt.records.bundle import Call, Identity, Leaf
from kernelopt.records.gates import GATE_NAMES, GateResult, Speed, Verdict
from kernelopt.records.patch import Patch
from kernelopt.records.result import WRONG, Latencies, ShapeResult
from kernelopt.records.roles import Capture
from kernelopt.records.search import Candidate
from kernelopt.records.subject import Machine
from kernelopt.runtime.bundle import read_bundle
from kernelopt.tools.capture import Signature
from kernelopt.tools.worker import Pool
from kernelopt.verification.speed.baseline_check import Examined

SLOW = ["max-autotune", "max-autotune+freezing"]
MODEL = (
    "batch_size = 2\nclass Model: ...\ndef get_inputs(): return [batch_size]\ndef get_init_inputs(): ...\n"
)


def candidate(name, latency_ms):
    patch = Patch(kind="dispatch", fingerprint="f", source=f"# {name}", description=name, family=name)
    return Candidate(id=candidate_id([patch]), patches=[patch], latency_ms=latency_ms, description=name)


FOUND, TUNED = candidate("found", 4.0), candidate("tuned", 2.0)


def capture(state, context):
    machine = Machine(device="cpu", name="cpu", arch=90, multiprocessors=1, shared_memory_bytes=1)
    call = Call(nesting="[*]", leaves=(Leaf(kind="float32", shape=(*context.subject.sizes.values(),)),))
    return {
        "capture": Capture(machine=machine, graphs=[], eager_ms=20.0),
        "signature": Signature(model=Identity(name="M", structure="s"), call=call, card="cpu", torch="2"),
        "standard": "default",
        "baselines_ms": {"eager": 20.0, "default": 10.0},
        "failed_modes": {},
        "candidates": [Candidate(id="baseline", latency_ms=10.0, description=""), FOUND],
        **{key: [] for key in ("notes", "stages", "attempts", "verdicts", "judged", "finalists")},
        **dict.fromkeys(("playbook_best", "stopped")),
    }


@pytest.fixture
def world(monkeypatch, tmp_path, capsys):
    world = SimpleNamespace(out=tmp_path / "run", asked=[], paired=[], hook=lambda context: None, tuned=None)
    world.modes = {"default+freezing": Examined(9.0), SLOW[0]: Examined(15.0), SLOW[1]: Examined(5.0)}

    def baseline(context, mode):
        if mode in SLOW:
            world.hook(context)
            world.asked.append(mode)
        (job := Future()).set_result(world.modes[mode])
        return job

    def gates(given):
        is_tuned = read_bundle(given["submission"].bundle).patches[0].family == "tuned"
        passes, own_ms = not is_tuned or world.tuned == "passes", 2.0 if is_tuned else 4.0
        times = {"default": 10.0, "default+freezing": 9.0}
        ratios = {mode: ms / own_ms for mode, ms in times.items()}
        speed = Speed(latency_ms={"optimized": own_ms, **times}, speedup=ratios, speedup_low=ratios)
        speed = speed.model_copy(
            update={"back_to_back_ms": {"optimized": 3.0, "default": 9.0, "dispatch": 5.0}}
        )
        found = [GateResult.of(index, "passed" if passes else "failed", "") for index in GATE_NAMES]
        return {"verdict": Verdict(accepted=passes, gates=found, speed=speed if passes else None)}

    def paired_with(_, mode, say):
        world.paired.append(mode)
        times = {"optimized": 2.0, mode: 3.0}
        return Speed(latency_ms=times, speedup={mode: 1.5}, back_to_back_ms=times | {mode: 2.4})

    def autotuned(state, context, parents, modes_ms):
        return [TUNED] if world.tuned and SLOW[0] in modes_ms else []

    def run(*flags, resume=False):
        start = ["--model", tmp_path / "model.py", "--device", "cpu", "--sandbox", "off", "--out", world.out]
        assert (
            main(["run", "--json", *map(str, [*(["--resume", world.out] if resume else start), *flags])]) == 0
        )
        printed = capsys.readouterr()
        world.said, result = printed.err, json.loads(printed.out)
        assert result == json.loads((world.out / "result.json").read_text())
        return result

    (tmp_path / "model.py").write_text(MODEL)
    monkeypatch.setenv("KERNELOPT_MEMORY", str(tmp_path / "memory.sqlite"))
    monkeypatch.setattr(first_look, "capture", capture)
    monkeypatch.setattr(Pool, "call", lambda *_, **__: "cpu")
    monkeypatch.setattr(Pool, "warm", lambda _: None)
    monkeypatch.setattr(Context, "baseline", baseline)
    monkeypatch.setattr(finalists, "gates_graph", SimpleNamespace(invoke=gates))
    monkeypatch.setattr(finalists, "with_settings", autotuned)
    for module in (finalists, slow_baselines):
        monkeypatch.setattr(module, "paired_with", paired_with)
    world.run = run
    return world


def ctrl_c(context):
    raise KeyboardInterrupt


def outlasts_the_budget(context):
    while not context.pool._closed:
        time.sleep(0.01)
    raise MachineError("The workers were stopped.")


@pytest.mark.parametrize("cut", [ctrl_c, outlasts_the_budget])
def test_a_run_that_is_cut_short_keeps_its_result_and_resumes(world, monkeypatch, cut):
    # The clock stands just before the end of the budget, until that has stopped the workers.
    monkeypatch.setattr(Context, "seconds", lambda context: 61.0 if context.pool._closed else 59.9)
    world.hook = cut
    early = world.run(*(["--budget", "1m"] if cut is outlasts_the_budget else []))
    assert (early["status"], early["best_mode"], early["missing_modes"]) == (
        "optimized",
        "default+freezing",
        SLOW,
    )
    assert "2.25x over the fastest baseline so far" in world.said
    assert "Not yet compared with" in world.said
    assert "Not yet compared with" in (world.out / "report.html").read_text()
    assert read_bundle(world.out).patches == FOUND.patches
    assert world.run("--no-max-autotune", resume=True) == early

    world.hook = lambda context: None
    monkeypatch.setattr(Context, "seconds", lambda context: 100.0)
    final = world.run(resume=True)
    assert (final["best_mode"], final["latency_ms"]["compile_best"], final["missing_modes"]) == (
        SLOW[1],
        6,
        [],
    )
    assert final["back_to_back_ms"] == pytest.approx({"optimized": 3, "default": 9, SLOW[1]: 3.6})
    assert "Not yet compared with" not in (world.out / "report.html").read_text()
    assert (world.run(resume=True), world.asked, world.paired) == (final, SLOW, SLOW[1:])


@pytest.mark.parametrize(("tuned", "served"), [("passes", TUNED), ("fails", FOUND)])
def test_the_tuned_candidate_replaces_the_bundle_only_through_the_gates(world, monkeypatch, tuned, served):
    shape = ShapeResult(
        sizes={"batch": 3}, between=True, status="unchanged", speedup=1, latency_ms=Latencies()
    )
    nothing = {"coverage": None, "patches": [], "failed_modes": {}, "failed_gates": [], "notes": ["Seen."]}
    passages = [Between(shape=shape, unsound_compile=False, **nothing)]
    monkeypatch.setattr(results, "verify_between", lambda *_: passages.pop())
    world.tuned = tuned
    result = world.run("--shapes", "batch=2,4", "--no-memory")
    assert read_bundle(world.out).patches == served.patches
    assert [one["speedup"] for one in result["shapes"]] == [*[10 / served.latency_ms] * 2, 1]
    assert {gate["status"] for gate in result["gates"]} == {"passed"}
    assert any("A finalist failed" in note for note in result["notes"]) is (tuned == "fails")
    assert result["notes"].count("At the sizes between (batch=3): Seen.") == 1
    assert (result["missing_modes"], world.asked) == ([], SLOW * 2)


@pytest.mark.parametrize(("first", "again"), [(Examined(15.0), SLOW[1:]), (Examined(fault=WRONG), SLOW)])
def test_only_a_time_that_decides_nothing_is_taken_from_memory(world, first, again):
    world.modes[SLOW[0]] = first
    before = world.run()
    world.out, world.asked, world.paired = world.out.with_name("again"), [], []
    assert world.run()["baselines_ms"] == before["baselines_ms"]
    assert (world.asked, world.paired) == (again, SLOW[1:])


@pytest.mark.parametrize("terminal", [True, False])
def test_a_wait_is_never_silent(monkeypatch, capsys, terminal):
    monkeypatch.setenv("TTY_COMPATIBLE", str(int(terminal)))
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setattr(progress, "_LINE_EVERY_S", -1)
    with progress.progress(quiet=False) as display:
        display.bar("Compiling", 1, 2)
        display("A line draws the bar again.")
        display.bar("", 2, 2)
    assert ("1/2" if terminal else "Compiling: 1 of 2 done") in capsys.readouterr().err
