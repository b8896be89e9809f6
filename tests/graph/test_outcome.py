"""A timing that failed is never reported as one that was taken."""

import csv

import pytest

from kernelopt.batch.folder import Plan
from kernelopt.batch.problems import Problem
from kernelopt.batch.scores import score_run, summarize, table
from kernelopt.cli.summary import summary
from kernelopt.configs.cards import known_card
from kernelopt.configs.settings import Settings
from kernelopt.graph.policy.outcome import failed_shapes, over_shapes, result_of
from kernelopt.records.gates import GateResult, Speed, Verdict
from kernelopt.records.patch import Patch
from kernelopt.records.result import WRONG, Latencies, ShapeResult
from kernelopt.records.roles import Capture
from kernelopt.records.search import Candidate
from kernelopt.records.subject import Subject

RATIOS = {"eager": 8.0, "default": 6.0, "reduce-overhead": 1.6, "dispatch": 1.5}
PROBLEMS = [Problem(level=1, id=at, name="net", slug=f"net{at}", path="net.py", source="") for at in (5, 10)]


def run_without(*untimed, **changed):
    ratios = {label: ratio for label, ratio in (RATIOS | changed).items() if label not in untimed}
    speed = Speed(latency_ms={"optimized": 1.0, **ratios}, speedup=ratios, speedup_low=ratios)
    patches = [
        Patch(kind=kind, fingerprint=kind, source="", description="", family=kind)
        for kind in ("dispatch", "kernel")
    ]
    state = {
        "capture": Capture(machine=known_card("h100", device="cpu", name="cpu"), graphs=[], eager_ms=8.0),
        "candidates": [Candidate(id="baseline", latency_ms=6.0, description="")],
        "baselines_ms": {"eager": 8.0, "default": 6.0, "reduce-overhead": 1.4},
        "finalists": [patches],
        "verdicts": [Verdict(accepted=True, gates=[], speed=speed)],
        "attempts": [],
        "notes": [],
    }
    return result_of(state, Subject(model="net", device="cpu"), with_llm=False)


def batch_of(*runs):
    scores = {problem.slug: score_run(problem, run) for problem, run in zip(PROBLEMS, runs, strict=True)}
    return summarize(Plan(settings=Settings(), problems=PROBLEMS, memory=""), scores)


def test_a_run_whose_timings_all_ended_has_no_caveat():
    run = run_without()
    assert (run.gain_by_kind, run.unpaired, run.notes) == ({"dispatch": 4.0, "kernel": 1.5}, False, [])
    assert "By patch kind: dispatch 4.00x, kernel 1.50x." in summary(run)


def test_a_part_that_was_not_timed_is_not_credited_with_the_whole_gain():
    run = run_without("dispatch")
    assert (run.speedup, run.gain_by_kind) == (6.0, {})
    assert "not split by patch kind" in run.notes[0]
    assert "By patch kind" not in summary(run)


def test_a_part_that_is_faster_than_the_whole_is_named():
    (note,) = run_without(dispatch=0.8).notes
    assert "1.25× faster with only its dispatch patches" in note and "`--patches dispatch`" in note
    assert run_without(dispatch=0.99).notes == []


def test_every_shape_has_its_say_in_the_result():
    first = run_without().model_copy(update={"notes": ["everywhere"], "failures_per_gate": {2: 1}})
    later = {
        "notes": ["everywhere", "rejected"],
        "failures_per_gate": {2: 1, 4: 1},
        "proves_nothing": ["zeros"],
    }
    later |= {"subject": Subject(model="net", sizes={"seq": 32}), "speedup": 1.0}
    whole = over_shapes(first, [first, first.model_copy(update=later)])
    assert (whole.notes, whole.proves_nothing) == (["everywhere", "At seq=32: rejected"], ["zeros"])
    assert (whole.failures_per_gate, whole.speedup, whole.patches) == ({2: 2, 4: 1}, 6.0, first.patches)


def test_a_note_of_the_first_shape_alone_names_that_shape():
    first, second = (
        run_without().model_copy(
            update={"notes": notes, "subject": Subject(model="net", sizes={"seq": size})}
        )
        for size, notes in ((8, ["everywhere", "noisy"]), (32, ["everywhere"]))
    )
    assert over_shapes(first, [first, second]).notes == ["everywhere", "At seq=8: noisy"]


def test_a_mode_that_is_wrong_at_one_shape_is_recommended_for_none():
    first = run_without().model_copy(update={"status": "unchanged", "recommended": "reduce-overhead"})
    for wrong, left in (("reduce-overhead", "default"), ("default", "eager")):
        whole = over_shapes(first, [first, first.model_copy(update={"failed_modes": {wrong: WRONG}})])
        assert whole.recommended == left
        assert f"torch.compile ({wrong}) gives wrong results for this model at some of its sizes" in summary(
            whole
        )


def test_the_summary_says_which_shapes_failed_which_gate():
    def shape(size, *failed, **more):
        gates = [GateResult.of(index, "failed", f"reason {index}") for index in failed]
        status = "unchanged" if failed else "optimized"
        return ShapeResult(
            sizes={"seq": size}, status=status, speedup=1, latency_ms=Latencies(), gates=gates, **more
        )

    shapes = [shape(8), shape(32, 4), shape(21, 3, between=True)]
    text = summary(run_without().model_copy(update={"shapes": shapes, "notes": failed_shapes(shapes)}))
    assert text.splitlines()[1:3] == [
        "Gate 4 failed at seq=32.",
        "Gate 3 failed at the sizes between (seq=21).",
    ]
    assert "reason 3" in text and "reason 4" in text and "failed at seq=8" not in text


def test_a_batch_does_not_count_an_unsplit_gain_as_no_gain():
    batch = batch_of(run_without(), run_without("dispatch"))
    assert batch.overall.gain_by_kind == pytest.approx({"dispatch": 4.0, "kernel": 1.5})
    assert any("leave out L1/10," in note for note in batch.notes)
    assert [row["gain_kernel"] for row in csv.DictReader(table(batch).splitlines())] == ["1.5", ""]


def test_a_best_mode_that_was_timed_only_alone_is_named_in_the_run_and_the_batch():
    run = run_without("reduce-overhead")
    assert (run.unpaired, run.latency_ms.compile_best) == (True, 1.4)
    assert "reduce-overhead, could be timed only alone" in run.notes[0]
    assert any("of L1/10 could be timed only alone" in note for note in batch_of(run_without(), run).notes)


def test_a_patch_that_replaces_one_vendor_call_many_times_counts_once():
    run = run_without()
    patch = run.patches[0].model_copy(update={"replaces_vendor": ["aten.convolution"] * 7})
    text = summary(run.model_copy(update={"patches": [patch]}))
    assert "1 of them replaces the vendor's aten.convolution" in text
