import pytest
import torch

from kernelopt.verification.accuracy import samples
from kernelopt.verification.accuracy.rule import Expected, plainly_accurate
from kernelopt.verification.accuracy.samples import Sample, checksums


def noisy(truth, size, seed):
    return (truth + size * torch.randn(truth.shape, generator=torch.Generator().manual_seed(seed))).float()


def test_two_equally_accurate_results_pass_where_rho_would_reject_them():
    truth = noisy(torch.zeros(64, 64), 100, 0).double()
    reference = noisy(truth, 0.01, 1)
    opposite = (2 * truth - reference).float()
    expected = Expected(reference, truth)
    assert expected.figures(opposite)["rho"] == pytest.approx(2, abs=0.01)
    assert not plainly_accurate(expected.figures(opposite))
    assert expected.mismatch(opposite) is None


@pytest.mark.parametrize("scale", [1e-20, 1.0, 1e20])
def test_the_limit_is_three_times_the_originals_error_at_any_scale(scale):
    truth = noisy(torch.zeros(64, 64), scale, 0).double()
    reference = noisy(truth, 1e-3 * scale, 1)
    expected = Expected(reference, truth)
    assert expected.mismatch(truth + 2.9 * (reference - truth)) is None
    found = expected.mismatch(truth + 3.1 * (reference - truth))
    assert found.index == divmod(int((reference - truth).abs().argmax()), 64)


@pytest.mark.parametrize("shape", [(5000,), (3, 1700), (2, 9, 7, 41), (1, 1, 4099)])
def test_sums_in_chunks_cover_every_element_whatever_the_strides(monkeypatch, shape):
    monkeypatch.setattr(samples, "SAMPLE_ELEMENTS", 256)
    monkeypatch.setattr(samples, "CHUNK_ELEMENTS", 1000)
    sample, tensor = Sample(shape, torch.float32, 3), noisy(torch.zeros(shape), 1, 0)
    backwards = tuple(reversed(range(len(shape))))
    sums = sample.sums(tensor)
    assert sums.shape == (2, sample.runs) and sample.take(tensor).shape == sample.taken_shape
    assert torch.allclose(sums, sample.sums(tensor.permute(backwards).contiguous().permute(backwards)))
    for flat in (0, 999, 1700, tensor.numel() - 1):
        changed = tensor.clone()
        changed.view(-1)[flat] += 1
        (run,) = (sample.sums(changed) != sums).all(0).nonzero()
        start = sum(at * step for at, step in zip(sample.locate_run(int(run)), tensor.stride(), strict=True))
        assert 0 <= flat - start < sample.run


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16, torch.float64, torch.int64])
def test_checksums_see_a_change_of_sign_or_order(dtype):
    tensor = torch.arange(1, 65).to(dtype)
    sums = checksums({"same": tensor, "copy": tensor.clone(), "sign": -tensor, "order": tensor.flip(0)})
    assert sums["same"] == sums["copy"] and len(set(sums.values())) == 3


@pytest.mark.parametrize(
    ("usual", "largest_error", "erratic"), [(1e-6, 1e-2, True), (1e-8, 1e-5, False), (1e-2, 1e-2, False)]
)
def test_an_error_is_erratic_when_few_values_hold_far_more_than_rounding(usual, largest_error, erratic):
    truth = torch.ones(64, 64, dtype=torch.float64)
    reference = (truth + usual).float()
    reference[3, 4] = 1 + largest_error
    assert Expected(reference, truth).erratic == erratic


@pytest.mark.parametrize(("everywhere", "passes"), [(1e-6, True), (1e-3, False)])
def test_a_rare_error_is_allowed_only_beside_a_usual_one_like_the_originals(everywhere, passes):
    truth = torch.ones(64, 64, dtype=torch.float64)
    reference, got = (truth + 1e-6).float(), (truth + everywhere).float()
    reference[3, 4], got[5, 6] = 1.001, 1.02
    assert (Expected(reference, truth, rare=0.01).mismatch(got) is None) == passes
    assert Expected(reference, truth).mismatch(got).index == (5, 6)


@pytest.mark.parametrize("dtype", [torch.bool, torch.uint8, torch.int64])
def test_exact_outputs_are_never_erratic(dtype):
    truth = torch.arange(2000).remainder(2).to(dtype)
    assert not Expected(truth.roll(1), truth).erratic


def test_an_error_that_other_draws_of_the_original_share_is_owed_to_no_witness():
    truth = torch.ones(8, dtype=torch.float64)
    expected, got = Expected(truth.float(), truth), (truth + 2**-10).float()
    assert expected.owed_to_witnesses(got) == (2**-10, 0)
    expected.pooled = 2**-10
    assert expected.owed_to_witnesses(got) is None
