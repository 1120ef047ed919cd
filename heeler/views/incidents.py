"""Each incident as it last stood."""

import sqlite3
from collections.abc import Iterable
from pathlib import Path

from heeler.events.incidents import Incident

FORMAT = 1

_SCHEMA = """
CREATE TABLE source (log TEXT NOT NULL, next INTEGER NOT NULL);
CREATE TABLE incidents (number INTEGER PRIMARY KEY, id TEXT NOT NULL UNIQUE, status TEXT, value TEXT);
"""
_UPSERT = """
INSERT INTO incidents (id, status, value) VALUES (?, ?, ?)
ON CONFLICT (id) DO UPDATE SET status = excluded.status, value = excluded.value
"""


class IncidentView:
    def __init__(self, path: Path, log: str, end: int) -> None:
        """Start afresh if the file is damaged, of another format, or not a view of this log up to `end`."""
        self._db = _open(path)
        if not self._follows(log, end):
            self._db.close()
            for suffix in ("", "-wal", "-shm"):
                path.with_name(path.name + suffix).unlink(missing_ok=True)
            self._db = _open(path)
            self._db.executescript(f"PRAGMA journal_mode = WAL; {_SCHEMA} PRAGMA user_version = {FORMAT};")
            with self._db:
                self._db.execute("INSERT INTO source VALUES (?, 0)", (log,))
        self._db.execute("PRAGMA synchronous = NORMAL")

    @property
    def position(self) -> int:
        """The offset in the incidents topic to read next."""
        return int(self._db.execute("SELECT next FROM source").fetchone()[0])

    def fold(self, records: Iterable[tuple[int, str]]) -> None:
        with self._db:
            for offset, value in records:
                incident = Incident.model_validate_json(value)
                self._db.execute(_UPSERT, (incident.id, incident.status, value))
                self._db.execute("UPDATE source SET next = ?", (offset + 1,))

    def get(self, id: str) -> str | None:
        row = self._db.execute("SELECT value FROM incidents WHERE id = ?", (id,)).fetchone()
        return None if row is None else str(row[0])

    def page(self, start: int, most: int) -> list[tuple[int, str]]:
        """Incidents that were not absorbed, numbered in the order of their first publication."""
        query = (
            "SELECT number, value FROM incidents WHERE number >= ? AND status != 'merged' ORDER BY 1 LIMIT ?"
        )
        return self._db.execute(query, (start, most)).fetchall()

    def counts(self) -> dict[str, int]:
        return dict(self._db.execute("SELECT status, count(*) FROM incidents GROUP BY status"))

    def close(self) -> None:
        self._db.close()

    def _follows(self, log: str, end: int) -> bool:
        try:
            (format,) = self._db.execute("PRAGMA user_version").fetchone()
            source = self._db.execute("SELECT log, next FROM source").fetchone()
        except sqlite3.DatabaseError:
            return False
        return bool(format == FORMAT and source and source[0] == log and source[1] <= end)


def _open(path: Path) -> sqlite3.Connection:
    return sqlite3.connect(path, check_same_thread=False)
