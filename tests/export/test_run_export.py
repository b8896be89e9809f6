import json

import pytest
import torch

from kernelopt.cli.main import main
from kernelopt.ir.aten import GraphIndex
from kernelopt.records.patch import Patch
from kernelopt.records.result import RunResult
from kernelopt.records.subject import Subject
from kernelopt.runtime.compile.trace import trace_model
from kernelopt.tools.workload import build, build_class
from tests.bundles import bundle_for

MODEL = """
import torch

class Model(torch.nn.Linear):
    def forward(self, x):
        return super().forward(x).relu()

def get_inputs():
    return [torch.randn(4, 8)]

def get_init_inputs():
    return [8, 8]
"""


def finished_run(folder, forward=None, **fields):
    (folder / "model.py").write_text(MODEL)
    subject = Subject(model=str(folder / "model.py"))
    if forward:
        built = build(subject)
        (graph,) = trace_model(built.model, built.args)
        region = GraphIndex(graph).cut(["relu"]).region
        words = {"description": "", "family": "relu"}
        source = f"def forward(x0):\n    return {forward}\n"
        patches = [
            Patch(kind="graph", fingerprint=region.fingerprint, region=region, source=source, **words),
            Patch(kind="dispatch", fingerprint=graph.fingerprint, source="EAGER = True", **words),
        ]
        bundle_for(folder / "bundle", built.model, built.args, patches)
    fields = {"status": "optimized", "subject": subject, "settings": {"workers": {"sandbox": "off"}}} | fields
    (folder / "result.json").write_text(RunResult(device="cpu", **fields).model_dump_json())
    return subject


def test_a_run_is_exported_only_when_the_file_passes_gate_3(tmp_path, capsys):
    to = tmp_path / "new" / "solution.py"
    subject = finished_run(tmp_path, "x0.clamp(min=0)")
    assert main(["export", str(tmp_path), "--to", str(to), "--json"]) == 0
    answer = json.loads(capsys.readouterr().out)
    assert (answer["patches"], answer["gates"][0]["status"]) == (2, "passed")
    built, good = build(subject), to.read_text()
    with torch.no_grad():
        torch.testing.assert_close(build_class(subject, to)(*built.args), built.model(*built.args))

    finished_run(tmp_path, "x0.abs()")
    assert main(["export", str(tmp_path), "--to", str(to)]) == 1
    assert "fails gate 3" in capsys.readouterr().err
    assert to.read_text() == good

    to.write_text(good.replace("clamp", "clip"))
    assert main(["export", str(tmp_path), "--to", str(to)]) == 2
    assert "was edited since" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("fields", "to", "message"),
    [
        ({"status": "failed"}, "new.py", "failed"),
        ({"status": "unchanged"}, "model.py", "not an earlier export"),
        ({"status": "unchanged"}, "new.txt", "ends in .py"),
        ({"status": "unchanged", "subject": Subject(model="resnet50")}, "new.py", "kernelopt.load"),
        ({"status": "unchanged", "subject": Subject(model="/absent/model.py")}, "new.py", "--model"),
        ({}, "new.py", "not a bundle"),
    ],
)
def test_bad_input_writes_nothing(tmp_path, capsys, fields, to, message):
    finished_run(tmp_path, **fields)
    assert main(["export", str(tmp_path), "--to", str(tmp_path / to)]) == 2
    assert message in capsys.readouterr().err
    assert sorted(path.name for path in tmp_path.iterdir()) == ["model.py", "result.json"]
    assert (tmp_path / "model.py").read_text() == MODEL
