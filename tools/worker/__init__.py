"""Worker processes: the only place where candidate code runs, or a CUDA context lives.

run ── zygote (imports torch once, inside the sandbox) ── keeper (limits) ── worker (jobs)
"""

from kernelopt.tools.worker.pool import Pool, current_pool, using
from kernelopt.tools.worker.serve import mark
from kernelopt.tools.worker.wire import JobFailed

__all__ = ["JobFailed", "Pool", "current_pool", "mark", "using"]
