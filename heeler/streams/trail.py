"""Read a data directory's audit trail, and find the places in a trail from which it can be read on."""

import sqlite3
from collections.abc import Iterable, Iterator
from contextlib import closing
from datetime import datetime
from itertools import chain
from pathlib import Path
from tempfile import TemporaryFile

from heeler.errors import HeelerError
from heeler.events.audit import AuditRecord
from heeler.streams.chain import Link, parsed
from heeler.streams.export import as_line
from heeler.streams.log import FORMAT
from heeler.streams.topics import Topic

# Short reads, since a long one would keep a running service from folding its journal back.
_PAGE = """
SELECT offset, CAST(value AS BLOB) FROM records WHERE topic = ? AND offset >= ? ORDER BY offset LIMIT 200
"""


def stored(directory: Path) -> Iterator[Link]:
    """It takes no lock and changes no record, so the service may be running."""
    path = directory / "log.sqlite"
    if not path.is_file():
        raise HeelerError(f"{directory} is not a data directory: it has no {path.name}")
    try:
        with closing(sqlite3.connect(f"{path.resolve().as_uri()}?mode=ro", uri=True)) as db:
            if db.execute("PRAGMA user_version").fetchone()[0] > FORMAT:
                raise HeelerError(f"{directory} is from a later Heeler")
            start = 0
            while page := db.execute(_PAGE, (Topic.AUDIT, start)).fetchall():
                yield from (Link(f"offset {offset}", parsed(value)) for offset, value in page)
                start = page[-1][0] + 1
    except sqlite3.Error as error:
        raise HeelerError(f"cannot read {path}: {error}") from None


def from_snapshot(records: Iterable[AuditRecord], since: datetime | None = None) -> Iterator[AuditRecord]:
    """From the last point up to `since` at which the owner's state is known, or else from the first.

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
