"""What a bundle costs and gives a service: loading time, memory over many calls, and requests of mixed size.

    python benchmarks/serving.py runs/embedder/bundle --requests 1000 --calls 10000

Loading is timed in new processes beside a plain torch.compile, with empty caches and then with warm ones.
"saved" is a copy of the bundle after `kernelopt warmup`, with empty caches.
"""

import argparse
import json
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import psutil
import torch
import traffic

import kernelopt
from kernelopt.records.subject import Subject
from kernelopt.runtime.bundle import read_bundle
from kernelopt.tools.device import timer
from kernelopt.tools.workload import build, running

COMMAND_LINE = "import sys; from kernelopt.cli.main import main; sys.exit(main())"


def subjects_in(bundle: str) -> list[Subject]:
    return [coverage.subject for coverage in read_bundle(bundle).manifest.covers if coverage.subject]


def first_call_s(bundle: str, way: str) -> dict[str, float]:
    subject = subjects_in(bundle)[0]
    with running(subject):
        built = build(subject)
        built.model(*built.args, **built.kwargs)
        began, busy = time.perf_counter(), cpu_s()
        call = (
            torch.compile(built.model)
            if way == "compile"
            else kernelopt.load(built.model, bundle, strict=True)
        )
        timer.mean_ms(partial(call, *built.args, **built.kwargs), timer.synchronizer(subject.device))
        return {"wall": time.perf_counter() - began, "cpu": cpu_s() - busy}


def cpu_s() -> float:
    """Of this process and its compilers, whether they have ended or not."""
    own = psutil.Process()
    return sum(sum(each.cpu_times()[:4]) for each in (own, *own.children(recursive=True)))


def in_container(folder: Path, *words: str) -> bytes:
    """Runs Python with every cache in `folder`. Inductor keeps its headers in the temporary folder."""
    folder.mkdir(exist_ok=True)
    places = {"TORCHINDUCTOR_CACHE_DIR": f"{folder}/inductor", "TRITON_CACHE_DIR": f"{folder}/triton"}
    environment = os.environ | places | {"TMPDIR": str(folder)}
    return subprocess.run(
        [sys.executable, *words], env=environment, stdout=subprocess.PIPE, check=True
    ).stdout


def loading(bundle: str, warm_starts: int) -> dict[str, Any]:
    """Each way has caches of its own, and they take turns. Those of "saved" are empty at every start."""
    starts: dict[str, list[dict[str, float]]] = {"compile": [], "load": [], "saved": []}
    with tempfile.TemporaryDirectory() as folder:
        plain, saved = (f"{folder}/{name}-bundle" for name in ("plain", "saved"))
        for copy in (plain, saved):
            shutil.copytree(read_bundle(bundle).path, copy, ignore=shutil.ignore_patterns("compiled_*.zip"))
        in_container(Path(folder, "builder"), "-c", COMMAND_LINE, "warmup", saved)
        for turn, way in enumerate([*starts] * (1 + warm_starts)):
            caches, given = (f"saved{turn}", saved) if way == "saved" else (way, plain)
            starts[way].append(
                json.loads(in_container(Path(folder, caches), __file__, given, "--first-call", way))
            )
            print(f"{way}: {starts[way][-1]}", file=sys.stderr)
    report = {}
    for key, clock in (("first_call_s", "wall"), ("first_call_cpu_s", "cpu")):
        times = {way: [start[clock] for start in starts[way]] for way in starts}
        cold = {way: times[way][0] for way in ("compile", "load")}
        warm = {way: statistics.median(times[way][1:]) for way in cold}
        seconds = statistics.median(times["saved"])
        report[key] = {
            "cold": cold | {"ratio": cold["load"] / cold["compile"]},
            "warm": warm | {"ratio": warm["load"] / warm["compile"]},
            "saved": {
                "load": seconds,
                "of_cold": seconds / cold["compile"],
                "of_warm": seconds / warm["compile"],
            },
        }
    return report


def growth_mb(call: Callable[[], object], calls: int, device: str) -> dict[str, float]:
    def held() -> tuple[int, int]:
        return psutil.Process().memory_info().rss, torch.cuda.memory_reserved() if device == "cuda" else 0

    def repeat(count: int) -> None:
        # In short turns, so that it neither disturbs nor starves a run on the same card.
        for done in range(0, count, 100):
            with timer.alone():
                timer.mean_ms(call, timer.synchronizer(device), min(100, count - done))

    call()
    repeat(100)
    before = held()
    repeat(calls)
    return {
        name: (after - start) / 2**20
        for name, after, start in zip(("host", "gpu"), held(), before, strict=True)
    }


def mixed(bundle: str, requests: int, passes: int) -> dict[str, Any]:
    words = [sys.executable, __file__, bundle, "--requests", str(requests), "--passes", str(passes), "--way"]
    ways = {way: json.loads(subprocess.check_output([*words, way])) for way in traffic.WAYS}
    return ways | {"over_the_best": traffic.compared(ways)}


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("bundle")
    parser.add_argument("--requests", type=int, default=1000, help="for a bundle made with --shapes")
    parser.add_argument("--passes", type=int, default=3)
    parser.add_argument("--way", choices=traffic.WAYS, help="only serve the requests, and only in this way")
    parser.add_argument("--calls", type=int, default=10_000)
    parser.add_argument("--no-loading", action="store_true", help="leave out the process starts")
    parser.add_argument("--warm-starts", type=int, default=5, choices=range(1, 21), metavar="N")
    parser.add_argument("--first-call", choices=("compile", "load", "saved"), help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.first_call:
        print(json.dumps(first_call_s(arguments.bundle, arguments.first_call)))
        return
    subjects = subjects_in(arguments.bundle)
    if arguments.way:
        counts = arguments.requests, arguments.passes
        print(json.dumps(traffic.served(arguments.way, arguments.bundle, subjects, *counts)))
        return
    report: dict[str, Any] = {} if arguments.no_loading else loading(arguments.bundle, arguments.warm_starts)
    with running(subjects[0]):
        built = build(subjects[0])
        fast = kernelopt.load(built.model, arguments.bundle)
        call = partial(fast, *built.args, **built.kwargs)
        report["growth_mb"] = growth_mb(call, arguments.calls, subjects[0].device)
    if len(subjects) > 1:
        report["mixed"] = mixed(arguments.bundle, arguments.requests, arguments.passes)
    print(json.dumps(report, indent=1))


if __name__ == "__main__":
    main()
