"""Each rewritten kernel against Inductor's own, both in Triton's interpreter."""

import ast
import functools
import random
from pathlib import Path

import pytest
import torch

from kernelopt.agents.playbook.rules import retune, rewrite_one_pass, rewrite_split, rewrite_tiles
from kernelopt.configs.cards import known_card
from kernelopt.records.roles import Brief, Capture
from kernelopt.records.search import Diagnosis
from kernelopt.records.sources import constants, variants
from kernelopt.records.subject import Subject
from kernelopt.runtime.compile.patches import load_source
from kernelopt.tools.inductor.blocks import parse_blocks
from kernelopt.tools.inductor.indices import over_parts, replace_expressions, without_redundancy
from kernelopt.tools.inductor.launches import original_launch
from kernelopt.tools.triton_compile import compile_patch, interpreting

pytest.importorskip("triton")

RECORDED = Path(__file__).parents[2] / "recorded"
RULES = (retune, rewrite_one_pass, rewrite_split, rewrite_tiles)
MACHINE = known_card("h100")
BRIEF = Brief(
    subject=Subject(model="test", device="cuda"), capture=Capture(machine=MACHINE, graphs=[], eager_ms=1)
)
GUARD = 4096


@functools.cache
def kernels(name):
    blocks = parse_blocks((RECORDED / f"{name}.py").read_text(encoding="utf-8"))
    return [block for block in blocks if block.kind == "TRITON_GENERATED"]


def kernel(name, word):
    return next(block for block in kernels(name) if word in block.symbol)


def patches(block, rules=RULES):
    return [patch for rule in rules for patch in rule.RULES[0].rewrite(block, None, BRIEF)]


def signed(values):
    return values


def offset(values):
    return values + 100


def wide(values):
    return values * 30


def special(values):
    if len(values) > 500:
        values[[7, len(values) // 2, -3]] = torch.tensor([-torch.inf, torch.nan, -torch.inf])
    return values


def launched(launch, block, shape_values, device="cpu"):
    """Every buffer after one launch, guard zones included. What is only written starts as 77."""
    generator, buffers, args = torch.manual_seed(0), [], []
    for argument in block.arguments:
        if spec := argument.tensor:
            extent = 1 + sum((n - 1) * step for n, step in zip(spec.shape, spec.stride, strict=True))
            whole = torch.full((extent + 2 * GUARD,), 77, dtype=getattr(torch, spec.dtype))
            if argument.read:
                small = len(spec.shape) == 1 and extent < 100
                values = torch.randn(extent, generator=generator)
                whole[GUARD:-GUARD] = values.abs() + 0.1 if small else shape_values(values)
            buffers.append(whole.to(device))
        args.append(buffers[-1][GUARD:-GUARD] if spec else argument.number)
    launch(*args)
    return buffers


def assert_same(got, expected, label):
    for new, old in zip(got, expected, strict=True):
        tolerance = 1e-2 if old.dtype == torch.bfloat16 else 1e-5
        largest = old[GUARD:-GUARD].nan_to_num(0, 0, 0).abs().max().item()
        torch.testing.assert_close(
            new, old, rtol=tolerance, atol=1e-5 * largest, equal_nan=True, msg=lambda text: f"{label}: {text}"
        )


CASES = [pytest.param(block, id=block.symbol[7:40]) for name in ("rows", "images") for block in kernels(name)]


@pytest.mark.parametrize("block", CASES)
def test_rewrites_compute_what_inductors_kernel_does(block):
    made = patches(block)
    assert {patch.family for patch in made} >= {"retune", "one-pass" if "_red_" in block.symbol else "tiles"}
    with interpreting():
        for at, values in enumerate((signed, offset, wide, special)):
            expected = launched(original_launch(block), block, values)
            for patch in made:
                choices = variants(patch, 12)
                launch = load_source(choices[at % len(choices)].source).launch
                assert_same(launched(launch, block, values), expected, f"{patch.family} on {values.__name__}")


@pytest.mark.gpu
@pytest.mark.parametrize("block", CASES)
def test_rewrites_compute_the_same_on_a_gpu(block):
    for patch in patches(block):
        for variant in variants(patch, 2):
            launch = load_source(variant.source).launch
            for values in (signed, offset, wide, special):
                expected = launched(original_launch(block), block, values, "cuda")
                assert_same(
                    launched(launch, block, values, "cuda"), expected, f"{patch.family} on {values.__name__}"
                )


def test_each_rule_compiles_and_needs_only_torch_and_triton():
    made = patches(kernel("rows", "layer_norm")) + patches(kernel("images", "mish"), [rewrite_tiles])
    assert [patch.family for patch in made] == [rule.FAMILY for rule in RULES]
    for patch, block in zip(
        made, [kernel("rows", "layer_norm")] * 3 + [kernel("images", "mish")], strict=True
    ):
        assert "_inductor" not in patch.source
        compiled = compile_patch(BRIEF.subject, variants(patch, 1)[0], block, MACHINE)
        assert len(compiled) == (2 if patch.family == rewrite_split.FAMILY else 1)
        assert all(resources.name.startswith(f"{block.symbol}__") for resources in compiled)


def test_every_kind_of_accumulator_can_be_split():
    assert all(patches(block, [rewrite_split]) for block in kernels("rows") if "rms" not in block.symbol)


def test_one_pass_loads_a_row_once():
    block = kernel("rows", "softmax")
    (patch,) = patches(block, [rewrite_one_pass])
    assert (block.code.count("tl.load("), patch.source.count("tl.load(")) == (2, 1)


@pytest.mark.parametrize(("tier", "factor"), [("MEMORY_BOUND", 0.5), ("COMPUTE_BOUND", 2)])
def test_the_tier_picks_the_second_config(tier, factor):
    (patch,) = retune.RULES[0].rewrite(
        kernel("rows", "softmax"), Diagnosis(target="", cause="", tier=tier), BRIEF
    )
    first, second, *_ = constants(patch.source)["CONFIGS"]
    assert second == first | {"num_warps": first["num_warps"] * factor}


def test_scans_asserts_and_vendor_calls_are_left_alone():
    blocks = parse_blocks((RECORDED / "fallback.py").read_text(encoding="utf-8"))
    assert [block.symbol.rsplit("_", 2)[1] for block in blocks if patches(block)] == ["exp", "sum"]


@pytest.mark.parametrize("name", ["symbolic", "template"])
def test_symbolic_sizes_and_templates_are_left_alone(name):
    assert [patches(block) for block in kernels(name)] == [[]]


@pytest.mark.parametrize("seed", range(3))
def test_index_rewrites_keep_every_address(seed):
    draw = random.Random(seed)
    for _ in range(200):
        period, a, b = (draw.choice([2, 3, 4, 6, 12, 24, 48]) for _ in range(3))
        size = period * draw.randint(1, 5)
        text = f"i % {b} + (i // {a}) % {b} + (i + 3) // {a * b} + i % {a}"
        body = ast.parse(text).body
        replace_expressions(
            body, functools.partial(without_redundancy, known={"i": (0, size - 1)}, definitions={})
        )
        replace_expressions(
            body, functools.partial(over_parts, index="i", outer="o", inner="n", period=period)
        )
        before, after = (compile(code, "index", "eval") for code in (text, ast.unparse(body[0])))
        places = [{"i": i, "o": i // period, "n": i % period} for i in range(size)]
        assert [eval(after, place) for place in places] == [eval(before, place) for place in places]


def test_mish_loses_its_logarithm_and_tanh():
    (patch,) = patches(kernel("images", "mish"), [retune])
    assert "libdevice.log1p" not in patch.source
    assert "libdevice.tanh" not in patch.source


@pytest.mark.parametrize(
    ("time_us", "floor_us", "expected"), [(102, 100, False), (2, 0.1, False), (150, 100, True)]
)
def test_only_kernels_with_something_to_gain_are_rewritten(time_us, floor_us, expected):
    block = kernel("rows", "softmax").model_copy(update={"time_us": time_us, "floor_us": floor_us})
    assert bool(patches(block)) == expected
