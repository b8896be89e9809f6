"""Compiles the playbook's variants for each card with benchmarks/cards.py."""

import importlib
import re
from pathlib import Path

import pytest

from kernelopt.configs.cards import known_card

ROOT = Path(__file__).parents[2]


@pytest.fixture(params=["sm_80", "sm_89", "sm_90", "sm_100", "sm_120"])
def card(request):
    return known_card(request.param)


@pytest.fixture
def cards(monkeypatch):
    pytest.importorskip("triton")
    monkeypatch.syspath_prepend(ROOT / "benchmarks")
    return importlib.import_module("cards")


@pytest.fixture
def sweep(cards, caplog):
    """The launches of these groups of models on a card, once all have been seen to fit it."""

    def run(card, *groups):
        cases = [(group, at) for group in groups for at in range(cards.count(group, every=False))]
        found = [launch for case in cases for launch in cards.launches(card, *case)]
        assert cards.misfits(found, card) == []
        # The playbook only warns about a rule that raises.
        assert [each.getMessage() for each in caplog.records if "playbook" in each.name] == []
        return found

    return run


@pytest.fixture
def kernels():
    """For each kernel that a launcher in tools/kernels launches, its folder."""
    texts = {file: file.read_text("utf-8") for file in (ROOT / "tools/kernels").rglob("*.py")}
    defined = {
        name: file.parent.name
        for file, text in texts.items()
        for name in re.findall(r"^@(?:triton|gluon)\.jit.*\ndef (\w+)", text, re.M)
    }
    launched = set(re.findall(r"^ +(\w+)\[", "".join(texts.values()), re.M))
    return {name: folder for name, folder in defined.items() if name in launched}
