"""Keeps the embedded runtime moving by the wall clock."""

import asyncio
import logging
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from datetime import UTC, datetime
from typing import TypeVar

from heeler.agents.owner import Owner
from heeler.events.inbox import InboxRecord
from heeler.events.signals import DeadLetter, Delivery, Receipt
from heeler.policies.policy import Policy
from heeler.streams.embedded import Embedded
from heeler.streams.runtime import Offsets, Page, Unavailable
from heeler.streams.topics import PUBLIC, Topic

T = TypeVar("T")

_log = logging.getLogger(__name__)
_LONGEST_SLEEP = 1.0  # seconds; the wall clock can jump
_RETRY = 2.0


class Pump:
    """One thread does all the work on the database, so a request waits for one step at most."""

    owns = True

    def __init__(self, embedded: Embedded) -> None:
        self.cluster, self.meters = embedded.cluster, embedded.meters
        self.trouble: str | None = None
        self._embedded, self._log = embedded, embedded.log
        self._thread = ThreadPoolExecutor(1, "storage")
        self._arrived = asyncio.Event()

    async def run(self) -> None:
        while True:
            self._arrived.clear()
            try:
                pause = await self._call(self._step)
                self.trouble = None
            except Unavailable as error:
                if self.trouble != str(error):
                    _log.error("%s; trying again every %g s", error, _RETRY)
                self.trouble, pause = str(error), _RETRY
            with suppress(TimeoutError):
                async with asyncio.timeout(pause):
                    await self._arrived.wait()

    async def accept(self, delivery: Delivery) -> Receipt:
        receipt = await self._call(lambda: self._embedded.accept(delivery, datetime.now(UTC)))
        self._arrived.set()
        return receipt

    async def tell_owner(self, record: InboxRecord) -> None:
        await self._call(lambda: self._embedded.tell_owner(record))
        self._arrived.set()

    async def consult(self, question: Callable[[Owner], T], up_to_date: bool = False) -> T | None:
        return await self._call(lambda: question(self._embedded.owner_at(datetime.now(UTC))))

    async def configure(self, policy: Policy) -> None:
        await self._call(lambda: self._embedded.configure(policy, datetime.now(UTC)))
        self._arrived.set()

    async def read(self, topic: Topic, start: int, most: int) -> Page:
        records, end = await self._call(lambda: (self._log.read(topic, start, most), self._log.end(topic)))
        return Page(records, records[-1].offset + 1 if records else start, end)

    async def original(self, letter: DeadLetter) -> bytes | None:
        page = await self.read(Topic(letter.topic or ""), letter.offset or 0, 1)
        return page.records[0].value.encode() if page.records else None

    async def offsets(self) -> Offsets:
        def look() -> Offsets:
            ends = {topic: self._log.end(topic) for topic in (Topic.SIGNALS, Topic.INBOX, *PUBLIC)}
            return Offsets(ends, {t: ends[t] - self._log.position(t) for t in (Topic.SIGNALS, Topic.INBOX)})

        return await self._call(look)

    def close(self) -> None:
        self._thread.shutdown()

    async def _call(self, work: Callable[[], T]) -> T:
        return await asyncio.get_running_loop().run_in_executor(self._thread, work)

    def _step(self) -> float:
        """Returns the seconds until there is more to do."""
        if self._embedded.step(datetime.now(UTC)):
            return 0
        due = self._embedded.due
        return min((due - datetime.now(UTC)).total_seconds(), _LONGEST_SLEEP) if due else _LONGEST_SLEEP
