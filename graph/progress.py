"""Live progress on stderr: a line for each step, under a spinner where there is a terminal."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.text import Text

from kernelopt.records.text import printable


@contextmanager
def progress(quiet: bool) -> Iterator[Callable[[str], None]]:
    if quiet:
        yield lambda _: None
        return
    console, began = Console(stderr=True, highlight=False, soft_wrap=True), time.monotonic()

    def say(message: str) -> None:
        minutes, seconds = divmod(int(time.monotonic() - began), 60)
        # Messages quote models, which must not steer the terminal.
        console.print(
            Text.assemble((f"{minutes:2}:{seconds:02} ", "dim"), printable(message).replace("\n", " "))
        )

    with console.status("working"):
        yield say
