"""The search's decisions, as pure functions."""

from types import SimpleNamespace

import pytest

from kernelopt.agents.playbook.dispatch import replay_may_pay
from kernelopt.configs.cards import known_card
from kernelopt.configs.settings import SearchSettings, Settings, Switches
from kernelopt.graph.build import graph
from kernelopt.graph.context import terms_of
from kernelopt.graph.nodes import search
from kernelopt.graph.nodes.finalists import _last_resort, first_finalists, next_finalists
from kernelopt.graph.nodes.mode_settings import is_promising
from kernelopt.graph.policy import meltdown
from kernelopt.graph.policy.beam import beam, best_of, candidate_id, combinations, doubted, merged
from kernelopt.graph.policy.outcome import disturbance, gain_by_kind, slowed_baseline
from kernelopt.ir.aten import AtenGraph, GraphIndex, Node, TensorSpec
from kernelopt.records.gates import GateResult, Speed, Verdict
from kernelopt.records.patch import PLAYBOOK, Patch
from kernelopt.records.roles import Analysis, Capture
from kernelopt.records.search import Attempt, Candidate, Plan, Target, VariantTime, is_banned
from kernelopt.records.sources import constants
from kernelopt.records.subject import Subject
from kernelopt.verification import evaluator
from kernelopt.verification.speed.contenders import with_contenders

SHARPER, PLAIN = SearchSettings(), SearchSettings(sharper=False)
VALUE = TensorSpec(shape=(4,), stride=(1,), dtype="float32")
CHAIN = AtenGraph(
    nodes=[
        Node(name="x", op="input", value=VALUE),
        *(
            Node(name=op, op=f"aten.{op}.default", args={"self": {"ref": source}}, value=VALUE)
            for source, op in [("x", "sin"), ("sin", "cos"), ("cos", "exp")]
        ),
    ],
    outputs=["exp"],
)
CAPTURE = Capture(machine=known_card("h100", device="cpu", name="cpu"), graphs=[CHAIN], eager_ms=1.0)


def candidate(name, ms, visits=0, **more):
    return Candidate(id=name, latency_ms=ms, visits=visits, description=name, **more)


def patch(*nodes, family="f", kind="graph"):
    region = GraphIndex(CHAIN).cut(nodes).region
    return Patch(
        kind=kind,
        fingerprint=region.fingerprint,
        region=region if kind == "graph" else None,
        source=family,
        description="",
        family=family,
    )


def plan(family, approach, target):
    return Plan(
        kind="kernel",
        family=family,
        approach=approach,
        targets=[Target(kind="kernel", fingerprint=target, title=target)],
    )


def test_a_few_percent_outrank_a_few_visits_only_when_gains_are_scaled():
    candidates = [candidate("baseline", 1.0, 4), candidate("good", 0.96, 6), candidate("poor", 0.999, 3)]
    assert [one.id for one in beam(candidates, PLAIN)] == ["poor", "baseline", "good"]
    assert [one.id for one in beam(candidates, SHARPER)] == ["good", "poor", "baseline"]


def test_the_best_candidate_is_never_lost_and_a_vetoed_one_never_kept():
    candidates = [
        candidate("baseline", 1.0),
        candidate("best", 0.9, 500),
        candidate("vetoed", 0.1, vetoed=True),
    ]
    candidates += [candidate(f"new{at}", 0.95) for at in range(4)]
    assert best_of(candidates).id == "best"
    assert "best" not in [one.id for one in beam(candidates, PLAIN)]
    assert [one.id for one in beam(candidates, SHARPER)] == ["new0", "new1", "new2", "best"]


def test_a_candidate_timed_on_a_busy_machine_is_doubted_but_not_a_launch_bound_one():
    replay = patch("exp", kind="dispatch")
    candidates = [
        candidate("baseline", 1.2, busy_ms=1.1),
        candidate("disturbed", 1.4, busy_ms=0.8, patches=[patch("sin")]),
        candidate("launch-bound", 9.0, busy_ms=0.9, patches=[patch("cos")]),
        candidate("replayed", 1.0, busy_ms=0.95, patches=[patch("cos"), replay]),
    ]
    assert [one.id for one in doubted(candidates)] == ["disturbed"]


@pytest.mark.parametrize(
    ("ours", "tuned", "tried"),
    [(0.95, 0.9, True), (0.85, 0.9, True), (0.8, 0.9, False), (1.0, 0.99, False), (1.0, None, False)],
    ids=["behind", "just ahead", "far ahead", "only its CUDA graph gains", "not timed"],
)
def test_autotuning_is_tried_where_its_mode_would_match_the_result(ours, tuned, tried):
    modes = {"eager": 0.1, "default": 3.0, "reduce-overhead": 1.0} | (
        {"max-autotune": tuned} if tuned else {}
    )
    assert is_promising(ours, modes) == tried


def test_equal_sets_of_patches_are_one_candidate():
    first, second = patch("sin"), patch("cos")
    assert candidate_id([first, second]) == candidate_id([second, first]) != candidate_id([first])


def test_a_later_patch_takes_over_what_it_overlaps():
    sin, exp, both = patch("sin", family="a"), patch("exp", family="a"), patch("sin", "cos", family="b")
    assert merged(CAPTURE, [sin, exp], [both]) == [exp, both]
    assert merged(CAPTURE, [both], [sin]) == [sin]


def test_winners_on_separate_targets_are_combined_and_yield_to_the_best():
    best = candidate("best", 0.5, patches=[patch("sin", "cos", family="best")])
    best = best.model_copy(update={"id": candidate_id(best.patches)})
    rival, separate = patch("cos", family="rival"), patch("exp", family="separate")
    assert combinations(CAPTURE, best, [best.patches, [rival], [separate]]) == [[separate, *best.patches]]


def test_a_winner_with_a_larger_region_is_also_timed_in_place_of_the_best():
    inner, separate = patch("cos", family="best"), patch("exp", family="best")
    best = candidate(candidate_id([inner, separate]), 0.5, patches=[inner, separate])
    larger = patch("sin", "cos", family="larger")
    assert combinations(CAPTURE, best, [best.patches, [larger]]) == [[separate, larger]]


@pytest.mark.parametrize(
    ("plans", "plain", "sharper"),
    [
        ([plan("tiling", "Bigger tiles!", "k")] * 4, False, False),
        ([plan("tiling", "Bigger tiles!", "k"), plan("tiling", "bigger TILES", "k")] * 3, True, True),
        ([plan("tiling", f"BLOCK {2**size}", "k") for size in range(6)], False, True),
        ([plan(f"name {at}", "bigger tiles", "k") for at in range(6)], True, True),
        ([plan("tiling", "bigger tiles", f"layer{at}") for at in range(6)], True, False),
        ([plan(word, word, "k") for word in ("tiling", "fusion", "splitting") * 2], False, False),
    ],
    ids=["too few", "one wording", "one family", "renamed", "six layers", "three ideas"],
)
def test_meltdown(plans, plain, sharper):
    assert bool(meltdown.repeated(plans, PLAIN)) == plain
    banned = meltdown.repeated(plans, SHARPER)
    assert bool(banned) == sharper == is_banned(plans[-1].family, plans[-1].approach, banned)


@pytest.mark.parametrize("on", [True, False])
def test_the_beam_and_meltdown_can_be_switched_off(on, monkeypatch):
    asked = []
    role = SimpleNamespace(plan=lambda given: asked.append(given) or [])
    subject = Subject(model="m")
    settings = Settings(use=Switches(beam=on, meltdown=on))
    context = SimpleNamespace(settings=settings, subject=subject, subjects=[subject], llm=role, memory=None)
    again = plan("tiling", "bigger tiles", "k").model_copy(update={"author": "a model"})
    state = {
        "capture": CAPTURE,
        "candidates": [candidate("baseline", 1.0), candidate("best", 0.5)],
        "attempts": [Attempt(plan=again, round=1)] * 6,
        "analysis": Analysis(targets=[]),
        "stages": ["llm"],
        **{"round": 1, "replans": 0, "forgiven": 0, "diagnoses": [], "banned": []},
    }
    search.planner(state, context)
    assert [one.id for one in asked[0].beam] == (["best", "baseline"] if on else ["best"])
    context.out_of_time = lambda: False
    state |= {"stopped": None, "llm_rounds": 0, "stale_rounds": 0, "best_ms": 1.0}
    state |= search._after_round(state, context, state["candidates"][1])
    assert search.after_round(state) == ("meltdown" if on else "next round")


@pytest.mark.parametrize(("min_speedup", "count"), [(1.0, 2), (1.01, 1), (1.5, 1)])
def test_a_slight_gain_reaches_the_gates_only_where_they_would_take_it(min_speedup, count):
    slight, clear = [patch("sin")], [patch("cos")]
    timed = [
        candidate("baseline", 1.0),
        candidate("slight", 0.992, patches=slight),
        candidate("clear", 0.9, patches=clear),
    ]
    assert first_finalists(timed, 1.0, min_speedup) == [clear, slight][:count]


def test_a_failed_finalist_loses_its_guilty_patch_or_gives_way():
    good, bad, other = patch("sin"), patch("cos"), patch("exp")

    def verdict(index, speed=None, **more):
        return Verdict(accepted=False, gates=[GateResult.of(index, "failed", "", **more)], speed=speed)

    assert next_finalists(verdict(2, guilty=[bad.id]), [good, bad], [[bad], [other]], 1.01) == [
        [good],
        [other],
    ]
    assert next_finalists(verdict(3), [good, bad], [[other]], 1.01) == [[other]]
    slow = Speed(latency_ms={}, speedup_low={"default": 1.0})
    assert next_finalists(verdict(4, slow), [good, bad], [[other]], 1.01) == []


def test_a_step_whose_kernels_fail_falls_back_on_its_cuda_graph_and_then_on_no_patch():
    kernel, replay = patch("sin"), patch("sin", kind="dispatch")
    patched = [candidate("both", 1, patches=[kernel, replay]), candidate("replay", 2, patches=[replay])]
    context = SimpleNamespace(subject=Subject(model="m", prompt=8), settings=Settings())

    def after(*failed, generation=None):
        verdicts = [SimpleNamespace(generation=generation)]
        judged = list(map(candidate_id, failed))
        state = {"candidates": [candidate("root", 5), *patched], "judged": judged, "verdicts": verdicts}
        return _last_resort(state, context)

    assert (after([kernel, replay]), after([replay]), after([replay], [])) == ([[replay]], [[]], [])
    assert after([kernel, replay], generation="too slow") == []


def test_a_cuda_graphs_gain_is_not_counted_for_a_kernel():
    speed = Speed(latency_ms={}, speedup={"default": 6.0, "dispatch": 1.5, "graph": 1.2})
    patches = [patch("sin", kind=kind) for kind in ("kernel", "graph", "dispatch")]
    assert gain_by_kind(speed, patches) == pytest.approx({"dispatch": 4.0, "graph": 1.25, "kernel": 1.2})


def test_a_disturbed_gate_4_is_pointed_out():
    searched = candidate("winner", 0.38)
    assert disturbance(searched, Speed(latency_ms={"optimized": 0.40})) == []
    assert "0.380 ms" in disturbance(searched, Speed(latency_ms={"optimized": 0.86}))[0]


@pytest.mark.parametrize(
    ("own_ms", "default_ms", "cautious"),
    [(2, 13, 2.5), (2, 5.5, None), (2, 4, None), (4, 10, None), (4, 20, 2.5)],
)
def test_a_baseline_that_gate_4_timed_far_slower_gets_a_cautious_speedup(own_ms, default_ms, cautious):
    assert slowed_baseline(5, 2, Speed(latency_ms={"optimized": own_ms, "default": default_ms})) == cautious


def test_the_drawing_shows_the_roles_the_meltdown_edge_and_the_gates():
    drawing = graph.get_graph(xray=True)
    assert {"analyzer", "profiler", "planner", "reviewer"} <= set(drawing.nodes)
    assert ("coder:evaluate", "coder:write") in [(edge.source, edge.target) for edge in drawing.edges]
    assert ("meltdown", "replan") in [(edge.data, edge.target) for edge in drawing.edges]
    assert len([name for name in drawing.nodes if name.startswith("verify:") and "__" not in name]) >= 4


@pytest.mark.parametrize(("latency_ms", "pays"), [(1.5, False), (2.0, True)])
def test_a_replay_is_tried_only_where_the_wait_exceeds_its_copies(latency_ms, pays):
    # 16 bytes in and 16 out, each read and written, take 0.64 ms at this rate.
    capture = CAPTURE.model_copy(
        update={"machine": known_card("h100", device="cuda", name="gpu", bandwidth_gb_s=1e-4)}
    )
    assert replay_may_pay(latency_ms, 1.0, capture) is pays


TARGET = Target(kind="graph", fingerprint="f", title="")


def evaluator_with(settings, call=None):
    pool = SimpleNamespace(call=call, settings=settings.workers)
    return evaluator.Evaluator(pool, Subject(model="m", device="cuda"), CAPTURE.machine, terms_of(settings))


@pytest.mark.parametrize(
    ("tf32", "vendor_us", "finer_us", "chosen_us"),
    [
        ("failed", 500, 50, 50),
        ("passed", 500, 50, 10),
        ("failed", 500, 500, None),
        ("failed", 60, 50, 50),
        ("failed", 40, 50, 40),
    ],
)
def test_where_tf32_is_refused_the_fastest_accurate_variant_wins_or_none(
    monkeypatch, tf32, vendor_us, finer_us, chosen_us
):
    def took(patch):
        return constants(patch.source)["CONFIG"]["us"]

    def isolated(subject, patch, *_):
        coarse = took(patch) < 20
        return GateResult.of(2, tf32 if coarse else "passed", "", only_as_tf32=coarse)

    monkeypatch.setattr(evaluator, "check_static", lambda *_: GateResult.of(1, "passed", ""))
    monkeypatch.setattr(evaluator, "check_isolated", isolated)

    def call(job, subject, target, patches=(), **_):
        return [VariantTime(patch=patch.id, time_us=took(patch)) for patch in patches] or 100.0

    sources = {
        "own": f"CONFIGS = {[{'us': us} for us in (10, 11, 12)]}\nFINER = [{{'us': {finer_us}}}]",
        "vendor": f"CONFIGS = [{{'us': {vendor_us}}}]",
    }
    about = {"kind": "graph", "fingerprint": "f", "family": "f", "author": PLAYBOOK}
    drafts = [
        Patch(source=f"OPAQUE = True\n{text}", description=name, **about) for name, text in sources.items()
    ]
    choice = evaluator_with(Settings(), call).try_patch(TARGET, *drafts, until="alone")
    assert (choice.patch and took(choice.patch)) == chosen_us


@pytest.mark.parametrize(
    ("options", "keep", "status"),
    [
        ({"max_autotune": True}, True, "failed"),
        ({"coordinate_descent_tuning": True}, True, "failed"),
        ({"max_autotune": False}, True, "passed"),
        ({"max_autotune": True}, False, "passed"),
    ],
)
def test_inductor_may_not_replace_vendor_calls_that_must_stay(monkeypatch, options, keep, status):
    monkeypatch.setattr(evaluator, "check_static", lambda *_: GateResult.of(1, "passed", ""))
    patch = Patch(
        kind="dispatch", fingerprint="f", source=f"INDUCTOR = {options}", description="", family="f"
    )
    tried = evaluator_with(Settings(keep_vendor_calls=keep)).try_patch(TARGET, patch, until="compiled")
    assert tried.gates[0].status == status


@pytest.mark.parametrize(
    ("own_ms", "ratio", "asked", "expected_ms"),
    [(0.6, 1.25, ["reduce-overhead"], 0.75), (0.6, None, ["reduce-overhead"], None), (0.4, 1.25, [], None)],
)
def test_a_mode_timed_alone_is_paired_before_it_can_be_the_best(own_ms, ratio, asked, expected_ms):
    alone = {"eager": 0.1, "default": 3.4, "reduce-overhead": 0.58, "reduce-overhead+freezing": 0.5}
    ratios = {"optimized": 1.0, "default": 9.0, "reduce-overhead+freezing": 1.1}
    speed, seen = Speed(latency_ms={label: own_ms * each for label, each in ratios.items()}), []
    pair = ratio and Speed(
        latency_ms={"optimized": 2.0, "reduce-overhead": 2 * ratio}, speedup={"reduce-overhead": ratio}
    )
    found = with_contenders(speed, alone, lambda mode: seen.append(mode) or pair)
    assert seen == asked
    assert found.latency_ms.get("reduce-overhead") == expected_ms
    assert found.latency_ms.items() >= speed.latency_ms.items()
