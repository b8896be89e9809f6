"""The blocks of a compiled model, named by its modules."""

from itertools import zip_longest

from torch import nn

from kernelopt.records.blocks import Block
from kernelopt.records.subject import Subject
from kernelopt.runtime.backend import Stitched, stitch
from kernelopt.runtime.compile.origins import Origins
from kernelopt.runtime.entries import Entry, target_of
from kernelopt.tools.inductor.blocks import parse_blocks
from kernelopt.tools.inductor.modules import Paths
from kernelopt.tools.workload import build, call_eagerly, running


def blocks_of(stitched: Stitched, model: nn.Module) -> list[Block]:
    """The blocks of all graphs. From the second graph on, ids start with `g1.`, `g2.`..."""
    owner = target_of(model)[0]
    prefix = model.entry.rpartition(".")[0] if isinstance(model, Entry) else ""
    paths: dict[int | None, str] = {}
    for path, module in owner.named_modules(prefix=prefix):
        for each in (module, *module.parameters(recurse=False), *module.buffers(recurse=False)):
            paths.setdefault(id(each), path)
    blocks = []
    for at, (source, origins) in enumerate(zip_longest(stitched.sources, stitched.backend.origins or ())):
        inputs, nodes = origins or Origins([], {})
        named = Paths(
            inputs=[[paths[key] for key in group if key in paths] for group in inputs],
            nodes={name: paths.get(key, prefix) for name, key in nodes.items()},
            model=prefix or type(owner).__name__,
        )
        blocks += parse_blocks(source, f"g{at}." if at else "", named)
    return blocks


def capture_blocks(subject: Subject) -> list[Block]:
    """A job: the blocks of default torch.compile, also when Inductor's cache had its output."""
    built = build(subject)
    call_eagerly(subject, built)
    with running(subject):
        stitched = stitch(built.model, [])
        built.call(stitched)
    return blocks_of(stitched, built.model)
