"""`report.html`: one offline file for a run or a batch."""

from kernelopt.report.batch import write_batch_report
from kernelopt.report.run import write_run_report

__all__ = ["write_batch_report", "write_run_report"]
