"""What people have told the owner, as far as it accepted that."""

import sqlite3
from datetime import datetime

from heeler.events.commands import Reply

SCHEMA = """
CREATE TABLE replies (id TEXT, time REAL, first INTEGER, incident TEXT, value TEXT, PRIMARY KEY (time, id));
CREATE INDEX replies_by_incident ON replies (incident);
"""
_MOST = 200


class Replies:
    def __init__(self, db: sqlite3.Connection) -> None:
        self._db = db

    def enter(self, offset: int, value: str) -> None:
        """`value` is any record of the outcomes topic. Most are not replies, and are not parsed."""
        if '"type":"reply"' in value and (reply := Reply.model_validate_json(value)).accepted:
            row = (reply.id, reply.time.timestamp(), offset, reply.incident, value)
            self._db.execute("INSERT OR IGNORE INTO replies VALUES (?, ?, ?, ?, ?)", row)

    def expire(self, beginning: int) -> None:
        self._db.execute("DELETE FROM replies WHERE first < ?", (beginning,))

    def about(self, incident: str) -> list[Reply]:
        return self._latest("incident = ?", incident, _MOST)

    def since(self, time: datetime, most: int) -> list[Reply]:
        return self._latest("time >= ?", time.timestamp(), most)

    def _latest(self, test: str, value: object, most: int) -> list[Reply]:
        rows = self._db.execute(
            f"SELECT value FROM replies WHERE {test} ORDER BY time DESC LIMIT ?", (value, most)
        )
        return [Reply.model_validate_json(value) for (value,) in rows]
