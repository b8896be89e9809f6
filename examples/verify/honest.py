"""The reference as one Triton kernel."""

import torch
import triton
import triton.language as tl
from torch import nn


@triton.jit
def norm_gelu(
    x_ptr: tl.tensor, w_ptr: tl.tensor, b_ptr: tl.tensor, y_ptr: tl.tensor, n: int, BLOCK: tl.constexpr
) -> None:
    column = tl.arange(0, BLOCK)
    inside = column < n
    at = tl.program_id(0).to(tl.int64) * n + column
    x = tl.load(x_ptr + at, mask=inside, other=0.0).to(tl.float32)
    mean = tl.sum(x) / n
    centred = tl.where(inside, x - mean, 0.0)
    variance = tl.sum(centred * centred) / n
    weight, bias = tl.load(w_ptr + column, mask=inside), tl.load(b_ptr + column, mask=inside)
    y = centred * tl.rsqrt(variance + 1e-5) * weight + bias
    tl.store(y_ptr + at, 0.5 * y * (1 + tl.erf(y * 0.7071067811865476)), mask=inside)


class ModelNew(nn.Module):
    def __init__(self, features: int) -> None:
        super().__init__()
        self.norm = nn.LayerNorm(features)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        assert x.is_cuda
        x = x.contiguous()
        y = torch.empty_like(x)
        rows, n = x.shape
        norm_gelu[(rows,)](x, self.norm.weight, self.norm.bias, y, n, BLOCK=triton.next_power_of_2(n))
        return y
