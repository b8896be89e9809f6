"""Measures the published tables on this GPU, and writes them into docs/benchmarks.md.

    git clone https://github.com/facebookresearch/kernel_bench_verified ../verified
    python -m benchmarks.tables --verified ../verified        # every table
    python -m benchmarks.tables generation serving            # only these

Each table is measured in parts. A part that has ended is kept in benchmarks/results/tables.json, so the same
command goes on after an interruption, also on another machine with the same kind of card. A part that was
cut short goes on from its runs in --out. Figures of two commits, kinds of card or sets of versions are never
mixed.
"""

import argparse
import signal
import sys
from pathlib import Path

from benchmarks.tables import page, store
from benchmarks.tables.catalog import TABLES
from benchmarks.tables.parts import Setup, require_verified
from kernelopt.errors import InputError, KernelOptError


def measure(given: argparse.Namespace) -> None:
    names = list(dict.fromkeys(given.tables or TABLES))
    stamp = store.stamp_here(given.commit, max_autotune=not given.no_max_autotune)
    figures = store.continued(stamp, given.start_over)
    for name in names if given.again else ():
        figures.parts.pop(name, None)
    left = [(name, part) for name in names for part in TABLES[name].parts if not figures.has(name, part)]
    if any(TABLES[name].needs_verified for name, _ in left):
        require_verified(given.verified)
    for done, (name, part) in enumerate(left):
        print(f"[{done + 1}/{len(left)}] {name}: {part}", file=sys.stderr, flush=True)
        # Runs of another commit or card lie in another folder, so none of them is ever resumed.
        folder = given.out.resolve() / stamp.key / name / part
        found = TABLES[name].parts[part](Setup(folder, stamp.max_autotune, given.verified))
        if store.source_digest() != stamp.source:
            raise InputError(f"The source changed while {name} was measured. Undo that, and delete {folder}.")
        figures.parts.setdefault(name, {})[part] = found
        store.save(figures)
        page.write(figures)


def main(arguments: list[str] | None = None) -> int:
    parser = argparse.ArgumentParser(
        "python -m benchmarks.tables", description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    add = parser.add_argument
    add("tables", nargs="*", metavar="TABLE", help=f"{', '.join(TABLES)} (default: all)")
    add("--verified", type=Path, metavar="DIR", help="a checkout of facebookresearch/kernel_bench_verified")
    add("--out", type=Path, default=Path("runs/tables"), metavar="DIR", help="for the runs (%(default)s)")
    add("--commit", help="names the commit, in a copy of the source without .git")
    add(
        "--no-max-autotune",
        action="store_true",
        help="leave out the slowest baselines, and say so in the tables",
    )
    add("--again", action="store_true", help="read these tables from their runs again, and retry what failed")
    add("--start-over", action="store_true", help="drop the figures of another commit or card")
    add("--write-only", action="store_true", help="write the stored figures into the page; needs no GPU")
    given = parser.parse_args(arguments)
    if unknown := set(given.tables) - TABLES.keys():
        parser.error(f"there is no table {min(unknown)}. Choose from {', '.join(TABLES)}.")
    try:
        if not given.write_only:
            measure(given)
        if not (figures := store.read()):
            raise InputError(f"{store.FILE} does not exist. Measure a table first.")
        page.write(figures)
    except KernelOptError as error:
        print(error, file=sys.stderr)
        return 2 if isinstance(error, InputError) else 1
    except KeyboardInterrupt:
        print("Stopped. The same command goes on from here.", file=sys.stderr)
        return 130
    print(f"Wrote {page.FILE}.")
    return 0


if __name__ == "__main__":
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    sys.exit(main())
