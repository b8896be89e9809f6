"""What a run needs and a checkpoint can't hold: workers, the evaluator, roles, memory and a clock."""

import threading
import time
import uuid
import weakref
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextvars import copy_context
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self, TypeVar

from kernelopt.agents.playbook.roles import Playbook
from kernelopt.agents.playbook.rule import is_offered
from kernelopt.configs.settings import Settings
from kernelopt.errors import KernelOptError
from kernelopt.graph.policy.shapes import budget_share
from kernelopt.graph.store.folder import add_recalled, read_calls, read_recalled, write_calls
from kernelopt.ir.aten import INPUT
from kernelopt.memory.experience import Memory
from kernelopt.memory.rule import IMPORTED_PLAYBOOK, LearnedRule
from kernelopt.records.evaluation import Evaluation, Terms
from kernelopt.records.patch import Patch
from kernelopt.records.roles import Brief, Capture
from kernelopt.records.search import Candidate
from kernelopt.records.sources import imports_triton
from kernelopt.records.subject import Machine, Subject
from kernelopt.tools.baselines import STANDARDS, builds_on
from kernelopt.tools.worker import JobFailed, Pool
from kernelopt.tools.worker.journal import JOURNAL_FILE
from kernelopt.tools.workload import card_number, libraries, may_have_calls, outline_of, readable
from kernelopt.tools.workload.buckets import timed_request
from kernelopt.verification.evaluator import Evaluator
from kernelopt.verification.speed.baseline_check import Examined, Examiner

if TYPE_CHECKING:
    from kernelopt.agents.llm import LLMRoles

T = TypeVar("T")
# A network of more nodes has longer compiles and more targets, and would end long after its batch.
_NODES_PER_SHARE = 600


def terms_of(settings: Settings) -> Terms:
    return Terms(
        seeds=[settings.seed + at for at in range(settings.gates.seeds)],
        variants=settings.search.variants,
        keep_vendor_calls=settings.keep_vendor_calls,
        sharper=settings.search.sharper,
    )


# A dataclass without fields, so that a LangGraph server makes one for each run and asks its user for nothing.
@dataclass(init=False, eq=False)
class Context:
    """Nodes get it as `Runtime[Context]`. `kernelopt run` opens it, and on a server the first node does."""

    def __init__(self, **_: object) -> None:
        self.is_open = False
        self.opening = threading.Lock()
        self.say: Callable[[str], None] = lambda _: None
        self.bar: Callable[[str, int, int], None] = lambda *_: None
        # Whether the folder holds a whole result, to which only the slow baselines are being added.
        self.is_saved = False

    def open(
        self, settings: Settings, subjects: list[Subject], folder: Path, run_id: str | None = None
    ) -> Self:
        self.settings = settings
        self.subjects = subjects
        self.folder = folder
        self.run_id = run_id or uuid.uuid4().hex
        # The shape being searched, and the machine as it was captured.
        self.subject = subjects[0]
        self.machine: Machine | None = None
        self.card_checked = False
        # A replay must start as its original did, and would count that run's lessons twice.
        remembers = settings.use.memory and not settings.llm.replay
        self.memory = Memory(settings.memory, settings.search.sharper) if remembers else None
        self._offers: dict[tuple[str, int], list[Patch]] = {}
        self.playbook = Playbook(
            settings.rules if settings.use.playbook else [], settings.effort == "deep", self.recalled
        )
        self.llm = self._connect()
        workers = settings.workers
        if self.subject.device == "cpu" and workers.count is None:
            # On the CPU, a second worker's compile would disturb the first one's timing.
            workers = workers.model_copy(update={"count": 1})
        self.pool = Pool(
            workers,
            readable=[folder, *readable(self.subject)],
            journal=folder / JOURNAL_FILE,
            card=card_number(self.subject),
        )
        self.pool.libraries = libraries(self.subject)
        # A server drops the context of a run that pauses or fails, and closes nothing.
        self._reaper = weakref.finalize(self, threading.Thread(target=self.pool.close).start)
        self._reaper.atexit = False
        self._began = time.monotonic()
        self._background = ThreadPoolExecutor(8)
        self._begun: dict[tuple[str, str], Future[Any]] = {}
        # What became of the playbook's offers for regions.
        self.offered: dict[str, Future[Evaluation]] = {}
        self._examiners: dict[str, Examiner] = {}
        try:
            self._find_calls(is_new=run_id is None)
        except BaseException:
            self.close()
            raise
        self.is_open = True
        return self

    def _find_calls(self, is_new: bool) -> None:
        """Only running a factory tells whether it returns a function. A resumed run need not run it."""
        outline = None if is_new else read_calls(self.folder)
        if is_new and may_have_calls(self.subject):
            try:
                outline = self.pool.call(outline_of, self.subject, trusted=True)
            except JobFailed as failure:
                raise KernelOptError(f"Building the model failed ({failure.cause}): {failure}") from failure
            if outline:
                write_calls(self.folder, outline)
        if outline:
            self.subjects = outline.subjects(self.subject, self.settings.shapes)
            self.subject = self.subjects[0]
            self.pool.libraries = max(map(libraries, self.subjects), key=len)

    @property
    def evaluator(self) -> Evaluator:
        """For the shape being searched, once it has been captured."""
        assert self.machine
        return Evaluator(self.pool, self.subject, self.machine, terms_of(self.settings), self.out_of_time)

    def _connect(self) -> "LLMRoles | None":
        llm = self.settings.llm
        if not (llm.model or llm.roles or llm.replay):
            return None
        from kernelopt.agents.llm import connect

        roles = connect(self.settings, self.folder, self.out_of_time)
        roles.check()
        return roles

    def fit(self, capture: Capture) -> None:
        self.machine = capture.machine
        self.pool.subject_bytes = capture.peak_bytes
        inputs = [node.value for graph in capture.graphs for node in graph.nodes if node.op == INPUT]
        weights = sum(each.nbytes for each in inputs if each and each.weight and self.subject.is_step)
        self.pool.weight_bytes = min(weights, capture.peak_bytes)
        self.pool.grow(sum(len(graph.nodes) for graph in capture.graphs) / _NODES_PER_SHARE)

    def recalled(self, brief: Brief, best: Candidate) -> list[Patch]:
        """What the library offers in this round. What this run won is carried to its other shapes instead."""
        if replay := self.settings.llm.replay:
            return read_recalled(Path(replay).expanduser()) or []

        def allowed(rule: LearnedRule) -> bool:
            written_again = rule.author == IMPORTED_PLAYBOOK and self.settings.use.playbook
            untimed = brief.subject.device == "cpu" and imports_triton(rule.source)
            return is_offered(brief, rule.replaces_vendor) and not (written_again or untimed)

        # A call that turns out not to be searchable has asked already, and leaves its round to the next.
        key = brief.subject.model_dump_json(), brief.round
        if self.memory and key not in self._offers:
            blocks = None if "graph" in brief.kinds else best.blocks
            self._offers[key] = self.memory.library.offers(brief.capture, blocks, self.run_id, allowed)
        return self._offers.get(key, [])

    def recalls(self) -> bool:
        """Whether the library has rules to offer. That may add rounds, which a replay must have too."""
        replay = self.settings.llm.replay
        found = bool(self.memory and self.memory.library.has_offers())
        found = read_recalled(Path(replay).expanduser()) is not None if replay else found
        if found and self.llm:
            add_recalled(self.folder, [])
        return found

    def seconds(self) -> float:
        return time.monotonic() - self._began

    def count_from(self, seconds: float) -> None:
        """Add the time that the run took before it was resumed."""
        self._began -= seconds

    def out_of_time(self) -> bool:
        share = (
            1 if self.is_saved else budget_share(self.subjects, self.subject, with_llm=self.llm is not None)
        )
        return self.settings.budget_s is not None and self.seconds() > self.settings.budget_s * share

    def examiner(self, subject: Subject | None = None) -> Examiner:
        subject = subject or self.subject
        return self._examiners.setdefault(subject.model_dump_json(), Examiner(self.pool, subject))

    def begun(self, name: str, work: Callable[[], T]) -> Future[T]:
        """Starts this in the background, unless work of that name has begun at this shape."""
        key = (self.subject.model_dump_json(), name)
        if key not in self._begun:
            self._begun[key] = self._background.submit(copy_context().run, work)
        return self._begun[key]

    def wait_for(self, name: str) -> None:
        """For work of that name, if it has begun at this shape. Its failure is not raised."""
        if work := self._begun.get((self.subject.model_dump_json(), name)):
            wait([work])

    def baseline(self, mode: str) -> Future[Examined]:
        """Starts compiling, checking and timing one of torch.compile's modes, unless that is under way."""
        is_step = self.subject.is_step
        # At the sizes at which gate 4 times the best of them.
        examiner = self.examiner(timed_request(self.subject).fitted if is_step else None)
        # The standard has been compiled by the time that another mode is asked for.
        first = None if is_step else builds_on(mode)
        earlier = [self.baseline(first)] if first and first not in STANDARDS else []

        def examined() -> Examined:
            wait(earlier)
            return examiner.examine(mode)

        return self.begun(f"mode {mode}", examined)

    def halt(self) -> None:
        """No further LLM call begins. A signal handler may call this."""
        if self.llm:
            self.llm.halt()

    def close(self) -> None:
        self._reaper.detach()
        self.halt()
        self.pool.close()
        self._background.shutdown(wait=False, cancel_futures=True)
