"""A worker's job that gives the PTX of a patch's kernels, with or without a GPU."""

import torch

from kernelopt.records.blocks import Block
from kernelopt.records.patch import Patch
from kernelopt.records.subject import Machine, Subject
from kernelopt.tools.device.gpu_lock import shared
from kernelopt.tools.triton_compile import call_on_blanks, card_for, compiled_launches
from kernelopt.tools.workload import running


def ptx_of(subject: Subject, patch: Patch, block: Block | None, machine: Machine) -> dict[str, str]:
    with running(subject), card_for(subject, machine), torch.no_grad(), shared():
        launches = compiled_launches(lambda: call_on_blanks(patch, block, machine.device), machine.arch)
    return {launch.compiled.name: launch.compiled.asm["ptx"] for launch in launches}
