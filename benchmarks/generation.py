"""Optimizes `generate()` of models built from their configs, and measures it beside its baselines.

    python benchmarks/generation.py --out runs/generation          # every case but `tiny`
    python benchmarks/generation.py tiny --out runs/generation     # also without a GPU

Each case is a run at quick effort, whose gate 4 times transformers' `generate()`, eager and compiled, and
the best compiled step. Two new processes then add the loaded bundle, greedy and sampled, and a step tuned
by gpt-fast's recipe. All of these compile side by side, and stop while any of them is timed.

`table.md` and `results.json` always hold the figures so far. The same command goes on after an
interruption, and tries again what failed.
"""

import argparse
import copy
import json
import signal
import statistics
import subprocess
import sys
import threading
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, NamedTuple

from kernelopt.configs.settings import WorkerSettings
from kernelopt.errors import KernelOptError
from kernelopt.files import write_whole
from kernelopt.records.generation import COMPILED_GENERATE, EAGER_GENERATE
from kernelopt.records.subject import Subject
from kernelopt.tools.device import card
from kernelopt.tools.worker import JobFailed, Pool
from kernelopt.tools.worker.environment import cores


class Case(NamedTuple):
    kind: str
    config: dict[str, Any]
    batch: int = 1
    prompt: int = 256
    context: int = 512


def sizes(
    width: int, inner: int, layers: int, heads: int, groups: int, words: int, **more: Any
) -> dict[str, Any]:
    return {
        "hidden_size": width,
        "intermediate_size": inner,
        "num_hidden_layers": layers,
        "num_attention_heads": heads,
        "num_key_value_heads": groups,
        "vocab_size": words,
        "max_position_embeddings": 32768,
        "tie_word_embeddings": True,
    } | more


def llama_rotary(factor: float) -> dict[str, Any]:
    bands = {"low_freq_factor": 1.0, "high_freq_factor": 4.0, "original_max_position_embeddings": 8192}
    rotary = {"rope_type": "llama3", "rope_theta": 5e5, "factor": factor, **bands}
    return {"rope_parameters": rotary, "max_position_embeddings": 131072, "rms_norm_eps": 1e-5}


LLAMA_1B = sizes(2048, 8192, 16, 32, 8, 128256, **llama_rotary(32.0))
CASES = {
    "llama-3.2-1b": Case("llama", LLAMA_1B),
    "qwen3-0.6b": Case("qwen3", sizes(1024, 3072, 28, 16, 8, 151936, head_dim=128)),
    "gemma-3-1b": Case("gemma3_text", sizes(1152, 6912, 26, 4, 1, 262144, head_dim=256, sliding_window=512)),
    "llama-3.1-8b": Case(
        "llama", sizes(4096, 14336, 32, 32, 8, 128256, tie_word_embeddings=False, **llama_rotary(8.0))
    ),
    "llama-3.2-1b-batch-8": Case("llama", LLAMA_1B, batch=8),
    "llama-3.2-1b-batch-32": Case("llama", LLAMA_1B, batch=32),
    "llama-3.2-1b-prompt-4096": Case("llama", LLAMA_1B, prompt=4096, context=4352),
    "tiny": Case("llama", sizes(64, 128, 1, 4, 2, 96), prompt=8, context=128),
}
SAMPLING = {"do_sample": True, "temperature": 0.7, "top_k": 50, "top_p": 0.9}
_TUNED = {"triton.cudagraphs": True, "coordinate_descent_tuning": True}
_STEPS_TIMED = 8
# Of a large model, a card holds one copy for each of these, beside the other cases' jobs.
_LARGE_COPY_BYTES = 32 << 30


def tuned_step(subject: Subject) -> dict[str, float]:
    """A job. It takes transformers' own static cache, so that this baseline owes nothing to KernelOPT."""
    import torch
    from transformers import StaticCache

    from kernelopt.runtime.generation.feed import Keywords
    from kernelopt.tools.baselines import warm_up
    from kernelopt.tools.device import timer
    from kernelopt.tools.workload.builder import build_root
    from kernelopt.verification.generation.paces import timed_arguments

    torch.set_grad_enabled(False)
    model: Any = build_root(subject)
    prompt, synchronize = timed_arguments(model, subject)["input_ids"], timer.synchronizer(model.device)
    # A layer with a window counts its tokens in Python, for which each step would compile anew.
    config = copy.deepcopy(model.config)
    config.layer_types, config.sliding_window = ["full_attention"] * config.num_hidden_layers, None
    cache = {Keywords(model).cache: StaticCache(config=config, max_cache_len=subject.sizes["context"])}
    model(prompt, logits_to_keep=1, **cache)
    compiled = torch.compile(model, options=dict(_TUNED), dynamic=False)
    token = prompt[:, -1:].clone()
    position = torch.full_like(token, prompt.shape[1])

    def step() -> None:
        torch.compiler.cudagraph_mark_step_begin()
        compiled(token, position_ids=position, **cache)

    def steps() -> None:
        for _ in range(_STEPS_TIMED):
            step()

    warm_up(step)
    steps()
    with timer.alone(hush=subject.device == "cuda"):
        least_ms = min(timer.mean_ms(steps, synchronize) for _ in range(timer.MIN_ROUNDS))
    return {"token_ms": least_ms / _STEPS_TIMED}


def loaded(subject: Subject, run: Path) -> dict[str, float]:
    """A job: the saved bundle, as its users call it."""
    import torch

    import kernelopt
    from kernelopt.tools.workload.builder import build_root
    from kernelopt.verification.generation.paces import Contest, first_of, timed_arguments
    from kernelopt.verification.generation.speed import token_time

    torch.set_grad_enabled(False)
    model = build_root(subject)
    arguments, contest = timed_arguments(model, subject), Contest(model)
    fast = kernelopt.load(model, run, strict=True)
    contest.enter("greedy", fast, arguments)
    contest.enter("sampled", fast, arguments | SAMPLING)
    samples = contest.timed()
    if contest.skipped:
        raise RuntimeError(str(contest.skipped))
    ms = {label: [sample.ms for sample in samples if sample.label == label] for label in contest.calls}
    figures = {label: token_time(ms, label, steps) for label, steps in contest.steps.items()}
    return figures | {"first_token_ms": statistics.median(ms[first_of("greedy")])}


def _billions(case: Case) -> float:
    """Of weights, roughly."""
    sizes = case.config
    width, inner, words = sizes["hidden_size"], sizes["intermediate_size"], sizes["vocab_size"]
    return float(width * (3 * (width + inner) * sizes["num_hidden_layers"] + words)) / 1e9


def _is_large(name: str) -> bool:
    return _billions(CASES[name]) > 4


def _large_copies() -> int:
    """No more may be asked for at once: while one waits for room, no other case gets any."""
    return max(1, (card.memory_bytes() or 0) // _LARGE_COPY_BYTES)


def read(path: Path) -> dict[str, Any]:
    return json.loads(path.read_text("utf-8")) if path.exists() else {}


def row(folder: Path) -> dict[str, Any]:
    """Until the bundle has had a process of its own, its times are gate 4's."""
    result, own, tuned = (
        read(folder / name) for name in ("run/result.json", "loaded.json", "tuned_step.json")
    )
    gate = next(iter(result.get("generation", [])), {})
    served = gate["optimized"] if gate.get("served") else {}
    eager, compiled = (
        gate.get("baselines", {}).get(name, {}) for name in (EAGER_GENERATE, COMPILED_GENERATE)
    )
    token_ms = own.get("greedy") or served.get("token_ms")
    steps = [tuned.get("token_ms"), gate.get("best_step_ms")]
    best_step_ms = min(filter(None, steps)) if all(steps) else None

    def over(one: float | None, other: float | None) -> float | None:
        return one / other if one and other else None

    return {
        "case": folder.name,
        "device": result.get("device"),
        "status": result.get("status", "unfinished"),
        "gates passed": sum(each["status"] == "passed" for each in result.get("gates", [])),
        "run, s": result.get("seconds"),
        "ms a token": token_ms,
        "tuned step, ms": steps[0],
        "step in the best mode, ms": steps[1],
        "over the best compiled step": over(best_step_ms, token_ms),
        "over compiled generate()": over(compiled.get("token_ms"), token_ms),
        "over eager generate()": over(eager.get("token_ms"), token_ms),
        "time over the floor": over(token_ms, gate.get("floor_ms")),
        "sampling adds, ms": own["sampled"] - own["greedy"] if own else None,
        "first token, ms": own.get("first_token_ms") or served.get("first_token_ms"),
        "compiled generate()'s first token, ms": compiled.get("first_token_ms"),
        "peak memory over compiled generate()'s": over(served.get("peak_bytes"), compiled.get("peak_bytes")),
    }


def table(rows: list[dict[str, Any]]) -> str:
    def cell(value: Any) -> str:
        return "not measured" if value is None else f"{value:.3g}" if isinstance(value, float) else str(value)

    columns = list(rows[0])
    lines = [columns, ["---"] * len(columns), *([cell(each.get(key)) for key in columns] for each in rows)]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


class Session:
    """Its methods run side by side. Workers have no sandbox, so that all share one cache of compiles."""

    def __init__(self, out: Path, names: list[str], layers: int | None, workers: int, jobs: int) -> None:
        self.out, self.names, self.workers = out, names, workers
        self.pool = Pool(WorkerSettings(count=jobs, sandbox="off", timeout_s=3600))
        # Jobs reserve this for each billion of weights.
        self.pool.subject_bytes = 4 << 30
        self.pool.libraries = ["transformers.modeling_utils"]
        self._runs: list[subprocess.Popen[bytes]] = []
        self._lock, self._began, self._stopped = threading.Lock(), time.monotonic(), False
        for name in names:
            config = CASES[name].config | ({"num_hidden_layers": layers} if layers else {})
            write_whole(
                out / name / "model/config.json", json.dumps(config | {"model_type": CASES[name].kind})
            )

    def subject(self, name: str) -> Subject:
        case = CASES[name]
        return Subject(
            model=f"hf:{self.out / name / 'model'}",
            device="cuda" if card.memory_bytes() else "cpu",
            dtype="bfloat16",
            uncached=False,
            entry="generate",
            sizes={"batch": case.batch, "context": case.context},
            prompt=case.prompt,
        )

    def optimize(self, name: str) -> None:
        case, run = CASES[name], self.out / name / "run"
        if read(run / "result.json").get("status", "failed") == "failed":
            shapes = f"batch={case.batch}", f"context={case.context}", f"seq={case.prompt}"
            new = ["--model", self.subject(name).model, "--generate", "--shapes", *shapes, "--out", str(run)]
            new += ["--dtype", "bfloat16", "--effort", "quick", "--no-memory", "--sandbox", "off"]
            workers = min(self.workers, _large_copies()) if _is_large(name) else self.workers
            flags = ["--resume", str(run)] if (run / "run.json").exists() else new
            command = [sys.executable, "-m", "kernelopt", "run", *flags, "--workers", str(workers)]
            with self._lock, (run.parent / "run.log").open("a") as log:
                if self._stopped:
                    return
                self._runs.append(process := subprocess.Popen(command, stdout=log, stderr=log))
            self.note(name, f"the run ended with status {process.wait()}, and wrote {log.name}")
        if any(each["served"] for each in read(run / "result.json").get("generation", [])):
            self.measure(name, loaded, run)
        if not self.has_room_beside(name):
            self.measure(name, tuned_step)

    def has_room_beside(self, name: str) -> bool:
        """Whether the tuned step fits on the card beside the case's run."""
        return not _is_large(name) or _large_copies() > self.workers

    def measure(self, name: str, job: Callable[..., dict[str, float]], *args: Any) -> None:
        path = self.out / name / f"{job.__name__}.json"
        if path.exists():
            return
        try:
            figures = self.pool.call(job, self.subject(name), *args, fresh=True, peaks=_billions(CASES[name]))
        except (JobFailed, KernelOptError) as error:
            self.note(name, f"{job.__name__} failed: {error}\n{getattr(error, 'traceback', '')}")
            return
        write_whole(path, json.dumps(figures))
        self.note(name, f"{job.__name__} gave {figures}")

    def note(self, name: str, news: str) -> None:
        print(f"{time.monotonic() - self._began:4.0f} s  {name}: {news}", file=sys.stderr, flush=True)
        self.save()

    def save(self) -> str:
        with self._lock:
            rows = [row(self.out / name) for name in self.names]
            write_whole(self.out / "results.json", json.dumps(rows, indent=1))
            write_whole(self.out / "table.md", table(rows) + "\n")
        return table(rows)

    def stop(self) -> None:
        with self._lock:
            self._stopped = True
        for process in self._runs:
            process.send_signal(signal.SIGINT)
        self.pool.close()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("cases", nargs="*", metavar="CASE", help=", ".join(CASES))
    parser.add_argument("--out", type=Path, default=Path("runs/generation"))
    parser.add_argument("--jobs", type=int, default=max(1, cores() // 2), help="runs and tuned steps at once")
    parser.add_argument("--workers", type=int, default=min(4, cores()), help="for each run")
    parser.add_argument("--layers", type=int, help="in place of each model's own number, for a rehearsal")
    given = parser.parse_args()
    if unknown := set(given.cases) - CASES.keys():
        parser.error(f"there is no case {min(unknown)}. Choose from {', '.join(CASES)}.")
    if min(given.jobs, given.workers) < 1:
        parser.error("--jobs and --workers must be at least 1.")
    names = list(dict.fromkeys(given.cases)) or [name for name in CASES if name != "tiny"]
    # A compile on the CPU stops for no timing.
    jobs, workers = (given.jobs, given.workers) if card.memory_bytes() else (1, 1)
    session = Session(given.out.resolve(), names, given.layers, workers, jobs)
    threads, tasks = ThreadPoolExecutor(jobs), []
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        for name in names:
            tasks.append(threads.submit(session.optimize, name))
            if session.has_room_beside(name):
                tasks.append(threads.submit(session.measure, name, tuned_step))
        for task in tasks:
            task.result()
    except KeyboardInterrupt:
        raise SystemExit("Interrupted. The same command goes on from here.") from None
    finally:
        threads.shutdown(wait=False, cancel_futures=True)
        session.stop()
        print(session.save(), flush=True)


if __name__ == "__main__":
    main()
