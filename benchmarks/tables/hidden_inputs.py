"""A run's bundle on the hidden inputs of KernelBench-Verified, by that benchmark's own rule."""

import json
import math
import runpy
from pathlib import Path
from typing import Any

from kernelopt.configs.settings import WorkerSettings
from kernelopt.errors import InputError
from kernelopt.files import write_whole
from kernelopt.records.subject import Subject
from kernelopt.report.folders import read_result
from kernelopt.tools.worker import JobFailed, Pool

# Its leaderboard's, for `allclose`'s absolute and relative bounds alike.
TOLERANCE = 1e-3
# Four sets of inputs, a copy of one, two outputs, and what `allclose` takes.
_PEAKS = 8.0


def compared(subject: Subject, bundle: str, hidden: str) -> list[str]:
    """A job: for each set of inputs, `passed` or what is wrong. Eager has the run's precision flags."""
    import torch

    import kernelopt
    from kernelopt.tools.baselines import baseline
    from kernelopt.tools.workload import build, running
    from kernelopt.tools.workload.examples import map_tensors, tensors_in
    from kernelopt.tools.workload.modes import seeded

    def outputs(call: Any, inputs: Any) -> list[torch.Tensor]:
        with seeded(subject.seed, subject.device):
            return tensors_in(call(*map_tensors(lambda each: each.to(subject.device, copy=True), inputs)))

    def miss(found: list[torch.Tensor], expected: list[torch.Tensor]) -> float | None:
        """The largest difference in an output that is not close."""
        if [each.shape for each in found] != [each.shape for each in expected]:
            return math.inf
        return max(
            (
                (one.double() - other.double()).abs().max().item()
                for one, other in zip(found, expected, strict=True)
                if not torch.allclose(other, one, TOLERANCE, TOLERANCE)
            ),
            default=None,
        )

    verdicts = []
    with running(subject):
        model = build(subject).model
        fast = kernelopt.load(model, bundle, strict=True)
        with seeded(subject.seed + 1, subject.device), torch.device(subject.device):
            sets = runpy.run_path(hidden)["get_hidden_inputs"]()
        for inputs in sets:
            expected = outputs(model, inputs)
            if (difference := miss(outputs(fast, inputs), expected)) is None:
                verdicts.append("passed")
                continue
            usual = miss(outputs(baseline(model, "default"), inputs), expected)
            beside = "passes" if usual is None else f"differs by {usual:.2g}"
            verdicts.append(f"differs by {difference:.2g}, where `torch.compile` {beside}")
    return verdicts


def checked(run: Path, hidden: Path) -> list[str]:
    from kernelopt.tools.capture import footprint

    if (kept := run / "hidden.json").exists():
        return json.loads(kept.read_bytes())
    if not hidden.is_file():
        raise InputError(f"{hidden} does not exist. Check out all of kernel_bench_verified.")
    subject = read_result(run).subject
    try:
        with Pool(WorkerSettings(count=1, sandbox="off")) as pool:
            pool.subject_bytes, _ = pool.call(footprint, subject)
            verdicts = pool.call(compared, subject, str(run / "bundle"), str(hidden), peaks=_PEAKS)
    except JobFailed as failure:
        return [f"could not be checked ({failure.cause})"]
    write_whole(kept, json.dumps(verdicts))
    return verdicts
