import pytest
import torch

from kernelopt.configs.layers import resolve
from kernelopt.errors import InputError
from kernelopt.graph.policy.shapes import grows_into, ranges_of, search_order
from kernelopt.records.subject import Subject
from kernelopt.tools.workload import build, outline_of, subject_of
from kernelopt.tools.workload.buckets import Generator, Request
from kernelopt.tools.workload.recorder import record

pytest.importorskip("transformers")


def subjects(model, run, **shapes):
    return record(model, run).outline().subjects(Subject(model="m"), shapes)


def test_generate_gives_one_step_for_each_bucket(decoders):
    model = decoders.build("llama")
    ids, mask = decoders.prompt(model, batch=2)

    def run(m):
        m.generate(ids, attention_mask=mask, max_new_tokens=4)

    (usual,) = subjects(model, run)
    assert (usual.entry, usual.sizes, usual.count, usual.prompt) == (
        "generate",
        {"batch": 2, "context": 256},
        3,
        5,
    )
    assert usual.left == {}
    asked = subjects(model, run, batch=[1, 8], context=[32, 64])
    order = [asked[at] for at in search_order(asked)]
    assert [tuple(each.sizes.values()) for each in order] == [(1, 64), (1, 32), (8, 64), (8, 32)]
    assert [grows_into(order[1], other) for other in order] == [True, False, False, False]
    assert ranges_of(asked) == {}
    with pytest.raises(InputError, match="at most 256 tokens"):
        subjects(model, run, context=[257])


@pytest.mark.parametrize(
    ("family", "encoder", "source"), [("t5", "encoder", 512), ("whisper", "model.encoder", 12)]
)
def test_an_encoder_stays_a_call_of_its_own(decoders, family, encoder, source):
    model = decoders.build(family)
    first, step = subjects(model, lambda m: m.generate(decoders.prompt(m)[0], max_new_tokens=3))
    assert (first.entry, first.is_step, step.sizes["source"]) == (f"{encoder}.forward", False, source)


@pytest.mark.parametrize(
    ("training", "options", "cause"),
    [(True, {}, "training mode"), (False, {"use_cache": False}, "without a key-value cache")],
)
def test_a_model_that_cannot_take_the_step_keeps_its_forward_calls(decoders, training, options, cause):
    model = decoders.build("llama").train(training)
    first, *_ = subjects(model, lambda m: m.generate(decoders.prompt(m)[0], max_new_tokens=2, **options))
    assert (first.entry, first.is_step) == ("forward", False)
    assert cause in first.stepless[0]


@pytest.mark.parametrize(
    ("batch", "length", "limit", "context"),
    [(1, 40, None, 4096), (32, 40, None, 512), (32, 700, None, 2048), (1, 40, 448, 448)],
)
def test_the_usual_context_is_ample_while_its_cache_is_small(batch, length, limit, context):
    request = Request(batch=batch, prompt=8, length=length, steps=length - 8)
    sizes = {"weight_bytes": 2_470_000_000, "token_bytes": 32768}
    generator = Generator(entry="generate", name="Llama", requests=[request], limit=limit, **sizes)
    assert generator.buckets({}) == [{"batch": batch, "context": context}]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"model": "resnet50", "generate": True}, "named as hf:NAME"),
        ({"model": "hf:bert", "generate": True}, "doesn't generate"),
        ({"model": "hf:vit", "generate": True}, "doesn't generate"),
        ({"model": "hf:gpt2:GPT2Model", "generate": True}, "doesn't generate"),
        ({"model": "hf:gpt2", "generate": True, "shapes": "context=512,4096"}, "at most 1024 tokens"),
        ({"model": "hf:gpt2", "generate": True, "shapes": "context=4"}, "at least 16"),
        ({"model": "hf:gpt2", "generate": True, "shapes": ["context=64", "seq=64"]}, "leaves no room"),
        ({"model": "hf:gpt2", "generate": True, "shapes": "image=64"}, "no size called 'image'"),
        ({"model": "hf:gpt2", "shapes": "context=512"}, "Add --generate"),
    ],
)
def test_bad_input_is_refused_before_a_model_is_built(options, message):
    with pytest.raises(InputError, match=message):
        subject_of(resolve({"device": "cpu", **options}))


def test_the_flag_picks_the_class_that_generates_and_draws_states_that_a_request_could_reach(
    decoders, tmp_path
):
    config = decoders.build("llama").config
    config.architectures = ["LlamaModel"]
    config.save_pretrained(tmp_path)
    settings = resolve(
        {"model": f"hf:{tmp_path}", "device": "cpu", "generate": True, "shapes": ["batch=3", "context=16"]}
    )
    whole = subject_of(settings)
    (subject,) = outline_of(whole).subjects(whole, settings.shapes)
    built = build(subject)
    assert type(built.model.owner).__name__ == "LlamaForCausalLM"
    assert torch.equal(built.args[0].cache[0], build(subject).args[0].cache[0])
    states = [built.draw(seed)[0][0] for seed in range(60)]
    assert {int(state.slot) for state in states} == set(range(1, 15))
    assert not all(state.real.all() for state in states)
    for state in states:
        slot = int(state.slot)
        assert state.real[:, slot:].all()
        assert torch.equal(state.positions[:, 0], state.real[:, :slot].sum(1))
        firsts = state.cache[-1][range(3), :, slot - state.positions[:, 0]]
        assert (firsts == built.args[0].cache[-1][0, :, 0]).all()
