"""The program that Nsight Compute profiles. It warms up unprofiled, then launches once, alone on the GPU."""

import functools
import sys
from collections.abc import Callable
from pathlib import Path

import torch

from kernelopt.runtime.patches import function_of, load_source
from kernelopt.tools import gpu
from kernelopt.tools.launches import blank_launch, original_launch, without_replay
from kernelopt.tools.ncu import Request


def _profiled(call: Callable[[], object]) -> None:
    call()
    with gpu.exclusive():
        torch.cuda.synchronize()
        torch.cuda.profiler.start()
        call()
        torch.cuda.synchronize()
        torch.cuda.profiler.stop()


def _whole_model(request: Request) -> None:
    from kernelopt.runtime.backend import stitch
    from kernelopt.tools.subject import build, running

    built = build(request.subject)
    with running(request.subject):
        stitched = stitch(built.model, without_replay(request.patches))
        _profiled(lambda: stitched(*built.args, **built.kwargs))


def main(path: str) -> None:
    request = Request.model_validate_json(Path(path).read_bytes())
    if not request.blocks:
        _whole_model(request)
    sources = {patch.fingerprint: patch.source for patch in request.patches if patch.kind == "kernel"}
    for block in request.blocks:
        source = sources.get(block.fingerprint)
        launch = function_of(load_source(source), "launch") if source else original_launch(block)
        _profiled(functools.partial(launch, *blank_launch(block, "cuda")))


if __name__ == "__main__":
    main(sys.argv[1])
