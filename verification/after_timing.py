"""The check that follows gate 4's timing: a candidate that was right only for its first calls fails here."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from kernelopt.records.gates import Submission
from kernelopt.tools.subject import Built
from kernelopt.tools.worker import current_pool
from kernelopt.verification import judge as judging
from kernelopt.verification.checks import Check
from kernelopt.verification.model_problem import ModelProblem
from kernelopt.verification.runner import Session
from kernelopt.verification.trials import Evidence, Survey, Trial


def _trial(submission: Submission) -> Trial:
    return Trial(style="fresh", seed=submission.seed + 404)


def collect(submission: Submission, built: Built, call: Callable[..., Any], folder: str | Path) -> Evidence:
    """In the timing's process: writes fresh values into `built.args`, calls, and hands the outputs over."""
    problem = ModelProblem(submission.subject, built, Survey())
    # The timed calls have moved any running statistics, so only outputs can be compared.
    problem.ignores_state = True
    session = Session(problem, lambda: problem.call(call), Path(folder), guarded=False)
    session.run([_trial(submission)])
    return Evidence(observations=session.observations)


def judge(submission: Submission, evidence: Evidence, folder: str | Path) -> str | None:
    """In the graph's process: why those outputs are wrong, or None."""
    check = Check(gate=4, subject=submission.subject, trials=[_trial(submission)], folder=str(folder))
    result = current_pool().call(judging.judge, check, evidence, trusted=True, peaks=judging.JUDGE_PEAKS)
    return result.reason if result.status == "failed" else None
