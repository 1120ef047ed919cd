"""The logs of slurmctld and slurmd: steps that cannot be killed, and nodes that Slurm gave up on."""

import re
from collections.abc import Iterable

from heeler.errors import BadInput
from heeler.events.component import node_component
from heeler.events.facts import Message
from heeler.events.record import plain
from heeler.sources.input import timestamps
from heeler.sources.input.document import Block
from heeler.sources.reading import Reading, lines
from heeler.topology import hostlist

_LINE = re.compile(r"\s*\[(\d{4}-\d\d-\d\dT[\d:.+-]+)\] (.*)")
_SIGN = re.compile(
    r"^[ \t]*\[\d{4}-\d\d-\d\dT[\d:.+-]+\] .*"
    r"(?:JobId=|slurm|launch task|done with job|STEP \d|Nodes? \S+ no)",
    re.MULTILINE,
)
_FORMS = {
    "unkillable": re.compile(
        r"\[[\w.+]+\] error: \*\*\* (?:STEP|JOB) \S+ STEPD TERMINATED ON (\S+) .*NOT ENDING"
    ),
    "not_responding": re.compile(r"error: Nodes (\S+) not responding, setting DOWN"),
}
_MOST_NODES = 20_000  # in one line


def recognises(text: str) -> bool:
    return _SIGN.search(text) is not None


def read(blocks: Iterable[Block], reading: Reading) -> None:
    for number, line in lines(blocks):
        if stamped := _LINE.match(line):
            with reading.record(number, line):
                time, text = timestamps.iso(stamped[1], reading.context), stamped[2]
                reading.saw(time)
                for kind, form in _FORMS.items():
                    for node in _nodes(form.match(text)):
                        reading.observe(
                            Message(kind=kind, component=node_component(node), text=plain(text)), time
                        )


def _nodes(match: re.Match[str] | None) -> list[str]:
    if match and hostlist.count(match[1]) > _MOST_NODES:
        raise BadInput(f"it names over {_MOST_NODES:,} nodes")
    return hostlist.expand(plain(match[1], len(match[1]))) if match else []
