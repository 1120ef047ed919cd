"""A job's output: NCCL's warnings and PyTorch's watchdog."""

from heeler.events.component import Component, job_component, node_component
from heeler.events.facts import Message
from heeler.events.record import UNKNOWN, plain
from heeler.policies.rules.phrases import PhraseSearch
from heeler.sources.input.document import Block
from heeler.sources.input.line_search import lines_with
from heeler.sources.reading import Context, Reading
from heeler.sources.workload import job_lines

_WATCHDOG = "Watchdog caught collective operation timeout"
_WARNING = "NCCL WARN"
MARKS = (_WATCHDOG, _WARNING)
_SEARCH = PhraseSearch(MARKS)
_SIGNS = (_WATCHDOG, _WARNING, "NCCL INFO", "NCCL version", "ProcessGroupNCCL")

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
            component = writer(job_lines.host(prefix), context)
            message = Message(kind=kind, component=component, text=plain(prefix[-120:] + line[at:]))
            reading.observe(message, job_lines.time(prefix, context))


def writer(host: str | None, context: Context) -> Component:
    """Whose log it is: a job's if that is known, else a node's."""
    node, job = context.host(host), job_lines.job_of(context)
    return job_component(job) if job != UNKNOWN or node == UNKNOWN else node_component(node)
