"""A line for each job: what it waited for, and how long it ran. It explains a slow run."""

import csv
import threading
import time
from contextlib import suppress
from pathlib import Path

JOURNAL_FILE = "jobs.csv"
# In the order that a job passes them. The wait for the device is a part of the last.
PHASES = ("worker_wait_s", "memory_wait_s", "start_s", "run_s")

_writing = threading.Lock()


class Entry:
    """One try of a job. `lap` ends each phase."""

    def __init__(self, job: str, reserved_bytes: int) -> None:
        self.job, self.reserved_bytes = job, reserved_bytes
        self.device_wait_s = 0.0
        self.outcome = "stopped"
        self._began = time.time()
        self._laps = [time.monotonic()]

    def lap(self) -> None:
        self._laps.append(time.monotonic())

    def write(self, path: Path) -> None:
        """A job that was cut short has no time for its later phases."""
        laps = [*self._laps, *[time.monotonic()] * len(PHASES)]
        row = {
            "job": self.job,
            "began": time.strftime("%Y-%m-%dT%H:%M:%S", time.localtime(self._began)),
            "reserved_mb": self.reserved_bytes >> 20,
            **{phase: f"{laps[at + 1] - laps[at]:.2f}" for at, phase in enumerate(PHASES)},
            "device_wait_s": f"{self.device_wait_s:.2f}",
            "outcome": self.outcome,
        }
        # A full disk must not fail the job that is only being described.
        with _writing, suppress(OSError), path.open("a", newline="", encoding="utf-8") as file:
            writer = csv.DictWriter(file, list(row))
            if not file.tell():
                writer.writeheader()
            writer.writerow(row)
