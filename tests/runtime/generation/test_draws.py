"""Tokens are drawn as transformers draws them, and never during a capture."""

import functools
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch

pytest.importorskip("transformers")

from transformers.generation import logits_process as kinds

from kernelopt.compat.dynamo import compile_lock
from kernelopt.runtime.generation import choice, draws
from kernelopt.tools.triton_compile import interpreting

TOP_K, TOP_P = kinds.TopKLogitsWarper, kinds.TopPLogitsWarper


@pytest.fixture(params=["cpu", "interpreted", pytest.param("cuda", marks=pytest.mark.gpu)])
def device(request, monkeypatch):
    """With "interpreted", the CPU sorts as a GPU does, and takes its kernels with a few small tiles."""
    if request.param != "interpreted":
        yield request.param
        return
    pytest.importorskip("triton")
    monkeypatch.setattr(torch, "sort", functools.partial(torch.sort, stable=True))
    monkeypatch.setattr(choice, "takes_kernels", lambda _: True)
    monkeypatch.setattr(draws, "GROUPS", 32)
    with interpreting():
        yield "cpu"


@pytest.mark.parametrize(
    "last",
    [
        [],
        [TOP_K(5)],
        [TOP_P(0.8)],
        [TOP_K(2), TOP_P(0.5)],
        [TOP_K(7), TOP_P(0.0)],
        [TOP_K(20), TOP_P(0.93)],
        [TOP_K(200), TOP_P(0.61)],
        [TOP_K(500), TOP_P(0.61)],
        [TOP_K(20), TOP_P(0.3, min_tokens_to_keep=3)],
        [TOP_K(3, filter_value=0.0)],
    ],
)
def test_draws_are_transformers_also_among_equal_tokens(device, last):
    torch.manual_seed(0)
    # Few distinct values make ties at every cut. Some rows are flat, and some have fewer tokens than `top_k`.
    rows, words = (400, 3001) if device == "cuda" else (4, 150)
    logits = (
        (torch.randn(rows, words) * torch.linspace(0, 4, rows)[:, None]).round().to(device, torch.bfloat16)
    )
    logits[2::9, 4:] = -torch.inf
    ids = torch.randint(words, (rows, 3), device=device)
    processors = [kinds.RepetitionPenaltyLogitsProcessor(1.2), kinds.TemperatureLogitsWarper(1.4), *last]
    torch.manual_seed(1)
    scores = kinds.LogitsProcessorList(processors)(ids, logits.float())
    expected = torch.multinomial(scores.softmax(-1), 1)[:, 0], torch.rand(4, device=device)
    torch.manual_seed(1)
    got = choice.Choice(processors, True, logits)(logits, 3, lambda: ids), torch.rand(4, device=device)
    assert all(map(torch.equal, got, expected))


@pytest.mark.gpu
@pytest.mark.parametrize(("words", "top_k"), [(128256, 50), (262144, 64), (50257, 256)])
def test_draws_are_transformers_in_a_real_vocabulary(words, top_k):
    torch.manual_seed(0)
    logits = (
        torch.randn(128, words, device="cuda") * 3 - torch.arange(words, device="cuda") / 1e3
    ).bfloat16()
    processors = [kinds.TemperatureLogitsWarper(0.7), TOP_K(top_k), TOP_P(0.9)]
    torch.manual_seed(1)
    expected = torch.multinomial(kinds.LogitsProcessorList(processors)(None, logits.float()).softmax(-1), 1)
    torch.manual_seed(1)
    assert torch.equal(choice.Choice(processors, True, logits)(logits, 1, None), expected[:, 0])


@pytest.mark.parametrize("device", ["interpreted"], indirect=True)
@pytest.mark.parametrize("row", [[0.0, torch.nan], [0.0, torch.inf], [-torch.inf, -torch.inf]])
def test_broken_logits_raise_and_nothing_is_sorted(device, monkeypatch, row):
    monkeypatch.delattr(torch, "sort")
    logits = torch.tensor([[1.0, 2.0], row])
    with pytest.raises(RuntimeError, match="probability tensor"):
        choice.Choice([TOP_K(2), TOP_P(0.9)], True, logits)(logits, 1, None)


@pytest.mark.parametrize("options", [{}, {"return_dict_in_generate": True}, {"num_beams": 2}])
def test_no_other_thread_can_capture_during_a_draw(decoders, served, monkeypatch, options):
    model, at_draws, elsewhere = decoders.build("llama"), [], []
    fast = served(model, (2, 24))

    def could_capture():
        return compile_lock().acquire(blocking=False) and not compile_lock().release()

    def noting(seen, function):
        return lambda *args, **kwargs: (
            seen.append(pool.submit(could_capture).result()) or function(*args, **kwargs)
        )

    monkeypatch.setattr(torch, "multinomial", noting(at_draws, torch.multinomial))
    monkeypatch.setattr(torch.Tensor, "exponential_", noting(at_draws, torch.Tensor.exponential_))
    monkeypatch.setattr(type(model.lm_head), "forward", noting(elsewhere, type(model.lm_head).forward))
    with ThreadPoolExecutor(1) as pool:
        fast.generate(decoders.prompt(model)[0], do_sample=True, max_new_tokens=3, **options)
        assert at_draws == [False] * 3 and all(elsewhere) and pool.submit(could_capture).result()
