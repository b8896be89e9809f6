"""`python -m graph.run` outside the checkout. With no `__init__.py`, this hides no other `graph`."""

import sys

from kernelopt.cli.main import main

if __name__ == "__main__":
    raise SystemExit(main(["run", *sys.argv[1:]]))
