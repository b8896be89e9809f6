"""docs/tutorial.md, with the playbook's real patch, but without the search and Inductor's compiles."""

import re
import shlex
from pathlib import Path

import pytest
import torch

import kernelopt
from kernelopt.agents.playbook.rule import propose
from kernelopt.agents.playbook.rules.reduced_matmul import RULES
from kernelopt.cli.main import parse
from kernelopt.configs.cards import known_card
from kernelopt.errors import FallbackWarning
from kernelopt.ir.aten import GraphIndex
from kernelopt.records.roles import Brief, Capture
from kernelopt.records.subject import Subject
from kernelopt.runtime import graph_backend
from kernelopt.runtime.compile.trace import trace_model
from tests.bundles import bundle_for

ROOT = Path(__file__).parents[2]
PAGE = (ROOT / "docs/tutorial.md").read_text(encoding="utf-8")


def blocks(language):
    return re.findall(rf"```{language}\n(.*?)```", PAGE, re.DOTALL)


def test_its_commands_exist():
    commands = [parse(shlex.split(line, comments=True)[1:]).command for line in blocks("sh")]
    assert commands == ["run", "warmup", "reverify"]


def test_its_snippets_print_what_it_shows(tmp_path, monkeypatch, capsys):
    shown_model, shown_patch, serve, fall_back, _ = blocks("python")
    source, example = (ROOT / "examples/tagger.py").read_text(), {}
    assert shown_model in source
    exec(source, example)
    model, inputs = example["Model"]().eval(), example["get_inputs"]()
    (graph,) = trace_model(model, inputs)
    capture = Capture(machine=known_card("h100"), graphs=[graph], eager_ms=1.0)
    (patch,) = propose(RULES, GraphIndex(graph), Brief(subject=Subject(model="tagger"), capture=capture))
    assert all(line in patch.source for line in shown_patch.splitlines())

    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(graph_backend, "cached_compile", lambda module, *_: graph_backend.forward_of(module))
    bundle_for("runs/tagger/bundle", model, inputs, [patch])
    exec(serve.replace("from examples.tagger import Model", ""), example)
    torch.testing.assert_close(example["tags"], example["model"](example["clips"]))
    with pytest.warns(FallbackWarning) as warned:
        exec(fall_back, example)
    assert f"FallbackWarning: {warned.pop(FallbackWarning).message}\n" in blocks("text")
    assert capsys.readouterr().out.splitlines() == re.findall(r"print\(.*  # (.*)", serve + fall_back)

    with pytest.warns(FallbackWarning, match=r"Call model\.eval\(\) first"):
        kernelopt.warmup(kernelopt.load(model.train(), "runs/tagger/bundle"))
