"""A job's output: NCCL's warnings and PyTorch's watchdog."""

import re
from datetime import datetime

from heeler.events.component import Component, job_component, node_component
from heeler.events.facts import Message
from heeler.events.record import UNKNOWN, plain
from heeler.policies.rules.phrases import PhraseSearch
from heeler.sources.input import timestamps
from heeler.sources.input.document import Block
from heeler.sources.input.line_search import lines_with
from heeler.sources.reading import Context, Reading

_WATCHDOG = "Watchdog caught collective operation timeout"
_WARNING = "NCCL WARN"
MARKS = (_WATCHDOG, _WARNING)
_SEARCH = PhraseSearch(MARKS)
_SIGNS = (_WATCHDOG, _WARNING, "NCCL INFO", "NCCL version", "ProcessGroupNCCL")

_ISO = re.compile(r"\d{4}-\d\d-\d\d[T ]\d\d:\d\d:\d\d(?:[.,]\d+)?(?:Z|[+-]\d\d:?\d\d)?")
_GLOG = re.compile(r"\b[IWEF](\d\d?)(\d\d) (\d\d:\d\d:\d\d\.\d+)")
_HOST = re.compile(r"(?<![\w.-])([A-Za-z][\w.-]*):\d+:\d+ \[\d+\]")
_PREFIX = 400  # how far ahead of the mark a stamp or a host is looked for


def recognises(text: str) -> bool:
    return any(sign in text for sign in _SIGNS)


def read(block: Block, reading: Reading) -> None:
    context = reading.context
    for start, end in lines_with(_SEARCH, block.text):
        line = block.text[start:end].rstrip()
        kind, mark = ("watchdog", _WATCHDOG) if _WATCHDOG in line else ("nccl", _WARNING)
        if (at := line.find(mark)) < 0:
            continue
        prefix = line[max(at - _PREFIX, 0) : at]
        with reading.record(block.line_at(start), line):
            host = _HOST.search(prefix)
            component = writer(host[1] if host else None, context)
            message = Message(kind=kind, component=component, text=plain(prefix[-120:] + line[at:]))
            reading.observe(message, _time(prefix, context))


def writer(host: str | None, context: Context) -> Component:
    """Whose log it is: a job's if that is known, else a node's."""
    node = context.host(host)
    return job_component(context.job or UNKNOWN) if context.job or node == UNKNOWN else node_component(node)


def _time(prefix: str, context: Context) -> datetime | None:
    if match := _ISO.search(prefix):
        return timestamps.iso(match[0], context)
    if match := _GLOG.search(prefix):
        return timestamps.dated(None, int(match[1]), int(match[2]), match[3], context)
    return None
