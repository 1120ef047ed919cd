"""Keeps the embedded runtime moving by the wall clock."""

import asyncio
import logging
import shutil
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from datetime import UTC, datetime
from typing import TypeVar

from heeler.agents.owner import Owner
from heeler.events.inbox import InboxRecord
from heeler.events.signals import DeadLetter, Delivery, Receipt
from heeler.policies.policy import Policy
from heeler.streams.embedded.runtime import Embedded
from heeler.streams.runtime import Offsets, Page, Unavailable
from heeler.streams.topics import PUBLIC, Topic

T = TypeVar("T")

_log = logging.getLogger(__name__)
_LONGEST_SLEEP = 1.0  # seconds; the wall clock can jump
_RETRY = 2.0


class EmbeddedLoop:
    """One thread does all the work on the database, so a request waits for one step at most."""

    owns = True

    def __init__(self, embedded: Embedded, reserve: int = 0) -> None:
        """The disk's last `reserve` bytes are kept for commands, and for the work on what is stored."""
        self.cluster, self.meters = embedded.cluster, embedded.meters
        self.trouble: str | None = None
        self._embedded, self._log, self._reserve = embedded, embedded.log, reserve
        self._failure: str | None = None  # of a write, until the disk has been seen to take one
        self._stalled, self._retry_at = False, 0.0  # whether the agents' own write failed
        self._events, self._telemetry = asyncio.Lock(), asyncio.Lock()
        self._thread = ThreadPoolExecutor(1, "storage")
        self._arrived = asyncio.Event()

    async def run(self) -> None:
        while True:
            self._arrived.clear()
            try:
                pause = await self._call(self._step)
            except Unavailable:
                pause = _RETRY
            with suppress(TimeoutError):
                async with asyncio.timeout(pause):
                    await self._arrived.wait()

    async def accept(self, delivery: Delivery) -> Receipt:
        """Telemetry waits outside until the log has no backlog, so a fault event never queues behind much."""
        telemetry = delivery.is_telemetry
        async with self._telemetry if telemetry else self._events:
            while telemetry and await self._call(lambda: self._embedded.behind and not self._step()):
                pass
            now = datetime.now(UTC)  # the wait for a tick that is under way counts toward its settling
            receipt = await self._call(lambda: self._accept(delivery, now))
        self._arrived.set()
        return receipt

    async def tell_owner(self, record: InboxRecord) -> None:
        await self._call(lambda: self._embedded.tell_owner(record))
        self._arrived.set()

    async def consult(self, question: Callable[[Owner], T], up_to_date: bool = False) -> T | None:
        return await self._call(lambda: question(self._advance(self._embedded.owner_at)))

    async def configure(self, policy: Policy) -> None:
        await self._call(lambda: self._embedded.configure(policy, datetime.now(UTC)))
        self._arrived.set()

    async def read(self, topic: Topic, start: int, most: int) -> Page:
        def look() -> Page:
            records = self._log.read(topic, start, most)
            following = records[-1].offset + 1 if records else max(start, self._log.beginning(topic))
            return Page(records, following, self._log.end(topic))

        return await self._call(look)

    async def original(self, letter: DeadLetter) -> bytes | None:
        value = await self._call(lambda: self._log.original(Topic(letter.topic or ""), letter.offset or 0))
        return None if value is None else value.encode()

    async def offsets(self) -> Offsets:
        def look() -> Offsets:
            ends = {topic: self._log.end(topic) for topic in (Topic.SIGNALS, Topic.INBOX, *PUBLIC)}
            positions = {topic: self._log.position(topic) for topic in (Topic.SIGNALS, Topic.INBOX)}
            lags = {topic: ends[topic] - position for topic, position in positions.items()}
            return Offsets(ends, positions, lags, self._log.disk())

        return await self._call(look)

    def close(self) -> None:
        self._thread.shutdown()

    async def _call(self, work: Callable[[], T]) -> T:
        return await asyncio.get_running_loop().run_in_executor(self._thread, self._watched, work)

    def _watched(self, work: Callable[[], T]) -> T:
        try:
            return work()
        except Unavailable as error:
            if error.__cause__:  # else it only repeats what is known
                self._failure, self._retry_at = str(error), time.monotonic() + _RETRY
                self._note_trouble()
            raise

    def _accept(self, delivery: Delivery, now: datetime) -> Receipt:
        if trouble := self._note_trouble():
            raise Unavailable(trouble)
        return self._embedded.accept(delivery, now)

    def _advance(self, work: Callable[[datetime], T]) -> T:
        """Do some work on the database.

        After a failed write the owner is loaded afresh, which is too dear to do for every question.
        """
        if self._stalled and time.monotonic() < self._retry_at:
            raise Unavailable(self._failure)
        self._stalled = True
        result = work(datetime.now(UTC))
        self._stalled = False
        return result

    def _note_trouble(self) -> str | None:
        trouble = self._failure
        if shutil.disk_usage(self._log.directory).free < self._reserve:
            trouble = (
                f"the disk of {self._log.directory} is full: no input is taken while it has under "
                f"{self._reserve:,} bytes free (service.reserve_bytes)"
            )
        if trouble and trouble != self.trouble:
            _log.error("%s", trouble)
        elif self.trouble and not trouble:
            _log.info("there is room in %s again", self._log.directory)
        self.trouble = trouble
        return trouble

    def _step(self) -> float:
        """Returns the seconds until there is more to do."""
        worked = self._advance(self._embedded.step)
        if self._failure and time.monotonic() >= self._retry_at:
            self._log.probe()
            self._failure = None
        self._note_trouble()
        if worked:
            return 0
        due = self._embedded.due
        return min((due - datetime.now(UTC)).total_seconds(), _LONGEST_SLEEP) if due else _LONGEST_SLEEP
