"""python benchmarks/reductions.py"""

import torch.nn.functional as F
from harness import Case, main
from torch import randn

from kernelopt.agents.playbook.rules import reductions


def hinge(x, sign):
    return (1 - x * sign).clamp(min=0).mean()


CASES = [
    Case("sum down 32×4096×4095", lambda: (lambda x: x.sum(1), [randn(32, 4096, 4095)])),
    Case("argmax down 32×4096×4095", lambda: (lambda x: x.argmax(1), [randn(32, 4096, 4095)])),
    Case("hinge loss 16384×32768", lambda: (hinge, [randn(16384, 32768), randn(32768)])),
    Case("squared error 8192×32768", lambda: (F.mse_loss, [randn(8192, 32768), randn(8192, 32768)])),
]

if __name__ == "__main__":
    main(reductions, CASES)
