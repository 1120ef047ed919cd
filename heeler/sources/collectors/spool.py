"""What awaits delivery, and each target's cursor. One transaction stores the one and moves the other."""

import fcntl
import sqlite3
import threading
import zlib
from collections.abc import Container, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

from heeler.errors import HeelerError

FORMAT = 1
_ROOM = 4 * 1024 * 1024  # taken at the start by each of its two files, to go on with when the disk is full
_NO_ROOM = (sqlite3.SQLITE_FULL, sqlite3.SQLITE_IOERR_WRITE)  # a quota gives the second
_AT_ITS_CAP = "the spool is full (collect.spool_bytes)"
_SCHEMA = f"""
BEGIN;
CREATE TABLE parcels (
    id INTEGER PRIMARY KEY AUTOINCREMENT, events INTEGER NOT NULL, size INTEGER NOT NULL, body BLOB NOT NULL
);
CREATE INDEX by_worth ON parcels (events, id, size);
CREATE TABLE cursors (target TEXT PRIMARY KEY, cursor TEXT NOT NULL);
CREATE TABLE room AS SELECT zeroblob({_ROOM});
DROP TABLE room;
PRAGMA user_version = {FORMAT};
COMMIT;
"""


class _NoRoom(HeelerError):
    pass


class Batch(NamedTuple):
    id: int
    body: bytes  # a delivery, as JSON


class Spool:
    """Telemetry gives way, oldest first, since the next poll repeats it. Events are never dropped."""

    def __init__(self, directory: Path, most_bytes: int) -> None:
        self.directory, self._most = directory, most_bytes
        self.dropped, self.full = 0, _AT_ITS_CAP  # batches of telemetry, and why the last one was
        self._turn = threading.Lock()
        with ExitStack() as stack:
            try:
                directory.mkdir(mode=0o700, parents=True, exist_ok=True)
                fcntl.flock(
                    stack.enter_context((directory / "lock").open("w")), fcntl.LOCK_EX | fcntl.LOCK_NB
                )
                self._db = sqlite3.connect(directory / "spool.sqlite", check_same_thread=False)
                stack.callback(self._db.close)
                self._prepare()
            except BlockingIOError:
                raise HeelerError(f"another collector is using {directory}") from None
            except (OSError, sqlite3.Error) as error:
                raise HeelerError(f"cannot open the spool in {directory}: {error}") from None
            self._opened = stack.pop_all()

    def close(self) -> None:
        with self._turn:
            self._opened.close()

    @property
    def is_empty(self) -> bool:
        return not any(self._sizes.values())

    def cursor(self, target: str) -> str | None:
        with self._transaction():
            row = self._db.execute("SELECT cursor FROM cursors WHERE target = ?", (target,)).fetchone()
        return row[0] if row else None

    def add(self, target: str, bodies: Sequence[bytes], cursor: str | None, events: bool) -> None:
        """Raises if events do not fit. The cursor then stays, so they wait at their source."""
        packed = [zlib.compress(body, 1) for body in bodies]
        while True:
            try:
                self._add(target, packed, cursor, events)
                return
            except _NoRoom as error:
                self.full = f"the disk of {self.directory} is full"
                if self._shed(sum(map(len, packed))):
                    continue
                if events or not packed:
                    raise HeelerError(f"{error}, so these must wait") from None
                with self._turn:
                    self.dropped += len(packed)
                packed = []

    def _add(self, target: str, packed: Sequence[bytes], cursor: str | None, events: bool) -> None:
        size = sum(map(len, packed))
        with self._transaction():
            dropped = self.dropped
            if self._make_room(size):
                rows = ((events, len(body), body) for body in packed)
                self._db.executemany("INSERT INTO parcels (events, size, body) VALUES (?, ?, ?)", rows)
                self._sizes[events] += size
            elif events:
                raise HeelerError("the spool is full of events (collect.spool_bytes), so these must wait")
            else:
                self.dropped += len(packed)
            if self.dropped > dropped:
                self.full = _AT_ITS_CAP
            if cursor is not None:
                self._db.execute("INSERT OR REPLACE INTO cursors VALUES (?, ?)", (target, cursor))

    def _shed(self, size: int) -> bool:
        """Drop that much telemetry, if there is any. Done apart, it frees pages that need no journal."""
        with self._transaction():
            held = self._sizes[False]
            self._drop_telemetry(held - max(size, 1))
        return held > 0

    def due(
        self, most_bytes: int, but: Container[int] = (), kinds: Sequence[bool] = (True, False)
    ) -> list[Batch]:
        """The next batches: as many as fit, and at least one.

        `kinds` has True for events and False for telemetry.
        """
        batches: list[Batch] = []
        with self._transaction():
            for events in kinds:
                query = "SELECT id, body FROM parcels WHERE events = ? ORDER BY id"
                with closing(self._db.execute(query, (events,))) as rows:
                    for batch in (Batch(id, _unpacked(body)) for id, body in rows if id not in but):
                        most_bytes -= len(batch.body)
                        if batches and most_bytes < 0:
                            return batches
                        batches.append(batch)
        return batches

    def remove(self, ids: Sequence[int]) -> None:
        with self._transaction():
            for id in ids:
                self._delete(id)

    def _prepare(self) -> None:
        (found,) = self._db.execute("PRAGMA user_version").fetchone()
        if found > FORMAT:
            raise HeelerError(f"the spool in {self.directory} has format {found}, from a later release")
        # Unlike a write-ahead log, this journal fails cleanly on a full disk.
        self._db.executescript(
            "PRAGMA journal_mode = PERSIST; PRAGMA synchronous = FULL; PRAGMA secure_delete = 0"
        )
        if not found:
            self._db.executescript(_SCHEMA)
        with suppress(OSError), (self.directory / "spool.sqlite-journal").open("ab") as journal:
            journal.write(bytes(max(_ROOM - journal.tell(), 0)))
        sums = self._db.execute("SELECT events, sum(size) FROM parcels GROUP BY events")
        self._sizes: dict[bool, int] = {False: 0, True: 0, **dict(sums)}

    def _make_room(self, size: int) -> bool:
        spare = self._most - self._sizes[True] - size
        # What is larger than the whole spool is let in alone, or it could never be delivered.
        if spare < 0 and size and self._sizes[True]:
            return False
        self._drop_telemetry(spare)
        return True

    def _drop_telemetry(self, leaving: int) -> None:
        while self._sizes[False] > max(leaving, 0):
            self._delete(*self._db.execute("SELECT min(id) FROM parcels WHERE events = 0").fetchone())
            self.dropped += 1

    def _delete(self, id: int) -> None:
        if row := self._db.execute("SELECT events, size FROM parcels WHERE id = ?", (id,)).fetchone():
            self._db.execute("DELETE FROM parcels WHERE id = ?", (id,))
            self._sizes[row[0]] -= row[1]

    @contextmanager
    def _transaction(self) -> Iterator[None]:
        with self._turn:
            before = dict(self._sizes), self.dropped
            try:
                with self._db:
                    yield
            except sqlite3.Error as error:
                self._sizes, self.dropped = before
                kind = _NoRoom if getattr(error, "sqlite_errorcode", None) in _NO_ROOM else HeelerError
                raise kind(f"cannot use the spool in {self.directory}: {error}") from None


def _unpacked(packed: bytes) -> bytes:
    """A batch's contents.

    A damaged batch is passed on as it is, to be refused like any other that cannot be read.
    """
    try:
        return zlib.decompress(packed)
    except zlib.error:
        return packed
