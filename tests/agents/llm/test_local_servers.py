"""Whole runs against real Ollama and llama.cpp servers, with a model that writes nonsense."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

SCRIPTS = Path(__file__).parents[3] / "scripts"
PATH = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"

pytestmark = pytest.mark.servers


@pytest.mark.parametrize(("server", "program"), [("ollama", "ollama"), ("llama.cpp", "llama-server")])
def test_a_tiny_model_releases_nothing_and_the_run_says_why(server, program, tmp_path):
    for needed in ("ollama", program, "hf", "unshare", "ip"):
        if not shutil.which(needed, path=PATH):
            pytest.skip(f"needs {needed} on PATH")
    config = tmp_path / "config.yaml"
    limits = (SCRIPTS / "local-llm.yaml").read_text()
    config.write_text(limits + "use: {playbook: false, memory: false}\n")
    run = [
        sys.executable,
        "-m",
        "graph.run",
        "--model",
        Path(__file__).with_name("summed.py"),
        "--device",
        "cpu",
    ]
    ended = subprocess.run(
        [SCRIPTS / "local-llm.sh", server, *run, "--llm", "smollm2", "--config", config, "--out", "run"],
        cwd=tmp_path,
        env={**os.environ, "PATH": PATH, "LOCAL_LLM_THREADS": "1"},
        capture_output=True,
        text=True,
        timeout=900,
    )
    if "could not be downloaded" in ended.stderr:
        pytest.skip(f"the model hub did not serve the model: {ended.stderr[-500:]}")
    assert ended.returncode == 0 and "Traceback" not in ended.stderr, ended.stderr
    result = json.loads((tmp_path / "run/result.json").read_text())
    assert (result["status"], result["patches"]) == ("unchanged", [])
    assert result["usage"]["calls"] >= 4 and not result["usage"]["estimated"]
    for role in ("analyzer", "profiler", "planner"):
        (transcript,) = (tmp_path / "run/llm").glob(f"*{role}*.json")
        assert 0 < json.loads(transcript.read_text())["steps"][-1]["output_tokens"] <= 32
    assert "(smollm2) could not be used" in " ".join(ended.stdout.split())
