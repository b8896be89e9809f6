import importlib
import subprocess
from pathlib import Path
from types import SimpleNamespace

import pytest
import torch

from kernelopt.errors import InputError
from kernelopt.ir.aten import GraphIndex
from kernelopt.records.patch import Patch
from kernelopt.records.subject import Subject
from kernelopt.runtime.compile.trace import trace_model
from kernelopt.tools import baselines
from kernelopt.tools.workload import build, running
from tests.bundles import bundle_for

ROOT = Path(__file__).parents[2]
PAGE = "# Benchmarks\n\n<!-- table one -->\nold\n<!-- end of table one -->\n\nProse.\n"


@pytest.fixture
def tables(monkeypatch):
    monkeypatch.syspath_prepend(ROOT)
    names = ("__main__", "catalog", "hidden_inputs", "markdown", "page", "store")
    return SimpleNamespace(
        **{name.strip("_"): importlib.import_module(f"benchmarks.tables.{name}") for name in names}
    )


@pytest.fixture
def world(tables, monkeypatch, tmp_path):
    world = SimpleNamespace(
        measured=[], stops_at=None, card="H200", commit="abc", source="1", page=tmp_path / "page.md"
    )

    def part(setup):
        if setup.folder.name == world.stops_at:
            raise KeyboardInterrupt
        world.measured.append(setup.folder)
        return f"{setup.folder.name} on {world.card}"

    for name in list(tables.catalog.TABLES):
        monkeypatch.delitem(tables.catalog.TABLES, name)
    for name, parts in {"one": "ab", "two": "c"}.items():
        table = tables.catalog.Table(name.title(), dict.fromkeys(parts, part), ", ".join)
        monkeypatch.setitem(tables.catalog.TABLES, name, table)
    monkeypatch.setattr(tables.store, "FILE", tmp_path / "tables.json")
    monkeypatch.setattr(tables.store, "_card", lambda: world.card)
    monkeypatch.setattr(tables.store, "_commit", lambda _: world.commit)
    monkeypatch.setattr(tables.store, "_LIBRARIES", ["torch"])
    monkeypatch.setattr(tables.store, "source_digest", lambda: world.source)
    monkeypatch.setattr(tables.page, "FILE", world.page)
    world.page.write_text(PAGE)
    world.run = lambda *words: tables.main.main(list(words))
    return world


def test_it_goes_on_after_an_interruption_and_a_commit_of_the_docs(world):
    world.stops_at = "b"
    assert world.run() == 130
    assert "not measured yet" in world.page.read_text() and "old" not in world.page.read_text()
    world.stops_at, world.commit = None, "def"
    assert (world.run(), [folder.name for folder in world.measured]) == (0, ["a", "b", "c"])
    page = world.page.read_text()
    assert "<!-- table one -->\n\na on H200, b on H200\n\nMeasured on one H200, at commit abc" in page
    assert "Prose.\n\n## Two\n\n<!-- table two -->\n\nc on H200" in page
    world.page.write_text(PAGE)
    assert (world.run("--write-only"), world.page.read_text(), len(world.measured)) == (0, page, 3)


@pytest.mark.parametrize("change", [{"card": "H100"}, {"source": "2"}])
def test_two_cards_or_commits_are_never_mixed(world, capsys, change):
    assert world.run() == 0
    page, _ = world.page.read_text(), vars(world).update(change)
    assert (world.run("two"), world.page.read_text()) == (2, page)
    assert "--start-over" in capsys.readouterr().err
    assert world.run("two", "--start-over") == 0
    assert "a on" not in world.page.read_text() and f"c on {world.card}" in world.page.read_text()
    assert world.measured[-1] != world.measured[-2]


def test_changes_that_are_in_no_commit_are_refused(tables, monkeypatch, tmp_path):
    monkeypatch.setattr(tables.store, "ROOT", tmp_path)
    with pytest.raises(InputError, match="--commit"):
        tables.store._commit(None)
    subprocess.run(["git", "init", "-q", tmp_path], check=True)
    (tmp_path / "tools").mkdir()
    (tmp_path / "tools/new.py").touch()
    with pytest.raises(InputError, match="tools/"):
        tables.store._commit("abc")


def test_every_model_file_is_in_a_table(tables):
    parts = tables.catalog.TABLES["models-bfloat16"].parts.values()
    named = [name for part in parts for name in part.keywords["names"]]
    assert sorted(named) == sorted(file.stem for file in (ROOT / "benchmarks/models").glob("*.py"))


def test_a_table_names_what_is_behind_and_what_misses_the_hidden_inputs(tables):
    def problem(number, best):
        over = {"eager": 4, "compile": 2, "compile_best": best}
        return {"level": 1, "id": number, "name": "", "status": "optimized", "folder": "", "over": over}

    hidden = {"L1/5": ["passed"] * 4, "L1/10": ["passed", "differs by 2"]}
    text = tables.markdown.kernelbench(
        [{"problems": [problem(5, 2), problem(10, 0.5)], "notes": [], "hidden": hidden}]
    )
    assert "| 1 | 2 | 2 | 1 | 4.00× | 2.00× | 1.00× | not measured | not measured |" in text
    assert "Behind the best mode: L1/10 (0.50×)." in text and "L1/10, hidden inputs 2: differs by 2." in text


def test_the_tables_of_generation_and_serving_take_what_their_scripts_write(tables, monkeypatch, tmp_path):
    monkeypatch.syspath_prepend(ROOT / "benchmarks")
    generation, traffic = map(importlib.import_module, ("generation", "traffic"))
    case = generation.row(tmp_path / "llama") | {"ms a token": 0.7}
    assert "| ms a token | 0.700 |" in tables.markdown.generation([[case]])

    def way(rate):
        passes = [{"requests_per_s": each, "p50_ms": 1.0, "p99_ms": 2.0} for each in (rate, rate, 100.0)]
        return {"passes": passes, "warm_up_s": 9.0, "reserved_mb": 1234.5, "error": 0.0}

    ways = {name: way(200.0 if name == traffic.OURS else 100.0) for name in traffic.WAYS}
    starts = {key: {"compile": 12.0, "load": 3.0} for key in ("cold", "warm", "saved")}
    mixed = ways | {"over_the_best": traffic.compared(ways)}
    text = tables.markdown.serving([{"mixed": mixed, "first_call_s": starts}])
    assert "| KernelOPT | 200 | 1.00 | 2.00 | 9.00 | 1,234 |" in text
    assert "2.00×, 2.00×, 1.00× the throughput" in text and "| warm | 12.0 | 3.00 |" in text


def test_a_shortcut_for_positive_inputs_misses_the_hidden_ones(tables, tmp_path, monkeypatch):
    (tmp_path / "model.py").write_text(
        "import torch\nModel = torch.nn.ReLU\nget_inputs = lambda: [torch.rand(8)]\n"
    )
    (tmp_path / "hidden.py").write_text(
        "import torch\nget_hidden_inputs = lambda: [[torch.ones(8) * by] for by in (3, -1)]\n"
    )
    subject = Subject(model=str(tmp_path / "model.py"))
    with running(subject):
        built = build(subject)
        (graph,) = trace_model(built.model, built.args)
        region = (index := GraphIndex(graph)).cut(index.nodes).region
        words = {"description": "", "family": "copy"}
        source = "def forward(x):\n    return x.clone()\n"
        patches = [
            Patch(kind="graph", fingerprint=region.fingerprint, region=region, source=source, **words),
            Patch(kind="dispatch", fingerprint=graph.fingerprint, source="EAGER = True\n", **words),
        ]
        bundle = bundle_for(tmp_path / "bundle", built.model, built.args, patches)
    monkeypatch.setattr(baselines, "baseline", lambda model, _: model)
    verdicts = tables.hidden_inputs.compared(subject, str(bundle), str(tmp_path / "hidden.py"))
    torch.compiler.reset()
    assert verdicts == ["passed", "differs by 1, where `torch.compile` passes"]
