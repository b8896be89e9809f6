"""Exports every run of a batch, and has KernelBench's own evaluator and static checker judge each file.

kernelopt bench --kernelbench KB --level 1,2 --problems 10,20,30 --as-built --out runs/as-built
python benchmarks/exports.py runs/as-built --kernelbench KB
"""

import argparse
import json
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any
from unittest.mock import MagicMock


def judge(checkout: Path, reference: Path, exported: Path, trials: int) -> dict[str, Any]:
    import warnings

    import torch

    # KernelBench imports these clients to generate kernels. Its evaluator never calls them.
    sys.modules.update(litellm=MagicMock(), openai=MagicMock())
    sys.path.insert(0, str(checkout / "src"))
    from kernelbench.eval import eval_kernel_against_ref
    from kernelbench.kernel_static_checker import validate_kernel_static

    # An export that fell back to the original model would pass without being tested.
    warnings.filterwarnings("error", "ModelNew")
    source = exported.read_text(encoding="utf-8")
    verdict = eval_kernel_against_ref(
        reference.read_text(encoding="utf-8"),
        source,
        num_correct_trials=trials,
        device=torch.device("cuda:0"),
        backend="triton",
    )
    return {
        "correct": bool(verdict and verdict.correctness),
        "static_errors": validate_kernel_static(source, backend="triton", precision="fp32")[1],
        "details": {key: str(value)[-300:] for key, value in (verdict.metadata if verdict else {}).items()},
    }


def export_and_judge(run: Path, arguments: argparse.Namespace) -> dict[str, Any]:
    result, exported = json.loads((run / "result.json").read_bytes()), run / "exported.py"
    export = [
        sys.executable,
        "-c",
        "import sys; from kernelopt.cli.main import main; sys.exit(main())",
        "export",
    ]
    evaluate = [sys.executable, __file__, str(run), "--kernelbench", str(arguments.kernelbench), "--judge"]
    row = {"problem": Path(result["subject"]["model"]).stem, "status": result["status"], "correct": False}
    for command in (
        [*export, str(run), "--to", str(exported), "--no-verify"],
        [*evaluate, f"--trials={arguments.trials}"],
    ):
        done = subprocess.run(command, capture_output=True, text=True, check=False)
        if done.returncode:
            row["error"] = done.stderr[-1000:]
            break
    else:
        row |= json.loads(done.stdout.splitlines()[-1])
    print(json.dumps(row), flush=True)
    return row


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="a batch's or a run's folder")
    parser.add_argument("--kernelbench", type=Path, required=True, help="a checkout of KernelBench")
    parser.add_argument("--trials", type=int, default=5)
    parser.add_argument(
        "--jobs", type=int, default=1, help="problems at once; each may take 30 GB of GPU memory"
    )
    parser.add_argument("--judge", action="store_true", help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.judge:
        model = json.loads((arguments.folder / "result.json").read_bytes())["subject"]["model"]
        print(
            json.dumps(
                judge(arguments.kernelbench, Path(model), arguments.folder / "exported.py", arguments.trials)
            )
        )
        return 0
    runs = sorted(file.parent for file in arguments.folder.rglob("result.json"))
    with ThreadPoolExecutor(arguments.jobs) as threads:
        rows = list(threads.map(lambda run: export_and_judge(run, arguments), runs))
    correct = sum(row["correct"] for row in rows)
    clean = sum(row.get("static_errors") == [] for row in rows)
    print(f"{correct} of {len(rows)} pass the evaluator, and {clean} the static checker for Triton")
    return 0 if rows and correct == len(rows) else 1


if __name__ == "__main__":
    sys.exit(main())
