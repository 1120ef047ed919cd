"""Free-text logs. People paste a kernel's lines and a job's together, and into pages of other formats."""

from collections.abc import Iterable, Iterator

from heeler.sources.host import kernel_line
from heeler.sources.host.kernel_log import KernelLog
from heeler.sources.input.document import Block
from heeler.sources.reading import Reading, lines
from heeler.sources.workload import nccl_log
from heeler.sources.workload.job_output import JobOutput

_JOB_FORMATS = ("nccl", "vllm", "job-output")


def read(blocks: Iterable[Block], reading: Reading) -> None:
    for block in searched(blocks, reading, among_other_text=False):
        lines = block.line_at(len(block.text)) - (block.text[-1:] in ("", "\n"))
        reading.records = max(lines - reading.skipped, 0)


def is_the_kernels(line: str) -> bool:
    return kernel_line.looks_like_one(line) or kernel_line.is_the_drivers(line)


def searched(blocks: Iterable[Block], reading: Reading, among_other_text: bool = True) -> Iterator[Block]:
    """Pass each block on, once any kernel's or job's lines in it have been read."""
    kernel_log, source = KernelLog(reading, among_other_text), reading.source
    job_output, context = JobOutput(reading), reading.context
    # A node's own log may hold the lines of many jobs, which must not be taken for one job's.
    is_one_jobs = bool(context.job) or not context.node
    try:
        for block in blocks:
            reading.source = "kernel"
            kernel_log.read(block)
            reading.source = "tenant"
            if kernel_log.saw_nccl:
                nccl_log.read(block, reading)
            if is_one_jobs and (context.job or kernel_log.saw_nccl or reading.format in _JOB_FORMATS):
                job_output.read(block)
            reading.source = source
            yield block
    finally:
        kernel_log.finish()
        job_output.finish()


def rows(blocks: Iterable[Block], reading: Reading) -> Iterator[tuple[int, str]]:
    """The numbered lines of a table, once any log's lines that were pasted after it have been read."""
    numbered = lines(searched(blocks, reading))
    return (row for row in numbered if not kernel_line.is_stamped(row[1]) and not is_the_kernels(row[1]))
