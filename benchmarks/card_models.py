"""Models whose patches launch every kernel of tools/kernels, in every tiling.

Each function yields a name, a model and its arguments, and runs with `meta` as the default device.
Without `every`, it yields few enough for the test suite.
"""

import itertools
from collections.abc import Callable, Iterator
from typing import Any

import torch
from torch import nn, randn
from torchvision.models.densenet import _DenseBlock
from torchvision.ops import SqueezeExcitation

Case = tuple[str, Any, list[torch.Tensor]]
SINGLE, HALF = torch.float32, torch.bfloat16


class Calling(nn.Module):
    def __init__(self, function: Callable[..., Any], *layers: nn.Module) -> None:
        super().__init__()
        self.function, self.layers = function, nn.ModuleList(layers)

    def forward(self, *args: torch.Tensor) -> Any:
        return self.function(*self.layers, *args)


def _layers(shape: tuple[int, ...], *layers: nn.Module, dtype: Any = SINGLE, last: bool = False) -> Case:
    model, x = nn.Sequential(*layers).to(dtype), randn(shape, dtype=dtype)
    name = f"{', '.join(type(each).__name__ for each in layers)} on {dtype} {list(shape)}"
    return name, model, [x.contiguous(memory_format=torch.channels_last) if last else x]


def products(every: bool) -> Iterator[Case]:
    sizes = [(4096, 4096, 4096), (208, 768, 768), (16, 32768, 512), (4096, 64, 4096), (1024, 512, 768)]
    more = itertools.product((8, 197, 8192), (72, 1001), (96, 4096)) if every else ()
    for m, k, n in (*sizes, *more):
        yield _layers((m, k), nn.Linear(k, n))
    for m, k, n in [(256, 256, 256), *([(64, 65536, 64), (4101, 947, 523), (2048, 64, 2048)] * every)]:
        yield f"product {m}×{k}×{n}", torch.mm, [randn(m, k), randn(k, n)]
    if every:
        yield "triangles", lambda a, b: (a.tril() @ b.tril()).tril(), [randn(4096, 4096), randn(4096, 4096)]
        with torch.device("cpu"):
            encoder = _layers((2, 64, 256), nn.TransformerEncoderLayer(256, 2, 512, batch_first=True))
        yield encoder
    yield _layers((128, 768), nn.Linear(768, 768), nn.LayerNorm(768), dtype=HALF)
    for dtype in (HALF, torch.float16)[: 1 + every]:
        yield _layers((8192, 512), nn.Linear(512, 2048), nn.GELU(), nn.Linear(2048, 512), dtype=dtype)
    if every:
        model = Calling(_gated, nn.LayerNorm(512), nn.Linear(512, 2048), nn.Linear(512, 2048)).to(HALF)
        yield "a gate on many rows", model, [randn(8192, 512, dtype=HALF)]


def _gated(norm: nn.Module, gate: nn.Module, up: nn.Module, x: torch.Tensor) -> torch.Tensor:
    return (nn.functional.silu(gate(x := norm(x))) * up(x)).argmax(-1)


def few_rows(every: bool) -> Iterator[Case]:
    sizes = [(1, 512, 4096, HALF), (32, 2048, 4096, HALF)]
    more = itertools.product((1, 8, 32), (1152, 4096), (1001, 14336), (SINGLE, HALF)) if every else ()
    for m, k, n, dtype in (*sizes, *more):
        model = Calling(_gated, nn.LayerNorm(k), nn.Linear(k, n), nn.Linear(k, n)).to(dtype)
        yield f"a gate on {m}×{k} by {k}×{n}, {dtype}", model, [randn(m, k, dtype=dtype)]


def _attend(q: torch.Tensor, k: torch.Tensor, v: torch.Tensor, mask: Any = None) -> torch.Tensor:
    return torch.ops.aten._scaled_dot_product_efficient_attention(q, k, v, mask, False)[0]


def _decode(q: torch.Tensor, new: torch.Tensor, at: torch.Tensor, mask: torch.Tensor, *caches: Any) -> Any:
    batch, heads = q.shape[:2]
    written = (cache.index_copy_(2, at, new * 2)[:, :, None] for cache in caches)
    keys, values = (each.expand(-1, -1, heads // new.shape[1], -1, -1).flatten(1, 2) for each in written)
    return _attend(q, keys, values, mask.expand(batch, heads, -1, -1))


def decoding(every: bool) -> Iterator[Case]:
    more = itertools.product((SINGLE, HALF), (1, 32), (1, 32), (64, 80, 256)) if every else ()
    for dtype, batch, group, width in ((HALF, 1, 4, 256), *more):
        shapes = [(batch, 2 * group, 1, width), (batch, 2, 1, width), (batch, 1, 1, 1024)]
        q, new, mask, *caches = (randn(each, dtype=dtype) for each in shapes + [(batch, 2, 1024, width)] * 2)
        name = f"one query over a cache, {dtype}, batch {batch}, groups of {group}, {width} wide"
        yield name, _decode, [q, new, torch.zeros(1, dtype=torch.int64), mask, *caches]


def sequences(every: bool) -> Iterator[Case]:
    widths = (64, 128, *((24, 80, 256) * every))
    for dtype, width, masked in itertools.product((SINGLE, HALF), widths, (True, False)[: 1 + every]):
        shapes = [(2, 4, 256, width)] * 3 + [(2, 4, 256, 256)] * masked
        name = f"attention, {dtype}, {width} wide{', masked' * masked}"
        yield name, _attend, [randn(shape, dtype=dtype) for shape in shapes]
    for width in (64, 128) * every:
        given = [randn(8, 256, width) for _ in range(3)]
        yield f"written-out attention, {width} wide", lambda q, k, v: (q @ k.mT).softmax(-1) @ v, given
    stacks = [(nn.LSTM, 512, 1, 48), (nn.GRU, 256, 3, 32)]
    for kind, hidden, depth, batch in stacks + [(nn.LSTM, 256, 6, 10), (nn.GRU, 400, 2, 1)] * every:
        with torch.device("cpu"):
            model, x = Calling(lambda rnn, x: rnn(x)[0], kind(256, hidden, depth)), randn(2, batch, 256)
        yield f"{kind.__name__}, {depth} of {hidden}, batch {batch}", model, [x]


def convolutions(every: bool) -> Iterator[Case]:
    sizes = [(1, 256, 14, 256, 1), (1, 256, 28, 256, 3), (32, 256, 28, 256, 1), (32, 64, 56, 64, 1)]
    sizes += [(8, 3, 64, 64, 3)]
    if every:
        sizes += [(1, 512, 7, 512, 3), (8, 128, 28, 128, 3), (32, 256, 56, 512, 3), (4, 3, 224, 96, 7)]
    for (batch, given, side, made, taps), dtype in itertools.product(sizes, (SINGLE, HALF)[: 1 + every]):
        layer = nn.Conv2d(given, made, taps, padding=taps // 2)
        yield _layers((batch, given, side, side), layer, nn.ReLU(), dtype=dtype, last=True)
    yield _layers((8, 16, 16, 16), nn.ConvTranspose2d(16, 32, 3), nn.GroupNorm(4, 32), dtype=HALF)
    for channels in (256, 128)[: 1 + every]:
        yield _layers((8, 64, 32, 32), nn.Conv2d(64, channels, 3), nn.Softmax(1))
    yield _layers((8, 64, 56, 56), nn.Conv2d(64, 64, 3, groups=64), last=True)
    pointwise = [nn.Conv2d(64, 64, 1) for _ in range(2)]
    yield _layers((1, 64, 64, 64), nn.GroupNorm(16, 64), nn.SiLU(), *pointwise, dtype=HALF, last=True)
    yield _layers((4, 64, 14, 14), _DenseBlock(2, 64, 2, 32, 0.0), last=True)
    pooled = (nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(128, 1000))
    for batch in (1, 32)[: 1 + every]:
        yield _layers((batch, 128, 14, 14), SqueezeExcitation(128, 32), *pooled)
    if every:
        yield _layers((4, 64, 512, 512), nn.Conv2d(64, 64, 3, groups=64))
        yield _layers((8, 64, 256, 256), nn.ConvTranspose2d(64, 64, 4, 2, 1), nn.Tanh())
        yield _layers((32, 64, 128, 128), nn.Conv2d(64, 128, 3), nn.Mish(), nn.MaxPool2d(2))
        yield _layers((32, 8, 384, 384), nn.Conv2d(8, 64, 3), nn.AvgPool2d(4))
        yield _layers((4, 3, 64, 64, 64), nn.Conv3d(3, 64, (3, 5, 7)))
        yield _layers((32, 16, 32, 32), nn.ConvTranspose2d(16, 128, 3), nn.GroupNorm(4, 128))


def _rotated(x: torch.Tensor, sin: torch.Tensor) -> torch.Tensor:
    return x + torch.cat([-x[..., 64:], x[..., :64]], -1) * sin


def _step(norm: nn.Module, x: torch.Tensor, y: torch.Tensor, cache: torch.Tensor, at: torch.Tensor) -> Any:
    total = x + y
    cache[at] = y
    return total, norm(total)


def rows(every: bool) -> Iterator[Case]:
    for dtype in (SINGLE, HALF)[: 1 + every]:
        for length in (16384, 1 << 17, 1 << 21):
            yield _layers((128, length), nn.Softmax(1), dtype=dtype)
        yield _layers((12, 512, 64, 64), nn.Softmax(1), dtype=dtype)
        yield _layers((8, 16, 256, 256), nn.MaxPool2d(3, 2), dtype=dtype)
        yield f"{dtype} sum", lambda x: x.sum(0), [randn(1 << 16, 512, dtype=dtype)]
        for dim in (0, 1):
            yield f"{dtype} scan {dim}", lambda x, dim=dim: x.cumsum(dim), [randn(4096, 8192, dtype=dtype)]
        given = [randn(2048, 8192, dtype=dtype), torch.zeros(2048, dtype=torch.int64)]
        yield f"{dtype} cross-entropy", nn.CrossEntropyLoss(), given
        with torch.device("cpu"):
            given = [*(randn(count, 4096, dtype=dtype) for count in (2, 2, 8)), torch.arange(2)]
            model = Calling(_step, nn.RMSNorm(4096, dtype=dtype))
        yield f"{dtype} residual norm and cache update", model, given
        yield f"{dtype} rotary embedding", _rotated, [randn(256, heads, 128, dtype=dtype) for heads in (8, 1)]


GROUPS = {each.__name__: each for each in (products, few_rows, decoding, sequences, convolutions, rows)}
