import pytest
import torch
import torch.nn.functional as F

from kernelopt.runtime.tokens.attention import by_kernel, ranged_attention
from kernelopt.tools.triton_compile import has_triton, interpreting

needs_triton = pytest.mark.skipif(not has_triton(), reason="needs Triton")


def problem(width, dtype, device):
    """A whole sequence, a causal one, one token, a window, and then rows without keys."""
    rows = [(0, 70, 0)] * 70 + [(70, at + 1, 1) for at in range(70, 79)] + [(79, 80, 4)]
    rows += [(max(80, at - 3), min(150, at + 4), 5) for at in range(80, 150)] + [(0, 0, 5)] * 3
    table = torch.tensor(rows, dtype=torch.int32, device=device)
    parts = [
        torch.randn(1, 153, heads, width, device=device).to(dtype).transpose(1, 2) for heads in (2, 1, 1)
    ]
    place = torch.arange(153, device=device)
    seen = (place >= table[:, :1]) & (place < table[:, 1:2])
    want = F.scaled_dot_product_attention(
        *(each.double() for each in parts), seen, scale=0.3, enable_gqa=True
    )
    want[:, :, 150:] = 0
    # It must stay in its own sequence.
    parts[2][0, 0, 79] = want[0, :, 79] = torch.nan
    return (*parts, table, 0.3), want


def test_each_query_sees_its_range_of_keys():
    given, want = problem(24, torch.float32, "cpu")
    torch.testing.assert_close(ranged_attention(*given), want.float(), equal_nan=True)


@needs_triton
def test_the_kernel_in_the_interpreter():
    given, want = problem(24, torch.float32, "cpu")
    with interpreting():
        torch.testing.assert_close(by_kernel(*given), want.float(), equal_nan=True)


@pytest.mark.gpu
@pytest.mark.parametrize(
    ("width", "dtype", "tolerance"),
    [
        (64, torch.bfloat16, 2e-2),
        (80, torch.float16, 3e-3),
        (64, torch.float32, 1e-5),
        (256, torch.float32, 3e-5),
    ],
)
def test_the_kernel(width, dtype, tolerance):
    given, want = problem(width, dtype, "cuda")
    torch.testing.assert_close(
        ranged_attention(*given).double(), want, equal_nan=True, atol=tolerance, rtol=0
    )
