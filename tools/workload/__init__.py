"""The model under optimization: named once as a `Subject`, then built alike in any process."""

from kernelopt.tools.workload.builder import Built, build, build_class, call_eagerly, outline_of
from kernelopt.tools.workload.modes import running, tf32_flags
from kernelopt.tools.workload.names import (
    card_number,
    libraries,
    may_have_calls,
    prefetch,
    readable,
    short_name,
    subject_of,
    subjects_of,
)
from kernelopt.tools.workload.sources.stashed import stash

__all__ = [
    "Built",
    "build",
    "build_class",
    "call_eagerly",
    "card_number",
    "libraries",
    "may_have_calls",
    "outline_of",
    "prefetch",
    "readable",
    "running",
    "short_name",
    "stash",
    "subject_of",
    "subjects_of",
    "tf32_flags",
]
