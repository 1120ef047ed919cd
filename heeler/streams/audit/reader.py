"""Read an audit topic a page at a time, wherever it is kept, and find places from which to read on."""

from collections.abc import Callable, Iterable, Iterator
from datetime import datetime
from itertools import chain
from tempfile import TemporaryFile
from typing import Any, NamedTuple

from heeler.events.audit import AuditRecord, heard_at
from heeler.streams.audit.export import as_line
from heeler.streams.audit.verify import Link, parsed
from heeler.streams.runtime import Page

_PAGE, _GLANCE = 500, 8  # records


class Leaf(NamedTuple):
    records: list[tuple[int, Any]]  # each with its offset; there are none only at the end
    next: int


Pager = Callable[[int, int], Leaf]  # from an offset, at most so many


def leaf(page: Page) -> Leaf:
    return Leaf([(stored.offset, parsed(stored.value)) for stored in page.records], page.next)


def links(pager: Pager, start: int = 0, size: int = _PAGE) -> Iterator[Link]:
    while (found := pager(start, size)).records:
        yield from (Link(f"offset {offset}", fields) for offset, fields in found.records)
        start = found.next


def seek(pager: Pager, time: datetime) -> int:
    """The offset from which the owner heard nothing earlier than `time`. It takes a few dozen small reads."""
    return _first(lambda offset: (_clock(pager, offset) or time) >= time)


def seek_state(pager: Pager, time: datetime) -> int:
    """An offset soon after which the owner wrote down its state, for the last time before `time`."""
    offset = seek(pager, time)
    before = _clock(pager, offset - 1) if offset else None
    return seek(pager, before.replace(hour=0, minute=0, second=0, microsecond=0)) if before else 0


def newest(pager: Pager) -> datetime | None:
    """When the owner last heard anything."""
    return _clock(pager, max(_first(lambda offset: _clock(pager, offset) is None) - 1, 0))


def _clock(pager: Pager, offset: int) -> datetime | None:
    for link in links(pager, offset, _GLANCE):
        try:
            if time := heard_at(AuditRecord.model_validate(link.fields)):
                return time
        except ValueError:
            continue  # the chain will name it, if it lies in what is then read
    return None


def _first(holds: Callable[[int], bool]) -> int:
    low, high = 0, 1024
    while not holds(high):
        low, high = high + 1, high * 4
    while low < high:
        middle = (low + high) // 2
        low, high = (low, middle) if holds(middle) else (middle + 1, high)
    return low


def from_snapshot(records: Iterable[AuditRecord], since: datetime | None = None) -> Iterator[AuditRecord]:
    """The records from the last snapshot up to `since`, or else from the first.

    Record 1 is such a point. A trail that has none is given whole.
    """
    rest, known = iter(records), False
    with TemporaryFile() as held:  # a day's records need not fit in memory
        for entry in rest:
            if entry.sequence == 1 or entry.begins_state:
                late = since is None or entry.time > since
                if not (late and known):
                    held.seek(0)
                    held.truncate()
                known = True
                if late:
                    rest = chain([entry], rest)
                    break
            held.write(as_line(entry))
        held.seek(0)
        yield from map(AuditRecord.model_validate_json, held)
    yield from rest
