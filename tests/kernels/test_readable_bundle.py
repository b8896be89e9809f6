import pytest
import torch
import torchvision

from kernelopt.agents.playbook.rules import fused_convolution
from kernelopt.runtime.bundle import read_bundle
from tests.bundles import bundle_for


@pytest.mark.parametrize("rig", ["cpu"], indirect=True)
def test_the_bundle_of_resnet50_is_short_enough_to_read(rig, tmp_path):
    model, x = torchvision.models.resnet50(), torch.randn(1, 3, 224, 224)
    proposed = rig.patches(fused_convolution, model, x)
    patches = list({patch.fingerprint: rig.variants(patch)[0] for patch in proposed}.values())
    assert len(patches) >= 25
    bundle = bundle_for(tmp_path, model, [x], patches)
    assert read_bundle(bundle).patches == patches
    lines = [line for file in bundle.iterdir() for line in file.read_text("utf-8").splitlines()]
    assert sum(line.startswith("def convolution_kernel(") for line in lines) == 1
    # The gates' evidence and the dispatch patch add about 30.
    assert len(lines) < 1970
