"""The places in a pool, which go to the longest job that waits, or it would end long after the rest."""

import itertools
import threading
from collections.abc import Iterator
from contextlib import contextmanager


class Slots:
    def __init__(self, count: int) -> None:
        self._free, self._arrivals = count, itertools.count()
        self._changed = threading.Condition()
        self.waiting: list[tuple[float, int]] = []

    def add(self, count: int) -> None:
        with self._changed:
            self._free += count
            self._changed.notify_all()

    @contextmanager
    def one(self, length: float) -> Iterator[None]:
        """Jobs of one length go in the order in which they came."""
        with self._changed:
            self.waiting.append(ticket := (-length, next(self._arrivals)))
            try:
                self._changed.wait_for(lambda: self._free and ticket == min(self.waiting))
                self._free -= 1
            finally:
                self.waiting.remove(ticket)
                self._changed.notify_all()
        try:
            yield
        finally:
            self.add(1)
