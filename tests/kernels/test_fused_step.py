"""Whole steps of generation under the rule for products, and with all rules together."""

import copy
import runpy
from pathlib import Path

import pytest
import torch

pytest.importorskip("transformers")

from kernelopt.agents.playbook.rules import (
    cache_update,
    decode_attention,
    few_rows,
    merged_projections,
    residual_norm,
)
from kernelopt.configs.cards import known_card
from kernelopt.graph.policy.beam import combinations
from kernelopt.ir.aten import GraphIndex
from kernelopt.ir.matches import match_patches
from kernelopt.ir.ops import name_of
from kernelopt.ir.schedule import schedule
from kernelopt.records.patch import Patch
from kernelopt.records.roles import Capture
from kernelopt.records.search import Candidate
from kernelopt.runtime.backend import Stitched
from kernelopt.runtime.compile.trace import trace_model
from kernelopt.runtime.generation.state import Bucket
from kernelopt.runtime.generation.step import Step

ONE_LAYER = {"num_hidden_layers": 1}


def step_of(rig, decoders, family, batch, dtype=torch.float32, **config):
    model = decoders.build(family, dtype, **config).to(rig.device).requires_grad_(False)
    prompt, mask = decoders.prompt(model, batch, padded=True)
    return Step(model), decoders.prefilled(model, prompt, Bucket(batch, 16), mask)


def assert_taken(rig, model, *args, calls):
    """No product with weights is left, and no norm of whole rows."""
    (graph,) = rig.graphs(lambda: model(*args))
    index, patches = GraphIndex(graph), rig.proposed(few_rows, [graph])
    matches = match_patches(index, patches)
    held = {name for match in matches for name in match.cut.nodes}
    left = [node for node in graph.nodes if node.name not in held]
    assert not {name_of(node.op) for node in left} & {"mm", "addmm", "argmax", "native_layer_norm"}
    # The rotary table's product has a depth of 1. On a GPU, T5's attention is deeper ones, of another rule.
    batched = [index.nodes[node.operands[0]] for node in left if name_of(node.op) == "bmm"]
    assert all(operand.value.shape[-1] > 1 for operand in batched)
    assert all(len(node.value.shape) == 4 for node in left if name_of(node.op) == "rsqrt")
    assert sum(bool(match.patch.configs) for match in matches) == calls
    narrow = patches[0].region.output.dtype != "float32"
    rig.check(patches, tolerance=2**-6 if narrow else None, limit=1)


@pytest.mark.parametrize(
    ("family", "batch", "dtype", "config", "calls"),
    [
        ("llama", 1, torch.bfloat16, ONE_LAYER, 4),
        ("qwen3", 2, torch.float32, ONE_LAYER, 4),
        ("mistral", 3, torch.float16, ONE_LAYER, 4),
        ("gpt2", 1, torch.float32, {"n_layer": 1}, 4),
        ("mixtral", 2, torch.bfloat16, ONE_LAYER, 3),
        ("whisper", 2, torch.float32, {"encoder_layers": 1, "decoder_layers": 1}, 6),
        ("t5", 1, torch.float32, {"num_layers": 1}, 6),
    ],
)
def test_every_product_of_a_step_is_taken(rig, decoders, family, batch, dtype, config, calls):
    """The head and its choice are two more calls. Gemma 3 and Phi-3 are in the last test."""
    assert_taken(rig, *step_of(rig, decoders, family, batch, dtype, **config), calls=calls + 2)


def test_every_product_of_a_plain_decoder_is_taken(rig):
    example = runpy.run_path(str(Path(__file__).parents[2] / "examples/cache_update.py"))
    example["get_inputs"].__globals__.update(BATCH=2, HEADS=2, CONTEXT=16, HEAD_SIZE=16, DEPTH=2)
    with torch.device(rig.device):
        assert_taken(rig, example["Model"](), *example["get_inputs"](), calls=4)


def moved(record, old, new):
    return type(record).model_validate_json(record.model_dump_json().replace(f'"{old}"', f'"{new}"'))


@pytest.mark.parametrize(("family", "config"), [("gemma3", {}), ("phi3", ONE_LAYER)])
def test_all_families_combine_into_layers_with_nothing_between_calls(rig, decoders, family, config):
    """Even where a family that overlaps the others gained most alone."""
    step, ours = step_of(rig, decoders, family, 1, **config)
    theirs = copy.deepcopy(ours)
    (graph,) = trace_model(step, [copy.deepcopy(ours)])
    on_gpu = moved(graph, rig.device, "cuda")
    families = [residual_norm, cache_update, merged_projections, decode_attention, few_rows]
    winners = [[rig.variants(each)[0] for each in rig.proposed(rule, [on_gpu])] for rule in families]
    capture = Capture(machine=known_card("h100"), graphs=[on_gpu], eager_ms=1.0)
    best = Candidate(id="best", patches=winners[0], latency_ms=1.0, description="")
    patches = combinations(capture, best, winners)[-1]
    assert {patch.family for patch in patches} == {few_rows.FAMILY, decode_attention.FAMILY}

    index = GraphIndex(on_gpu)
    kernels = [patch for patch in patches if patch.configs]
    cuts = {match.cut.ends[0]: match.cut for match in match_patches(index, kernels)}
    order = [name for name in schedule(index, list(cuts.values())) if name in cuts or name not in graph.views]
    places = [at for at, name in enumerate(order) if name in cuts]
    assert len(cuts) == 5 * len(ours.cache) // 2 + 2
    assert [name for name in order[places[0] : places[-1]] if name not in cuts] == []

    here = [patch.model_copy(update={"region": moved(patch.region, "cuda", rig.device)}) for patch in patches]
    source = "REPLAY = True\n" if rig.device == "cuda" else "EAGER = True\n"
    launch = Patch(kind="dispatch", fingerprint=graph.fingerprint, source=source, description="", family="")
    fast = Stitched(step, [*here, launch])
    with rig.running():
        for _ in range(4 if rig.device == "cuda" else 1):
            torch.testing.assert_close(fast(ours), step(theirs), atol=1e-4, rtol=1e-4)
    torch.testing.assert_close(vars(ours), vars(theirs), atol=1e-4, rtol=1e-4)
    assert len(fast.applied) == len(patches) + 1
