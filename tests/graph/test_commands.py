"""`targets`, `try` and `release`, on the runs that release 0.1.0 stored."""

import json
import shutil
import threading
from pathlib import Path
from types import SimpleNamespace

import pytest

from kernelopt.cli.main import main
from kernelopt.configs.settings import MemorySettings
from kernelopt.graph import saved_run
from kernelopt.graph.commands import release, targets
from kernelopt.graph.commands.tries import Source
from kernelopt.graph.nodes import finalists
from kernelopt.graph.store.lock import held
from kernelopt.graph.store.progress import read_progress, write_progress
from kernelopt.memory.experience import Memory
from kernelopt.records.gates import GateResult, Speed, Verdict
from kernelopt.records.tries import Contest
from kernelopt.report.folders import read_result
from kernelopt.runtime.bundle import read_bundle, save_bundle
from kernelopt.runtime.calls import torch_version
from kernelopt.tools.device.intervals import Bounds
from kernelopt.verification.cases.trials import patch_trials

# Far faster than the original, and far slower than what the stored bundle has.
HALFWAY = '''"""Sum the columns in groups of 16."""

import torch

OPAQUE = True
CONFIGS = [{"bias": 0}, {"bias": 1}]


def prepare(w0, w1):
    return CONFIG["bias"] * w0.sum(), w1.reshape(512, 128, 16).sum(2)


def forward(x0, bias, grouped):
    return torch.mm(x0, grouped).sum(1) + bias
'''
WHOLE = "addmm..sum_1"


@pytest.fixture
def ask(tmp_path, monkeypatch, capsys):
    """Runs a command in a copy of the stored files, and gives its exit code and its JSON or its error."""
    monkeypatch.chdir(shutil.copytree(Path(__file__).parents[1] / "stored" / "0.1.0", tmp_path / "stored"))
    Path("halfway.py").write_text(HALFWAY)
    # As `kernelopt reverify` would, under a newer torch.
    old = read_bundle("finished")
    evidence = [one.model_copy(update={"torch": torch_version()}) for one in old.manifest.evidence]
    save_bundle(old.path, old.patches, old.manifest.model_copy(update={"evidence": evidence}))

    def ask(*words, model=("--model", "models/summed.py")):
        memory = ["--memory", "memory.sqlite"] if words[0] in ("release", "run") else []
        code = main([*words, *model, *memory, "--json"])
        out, err = capsys.readouterr()
        return code, json.loads(out) if out else err

    return ask


def always_a_gain(monkeypatch):
    def contend(_, patches):
        ids = [patch.id for patch in patches]
        return Contest(latency_ms=0.1, speedup=2, speedup_low=1.9, speedup_high=2.1, applied=ids)

    monkeypatch.setattr(saved_run.Place, "contend", contend)
    monkeypatch.setattr("kernelopt.graph.commands.tries.alone_us", lambda *_: None)


def answering(monkeypatch, wrong=False):
    """Stands in for the gates, and gives the list of their submissions."""
    seen, times = [], {"optimized": 0.1, "default": 1.0, "eager": 1.0}
    ratios = {"default": 10.0, "eager": 10.0}

    def invoke(given):
        seen.append(given["submission"])
        gates = [GateResult.of(at, "failed" if wrong and at == 3 else "passed", "So.") for at in (1, 2, 3, 4)]
        speed = None if wrong else Speed(latency_ms=times, speedup=ratios, speedup_low=ratios)
        return {"verdict": Verdict(accepted=not wrong, gates=gates, speed=speed)}

    monkeypatch.setattr(finalists, "gates_graph", SimpleNamespace(invoke=invoke))
    monkeypatch.setattr(finalists, "paired_with", lambda *_, **__: None)
    monkeypatch.setattr(release, "lead_over", lambda *_: Bounds(1.9, 2.0, 2.1))
    return seen


def remember_original(time_us):
    progress = read_progress(Path("finished"), 1)
    changed = {"originals_us": dict.fromkeys(progress.originals_us, time_us)}
    write_progress(Path("finished"), 1, progress.model_copy(update=changed))


def outputs(run):
    return {
        file.name: file.read_bytes() for file in [*Path(run, "bundle").iterdir(), Path(run, "result.json")]
    }


def test_a_patch_reaches_the_bundle_only_if_it_is_right_and_faster(ask, monkeypatch):
    at, before, old = ("--at", "batch=256"), outputs("finished"), read_bundle("finished")
    (target,) = ask("targets", "finished", WHOLE, *at)[1]["targets"]
    assert (target["kind"], target["patched_by"]) == ("graph", ["reduced-matmul"])
    assert "def reference(" in target["brief"]
    Path("start.py").write_text("OPAQUE = True\n" + target["starting_patch"])
    remember_original(1.0)
    Path("broken.py").write_text("def forward(:")
    code, found = ask("try", "finished", target["id"], "broken.py", "start.py", *at)
    assert (code, [(one["passed"], one["kept"]) for one in found["tries"]]) == (0, [(0, 0), (1, 0)])
    assert "syntax error" in found["tries"][0]["error"]
    assert (found["tries"][1]["original_us"], found["tries"][1]["model"]) == (1.0, None)
    assert ask("try", "finished", WHOLE, "broken.py", *at)[0] == 1

    remember_original(1e6)
    always_a_gain(monkeypatch)
    (tried,) = ask("try", "finished", WHOLE, "halfway.py", "--profile", "--author", "model-written", *at)[1][
        "tries"
    ]
    assert tried["kept"] and tried["profile"]["kernels"]
    code, found = ask("release", "finished")
    (judged,) = found["runs"][0]["judged"]
    assert [gate["status"] for gate in judged["gates"]] == ["passed"] * 4
    assert (code, found["released"], judged["speedup_over_bundle"] < 1) == (1, False, True)
    assert outputs("finished") == before

    seen = answering(monkeypatch)
    assert ask("release", "finished")[1]["released"]
    assert seen[0].seed > max(trial.seed for trial in patch_trials([3, 4]))
    new, result = read_bundle("finished"), read_result(Path("finished"))
    assert (new.manifest.covers[0].patches, new.manifest.between) == (
        old.manifest.covers[0].patches,
        old.manifest.between,
    )
    (patch,) = new.serving(new.manifest.covers[1])
    assert (patch.author, patch.config) == ("model-written", {"bias": 1})
    assert {one.id for one in result.patches} == {one.id for one in new.patches}
    assert ([one.sizes["batch"] for one in result.shapes], result.settings["seed"]) == ([128, 256, 193], 3)
    assert "groups of 16" in Path("finished/report.html").read_text("utf-8")
    assert "halfway" in {entry.strategy for entry in Memory(MemorySettings(path="memory.sqlite")).entries()}
    assert ask("run", "--resume", "finished")[1]["patches"] == json.loads(result.model_dump_json())["patches"]
    assert (ask("release", "finished")[1]["released"], len(seen)) == (False, 1)

    # A crash between the bundle and the result.
    Path("finished/result.json").write_bytes(before["result.json"])
    assert ask("release", "finished")[1]["released"]
    assert (read_result(Path("finished")).patches, len(seen)) == (result.patches, 1)
    shutil.rmtree("finished/tries")
    assert "no record of" in ask("release", "finished")[1]


def test_a_paused_run_is_released_and_keeps_that_when_it_is_resumed(ask, monkeypatch):
    always_a_gain(monkeypatch)
    Path("eager.py").write_text("EAGER = True\n")
    state = ask("targets", "paused", "--patches", "dispatch")[1]
    (target,) = state["targets"]
    assert "sum_1 = sum(addmm" in state["best"][0]["graph"]
    assert ask("try", "paused", target["id"], "eager.py")[1]["tries"][0]["kept"]
    answering(monkeypatch, wrong=True)
    code, found = ask("release", "paused")
    assert (code, Path("paused/bundle").exists()) == (1, False)
    assert "failed gate 3" in found["text"]
    assert "eager" not in {patch.family for patch in read_progress(Path("paused"), 0).best.patches}

    seen = answering(monkeypatch)
    assert ask("try", "paused", target["id"], "eager.py")[1]["tries"][0]["kept"]
    assert ask("release", "paused")[1]["released"]
    released = read_bundle("paused").patches
    assert "eager" in {patch.family for patch in released}
    Path("paused/handoff/round2-coder-plan1-try1.reply.md").write_text('{"patches": [], "gave_up": "No."}')
    while (found := ask("run", "--resume", "paused")[1])["status"] == "waiting":
        for request in found["requests"]:
            Path(request.replace(".request.", ".reply.")).write_text('{"keep": false, "reason": "No."}')
    assert read_bundle("paused").patches == released
    assert {patch["id"] for patch in found["patches"]} == {patch.id for patch in released}
    assert len({one.seed for one in seen}) == len(seen) == 3


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["targets", "models"], "holds no run"),
        (["release", "finished", "nowhere/"], "holds no run"),
        (["targets", "finished", "--at", "batch=7"], "It has: batch=128; batch=256."),
        (["targets", "paused", "graph-00000000"], "no target has that id"),
        (["targets", "paused", "addmm..nothing"], "`kernelopt targets paused` lists"),
        (["targets", "paused", "3:addmm"], "there is no graph 3"),
        (["targets", "paused", WHOLE, "--patches", "kernel"], "Add --patches graph"),
        (["try", "paused", WHOLE, "missing.py"], "There is no patch file missing.py"),
        (["try", "paused", WHOLE, "halfway.py", "sum_1"], "ends in .py"),
        (["try", "paused", WHOLE, "halfway.py", "--author", "playbook"], "The author can't be"),
    ],
)
def test_bad_input_names_its_fix(ask, words, message):
    code, error = ask(*words)
    assert code == 2 and message in error


def test_a_missing_model_or_card_is_explained(ask, monkeypatch):
    assert "name them with --model" in ask("targets", "paused", model=())[1]
    ask("targets", "paused", "--patches", "dispatch")
    file = Path("paused/tries/progress-1.json")
    file.write_text(json.dumps(json.loads(file.read_text()) | {"card": "NVIDIA H100"}))
    code, error = ask("try", "paused", WHOLE, "halfway.py")
    assert code == 2 and "timed on NVIDIA H100" in error and "Copy the run's folder" in error


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_file_is_the_same_patch_however_it_was_saved(tmp_path, encoding):
    (tmp_path / "patch.py").write_text(HALFWAY, encoding, newline="\r\n")
    assert Source.read(str(tmp_path / "patch.py")).text == HALFWAY


def test_a_second_command_waits_for_the_first(tmp_path):
    order, waiting = [], threading.Event()

    def second():
        with held(tmp_path, lambda _: waiting.set()):
            order.append("second")

    with held(tmp_path):
        (thread := threading.Thread(target=second)).start()
        assert waiting.wait(30)
        order.append("first")
    thread.join()
    assert order == ["first", "second"]


@pytest.mark.parametrize(
    ("kind", "lines", "shown"), [("graph", 10, True), ("graph", 5000, False), ("kernel", 5000, True)]
)
def test_a_long_starting_patch_that_repeats_the_reference_is_left_to_the_json(kind, lines, shown):
    source = "x = x + 1\n" * lines
    assert (source in targets._starter_text(SimpleNamespace(kind=kind, starting_patch=source))) == shown
