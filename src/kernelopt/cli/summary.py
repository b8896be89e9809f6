"""The few lines that end a run."""

from collections import Counter
from pathlib import Path

from kernelopt.records.gates import GateResult
from kernelopt.records.generation import Generation, Pace
from kernelopt.records.result import OPTIMIZED, WRONG, RunResult, ShapeResult, mode_name
from kernelopt.records.sizes import place_text
from kernelopt.records.subject import Subject


def summary(result: RunResult) -> str:
    sections = [
        [result.verdict, *result.warnings],
        *map(_generation, result.generation),
        [] if result.per_token else _timings(result),
        _shapes(result),
        gate_lines(result.gates, plain=result.settings.get("preset") == "paper"),
        _changes(result),
        _notes(result),
        _loading(result),
    ]
    return "\n\n".join("\n".join(lines) for lines in sections if lines)


def gate_lines(gates: list[GateResult], plain: bool = False) -> list[str]:
    """With `plain`, the verdict of the paper's rule stands beside each."""
    beside = {gate.index: f" (the plain rule: {gate.plain})" for gate in gates if plain and gate.plain}
    return [
        f"  gate {gate.index} {gate.name} {gate.status}{beside.get(gate.index, '')}: {gate.reason}"
        for gate in gates
    ]


def _standard(mode: str) -> str:
    return "torch.compile" if mode == "default" else mode_name(mode)


def _generation(measured: Generation) -> list[str]:
    def row(name: str, pace: Pace) -> str:
        share = f"{pace.floor_share:.0%}" if pace.floor_share else ""
        memory = f"{pace.peak_bytes / 2**30:.2f} GiB" if pace.peak_bytes else ""
        times = f"{pace.first_token_ms:>10.2f} ms{pace.token_ms:>10.3f} ms{pace.tokens_per_s:>10.0f}"
        return f"  {name:<42}{times}{share:>10}{memory:>13}".rstrip()

    place = f"{measured.label}, prompt of {measured.prompt_tokens}"
    memory = f"{'peak memory':>13}" if measured.optimized.peak_bytes else ""
    lines = [f"  {place:<42}{'first token':>13}{'per token':>13}{'tokens/s':>10}{'of floor':>10}{memory}"]
    lines += [row(f"transformers' {name}", pace) for name, pace in measured.baselines.items()]
    if measured.best_step_ms:
        lines.append(f"  {f'best compiled step, {measured.best_mode}':<55}{measured.best_step_ms:>10.3f} ms")
    lines.append(row("KernelOPT" if measured.served else "KernelOPT (not released)", measured.optimized))
    return lines + [f"  {name}: skipped, since {why}" for name, why in measured.skipped.items()]


def _timings(result: RunResult) -> list[str]:
    times = result.latency_ms
    standard, best = result.measured_against, result.best_mode or ""
    rows = [("eager", "eager", times.eager), (_standard(standard), standard, times.compile)]
    if best != standard:
        rows.append((f"its best mode, {best}", best, times.compile_best))
    listed = [mode for _, mode, _ in rows]
    rows += [
        (f"best back to back, {mode}", mode, ms) for mode, ms in result.compared.items() if mode not in listed
    ]
    released = (
        times.optimized
        if (result.patches if result.subject.is_step else result.status == "optimized")
        else None
    )
    # On a CPU a call has ended when it returns, so calls back to back would only repeat the first column.
    bursts, peaks = result.back_to_back_ms if result.subject.device != "cpu" else {}, result.peak_bytes

    def cells(ms: float | None, own_ms: float | None) -> str:
        gain = f"{ms / own_ms:>8.2f}x" if ms and own_ms else ""
        return f"{f'{ms:.3f} ms' if ms else '':>13}{gain:<9}"

    def row(name: str, label: str, ms: float) -> str:
        is_own = label == OPTIMIZED
        single = cells(ms, None if is_own else released)
        burst = cells(bursts.get(label), None if is_own else bursts[OPTIMIZED]) if bursts else ""
        memory = f"{peaks[label] / 2**20:,.0f} MiB" if label in peaks else ""
        return f"  {name:<44}{single}{burst}{memory:>13}".rstrip()

    lines = [row(name, mode, ms) for name, mode, ms in rows if ms]
    if bursts or peaks:
        heads = f"{'back to back':>13}{'':9}" * bool(bursts) + f"{'peak memory':>13}" * bool(peaks)
        lines.insert(0, f"{'one call':>59}{'':9}{heads}".rstrip())
    if released:
        lines.append(row("KernelOPT", OPTIMIZED, released))
        kinds = ", ".join(f"{kind} {gain:.2f}x" for kind, gain in result.gain_by_kind.items())
        split = f" By patch kind: {kinds}." if kinds else ""
        lines.append(
            f"  At least {result.speedup_low:.2f}x over {_standard(result.measured_against)} (95%).{split}"
        )
    if result.subject.is_step and all(shape.sizes for shape in result.shapes):
        lines.insert(0, "  One step alone:")
    elif result.shapes and result.subject.call is None:
        lines.insert(0, f"  At {place_text(result.subject)}:")
    if result.speedup_over_playbook:
        lines.append(f"  {result.speedup_over_playbook:.2f}x over the playbook alone.")
    return lines


def _further(shape: ShapeResult, device: str) -> str:
    bursts, peak = shape.back_to_back_ms if device != "cpu" else {}, shape.peak_bytes.get(OPTIMIZED)
    gain = f", {bursts[shape.measured_against] / bursts[OPTIMIZED]:.2f}x back to back" if bursts else ""
    return gain + (f", {peak / 2**20:,.0f} MiB" if peak else "")


def _shapes(result: RunResult) -> list[str]:
    return [
        f"  {shape.label}: {shape.status}, {shape.speedup:.2f}x"
        + (f" over {mode_name(shape.measured_against)}" if shape.measured_against != "default" else "")
        + _further(shape, result.subject.device)
        + (f", failed gate {shape.failure.index}" if shape.failure else "")
        + (f" ({shape.speedup_cautious:.2f}x by the search's timings)" if shape.speedup_cautious else "")
        for shape in result.shapes
    ]


def _changes(result: RunResult) -> list[str]:
    groups = Counter((patch.kind, patch.family, patch.author, patch.library_rule) for patch in result.patches)
    vendor = Counter(call for patch in result.patches for call in dict.fromkeys(patch.replaces_vendor))
    lines = [
        f"  {count} {kind} patch{'es' * (count > 1)}: {family} ({author})"
        + (f", from the library's rule {rule}" if rule else "")
        for (kind, family, author, rule), count in groups.items()
    ]
    return lines + [
        f"  {count} of them replace{'s' * (count == 1)} the vendor's {call}" for call, count in vendor.items()
    ]


def _notes(result: RunResult) -> list[str]:
    usage = result.usage
    notes = [*result.notes, *(f"This model proves little: {reason}" for reason in result.proves_nothing)]
    if usage.calls:
        cost = f", ${usage.cost_usd:.2f}" if usage.cost_usd is not None else ""
        about = "about " * usage.estimated
        notes.append(
            f"{usage.calls} LLM calls, {about}{usage.input_tokens + usage.output_tokens:,} tokens{cost}."
        )
    return [f"  {note}" for note in notes]


def _loading(result: RunResult) -> list[str]:
    if not result.bundle:
        return []
    bundle = Path(result.bundle)
    bundle = bundle.relative_to(Path.cwd()) if bundle.is_relative_to(Path.cwd()) else bundle
    lines = [f"Report: {bundle.parent / 'report.html'}"]
    if result.status == "optimized" or result.serves_generation or WRONG in result.failed_modes.values():
        lines.append(f'Load:   fast = kernelopt.load(model, "{bundle}")')
        lines.append(f"Call:   {_conditions(result.subject)}")
    if result.missing_modes:
        lines.append(f"To time the missing baselines: kernelopt run --resume {bundle.parent}")
    return lines


def _conditions(subject: Subject) -> str:
    """What a service must set up for its calls to be the ones that were verified."""
    autocast = subject.autocast or ("bfloat16" if subject.precision == "bf16" else None)
    tf32 = subject.precision != "same" if subject.matmul_tf32 is None else subject.matmul_tf32
    conditions = [
        f"on {subject.device}",
        subject.dtype and f"in {subject.dtype}",
        "in the mode that it is built in" if subject.as_built else "in eval mode",
        "under torch.no_grad()",
        autocast and f'under torch.autocast("{subject.device}", torch.{autocast})',
        tf32 and subject.device == "cuda" and "with torch.backends.cuda.matmul.allow_tf32 = True",
    ]
    return ", ".join(condition for condition in conditions if isinstance(condition, str))
