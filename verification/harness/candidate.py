"""Loading what is under test. This runs the candidate's code."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from pathlib import Path
from typing import Any

from kernelopt.errors import InputError, PatchError
from kernelopt.records.gates import Submission
from kernelopt.records.sources import imports_triton
from kernelopt.records.subject import Subject
from kernelopt.runtime.loader import load
from kernelopt.tools.triton_compile import interpreting
from kernelopt.tools.workload import Built, build_class
from kernelopt.verification.harness.checks import Check
from kernelopt.verification.static.rules import read_source


def kernels(subject: Subject, *sources: str) -> AbstractContextManager[None]:
    """Without a GPU, Triton kernels in these sources or in the model's own file are interpreted."""
    if subject.device != "cpu":
        return nullcontext()
    own = Path(subject.model)
    texts = [*sources, *([own.read_text("utf-8-sig")] if own.suffix == ".py" and own.is_file() else [])]
    return interpreting(subject.card) if any(map(imports_triton, texts)) else nullcontext()


def kernels_of(check: Check) -> AbstractContextManager[None]:
    sources = [check.patch.source] if check.patch else []
    sources += [read_source(check.candidate_file)] if check.candidate_file else []
    return kernels(check.subject, *sources, *(["import triton"] if check.recording else []))


@contextmanager
def loaded(submission: Submission, built: Built) -> Iterator[Callable[..., Any]]:
    """The bundle on the built model, or the `ModelNew`, to be called like the model."""
    if submission.bundle:
        yield load(built.model, submission.bundle, strict=True)
        return
    assert submission.candidate_file is not None
    with kernels(submission.subject, read_source(submission.candidate_file)):
        try:
            model = build_class(submission.subject, submission.candidate_file)
        except InputError as error:
            raise PatchError(str(error)) from error
        yield model
