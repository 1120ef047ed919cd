"""Free-text logs. People paste a kernel's lines and a job's into one file, so each is searched for both."""

from collections.abc import Iterable

from heeler.sources import kernel, nccl
from heeler.sources.document import Block
from heeler.sources.reading import Reading


def read(blocks: Iterable[Block], reading: Reading) -> None:
    kernel_log = kernel.Log(reading)
    try:
        for block in blocks:
            reading.source = "kernel"
            kernel_log.read(block)
            reading.source = "tenant"
            nccl.read(block, reading)
            lines = block.number + block.text.count("\n") - (block.text[-1:] in ("", "\n"))
            reading.records = max(lines - reading.skipped, 0)
    finally:
        kernel_log.finish()
