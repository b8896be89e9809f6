import math

import pytest
import torch
from torch import nn

from kernelopt.agents.playbook.rules import standalone_convolution
from kernelopt.records.sources import constants
from kernelopt.runtime.compile.patches import GraphPatch
from kernelopt.tools.triton_compile import dry_run


@pytest.mark.parametrize(
    ("layer", "shape", "layout"),
    [
        (lambda: nn.Conv2d(3, 3, (3, 5), groups=3, bias=False), (2, 3, 13, 9), torch.contiguous_format),
        (lambda: nn.Conv2d(5, 10, 3, 2, 2, dilation=2, groups=5), (1, 5, 9, 7), torch.channels_last),
        (lambda: nn.Conv1d(3, 3, 4, padding=3, groups=3), (2, 3, 37), torch.contiguous_format),
    ],
    ids=["planar", "channels-last", "1d"],
)
def test_depthwise_keeps_float32_and_special_values(rig, layer, shape, layout):
    def special(x, *weights):
        x[0, 0, 2], x[0, 1, -1] = math.nan, math.inf

    x = torch.randn(shape).contiguous(memory_format=layout)
    (patch,) = rig.patches(standalone_convolution, nn.Sequential(layer(), nn.LeakyReLU()), x)
    assert patch.description.startswith("depthwise")
    rig.check([patch], special, limit=2)
    # The interpreter accepts code that the compiler refuses.
    assert dry_run(lambda: GraphPatch(rig.variants(patch)[0])(*rig.inputs(patch)))


@pytest.mark.parametrize(("taps", "lines"), [(13, {2}), (31, set())])
def test_wide_windows_are_not_unrolled_past_what_compiles_in_seconds(rig, taps, lines):
    patches = rig.patches(standalone_convolution, nn.Conv2d(4, 4, taps, groups=4), torch.randn(1, 4, 48, 48))
    configs = [config for patch in patches for config in constants(patch.source).get("CONFIGS", ())]
    assert patches
    assert {config["lines"] for config in configs if "lines" in config} == lines
