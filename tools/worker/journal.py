"""A line for each job: what it waited for, and how long it ran. It explains a slow run."""

import csv
import threading
import time
from contextlib import suppress
from pathlib import Path

JOURNAL_FILE = "jobs.csv"
# The wait for the device is a part of the last.
PHASES = ("worker_wait_s", "memory_wait_s", "start_s", "run_s")

_writing = threading.Lock()


class Entry:
    """One try of a job. `enter` begins each phase, and the first is under way."""

    def __init__(self, job: str, reserved_bytes: int) -> None:
        self.job, self.reserved_bytes = job, reserved_bytes
        self.device_wait_s = 0.0
        self.outcome = "stopped"
        self._began = time.time()
        self._seconds = dict.fromkeys(PHASES, 0.0)
        self._phase, self._since = PHASES[0], time.monotonic()

    def enter(self, phase: str) -> None:
        now = time.monotonic()
        self._seconds[self._phase] += now - self._since
        self._phase, self._since = phase, now

    def write(self, path: Path) -> None:
        """A job that was cut short has no time for its later phases."""
        self.enter(self._phase)
        row = {
            "job": self.job,
            "began": time.strftime("%Y-%m-%dT%H:%M:%S", time.localtime(self._began)),
            "reserved_mb": self.reserved_bytes >> 20,
            **{phase: f"{seconds:.2f}" for phase, seconds in self._seconds.items()},
            "device_wait_s": f"{self.device_wait_s:.2f}",
            "outcome": self.outcome,
        }
        # A full disk must not fail the job that is only being described.
        with _writing, suppress(OSError), path.open("a", newline="", encoding="utf-8") as file:
            writer = csv.DictWriter(file, list(row))
            if not file.tell():
                writer.writeheader()
            writer.writerow(row)
