import pytest
import torch

from kernelopt.configs.cards import known_card
from kernelopt.ir.aten import INPUT, Node, Region, TensorSpec
from kernelopt.ir.ops import product_flops, stored_bytes
from kernelopt.records.roles import Capture
from kernelopt.tools.device import ceilings, floors
from kernelopt.tools.device.floors import region_floor_us

PEAKS = {"float32": 10.0, "tf32": 100.0, "float16": 150.0}
GPU = known_card("h100", bandwidth_gb_s=1000, peak_tflops=PEAKS)


def spec(*shape, stride=None):
    return TensorSpec(shape=shape, stride=stride or (1,) * len(shape), dtype="float32")


def floor_us(op, shapes, result, on=GPU, **flags):
    inputs = [Node(name=f"x{at}", op=INPUT, value=spec(*shape)) for at, shape in enumerate(shapes)]
    node = Node(name="v0", op=op, args={x.name: {"ref": x.name} for x in inputs}, value=spec(*result))
    capture = Capture(machine=on, graphs=[], eager_ms=1, **flags)
    return region_floor_us(Region(inputs=inputs, nodes=[node]), capture)


def test_a_pointwise_region_is_bound_by_its_bytes():
    assert floor_us("aten.add.Tensor", [(1000, 1000)] * 2, (1000, 1000)) == pytest.approx(12)


def test_a_matmul_is_bound_by_the_fastest_arithmetic_that_is_allowed():
    matmul = ("aten.mm.default", [(1000, 1000)] * 2, (1000, 1000))
    assert floor_us(*matmul) == pytest.approx(2e9 / 50e6)
    assert floor_us(*matmul, matmul_tf32=True) == pytest.approx(2e9 / 100e6)
    assert floor_us(*matmul, on=GPU.model_copy(update={"device": "cpu"})) == pytest.approx(2e9 / 10e6)


def test_there_is_no_floor_without_measured_ceilings():
    assert floor_us("aten.relu.default", [(8,)], (8,), on=known_card("h100", device="cpu")) is None


def test_grouped_and_transposed_convolutions():
    image, result = spec(2, 8, 10, 10), spec(2, 4, 20, 20)
    assert product_flops("aten.convolution.default", [image, spec(8, 4, 2, 2)], result, True) == 2 * 1600 * 16
    assert product_flops("aten.convolution.default", [image, spec(8, 1, 3, 3)], image) == 2 * 1600 * 9


def test_every_dtype_has_the_size_that_torch_gives_it():
    dtypes = {
        str(each).removeprefix("torch."): each for each in vars(torch).values() if type(each) is torch.dtype
    }
    assert "float8_e4m3fn" in dtypes
    for name, dtype in dtypes.items():
        assert TensorSpec(shape=(3,), stride=(1,), dtype=name).nbytes == 3 * dtype.itemsize, name


def test_a_float8_matmul_is_bound_by_twice_the_float16_rate():
    assert floors._peak(GPU, "float8_e4m3fn", True, False) == 2 * GPU.peak_tflops["float16"]


def test_a_broadcast_axis_is_stored_once():
    assert stored_bytes(spec(100, 8, stride=(0, 1))) == 32


def test_ceilings_are_measured_once_and_again_when_their_file_is_damaged(monkeypatch, tmp_path):
    monkeypatch.setenv("KERNELOPT_LOCK_DIR", str(tmp_path))
    first = ceilings.describe("cpu")
    assert first.bandwidth_gb_s > 0
    assert min(first.peak_tflops.values()) > 0
    monkeypatch.setattr(ceilings, "_bandwidth_gb_s", lambda limits: 123.0)
    monkeypatch.setattr(ceilings, "_peak_tflops", lambda device, arithmetic: 1.0)
    assert ceilings.describe("cpu") == first
    next(tmp_path.glob("machine-*.json")).write_text("{")
    assert ceilings.describe("cpu").bandwidth_gb_s == 123.0


def test_causal_attention_needs_only_the_keys_that_a_query_sees():
    inputs = [Node(name=name, op=INPUT, value=spec(1, 1, 1000, 64)) for name in "qkv"]
    capture = Capture(machine=GPU.model_copy(update={"bandwidth_gb_s": 1e6}), graphs=[], eager_ms=1)

    def floor(causal):
        args = {x.name: {"ref": x.name} for x in inputs} | {"is_causal": causal}
        op = "aten.scaled_dot_product_attention.default"
        node = Node(name="v0", op=op, args=args, value=inputs[0].value)
        return region_floor_us(Region(inputs=inputs, nodes=[node]), capture)

    assert floor(True) / floor(False) == pytest.approx(0.5005)


def test_an_encoder_layer_counts_its_four_products_and_its_attention():
    vectors = [spec(8)] * 4
    weights = [
        spec(24, 8),
        spec(24),
        spec(8, 8),
        spec(8),
        *vectors,
        spec(32, 8),
        spec(32),
        spec(8, 32),
        spec(8),
    ]
    flops = product_flops(
        "aten._transformer_encoder_layer_fwd.default", [spec(2, 5, 8), *weights, spec(5, 5)], None
    )
    assert flops == 2 * 10 * (192 + 64 + 256 + 256) + 4 * 2 * 5 * 5 * 8


def test_of_a_cache_only_the_stored_rows_count():
    specs = {"cache": spec(10**6, 1000), "new": spec(1000, 1000)}
    args = {"self": {"ref": "cache"}, "source": {"ref": "new"}}
    region = Region(
        inputs=[Node(name=name, op=INPUT, value=value) for name, value in specs.items()],
        nodes=[Node(name="v0", op="aten.index_copy.default", args=args, value=specs["cache"])],
        writes={"cache": "v0"},
    )
    assert region_floor_us(region, Capture(machine=GPU, graphs=[], eager_ms=1)) == pytest.approx(8)


def test_a_recurrent_layer_is_bound_by_its_products():
    shapes = {"x0": (500, 10, 100), "w0": (600, 100), "w1": (600, 200), "w2": (600,)}
    inputs = [Node(name=name, op=INPUT, value=spec(*shape)) for name, shape in shapes.items()]
    args = {"input": {"ref": "x0"}, "params": [{"ref": name} for name in ("w0", "w1", "w2")]}
    region = Region(inputs=inputs, nodes=[Node(name="v0", op="aten.gru.input", args=args, value=spec(1))])
    capture = Capture(machine=GPU, graphs=[], eager_ms=1, cudnn_tf32=False)
    assert region_floor_us(region, capture) == pytest.approx(2 * 5000 * 600 * 300 / 50e6)


@pytest.mark.parametrize("op", ["clone", "copy", "slice_scatter"])
def test_a_copy_takes_no_arithmetic(op):
    slow = GPU.model_copy(update={"peak_tflops": {"float32": 1e-3}})
    assert floor_us(f"aten.{op}.default", [(1000, 1000)], (1000, 1000), on=slow) == pytest.approx(8)
