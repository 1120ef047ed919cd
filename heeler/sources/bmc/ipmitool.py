"""The IPMI system event log, as `ipmitool sel list` and `sel elist` print it, with or without `-c`."""

import re
from collections.abc import Iterable
from datetime import datetime

from heeler.errors import BadInput
from heeler.sources.bmc import log_entries
from heeler.sources.host import mixed_log
from heeler.sources.input import timestamps
from heeler.sources.input.document import Block
from heeler.sources.reading import Context, Reading, lines

_ROW = re.compile(
    r"^ *[0-9a-f]{1,4} *([|,]) *(?:\d\d/\d\d/\d{2,4}|Pre-Init) *\1", re.MULTILINE | re.IGNORECASE
)
_ANY_ROW = re.compile(r" *[0-9a-f]{1,4} *([|,])", re.IGNORECASE)
_NO_ROWS = "SEL has no entries"
_DATE = re.compile(r"(\d\d)/(\d\d)/(\d{4}|\d\d)")
_CLOCK = re.compile(r"(\d\d?):(\d\d:\d\d)(?: ([AP]M))?(?: (\S+))?")


def recognises(text: str) -> bool:
    return _ROW.search(text) is not None or text.strip() == _NO_ROWS


def read(blocks: Iterable[Block], reading: Reading) -> None:
    node = reading.context.host()
    for number, line in lines(mixed_log.searched(blocks, reading, among_other_text=False)):
        if line.strip() == _NO_ROWS or line.startswith("ipmitool version") or mixed_log.is_the_kernels(line):
            continue
        with reading.record(number, line):
            row = _ANY_ROW.match(line)
            cells = [cell.strip() for cell in line.split(row[1])] if row else []
            if len(cells) < 5:
                raise BadInput("it is cut short, or is not a row of id, date, time, sensor and event")
            _, date, clock, sensor, event, *rest = cells
            text = f"{sensor}: {event}"
            fact = log_entries.log_entry(
                node, text, sensor, "Deasserted" in rest, routine=not log_entries.ALARMING.search(text)
            )
            reading.observe(fact, _time(date, clock, reading.context)).stamp = clock
    log_entries.date_by_neighbours([one for one in reading.observations if one.source == reading.source])


def _time(date_text: str, clock_text: str, context: Context) -> datetime | None:
    if date_text.lower() == "pre-init":
        return None
    date, clock = _DATE.fullmatch(date_text), _CLOCK.fullmatch(clock_text)
    if not date or not clock:
        raise BadInput(f"{date_text!r:.20} {clock_text!r:.20} is not a time such as 03/01/2026 10:00:00")
    month, day, year = map(int, date.groups())
    if year < 100:
        year += 1900 if year >= 69 else 2000
    hour = int(clock[1])
    if clock[3]:
        hour = hour % 12 + (12 if clock[3] == "PM" else 0)
    zone = "Z" if clock[4] in ("UTC", "GMT") else ""
    return timestamps.was_set(timestamps.dated(year, month, day, f"{hour:02}:{clock[2]}{zone}", context))
