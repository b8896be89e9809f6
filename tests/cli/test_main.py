import subprocess
import sys
from pathlib import Path

import pytest

from kernelopt.cli.main import main
from kernelopt.cli.summary import summary
from kernelopt.records.result import RunResult
from kernelopt.records.subject import Subject


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["report", "~no-such-user/run"], "Write ~/NAME"),
        (["report", "x" * 300], "too long"),
        (["memory", "--path", "x" * 300], "too long"),
        (["run", "--model", "resnet18", "--preset", "paper"], "needs an LLM"),
        (["bench", "--models", ".", "--preset", "paper"], "needs an LLM"),
        (["report", "\x1b[2Jrun"], " [2Jrun has no"),
    ],
)
def test_bad_input_gets_one_line(tmp_path, monkeypatch, capsys, words, message):
    monkeypatch.chdir(tmp_path)
    assert main(words) == 2
    (line,) = capsys.readouterr().err.splitlines()
    assert message in line
    assert not list(tmp_path.iterdir())


def test_a_reader_may_stop_early():
    recorded = Path(__file__).parents[1] / "recorded" / "rows.py"
    command = [sys.executable, "-m", "kernelopt", "inspect", recorded]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        process.stdout.close()
        assert (process.stderr.read(), process.wait()) == (b"", 0)


@pytest.mark.parametrize(
    ("fields", "needed"),
    [
        ({}, "on cuda, in eval mode, under torch.no_grad()"),
        ({"dtype": "float16"}, "in float16, in eval mode, under torch.no_grad()"),
        ({"precision": "tf32"}, "allow_tf32 = True"),
        ({"autocast": "bfloat16"}, 'torch.autocast("cuda", torch.bfloat16)'),
    ],
)
def test_the_summary_says_how_to_call_the_result(fields, needed):
    subject = Subject(model="resnet18", device="cuda", **fields)
    assert summary(RunResult(status="optimized", device="card", subject=subject, bundle="b")).endswith(needed)


def test_a_model_without_its_flag_gets_a_hint(capsys):
    with pytest.raises(SystemExit, match="2"):
        main(["run", "model.py"])
    assert "write --model model.py" in capsys.readouterr().err
