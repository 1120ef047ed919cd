"""The audit trail, read for reviews and reports. The present month is kept while the console is in use."""

import asyncio
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from datetime import UTC, datetime
from typing import NamedTuple, TypeVar

from heeler.errors import HeelerError
from heeler.streams.audit import reader
from heeler.streams.audit.reader import Leaf, Pager
from heeler.streams.audit.verify import ChainVerifier, Link
from heeler.streams.runtime import Runtime, Unavailable
from heeler.streams.topics import Topic
from heeler.views.past.history import History
from heeler.views.past.spans import month_span

T = TypeVar("T")

_KEPT_FOR = 10  # times as long as it took to read, so that one page left open cannot keep the service busy
_QUICK = 1  # second; what is read faster than this is always read afresh
_PATIENCE = 60  # seconds for one page
_FOLLOW_EVERY, _FOLLOW_FOR = 30, 24 * 3600  # seconds; the latter from when the console was last open
_PAGE = 100  # records


class TrailReader:
    """It reads for one request at a time, in a thread."""

    def __init__(self, runtime: Runtime) -> None:
        self._runtime, self._turn = runtime, asyncio.Lock()

    async def _in_a_thread(self, work: Callable[[Pager], T]) -> T:
        loop, given_up = asyncio.get_running_loop(), threading.Event()

        def pager(start: int, most: int) -> Leaf:
            if given_up.is_set():
                raise Unavailable("the service is stopping")
            page = asyncio.run_coroutine_threadsafe(self._runtime.read(Topic.AUDIT, start, most), loop)
            return reader.leaf(page.result(_PATIENCE))

        async with self._turn:
            try:
                return await asyncio.to_thread(work, pager)
            finally:
                given_up.set()


class _Kept(NamedTuple):
    key: str | None
    until: float
    history: History


class PastReader(TrailReader):
    """For any stretch of the trail."""

    _kept: _Kept | None = None

    async def ask(self, key: str | None, read: Callable[[Pager], History], make: Callable[[History], T]) -> T:
        return await self._in_a_thread(lambda pager: make(self._history(key, lambda: read(pager))))

    def _history(self, key: str | None, read: Callable[[], History]) -> History:
        began = time.monotonic()
        if self._kept and self._kept.key == key and began < self._kept.until:
            return self._kept.history
        self._kept = None
        history = read()
        if (took := time.monotonic() - began) > _QUICK:
            self._kept = _Kept(key, time.monotonic() + _KEPT_FOR * took, history)
        return history


class _Month:
    """A month as far as it has been read."""

    def __init__(self, name: str, pager: Pager) -> None:
        self.name, self._position = name, reader.seek_state(pager, month_span(name).start)
        self._verifier = ChainVerifier(self._links(pager))
        self.history = History(self._verifier)

    def read_on(self, pager: Pager) -> None:
        self.history.read_on(self._verifier.followed_by(self._links(pager)))

    def _links(self, pager: Pager) -> Iterator[Link]:
        while (found := pager(self._position, _PAGE)).records:
            yield from (Link(f"offset {offset}", fields) for offset, fields in found.records)
            self._position = found.next


class PresentReader(TrailReader):
    """For the present month. Each request reads only the records that have come since the one before."""

    _month: _Month | None = None

    def __init__(self, runtime: Runtime) -> None:
        super().__init__(runtime)
        self._wanted, self._wanted_at = asyncio.Event(), 0.0

    @property
    def month(self) -> str:
        return f"{datetime.now(UTC):%Y-%m}"

    def keep_warm(self) -> None:
        self._wanted_at = time.monotonic()
        self._wanted.set()

    async def ask(self, make: Callable[[History], T]) -> T:
        self.keep_warm()
        return await self._in_a_thread(lambda pager: make(self._read(pager)))

    async def follow(self) -> None:
        while await self._wanted.wait():
            with suppress(HeelerError, ValueError, TimeoutError):
                # The next request meets it too, and says why.
                await self._in_a_thread(self._read)
            await asyncio.sleep(_FOLLOW_EVERY)
            if time.monotonic() - self._wanted_at > _FOLLOW_FOR:
                self._wanted.clear()
                self._month = None

    def _read(self, pager: Pager) -> History:
        month, self._month = self._month, None  # one that a failed read has left half done is dropped
        if month and month.name == self.month:
            month.read_on(pager)
        else:
            month = _Month(self.month, pager)
        self._month = month
        return month.history


def from_state_before(pager: Pager, since: datetime | None) -> ChainVerifier:
    return ChainVerifier(reader.links(pager, reader.seek_state(pager, since) if since else 0))
