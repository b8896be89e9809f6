"""How each part of a table is measured. All run the commands that users run, which resume by themselves."""

import json
import shlex
import subprocess
import sys
from pathlib import Path
from typing import Any, NamedTuple

from benchmarks.tables.hidden_inputs import checked
from benchmarks.tables.store import ROOT
from kernelopt.errors import InputError, KernelOptError
from kernelopt.records.batch import BatchSummary

MODELS = ROOT / "benchmarks/models"


class Setup(NamedTuple):
    folder: Path
    max_autotune: bool
    verified: Path | None

    @property
    def flags(self) -> list[str | Path]:
        modes = "--max-autotune" if self.max_autotune else "--no-max-autotune"
        return ["--effort", "quick", modes, "--no-memory", "--out", self.folder]


def require_verified(folder: Path | None) -> None:
    if not (folder and (folder / "hidden_tests").is_dir() and (folder / "KernelBench").is_dir()):
        raise InputError(
            "KernelBench's tables need --verified DIR: a checkout of facebookresearch/kernel_bench_verified, "
            "with its folders KernelBench and hidden_tests. Or name only other tables."
        )


def _python(*words: str | Path) -> str:
    command = [sys.executable, *map(str, words)]
    ended = subprocess.run(command, stdout=subprocess.PIPE, text=True, check=False)
    if ended.returncode:
        raise KernelOptError(
            f"{ended.stdout}`{shlex.join(command)}` ended with status {ended.returncode}. The parts before "
            "it are kept, and the same command tries it again."
        )
    return ended.stdout


def batch(setup: Setup, *flags: str | Path) -> dict[str, Any]:
    printed = _python("-m", "kernelopt", "bench", *flags, *setup.flags, "--retry-failed", "--json")
    summary = BatchSummary.model_validate_json(printed)
    problems = [each.model_dump(mode="json", exclude_defaults=True) for each in summary.problems]
    return {"problems": problems, "notes": summary.notes, "seconds": summary.seconds}


def models(setup: Setup, names: list[str], dtype: str) -> dict[str, Any]:
    return batch(setup, "--models", MODELS, "--problems", ",".join(names), "--dtype", dtype)


def kernelbench(setup: Setup, problems: str, precision: str) -> dict[str, Any]:
    """The problems are that checkout's own, since its hidden inputs are drawn from them."""
    assert setup.verified
    chosen = "--level", "1,2,3", "--problems", problems
    found = batch(setup, "--kernelbench", setup.verified / "KernelBench", *chosen, "--precision", precision)
    found["hidden"] = {
        f"L{each['level']}/{each['id']}": checked(
            setup.folder / each["folder"],
            setup.verified.resolve() / f"hidden_tests/level{each['level']}/{each['id']}_hidden.py",
        )
        for each in found["problems"]
        if each["status"] == "optimized"
    }
    return found


def generation(setup: Setup) -> Any:
    _python(ROOT / "benchmarks/generation.py", "--out", setup.folder)
    cases = json.loads((setup.folder / "results.json").read_bytes())
    if unfinished := [each["case"] for each in cases if each["status"] == "unfinished"]:
        raise KernelOptError(f"{', '.join(unfinished)} did not finish. {setup.folder} has each run's log.")
    return cases


def serving(setup: Setup) -> Any:
    shapes = "--shapes", "batch=1,32", "seq=16,512"
    new = ["--model", ROOT / "benchmarks/embedder.py", "--dtype", "bfloat16", *shapes, *setup.flags]
    _python(
        "-m",
        "kernelopt",
        "run",
        *(["--resume", setup.folder] if (setup.folder / "run.json").exists() else new),
    )
    return json.loads(_python(ROOT / "benchmarks/serving.py", setup.folder / "bundle", "--requests", "1000"))
