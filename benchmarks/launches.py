"""Times a patched model under each way to launch it. Each way adds to the one before.

python benchmarks/launches.py
"""

import functools
import statistics
from collections.abc import Callable
from contextlib import ExitStack
from typing import Any

import torch
from torch import nn

from kernelopt.agents.playbook import dispatch
from kernelopt.agents.playbook.registry import graph_families
from kernelopt.agents.playbook.rule import propose
from kernelopt.compat.attributes import replaced
from kernelopt.ir.aten import GraphIndex
from kernelopt.records.roles import Brief, Capture
from kernelopt.records.sources import variants
from kernelopt.records.subject import Subject
from kernelopt.runtime import backend, graph_backend
from kernelopt.runtime.compile import opaque
from kernelopt.runtime.compile.trace import trace_model
from kernelopt.tools.device.ceilings import describe
from kernelopt.tools.device.timer import paired

WAYS = ("compiled", "tape", "direct", "early start", "replay")
CASES = {
    "softmax of 64 MB": lambda: (nn.Softmax(1), torch.randn(512, 32768)),
    "12 linear layers": lambda: (
        nn.Sequential(*(layer for _ in range(12) for layer in (nn.Linear(768, 768), nn.ReLU()))),
        torch.randn(128, 768),
    ),
}


def warmed(model: nn.Module, x: torch.Tensor, brief: Brief, way: str) -> Callable[[], Any]:
    has = WAYS[: WAYS.index(way) + 1]
    index = GraphIndex(brief.capture.graphs[0])
    offered = [
        each
        for rules in graph_families(["norms", "matmul"]).values()
        for each in propose(rules, index, brief)
    ]
    # A patch's op is named by its source, and each way needs its own.
    patches = [
        variants(each.model_copy(update={"source": f"# {way}\n{each.source}"}), 1)[0] for each in offered
    ]
    patches += dispatch.dispatch_patches(dispatch.REPLAY, brief) if "replay" in has else []
    stitched = backend.stitch(model, patches)
    if "early start" not in has:
        stitched._learn = lambda leaves: None
    with ExitStack() as without:
        if "tape" not in has:
            without.enter_context(replaced(opaque, can_be_taped=lambda source: False))
        if "direct" not in has:
            without.enter_context(replaced(graph_backend, directly=lambda module, values, compiled: compiled))
        for _ in range(3):
            torch.testing.assert_close(stitched(x), model(x), rtol=1e-3, atol=1e-3)
    assert stitched.applied, "no patch matched"
    return functools.partial(stitched, x)


def main() -> None:
    torch.set_grad_enabled(False)
    print(f"| µs on {torch.cuda.get_device_name()} | {' | '.join(WAYS)} |")
    for name, make in CASES.items():
        model, x = (each.cuda() for each in make())
        capture = Capture(machine=describe("cuda"), graphs=trace_model(model, [x]), eager_ms=0.0)
        brief = Brief(subject=Subject(model=name, device="cuda"), capture=capture)
        times = paired({way: warmed(model, x, brief, way) for way in WAYS}, "cuda", budget_s=1.0)
        print(f"| {name} | {' | '.join(f'{statistics.median(times[way]) * 1e3:.0f}' for way in WAYS)} |")


if __name__ == "__main__":
    main()
