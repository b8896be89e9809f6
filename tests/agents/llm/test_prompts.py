"""What the prompts carry, what they drop first, and users' own templates."""

import re
from importlib.resources import files
from pathlib import Path

import pytest

from kernelopt.agents.llm.view import View
from kernelopt.errors import InputError
from kernelopt.prompts.render import Prompts, estimate_tokens
from kernelopt.records.roles import Analysis, ReplyPending
from kernelopt.records.search import Guideline, VariantTime

from . import inputs
from .inputs import BEST, BLOCK, BRIEF, CODER, KERNEL, LAUNCH, PASSED, changed
from .scripted import coded

LESSON = Guideline(strategy="split-k", status="AVOID", speedup=0.8, lesson="atomics cost more")
FAILED = changed(
    PASSED,
    error="gate 2: element [3] is 0.5, not 0.25",
    variants=[VariantTime(patch="p", label="BLOCK=64", time_us=55, original_us=40)],
)
LAST_LINE = "tl.store(out_ptr0 + xindex, triton_helpers.maximum(0, tmp0), xindex < xnumel)"


def test_the_coder_is_told_all_it_needs(agents, server):
    agents([coded(LAUNCH)], search={"tries": 2}).code(changed(CODER, tries=[FAILED], guidelines=[LESSON]))
    prompt = server.requests[0].prompt
    facts = [LAST_LINE, "out_ptr0: float32[2, 4, 8, 8] stride [256, 64, 8, 1], written", "232448 B shared"]
    facts += [
        "floor 10.0 us",
        "memory SOL 61%",
        "Half the sectors",
        FAILED.error,
        "BLOCK=64: 55.0 us",
        LAUNCH,
    ]
    assert [fact for fact in [*facts, "atomics cost more"] if fact not in prompt] == []
    assert "BOILERPLATE" not in prompt


@pytest.mark.parametrize("budget", [600, 1000, 2000, 12_000])
@pytest.mark.parametrize(
    ("role", "given"),
    [
        ("analyzer", inputs.ANALYZER),
        ("profiler", inputs.PROFILER),
        (
            "planner",
            changed(inputs.PLANNER, guidelines=[LESSON] * 100, attempts=[FAILED] * 100, banned=["x"]),
        ),
        ("coder", changed(CODER, tries=[changed(FAILED, error="e" * 50_000)])),
        ("reviewer", inputs.REVIEWER),
    ],
)
def test_every_prompt_fits_its_budget(role, given, budget):
    budget += 200 if role == "coder" else 0
    text = Prompts().fit(role, budget, given=given, view=View(BRIEF, BEST, 12), tools=False, examples=[])
    assert estimate_tokens(text) <= budget and KERNEL.id in text
    assert role != "coder" or LAST_LINE in text


def test_a_target_too_long_is_refused_and_not_cut(agents, server):
    target = changed(KERNEL, block=changed(BLOCK, code=BLOCK.code + "    tmp = tmp + 1\n" * 5000))
    draft = agents().code(changed(CODER, plan=changed(CODER.plan, targets=[target])))
    assert "over llm.prompt_tokens" in draft.error and not server.requests


def test_a_plan_too_large_for_the_coder_is_sent_back_unless_the_coder_reads_files(agents, server):
    block = changed(BLOCK, code=BLOCK.code + "    tmp = tmp + 1\n" * 5000 + "    the_end()")
    best = changed(BEST, blocks=[block])
    given = changed(inputs.PLANNER, best=best, beam=[best], analysis=Analysis(targets=[]))
    reply = {"plans": [{"kind": "kernel", "family": "f", "approach": "a", "targets": [KERNEL.id]}]}
    assert agents([reply]).plan(given) == []
    assert "choose fewer or smaller" in server.requests[1].last
    roles = agents([reply], folder="files", roles={"coder": "handoff"})
    (plan,) = roles.plan(given)
    with pytest.raises(ReplyPending) as pending:
        roles.code(changed(CODER, plan=plan))
    request = Path(pending.value.request).read_text()
    assert "the_end()" in request and "## Triton 3.6" in request


def test_the_listing_is_short_and_marks_patched_nodes():
    assert View(BRIEF, BEST, 12).listing().splitlines()[:4] == [
        "x = input -> f32[2,4,8,8]",
        "conv0 = convolution(x, w[4,4,3,3], padding=[1,1]) -> f32[2,4,8,8] <P1>",
        "item0 = eval_batch_norm(conv0) -> f32[2,4,8,8] <P1>",
        "relu0 = relu(item0) -> f32[2,4,8,8]",
    ]


def test_a_graph_coder_sees_the_patch_that_it_takes_over_from(agents, server):
    agents().code(inputs.GRAPH_CODER)
    prompt = server.requests[0].prompt
    assert inputs.REGION.source() in prompt and inputs.FOLDED.source.strip() in prompt


def test_the_planner_sees_what_a_patched_region_takes_now(agents, server):
    timed = changed(PASSED, variants=[VariantTime(patch=inputs.FOLDED.id, time_us=12.5)])
    agents().plan(changed(inputs.PLANNER, attempts=[timed]))
    assert (
        "Now: 12.5 us a use, alone and from a cold L2 cache: batch norm folded (channels_last -> recorded)"
        in server.requests[0].prompt
    )


def test_the_profiler_reads_the_kernel_that_is_above_its_floor(agents, server):
    done = changed(KERNEL, fingerprint="0" * 16, floor_us=39, block=changed(BLOCK, code="at_its_floor"))
    agents(tool_steps=0).diagnose(changed(inputs.PROFILER, targets=[done] * 20 + [KERNEL, inputs.FOLD]))
    prompt = server.requests[0].prompt
    assert LAST_LINE in prompt and inputs.FOLD.id in prompt and "at_its_floor" not in prompt


def test_users_replace_a_template(agents, server, tmp_path):
    (tmp_path / "coder.jinja").write_text("Rewrite {{ given.plan.targets[0].id }}.", "utf-8-sig")
    assert agents([coded(LAUNCH)], prompts=str(tmp_path)).code(CODER).patches
    assert server.requests[0].prompt == f"Rewrite {KERNEL.id}.\n"


@pytest.mark.parametrize(
    ("name", "text", "words"),
    [
        ("coder.txt", "", "holds no template"),
        ("codr.jinja", "", "codr.jinja, which replaces nothing"),
        ("coder.jinja", "\n{% if %}", "line 2"),
        ("coder.jinja", "{{ kernel }}", "uses kernel"),
        ("coder.jinja", "{{ given.plna }}", "plna"),
    ],
)
def test_a_broken_template_is_named(agents, tmp_path, name, text, words):
    (tmp_path / name).write_text(text)
    with pytest.raises(InputError, match=words):
        agents(prompts=str(tmp_path)).code(CODER)


def test_copies_of_the_built_in_templates_are_accepted(tmp_path):
    for template in files("kernelopt.prompts").iterdir():
        if template.name.endswith(".jinja"):
            (tmp_path / template.name).write_text(template.read_text().replace("You are", "Be"))
    view = View(BRIEF, BEST, 12)
    assert Prompts(str(tmp_path)).fit("reviewer", 999, given=inputs.REVIEWER, view=view).startswith("Be the")


@pytest.mark.parametrize(("kind", "device"), [("kernel", "cuda"), ("graph", "cuda"), ("graph", "cpu")])
def test_the_contracts_examples_are_allowed_and_right(agents, server, kind, device):
    pytest.importorskip("triton")
    import torch

    from kernelopt.records.sources import variants
    from kernelopt.runtime.compile.patches import load_source
    from kernelopt.tools.triton_compile import interpreting
    from kernelopt.verification.static.rules import refusals

    brief = changed(BRIEF, subject=changed(BRIEF.subject, device=device))
    agents().code(changed(CODER if kind == "kernel" else inputs.GRAPH_CODER, brief=brief))
    source = re.search(r"```python\n(.*?)```", server.requests[0].prompt, re.DOTALL)[1]
    assert refusals(source, kind) == []
    x, w0, w1 = torch.randn(30, 50), torch.randn(50), torch.randn(50)
    for patch in variants(changed(inputs.FOLDED, source=source), 12):
        module, result = load_source(patch.source), torch.zeros_like(x)
        with interpreting():
            if kind == "kernel":
                module.launch(x, result, x.numel())
            else:
                result = module.forward(x, *module.prepare(w0, w1))
        torch.testing.assert_close(result, 2 * x if kind == "kernel" else x * w0 * w1)
