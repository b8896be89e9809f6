import ast
import importlib.util
import re
import subprocess
import sys
import warnings

import pytest
import torch

from kernelopt.errors import InputError
from kernelopt.export.writer import write_source
from kernelopt.ir.aten import GraphIndex
from kernelopt.records.patch import Patch
from kernelopt.records.sources import kernel_fingerprint
from kernelopt.records.subject import Subject
from kernelopt.runtime.backend import stitch
from kernelopt.runtime.compile.trace import trace_model
from kernelopt.tools.workload import build, build_class, running

MODEL = '''
import torch
import torch.nn as nn

class Model(nn.Module):
    """The forward pass has two equal layers."""

    def __init__(self, width):
        super(Model, self).__init__()
        self.layers = nn.Sequential(nn.Linear(width, width), nn.Linear(width, width))
        self.norm = NORM
        self.offset = nn.Parameter(torch.randn(width))

    def unused(self):
        pass

    def forward(self, x, scale=2.0):
        """Forward pass."""
        self.last = self.norm(self.layers(x) * torch.tensor(0.5))
        return (self.last.clamp(max=float("inf")) + self.offset).view(-1) * scale, {"input": x}

batch_size = 4

def get_inputs():
    return [torch.randn(batch_size, 8)]

def get_init_inputs():
    return [8]
'''
FOLDED = """
import torch

OPAQUE = {opaque}


def prepare(w0, w1):
    return w1.t().contiguous(), w0


def forward(x0, weight, bias):
    return x0 @ weight + bias + {marker}
"""


def subject_for(folder, norm="nn.Identity()", source=MODEL, **fields):
    (folder / "model.py").write_text(source.replace("NORM", norm))
    return Subject(model=str(folder / "model.py"), **fields)


def patches_for(subject, opaque=False, marker=0, dispatch="EAGER = True"):
    built = build(subject)
    with running(subject):
        (graph,) = trace_model(built.model, built.args)
    index = GraphIndex(graph)
    linear = index.find("aten.addmm.default")[0]
    region = index.cut([linear.name, index.operand(linear, "mat2").name]).region
    source = FOLDED.format(opaque=opaque, marker=marker)
    words = {"description": "one pass\nover it", "family": "folded"}
    return [
        Patch(kind="graph", fingerprint=region.fingerprint, region=region, source=source, **words),
        Patch(kind="dispatch", fingerprint=graph.fingerprint, source=dispatch, **words),
    ]


def exported(subject, patches, folder, eager=False):
    path = folder / "exported.py"
    path.write_text(write_source(subject, patches, eager).source)
    return path


@pytest.fixture(autouse=True)
def fallbacks_are_errors():
    with warnings.catch_warnings():
        warnings.filterwarnings("error", "ModelNew")
        yield


@pytest.mark.parametrize("opaque", [False, True])
def test_the_export_gives_the_models_results_and_follows_its_weights(tmp_path, opaque):
    subject = subject_for(tmp_path, batch_size=3)
    new = build_class(subject, exported(subject, patches_for(subject, opaque), tmp_path))
    built = build(subject)
    torch.testing.assert_close(new.state_dict(), built.model.state_dict(), rtol=0, atol=0)
    with running(subject):
        torch.testing.assert_close(new(*built.args), built.model(*built.args))
        for model in (new, built.model):
            model.layers[1].weight.mul_(3)
            model.train()
        torch.testing.assert_close(new(*built.args), built.model(*built.args))
        torch.testing.assert_close(new.last, built.model.last)


def test_patches_run_on_the_verified_call_only(tmp_path):
    subject = subject_for(tmp_path, "nn.BatchNorm1d(width)")
    new = build_class(subject, exported(subject, patches_for(subject, marker=100), tmp_path))
    built = build(subject)
    with running(subject):
        assert (new(*built.args)[0] - built.model(*built.args)[0]).abs().max() > 1
        for call in ((torch.randn(5, 8),), (*built.args, 3.0)):
            with pytest.warns(UserWarning, match="runs the original model"):
                torch.testing.assert_close(new(*call), built.model(*call))
        with pytest.warns(UserWarning, match="runs the original model"):
            torch.testing.assert_close(new.train()(*built.args), built.model.train()(*built.args))
    with pytest.warns(UserWarning, match="no_grad"):
        assert new.eval()(*built.args)[0].requires_grad


def test_arguments_that_overlap_one_that_is_written_run_the_original(tmp_path):
    source = MODEL.replace("self, x, scale=2.0):", "self, x, counter, scale=2.0):\n        counter.add_(1)")
    subject = subject_for(tmp_path, source=source.replace("8)]", "8), torch.zeros(8)]"))
    new = build_class(subject, exported(subject, patches_for(subject, marker=1), tmp_path))
    model, x = build(subject).model, torch.randn(4, 8)

    def agrees(counter_of):
        first, second = (each(y, counter_of(y))[0] for each, y in [(new, x.clone()), (model, x.clone())])
        return torch.allclose(first, second, atol=1e-6)

    with running(subject):
        assert not agrees(lambda _: torch.zeros(8))
        assert agrees(lambda given: given[1])


def test_folded_statistics_follow_a_spell_in_training_mode(tmp_path):
    subject = subject_for(tmp_path, "nn.BatchNorm1d(width)")
    built = build(subject)
    with running(subject):
        (graph,) = trace_model(built.model, built.args)
    index = GraphIndex(graph)
    (norm,) = index.find("aten._native_batch_norm_legit_no_training.default")
    region = index.cut([norm.name, index.users(norm)[0].name]).region
    source = (
        "def prepare(gain, bias, mean, variance):\n    scale = gain * (variance + 1e-5).rsqrt()\n"
        "    return scale, bias - mean * scale\n"
        "def forward(x0, scale, shift):\n    return x0 * scale + shift\n"
    )
    words = {"description": "", "family": "fold"}
    fold = Patch(kind="graph", fingerprint=region.fingerprint, region=region, source=source, **words)
    new = build_class(subject, exported(subject, [fold, patches_for(subject)[1]], tmp_path))
    with running(subject):
        new(*built.args)
        with pytest.warns(UserWarning, match="runs the original model"):
            new.train()(*built.args)
        built.model.train()(*built.args)
        torch.testing.assert_close(new.eval()(*built.args), built.model.eval()(*built.args))


def test_as_built_export_compiles_and_updates_statistics_as_the_harness_loads_it(tmp_path):
    subject = subject_for(tmp_path, "nn.BatchNorm1d(width)", as_built=True)
    path = exported(subject, patches_for(subject, opaque=True, dispatch=""), tmp_path)
    spec = importlib.util.spec_from_file_location("never_registered", path)
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    torch.manual_seed(subject.seed)
    new, built = module.ModelNew(8), build(subject)
    with torch.no_grad():
        for seed in range(3):
            args, _ = built.draw(seed)
            torch.testing.assert_close(new(*args), built.model(*args), rtol=1e-4, atol=1e-4)
    torch.testing.assert_close(new.state_dict(), built.model.state_dict())
    assert new.norm.num_batches_tracked == 3


def test_the_file_stands_alone_and_avoids_the_words_that_kernelbench_refuses(tmp_path):
    subject = subject_for(tmp_path)
    path = exported(subject, patches_for(subject, opaque=True), tmp_path)
    assert not re.search(r"\b(try|except|pass|threading)\b", re.sub("#.*", "", path.read_text()))
    imports = [node for node in ast.walk(ast.parse(path.read_text())) if "Import" in type(node).__name__]
    assert {ast.unparse(node).split()[1].split(".")[0] for node in imports} <= {
        "torch",
        *sys.stdlib_module_names,
    }
    script = (
        "import sys; sys.modules['kernelopt'] = None; import torch, exported; torch.set_grad_enabled(False);"
        "print(exported.ModelNew(8)(torch.ones(4, 8))[0].numel())"
    )
    command = [sys.executable, "-W", "error:ModelNew", "-c", script]
    assert subprocess.check_output(command, cwd=tmp_path, text=True) == "32\n"


def test_the_parts_copied_from_the_runtime_are_complete(tmp_path, monkeypatch):
    """A CPU graph has no Triton kernel, so the kernel patch finds none, and the file says so."""
    monkeypatch.setattr("kernelopt.export.writer.SHALLOW_GRAPH", 0)
    subject = subject_for(tmp_path)
    idle = Patch(kind="kernel", fingerprint="0", source="def launch(): ...", description="", family="idle")
    path = exported(subject, [*patches_for(subject, opaque=True, dispatch=""), idle], tmp_path)
    new, built = build_class(subject, path), build(subject)
    with running(subject), pytest.warns(UserWarning, match="leaves out a kernel patch"):
        torch.testing.assert_close(new(*built.args), built.model(*built.args))
    kernel = "@triton.jit\ndef kernel(out):\n    tl.store(out, 1)"
    assert vars(sys.modules[type(new).__module__])["kernel_fingerprint"](kernel) == kernel_fingerprint(kernel)


def test_without_patches_the_export_is_the_baseline(tmp_path):
    subject = subject_for(tmp_path)
    assert "torch.compile(Model.forward" in write_source(subject, [], False).source
    new, built = build_class(subject, exported(subject, [], tmp_path, eager=True)), build(subject)
    torch.testing.assert_close(new(*built.args), built.model(*built.args), rtol=0, atol=0)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('"""Forward pass."""', "print(x.sum().item())", "one graph"),
        ("+ self.offset", "+ OUTSIDE", "no argument or attribute"),
        ("nn.Linear(width, width), nn.Linear(width, width)", "nn.Tanh()", "don't fit"),
    ],
)
def test_what_cannot_be_exported_is_refused_with_the_cause(tmp_path, old, new, message):
    patches = patches_for(subject_for(tmp_path))
    changed = subject_for(tmp_path, source=MODEL.replace(old, new) + "OUTSIDE = torch.ones(8)")
    with pytest.raises(InputError, match=message):
        write_source(changed, patches, False)


@pytest.mark.gpu
def test_replay_follows_inputs_and_weights_and_keeps_earlier_outputs(tmp_path):
    subject = subject_for(tmp_path, device="cuda")
    patches = patches_for(subject, opaque=True, dispatch="REPLAY = True")
    new, built = build_class(subject, exported(subject, patches, tmp_path)), build(subject)
    results = []
    with running(subject):
        for seed in range(5):
            args, _ = built.draw(seed)
            for model in (new, built.model) if seed == 3 else ():
                model.layers[0].weight.mul_(2)
            results.append((new(*args), built.model(*args)))
    assert new._exported_runner.replay is not None
    for got, expected in results:
        torch.testing.assert_close(got, expected)


@pytest.mark.gpu
def test_a_kernel_patch_is_swapped_in(tmp_path):
    from kernelopt.runtime.backend import stitch
    from kernelopt.tools.inductor.blocks import parse_blocks

    head, _, tail = MODEL.partition("        self.last")
    source = f"{head}        return self.layers(x).sin().softmax(1)\n\n{tail[tail.index('batch_size =') :]}"
    subject = subject_for(tmp_path, source=source, device="cuda")
    built = build(subject)
    with running(subject):
        plain = stitch(built.model, [])
        plain(*built.args)
        block = [each for each in parse_blocks(plain.sources[0]) if each.kind == "TRITON_GENERATED"][-1]
    written = next(at for at, argument in enumerate(block.arguments) if argument.written)
    marker = f"def launch(*arguments):\n    arguments[{written}].fill_(7)\n"
    patch = Patch(
        kind="kernel", fingerprint=block.fingerprint, source=marker, description="", family="marker"
    )
    new = build_class(subject, exported(subject, [patch], tmp_path))
    with running(subject):
        assert (new(*built.args) == 7).all()


CACHED = """
import torch

class Model(torch.nn.Module):
    def forward(self, x, cache, at):
        doubled, shifted = x * 2, x + 1
        before = cache.sum(0)
        cache[at] = doubled
        return before, doubled.sin() * shifted, cache

def get_inputs():
    return [torch.randn(2, 4), torch.randn(6, 4), torch.tensor([0, 5])]

def get_init_inputs():
    return []
"""


@pytest.mark.parametrize(
    ("opaque", "dispatch", "device"),
    [
        (True, "", "cpu"),
        (False, "EAGER = True", "cpu"),
        pytest.param(True, "REPLAY = True", "cuda", marks=pytest.mark.gpu),
    ],
)
def test_a_patch_with_several_results_writes_the_callers_cache(tmp_path, opaque, dispatch, device):
    (tmp_path / "cached.py").write_text(CACHED)
    subject = Subject(model=str(tmp_path / "cached.py"), device=device)
    built = build(subject)
    (graph,) = trace_model(built.model, built.args)
    region = GraphIndex(graph).enclose(["mul", "add", "index_put"]).region
    source = (
        f"OPAQUE = {opaque}\ndef forward(x, cache, at):\n    cache[at] = x * 2\n    return x * 2, x + 1\n"
    )
    words = {"description": "", "family": "step"}
    patches = [
        Patch(kind="graph", fingerprint=region.fingerprint, region=region, source=source, **words),
        Patch(kind="dispatch", fingerprint=graph.fingerprint, source=dispatch, **words),
    ]
    (tmp_path / "stepped.py").write_text(write_source(subject, patches, False).source)
    spec = importlib.util.spec_from_file_location(f"stepped_{tmp_path.name}", tmp_path / "stepped.py")
    sys.modules[spec.name] = module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    new, (x, first, at) = module.ModelNew().eval(), built.args
    with torch.no_grad(), warnings.catch_warnings():
        warnings.filterwarnings("error", "ModelNew runs")
        for step, cache in enumerate([first, first, torch.randn_like(first), first]):
            expected = built.model(x + step, cache.clone(), at)
            results = new(x + step, cache, at)
            torch.testing.assert_close((*results, cache), (*expected, expected[2]))
            assert results[2].data_ptr() == cache.data_ptr()


def test_a_summary_of_a_prepared_weight_reaches_the_patch(tmp_path):
    subject = subject_for(tmp_path)
    patch, dispatch = patches_for(subject, opaque=True, marker="summary[0] - bias")
    source = patch.source.replace("weight, bias)", "weight, bias, summary)")
    patches = [
        patch.model_copy(update={"source": f"{source}def shared_summary(w0):\n    return w0[None] * 1\n"}),
        dispatch,
    ]
    built = build(subject)
    with running(subject):
        for new in (build_class(subject, exported(subject, patches, tmp_path)), stitch(built.model, patches)):
            torch.testing.assert_close(new(*built.args), built.model(*built.args))
    assert "= shared_summary_1_folded(" in (tmp_path / "exported.py").read_text()
