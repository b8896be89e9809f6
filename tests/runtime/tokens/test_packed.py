"""`PACK = True`. Only a token that reaches no output may be left out, whatever the mask holds."""

import pytest
import torch
import torch.nn.functional as F
from torch import nn

import kernelopt
from kernelopt.compat.dynamo import mark_dynamic
from kernelopt.ir.aten import GraphIndex
from kernelopt.records.bundle import Coverage, Manifest
from kernelopt.records.guard import ANY_SIZE
from kernelopt.records.patch import SYMBOLIC, Patch
from kernelopt.runtime.backend import Stitched
from kernelopt.runtime.bundle import save_bundle
from kernelopt.runtime.calls import describe_call, flatten, identity
from kernelopt.runtime.compile.trace import trace_model
from kernelopt.runtime.tokens.packed import Packed, bucket_for
from tests.bundles import router_of

POOLS = {
    "mean": lambda x, mask: (x * mask[..., None]).sum(1) / mask.sum(1, keepdim=True).clamp(min=1),
    "max": lambda x, mask: x.masked_fill(mask[..., None] == 0, -9.0).amax(1),
    "first": lambda x, mask: x[:, 0],
    "last": lambda x, mask: x[torch.arange(x.shape[0], device=x.device), mask.sum(1) - 1],
    # These read padded tokens too.
    "end": lambda x, mask: x[:, -1],
    "all": lambda x, mask: (x * mask[..., None]).sum(1) + x.mean(1),
}


class Encoder(nn.Module):
    def __init__(self, pool="mean", between=lambda x: x):
        super().__init__()
        self.embed, self.norm = nn.Embedding(50, 16), nn.LayerNorm(16)
        self.qkv, self.out = nn.Linear(16, 48), nn.Linear(16, 16)
        self.pool, self.between = POOLS[pool], between

    def forward(self, ids, mask):
        x = self.embed(ids)
        turn = torch.arange(ids.shape[1], device=ids.device).cos()[:, None].to(x.dtype)
        q, k, v = self.between(self.qkv(x)).unflatten(2, (3, 2, 8)).permute(2, 0, 3, 1, 4)
        # A 2 in the mask is a bias.
        bias = torch.where(mask > 0, mask - 1.0, -torch.inf)[:, None, None].to(x.dtype)
        y = F.scaled_dot_product_attention(q * turn, k, v, bias).transpose(1, 2).flatten(2)
        return self.pool(self.norm(x + self.out(y)), mask)


def batch(count, length, device="cpu"):
    mask = (torch.arange(length) < torch.randint(1, length // 3, (count, 1))).long()
    tensors = torch.randint(50, (count, length)).to(device), mask.to(device)
    for tensor in tensors:
        mark_dynamic(tensor, 0), mark_dynamic(tensor, 1)
    return tensors


def pack(fingerprint=SYMBOLIC):
    source = "PACK = True\nEAGER = True\n"
    return Patch(kind="dispatch", fingerprint=fingerprint, source=source, description="", family="packed")


@pytest.fixture
def live(monkeypatch):
    """The number of live tokens in each call that was packed."""
    counts, finish = [], Packed._finish

    def counted(self, inputs, live, *rest):
        counts.append(int(live.sum()))
        return finish(self, inputs, live, *rest)

    monkeypatch.setattr(Packed, "_finish", counted)
    return counts


def packed_tokens(fast, model, live, ids, mask):
    live.clear()
    torch.testing.assert_close(fast(ids, mask), model(ids, mask), equal_nan=True)
    return live[-1] if live else None


def fixed(model, ids, mask):
    (graph,) = trace_model(model, (ids.clone(), mask.clone()))
    fast = Stitched(model, [pack(graph.fingerprint)])
    fast(ids, mask)
    return fast


def test_every_size_and_mask_gives_the_padded_result(live):
    model = Encoder().eval()
    fast = Stitched(model, [pack()], dynamic=None)
    fast(*batch(5, 70))
    for size in (5, 70), (7, 33), (3, 101), (6, 64):
        ids, mask = batch(*size)
        holes = mask * torch.randint(2, mask.shape)
        holes[0] = 0
        for each in mask, mask.flip(1), holes:
            assert packed_tokens(fast, model, live, ids, each) == each.sum()
        assert packed_tokens(fast, model, live, ids, torch.ones_like(mask)) is None
        mask[0, 0] = 2
        assert packed_tokens(fast, model, live, ids, mask) is None
    assert fast.backend.graphs == 1


@pytest.mark.parametrize("pool", ["max", "first", "last", "end", "all"])
def test_a_token_that_the_output_reads_is_kept(pool, live):
    model, (ids, mask) = Encoder(pool).eval(), (each.clone() for each in batch(4, 60))
    fast = fixed(model, ids, mask)
    wanted = {"end": mask.sum() + 4, "all": None}.get(pool, mask.sum())
    assert packed_tokens(fast, model, live, ids, mask) == wanted


@pytest.mark.parametrize(
    "between",
    [lambda x: x.cumsum(1), lambda x: x - x.mean(0), lambda x: x.transpose(0, 1), lambda x: x.softmax(1)],
)
def test_a_graph_that_mixes_tokens_is_not_packed(between):
    model = Encoder(between=between).eval()
    assert not fixed(model, *(each.clone() for each in batch(12, 12))).applied


@pytest.mark.parametrize(
    "pool",
    [
        lambda x, mask: (x.view(torch.int32) + 4096).view(torch.float32)[:, 0],
        lambda x, mask: (x.half() * mask.float().mean())[:, 0],
        lambda x, mask: mask.flip(1).float()[None].bmm(x[..., 0].transpose(0, 1)[None]),
    ],
)
def test_an_op_keeps_its_meaning_on_packed_tokens(pool, live):
    model, (ids, mask) = Encoder().eval(), (each.clone() for each in batch(4, 60))
    model.pool = pool
    packed_tokens(fixed(model, ids, mask), model, live, ids, mask)


@pytest.mark.parametrize(
    "pool",
    [
        lambda x, mask: x[:, 0].nan_to_num(),
        lambda x, mask: torch.where(x.isnan(), 0.0, x)[:, 0],
        lambda x, mask: x[:, 0].max(1).indices,
    ],
)
def test_a_nan_in_the_padding_changes_no_finite_result(pool):
    model, (ids, mask) = Encoder().eval(), (each.clone() for each in batch(4, 60))
    model.pool, model.embed.weight.data[0] = pool, torch.nan
    ids = ids.clamp(min=1) * mask
    assert torch.equal(fixed(model, ids, mask)(ids, mask), model(ids, mask))


def test_a_packed_call_keeps_the_models_assertions(live):
    def pool(x, mask):
        torch._assert_async(mask[:, 0].all(), "pad on the right")
        return x[:, 0]

    model, (ids, mask) = Encoder().eval(), (each.clone() for each in batch(4, 60))
    model.pool = pool
    fast = fixed(model, ids, mask)
    assert packed_tokens(fast, model, live, ids, mask) == mask.sum()
    with pytest.raises(RuntimeError, match="pad on the right"):
        fast(ids, mask.flip(1))


def test_an_early_start_never_serves_stale_weights(live):
    model, (ids, mask) = Encoder().eval(), batch(5, 70)
    index = GraphIndex(trace_model(model, (ids.clone(), mask.clone()))[0])
    region = index.cut([index.find("aten.addmm.default")[-1].name]).region
    source = "def prepare(b, w):\n    return b + 0, w + 0\ndef forward(x, b, w):\n    return x @ w + b\n"
    about = {"kind": "graph", "description": "", "family": "fold", "guard": ANY_SIZE, "region": region}
    fast = Stitched(
        model, [pack(), Patch(fingerprint=region.fingerprint, source=source, **about)], dynamic=None
    )
    for size in (7, 90), (3, 40):
        fast(*batch(*size))
    launcher = fast.backend.whole
    assert launcher.start_early([ids, mask]) and launcher.end_early()
    fast(ids, mask)
    assert not launcher.start_early(batch(9, 70))
    assert bucket_for(int(mask.sum())) in launcher._body._known
    for layer in model.embed, model.out:
        layer.weight.data.mul_(2)
        assert packed_tokens(fast, model, live, ids, mask) == mask.sum()
        layer.weight = nn.Parameter(torch.randn_like(layer.weight))
        assert packed_tokens(fast, model, live, ids, mask) == mask.sum()


def test_a_bucket_holds_its_tokens_and_few_more():
    for tokens in range(20_000):
        assert tokens <= bucket_for(tokens) <= max(tokens + 64, tokens * 17 / 16)
    assert {*map(bucket_for, range(20_000))} == {*map(bucket_for, range(0, 20_064, 64))}


@pytest.mark.gpu
@pytest.mark.parametrize("source", ["PACK = True", "REPLAY = True"])
def test_after_a_warm_up_every_size_is_replayed(source, tmp_path):
    model, patch = Encoder().cuda().eval(), pack().model_copy(update={"source": source})
    low, middle, high = (describe_call(model, *flatten(batch(5, n, "cuda"), {})) for n in (9, 33, 70))
    covers = [Coverage(call=call, patches=[], unsound_compile=True) for call in (low, high)]
    manifest = Manifest(
        model=identity(model), covers=covers, between=Coverage(call=middle, patches=[patch.id])
    )
    fast = kernelopt.load(model, save_bundle(tmp_path / "bundle", [patch], manifest), strict=True)
    kernelopt.warmup(fast)
    backend = router_of(fast).stitched[None].backend
    for each in [body.backend for body in backend.bodies.values()] or [backend]:
        for launcher in each._launchers:
            launcher._compiled = None
    graphs = backend.graphs
    for length in range(10, 70):
        ids, mask = (each.clone() for each in batch(5, length, "cuda"))
        torch.testing.assert_close(fast(ids, mask), model(ids, mask))
    assert (kernelopt.stats(fast).patched, backend.graphs) == (60, graphs)
