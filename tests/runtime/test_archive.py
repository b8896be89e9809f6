import json
import os
import shutil
import zipfile
from types import SimpleNamespace

import pytest
import torch
from torch._dynamo.utils import counters
from torch._inductor import codecache
from torch._inductor.cpp_builder import CppBuilder
from torch.compiler._cache import CacheArtifactManager

import kernelopt
from kernelopt.cli.main import main
from kernelopt.compat.triton_runtime import files_of_live_kernels
from kernelopt.configs.layers import resolve
from kernelopt.errors import BundleError
from kernelopt.records.bundle import Evidence
from kernelopt.runtime.bundle import read_bundle, save_bundle
from kernelopt.runtime.compile import archive, trace_cache
from kernelopt.runtime.compile.artifacts import triton_members
from kernelopt.runtime.compile.patches import load_source
from kernelopt.tools.workload import build, subject_of
from tests.bundles import bundle_for

MODEL = """
import torch
class Model(torch.nn.Sequential):
    def __init__(self):
        super().__init__(torch.nn.Conv2d(4, 4, 3, padding=1, bias=False), torch.nn.BatchNorm2d(4))
def get_inputs():
    return [torch.randn(2, 4, 6, 6)]
"""
KERNEL = """
import triton
import triton.language as tl


@triton.jit
def fill(out):
    tl.store(out, 1.0)
"""


@pytest.fixture
def new_container(monkeypatch, tmp_path):
    def start(name):
        monkeypatch.setenv("TORCHINDUCTOR_CACHE_DIR", str(tmp_path / name))
        monkeypatch.setenv("TRITON_CACHE_DIR", str(tmp_path / name / "triton"))
        return tmp_path / name

    return start


@pytest.fixture
def bundle(tmp_path):
    return read_bundle(bundle_for(tmp_path / "bundle", torch.nn.ReLU(), [torch.ones(8)], []))


def test_a_new_container_compiles_and_traces_nothing(bundle, new_container, monkeypatch):
    model, x = torch.nn.ReLU(), torch.arange(-4.0, 4)
    fast = kernelopt.load(model, bundle.path)
    fast(x)
    CacheArtifactManager.record_artifact("inductor", "of another model", b"")
    (file,) = kernelopt.warmup(fast, save=True)
    assert kernelopt.stats(fast).unchanged == 1

    new_container("new")
    monkeypatch.setattr(codecache.CppPythonBindingsCodeCache, "cache", {})
    monkeypatch.setattr(CppBuilder, "build", lambda _: pytest.fail("built"))
    monkeypatch.setattr(trace_cache, "try_trace", lambda *_: pytest.fail("traced"))
    counters.clear()
    for mode in (torch.no_grad, torch.inference_mode):
        with mode():
            assert torch.equal(kernelopt.load(model, bundle.path)(x), model(x))
    assert counters["aot_autograd"]["autograd_cache_hit"] == 2
    with zipfile.ZipFile(file) as saved:
        assert not any(b"of another model" in saved.read(name) for name in saved.namelist())


@pytest.mark.parametrize(
    ("change", "found"),
    [
        (lambda file, patch: None, ["any", "own"]),
        (lambda file, patch: patch.setattr(os, "cpu_count", lambda: 999), ["any"]),
        (lambda file, patch: patch.setattr(torch, "__version__", "2.99"), []),
        (lambda file, patch: patch.setattr(archive, "device_name", lambda _: "another card"), []),
        (lambda file, patch: file.write_bytes(file.read_bytes() + b"\0"), []),
        (lambda file, patch: file.write_bytes(b""), []),
        (lambda file, patch: (file.unlink(), file.mkdir()), []),
    ],
)
def test_what_is_stale_or_damaged_is_left_out(bundle, new_container, monkeypatch, change, found):
    members = {
        "inductor/a/any": b"",
        f"{archive.this_processor()}/inductor/a/own": b"",
        "inductor/../out": b"",
    }
    change(archive.save_archive(bundle, members), monkeypatch)
    cache = new_container("new")
    archive.unpack(read_bundle(bundle.path))
    assert sorted(file.name for file in cache.glob("a/*")) == found
    assert not (cache.parent / "out").exists()


def test_new_evidence_keeps_an_archive_and_a_new_bundle_does_not(bundle):
    archive.save_archive(bundle, {"inductor/a/old": b""})
    file = archive.save_archive(bundle, {"inductor/a/new": b""})
    elsewhere = Evidence(device="another card", torch="2.11", gates=[], latency_ms={})
    save_bundle(bundle.path, [], bundle.manifest.model_copy(update={"evidence": [elsewhere]}))
    assert list(bundle.path.glob("*.zip")) == [file]
    with pytest.raises(BundleError, match="reverify"):
        kernelopt.warmup(kernelopt.load(torch.nn.ReLU(), bundle.path), save=True)

    save_bundle(bundle.path, [], bundle.manifest)
    fast = kernelopt.load(torch.nn.ReLU(), bundle.path)
    bundle_for(bundle.path, torch.nn.ReLU(), [torch.ones(9)], [])
    with pytest.raises(BundleError, match="replaced"):
        kernelopt.warmup(fast, save=True)
    assert not list(bundle.path.glob("*.zip"))


def test_the_command_builds_the_model_and_saves(tmp_path, patches_for, capsys):
    (tmp_path / "model.py").write_text(MODEL)
    subject = subject_of(resolve({"model": str(tmp_path / "model.py"), "device": "cpu"}))
    built = build(subject)
    made = read_bundle(
        bundle_for(tmp_path / "bundle", built.model, built.args, patches_for(built.model, *built.args))
    )
    covers = [made.manifest.covers[0].model_copy(update={"subject": subject})]
    save_bundle(made.path, made.patches, made.manifest.model_copy(update={"covers": covers}))
    torch.backends.cuda.matmul.fp32_precision = "none"
    assert main(["warmup", str(tmp_path), "--json"]) == 0
    with zipfile.ZipFile(json.loads(capsys.readouterr().out)["file"]) as saved:
        traces = [name.removeprefix("inductor/") for name in saved.namelist() if "traces" in name]
    # A service that sets no flag looks for one of the same traces.
    torch.backends.cuda.matmul.fp32_precision = "none"
    trace_cache.used.clear()
    kernelopt.load(built.model, made.path)(*built.args)
    (used,) = trace_cache.used
    assert f"{used.parent.name}/{used.name}" in traces


def test_a_patchs_triton_kernel_is_found_in_another_folder(bundle, new_container, monkeypatch):
    triton, hits = pytest.importorskip("triton"), []
    driver = SimpleNamespace(
        get_current_device=lambda: 0,
        get_current_stream=lambda _: 0,
        get_current_target=lambda: triton.backends.compiler.GPUTarget("cuda", 90, 32),
    )
    monkeypatch.setattr(triton.runtime.driver, "_active", driver)
    monkeypatch.setattr(triton.knobs.compilation, "listener", lambda cache_hit, **_: hits.append(cache_hit))
    old = new_container("old")
    with triton_members() as members:
        built = load_source(KERNEL).fill.warmup(torch.ones(1), grid=(1,))
    archive.save_archive(bundle, members)
    shutil.rmtree(old)
    new_container("new")
    archive.unpack(bundle)
    assert load_source(KERNEL).fill.warmup(torch.ones(1), grid=(1,)).asm["cubin"] == built.asm["cubin"]
    assert hits == [False, True]
    assert built.metadata_group in files_of_live_kernels("kernelopt_patch")
    assert built.metadata_group not in files_of_live_kernels("kernelopt.")


@pytest.mark.gpu
def test_a_new_container_on_a_gpu_hits_the_caches(make_net, patches_for, new_container, tmp_path):
    model, x = make_net("cuda"), torch.randn(2, 4, 6, 6, device="cuda")
    path = bundle_for(tmp_path / "bundle", model, [x], patches_for(model, x, dispatch="REPLAY = True\n"))
    (file,) = kernelopt.warmup(kernelopt.load(model, path), save=True)
    assert any("cuda_utils" in name for name in zipfile.ZipFile(file).namelist())
    new_container("new")
    counters.clear()
    torch.testing.assert_close(kernelopt.load(model, path, strict=True)(x), model(x), atol=1e-2, rtol=1e-2)
    assert counters["aot_autograd"]["autograd_cache_hit"] == 1
