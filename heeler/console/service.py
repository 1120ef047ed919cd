"""Keeps the embedded runtime moving by the wall clock, and its views up to date."""

import asyncio
import logging
import sqlite3
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from datetime import UTC, datetime
from typing import TypeVar

from heeler.events.signals import Delivery, Receipt
from heeler.streams.embedded import Embedded
from heeler.streams.log import StorageError
from heeler.streams.topics import Topic
from heeler.views.incidents import IncidentView

T = TypeVar("T")

_log = logging.getLogger(__name__)
_LONGEST_SLEEP = 1.0  # seconds; the wall clock can jump
_RETRY = 2.0


class Service:
    """One thread does all the work on the databases, so a request waits for one step at most."""

    def __init__(self, runtime: Embedded) -> None:
        self.runtime = runtime
        log = runtime.log
        self.view = IncidentView(log.directory / "views.sqlite", log.id, log.end(Topic.INCIDENTS))
        self.trouble: str | None = None  # why it cannot make progress
        self._thread = ThreadPoolExecutor(1, "storage")
        self._arrived = asyncio.Event()
        self._fold()

    async def call(self, work: Callable[[], T]) -> T:
        return await asyncio.get_running_loop().run_in_executor(self._thread, work)

    async def accept(self, delivery: Delivery) -> Receipt:
        receipt = await self.call(lambda: self.runtime.accept(delivery, datetime.now(UTC)))
        self._arrived.set()
        return receipt

    async def pump(self) -> None:
        """Runs until cancelled. It waits out a full disk, but a bug in the owner ends it."""
        while True:
            self._arrived.clear()
            try:
                pause = await self.call(self._step)
                self.trouble = None
            except (StorageError, sqlite3.OperationalError) as error:
                if self.trouble != str(error):
                    _log.error("%s; trying again every %g s", error, _RETRY)
                self.trouble, pause = str(error), _RETRY
            with suppress(TimeoutError):
                async with asyncio.timeout(pause):
                    await self._arrived.wait()

    def close(self) -> None:
        self._thread.shutdown()
        self.view.close()

    def _step(self) -> float:
        """Returns the seconds until there is more to do."""
        worked = self.runtime.step(datetime.now(UTC))
        self._fold()
        if worked:
            return 0
        due = self.runtime.due
        return min((due - datetime.now(UTC)).total_seconds(), _LONGEST_SLEEP) if due else _LONGEST_SLEEP

    def _fold(self) -> None:
        while batch := self.runtime.log.read(Topic.INCIDENTS, self.view.position, 500):
            self.view.fold((stored.offset, stored.value) for stored in batch)
