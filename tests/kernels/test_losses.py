import pytest
import torch
from torch import nn

from kernelopt.agents.playbook.rules import losses


@pytest.mark.parametrize("classes", [11, 4200])
@pytest.mark.parametrize(("reduction", "weighted"), [("mean", True), ("sum", False), ("none", True)])
def test_cross_entropy(rig, classes, reduction, weighted):
    def targets(x, target, *_):
        x *= 40
        x[0, :-1] = -torch.inf
        target.random_(classes)
        target[0], target[2] = classes - 1, -100

    loss = nn.CrossEntropyLoss(torch.ones(classes) if weighted else None, reduction=reduction)
    patches = rig.patches(losses, loss, torch.randn(7, classes), torch.zeros(7, dtype=torch.long))
    rig.check(patches, targets, limit=1)
