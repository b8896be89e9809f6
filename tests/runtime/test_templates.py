import threading
import time
from unittest import mock

from torch._inductor.async_compile import AsyncCompile
from torch._inductor.autotune_process import TritonGPUBenchmarkRequest
from torch._inductor.codecache import PyCodeCache
from torch._inductor.select_algorithm import AlgorithmSelectorCache, TritonTemplateCaller

from kernelopt.runtime.torch_internals import compile_templates_once


def test_templates_compile_side_by_side_in_the_process_that_times_them(monkeypatch):
    monkeypatch.setenv("TORCHINDUCTOR_COMPILE_THREADS", "2")
    monkeypatch.setattr(AsyncCompile, "use_process_pool", classmethod(lambda _: True))
    monkeypatch.setattr(AsyncCompile, "triton", mock.Mock(side_effect=AssertionError("sent to the pool")))
    monkeypatch.setattr(AlgorithmSelectorCache, "lookup", lambda *_, **__: {})
    # Inductor compiles nothing ahead on Python 3.11.8 and before.
    python = mock.Mock(version_info=mock.Mock(major=3, minor=12))
    monkeypatch.setattr("torch._inductor.select_algorithm.sys", python)
    # So that it is put back.
    monkeypatch.setattr(
        AlgorithmSelectorCache, "make_precompile_fn", AlgorithmSelectorCache.make_precompile_fn
    )
    both, compiled = threading.Barrier(2, timeout=30), []

    def module(name, _):
        def precompile(warm_cache_only=False):
            both.wait()
            time.sleep(0.05)
            compiled.append((name, warm_cache_only))

        return mock.Mock(kernel=mock.Mock(precompile=precompile))

    def template(name):
        request = object.__new__(TritonGPUBenchmarkRequest)
        request.module_cache_key, request.module_path, request.kernel_name = name, __file__, "kernel"
        return mock.Mock(
            spec=TritonTemplateCaller,
            bmreq=request,
            precompile=lambda: request.precompile(),
            kernel_hash_key=lambda: name,
        )

    monkeypatch.setattr(PyCodeCache, "load_by_key_path", module)
    compile_templates_once()
    AlgorithmSelectorCache().make_precompile_fn([template("wide"), template("tall")], "mm", "inputs")
    assert sorted(compiled) == [("tall", True), ("wide", True)]
    assert AsyncCompile.use_process_pool()
