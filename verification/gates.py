"""Gates 1 to 3, as the graph's process calls them. Candidate code runs only in the pool's workers."""

import math
import re
import tempfile
import threading
from collections.abc import Callable
from pathlib import Path
from typing import Any
from weakref import WeakKeyDictionary

from kernelopt.ir.aten import Region
from kernelopt.records.base import digest
from kernelopt.records.blocks import Block, Resources
from kernelopt.records.gates import GateResult, Submission
from kernelopt.records.patch import Patch
from kernelopt.records.sources import imports_triton, prepares
from kernelopt.records.subject import Machine, Subject
from kernelopt.runtime.bundle import read_bundle
from kernelopt.tools.triton_compile import compile_patch, has_triton
from kernelopt.tools.worker import JobFailed, Pool, current_pool
from kernelopt.tools.workload import tf32_flags
from kernelopt.verification.accuracy.judge import JUDGE_PEAKS, judge
from kernelopt.verification.cases import survey as surveying
from kernelopt.verification.cases.trials import Evidence, Survey, model_trials, module_trials, patch_trials
from kernelopt.verification.harness.checks import Check, Recording
from kernelopt.verification.harness.runner import run_candidate
from kernelopt.verification.harness.without_gpu import needs_gpu
from kernelopt.verification.static import compile_check
from kernelopt.verification.static.guard_check import guard_refusal
from kernelopt.verification.static.rules import Kind, masks_every_access, read_source, refusals

INTERPRETED_ELEMENTS = 1 << 22
_SCRATCH_BYTES = 1 << 29

# Gate 1 draws nothing, so a patch that passed it in the search need not be compiled again as a finalist.
_compiled: WeakKeyDictionary[Pool, dict[str, GateResult]] = WeakKeyDictionary()
_recording_locks: dict[str, threading.Lock] = {}


def crashed(gate: int, failure: JobFailed, who: str = "the candidate") -> GateResult:
    reason = failure.message if failure.cause == "error" else f"{failure.cause}: {failure.message}"
    # The patch's own frames say the most, however many of a library's follow them.
    own = re.findall(r' *File "kernelopt_patch_.*\n.*\n', failure.traceback[:-2000])
    notes = ["".join([*own[-3:], failure.traceback[-2000:]])] if failure.traceback else []
    return GateResult.of(gate, "failed", f"{who} did not finish: {reason}", plain="failed", notes=notes)


def _blaming(result: GateResult, patch: Patch) -> GateResult:
    return result.model_copy(update={"guilty": [patch.id]}) if result.status == "failed" else result


def _static(
    source: str, kind: Kind, machine: Machine, allows_tf32: bool, compile_it: Callable[[], list[Resources]]
) -> GateResult:
    if refused := refusals(source, kind):
        more = f"; and {len(refused) - 3} more" if len(refused) > 3 else ""
        return GateResult.of(1, "failed", "; ".join(refused[:3]) + more)
    try:
        kernels = compile_it() if kind == "module" or imports_triton(source) else []
    except JobFailed as failure:
        return crashed(1, failure, "compiling it")
    tuned = kind == "module" and "autotune" in source
    result = compile_check.judge_resources(kernels, machine, allows_tf32, tuned=tuned)
    # The plain rule has nothing against TF32.
    fits = compile_check.judge_resources(kernels, machine, True, tuned=tuned).status == "passed"
    return result.model_copy(update={"plain": "passed" if fits and masks_every_access(source) else "failed"})


def check_static(subject: Subject, patch: Patch, block: Block | None, machine: Machine) -> GateResult:
    if subject.is_step and prepares(patch.source):
        reason = (
            "its `prepare` would keep a second copy of weights. In generation, kernels read the live ones"
        )
        return _blaming(GateResult.of(1, "failed", reason), patch)
    pool = current_pool()
    matmul, cudnn = tf32_flags(subject)
    key = digest(patch.id, *(each.model_dump(mode="json") for each in (patch.guard, subject, machine)))
    passed = _compiled.setdefault(pool, {})
    if key in passed:
        return passed[key]
    convolves = patch.region is not None and any("convolution" in node.op for node in patch.region.nodes)
    result = _static(
        patch.source,
        patch.kind,
        machine,
        matmul or (cudnn and convolves),
        # It compiles on fake tensors.
        lambda: pool.call(
            compile_patch, subject, patch, block, machine, timeout_s=pool.settings.patch_timeout_s, peaks=0
        ),
    )
    if result.status == "passed" and (why := guard_refusal(patch)):
        result = GateResult.of(1, "failed", why)
    if result.status == "passed":
        passed[key] = result
    return _blaming(result, patch)


def _without_gpu(gate: int, subject: Subject, source: str) -> GateResult | None:
    if subject.device == "cpu" and (what := needs_gpu(source)):
        return GateResult.of(
            gate, "skipped", f"the static rules hold, and its {what} can't run without a GPU"
        )
    if subject.device == "cpu" and re.search(r"^\s*(import|from) triton", source, re.M) and not has_triton():
        return GateResult.of(gate, "skipped", "the static rules hold, and Triton is not installed to run it")
    return None


def check_module_static(subject: Subject, file: str, machine: Machine, survey: Survey) -> GateResult:
    source = read_source(file)
    if (skipped := _without_gpu(1, subject, source)) and not refusals(source, "module"):
        return skipped
    return _static(
        source,
        "module",
        machine,
        survey.allows_tf32,
        lambda: current_pool().call(compile_check.compile_module, subject, file, machine),
    )


def memory_share(pool: Pool, subject: Subject, region: Region | None) -> float:
    """What a job on one region needs of the model's memory. A step's is mostly other layers' weights."""
    if not (region and subject.is_step and pool.subject_bytes):
        return 1.0
    held = sum(node.value.nbytes for node in (*region.inputs, *region.nodes) if node.value)
    return min(1.0, (2 * held + _SCRATCH_BYTES) / pool.subject_bytes)


def _hear(
    gate: int, timeout_s: float | None, fresh: bool = False, **order: Any
) -> tuple[GateResult, Evidence]:
    """The candidate runs first, in one process, and is judged in another."""
    pool = current_pool()
    with tempfile.TemporaryDirectory(dir=pool.scratch, ignore_cleanup_errors=True) as folder:
        check = Check(gate=gate, folder=folder, **order)
        share = memory_share(pool, check.subject, check.patch.region if check.patch else None)
        try:
            evidence = pool.call(run_candidate, check, timeout_s=timeout_s, fresh=fresh, peaks=2 * share)
        except JobFailed as failure:
            return crashed(gate, failure), Evidence()
        try:
            return pool.call(judge, check, evidence, trusted=True, peaks=JUDGE_PEAKS * share), evidence
        except JobFailed as failure:
            return crashed(gate, failure, "the comparison"), evidence


def _recording(subject: Subject, patch: Patch, others: list[Patch]) -> Recording:
    """Recorded once for all the variants of a kernel, since it takes a compile of the model."""
    pool = current_pool()
    shaping = [other for other in others if other.kind != "kernel"]
    key = digest(subject.model_dump(mode="json"), sorted(other.id for other in shaping), patch.fingerprint)
    saved = pool.scratch / f"launch-{key}" / "recording.json"
    with _recording_locks.setdefault(key, threading.Lock()):
        if not saved.is_file():
            saved.parent.mkdir(exist_ok=True)
            made = pool.call(compile_check.record, subject, shaping, patch.fingerprint, str(saved.parent))
            saved.write_text(made.model_dump_json())
        return Recording.model_validate_json(saved.read_text())


def check_recorded(
    subject: Subject, patch: Patch, recording: Recording | None, seeds: list[int]
) -> GateResult:
    trials = patch_trials(seeds, recorded=recording is not None)
    timeout_s = current_pool().settings.patch_timeout_s
    # The interpreter rounds to TF32 as a GPU would.
    dots = imports_triton(patch.source)
    result, _ = _hear(
        2, timeout_s, subject=subject, trials=trials, patch=patch, recording=recording, tf32_dots=dots
    )
    return _blaming(result, patch)


def check_isolated(
    subject: Subject, patch: Patch, block: Block | None, others: list[Patch], seeds: list[int]
) -> GateResult:
    if patch.kind == "dispatch":
        return GateResult.of(2, "skipped", "a dispatch patch has nothing to check in isolation")
    if refused := refusals(patch.source, patch.kind):
        return _blaming(GateResult.of(2, "failed", f"not run, since {refused[0]}"), patch)
    if patch.kind == "graph":
        return check_recorded(subject, patch, None, seeds)
    try:
        recording = _recording(subject, patch, others)
    except JobFailed as failure:
        return _blaming(crashed(2, failure, "recording the kernel's launch"), patch)
    if block is None:
        return _blaming(
            GateResult.of(2, "failed", "no kernel of the compiled model has its fingerprint"), patch
        )
    # The judge runs this block's code, so it must not come from the process that made the recording.
    return check_recorded(subject, patch, recording.model_copy(update={"block": block}), seeds)


def check_module(
    submission: Submission, gate: int, seeds: list[int], survey: Survey, tf32_dots: bool
) -> GateResult:
    """Gate 2 or 3 on a `ModelNew`."""
    assert submission.candidate_file is not None
    if refused := refusals(read_source(submission.candidate_file), "module"):
        return GateResult.of(gate, "failed", f"not run, since {refused[0]}")
    if skipped := _without_gpu(gate, submission.subject, read_source(submission.candidate_file)):
        return skipped
    elements = sum(
        math.prod(leaf.shape) for leaf in (survey.call.leaves if survey.call else ()) if leaf.shape
    )
    interpreted = submission.subject.device == "cpu" and imports_triton(
        read_source(submission.candidate_file)
    )
    if interpreted and elements > INTERPRETED_ELEMENTS:
        return GateResult.of(
            gate,
            "skipped",
            f"its inputs have {elements} elements, and Triton's interpreter is too slow beyond "
            f"{INTERPRETED_ELEMENTS}: use a GPU, or smaller sizes with --batch-size or --shapes",
        )
    trials = module_trials(seeds) if gate == 2 else model_trials(submission.seed)
    notes = []
    if tf32_dots and gate == 2 and _took_over_products(submission, survey):
        notes = [
            "its kernels use TF32 and also do matmuls, for which the flags forbid it. So they must be exact "
            "with TF32 off: use it only for convolutions, "
            'and only while torch.backends.cudnn.conv.fp32_precision is "tf32"'
        ]
    elif tf32_dots and gate == 2:
        trials = [trial.model_copy(update={"tf32_off": False}) for trial in trials]
        notes = [
            "TF32 stayed on in every trial, since the candidate's own kernels use it where the flags allow"
        ]
    order: dict[str, Any] = {"subject": submission.subject, "candidate_file": submission.candidate_file}
    result, _ = _hear(gate, None, trials=trials, survey=survey, tf32_dots=tf32_dots, **order)
    return result.model_copy(update={"notes": result.notes + notes})


def _took_over_products(submission: Submission, survey: Survey) -> bool:
    """Whether a `ModelNew`'s own kernels may hold a matmul that has to stay in float32."""
    if not survey.exact_products:
        return False
    left = current_pool().call(compile_check.products_in_torch, submission.subject, submission.candidate_file)
    return left < survey.exact_products


def check_exported(subject: Subject, file: str) -> GateResult:
    """Gate 3 on a bundle's export. That holds the user's own code, so no static rule applies."""
    seed = Submission(subject=subject).seed
    found = current_pool().call(surveying.survey, subject, seed, True, trusted=True)
    return _hear(
        3, None, True, subject=subject, trials=model_trials(seed), candidate_file=file, survey=found
    )[0]


def patches_of(submission: Submission, survey: Callable[[], Survey]) -> list[Patch]:
    """Those of the bundle that serve the submission's call."""
    assert submission.bundle is not None
    bundle = read_bundle(Path(submission.bundle))
    manifest = bundle.manifest
    covers = [*manifest.covers, *([manifest.between] if manifest.between else [])]
    call = survey().call if len(covers) > 1 else None
    own = next((coverage for coverage in covers if coverage.call == call), None)
    return bundle.serving(own) if own else bundle.patches


def check_bundle(submission: Submission, survey: Survey) -> GateResult:
    """Gate 3 on a saved bundle, through `kernelopt.load`."""
    trials = model_trials(submission.seed)
    result, evidence = _hear(
        3, None, True, subject=submission.subject, trials=trials, bundle=submission.bundle, survey=survey
    )
    idle = [patch for patch in patches_of(submission, lambda: survey) if patch.id not in evidence.applied]
    if idle and (result.status != "failed" or any(seen.uncovered for seen in evidence.observations)):
        reason = f"{len(idle)} of the bundle's patches did not run, such as: {idle[0].description}"
        reason += f" ({result.reason})" if result.status == "failed" else ""
        ids = [patch.id for patch in idle]
        return result.model_copy(update={"status": "failed", "reason": reason, "guilty": ids, "idle": ids})
    return result
