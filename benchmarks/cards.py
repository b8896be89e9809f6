"""Compiles every variant that the playbook offers to each card, and says which don't fit. It needs no GPU.

python benchmarks/cards.py [--cards sm_89 b200] [--groups products rewrites]
"""

import argparse
import functools
import multiprocessing
import os
import sys
import warnings
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import NamedTuple

import torch
from card_models import GROUPS
from footprints import Footprint, footprints

from kernelopt.agents.playbook.roles import KERNELS, Playbook
from kernelopt.compat.graphs import fake_tensors
from kernelopt.configs.cards import known_card
from kernelopt.ir.aten import AtenGraph
from kernelopt.records.blocks import Block
from kernelopt.records.patch import Patch
from kernelopt.records.roles import Analysis, Brief, Capture, CoderInput, PlannerInput
from kernelopt.records.search import BASELINE, Candidate, Plan, Target
from kernelopt.records.sources import finer_variants, imports_triton, variants
from kernelopt.records.subject import Machine, Subject
from kernelopt.runtime.compile.trace import trace_model
from kernelopt.tools.inductor.blocks import parse_blocks
from kernelopt.tools.triton_compile import call_on_blanks

CARDS = ("sm_80", "sm_89", "sm_90", "sm_100", "sm_120")
# The group of Inductor's recorded kernels, as the kernel rules rewrite them.
REWRITES = "rewrites"
_RECORDED = Path(__file__).parents[1] / "tests" / "recorded"
_BEST = Candidate(id=BASELINE, latency_ms=1.0, description="")


class Launch(NamedTuple):
    case: str
    patch: Patch
    footprint: Footprint

    def __str__(self) -> str:
        return f"{self.case}: {self.footprint.kernel} with {self.patch.config}"


def _on_gpu(graph: AtenGraph) -> AtenGraph:
    return AtenGraph.model_validate_json(
        graph.model_dump_json().replace('"device":"meta"', '"device":"cuda"').replace('"cpu"', '"cuda"')
    )


@functools.cache
def _cases(group: str, every: bool) -> list[tuple[str, object, list[torch.Tensor]]]:
    with torch.device("meta"):
        return list(GROUPS[group](every))


@functools.cache
def _graphs(group: str, every: bool, at: int) -> list[AtenGraph]:
    _, model, args = _cases(group, every)[at]
    traced = trace_model(model.eval() if isinstance(model, torch.nn.Module) else model, args)
    return [_on_gpu(graph) for graph in traced]


@functools.cache
def _blocks(every: bool) -> list[Block]:
    names = ("rows", "reductions", "images", "norms", "conv_pool", "resnet18")
    found = (block for name in names for block in parse_blocks((_RECORDED / f"{name}.py").read_text("utf-8")))
    distinct = {block.fingerprint: block for block in found if block.kind == "TRITON_GENERATED"}
    return list(distinct.values())[slice(None) if every else slice(1, None, 6)]


def _brief(card: Machine, graphs: list[AtenGraph]) -> Brief:
    capture = Capture(machine=card, graphs=graphs, eager_ms=1.0, cudnn_tf32=True)
    return Brief(subject=Subject(model="cards", device="cuda"), capture=capture, kinds=("graph",))


def offered(card: Machine, graphs: list[AtenGraph], block: Block | None = None) -> Iterator[Patch]:
    """Every variant with Triton kernels that a run on this card would get, for the graphs or the block."""
    playbook, brief = Playbook(), _brief(card, graphs)
    given = PlannerInput(brief=brief, beam=[_BEST], best=_BEST, analysis=Analysis(targets=[]), diagnoses=[])
    plans = playbook.plan(given)
    if block:
        target = Target(kind="kernel", fingerprint=block.fingerprint, title=block.symbol, block=block)
        plans = [Plan(kind="kernel", family=KERNELS, approach="", targets=[target])]
    for plan in plans:
        for patch in playbook.code(CoderInput(brief=brief, plan=plan, parent=_BEST)).patches:
            if imports_triton(patch.source):
                yield from (*variants(patch, 64), *finer_variants(patch, 64))


def count(group: str, every: bool) -> int:
    return len(_blocks(every) if group == REWRITES else _cases(group, every))


def launches(card: Machine, group: str, at: int, every: bool = False, ptxas: bool = False) -> list[Launch]:
    """Those of all variants of one case."""
    block = _blocks(every)[at] if group == REWRITES else None
    name = block.symbol if block else _cases(group, every)[at][0]
    found = []
    for patch in list(offered(card, [] if block else _graphs(group, every, at), block)):
        with fake_tensors(), torch.no_grad(), warnings.catch_warnings(action="ignore"):
            call = functools.partial(call_on_blanks, patch, block, "cuda")
            found += [Launch(name, patch, each) for each in footprints(call, card, ptxas)]
    return found


def misfits(found: list[Launch], card: Machine) -> list[str]:
    return [f"{launch} {why}" for launch in found for why in launch.footprint.misfits(card)]


def _report(name: str, group: str, at: int, every: bool, ptxas: bool) -> bool:
    card = known_card(name)
    try:
        found = launches(card, group, at, every, ptxas)
    except Exception as error:  # noqa: BLE001  A variant is candidate code, and the other cases go on.
        print(f"FAILED {name}: case {at} of {group}: {str(error)[-600:]}", flush=True)
        return False
    for line in (wrong := misfits(found, card)):
        print(f"MISFIT {name}: {line}", flush=True)
    if found:
        shared = max(each.footprint.shared_memory_bytes for each in found)
        spills = f", {max(each.footprint.spill_bytes for each in found)} B spilled" * ptxas
        print(
            f"{name}: {found[0].case}: {len(found)} launches, at most {shared} B shared{spills}", flush=True
        )
    return not wrong


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--cards", nargs="+", default=CARDS, help="names or architectures")
    parser.add_argument("--groups", nargs="+", default=[*GROUPS, REWRITES], choices=[*GROUPS, REWRITES])
    parser.add_argument("--jobs", type=int, default=len(os.sched_getaffinity(0)), help="default: all cores")
    parser.add_argument("--no-ptxas", action="store_true", help="stop once memory is allocated, as tests do")
    parser.add_argument("--few", action="store_true", help="only the models that the tests compile")
    arguments = parser.parse_args()
    every = not arguments.few
    cases = [(group, at) for group in arguments.groups for at in range(count(group, every))]
    tasks = [(name, *case, every, not arguments.no_ptxas) for case in cases for name in arguments.cards]
    with ProcessPoolExecutor(arguments.jobs, multiprocessing.get_context("spawn")) as pool:
        passed = list(pool.map(_report, *zip(*tasks, strict=True)))
    print(f"{sum(passed)} of {len(passed)} cases compile and fit")
    return 0 if all(passed) else 1


if __name__ == "__main__":
    sys.exit(main())
