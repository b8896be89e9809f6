"""Optimizes a folder of models as one batch job."""

import argparse
import shlex
import signal
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, redirect_stdout
from typing import TYPE_CHECKING, Any

from kernelopt.cli.options import add_run_options, given_flags, require_author, settings_from
from kernelopt.cli.output import emit
from kernelopt.disk import needing_room
from kernelopt.errors import DiskFullError, InputError
from kernelopt.records.text import one_line

if TYPE_CHECKING:
    from kernelopt.batch.folder import BatchFolder, Plan
    from kernelopt.records.batch import BatchSummary, ProblemResult, Scores


def add_arguments(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("batch")
    source = group.add_mutually_exclusive_group(required=True)
    source.add_argument(
        "--kernelbench", "--models", metavar="DIR", help="KernelBench, or any folder of model files"
    )
    source.add_argument(
        "--resume", metavar="DIR|ZIP", help="go on with a batch, from its folder or its resume.zip"
    )
    add = group.add_argument
    add("--level", metavar="1,2", help="default: all")
    add("--problems", metavar="5,10-20", help="numbers, ranges, steps (5-100:5) or file names (default: all)")
    add("--jobs", type=int, metavar="N", help="problems at once (default: 5 per 8 cores; on Ray, 1 per GPU)")
    add("--ray", metavar="ADDRESS", help="run on this Ray cluster; `auto` finds a local one")
    add("--best-modes", action="store_true", help="add the max-autotune baselines to problems that lack them")
    add("--retry-failed", action="store_true", help="run failed problems again")
    add_run_options(parser, model=False)


def _device(wanted: str, cluster: dict[str, float] | None) -> str:
    if wanted == "cpu":
        return wanted
    if cluster is None:
        import torch

        from kernelopt.tools.device.card import refuse_rocm

    found = torch.cuda.is_available() if cluster is None else cluster.get("GPU", 0) >= 1
    if cluster is None and (found or wanted == "cuda"):
        refuse_rocm()
    if wanted == "cuda" and not found:
        place = "torch sees none" if cluster is None else "the Ray cluster has none"
        raise InputError(f"This batch needs a CUDA GPU, and {place}. `kernelopt doctor` says why.")
    return "cuda" if found else "cpu"


def _open(arguments: argparse.Namespace) -> tuple["BatchFolder", "Plan", dict[str, float] | None]:
    from kernelopt.batch import cluster, intake
    from kernelopt.batch.folder import BatchFolder
    from kernelopt.batch.problems import find_problems
    from kernelopt.configs.files import load_env

    if arguments.jobs is not None and arguments.jobs < 1:
        raise InputError("--jobs must be at least 1.")
    if arguments.resume:
        if arguments.level or arguments.problems or arguments.config:
            raise InputError(
                "A resumed batch keeps its problems and config. To add problems, use --kernelbench."
            )
        load_env()
        folder, plan = intake.resumed(arguments.resume, given_flags(arguments))
        settings = plan.settings
    else:
        settings = intake.with_absolute_paths(settings_from(arguments))
        require_author(settings)
        problems = find_problems(arguments.kernelbench, arguments.level, arguments.problems)
    if arguments.ray and settings.memory.path:
        raise InputError("Nodes share no SQLite file, so --memory can't go with --ray. Leave it out.")
    resources = cluster.connect(arguments.ray) if arguments.ray else None
    # A hand-off's replies may be taken in on a machine without the card.
    if not (arguments.resume and settings.llm.model == "handoff"):
        settings = settings.model_copy(update={"device": _device(settings.device, resources)})
    if not arguments.resume:
        folder = BatchFolder(settings.out or "runs/batch")
        plan = intake.planned(folder, settings, problems)
    return folder, plan, resources


def _line(result: "ProblemResult") -> str:
    ratios = f"{result.speedup:6.2f}× default {result.over.compile_best:6.2f}× best mode "
    if bursts := result.over_back_to_back:
        ratios += f"{bursts.compile_best:6.2f}× back to back "
    if memory := result.memory_ratio:
        ratios += f"{memory:5.2f}× its memory "
    ratios += f"{result.seconds:5.0f} s"
    detail = f"{result.error:.300}" if result.error else ", ".join(result.families)
    name = f"{result.label} {result.name if result.name != result.id else ''}"
    return f"{one_line(name):<36.36} {result.status:<9} {'' if result.error else ratios}  {one_line(detail)}"


@contextmanager
def _progress(
    done: int, total: int
) -> Iterator[tuple[Callable[[Any], None], Callable[["ProblemResult"], None]]]:
    from rich.console import Console
    from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeElapsedColumn

    console, running = Console(stderr=True), {}
    columns = (
        BarColumn(),
        MofNCompleteColumn(),
        TimeElapsedColumn(),
        TextColumn("{task.description}", markup=False),
    )
    with Progress(*columns, console=console, transient=True, disable=not console.is_terminal) as bar:
        task = bar.add_task("", total=total, completed=done)

        def started(problem: Any) -> None:
            running[problem.label] = one_line(problem.label)
            bar.update(task, description=" ".join(running.values()))

        def ended(result: "ProblemResult") -> None:
            running.pop(result.label, None)
            bar.update(task, advance=1, description=" ".join(running.values()))
            console.out(f"[{bar.tasks[0].completed:.0f}/{total}] {_line(result)}", highlight=False)

        yield started, ended


def _row(title: str, scores: "Scores") -> str:
    mean = scores.geomean
    shares = "".join(f"{share:9.0%}" for share in scores.fast_p.values())
    counts = f"{scores.count:9}{scores.optimized:10}{scores.failed:7}"
    return f"{title:<9}{counts}{mean.eager:8.2f}{mean.compile:9.2f}{mean.compile_best:11.2f}{shares}"


def describe(summary: "BatchSummary") -> str:
    overall, usage = summary.overall, summary.usage
    heads = "".join(f"{'fast_' + p:>9}" for p in overall.fast_p)
    lines = [
        "Geometric mean speedup over eager, default torch.compile and its best mode",
        f"{'':<9} problems optimized failed   eager  default  best mode{heads}",
        *(_row(f"level {level}", scores) for level, scores in summary.levels.items() if scores.count),
        _row("all", overall),
    ]
    if bursts := overall.geomean_back_to_back:
        lines.append(
            f"{'back to back':<35}{bursts.eager:8.2f}{bursts.compile:9.2f}{bursts.compile_best:11.2f}"
        )
    if overall.memory_ratio:
        lines.append(f"Peak memory: {overall.memory_ratio:.2f}× the best mode's")
    if overall.gain_by_kind:
        lines.append(
            "Gain by patch kind: " + ", ".join(f"{k} {v:.2f}×" for k, v in overall.gain_by_kind.items())
        )
    if summary.proves_nothing:
        rest = overall.geomean_meaningful
        without = (
            f" Without them: {rest.compile:.2f}× default, {rest.compile_best:.2f}× best mode." if rest else ""
        )
        lines.append(f"These prove nothing: {', '.join(summary.proves_nothing)}.{without}")
    if usage.calls:
        cost = "" if usage.cost_usd is None else f", ${usage.cost_usd:.2f}"
        lines.append(f"LLM: {usage.calls} calls, {usage.input_tokens + usage.output_tokens:,} tokens{cost}")
    return "\n".join([*lines, *map(one_line, summary.notes)])


@contextmanager
def _resumable(folder: "BatchFolder", again: str) -> Iterator[None]:
    try:
        with needing_room(folder.path):
            yield
    except DiskFullError as error:
        raise DiskFullError(f"{error}\n{again}") from error
    except KeyboardInterrupt as interruption:
        interruption.add_note(again)
        raise


def _run(arguments: argparse.Namespace) -> tuple["BatchSummary", str]:
    from kernelopt.batch import intake, job
    from kernelopt.batch.cluster import RayRunners
    from kernelopt.batch.runners import LocalRunners, Runners
    from kernelopt.graph.store.lock import held
    from kernelopt.report import write_batch_report

    folder, plan, cluster = _open(arguments)
    intake.check_shared_input(plan)
    settings, again = plan.settings, f"Go on with: kernelopt bench --resume {shlex.quote(str(folder.path))}"
    if not folder.exists:
        folder.save_plan(plan)
    with _resumable(folder, again), held(folder.path):
        batch = job.Batch(folder, plan, best_modes=arguments.best_modes)
        if arguments.retry_failed:
            batch.forget_failures()
        total, count = len(plan.problems), len(batch.open_problems())
        runners: Runners
        if cluster is None:
            jobs = max(1, min(count, arguments.jobs or job.local_jobs(settings.device)))
            runners = LocalRunners(folder.path, jobs, settings.device)
            settings = job.sharing_cores(settings, runners.size)
        else:
            runners = RayRunners(folder.path, cluster, settings.device, arguments.jobs)
        # A scheduler's time limit then leaves a current archive, as Ctrl-C does.
        before = signal.signal(signal.SIGTERM, signal.default_int_handler)
        try:
            with _progress(total - count, total) as (started, ended):
                summary = batch.run(runners, settings, started, ended)
        finally:
            signal.signal(signal.SIGTERM, before)
        report = write_batch_report(summary, folder.path)
    return summary, again if summary.pending else f"Report: {report}"


def main(arguments: argparse.Namespace) -> int:
    from kernelopt.batch.cluster import leave

    # Ray prints its own news, such as a dead worker, on stdout.
    with redirect_stdout(sys.stderr):
        try:
            summary, last_line = _run(arguments)
        finally:
            leave()
    emit(arguments, summary, f"{describe(summary)}\n{last_line}")
    # Waiting for replies is how a hand-off goes. Any other open problem is an outage.
    return int(summary.pending > 0 and summary.settings["llm"]["model"] != "handoff")
