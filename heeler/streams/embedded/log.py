"""A durable log in one SQLite file: the topics, each reader's place in them, and the agents' state."""

import fcntl
import shutil
import sqlite3
import uuid
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from datetime import timedelta
from pathlib import Path
from typing import NamedTuple

from heeler.agents.state.store import Row
from heeler.errors import BadInput, HeelerError
from heeler.events.record import MAX_RECORD_BYTES, Record
from heeler.streams.runtime import Disk, Stored, Unavailable
from heeler.streams.topics import Topic

FORMAT = 1

_SCHEMA = """
CREATE TABLE identity (id TEXT NOT NULL, age REAL NOT NULL);
CREATE TABLE records (
    topic TEXT NOT NULL, offset INTEGER NOT NULL, key TEXT NOT NULL, once TEXT, value TEXT NOT NULL,
    PRIMARY KEY (topic, offset)
);
CREATE UNIQUE INDEX records_once ON records (topic, once) WHERE once IS NOT NULL;
CREATE TABLE positions (topic TEXT PRIMARY KEY, next INTEGER NOT NULL);
CREATE TABLE beginnings (topic TEXT PRIMARY KEY, first INTEGER NOT NULL);
CREATE TABLE marks (
    topic TEXT NOT NULL, age REAL NOT NULL, offset INTEGER NOT NULL, PRIMARY KEY (topic, age, offset)
) WITHOUT ROWID;
CREATE TABLE originals (
    topic TEXT NOT NULL, offset INTEGER NOT NULL, letter INTEGER NOT NULL, value TEXT NOT NULL,
    PRIMARY KEY (topic, offset)
);
CREATE TABLE state (
    cluster TEXT NOT NULL, agent TEXT NOT NULL, name TEXT NOT NULL, key TEXT NOT NULL, value TEXT NOT NULL,
    PRIMARY KEY (agent, cluster, name, key)
);
"""
_END = """
SELECT max(
    coalesce((SELECT max(offset) + 1 FROM records WHERE topic = :topic), 0),
    coalesce((SELECT next FROM positions WHERE topic = :topic), 0),
    coalesce((SELECT first FROM beginnings WHERE topic = :topic), 0)
)
"""
_CLEAR = """
DELETE FROM records WHERE rowid IN (
    SELECT records.rowid FROM beginnings CROSS JOIN records USING (topic) WHERE offset < first LIMIT ?
)
"""
_A_CLEARING = 200  # records, or pages given back
_SPARE_PAGES = 4096  # that are kept for the next records
_JOURNAL_BYTES = 16 * 2**20  # to which it shrinks again after a large transaction
_PROBE_BYTES = 2**20


class AgeMark(NamedTuple):
    """When the log was of this age, the topic had all its records before this offset."""

    age: timedelta
    offset: int


class SqliteLog:
    """One process at a time holds a data directory, and uses it from one thread at a time."""

    def __init__(self, directory: Path) -> None:
        self.directory = directory
        with ExitStack() as stack:
            try:
                directory.mkdir(parents=True, exist_ok=True, mode=0o700)
                fcntl.flock(
                    stack.enter_context((directory / "lock").open("a")), fcntl.LOCK_EX | fcntl.LOCK_NB
                )
                self._db = sqlite3.connect(
                    directory / "log.sqlite", isolation_level=None, check_same_thread=False
                )
                stack.callback(self._db.close)
                self.id = self._prepare()
            except BlockingIOError:
                raise HeelerError(f"another Heeler is using {directory}") from None
            except (OSError, sqlite3.Error) as error:
                raise HeelerError(f"cannot use {directory} as a data directory: {error}") from None
            self.close = stack.pop_all().close

    @contextmanager
    def transaction(self) -> Iterator[None]:
        """All that is written inside reaches the disk together before it ends, or none of it does."""
        try:
            self._db.execute("BEGIN IMMEDIATE")
            yield
            self._db.execute("COMMIT")
        except sqlite3.OperationalError as error:
            raise Unavailable(f"cannot write to {self.directory}: {error}") from error
        finally:
            if self._db.in_transaction:
                self._db.execute("ROLLBACK")

    def append(self, topic: Topic, key: str, record: Record, once: str | None = None) -> bool:
        """False if the topic already holds a record that was appended with the same `once`."""
        value = record.model_dump_json()
        if (size := len(value.encode())) > MAX_RECORD_BYTES:
            raise BadInput(
                f"a record for {topic} takes {size:,} bytes, and the limit is {MAX_RECORD_BYTES:,}"
            )
        cursor = self._db.execute(
            "INSERT INTO records VALUES (?, ?, ?, ?, ?)"
            " ON CONFLICT (topic, once) WHERE once IS NOT NULL DO NOTHING",
            (topic, self.end(topic), key, once, value),
        )
        return cursor.rowcount == 1

    def read(
        self, topic: Topic, start: int, most: int, most_bytes: int = 8 * MAX_RECORD_BYTES
    ) -> list[Stored]:
        query = (
            "SELECT offset, key, value FROM records WHERE topic = ? AND offset >= ? ORDER BY offset LIMIT ?"
        )
        records = []
        for row in self._db.execute(query, (topic, max(start, self.beginning(topic)), most)):
            records.append(Stored(*row))
            most_bytes -= len(records[-1].value)
            if most_bytes <= 0:
                break
        return records

    def end(self, topic: Topic) -> int:
        """The offset that the next record will get."""
        return int(self._db.execute(_END, {"topic": topic}).fetchone()[0])

    def beginning(self, topic: Topic) -> int:
        """The records before this offset have expired."""
        return int(self._one("SELECT first FROM beginnings WHERE topic = ?", topic) or 0)

    def position(self, topic: Topic) -> int:
        """The offset of the first record that the topic's agent has not yet dealt with."""
        return int(self._one("SELECT next FROM positions WHERE topic = ?", topic) or 0)

    def advance(self, topic: Topic, position: int) -> None:
        """Store how far a topic has been read.

        A signal with no `once` is telemetry, of which nothing is wanted after it has been read.
        """
        query = "DELETE FROM records WHERE topic = ? AND offset >= ? AND offset < ? AND once IS NULL"
        before = self.position(topic)
        self._db.execute("INSERT OR REPLACE INTO positions VALUES (?, ?)", (topic, position))
        if topic is Topic.SIGNALS:
            self._db.execute(query, (topic, before, position))

    def keep_original(self, topic: Topic, stored: Stored) -> None:
        """For as long as the dead letter that is appended next."""
        row = (topic, stored.offset, self.end(Topic.DEAD_LETTERS), stored.value)
        self._db.execute("INSERT OR IGNORE INTO originals VALUES (?, ?, ?, ?)", row)

    def original(self, topic: Topic, offset: int) -> str | None:
        return self._one("SELECT value FROM originals WHERE topic = ? AND offset = ?", topic, offset)

    def grow_older(self, by: timedelta) -> timedelta:
        """Returns the log's age."""
        self._db.execute("UPDATE identity SET age = age + ?", (by.total_seconds(),))
        return timedelta(seconds=float(self._one("SELECT age FROM identity") or 0))

    def mark(self, topic: Topic, offset: int) -> None:
        self._db.execute("INSERT OR IGNORE INTO marks SELECT ?, age, ? FROM identity", (topic, offset))

    def latest_mark(self, topic: Topic, by: timedelta) -> AgeMark:
        query = "SELECT age, offset FROM marks WHERE topic = ? AND age <= ? ORDER BY 1 DESC, 2 DESC LIMIT 1"
        age, offset = self._db.execute(query, (topic, by.total_seconds())).fetchone() or (0, 0)
        return AgeMark(timedelta(seconds=age), offset)

    def expire(self, topic: Topic, before: int) -> None:
        """Expire a topic's older records. Readers lose them all at once. `clear_expired` frees their room."""
        self._db.execute("INSERT OR REPLACE INTO beginnings VALUES (?, ?)", (topic, before))
        self._db.execute("DELETE FROM marks WHERE topic = ? AND offset < ?", (topic, before))
        if topic is Topic.DEAD_LETTERS:
            self._db.execute("DELETE FROM originals WHERE letter < ?", (before,))

    def clear_expired(self) -> bool:
        """Delete a few expired records. False once there is nothing left to do."""
        if self._db.execute(_CLEAR, (_A_CLEARING,)).rowcount:
            return True
        spare = int(self._one("PRAGMA freelist_count") or 0) - _SPARE_PAGES
        for _ in range(min(spare, _A_CLEARING)):  # Python runs one step of this statement, which is one page
            self._db.execute("PRAGMA incremental_vacuum(1)").fetchall()
        return spare > _A_CLEARING

    def disk(self) -> Disk:
        files = (self.directory / f"{name}.sqlite{end}" for name in ("log", "views") for end in ("", "-wal"))
        used = sum(file.stat().st_size for file in files if file.exists())
        return Disk(used, shutil.disk_usage(self.directory).free)

    def probe(self) -> None:
        """Raises unless it can be written to again."""
        with self.transaction():
            self._db.execute(
                "INSERT OR REPLACE INTO originals VALUES ('', 0, 0, zeroblob(?))", (_PROBE_BYTES,)
            )
        with self.transaction():
            self._db.execute("DELETE FROM originals WHERE topic = ''")

    def clusters(self, agent: str) -> list[str]:
        return [
            name
            for (name,) in self._db.execute("SELECT DISTINCT cluster FROM state WHERE agent = ?", (agent,))
        ]

    def rows(self, agent: str, cluster: str) -> list[Row]:
        query = "SELECT name, key, value FROM state WHERE agent = ? AND cluster = ?"
        return [Row(*row) for row in self._db.execute(query, (agent, cluster))]

    def row(self, agent: str, cluster: str, table: str, key: str) -> str | None:
        query = "SELECT value FROM state WHERE agent = ? AND cluster = ? AND name = ? AND key = ?"
        return self._one(query, agent, cluster, table, key)

    def store(self, agent: str, cluster: str, rows: Iterable[Row]) -> None:
        for table, key, value in rows:
            if value is None:
                query = "DELETE FROM state WHERE cluster = ? AND agent = ? AND name = ? AND key = ?"
                self._db.execute(query, (cluster, agent, table, key))
            else:
                self._db.execute(
                    "INSERT OR REPLACE INTO state VALUES (?, ?, ?, ?, ?)", (cluster, agent, table, key, value)
                )

    def _one(self, query: str, *parameters: str | int) -> str | None:
        row = self._db.execute(query, parameters).fetchone()
        return None if row is None else str(row[0])

    def _prepare(self) -> str:
        found = int(self._one("PRAGMA user_version") or 0)
        if found > FORMAT:
            raise HeelerError(
                f"{self.directory} is in format {found}, from a later Heeler; this one reads {FORMAT}"
            )
        if not found:
            self._db.execute("PRAGMA auto_vacuum = INCREMENTAL")
        self._db.execute("PRAGMA journal_mode = WAL")
        self._db.execute(f"PRAGMA journal_size_limit = {_JOURNAL_BYTES}")
        self._db.execute("PRAGMA synchronous = FULL")  # an acknowledgement must outlive a power cut
        if not found:
            identity = f"INSERT INTO identity VALUES ('{uuid.uuid4().hex}', 0);"
            self._db.executescript(f"BEGIN; {_SCHEMA} {identity} PRAGMA user_version = {FORMAT}; COMMIT;")
        return self._one("SELECT id FROM identity") or ""
