from types import SimpleNamespace

import pytest

from kernelopt.agents.playbook import dispatch
from kernelopt.configs.settings import Settings
from kernelopt.graph.nodes.mode_settings import with_settings
from kernelopt.graph.policy.beam import candidate_id
from kernelopt.records.patch import Patch
from kernelopt.records.roles import Capture
from kernelopt.records.search import Candidate
from kernelopt.records.subject import Machine, Subject

SOURCES = {"own": "", dispatch.REPLAY: "REPLAY = True", dispatch.OPTIONS: ""}
OWN, REPLAY, TUNING = SOURCES
UNTUNED = {"eager": 9.0, "default": 3.0, "reduce-overhead": 2.0}


def patch(family):
    return Patch(
        kind="dispatch",
        fingerprint="f",
        source=SOURCES[family] or f"# {family}",
        description="",
        family=family,
    )


@pytest.mark.parametrize(
    ("own_ms", "modes", "times", "chosen", "settings"),
    [
        (1.9, {}, {}, None, {}),
        (2.5, {}, {(OWN, REPLAY): 1.9}, (OWN, REPLAY), {}),
        (2.5, {}, {(OWN, REPLAY): 2.2, (REPLAY,): 2.0}, (REPLAY,), {}),
        (2.5, {}, {}, None, {"patches": ["graph"]}),
        (1.5, {"max-autotune": 1.6}, {(OWN, TUNING): 1.49}, None, {}),
        (1.61, {"max-autotune": 1.6}, {(OWN, TUNING): 1.59}, (OWN, TUNING), {}),
        (
            1.9,
            {"max-autotune": 1.6},
            {(OWN, TUNING): 1.9, (OWN, TUNING, REPLAY): 1.8, (TUNING, REPLAY): 1.6},
            (TUNING, REPLAY),
            {},
        ),
        (
            1.7,
            {"max-autotune": 2.0, "reduce-overhead+freezing": 1.9, "max-autotune+freezing": 1.6},
            {(OWN, TUNING): 1.5},
            (OWN, TUNING),
            {},
        ),
    ],
    ids=[
        "ahead",
        "a CUDA graph that the search skipped",
        "the mode without the patches",
        "no dispatch patches",
        "tuning that is not needed",
        "a small gain that is needed",
        "patches that hide the tuning's gain",
        "tuning that gains only with freezing",
    ],
)
def test_the_best_modes_settings_are_a_candidate(monkeypatch, own_ms, modes, times, chosen, settings):
    timed = []

    def time_model(patches):
        timed.append(tuple(one.family for one in patches))
        applied = [one.id for one in patches]
        return SimpleNamespace(
            latency_ms=times[timed[-1]], busy_ms=None, applied=applied, blocks=[], kernels=[]
        )

    monkeypatch.setattr(dispatch, "dispatch_patches", lambda family, _: [patch(family)])
    machine = Machine(device="cuda", name="card", arch=90, multiprocessors=1, shared_memory_bytes=1)
    own = Candidate(id=candidate_id([patch(OWN)]), patches=[patch(OWN)], latency_ms=own_ms, description="")
    state = {
        "capture": Capture(machine=machine, graphs=[], eager_ms=9.0),
        "round": 1,
        "candidates": [Candidate(id="baseline", latency_ms=3.0, description=""), own],
    }
    context = SimpleNamespace(
        settings=Settings(**settings),
        subject=Subject(model="m", device="cuda"),
        offered={},
        evaluator=SimpleNamespace(time_model=time_model),
        out_of_time=lambda: False,
        say=print,
    )
    found = with_settings(state, context, [own], UNTUNED | modes)
    assert [tuple(one.family for one in child.patches) for child in found] == ([chosen] if chosen else [])
    assert timed == list(times)
