"""A runner, started by a batch and never by hand: tasks come on stdin, and reports go to stdout."""

import os
import queue
import sys
import threading
import traceback
from pathlib import Path

from kernelopt.graph.batch.tasks import Task, perform


def _listen(lines: queue.SimpleQueue[bytes]) -> None:
    with os.fdopen(os.dup(0), "rb") as stream:
        for line in stream:
            lines.put(line)
    # The batch has ended or died. Runs have checkpoints, and workers end with us.
    os._exit(0)


def main(root: Path) -> None:
    reports = os.fdopen(os.dup(1), "wb")
    lines: queue.SimpleQueue[bytes] = queue.SimpleQueue()
    threading.Thread(target=_listen, args=(lines,), daemon=True).start()
    (root / "logs").mkdir(parents=True, exist_ok=True)
    while True:
        task = Task.model_validate_json(lines.get())
        with (root / "logs" / f"{task.problem.slug}.log").open("ab") as log:
            os.dup2(log.fileno(), 1)
            os.dup2(log.fileno(), 2)
        reports.write(perform(task, root).model_dump_json().encode() + b"\n")
        reports.flush()


if __name__ == "__main__":
    try:
        main(Path(sys.argv[1]))
    finally:
        traceback.print_exc()
        # An orderly exit would wait for the failed run's threads.
        os._exit(1)
