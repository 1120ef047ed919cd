"""A runtime and its views. A question first brings the views up to date, so any worker gives one answer."""

import asyncio
import logging
import sqlite3
import time
from collections.abc import Awaitable, Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from typing import TypeVar

from heeler.agents.owner import Owner
from heeler.console.errors import NotTheOwner
from heeler.console.fleet.overview_cache import OverviewCache
from heeler.console.histories import PresentReader
from heeler.console.load_shedding import LoadShedder
from heeler.streams.runtime import Runtime, Unavailable
from heeler.streams.topics import Topic
from heeler.views.database import Views

T = TypeVar("T")

_log = logging.getLogger(__name__)
_FOLDED = (Topic.INCIDENTS, Topic.DEAD_LETTERS, Topic.OUTCOMES)
_REST = 4  # times as long as a costly question took
_EXPIRE_EVERY = 600  # seconds
_FOLLOW_EVERY = 1  # seconds; it keeps short what a question has to catch up on


class _Emptied(Unavailable):
    pass


class Service:
    def __init__(self, runtime: Runtime, views: Views, shedder: LoadShedder) -> None:
        self.runtime, self.shedder = runtime, shedder
        self.overview_cache = OverviewCache(runtime)
        self.present_month = PresentReader(runtime)
        self._views = views
        self._thread = ThreadPoolExecutor(1, "views")
        self._turn = asyncio.Lock()
        self._studying, self._rested_at = asyncio.Lock(), 0.0
        self._caught_up = False
        self._failure: str | None = None

    @property
    def trouble(self) -> str | None:
        return self.runtime.trouble or self._failure or (None if self._caught_up else "rebuilding the views")

    def work(self) -> list[Awaitable[None]]:
        """What runs for as long as it serves."""
        return [
            self.runtime.run(),
            self._follow(),
            self.shedder.watch(self.runtime),
            self.overview_cache.keep_graph_built(),
            self.present_month.follow(),
        ]

    async def expire(self) -> None:
        """Drop from the views what their topics have lost."""
        for topic in _FOLDED:
            page = await self.runtime.read(topic, 0, 1)
            beginning = page.records[0].offset if page.records else page.next
            await self.ask(partial(Views.expire, topic=topic, beginning=beginning))

    async def ask(self, question: Callable[[Views], T]) -> T:
        with suppress(_Emptied):
            await self._catch_up()
            return await self._call(question)
        await self._catch_up()
        return await self._call(question)

    async def ask_owner(self, question: Callable[[Owner], T]) -> T:
        answers = await self.runtime.consult(lambda owner: [question(owner)])
        if answers is None:
            raise NotTheOwner
        return answers[0]

    async def study(self, question: Callable[[Owner], T]) -> T:
        """Ask the owner what takes it long. However many ask, these get only a share of its time."""

        def timed(owner: Owner) -> T:
            began = time.thread_time()
            try:
                return question(owner)
            finally:
                self._rested_at = time.monotonic() + (time.thread_time() - began) * _REST

        async with self._studying:
            await asyncio.sleep(self._rested_at - time.monotonic())
            return await self.ask_owner(timed)

    def close(self) -> None:
        self._thread.shutdown()

    async def _follow(self) -> None:
        expired = time.monotonic()
        while True:
            with suppress(Unavailable):
                await self._catch_up()
                if time.monotonic() - expired > _EXPIRE_EVERY:
                    await self.expire()
                    expired = time.monotonic()
            await asyncio.sleep(_FOLLOW_EVERY if self._caught_up or self._failure else 0.1)

    async def _catch_up(self) -> None:
        async with self._turn:
            for topic in _FOLDED:
                await self._fold(topic)
            self._caught_up, self._failure = True, None

    async def _fold(self, topic: Topic) -> None:
        position, end = await self._call(lambda views: views.position(topic)), None
        while end is None or position < end:
            page = await self.runtime.read(topic, position, 500)
            if page.next == position:
                return
            records = [(stored.offset, stored.value) for stored in page.records]
            await self._call(partial(Views.fold, topic=topic, records=records, following=page.next))
            position, end = page.next, end or page.end

    async def _call(self, work: Callable[[Views], T]) -> T:
        try:
            return await asyncio.get_running_loop().run_in_executor(self._thread, work, self._views)
        except sqlite3.OperationalError as error:
            failure = f"cannot update the views: {error}"
            if failure != self._failure:
                _log.error("%s", failure)
            self._failure = failure
            raise Unavailable(failure) from None
        except sqlite3.DatabaseError as error:
            _log.error("the views are damaged, and are rebuilt from the topics: %s", error)
            self._caught_up = False
            await self._call(Views.empty)
            raise _Emptied("rebuilding the views") from None
