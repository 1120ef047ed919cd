"""A runtime and its views. A question first brings the views up to date, so any worker gives one answer."""

import asyncio
import sqlite3
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from typing import TypeVar

from heeler.console.fleet.surveyor import Surveyor
from heeler.streams.runtime import Runtime, Unavailable
from heeler.streams.topics import Topic
from heeler.views.database import Views

T = TypeVar("T")

_FOLLOW_EVERY = 1  # seconds; it keeps short what a question has to catch up on


class Service:
    def __init__(self, runtime: Runtime, views: Views) -> None:
        self.runtime = runtime
        self.surveyor = Surveyor(runtime)
        self._views = views
        self._thread = ThreadPoolExecutor(1, "views")
        self._turn = asyncio.Lock()
        self._caught_up = False

    @property
    def trouble(self) -> str | None:
        return self.runtime.trouble or (None if self._caught_up else "rebuilding the views")

    async def follow(self) -> None:
        while True:
            with suppress(Unavailable):
                await self._catch_up()
            await asyncio.sleep(_FOLLOW_EVERY if self._caught_up else 0.1)

    async def ask(self, question: Callable[[Views], T]) -> T:
        await self._catch_up()
        return await self._call(question)

    def close(self) -> None:
        self._thread.shutdown()

    async def _catch_up(self) -> None:
        async with self._turn:
            for topic in (Topic.INCIDENTS, Topic.DEAD_LETTERS):
                await self._fold(topic)
            self._caught_up = True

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
            raise Unavailable(f"cannot update the views: {error}") from None
