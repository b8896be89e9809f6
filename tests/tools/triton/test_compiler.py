import pytest
import torch

from kernelopt.errors import PatchError
from kernelopt.runtime.compile.patches import load_source
from kernelopt.tools.triton_compile import dry_run, interpreting

triton = pytest.importorskip("triton")
tl = pytest.importorskip("triton.language")
libdevice = pytest.importorskip("triton.language.extra.libdevice")


@triton.jit
def _larger(a, b):
    return tl.where((a > b) | (a != a), a, b)


@triton.jit
def row_figures(x, out, n, scale, BLOCK: tl.constexpr):
    total = tl.zeros([BLOCK], tl.float32)
    for start in range(0, n, BLOCK):
        at = start + tl.arange(0, BLOCK)
        total += libdevice.tanh(tl.load(x + at, at < n, other=0.0) * scale)
    tl.store(out, total.sum())
    first = tl.load(x + tl.arange(0, BLOCK))
    tl.store(out + 1, tl.reduce(first, 0, _larger))
    tl.store(out + 2 + tl.arange(0, BLOCK), tl.associative_scan(first, 0, _larger))


@triton.jit
def product(a, b, out, PRECISION: tl.constexpr, N: tl.constexpr = 32):
    at = tl.arange(0, N)[:, None] * N + tl.arange(0, N)[None, :]
    tl.store(out + at, tl.dot(tl.load(a + at), tl.load(b + at), input_precision=PRECISION))


@triton.jit
def clipped_sum(a, b, out, n, BLOCK: tl.constexpr):
    at = tl.arange(0, BLOCK)
    tl.store(out + at, tl.maximum(tl.load(a + at, at < n) + tl.load(b + at, at < n), 0.0), at < n)


@triton.jit
def logic(x, out, ON: tl.constexpr):
    for row in range(2):
        at = row.to(tl.int64) * 4 + tl.arange(0, 4)
        value = tl.load(x + at)
        if ON and not ON - 1:
            tl.store(out + at, (not value > 1) or (value > 3 and value < 6))


def test_not_and_or_are_elementwise_and_loop_variables_are_tensors():
    out = torch.zeros(8, dtype=torch.int32)
    with interpreting():
        logic[(1,)](torch.arange(8), out, 1)
    assert out.tolist() == [1, 1, 0, 0, 1, 1, 0, 0]


def test_a_kernel_interprets_then_compiles_then_interprets():
    x, out = torch.randn(50, generator=torch.manual_seed(0)), torch.zeros(18)
    expected = torch.cat([(x * 0.5).tanh().sum()[None], x[:16].max()[None], x[:16].cummax(0).values])
    for _ in range(2):
        with interpreting():
            row_figures[(1,)](x, out, 50, 0.5, 16)
        torch.testing.assert_close(out, expected)
        (resources,) = dry_run(lambda: row_figures[(1,)](x, out.zero_(), 50, 0.5, 16, num_warps=2))
        assert (resources.name, resources.num_warps, resources.spill_bytes) == ("row_figures", 2, 0)
        assert 8 <= resources.registers <= 64
        assert not out.any()


GLUON = """
from triton.experimental import gluon
from triton.experimental.gluon import language as gl

@gluon.jit
def copy_one(source, out):
    gl.store(out, gl.load(source))
"""


def test_a_gluon_kernel_has_its_resources_read():
    kernel = load_source(GLUON).copy_one
    (resources,) = dry_run(lambda: kernel[(1,)](torch.ones(1), torch.empty(1)))
    assert (resources.name, resources.uses_tf32) == ("copy_one", False)


def test_bfloat16_is_added_and_multiplied_as_on_a_gpu():
    a, b = torch.randn(2, 32, 32, generator=torch.manual_seed(0)).bfloat16()
    summed, multiplied = torch.empty_like(a), torch.empty(32, 32)
    with interpreting():
        clipped_sum[(1,)](a, b, summed, 1024, 1024)
        product[(1,)](a, b, multiplied, "tf32")
    assert torch.equal(summed, (a + b).relu())
    torch.testing.assert_close(multiplied, a.float() @ b.float())


def test_maximum_swallows_nan_as_on_a_gpu():
    a, out = torch.tensor([torch.nan, 1.0]), torch.empty(2)
    with interpreting():
        clipped_sum[(1,)](a, a, out, 2, 2)
    assert out.tolist() == [0.0, 2.0]


@pytest.mark.parametrize(("precision", "lossy"), [("tf32", True), ("tf32x3", False), ("ieee", False)])
def test_tf32_shows_in_the_values_and_in_the_report(precision, lossy):
    a, b, out = torch.randn(3, 32, 32, generator=torch.manual_seed(0))
    with interpreting():
        product[(1,)](a, b, out, precision)
    assert bool((out - a @ b).abs().max() > 1e-3) == lossy
    assert dry_run(lambda: product[(1,)](a, b, out, precision))[0].uses_tf32 == lossy


def test_a_float16_product_is_not_tf32_and_takes_shared_memory():
    a = torch.empty(32, 32, dtype=torch.float16)
    (resources,) = dry_run(lambda: product[(1,)](a, a, a, "tf32"))
    assert not resources.uses_tf32
    assert resources.shared_memory_bytes >= a.nbytes


def test_alignment_specializes_as_in_a_real_launch():
    a = torch.empty(2048)

    def launches():
        for operand in (a, a, a[1:]):
            clipped_sum[(1,)](operand, operand, operand, 1024, 1024, num_warps=1)

    assert len(dry_run(launches)) == 2


def test_spills_are_reported():
    a = torch.empty(2048)
    (resources,) = dry_run(lambda: clipped_sum[(1,)](a, a, a, 2048, 2048, num_warps=1, maxnreg=24))
    assert resources.spill_bytes > 0


@triton.jit
def widened_product(a, b, out, FACTOR: tl.constexpr):
    at = tl.arange(0, 32)[:, None] * 32 + tl.arange(0, 32)[None, :]
    left = tl.where(at % 3 > 0, tl.load(a + at).to(tl.float32), 0.0)
    right = tl.load(b + at).to(tl.float32).T
    tl.store(out + at, tl.dot(left, right if FACTOR is None else right * FACTOR))


@pytest.mark.parametrize(
    ("right", "factor", "lossy"),
    [
        (torch.bfloat16, None, False),
        (torch.int8, None, False),
        (torch.int16, None, True),
        (torch.float32, None, True),
        (torch.float16, 1.37, True),
    ],
)
def test_tf32_loses_nothing_of_operands_that_were_only_widened(right, factor, lossy):
    a, b, out = (torch.empty(32, 32, dtype=dtype) for dtype in (torch.float16, right, torch.float32))
    assert dry_run(lambda: widened_product[(1,)](a, b, out, factor))[0].uses_tf32 == lossy


@triton.jit
def clamped(x, out):
    at = tl.arange(0, 4)
    tl.store(out + at, min(max(tl.load(x + at), 1), 2))


def test_min_and_max_are_elementwise_and_a_grid_function_gets_the_callers_arguments():
    out = torch.zeros(4, dtype=torch.int64)
    with interpreting():
        clamped[lambda named: (named["x"].numel() // 4,)](torch.arange(4), out)
    assert out.tolist() == [1, 1, 2, 2]


@triton.jit
def described_copy(x, out):
    tl.store(out + tl.arange(0, 16), tl.make_tensor_descriptor(x, [16], [1], [16]).load([0]))


def test_a_descriptor_made_on_the_device_needs_an_allocator():
    with pytest.raises(RuntimeError, match="set_allocator"):
        dry_run(lambda: described_copy[(1,)](torch.ones(16), torch.empty(16)))


@pytest.mark.parametrize(
    ("dtype", "count", "name"), [(torch.float16, 5, "a"), (torch.float32, 1, "n"), (torch.float32, 16, "n")]
)
def test_a_binary_serves_only_arguments_like_those_it_was_compiled_for(dtype, count, name):
    a, out = torch.ones(7), torch.zeros(7)
    with interpreting():
        clipped_sum.warmup(a, a, out, 5, 8, grid=(1,))[1, 1, 1](a, a, out, 7, 8)
        assert out.tolist() == [2.0] * 7
        with pytest.raises(PatchError, match=f"`{name}`"):
            clipped_sum.warmup(dtype, a, out, count, 8, grid=(1,))[1, 1, 1](a, a, out, 7, 8)
