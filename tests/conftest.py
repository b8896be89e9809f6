import gc
import logging
import os
import random
import runpy
from pathlib import Path
from types import SimpleNamespace

import pytest

_GATE_SEEDS = random.Random(0)


def pytest_runtest_setup(item):
    _GATE_SEEDS.seed(item.name)


def pytest_collection_modifyitems(items):
    marked = [item for item in items if item.get_closest_marker("gpu")]
    if marked:
        import torch

        for item in [] if torch.cuda.is_available() else marked:
            item.add_marker(pytest.mark.skip(reason="needs a CUDA GPU"))


def pytest_collection_finish():
    """Tracing makes millions of objects, for which the collector would walk every import again and again."""
    gc.freeze()
    gc.set_threshold(20_000, 10, 50)


@pytest.fixture(autouse=True, scope="session")
def quick_cpu_compiles():
    from kernelopt.tools.worker.warm_start import remember_vector_checks

    remember_vector_checks()
    # pytest listens to each logger that doesn't propagate, and torch then formats every graph for this one.
    trace = logging.getLogger("torch.__trace")
    trace.propagate, trace.disabled, trace.handlers = True, True, []


@pytest.fixture(autouse=True, scope="session")
def private_home(tmp_path_factory):
    """Tests never read or write the user's own experience memory or LLM settings."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_DATA_HOME", str(tmp_path_factory.mktemp("data")))
        for name in list(os.environ):
            if name.startswith(("OPENAI_", "ANTHROPIC_", "GEMINI_", "GOOGLE_", "KERNELOPT_LLM")):
                patch.delenv(name)
        yield


@pytest.fixture(autouse=True, scope="session")
def steady_gate_seeds():
    from kernelopt.graph.nodes import gate_seed

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(gate_seed, "secrets", SimpleNamespace(randbelow=_GATE_SEEDS.randrange))
        yield


@pytest.fixture(autouse=True, scope="session")
def brief_timings():
    """The tests' gains and losses are far beyond noise, so gate 4 needs few rounds to tell them."""
    from kernelopt.verification.speed.timed_calls import SECONDS_PER_LABEL

    SECONDS_PER_LABEL["cpu"] = 0.2


@pytest.fixture(scope="session")
def decoders():
    """The module `tests/decoders.py`, which no test can import by name."""
    pytest.importorskip("transformers")
    return SimpleNamespace(**runpy.run_path(str(Path(__file__).with_name("decoders.py"))))
