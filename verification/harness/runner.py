"""Runs a candidate through its trials and hands its outputs over. The original is never called here."""

import functools
import traceback
from collections.abc import Callable
from contextlib import closing, nullcontext
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from kernelopt.errors import BundleError, InputError, MachineError, PatchError, UncoveredCallError
from kernelopt.records.sources import imports_triton
from kernelopt.runtime import loader
from kernelopt.runtime.bundle import read_bundle
from kernelopt.runtime.compile.patches import GraphPatch, function_of, load_source
from kernelopt.tools.device import gpu_lock
from kernelopt.tools.workload import build, running
from kernelopt.verification.accuracy.handover import hand_over, named_tensors
from kernelopt.verification.accuracy.numerics import without_tf32
from kernelopt.verification.accuracy.samples import checksum, checksums
from kernelopt.verification.cases.guards import POISONS, GuardedAllocations, first_breach
from kernelopt.verification.cases.launch_problem import LaunchProblem
from kernelopt.verification.cases.model_problem import ModelProblem, TwinProblem
from kernelopt.verification.cases.neighbours import Neighbour, neighbours
from kernelopt.verification.cases.problem import Problem
from kernelopt.verification.cases.region_problem import RegionProblem
from kernelopt.verification.cases.trials import Evidence, Observation, Trial
from kernelopt.verification.harness.autotuner import Tuners
from kernelopt.verification.harness.bounds import bounds_checked
from kernelopt.verification.harness.candidate import kernels_of
from kernelopt.verification.harness.checks import Check
from kernelopt.verification.harness.device_turn import Stints, start_libraries
from kernelopt.verification.harness.streams import LATE_CALLS
from kernelopt.verification.harness.tamper import Seal

REPEATS = 2


def describe(error: BaseException) -> str:
    """An error with its cause and the last line of the candidate that ran."""
    for own in (error, error.__cause__):
        if isinstance(own, PatchError):
            return str(own)
    frames = traceback.extract_tb(error.__traceback__)
    lines = [f" (line {frame.lineno})" for frame in frames if "kernelopt_patch_" in frame.filename]
    cause = (
        f", from {error.__cause__!r:.300}"
        if error.__cause__ and str(error.__cause__) not in str(error)
        else ""
    )
    return f"it raised {type(error).__name__}{''.join(lines[-1:])}: {str(error).strip()[-800:]}{cause}"


def _is_fatal(error: Exception) -> bool:
    return gpu_lock.is_full(error) or isinstance(error, MemoryError | torch.AcceleratorError)


@dataclass
class Session:
    problem: Problem
    call: Callable[[], Any]
    folder: Path
    guarded: bool
    compiles: bool = True
    tuners: Tuners = field(default_factory=Tuners)
    observations: list[Observation] = field(default_factory=list)
    # The last call's outputs with their checksums, and the results already handed over for this trial.
    _last: tuple[dict[str, Tensor], dict[str, float]] = field(default_factory=lambda: ({}, {}))
    _handed: list[dict[str, float]] = field(default_factory=list)
    # The results for this trial's neighbours, each with how that neighbour differs.
    _near: list[tuple[dict[str, float], str]] = field(default_factory=list)
    # The flags and configs that the candidate has been called under, and so has compiled for.
    _warm: set[tuple[bool, int | None]] = field(default_factory=set)
    _lock: Stints = field(default_factory=Stints)

    def run(self, trials: list[Trial]) -> None:
        if not self.compiles:
            start_libraries(self.problem.device, self.problem.has_convolution)
        with self._lock:
            self._run(trials)

    def _run(self, trials: list[Trial]) -> None:
        near = neighbours(self.problem, trials) if self.guarded else {}
        for number, trial in enumerate(trials):
            # The original may refuse an unusual input too, so only an error on a plain one is final.
            lost = any(seen.fault or (seen.error and trials[seen.trial].plain) for seen in self.observations)
            if lost and not trial.plain:
                return
            self._handed, self._near = [], []
            with without_tf32(trial.tf32_off):
                # Later trials take turns with the configs; the first meets them all.
                turn = self.tuners.turn(number)
                # First, while no freed memory holds this trial's result.
                if trial.style == "zeros" and self.guarded and self.problem.device == "cuda":
                    for variant, late in LATE_CALLS.items():
                        self._try(number, trial, variant, turn, late=late)
                self._try_after(near.get(number, []), number, trial, turn)
                for config in range(self.tuners.choices) if number == 0 else ():
                    self._try(number, trial, "", config)
                for repeat in range(REPEATS) if number == 0 and self.guarded else ():
                    self._try(number, trial, f"call {repeat + 2} on the same values", None)

    def _try_after(self, near: list[Neighbour], number: int, trial: Trial, config: int | None) -> None:
        for neighbour in near:
            self._visit(neighbour, trial, config)
        self._try(number, trial, "", config)
        # A cache of one entry holds only the last of them. Other values empty it for the next.
        for at, neighbour in enumerate(near[:-1], 1):
            self.problem.load(trial.model_copy(update={"seed": trial.seed + 7907 * at}))
            self._call_unseen(trial, config)
            self._visit(neighbour, trial, config)
            self._try(number, trial, "", config)

    def _visit(self, neighbour: Neighbour, trial: Trial, config: int | None) -> None:
        self._lock.hold()
        with closing(neighbour.steps(self.problem, trial)) as steps:
            self._near += [(self._call_unseen(trial, config), neighbour.difference) for _ in steps]

    def _call_unseen(self, trial: Trial, config: int | None) -> dict[str, float]:
        """The outputs' checksums. Nobody judges them, and the original might refuse these inputs too."""
        try:
            return checksums(named_tensors(self._call(trial, config, GuardedAllocations(POISONS[0]))))
        except Exception as error:
            if _is_fatal(error):
                raise
            return {}

    def _call(self, trial: Trial, config: int | None, allocations: GuardedAllocations | None) -> Any:
        # A call that may compile must not hold up others' timings.
        cold = self.compiles and (trial.tf32_off, config) not in self._warm
        self._warm.add((trial.tf32_off, config))
        if cold:
            self._lock.close()
        with self.tuners.forcing(config), allocations or nullcontext():
            result = self.call()
        if cold:
            self._lock.hold()
        return result

    def _try(
        self,
        number: int,
        trial: Trial,
        variant: str,
        config: int | None,
        *,
        late: Callable[[Problem, Callable[[], Any]], Any] | None = None,
    ) -> None:
        poison = POISONS[len(self.observations) % len(POISONS)]
        self._lock.hold()
        if not self.problem.load(trial):
            return
        for guard in self.problem.guards:
            guard.fence(poison)
        allocations = GuardedAllocations(poison)
        # Poison is written on the stream that allocates, which a side stream need not wait for.
        call = functools.partial(
            self._call, trial, config, allocations if self.guarded and not late else None
        )
        try:
            tensors = self.problem.observe(
                functools.partial(late, self.problem, call) if late else call, trial.seed
            )
        except Exception as error:
            if _is_fatal(error):
                raise
            variant = variant if late else self.tuners.label or variant
            uncovered = isinstance(error, UncoveredCallError)
            self.observations.append(
                Observation(trial=number, variant=variant, error=describe(error), uncovered=uncovered)
            )
            return
        fault = first_breach([*self.problem.guards, *allocations.buffers]) or self._overwritten()
        variant = variant if late else self.tuners.label or variant
        self._keep(Observation(trial=number, variant=variant, fault=fault), trial, tensors)

    def _overwritten(self) -> str | None:
        outputs, sums = self._last
        changed = [name for name, value in checksums(outputs).items() if value != sums[name]]
        return f"this call overwrote {changed[0]} of the call before it" if changed else None

    def _keep(self, seen: Observation, trial: Trial, tensors: dict[str, Tensor]) -> None:
        sums = checksums(tensors)
        # The original may return a view of an input too, and the next trial writes there.
        inputs = {tensor.untyped_storage().data_ptr() for tensor in self.problem.watched().values()}
        own = {name: t for name, t in tensors.items() if t.untyped_storage().data_ptr() not in inputs}
        self._last = own, sums
        if seen.fault or sums not in self._handed:
            self._handed.append(sums)
            repeats = next((how for other, how in self._near if other and other.items() <= sums.items()), "")
            handed = hand_over(tensors, self.folder, len(self.observations), trial.seed)
            self.observations.append(seen.model_copy(update={"tensors": handed, "repeats": repeats}))


def _graph_call(check: Check, problem: RegionProblem) -> Callable[[], Any]:
    assert check.patch is not None
    patch, count = GraphPatch(check.patch), len(problem.activations)
    prepared: dict[Any, tuple[Tensor, ...]] = {}

    def call() -> Any:
        # As in a bundle, what `prepare` made is kept while the weights and flags stay.
        with torch.autocast(problem.device, enabled=False):
            if problem.trial not in prepared:
                prepared.clear()
                prepared[problem.trial] = patch.prepare(*problem.inputs[count:])
            arranged = patch.arrange(*problem.inputs[:count])
            # In a model an input may have the patch's layout already, and the write would reach it.
            given = zip(problem.guards, arranged, strict=False)
            copies = {guard.name: tensor for guard, tensor in given if tensor is not guard.tensor}
            before = {name: checksum(tensor) for name, tensor in copies.items()}
            results = patch.forward(*arranged, *prepared[problem.trial], *patch.summary(*problem.inputs))
        for name, tensor in copies.items():
            if checksum(tensor) != before[name]:
                raise PatchError(f"it changed {name}, which the original leaves alone")
        return results

    return call


def _collect(check: Check) -> Evidence:
    subject, folder = check.subject, Path(check.folder)
    if check.patch and check.recording:
        launch = function_of(load_source(check.patch.source), "launch")
        kernel = LaunchProblem(check.recording, subject.device)

        def launched() -> None:
            launch(*kernel.inputs)

        return _run(check, Session(kernel, launched, folder, guarded=True))
    if check.patch and check.patch.region:
        region = RegionProblem(check.patch.region, subject.device)
        return _run(
            check,
            Session(region, _graph_call(check, region), folder, True, imports_triton(check.patch.source)),
        )
    if check.candidate_file:
        guarded = check.gate == 2
        twins = TwinProblem(subject, build(subject), check.survey, check.candidate_file, guarded=guarded)
        session = Session(twins, lambda: twins.twin and twins.call(twins.twin[0]), folder, guarded)
        return _run(
            check,
            session,
            unmatched=twins.unmatched,
            keeps_tensors=twins.keeps_tensors,
            derives_weights=not twins.uneven_weights,
        )
    bundle = check.bundle
    assert bundle is not None
    model = ModelProblem(subject, build(subject), check.survey)
    # A model's first call may be another graph than its later ones. Each patch must still run in some call.
    loaded = loader.load(model.model, bundle, strict=not check.survey.attributes)
    lenient = functools.cache(lambda: loader.load(model.model, bundle))

    def served() -> Any:
        try:
            return model.call(loaded)
        except UncoveredCallError:
            if not (model.trial and model.trial.masking):
                raise
        # Another mask may lead the model down another path, for which no patch was verified.
        model.load(model.trial)
        return model.call(lenient())

    evidence = _run(check, Session(model, served, folder, guarded=False))
    return evidence.model_copy(update={"applied": sorted(loader.applied(loaded))})


def _run(check: Check, session: Session, **more: Any) -> Evidence:
    session.tuners.enabled = check.candidate_file is not None
    session.run(check.trials)
    count = session.tuners.count
    notes = [f"each of {count} autotune configs was checked"] if count else []
    if session.tuners.tuned:
        notes.append(
            "its first call includes the autotuner's trial launches, so a kernel that adds to its output or "
            "works in place needs reset_to_zero or restore_value"
        )
    return Evidence(observations=session.observations, notes=notes, **more)


def _require_readable(bundle: str) -> None:
    """The run has just written it, so a worker that can't read it says nothing about its patches."""
    try:
        read_bundle(bundle)
    except BundleError as error:
        raise MachineError(
            f"A worker can't read the bundle that it should check: {error} If the folder is whole, "
            "try --sandbox off."
        ) from error


def run_candidate(check: Check) -> Evidence:
    if check.bundle:
        _require_readable(check.bundle)
    with running(check.subject), kernels_of(check), bounds_checked(), Seal() as seal:
        try:
            evidence = _collect(check)
        except InputError as error:
            # The reference has been built before, so this is the candidate's.
            raise PatchError(str(error)) from error
        if broken := seal.broken():
            raise PatchError(f"it tampered with the harness: it replaced {', '.join(broken[:5])}")
    return evidence
