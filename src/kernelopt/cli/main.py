"""`kernelopt COMMAND`. Only the chosen command's module is imported, so help is quick."""

import argparse
import errno
import importlib
import io
import os
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from kernelopt.disk import needing_room
from kernelopt.errors import InputError, KernelOptError
from kernelopt.records.text import printable

COMMANDS = {
    "run": "optimize a model",
    "targets": "list what is left to gain in a run, or all that a coder needs for one target",
    "try": "check and time patch files on a run, and keep those that gain",
    "release": "run the four gates on a run's best candidate, and replace its bundle",
    "mcp": "serve run, targets, try and release to a coding agent",
    "inspect": "list the blocks that Inductor generates",
    "profile": "metrics, tier and floor per kernel",
    "verify": "run the four gates on a ModelNew",
    "reverify": "verify a bundle again on this card and torch version",
    "warmup": "compile a bundle here and save that in it, so that a new container starts quickly",
    "bench": "optimize a folder of models as one batch job",
    "compare": "set two batches side by side",
    "export": "write a run's result as a standalone ModelNew",
    "report": "write the HTML report of a run or a batch",
    "memory": "list, export or clear what earlier runs learned",
    "library": "list, export or import the rules that runs have won",
    "doctor": "check what this machine lacks",
}
INTERRUPTED = 130
_BAD_PATH = (errno.EACCES, errno.EROFS, errno.ENAMETOOLONG, errno.ENOTDIR, errno.EISDIR, errno.ELOOP)


def parse(words: Sequence[str]) -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="kernelopt", description="Makes a PyTorch model faster than torch.compile, and equally accurate."
    )
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    for name, summary in COMMANDS.items():
        command = commands.add_parser(name, help=summary, description=summary)
        if words and words[0] == name:
            module = importlib.import_module(f"kernelopt.cli.{name}")
            module.add_arguments(command)
            command.add_argument("--json", action="store_true", help="print JSON alone on stdout")
            command.set_defaults(handler=module.main)
    arguments, unknown = parser.parse_known_args(words)
    if unknown:
        unnamed = arguments.command == "run" and not (arguments.model or unknown[0].startswith("-"))
        hint = f". To name a model, write --model {unknown[0]}" * unnamed
        parser.error(f"unrecognized arguments: {' '.join(unknown)}{hint}")
    return arguments


@contextmanager
def usable_paths() -> Iterator[None]:
    """Any command can meet a full disk, or a path that it may not use."""
    try:
        with needing_room(f"a file in {os.environ.get('TMPDIR', '/tmp')} or the output"):
            yield
    except OSError as error:
        if error.errno in _BAD_PATH and error.filename:
            raise InputError(f"Can't use {error.filename}: {error.strerror}. Check the path.") from error
        raise
    except RuntimeError as error:
        # pathlib has no error class for this.
        if str(error) == "Could not determine home directory.":
            raise InputError("A path starts with ~NAME, and no such user exists. Write ~/NAME.") from error
        raise


def main(words: Sequence[str] | None = None) -> int:
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="replace")
    try:
        arguments = parse(sys.argv[1:] if words is None else words)
        with usable_paths():
            return int(arguments.handler(arguments))
    except KernelOptError as error:
        print(f"error: {printable(str(error))}", file=sys.stderr)
        return error.exit_code
    except KeyboardInterrupt as interruption:
        print("Interrupted.", *getattr(interruption, "__notes__", ()), file=sys.stderr)
        return INTERRUPTED
