"""A data directory's audit topic. It takes no lock and changes no record, so the service may be running."""

import sqlite3
from pathlib import Path
from typing import Any

from heeler.errors import HeelerError
from heeler.streams.audit.reader import Leaf
from heeler.streams.audit.verify import ChainVerifier, Damaged, parsed
from heeler.streams.embedded.log import FORMAT
from heeler.streams.embedded.runtime import OWNER
from heeler.streams.topics import Topic

# Each is a read of its own, since a long one would keep a running service from folding its journal back.
_PAGE = "SELECT offset, CAST(value AS BLOB) FROM records WHERE topic = ? AND offset >= ? ORDER BY 1 LIMIT ?"
_BEGINNING = "SELECT coalesce(max(first), 0) FROM beginnings WHERE topic = ?"
_PROGRESS = "SELECT value FROM state WHERE agent = ? AND name = 'progress'"


class StoredTrail:
    def __init__(self, directory: Path) -> None:
        self._path = path = directory / "log.sqlite"
        if not path.is_file():
            raise HeelerError(f"{directory} is not a data directory: it has no {path.name}")
        try:
            self._db = sqlite3.connect(f"{path.resolve().as_uri()}?mode=ro", uri=True)
        except sqlite3.Error as error:
            raise HeelerError(f"cannot read {path}: {error}") from None
        if self._query("PRAGMA user_version")[0][0] > FORMAT:
            raise HeelerError(f"{directory} is from a later Heeler")
        self._written = max((parsed(row[0])["sequence"] for row in self._query(_PROGRESS, OWNER)), default=0)
        self._beginning = self._query(_BEGINNING, Topic.AUDIT)[0][0]
        self._headless = any(offset != self._beginning for offset, _ in self.page(0, 1).records)

    def page(self, start: int, most: int) -> Leaf:
        start = max(start, self._beginning)
        rows = self._query(_PAGE, Topic.AUDIT, start, most)
        if start < self._query(_BEGINNING, Topic.AUDIT)[0][0]:
            raise HeelerError(f"records in {self._path} expired while they were being read; try again")
        return Leaf([(offset, parsed(value)) for offset, value in rows], rows[-1][0] + 1 if rows else start)

    def check_ends(self, chain: ChainVerifier) -> None:
        """Check the trail's first and last records against the data directory.

        A chain cannot show that it has lost its first or last records, but the directory can.
        """
        if self._headless:
            raise Damaged(f"record {(chain.first or 1) - 1} is missing, before the first that is there")
        if chain.last < self._written:
            raise Damaged(f"record {chain.last + 1} is missing: the owner has written {self._written}")

    def close(self) -> None:
        self._db.close()

    def _query(self, query: str, *parameters: object) -> list[Any]:
        try:
            return self._db.execute(query, parameters).fetchall()
        except sqlite3.Error as error:
            raise HeelerError(f"cannot read {self._path}: {error}") from None
