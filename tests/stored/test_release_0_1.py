"""What release 0.1.0 stored opens whole. README.md says how each file was made."""

import json
import pkgutil
import runpy
import sqlite3
import sys
import zipfile
from contextlib import closing

import ormsgpack
import pytest
import torch
from langgraph.checkpoint.serde.jsonplus import EXT_PYDANTIC_V2

import kernelopt
import kernelopt.graph.build  # A checkpoint may hold the records of the modules that are imported.
from kernelopt.batch.folder import BatchFolder
from kernelopt.batch.intake import planned
from kernelopt.cli.main import main
from kernelopt.configs.layers import resolve
from kernelopt.configs.settings import MemorySettings
from kernelopt.errors import UncoveredCallError
from kernelopt.graph.store.checkpoints import checkpoints
from kernelopt.graph.store.folder import read_recalled, read_run_file
from kernelopt.memory.experience import Memory
from kernelopt.records.subject import Subject
from kernelopt.report.folders import read_result, read_summary
from kernelopt.runtime.bundle import read_bundle, save_bundle
from kernelopt.runtime.loader import applied
from kernelopt.tools.triton_compile import interpreting
from kernelopt.tools.workload import build, unpickler

CODER_REPLY = """```json
{"patches": [{"description": "Sum the weights once"}], "author": "model-written"}
```
```python
import torch


def prepare(w0, w1):
    return w1.sum(0), w0.sum()


def forward(x0, vector, bias):
    return torch.mv(x0, vector) + bias
```
"""


def command(*words):
    return main([str(word) for word in words])


def content(path):
    return json.loads(path.read_text("utf-8"))


def lost(old, new, path=""):
    """The places where a stored value is missing from what was opened. New fields are no loss."""
    if isinstance(old, dict) and isinstance(new, dict):
        new = {str(key): value for key, value in new.items()}
        if "guard" in new:
            new["any_size"] = new["guard"]["sizes"] == {}
        return [at for key in old for at in lost(old[key], new.get(str(key), ...), f"{path}.{key}")]
    if isinstance(old, list) and isinstance(new, list | tuple) and len(old) == len(new):
        return [at for index, item in enumerate(old) for at in lost(item, new[index], f"{path}[{index}]")]
    return [] if old == new else [f"{path}: {old!r} became {new!r}"]


def assert_whole(old, record):
    assert lost(old, record.model_dump(mode="json")) == []


def model_of(stored, name):
    return runpy.run_path(str(stored / "models" / f"{name}.py"))["Model"]().eval()


def moved(stored):
    """The flags of a user who has carried the run to another place."""
    return ["--model", stored / "models" / "summed.py", "--memory", stored / "memory.sqlite"]


@pytest.mark.parametrize("name", ["bundle", "finished/bundle"])
def test_a_bundle_opens_and_is_saved_again(stored, name):
    old, bundle = content(stored / name / "manifest.json"), read_bundle(stored / name)
    for opened in (bundle, read_bundle(save_bundle(stored / name, bundle.patches, bundle.manifest))):
        assert_whole({key: old[key] for key in old.keys() - {"format", "digest"}}, opened.manifest)
        assert [patch.id for patch in opened.patches] == [entry["id"] for entry in old["patches"]]


def test_triton_patches_serve_their_sizes_and_those_between(stored):
    pytest.importorskip("triton")
    model = model_of(stored, "scaled")
    fast = kernelopt.load(model, stored / "bundle", strict=True)
    with torch.no_grad(), interpreting():
        for size in (2, 8, 7):
            x = torch.randn(size, 24)
            torch.testing.assert_close(fast(x), model(x))
        with pytest.raises(UncoveredCallError):
            fast(torch.randn(9, 24))
    assert applied(fast) == {patch.id for patch in read_bundle(stored / "bundle").patches}


@pytest.mark.parametrize("name", ["finished", "paused"])
def test_every_record_in_a_checkpoint_still_validates(stored, name):
    """Where one doesn't, LangGraph goes on without a word, with a plain dict or an unchecked record."""
    records = []

    def collect(code, data):
        if code == EXT_PYDANTIC_V2:
            records.append((ormsgpack.Ext(code, data), *unpacked(data)[:3]))

    def unpacked(data):
        return ormsgpack.unpackb(data, ext_hook=collect, option=ormsgpack.OPT_NON_STR_KEYS)

    with closing(sqlite3.connect(stored / name / "checkpoints.sqlite")) as database:
        query = "SELECT type, checkpoint FROM checkpoints UNION ALL SELECT type, value FROM writes"
        for kind, data in database.execute(query):
            if kind == "msgpack":
                unpacked(data)
    assert {"Settings", "Capture", "Signature", "Candidate", "Attempt"} <= {record[2] for record in records}
    with checkpoints(stored / name) as saver:
        for packed, module, kind, fields in records:
            strict = pkgutil.resolve_name(f"{module}:{kind}").model_validate(fields)
            assert saver.serde.loads_typed(("msgpack", ormsgpack.packb(packed))) == strict
            assert lost(fields, strict.model_dump()) == []
    assert_whole(content(stored / name / "run.json"), read_run_file(stored / name))


def test_a_finished_run_gives_its_result_and_its_report(stored, capsys):
    run = stored / "finished"
    old = content(run / "result.json")
    assert_whole(old, read_result(run))
    assert command("run", "--resume", run, *moved(stored), "--json") == 0
    assert lost(old | {"bundle": str(run / "bundle")}, json.loads(capsys.readouterr().out)) == []
    assert command("report", run) == 0
    page = (run / "report.html").read_text("utf-8")
    assert "batch=193" in page
    assert all(patch["family"] in page for patch in old["patches"])


def test_a_paused_run_resumes_to_the_end(stored):
    run = stored / "paused"
    (recalled,) = read_recalled(run)
    assert_whole(content(run / "recalled.json")["patches"][0], recalled)
    (run / "handoff" / "round2-coder-plan1-try1.reply.md").write_text(CODER_REPLY)
    assert command("run", "--resume", run, *moved(stored)) == 0
    for request in run.glob("handoff/*.request.md"):
        assert "reviewer" in request.name
        request.with_name(request.name.replace("request", "reply")).write_text(
            '{"keep": true, "reason": "Right."}'
        )
    assert command("run", "--resume", run, *moved(stored)) == 0
    result = read_result(run)
    assert (result.status, [gate.status for gate in result.gates]) == ("optimized", ["passed"] * 4)
    tried = {attempt.plan.family: attempt.error for attempt in result.attempts}
    assert tried == {"reduced-matmul": None, "sum-first": None}
    assert result.usage.calls >= 4


def test_a_run_is_exported_and_verified_again(stored):
    zipfile.ZipFile(stored / "batch" / "resume.zip").extractall(stored / "unpacked")
    (run,) = stored.glob("unpacked/runs/*summed")
    file, before = stored / "models" / "summed.py", read_bundle(run)
    assert command("export", run, "--to", stored / "new.py", "--model", file, "--no-verify") == 0
    assert "w1.split(1024)" in (stored / "new.py").read_text()
    assert command("reverify", run, "--model", file) == 0
    after = read_bundle(run)
    assert after.patches == before.patches
    assert after.manifest.evidence[-1] != before.manifest.evidence[-1]


def test_a_batch_resumes_and_is_compared_and_reported(stored, capsys):
    old, batch = content(stored / "batch" / "summary.json"), stored / "resumed"
    assert_whole(old, read_summary(stored / "batch"))
    assert command("bench", "--resume", stored / "batch" / "resume.zip", "--out", batch) == 0
    assert_whole({key: old[key] for key in ("problems", "geomean", "overall")}, read_summary(batch))
    capsys.readouterr()
    assert command("compare", stored / "batch", batch, "--json") == 0
    compared = json.loads(capsys.readouterr().out)
    assert ([pair["ratio"] for pair in compared["problems"]], compared["settings"]) == ([1.0, 1.0], {})
    assert command("report", stored / "batch") == 0
    assert "summed" in (stored / "batch" / "report.html").read_text("utf-8")


def test_the_same_command_goes_on_with_a_batch_although_the_coders_defaults_changed(stored):
    folder = BatchFolder(stored / "unpacked")
    folder.restore((stored / "batch" / "resume.zip").read_bytes())
    saved = folder.plan()
    newer = saved.settings.model_copy(update={"search": resolve({"effort": saved.settings.effort}).search})
    assert newer.search.tries != saved.settings.search.tries
    assert planned(folder, newer, []).problems == saved.problems


def test_a_memory_keeps_its_entries_and_patches(stored):
    with closing(sqlite3.connect(stored / "memory.sqlite")) as database:
        rows = database.execute("SELECT id, gpu, patch FROM patches ORDER BY position DESC").fetchall()
    memory = Memory(MemorySettings(path=str(stored / "memory.sqlite")))
    assert [entry.status for entry in memory.entries()] == ["ACCEPTED", "ACCEPTED", "REJECTED", "ACCEPTED"]
    assert {entry.strategy for entry in memory.guidelines(rows[0][1], ["graph"])} == {"reduced-matmul"}
    assert [patch.author for _, patch in memory.patches()] == ["model-written", "playbook", "playbook"]
    for (key, card, text), (gpu, patch) in zip(rows, memory.patches(), strict=True):
        assert_whole(json.loads(text), patch)
        assert (patch.id, gpu, patch.region.fingerprint) == (key, card, patch.fingerprint)
    rules = memory.library.rules().values()
    assert [(rule.author, len(rule.evidence)) for rule in rules] == [("model-written", 1), ("playbook", 2)]
    assert {rule.source for rule in rules} == {patch.source for _, patch in memory.patches()}


def test_a_config_means_what_it_meant(stored):
    old = content(stored / "paused" / "run.json")["settings"]
    old["model"], old["memory"]["path"] = str(stored / "models" / "summed.py"), str(stored / "memory.sqlite")
    # The file sets neither, and the changelog gives their new defaults.
    old["llm"] |= {"reply_tokens": None, "timeout_s": 900}
    assert_whole(old, resolve({"llm.model": "handoff", "out": "paused"}, stored / "config.yaml"))


@pytest.mark.skipif(sys.version_info[:2] != (3, 11), reason="a stash holds Python 3.11's bytecode")
def test_a_stash_rebuilds_a_notebooks_custom_op(stored):
    built = build(Subject(model=f"stash:{stored / 'stash'}"))
    assert built.model(*built.args).tolist() == [6, 8, 10, 12]


def test_each_function_that_a_stash_may_name_is_found(tmp_path):
    names = (
        "imported_op rebuilt_op rebuilt_kernel found parametrized cached cached_property dispatcher itself"
    )
    for name in names.split():
        file = tmp_path / "model.pt"
        torch.save(len, file)
        with zipfile.ZipFile(file) as archive:
            parts = {part: archive.read(part) for part in archive.namelist()}
        with zipfile.ZipFile(file, "w") as archive:
            pickled = f"ckernelopt.tools.subject.pickling\n_{name}\n."
            for part, data in parts.items():
                archive.writestr(part, pickled if part.endswith("data.pkl") else data)
        assert callable(unpickler.load(file, None, 0))
