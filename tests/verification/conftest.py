import pytest

from kernelopt.configs.settings import WorkerSettings
from kernelopt.tools.worker import Pool, using


@pytest.fixture(scope="session")
def warm_pool():
    with Pool(WorkerSettings(count=1, sandbox="off")) as pool:
        yield pool


@pytest.fixture
def gate_pool(warm_pool):
    with using(warm_pool):
        yield warm_pool


@pytest.fixture(scope="session")
def device():
    import torch

    return "cuda" if torch.cuda.is_available() else "cpu"
