"""The playbook's rules. Each is a module of `rules/`, and its plans are tried in this order."""

import difflib
import importlib
from collections.abc import Sequence
from types import ModuleType

from kernelopt.agents.playbook.dispatch import APPROACHES
from kernelopt.errors import InputError

_RULES = (
    "constants",
    "folded_scales",
    "matmul",
    "attention",
    "merged_projections",
    "encoder",
    "recurrent",
    "reduced_matmul",
    "diagonal",
    "reductions",
    "scans",
    "losses",
    "norms",
    "pooling",
    "fold_batch_norm",
    "fused_convolution",
    "standalone_convolution",
    "averaged_convolution",
    "retune_standalone",
    "retune",
    "rewrite_one_pass",
    "rewrite_split",
    "rewrite_tiles",
)


def rules(families: Sequence[str] | None = None) -> list[ModuleType]:
    """The rules of these families, or all. A graph rule has `propose`, a kernel rule `rewrite`."""
    modules = [importlib.import_module(f"kernelopt.agents.playbook.rules.{name}") for name in _RULES]
    known = [*(module.FAMILY for module in modules), *APPROACHES]
    for family in families or ():
        if family not in known:
            near = difflib.get_close_matches(family, known, n=1)
            hint = f"Did you mean {near[0]!r}?" if near else f"There are: {', '.join(known)}."
            raise InputError(f"The playbook has no rule {family!r}. {hint}")
    return [module for module in modules if families is None or module.FAMILY in families]
