"""The playbook's rules. Every module of `rules/` is one."""

import difflib
import importlib
import pkgutil
from collections.abc import Sequence
from types import ModuleType

from kernelopt.agents.playbook.dispatch import APPROACHES
from kernelopt.errors import InputError

_PACKAGE = "kernelopt.agents.playbook.rules"


def rules(families: Sequence[str] | None = None) -> list[ModuleType]:
    """The rules of these families, or all. A graph rule has `propose`, a kernel rule `rewrite`."""
    found = pkgutil.iter_modules(importlib.import_module(_PACKAGE).__path__)
    modules = [importlib.import_module(f"{_PACKAGE}.{name}") for _, name, _ in found]
    known = [*(module.FAMILY for module in modules), *APPROACHES]
    for family in families or ():
        if family not in known:
            near = difflib.get_close_matches(family, known, n=1)
            hint = f"Did you mean {near[0]!r}?" if near else f"There are: {', '.join(known)}."
            raise InputError(f"The playbook has no rule {family!r}. {hint}")
    return [module for module in modules if families is None or module.FAMILY in families]
