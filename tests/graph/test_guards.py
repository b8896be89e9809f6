"""A patch's guard decides where it is carried, probed and served."""

from types import SimpleNamespace

import pytest
import torch

import kernelopt
from kernelopt.agents.llm.replies import Source
from kernelopt.graph.nodes import between
from kernelopt.ir.admission import admitted
from kernelopt.ir.aten import GraphIndex
from kernelopt.records.bundle import Coverage, Manifest
from kernelopt.records.gates import GateResult, Verdict
from kernelopt.records.guard import ANY_SIZE, FIXED
from kernelopt.records.patch import PLAYBOOK, Patch
from kernelopt.runtime.bundle import save_bundle
from kernelopt.runtime.calls import describe_call, flatten, identity
from kernelopt.runtime.compile.trace import trace_model
from kernelopt.verification.cases.probes import probe_sizes
from kernelopt.verification.static.guard_check import guard_refusal

EIGHTS = "GUARD = {'x0.0': {'low': 16, 'high': 32, 'step': 8}}\n"


class Model(torch.nn.Module):
    def forward(self, x):
        return x.sin().cos()


def graph(rows, columns=4):
    return trace_model(Model(), [torch.randn(rows, columns)])[0]


def patch_for(source, op="sin", **more):
    index = GraphIndex(graph(24))
    region = index.cut([index.find(f"aten.{op}.default")[0].name]).region
    about = {"kind": "graph", "description": "", "family": op, "guard": ANY_SIZE} | more
    return Patch(fingerprint=region.fingerprint, region=region, source=source, **about)


def test_a_patch_is_carried_only_to_the_sizes_that_its_guard_admits():
    graphs = [graph(rows) for rows in (8, 16, 20, 24, 32, 40)]

    def rows(source):
        return [there.region.output.shape[0] for there in admitted(patch_for(source), graphs)]

    assert rows(EIGHTS) == [16, 24, 32]
    assert rows("GUARD = 'fixed'\n") == [24]
    assert len(rows("")) == len(graphs)


@pytest.mark.parametrize(
    ("source", "why"),
    [
        (EIGHTS, None),
        ("GUARD = 8\nPADDED = 2 * GUARD\n", None),
        ("GUARD = True\n", "must be"),
        ("GUARD = {'x0.0': {'step': 0}}\n", "must be"),
        ("GUARD = {'x0.0': {'max': 64}}\n", "must be"),
        ("GUARD = {'x0.0': {'high': 2**6}}\n", "must be"),
        ("GUARD = {'w0.0': {}}\n", "must be"),
        ("GUARD = {'x0.2': {}}\n", "sizes are x0.0, x0.1"),
        ("GUARD = {'x0.0': {'step': 16}}\n", "x0.0 is 24"),
    ],
)
def test_gate_1_says_what_is_wrong_with_a_guard(source, why):
    refusal = guard_refusal(patch_for(source))
    assert why in refusal if why else refusal is None


def test_any_size_in_a_stored_patch_or_a_reply_becomes_a_guard():
    stored = patch_for("").model_dump(exclude={"guard"})
    said = [{"any_size": True}, {"any_size": False}, {}]
    assert [Patch(**stored, **more).guard for more in said] == [ANY_SIZE, FIXED, FIXED]
    assert [Source(description="a", source="a", **more).guard for more in said] == [ANY_SIZE, FIXED, ANY_SIZE]


def test_a_guard_is_probed_in_its_middle_at_its_ends_and_beside_them():
    # The guarded dimension is twice the size that `--shapes` names.
    sizes = [one["seq"] for one in probe_sizes({"seq": [2, 12, 1000]}, [patch_for(EIGHTS)], {"seq": 12})]
    assert sizes[0] == 16 and {7, 8, 9, 17} <= set(sizes)


def test_between_two_shapes_a_patch_runs_only_where_its_guard_holds(tmp_path):
    """Each patch is wrong on purpose, so that the result shows whether it ran."""
    body = "def forward(x):\n    return x.{}() + 1\n"
    sine = patch_for(EIGHTS + "OPAQUE = True\n" + body.format("sin"))
    cosine = patch_for("GUARD = {'x0.0': {'high': 28}}\n" + body.format("cos"), "cos")
    model = Model().eval()
    low, middle, high = (describe_call(model, *flatten([torch.ones(n, 4)], {})) for n in (4, 24, 48))
    manifest = Manifest(
        model=identity(model),
        covers=[Coverage(call=call, patches=[]) for call in (low, high)],
        # Without Inductor, which would only take longer.
        between=Coverage(call=middle, patches=[sine.id, cosine.id], unsound_compile=True),
    )
    fast = kernelopt.load(model, save_bundle(tmp_path / "bundle", [sine, cosine], manifest), strict=True)
    # A compile that a guard causes must not count against Dynamo's limit.
    with torch.no_grad(), torch._dynamo.config.patch(recompile_limit=1):
        for rows in [17, *range(5, 48)]:
            x = torch.randn(rows, 4)
            torch.testing.assert_close(fast(x), (x.sin() + (rows in (16, 24, 32))).cos() + (rows <= 28))
    assert (kernelopt.stats(fast).patched, kernelopt.stats(fast).fallback) == (26, 0)
    assert kernelopt.runtime.loader.routers_of(fast)[0].stitched[None].backend.graphs == 4


class Summed(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.layer, self.wider = torch.nn.Linear(4, 6), torch.nn.Linear(4, 7)
        self.register_buffer("last", torch.zeros(6))

    def forward(self, x):
        y = self.layer(x)
        self.last.copy_(y.amax((0, 1)))
        return y.sum(-1), self.wider(x).sum(-1)


@pytest.mark.parametrize("opaque", [False, True])
def test_a_patch_serves_the_sizes_between_although_its_views_name_them(tmp_path, opaque):
    """It adds 1, so that the result shows where it ran."""
    model = Summed().eval()
    index = GraphIndex(trace_model(model, [torch.ones(3, 9, 4)])[0])
    inside = {"view", "addmm", "view_1", "amax", "copy", "sum_1"}
    region = index.enclose(inside).region
    source = (
        f"OPAQUE = {opaque}\ndef prepare(bias, weight):\n    return bias + 0, weight + 0\n"
        "def forward(last, x, bias, weight):\n    y = x @ weight + bias\n"
        "    last.copy_(y.amax((0, 1)))\n    return y.sum(-1) + 1\n"
    )
    about = {"kind": "graph", "description": "", "family": "sum", "guard": ANY_SIZE}
    patch = Patch(fingerprint=region.fingerprint, region=region, source=source, **about)
    low, middle, high = (describe_call(model, *flatten([torch.ones(n, 3 * n, 4)], {})) for n in (2, 3, 8))
    manifest = Manifest(
        model=identity(model),
        covers=[Coverage(call=call, patches=[]) for call in (low, high)],
        between=Coverage(call=middle, patches=[patch.id], unsound_compile=True),
    )
    fast = kernelopt.load(model, save_bundle(tmp_path / "bundle", [patch], manifest), strict=True)
    with torch.no_grad():
        for x in torch.randn(3, 11, 4), torch.randn(7, 7, 4), torch.randn(5, 24, 4):
            (summed, wider), last = fast(x), model.last.clone()
            torch.testing.assert_close((summed - 1, wider, last), (*model(x), model.last))
    assert kernelopt.stats(fast).patched == 3


@pytest.mark.parametrize(
    ("blamed", "last", "out"),
    [
        ([], False, ["a", "b"]),
        (["a", "rule"], False, ["a"]),
        (["rule"], False, ["rule"]),
        (["a"], True, ["a", "b"]),
    ],
)
def test_a_model_written_patch_never_costs_the_playbook_its_range(blamed, last, out):
    offered = [
        SimpleNamespace(id=key, kind="graph", author=PLAYBOOK if key == "rule" else "a model")
        for key in ("rule", "a", "b")
    ]
    gate = GateResult.of(3, "failed", "wrong", guilty=blamed)
    verdict = Verdict(accepted=False, gates=[gate])
    assert sorted(between._left_out(offered, {}, verdict, last)) == out
    if not blamed:
        assert sorted(between._left_out(offered, {"rule": gate}, verdict, last)) == out


@pytest.mark.parametrize(("guilty", "status"), [(["a"], "skipped"), (["a", "wrong"], "failed")])
def test_a_patch_that_finds_no_place_between_the_shapes_fails_no_gate(guilty, status):
    gate = GateResult.of(3, "failed", "it did not run", guilty=guilty, idle=["a"])
    verdict = between._unless_idle(Verdict(accepted=False, gates=[GateResult.of(2, "passed", ""), gate]))
    assert [each.status for each in verdict.gates] == ["passed", status] and not verdict.accepted
    notes = [between._dropped(SimpleNamespace(id=key, family="f", author="me"), gate) for key in guilty]
    assert ["--shapes" in note for note in notes] == [key == "a" for key in guilty]


def test_a_range_that_fails_gives_up_its_launches_one_by_one():
    kinds = {"rule": "graph", "replay": "dispatch", "pack": "dispatch"}
    offered = [SimpleNamespace(id=key, kind=kind, author=PLAYBOOK) for key, kind in kinds.items()]
    verdict, dropped = Verdict(accepted=False, gates=[GateResult.of(4, "failed", "slow")]), {}
    for out in ["pack"], ["pack", "replay"], ["pack", "replay"]:
        dropped = between._left_out(offered, dropped, verdict, False)
        assert list(dropped) == out
