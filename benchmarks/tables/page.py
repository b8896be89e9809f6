"""Writes the tables into the page, each between its two markers."""

import re

from benchmarks.tables.catalog import TABLES
from benchmarks.tables.store import ROOT, Figures
from kernelopt.errors import InputError
from kernelopt.files import write_whole

FILE = ROOT / "docs/benchmarks.md"


def write(figures: Figures) -> None:
    """A table that lacks a part is emptied, so that the page never shows the figures of two stamps."""
    text = FILE.read_text("utf-8")
    for name, table in TABLES.items():
        start, end = f"<!-- table {name} -->", f"<!-- end of table {name} -->"
        is_whole = all(figures.has(name, part) for part in table.parts)
        body = f"This table is not measured yet. `python -m benchmarks.tables {name}` measures it."
        if is_whole:
            body = table.text([figures.parts[name][part] for part in table.parts])
            body += f"\n\nMeasured on {figures.stamp}, by `python -m benchmarks.tables {name}`."
        marked = f"{start}\n\n{body}\n\n{end}"
        if found := re.search(f"{start}.*?{end}", text, re.DOTALL):
            text = text[: found.start()] + marked + text[found.end() :]
        elif start in text or end in text:
            raise InputError(f"{FILE} must hold {start} and then {end}. Mend it, and pass --write-only.")
        elif is_whole:
            text += f"\n## {table.title}\n\n{marked}\n"
    write_whole(FILE, text)
