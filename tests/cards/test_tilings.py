import itertools

import pytest
import torch

from kernelopt.agents.playbook.tiles import convolution, gemm
from kernelopt.agents.playbook.tiles.attention import half_attention_configs
from kernelopt.agents.playbook.tiles.recurrent import recurrent_configs
from kernelopt.configs.cards import known_card, known_cards
from kernelopt.configs.layers import resolve
from kernelopt.errors import InputError
from kernelopt.records.subject import Machine
from kernelopt.tools.device.ceilings import describe
from kernelopt.tools.workload import subject_of


def test_a_record_has_no_limits_by_default():
    with pytest.raises(ValueError, match="shared_memory_bytes"):
        Machine(device="cuda", name="some card")


def test_a_card_is_found_by_name_or_as_the_smallest_of_its_architecture():
    assert [known_card(name).card for name in ("RTX 4090", "sm_89", "sm_90")] == ["rtx4090", "l4", "h100"]
    with pytest.raises(InputError, match=r"no card 'a1000'.*a100 \(sm_80\)"):
        known_card("a1000")


def test_the_named_card_stands_in_only_for_a_missing_gpu(monkeypatch):
    assert subject_of(resolve({"model": "resnet18", "device": "cpu", "card": "sm_80"})).card == "a100"
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    with pytest.raises(InputError, match="Add --device cpu"):
        subject_of(resolve({"model": "resnet18", "card": "a100"}))


@pytest.mark.gpu
def test_the_listed_limits_are_those_of_the_gpu():
    real = describe("cuda")
    listed = known_card(f"sm_{real.arch}")
    assert real.card is None
    assert real.shared_memory_bytes == listed.shared_memory_bytes
    assert real.resident_threads == listed.resident_threads


@pytest.mark.parametrize("name", ["h100", "h200"])
def test_hopper_keeps_the_tilings_that_were_tuned_on_it(name):
    def values(configs):
        return [tuple(config.values()) for config in configs]

    card = known_card(name)
    large = gemm.matmul_configs(1, 4096, 4096, 4096, True, card)
    assert values(large)[0] == (1, 128, 128, 64, 8, 3, 1, 1, 255, 1)
    assert values(gemm.attention_configs(128, card)) == [(128, 32, 8, 2), (64, 32, 4, 2)]
    assert values(half_attention_configs(4096, 4096, 128, card))[1] == (128, 128, 8, 3, 1, 0)
    assert recurrent_configs(512, 10, 256, 1, 6, card)[0] == 6


@pytest.mark.parametrize("card", known_cards().values(), ids=known_cards())
def test_a_card_gets_tilings_for_every_product_if_it_has_tensor_cores(card):
    for m, n, k in itertools.product((1, 200, 8192), repeat=3):
        products = [gemm.matmul_configs(1, m, n, k, weight, card) for weight in (False, True)]
        others = [gemm.linear_tiles(m, n, k, card), convolution.classifier_tiles(m, n, k, card)]
        others += [gemm.attention_configs(128, card), half_attention_configs(m, n, 256, card, 2)]
        assert {bool(each) for each in products + others} == {card.has_tensor_cores}
        assert card.has_tma or not any(config["TMA"] for each in products for config in each)


@pytest.mark.parametrize("multiprocessors", [1, 7, 16, 58, 132, 170])
def test_programs_that_wait_for_each_other_are_all_resident(multiprocessors):
    card, offered = known_card("a100", multiprocessors=multiprocessors), 0
    for batch, hidden, directions, layers in itertools.product((1, 40), (8, 100, 512), (1, 2), (1, 5)):
        stacked, configs = recurrent_configs(9, batch, hidden, directions, layers, card)
        offered += len(configs)
        for config in configs:
            assert 1 <= stacked <= layers
            assert stacked * directions * -(-hidden // config["BU"]) * -(-batch // 16) <= multiprocessors
    assert offered
