"""Each incident as it last stood, and each dead letter once, however often the topics repeat them."""

import logging
import sqlite3
from collections.abc import Iterable
from pathlib import Path

from pydantic import ValidationError

from heeler.errors import HeelerError
from heeler.events.incidents import Incident
from heeler.events.signals import DeadLetter
from heeler.views import incident_index, replies, timeline

FORMAT = 7
INCIDENTS, DEAD_LETTERS, OUTCOMES = "incidents", "dead-letters", "outcomes"

_log = logging.getLogger(__name__)
_SCHEMA = """
CREATE TABLE source (log TEXT NOT NULL, expired_letters INTEGER NOT NULL);
CREATE TABLE positions (topic TEXT PRIMARY KEY, next INTEGER NOT NULL);
CREATE TABLE latest (
    topic TEXT, id TEXT, first INTEGER, last INTEGER, sequence INTEGER, status TEXT, value TEXT,
    PRIMARY KEY (topic, id)
);
CREATE INDEX in_order ON latest (topic, first);
CREATE INDEX by_status ON latest (topic, status);
"""
_UPSERT = """
INSERT INTO latest VALUES (?, ?, ?, ?, ?, ?, ?) ON CONFLICT (topic, id) DO UPDATE
SET last = excluded.last, sequence = excluded.sequence, status = excluded.status, value = excluded.value
WHERE excluded.sequence > sequence RETURNING first
"""
_EXPIRE = """
DELETE FROM latest WHERE topic = :topic AND first < :beginning AND last < :beginning AND status != 'open'
RETURNING id, first
"""
_PAGE = "SELECT first, value FROM latest WHERE topic = ? AND first >= ? ORDER BY 1 LIMIT ?"


class Views:
    def __init__(self, path: Path, log: str = "", incidents_end: int = 0) -> None:
        """Start afresh if the file is damaged, of another format, of another log, or ahead of this one."""
        try:
            self._db = _open(path)
            if not self._follows(log, incidents_end):
                self._start_afresh(path, log)
            self._db.execute("PRAGMA synchronous = NORMAL")
        except (OSError, sqlite3.Error) as error:
            raise HeelerError(f"cannot make the views in {path}: {error}") from None
        self._path, self._source = path, log
        self._attach()

    def empty(self) -> None:
        """For damage that shows only once a page is read."""
        self._start_afresh(self._path, self._source)
        self._attach()

    def position(self, topic: str) -> int:
        """The offset to read next."""
        return int(
            self._db.execute("SELECT total(next) FROM positions WHERE topic = ?", (topic,)).fetchone()[0]
        )

    def fold(self, topic: str, records: Iterable[tuple[int, str]], following: int) -> None:
        note = {INCIDENTS: self._note_incident, DEAD_LETTERS: self._note_letter, OUTCOMES: self.replies.enter}
        with self._db:
            for offset, value in records:
                try:
                    note[topic](offset, value)
                except ValidationError:
                    _log.warning("the views leave out offset %d of %s, which they cannot read", offset, topic)
            self._db.execute("INSERT OR REPLACE INTO positions VALUES (?, ?)", (topic, following))

    def expire(self, topic: str, beginning: int) -> None:
        """Drop what has no record left from that offset on, unless it is an incident that is still open."""
        with self._db:
            if topic == OUTCOMES:
                self.replies.expire(beginning)
            gone = self._db.execute(_EXPIRE, {"topic": topic, "beginning": beginning}).fetchall()
            if gone and topic == DEAD_LETTERS:
                self._db.execute("UPDATE source SET expired_letters = expired_letters + ?", (len(gone),))
            elif gone:
                self.timeline.drop(id for id, _ in gone)
                self.register.drop([first for _, first in gone])

    def get(self, topic: str, id: str) -> str | None:
        row = self._db.execute("SELECT value FROM latest WHERE topic = ? AND id = ?", (topic, id)).fetchone()
        return None if row is None else str(row[0])

    def page(self, topic: str, start: int, most: int) -> list[tuple[int, str]]:
        """By the offset of their first record, on which every worker agrees."""
        return self._db.execute(_PAGE, (topic, start, most)).fetchall()

    def counts(self, topic: str) -> dict[str, int]:
        return dict(
            self._db.execute("SELECT status, count(*) FROM latest WHERE topic = ? GROUP BY 1", (topic,))
        )

    def letters(self) -> int:
        """How many dead letters it has ever held."""
        (expired,) = self._db.execute("SELECT expired_letters FROM source").fetchone()
        return int(expired) + sum(self.counts(DEAD_LETTERS).values())

    def close(self) -> None:
        self._db.close()

    def _attach(self) -> None:
        self.register = incident_index.IncidentIndex(self._db)
        self.replies = replies.Replies(self._db)
        self.timeline = timeline.Timeline(self._db, self.replies)

    def _start_afresh(self, path: Path, log: str) -> None:
        self._db.close()
        for suffix in ("", "-wal", "-shm"):
            path.with_name(path.name + suffix).unlink(missing_ok=True)
        self._db = _open(path)
        schema = _SCHEMA + incident_index.SCHEMA + timeline.SCHEMA + replies.SCHEMA
        self._db.executescript(f"PRAGMA journal_mode = WAL; {schema} PRAGMA user_version = {FORMAT};")
        with self._db:
            self._db.execute("INSERT INTO source VALUES (?, 0)", (log,))

    def _note_letter(self, offset: int, value: str) -> None:
        id = DeadLetter.model_validate_json(value).id
        self._db.execute(_UPSERT, (DEAD_LETTERS, id, offset, offset, 0, "", value)).fetchall()

    def _note_incident(self, offset: int, value: str) -> None:
        incident = Incident.model_validate_json(value)
        before = self.get(INCIDENTS, incident.id)
        row = (INCIDENTS, incident.id, offset, offset, incident.sequence, incident.status, value)
        for (first,) in self._db.execute(_UPSERT, row).fetchall():  # none if it is a repeat
            self.register.enter(first, incident)
            self.timeline.extend(Incident.model_validate_json(before) if before else None, incident)

    def _follows(self, log: str, incidents_end: int) -> bool:
        try:
            (format,) = self._db.execute("PRAGMA user_version").fetchone()
            source = self._db.execute("SELECT log FROM source").fetchone()
            return bool(format == FORMAT and source == (log,) and self.position(INCIDENTS) <= incidents_end)
        except sqlite3.DatabaseError:
            return False


def _open(path: Path) -> sqlite3.Connection:
    return sqlite3.connect(path, check_same_thread=False)
