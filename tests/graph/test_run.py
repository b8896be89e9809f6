"""Whole runs on the CPU. The model sums after a large matmul, so the gain is far beyond any timing noise."""

import json
import secrets
import shutil
from contextlib import closing
from types import SimpleNamespace

import pytest
import torch

import kernelopt
from kernelopt.agents.targets import region_target
from kernelopt.cli.main import main
from kernelopt.configs.layers import resolve
from kernelopt.errors import UncoveredCallError
from kernelopt.graph.context import Context
from kernelopt.graph.nodes import gate_seed
from kernelopt.graph.nodes.finalists import submission_of
from kernelopt.graph.nodes.first_look import begin_run
from kernelopt.graph.nodes.mode_settings import with_settings
from kernelopt.graph.nodes.trial import Bench
from kernelopt.graph.reverify import reverify
from kernelopt.ir.aten import GraphIndex
from kernelopt.records.bundle import Coverage
from kernelopt.records.patch import Patch
from kernelopt.records.result import RunResult
from kernelopt.records.roles import Brief
from kernelopt.records.search import Attempt, Candidate, Draft, Plan
from kernelopt.records.subject import Subject
from kernelopt.runtime.bundle import read_bundle, save_bundle
from kernelopt.runtime.compile.patches import load_source
from kernelopt.runtime.loader import applied
from kernelopt.tools.capture import first_look, signature_of
from kernelopt.tools.worker import using
from kernelopt.verification import gates
from kernelopt.verification.cases.trials import patch_trials
from tests.bundles import router_of

MODEL = """
import torch


class Model(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.linear = torch.nn.Linear(512, 2048)

    def forward(self, x):
        return self.linear(x).sum(1)


def get_inputs():
    return [torch.randn(256, 512)]


def get_init_inputs():
    return []
"""
QUICK = ["--device", "cpu", "--effort", "quick", "--sandbox", "off", "--no-memory"]


def command(*words):
    return main([str(word) for word in words])


def model_file(folder, text=MODEL):
    path = folder / "model.py"
    path.write_text(text)
    return path


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    """A run that was interrupted in gate 3, then resumed from a copy of its folder."""
    root = tmp_path_factory.mktemp("run")

    def interrupted(*_):
        raise KeyboardInterrupt

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(gates, "check_bundle", interrupted)
        assert command("run", "--model", model_file(root), "--out", root / "first", *QUICK) == 130
    assert not (root / "first" / "result.json").exists()
    searched = (root / "first" / "candidates.jsonl").read_text()
    folder = shutil.copytree(root / "first", root / "moved")
    assert command("run", "--resume", folder) == 0
    assert (folder / "candidates.jsonl").read_text() == searched
    return folder


def test_a_run_releases_a_verified_bundle(finished):
    result = RunResult.model_validate_json((finished / "result.json").read_text())
    assert result.status == "optimized"
    assert [gate.status for gate in result.gates] == ["passed"] * 4
    assert result.speedup >= result.speedup_low > 1.01
    assert {(patch.kind, patch.author) for patch in result.patches} >= {("graph", "playbook")}
    assert any("no Triton kernel was timed" in note for note in result.notes)
    assert (finished / "report.html").exists()
    lines = [json.loads(line) for line in (finished / "candidates.jsonl").read_text().splitlines()]
    assert [line["id"] for line in lines if line["record"] == "candidate"] == [
        node.id for node in result.tree
    ]
    assert sum(line["record"] == "attempt" for line in lines) == len(result.attempts) > 0
    model, x = load_source(MODEL).Model().eval(), torch.randn(256, 512)
    fast = kernelopt.load(model, finished / "bundle", strict=True)
    with torch.no_grad():
        torch.testing.assert_close(fast(x), model(x), rtol=1e-4, atol=1e-3)
    assert applied(fast) == {patch.id for patch in result.patches}


def test_the_finalist_meets_seeds_that_the_search_never_saw(finished, tmp_path, monkeypatch):
    settings = resolve({"model": str(model_file(tmp_path)), "device": "cpu", "out": str(tmp_path / "run")})
    manifest = read_bundle(finished / "bundle").manifest
    state = {
        "signature": SimpleNamespace(model=manifest.model, call=manifest.covers[0].call),
        "candidates": [],
        "playbook_best": None,
        "baselines_ms": {"default": 1.0},
    }
    monkeypatch.setattr(gate_seed, "secrets", secrets)
    with closing(begin_run(Context(), settings)) as context:
        seeds = [submission_of(state, context, [], tmp_path / name).seed for name in "ab"]
    met = [
        {trial.seed for trial in patch_trials([seed + at for at in range(settings.gates.seeds)])}
        for seed in (settings.seed, *seeds)
    ]
    assert len(set.union(*met)) == sum(map(len, met))


def test_a_buffer_that_the_first_call_fills_is_no_part_of_the_models_identity(tmp_path):
    lazy = MODEL.replace("2048)\n", "2048)\n        self.register_buffer('table', None)\n").replace(
        "        return self.linear", "        self.table = torch.ones(3)\n        return self.linear"
    )
    subject = Subject(model=str(model_file(tmp_path, lazy)), device="cpu")
    assert first_look(subject)[1].model == signature_of(subject).model


def test_a_finished_run_prints_its_result_again(finished, capsys):
    assert command("run", "--resume", finished, "--json") == 0
    printed = capsys.readouterr()
    assert json.loads(printed.out) == json.loads((finished / "result.json").read_text())
    assert "This run has finished" in printed.err


def test_one_command_verifies_a_bundle_from_another_machine(finished, tmp_path):
    saved = read_bundle(finished)
    foreign = [evidence.model_copy(update={"torch": "2.0.0"}) for evidence in saved.manifest.evidence]
    bundle = save_bundle(
        tmp_path / "bundle", saved.patches, saved.manifest.model_copy(update={"evidence": foreign})
    )
    model, x = load_source(MODEL).Model().eval(), torch.randn(256, 512)
    with torch.no_grad():
        with pytest.raises(UncoveredCallError, match="reverify"):
            kernelopt.load(model, bundle, strict=True)(x)
        assert command("reverify", bundle, "--model", model_file(tmp_path)) == 0
        torch.testing.assert_close(
            kernelopt.load(model, bundle, strict=True)(x), model(x), rtol=1e-4, atol=1e-3
        )


def test_a_bundle_whose_shapes_have_different_patches_is_verified_again(finished, tmp_path):
    saved = read_bundle(finished)
    (own,), (patch, *_) = saved.manifest.covers, saved.patches
    file = model_file(tmp_path, "batch_size = 256" + MODEL.replace("randn(256", "randn(batch_size"))
    subject = own.subject.model_copy(update={"model": str(file), "sizes": {"batch": 128}})
    other = Patch(
        kind="dispatch", fingerprint="elsewhere", source="EAGER = True", description="", family=patch.family
    )
    covers = [own, Coverage(call=signature_of(subject).call, patches=[other.id], subject=subject)]
    manifest = saved.manifest.model_copy(update={"covers": covers})
    bundle = save_bundle(tmp_path / "bundle", [*saved.patches, other], manifest)
    own_verdict, other_verdict = reverify(bundle, resolve({"model": subject.model}))
    assert own_verdict.accepted
    assert [gate.guilty for gate in other_verdict.gates if gate.status == "failed"] == [[other.id]]


def test_optimize_covers_several_shapes_and_the_sizes_between(tmp_path):
    class Local(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.linear = torch.nn.Linear(512, 2048)

        def forward(self, x, *, shift):
            return {"total": self.linear(x).sum(1), "shift": shift}

    model = Local().eval()
    options = {
        "shapes": {"batch": [128, 256]},
        "effort": "quick",
        "use.memory": False,
        "workers.sandbox": "off",
    }
    result = kernelopt.optimize(model, torch.randn(128, 512), {"shift": 3}, quiet=True, **options)
    assert [(shape.sizes["batch"], shape.status) for shape in result.result.shapes] == [
        (size, "optimized") for size in (128, 256, 193)
    ]
    fast = kernelopt.load(model, result.save(tmp_path / "saved"), strict=True)
    with torch.no_grad():
        for size in (128, 150, 201, 255):
            x = torch.randn(size, 512)
            torch.testing.assert_close(fast(x, shift=3), model(x, shift=3), rtol=1e-4, atol=1e-3)
        with pytest.raises(UncoveredCallError):
            fast(torch.randn(257, 512), shift=3)
    router = router_of(fast)
    assert (kernelopt.stats(fast).patched, kernelopt.stats(fast).fallback) == (4, 0)
    assert router.stitched[None].backend.graphs == 1
    assert router.stitched[None].applied
    first, second, between = (set(shape.patches) for shape in result.result.shapes)
    assert "batch=255" in result.result.shapes[-1].gates[2].notes[-1]
    assert between <= first | second == {patch.id for patch in result.result.patches}
    assert {attempt.sizes["batch"] for attempt in result.result.attempts} == {128, 256}


def test_a_spent_time_budget_stops_the_search_and_says_so(tmp_path, capsys):
    assert (
        command(
            "run",
            "--model",
            model_file(tmp_path),
            "--out",
            tmp_path / "run",
            "--budget",
            "0.01s",
            "--json",
            *QUICK,
        )
        == 0
    )
    result = json.loads(capsys.readouterr().out)
    assert result["status"] == "unchanged"
    assert "The search stopped early: the time budget ran out." in result["notes"]


def test_a_hanging_and_a_crashing_patch_cost_only_themselves(tmp_path):
    options = {
        "model": str(model_file(tmp_path)),
        "out": str(tmp_path / "run"),
        "device": "cpu",
        "use.memory": False,
    }
    context = begin_run(Context(), resolve({**options, "workers": {"sandbox": "off", "patch_timeout_s": 10}}))
    bodies = ["while True:\n        x = x + 0", "return x.new_empty(2**46)", "return x @ w.sum(0) + b.sum()"]
    with closing(context), using(context.pool):
        capture, _ = context.pool.call(first_look, context.subject)
        context.fit(capture)
        index = GraphIndex(capture.graphs[0])
        region = index.cut(index.nodes).region
        target = region_target(region, [index], capture)
        plan = Plan(kind="graph", family="sum", approach="", targets=[target])
        bench = Bench(
            context,
            Brief(subject=context.subject, capture=capture),
            [Candidate(id="baseline", latency_ms=1e3, description="")],
        )
        hung, crashed, good = (
            bench.attempt(
                Attempt(plan=plan, round=1),
                Draft(
                    patches=[
                        Patch(
                            kind="graph",
                            fingerprint=region.fingerprint,
                            region=region,
                            source=f"OPAQUE = True\n\n\ndef forward(x, b, w):\n    {body}\n",
                            description="",
                            family="sum",
                        )
                    ]
                ),
            )
            for body in bodies
        )
    assert "timeout" in hung.error
    assert "allocate" in crashed.error
    assert good.error is None and good.candidate in bench.candidates


def test_the_best_candidate_is_timed_with_autotuning_when_that_mode_would_beat_it(finished, tmp_path):
    options = {"model": str(model_file(tmp_path)), "out": str(tmp_path / "run"), "device": "cpu"}
    context = begin_run(Context(), resolve({**options, "use.memory": False, "workers.sandbox": "off"}))
    best = Candidate(id="best", latency_ms=1e3, description="", patches=read_bundle(finished).patches)
    with closing(context), using(context.pool):
        state = {
            "capture": context.pool.call(first_look, context.subject)[0],
            "round": 1,
            "candidates": [best],
        }
        context.fit(state["capture"])
        (child,) = with_settings(state, context, [best], {"default": 2e3, "max-autotune": 900})
        *kept, tuning = child.patches
        context.settings = context.settings.model_copy(update={"keep_vendor_calls": True})
        assert not with_settings(state, context, [best], {"default": 2e3, "max-autotune": 900})
        assert gates.check_static(context.subject, tuning, None, state["capture"].machine).status == "passed"
    assert (child.parent, kept) == ("best", best.patches)
    assert '"max_autotune": True' in tuning.source


def test_nothing_to_gain_is_unchanged_and_exit_0(tmp_path, capsys):
    plain = model_file(tmp_path, MODEL.replace(".sum(1)", ""))
    assert (
        command("run", "--model", plain, "--out", tmp_path / "run", "--patches", "kernel", "--json", *QUICK)
        == 0
    )
    result = json.loads(capsys.readouterr().out)
    assert (result["status"], result["speedup"], result["patches"]) == ("unchanged", 1.0, [])
    assert {gate["status"] for gate in result["gates"]} == {"skipped"}
    assert result["recommended"] in result["baselines_ms"]
    assert read_bundle(tmp_path / "run").patches == []


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("import no_such_module\n", "no_such_module"),
        (MODEL.replace("class Model", "class Net"), "Model"),
        (MODEL.replace("randn(256, 512)", "randn(256, 7)"), "eager"),
    ],
    ids=["import", "no Model", "fails in eager"],
)
def test_a_bad_model_gets_one_message_and_leaves_no_run(tmp_path, capsys, text, message):
    assert command("run", "--model", model_file(tmp_path, text), "--out", tmp_path / "run", *QUICK) == 2
    printed = capsys.readouterr().err
    assert message in printed.partition("error: ")[2]
    assert "Traceback" not in printed
    assert not (tmp_path / "run").exists()


def test_bad_flags_get_one_message_and_overwrite_nothing(finished, tmp_path, capsys):
    before = {path: path.read_bytes() for path in finished.rglob("*") if path.is_file()}
    cases = {
        "resnet50": ["--model", "resnet5O"],
        "holds another run": ["--model", "resnet18", "--out", finished],
        "holds no run": ["--resume", tmp_path],
        "can't change precision": ["--resume", finished, "--precision", "tf32"],
        "is not the model": ["--resume", finished, "--model", model_file(tmp_path, MODEL + "# edited")],
        "Did you mean 'retune'": ["--model", "resnet18", "--rules", "retuen", "--out", tmp_path / "new"],
    }
    for message, words in cases.items():
        assert command("run", *words) == 2
        assert message in capsys.readouterr().err
    assert {path: path.read_bytes() for path in finished.rglob("*") if path.is_file()} == before
    assert not (tmp_path / "new").exists()
