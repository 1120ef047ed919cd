"""The IPMI system event log, as FreeIPMI's `ipmi-sel` prints it."""

import re
from collections.abc import Iterable
from datetime import datetime

from heeler.errors import BadInput
from heeler.sources.bmc import log_entries
from heeler.sources.host import mixed_log
from heeler.sources.input import timestamps
from heeler.sources.input.document import Block
from heeler.sources.reading import Context, Reading, lines

_HEADER = re.compile(r"^ *ID *([|,]) *Date *\1 *Time *\1 *Name *\1 *Type *\1", re.MULTILINE)
_DATE = re.compile(rf"({'|'.join(timestamps.MONTHS)})-(\d\d)-(\d{{4}})")


def recognises(text: str) -> bool:
    return _HEADER.search(text) is not None


def read(blocks: Iterable[Block], reading: Reading) -> None:
    node, separator = reading.context.host(), "|"
    titles: list[str] = []
    for number, line in lines(mixed_log.searched(blocks, reading, among_other_text=False)):
        if header := _HEADER.match(line):
            separator, titles = header[1], [title.strip() for title in line.split(header[1])]
        elif titles and line.lstrip()[:1].isdigit() and not mixed_log.is_the_kernels(line):
            with reading.record(number, line):
                cells = [cell.strip() for cell in line.split(separator, len(titles) - 1)]
                if len(cells) < len(titles):
                    raise BadInput("it is cut short, or has fewer cells than the header")
                row = dict(zip(titles, cells, strict=True))
                sensor = f"{row['Type']} {row['Name']}"
                text, withdrawn = (
                    f"{sensor}: {cells[-1]}",
                    row.get("Event Direction", "").startswith("Deassert"),
                )
                fact = log_entries.log_entry(
                    node, text, sensor, withdrawn, routine=not log_entries.ALARMING.search(text)
                )
                reading.observe(fact, _time(row["Date"], row["Time"], reading.context)).stamp = row["Time"]
    log_entries.date_by_neighbours([one for one in reading.observations if one.source == reading.source])


def _time(date: str, clock: str, context: Context) -> datetime | None:
    match = _DATE.fullmatch(date)
    if match is None:  # PostInit or N/A: the BMC did not know the time
        return None
    return timestamps.was_set(
        timestamps.dated(int(match[3]), timestamps.MONTHS.index(match[1]) + 1, int(match[2]), clock, context)
    )
