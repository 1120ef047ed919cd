"""PyTorch's flight recorder dumps: one rank's, pickled or in JSON, or the lines of `heeler probe dumps`."""

import json
import re
from collections.abc import Iterable
from typing import Any

from pydantic import Field

from heeler.clients.json_text import parse_json
from heeler.errors import BadInput
from heeler.events import rank_ranges
from heeler.events.record import Model, Name
from heeler.sources.input import timestamps
from heeler.sources.input.document import Block
from heeler.sources.reading import Reading, lines
from heeler.sources.workload import dump_summary, unpickler, waits
from heeler.sources.workload.dump_summary import DumpSummary
from heeler.sources.workload.job_lines import job_of

NAME = "flight-recorder"
_RANK = re.compile(r"(?<!\d)(\d{1,6})(?:\.[a-z]+)*$", re.ASCII)
_PROBED_CALLS = 4  # of each group, so that a large job's lines fit in a command's output


class _RankDump(Model):
    rank: int = Field(ge=0, lt=rank_ranges.MOST_RANKS)
    node: Name
    summary: DumpSummary


def recognises_json(value: Any) -> bool:
    return isinstance(value, dict) and {"version", "pg_config"} <= value.keys()


def read_json(value: Any, reading: Reading) -> None:
    try:
        summary = dump_summary.summarise({"entries": [], **value})
    except (LookupError, TypeError, AttributeError) as error:
        raise BadInput(f"it is not a whole flight recorder dump: {error!r:.200}") from None
    _keep(rank_in(reading.path), summary, reading)


def read_pickle(data: bytes, reading: Reading) -> None:
    """Begin to read it, so that the next file need not wait. `finish` ends that."""
    reading.format, reading.source = NAME, "tenant"
    reading.unfinished_dump = unpickler.start(data)


def finish(reading: Reading) -> None:
    if unpickling := reading.unfinished_dump:
        reading.unfinished_dump = None
        try:
            summary = unpickling.summary()
            _keep(rank_in(reading.path), summary, reading)
        except ValueError as error:
            reading.format, reading.problem = None, str(error)


def probe_line(rank: int, node: str, dump: bytes) -> str:
    """Only a group's first rank lists its members."""
    summary = unpickler.start(dump).summary()
    summary = summary._replace(
        members={name: text for name, text in summary.members.items() if text.startswith(f"[{rank},")},
        places={
            name: place._replace(calls=dict(sorted(place.calls.items())[-_PROBED_CALLS:]), times=())
            for name, place in summary.places.items()
        },
    )
    return json.dumps({"type": "dump", "rank": rank, "node": node, "summary": summary})


def recognises_probe(text: str) -> bool:
    return text.lstrip().startswith('{"type": "dump"')


def read_probe(blocks: Iterable[Block], reading: Reading) -> None:
    """It holds every rank's dump, so they are compared at once."""
    dumps: dict[int, _RankDump] = {}
    for number, line in lines(blocks):
        with reading.record(number, line):
            dump = _RankDump.model_validate(parse_json(line, reading.context.limits))
            dumps[dump.rank] = dump
    if dumps and (found := waits.follow({rank: one.summary for rank, one in dumps.items()})):
        nodes = (dumps[rank].node for rank in found.ranks & dumps.keys())
        reading.observe(found.event(job_of(reading.context), reading.path, nodes, fatal=False))


def rank_in(path: str) -> int:
    if not (found := _RANK.search(path)):
        raise BadInput("its name must end in its rank, since that is not in the file")
    return int(found[1])


def _keep(rank: int, summary: DumpSummary, reading: Reading) -> None:
    reading.saw(timestamps.epoch(summary.seconds) if summary.seconds else None)
    reading.dump = rank, summary
    reading.records += 1
