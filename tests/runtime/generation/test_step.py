import pytest
import torch

pytest.importorskip("transformers")

from kernelopt.errors import InputError
from kernelopt.ir.aten import GraphIndex
from kernelopt.runtime.calls import describe_call, flatten
from kernelopt.runtime.compile.trace import entry_point, trace
from kernelopt.runtime.generation.feed import first_feed, next_feed
from kernelopt.runtime.generation.state import Bucket, bucket_of
from kernelopt.runtime.generation.step import Step
from kernelopt.runtime.launch.launcher import Launcher
from kernelopt.runtime.launch.replay import Lane

FAMILIES = ["llama", "qwen3", "gemma3", "mistral", "phi3", "gpt2", "mixtral", "whisper", "t5"]


@pytest.mark.parametrize("family", FAMILIES)
def test_steps_give_the_models_own_logits_with_padding_and_past_a_window(decoders, family):
    model = decoders.build(family)
    prompt, mask = decoders.prompt(model, batch=2, padded=True)
    step, feed = Step(model), first_feed(model, prompt, mask)
    state = decoders.prefilled(model, prompt, Bucket(3, 32, 16 if family == "t5" else 0), mask)
    for _ in range(decoders.WINDOW + 2):
        expected, feed = next_feed(model, feed)
        logits, chosen = step(state)
        torch.testing.assert_close(logits[:2], expected, atol=1e-4, rtol=1e-4)
        assert torch.equal(chosen[:2], feed.tokens[:, 0])


def test_a_step_is_one_graph_that_writes_its_cache_in_place_and_a_replay_copies_no_input(decoders):
    model, traces = decoders.build("t5", num_layers=1), []
    step, state = Step(model), decoders.prefilled(model, decoders.prompt(model)[0], Bucket(2, 16))

    def backend(module, inputs):
        traced = trace(module, inputs)
        traces.append((traced.graph, Launcher(module, traced, None, inputs, True, Lane())))
        return module.forward

    with torch.no_grad():
        torch.compile(entry_point(step), backend=backend, dynamic=False)(state)
    ((graph, launcher),) = traces
    assert launcher._activations == []
    assert len(GraphIndex(graph).find("aten.index_copy.default")) == len(state.cache) == 2
    assert len(graph.effects) == len(state.cache) + 3
    assert bucket_of(describe_call(step, *flatten([state], {}))) == state.bucket


def test_a_prompt_that_leaves_no_slot_is_refused(decoders):
    model = decoders.build("llama")
    with pytest.raises(InputError, match="capacity=9"):
        decoders.prefilled(model, decoders.prompt(model, length=8)[0], Bucket(1, 8))


def test_under_autocast_narrow_values_go_into_a_wide_cache(decoders):
    model = decoders.build("llama")
    wide = decoders.prefilled(model, decoders.prompt(model)[0], Bucket(1, 8))
    with torch.no_grad(), torch.autocast("cpu", torch.bfloat16):
        Step(model)(wide)
    written = wide.cache[1][:, :, 5]
    assert written.any() and torch.equal(written, written.bfloat16().float())
