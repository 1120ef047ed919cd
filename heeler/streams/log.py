"""A durable log in one SQLite file: the topics, each reader's place in them, and the agents' state."""

import fcntl
import sqlite3
import uuid
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from heeler.agents.state import Row
from heeler.errors import BadInput, HeelerError
from heeler.events.record import MAX_RECORD_BYTES, Record
from heeler.streams.runtime import Stored, Unavailable
from heeler.streams.topics import Topic

FORMAT = 1

_SCHEMA = """
CREATE TABLE identity (id TEXT NOT NULL);
CREATE TABLE records (
    topic TEXT NOT NULL, offset INTEGER NOT NULL, key TEXT NOT NULL, once TEXT, value TEXT NOT NULL,
    PRIMARY KEY (topic, offset)
);
CREATE UNIQUE INDEX records_once ON records (topic, once) WHERE once IS NOT NULL;
CREATE TABLE positions (topic TEXT PRIMARY KEY, next INTEGER NOT NULL);
CREATE TABLE state (
    cluster TEXT NOT NULL, agent TEXT NOT NULL, name TEXT NOT NULL, key TEXT NOT NULL, value TEXT NOT NULL,
    PRIMARY KEY (agent, cluster, name, key)
);
"""


class Log:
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
        for row in self._db.execute(query, (topic, start, most)):
            records.append(Stored(*row))
            most_bytes -= len(records[-1].value)
            if most_bytes <= 0:
                break
        return records

    def end(self, topic: Topic) -> int:
        """The offset that the next record will get."""
        return int(self._one("SELECT coalesce(max(offset) + 1, 0) FROM records WHERE topic = ?", topic) or 0)

    def position(self, topic: Topic) -> int:
        """The offset of the first record that the topic's agent has not yet dealt with."""
        return int(self._one("SELECT next FROM positions WHERE topic = ?", topic) or 0)

    def advance(self, topic: Topic, position: int) -> None:
        self._db.execute("INSERT OR REPLACE INTO positions VALUES (?, ?)", (topic, position))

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

    def _one(self, query: str, *parameters: str) -> str | None:
        row = self._db.execute(query, parameters).fetchone()
        return None if row is None else str(row[0])

    def _prepare(self) -> str:
        found = int(self._one("PRAGMA user_version") or 0)
        if found > FORMAT:
            raise HeelerError(
                f"{self.directory} is in format {found}, from a later Heeler; this one reads {FORMAT}"
            )
        self._db.execute("PRAGMA journal_mode = WAL")
        self._db.execute("PRAGMA synchronous = FULL")  # an acknowledgement must outlive a power cut
        if not found:
            identity = f"INSERT INTO identity VALUES ('{uuid.uuid4().hex}');"
            self._db.executescript(f"BEGIN; {_SCHEMA} {identity} PRAGMA user_version = {FORMAT}; COMMIT;")
        return self._one("SELECT id FROM identity") or ""
