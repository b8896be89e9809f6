"""A first draft of a Triton kernel: `kernelopt run --model kernel:examples/scaled_gelu_kernel.py`."""

import torch
import triton
import triton.language as tl

batch_size = 4096


@triton.jit
def scaled_gelu(x: tl.tensor, out: tl.tensor, scale: float, count: int, BLOCK: tl.constexpr) -> None:
    offsets = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    values = tl.load(x + offsets, mask=offsets < count)
    gelu = 0.5 * values * (1 + tl.erf(values * 0.7071067811865476))
    tl.store(out + offsets, gelu * scale, mask=offsets < count)


def launch(x: torch.Tensor, scale: float) -> torch.Tensor:
    out = torch.empty_like(x)
    scaled_gelu[(triton.cdiv(x.numel(), 128),)](x, out, scale, x.numel(), BLOCK=128)
    return out


def get_inputs() -> list[torch.Tensor | float]:
    return [torch.randn(batch_size, 8192), 2.0]
