"""The coder's real loop over an evaluator that reads each patch's time and verdict from its constants."""

from types import SimpleNamespace

from kernelopt.agents.llm.coder import Coder
from kernelopt.graph.nodes.workbench import Workbench
from kernelopt.records.blocks import Profile
from kernelopt.records.evaluation import Evaluation
from kernelopt.records.gates import GateResult
from kernelopt.records.search import Draft, Measurement, VariantTime
from kernelopt.records.sources import constants

from .inputs import LAUNCH, PROFILE

ORIGINAL_US = 40


def taking(us):
    """The source of a patch that takes so long. At 0 it is wrong."""
    return f"US = {us}\n{LAUNCH}"


def time_of(patch):
    return constants(patch.source).get("US", 30)


class Stated:
    def __init__(self):
        self.tried = []

    def try_patch(self, target, patch, until="", **_):
        gates = [GateResult.of(1, "passed", "compiles"), GateResult.of(2, "passed", "right")]
        if until == "compiled":
            return Evaluation(patch=patch, gates=gates[:1])
        self.tried.append(us := time_of(patch))
        if not us:
            return Evaluation(gates=[GateResult.of(2, "failed", "wrong on large inputs")], error="wrong")
        outcome = {"patch": patch} if us < ORIGINAL_US else {"slow": patch, "error": "It is not faster."}
        times = [VariantTime(patch=patch.id, time_us=us, original_us=ORIGINAL_US)]
        return Evaluation(gates=gates, variants=times, floor_us=target.floor_us, **outcome)

    def time_model(self, patches):
        saved_us = sum(ORIGINAL_US - time_of(patch) for patch in patches if patch.author != "playbook")
        return Measurement(latency_ms=0.2 - saved_us / 1e3, applied=[patch.id for patch in patches])

    def profile(self, *_):
        return Profile(kernels=[PROFILE])


def context_for(roles, evaluator=None, memory=None):
    settings = roles.settings.model_copy(update={"patches": ("kernel", "graph")})
    folder = roles.transcripts.folder.parent
    quiet = dict.fromkeys(("say", "count_from", "fit"), lambda _: None) | {"seconds": lambda: 0.0}
    return SimpleNamespace(
        settings=settings, folder=folder, evaluator=evaluator or Stated(), memory=memory, offered={}, **quiet
    )


def converse(roles, given, evaluator=None, memory=None):
    bench = Workbench(context_for(roles, evaluator, memory), given, [given.parent], lambda: None)
    coder = Coder(roles, given, bench)
    while coder.write() or not coder.ended:
        coder.act()
    return coder


def code(roles, given):
    """The best patches of a whole conversation, or why it has none."""
    coder = converse(roles, given)
    return Draft(patches=coder.bench.best.patches) if coder.bench.best else Draft(error=coder.ended)
