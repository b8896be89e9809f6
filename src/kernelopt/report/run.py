"""The report of one run."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path, PurePath
from typing import NamedTuple

from kernelopt.records.blocks import Block, modules_text
from kernelopt.records.result import RunResult, TreeNode
from kernelopt.records.search import Attempt
from kernelopt.report.blocks import SHOWN_BLOCKS, block_rows
from kernelopt.report.diffs import diff
from kernelopt.report.page import times, write_page
from kernelopt.report.roofline import roofline


class Headline(NamedTuple):
    tone: str
    text: str


class Bar(NamedTuple):
    name: str
    time_us: float
    launches: int
    kind: str
    floor_us: float | None = None
    # The modules and shapes that it computes.
    place: str = ""

    @property
    def halves(self) -> tuple[str, str]:
        """The name's end, which tells Inductor's kernels apart, stays in sight when its start is cut."""
        at = -12 if len(self.name) > 24 and self.name.startswith(("triton_", "cpp_")) else len(self.name)
        return self.name[:at], self.name[at:]


class Rejection(NamedTuple):
    attempt: Attempt
    by: str
    reason: str


def baseline_name(mode: str) -> str:
    return "eager" if mode == "eager" else f"torch.compile ({mode})"


def baselines(result: RunResult) -> dict[str, float]:
    return {baseline_name(mode): time for mode, time in result.compared.items()}


def headline(result: RunResult) -> Headline:
    """Leads with the gain over the fastest baseline, and recommends that baseline where there is none."""
    if result.status == "failed":
        return Headline("bad", "The run failed, and nothing was released")
    if verdict := result.generation_verdict:
        return Headline("good" if result.status == "optimized" else "plain", f"Per token, {verdict}")
    if result.subject.is_step:
        return Headline("plain", "Nothing faster passed the gates. Use transformers' own generate()")
    measured, optimized = baselines(result), result.latency_ms.optimized
    fastest = min(measured, key=measured.__getitem__, default=None)
    advice = baseline_name(result.recommended) if result.recommended else fastest
    if result.status == "unchanged":
        return Headline("plain", f"Nothing faster passed the gates. Use {advice or 'torch.compile'}")
    if not (fastest and optimized):
        return Headline(
            "good", f"{times(result.speedup)} faster than {baseline_name(result.measured_against)}"
        )
    if result.recommended or measured[fastest] <= optimized:
        return Headline("plain", f"No gain over the fastest baseline. Use {advice}")
    return Headline(
        "good", f"{times(measured[fastest] / optimized)} faster than {fastest}, the fastest baseline"
    )


def _top(bars: list[Bar]) -> list[Bar]:
    bars = sorted(bars, key=lambda bar: -bar.time_us)
    rest = bars[SHOWN_BLOCKS:]
    if len(rest) < 2:
        return bars
    total = Bar(f"{len(rest)} others", sum(b.time_us for b in rest), sum(b.launches for b in rest), "rest")
    return [*bars[:SHOWN_BLOCKS], total]


def _place(blocks: Sequence[Block]) -> str:
    shapes = {block.shapes for block in blocks}
    modules = modules_text([path for block in blocks for path in block.modules])
    return f"{modules} {shapes.pop() if len(shapes) == 1 else ''}".strip()


def bars_before(result: RunResult) -> list[Bar]:
    """Vendor calls are timed as the device kernels that they launch, so only generated blocks have floors."""
    timed = {
        block.symbol: Bar(
            block.symbol, block.time_us, block.launches, block.kind, block.floor_us, _place([block])
        )
        for block in result.blocks
        if block.time_us
    }
    kernels = [
        timed.get(kernel.name) or Bar(kernel.name, kernel.duration_us, kernel.launches, "EXTERN_LIBRARY")
        for kernel in result.kernels_before
    ]
    return _top(kernels or list(timed.values()))


def bars_after(result: RunResult) -> list[Bar]:
    """A kernel that the baseline launched too keeps its colour."""
    kinds = {kernel.name: "EXTERN_LIBRARY" for kernel in result.kernels_before}
    kinds |= {block.symbol: block.kind for block in result.blocks}
    owners = {kernel.name: _launchers(kernel.name, result) for kernel in result.kernels_after}
    kernels_of = Counter(block.id for blocks in owners.values() for block in blocks)
    bars = []
    for kernel in result.kernels_after:
        blocks, kind = owners[kernel.name], kinds.get(kernel.name, "after")
        # The floor of a block with several kernels belongs to none of them alone.
        alone = all(kernels_of[block.id] == 1 for block in blocks)
        floor_us = sum(block.floor_us or 0 for block in blocks) if alone else 0
        bars.append(
            Bar(kernel.name, kernel.duration_us, kernel.launches, kind, floor_us or None, _place(blocks))
        )
    return _top(bars)


def _launchers(kernel: str, result: RunResult) -> list[Block]:
    """The result's blocks that launch a device kernel. A kernel patch adds `__` and a word to the symbol."""
    patches = [patch.id for patch in result.patches if f"def {kernel}(" in patch.source]
    return [
        block
        for block in result.blocks_after
        if f"{kernel}__".startswith(f"{block.symbol}__") or any(map(block.calls, patches))
    ]


def plotted_blocks(result: RunResult) -> list[Block]:
    """Vendor calls are timed only together, so they are one block here."""
    generated = [block for block in result.blocks if block.kind != "EXTERN_LIBRARY"]
    vendors = [block for block in result.blocks if block.kind == "EXTERN_LIBRARY"]
    if not vendors or all(block.time_us for block in vendors):
        return result.blocks
    names = tuple(block.symbol for block in generated)
    # On the CPU the profiler lists Python's own work too.
    wanted = "" if result.subject.device == "cuda" else ("aten::", "mkldnn::", "mkl::")
    kernels = [
        each for each in result.kernels_before if each.name.startswith(wanted) and each.name not in names
    ]
    together = Block(
        id="vendors",
        kind="EXTERN_LIBRARY",
        symbol="all vendor calls",
        code="",
        flops=sum(block.flops or 0 for block in vendors),
        bytes_moved=sum(block.bytes_moved or 0 for block in vendors),
        time_us=sum(kernel.duration_us for kernel in kernels),
    )
    return [together, *generated]


def tree_rows(nodes: Sequence[TreeNode]) -> list[tuple[str, TreeNode]]:
    """Each candidate under its parent, with the lines that lead to it."""
    by_id = {node.id: node for node in nodes}
    pending = [("", "", node) for node in reversed(by_id.values()) if node.parent not in by_id]
    rows = []
    while pending:
        lines, below, node = pending.pop()
        rows.append((lines, node))
        children = [child for child in by_id.values() if child.parent == node.id]
        for at, child in enumerate(reversed(children)):
            pending.append((below + ("├─ " if at else "└─ "), below + ("│  " if at else "   "), child))
    return rows


def rejection(attempt: Attempt) -> Rejection | None:
    failed = next((gate for gate in attempt.gates if gate.status == "failed"), None)
    if failed and attempt.candidate is None:
        return Rejection(attempt, f"gate {failed.index}", attempt.error or failed.reason)
    if attempt.error:
        timed = any(variant.time_us for variant in attempt.variants)
        return Rejection(attempt, "timing" if timed else "error", attempt.error)
    if attempt.review and not attempt.review.keep:
        return Rejection(attempt, "reviewer", attempt.review.reason)
    if attempt.speedup is not None and attempt.speedup < 1:
        return Rejection(
            attempt, "timing", f"The model ran at {times(attempt.speedup)} of its parent's speed."
        )
    return None


def model_name(result: RunResult) -> str:
    model = result.subject.model
    if model.startswith("stash:"):
        return "A model passed to kernelopt.optimize"
    return PurePath(model).name if model.startswith(("/", "kernel:/")) else model


def _from_here(path: str) -> str:
    return str(Path(path).relative_to(Path.cwd())) if Path(path).is_relative_to(Path.cwd()) else path


def write_run_report(result: RunResult, folder: str | Path) -> Path:
    before, after = bars_before(result), bars_after(result)
    others = {baseline_name(mode): time for mode, time in result.baselines_ms.items()}
    return write_page(
        "run.html.jinja",
        folder,
        result=result,
        name=model_name(result),
        bundle=result.bundle and _from_here(result.bundle),
        headline=headline(result),
        standard="transformers' fastest generate()"
        if result.per_token
        else "default torch.compile"
        if result.measured_against == "default"
        else baseline_name(result.measured_against),
        baselines=[(baseline_name(mode), mode, time) for mode, time in result.compared.items()],
        all_baselines=sorted(others.items(), key=lambda item: item[1]),
        before=before,
        after=after,
        rows_before=block_rows(result.blocks, []),
        rows_after=block_rows(result.blocks_after, result.patches),
        longest_us=max((bar.time_us for bar in before + after), default=None),
        plot=roofline(plotted_blocks(result), result.machine),
        tree=tree_rows(result.tree),
        patches=[(patch, diff(patch.original, patch.source)) for patch in result.patches],
        alone={each.patch: each for attempt in result.attempts for each in attempt.variants if each.time_us},
        rejections=[found for attempt in result.attempts if (found := rejection(attempt))],
    )
