"""The published tables: each one's parts, and how it is written."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

from benchmarks.tables import markdown, parts

_SERVED = ("mobilenet_v3", "convnext", "vit", "bert", "gpt2")
_FROM_CONFIGS = {
    "prefill": ["qwen3_prefill", "gemma3_prefill"],
    "encoders": ["xlmr_pooled", "wav2vec2"],
    "diffusion": ["unet", "dit"],
}


class Table(NamedTuple):
    title: str
    parts: dict[str, Callable[[parts.Setup], Any]]
    # Gets the figures of all parts, in their order.
    text: Callable[[list[Any]], str]
    needs_verified: bool = False


def _models(title: str, dtype: str, more: dict[str, list[str]]) -> Table:
    groups = {f"batch{size}": [f"{name}_batch{size}" for name in _SERVED] for size in (1, 32)}
    measured = {
        part: partial(parts.models, names=names, dtype=dtype) for part, names in (groups | more).items()
    }
    means = {"the served models": [name for names in groups.values() for name in names]}
    if more:
        means["the models from configs"] = [name for names in more.values() for name in names]
    return Table(title, dict(measured), partial(markdown.models, means=means))


def _kernelbench(title: str, precision: str) -> Table:
    """The problems whose number is divisible by 5. Each part has some of every level."""
    measured = {
        f"from{first}": partial(parts.kernelbench, problems=f"{first}-100:25", precision=precision)
        for first in range(5, 30, 5)
    }
    return Table(title, dict(measured), markdown.kernelbench, needs_verified=True)


TABLES = {
    "generation": Table("Generation", {"all": parts.generation}, markdown.generation),
    "models-bfloat16": _models("Models in bfloat16", "bfloat16", _FROM_CONFIGS),
    "serving": Table("Requests of mixed size", {"all": parts.serving}, markdown.serving),
    "models-float32": _models("Models in float32", "float32", {}),
    "kernelbench-float32": _kernelbench("KernelBench in float32", "same"),
    "kernelbench-tf32": _kernelbench("KernelBench with TF32 on both sides", "tf32"),
}
