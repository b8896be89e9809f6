"""python benchmarks/kernels/attention.py"""

import torch
import torch.nn.functional as F
from harness import Case, main

from kernelopt.agents.playbook.rules import attention


def fused(batch, heads, tokens, features, causal=False):
    def model(q, k, v):
        return F.scaled_dot_product_attention(q, k, v, is_causal=causal)

    return lambda: (model, torch.randn(3, batch, heads, tokens, features).unbind())


def masked(batch, heads, tokens, features, shown):
    """In bfloat16, with repeated keys and a mask that is given at run time, as in transformers."""

    def model(q, k, v, mask):
        k, v = (each.repeat_interleave(heads[0] // heads[1], 1) for each in (k, v))
        return F.scaled_dot_product_attention(q, k, v, mask)

    def build():
        given = [
            torch.randn(batch, tokens, heads[at], features).bfloat16().transpose(1, 2) for at in (0, 1, 1)
        ]
        key, lengths = torch.arange(tokens), torch.linspace(tokens, tokens // 8, batch).view(-1, 1, 1, 1)
        return model, [*given, shown(key[:, None] - key) & (key < lengths)]

    return build


def written_out(q, k, v):
    return torch.softmax(q @ k.mT * 0.125, -1) @ v


CASES = [
    Case(
        "causal mask, 16 heads on 8, 4096 tokens of 128",
        masked(1, (16, 8), 4096, 128, lambda back: back >= 0),
    ),
    Case(
        "window, 4 heads on 1, 4096 tokens of 256",
        masked(1, (4, 1), 4096, 256, lambda back: back // 512 == 0),
    ),
    Case("padded 32×12 heads, 512 tokens of 64", masked(32, (12, 12), 512, 64, lambda back: back < 512)),
    Case("16×12 heads, 1024 tokens of 64", fused(16, 12, 1024, 64)),
    Case("causal 16×12 heads, 1024 tokens of 64", fused(16, 12, 1024, 64, causal=True)),
    Case("32×12 heads, 197 tokens of 64", fused(32, 12, 197, 64)),
    Case("1×12 heads, 128 tokens of 64", fused(1, 12, 128, 64)),
    Case("4×16 heads, 1024 tokens of 128", fused(4, 16, 1024, 128)),
    Case("wide 4×32 heads, 512 tokens of 1024", fused(4, 32, 512, 1024)),
    Case(
        "written out 640×3 heads, 49 tokens of 32",
        lambda: (written_out, torch.randn(3, 640, 3, 49, 32).unbind()),
    ),
]

if __name__ == "__main__":
    main(attention, CASES)
