"""The parser, the swap and the kernel rules, on the CUDA code that the installed torch writes."""

import json
import re
import subprocess
import sys
from pathlib import Path

import pytest
import torch

from kernelopt.agents.playbook.rules import retune, rewrite_one_pass, rewrite_split, rewrite_tiles
from kernelopt.configs.cards import known_card
from kernelopt.records.roles import Brief, Capture
from kernelopt.records.sources import variants
from kernelopt.records.subject import Subject
from kernelopt.runtime.compile.patches import load_source
from kernelopt.tools.inductor.blocks import parse_blocks
from kernelopt.tools.inductor.launches import blank_launch, copied, original_launch
from kernelopt.tools.inductor.program import program_of
from kernelopt.tools.triton_compile import compile_patch, interpreting

pytest.importorskip("triton")
pytestmark = pytest.mark.skipif(not torch.version.cuda, reason="needs a CUDA build of torch, but no GPU")

NAMES = [
    *("conv_pool", "reductions", "norms", "attention", "in_place", "fallback", "no_triton", "partitions"),
    *("template", "symbolic", "own_kernel", "shared_input", "rows", "images", "loss", "groups"),
]
MACHINE = known_card("h100")
BRIEF = Brief(
    subject=Subject(model="test", device="cuda"), capture=Capture(machine=MACHINE, graphs=[], eager_ms=1)
)


class Output:
    def __init__(self, path):
        self.source = path.with_suffix(".py").read_text(encoding="utf-8")
        self.launches = json.loads(path.with_suffix(".json").read_text(encoding="utf-8"))
        self.blocks = parse_blocks(self.source)
        self.kernels = [block for block in self.blocks if block.kind == "TRITON_GENERATED"]
        self.vendor = [block for block in self.blocks if block.kind == "EXTERN_LIBRARY"]

    def __getitem__(self, word):
        return next(block for block in self.blocks if word in block.symbol)


@pytest.fixture(scope="module")
def outputs(tmp_path_factory):
    folder = tmp_path_factory.mktemp("outputs")
    subprocess.run(
        [sys.executable, Path(__file__).parents[2] / "recorded" / "generate.py", folder, *NAMES], check=True
    )
    return {name: Output(folder / name) for name in NAMES}


def described(argument):
    spec = argument.tensor
    return [list(spec.shape), list(spec.stride), spec.dtype] if spec else argument.number


def patches(block):
    rules = (retune, rewrite_one_pass, rewrite_split, rewrite_tiles)
    return [patch for rule in rules for patch in rule.RULES[0].rewrite(block, None, BRIEF)]


@pytest.mark.parametrize("name", NAMES)
def test_blocks_say_what_swapped_kernels_are_launched_on(outputs, name):
    output = outputs[name]
    launched = {}
    for fingerprint, args in output.launches:
        launched.setdefault(fingerprint, []).append(args)
    assert len(output.launches) == output.source.count(".run(")
    assert [(b.fingerprint, b.launches, list(map(described, b.arguments))) for b in output.kernels] == [
        (fingerprint, len(each), each[0]) for fingerprint, each in launched.items()
    ]


@pytest.mark.parametrize("name", NAMES)
def test_every_vendor_call_is_a_block_with_operands_and_a_result(outputs, name):
    output = outputs[name]
    code = re.sub("#.*", "", output.source)
    assert len(output.vendor) == len(re.findall(r"(extern_kernels|torch\.ops)\.[\w.]+\(", code))
    for block in output.vendor:
        tensors = [argument for argument in block.arguments if argument.number is None]
        assert {argument.tensor.device for argument in tensors} == {"cuda"}
        assert {argument.written for argument in tensors} == {False, True}
    assert all(block.ops for block in output.blocks if block.kind != "CPP_GENERATED" and name != "own_kernel")


def test_operations_and_bytes(outputs):
    assert outputs["conv_pool"]["extern_kernels.convolution"].flops == 2 * 8 * 32 * 32 * 32 * 3 * 3 * 3
    assert outputs["conv_pool"]["relu_2"].bytes_moved == 3 * (2 * 8 * 32 * 32 * 32 + 4 * 32) * 4
    assert outputs["attention"]["addmm"].flops == 2 * 512 * 256 * 768
    assert outputs["attention"]["scaled_dot_product"].flops == 4 * 4 * 4 * 128 * 128 * 64
    assert outputs["symbolic"]["mm"].flops == 2 * 48 * 20 * 36
    assert [(b.flops, b.bytes_moved) for b in outputs["template"].blocks] == [(2 * 32**3, 3 * 32 * 32 * 2)]
    assert [b.bytes_moved for b in outputs["shared_input"].vendor] == [(48 * 32 + 32 * 16 + 48 * 16) * 2] * 2


def test_data_flows_through_buffers_and_partitions(outputs):
    reductions, in_place = outputs["reductions"], outputs["in_place"]
    assert reductions["mean_pow_0"].fusible_with == [reductions["mean_pow_1"].id]
    assert reductions["amax"].fusible_with == in_place["cat_cos_sin"].fusible_with == []
    assert in_place["relu"].fusible_with == [in_place["copy_slice"].id]
    kinds = [block.kind.partition("_")[0] for block in outputs["partitions"].blocks]
    assert kinds == ["EXTERN", "TRITON", "CPP", "TRITON", "EXTERN"]


def test_a_kernels_code_holds_its_own_functions_and_no_others(outputs):
    output = outputs["own_kernel"]
    assert [block.code.count("\ndef ") for block in output.kernels] == [1, 2, 2, 2]
    x, y = torch.randn(1024), torch.empty(1024)
    with interpreting():
        original_launch(output["cumsum"])(x, y, 1, 1024)
    torch.testing.assert_close(y, x.cumsum(0), rtol=0, atol=1e-4)
    renumbered = parse_blocks(output.source.replace(output["cumsum"].symbol, "triton_per_fused_cumsum_77"))
    assert [block.fingerprint for block in renumbered] == [block.fingerprint for block in output.blocks]


@pytest.mark.parametrize("name", ["conv_pool", "reductions", "norms", "attention", "rows", "images", "loss"])
def test_rules_can_edit_every_ordinary_kernel(outputs, name):
    assert [block.symbol for block in outputs[name].kernels if program_of(block) is None] == []


def test_a_nested_reduction_has_its_scales_counted_and_is_left_alone(outputs):
    nested = [block for block in outputs["groups"].kernels if "min_rblock" in block.code]
    if not nested:
        pytest.skip("this Inductor writes two kernels instead")
    assert [(block.bytes_moved, patches(block)) for block in nested] == [((2 * 4096 + 32) * 128 * 4, [])]


@pytest.mark.parametrize("name", ["rows", "images", "loss"])
def test_rewrites_compute_what_inductors_kernels_do(outputs, name):
    torch.manual_seed(0)
    for block in outputs[name].kernels:
        given, made = blank_launch(block, "cpu"), patches(block)
        assert made
        largest = max((arg for arg in given if torch.is_tensor(arg)), key=torch.numel)
        largest.normal_(0, 3)
        if "softmax" in block.symbol:
            largest[0, 7], largest[1, 9] = -torch.inf, torch.nan
        with interpreting():
            original_launch(block)(*(expected := copied(given)))
            for patch in made:
                load_source(variants(patch, 1)[0].source).launch(*(got := copied(given)))
                torch.testing.assert_close(
                    got, expected, equal_nan=True, msg=f"{block.symbol} {patch.family}"
                )


def test_a_long_softmax_gets_every_reduction_rule_and_each_compiles(outputs):
    block = outputs["rows"]["softmax"]
    made = patches(block)
    assert [patch.family for patch in made] == ["retune", "one-pass", "split-rows"]
    compiled = [compile_patch(BRIEF.subject, variants(patch, 1)[0], block, MACHINE) for patch in made]
    assert list(map(len, compiled)) == [1, 1, 2]
