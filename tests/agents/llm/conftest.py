import pytest

from kernelopt.agents.llm import connect
from kernelopt.agents.llm.budget import Budget
from kernelopt.configs.settings import LLMSettings, Settings

from .scripted import ScriptedServer


@pytest.fixture
def server():
    with ScriptedServer() as running:
        yield running


@pytest.fixture
def agents(server, tmp_path):
    """Connects to the scripted server. A second call is what a resumed run does."""

    def connected(script=None, folder="run", compile_check=None, out_of_time=lambda: False, **llm):
        if script is not None:
            server.script, server.requests = script, []
        settings = Settings(llm=LLMSettings(**{"model": "scripted", "base_url": server.url, **llm}))
        return connect(settings, tmp_path / folder, compile_check=compile_check, out_of_time=out_of_time)

    return connected


@pytest.fixture
def pauses(monkeypatch):
    """The waits between retries, which take no time here."""
    asked = []
    monkeypatch.setattr("tenacity.nap.time", type("Clock", (), {"sleep": asked.append}))
    monkeypatch.setattr(Budget, "pause", lambda _, seconds: asked.append(seconds))
    return asked
