"""Each incident as it last stood, and each dead letter once, however often the topics repeat them."""

import logging
import sqlite3
from collections.abc import Iterable
from pathlib import Path

from pydantic import ValidationError

from heeler.events.incidents import Incident
from heeler.events.signals import DeadLetter

FORMAT = 1
INCIDENTS, DEAD_LETTERS = "incidents", "dead-letters"

_log = logging.getLogger(__name__)
_SCHEMA = """
CREATE TABLE source (log TEXT NOT NULL);
CREATE TABLE positions (topic TEXT PRIMARY KEY, next INTEGER NOT NULL);
CREATE TABLE latest (
    topic TEXT, id TEXT, first INTEGER, sequence INTEGER, status TEXT, value TEXT, PRIMARY KEY (topic, id)
);
CREATE INDEX in_order ON latest (topic, first);
"""
_UPSERT = """
INSERT INTO latest VALUES (?, ?, ?, ?, ?, ?) ON CONFLICT (topic, id) DO UPDATE
SET sequence = excluded.sequence, status = excluded.status, value = excluded.value
WHERE excluded.sequence > sequence
"""
_PAGE = (
    "SELECT first, value FROM latest WHERE topic = ? AND first >= ? AND status != 'merged' ORDER BY 1 LIMIT ?"
)


class Views:
    def __init__(self, path: Path, log: str = "", incidents_end: int = 0) -> None:
        """Start afresh if the file is damaged, of another format, of another log, or ahead of this one."""
        self._db = _open(path)
        if not self._follows(log, incidents_end):
            self._db.close()
            for suffix in ("", "-wal", "-shm"):
                path.with_name(path.name + suffix).unlink(missing_ok=True)
            self._db = _open(path)
            self._db.executescript(f"PRAGMA journal_mode = WAL; {_SCHEMA} PRAGMA user_version = {FORMAT};")
            with self._db:
                self._db.execute("INSERT INTO source VALUES (?)", (log,))
        self._db.execute("PRAGMA synchronous = NORMAL")

    def position(self, topic: str) -> int:
        """The offset to read next."""
        return int(
            self._db.execute("SELECT total(next) FROM positions WHERE topic = ?", (topic,)).fetchone()[0]
        )

    def fold(self, topic: str, records: Iterable[tuple[int, str]], following: int) -> None:
        with self._db:
            for offset, value in records:
                try:
                    id, sequence, status = _summary(topic, value)
                except ValidationError:
                    _log.warning("the views leave out offset %d of %s, which they cannot read", offset, topic)
                    continue
                self._db.execute(_UPSERT, (topic, id, offset, sequence, status, value))
            self._db.execute("INSERT OR REPLACE INTO positions VALUES (?, ?)", (topic, following))

    def get(self, topic: str, id: str) -> str | None:
        row = self._db.execute("SELECT value FROM latest WHERE topic = ? AND id = ?", (topic, id)).fetchone()
        return None if row is None else str(row[0])

    def page(self, topic: str, start: int, most: int) -> list[tuple[int, str]]:
        """All but absorbed incidents, by the offset of their first record, on which every worker agrees."""
        return self._db.execute(_PAGE, (topic, start, most)).fetchall()

    def counts(self, topic: str) -> dict[str, int]:
        return dict(
            self._db.execute("SELECT status, count(*) FROM latest WHERE topic = ? GROUP BY 1", (topic,))
        )

    def close(self) -> None:
        self._db.close()

    def _follows(self, log: str, incidents_end: int) -> bool:
        try:
            (format,) = self._db.execute("PRAGMA user_version").fetchone()
            source = self._db.execute("SELECT log FROM source").fetchone()
            return bool(format == FORMAT and source == (log,) and self.position(INCIDENTS) <= incidents_end)
        except sqlite3.DatabaseError:
            return False


def _summary(topic: str, value: str) -> tuple[str, int, str]:
    if topic == DEAD_LETTERS:
        return DeadLetter.model_validate_json(value).id, 0, ""
    incident = Incident.model_validate_json(value)
    return incident.id, incident.sequence, incident.status


def _open(path: Path) -> sqlite3.Connection:
    return sqlite3.connect(path, check_same_thread=False)
