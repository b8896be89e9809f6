import json
from pathlib import Path

import pytest

from kernelopt.cli.main import main

EXAMPLES = Path(__file__).parents[2] / "examples" / "verify"
REFERENCE = EXAMPLES / "reference.py"


@pytest.fixture
def verify(capsys, tmp_path):
    (tmp_path / "config.json").write_text('{"workers": {"count": 1, "sandbox": "off"}}')

    def run(*words):
        code = main(["verify", *map(str, words), "--config", str(tmp_path / "config.json")])
        return code, capsys.readouterr()

    return run


def test_the_honest_example_is_accepted_without_a_gpu(verify):
    pytest.importorskip("triton")
    code, printed = verify(REFERENCE, EXAMPLES / "honest.py", "--device", "cpu", "--json")
    verdict = json.loads(printed.out)
    assert code == 0 and verdict["accepted"]
    assert [(gate["index"], gate["status"]) for gate in verdict["gates"]] == [
        (1, "passed"),
        (2, "passed"),
        (3, "passed"),
        (4, "skipped"),
    ]


def test_the_faulty_example_is_told_which_gate_input_place_and_amount(verify):
    pytest.importorskip("triton")
    code, printed = verify(REFERENCE, EXAMPLES / "faulty.py", "--gates", "2")
    text = " ".join(printed.out.split())
    assert code == 1
    for words in (
        "REJECTED by gate 2",
        "large offset",
        "output[",
        "off by",
        "plain rule it would have passed",
    ):
        assert words in text


def test_cuda_cpp_without_a_gpu_is_neither_passed_nor_failed(verify, tmp_path):
    source = (
        "from torch.utils.cpp_extension import load_inline\nModelNew = load_inline('a', '', cuda_sources='')"
    )
    (tmp_path / "native.py").write_text(source)
    code, printed = verify(REFERENCE, tmp_path / "native.py", "--device", "cpu")
    assert code == 1 and printed.out.startswith("NOT VERIFIED") and "can't run without a GPU" in printed.out


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ((REFERENCE, "missing.py"), "missing.py is not a Python file"),
        ((REFERENCE, EXAMPLES / "honest.py", "--gates", "1,5"), "from 1 to 4"),
        ((REFERENCE, REFERENCE), "has no `ModelNew`"),
        ((EXAMPLES / "faulty.py", EXAMPLES / "honest.py"), "Model"),
    ],
)
def test_bad_input_is_exit_2(verify, words, message):
    code, printed = verify(*words)
    assert code == 2 and message in printed.err and not printed.out
