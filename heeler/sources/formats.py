"""Recognise an input by its content, and hand it to its reader."""

import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from itertools import chain
from typing import IO, Any, Generic, TypeVar

from heeler.errors import BadInput
from heeler.events.signals import MOST_CONTENT
from heeler.sources import dcgm, inventory, ipmi, kernel, logs, nccl, redfish, reports, slurm_json, slurm_text
from heeler.sources.document import Block, Document, parse_json
from heeler.sources.reading import Reading

Sample = TypeVar("Sample")
Content = TypeVar("Content")

_JSON = re.compile(r'\s*(?:\{\s*(?:["}]|$)|\[\s*(?:[\[\]{"]|$))')


@dataclass(frozen=True)
class Format(Generic[Sample, Content]):
    name: str
    source: str
    recognises: Callable[[Sample], bool]
    read: Callable[[Content, Reading], None]


_REPORTS = Format("tenant-reports", "tenant", reports.recognises, reports.read)
_INVENTORY = Format("inventory", "inventory", inventory.recognises, inventory.read)

# The first that recognises an input takes it, so those with the surest signs come first.
TEXT: tuple[Format[str, Iterable[Block]], ...] = (
    _REPORTS,
    Format("dcgm-exporter", "dcgm", dcgm.recognises, dcgm.read),
    Format("slurm", "scheduler", slurm_text.recognises, slurm_text.read),
    Format("ipmi-sel", "bmc", ipmi.recognises, ipmi.read),
    Format("kernel", "kernel", kernel.recognises, logs.read),
    Format("nccl", "tenant", nccl.recognises, logs.read),
    _INVENTORY,
)
JSON: tuple[Format[Any, Any], ...] = (
    Format("slurm-json", "scheduler", slurm_json.recognises, slurm_json.read),
    Format("redfish", "bmc", redfish.recognises, redfish.read),
    Format("tenant-reports", "tenant", reports.recognises_json, reports.read_json),
)


def read(
    stream: IO[bytes],
    reading: Reading,
    progress: Callable[[int], None] = lambda _: None,
    keep_start: bool = False,
) -> None:
    """Fill in `reading`. Bad input is noted there, and what was read before it is kept.

    `keep_start` is for input that exists nowhere else. A stray file in a folder may hold secrets.
    """
    limits = reading.context.limits
    try:
        document = Document(stream, limits, progress)
        reading.start = document.head[: MOST_CONTENT + 1] if keep_start else ""
        too_long = f"the line is over {limits.line_bytes:,} bytes (limits.line_bytes)"
        document.on_long_line = lambda number, line: reading.reject(number, too_long, line)
        if _JSON.match(document.head) and not _REPORTS.recognises(document.head):
            _read_json(document, reading)
        else:
            _read_text(document, reading)
    except BadInput as error:
        reading.problem = str(error)
    except OSError as error:
        reading.problem = unreadable(error)
    if reading.skipped and not reading.records and not reading.problem:
        reading.problem = (
            f"nothing in it could be read ({reading.rejects[0].where}: {reading.rejects[0].reason})"
        )
    if reading.problem and not reading.records:
        reading.format = None


def unreadable(error: OSError) -> str:
    return f"it cannot be read: {error.strerror or error}"


def _read_json(document: Document, reading: Reading) -> None:
    try:
        value = parse_json(document.text(), document.limits)
    except BadInput:
        if not nccl.recognises(document.head):  # a job's output may well begin with a line of JSON
            raise
        _read_text(document, reading)
        return
    format = next((format for format in JSON if format.recognises(value)), None)
    if format is None:
        raise BadInput("it is JSON of no known format: not Redfish, Slurm's jobs or nodes, or tenant reports")
    reading.format, reading.source = format.name, format.source
    format.read(value, reading)


def _read_text(document: Document, reading: Reading) -> None:
    blocks = document.blocks()
    # The lines that give a log away can come long after its start.
    for block in blocks:
        candidates = (format for format in TEXT if block.number == 1 or format is not _INVENTORY)
        if format := next((format for format in candidates if format.recognises(block.text)), None):
            reading.format, reading.source = format.name, format.source
            rest = chain([block], blocks)
            format.read(_within_whole_limit(rest, document) if format is _INVENTORY else rest, reading)
            return
    if not reading.skipped:
        raise BadInput("it is text of no known format")


def _within_whole_limit(blocks: Iterable[Block], document: Document) -> Iterator[Block]:
    for block in blocks:
        document.must_fit_in_memory()
        yield block
