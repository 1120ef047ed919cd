"""A cluster's audit topic, read straight from the broker. It joins no group and writes nothing."""

import asyncio
from contextlib import AsyncExitStack

from heeler.errors import HeelerError
from heeler.streams.audit.reader import Leaf
from heeler.streams.audit.verify import parsed
from heeler.streams.kafka.clients import Broker, Reader
from heeler.streams.kafka.settings import KafkaSettings
from heeler.streams.kafka.topic_layout import TopicLayout
from heeler.streams.topics import Topic


class BrokerTrail:
    def __init__(self, settings: KafkaSettings, cluster: str) -> None:
        self._broker, self._layout = (
            Broker(settings),
            TopicLayout(settings.prefix, cluster, settings.partitions),
        )
        self._runner, self._stack = asyncio.Runner(), AsyncExitStack()
        self._reader: Reader | None = None

    def page(self, start: int, most: int) -> Leaf:
        return self._runner.run(self._page(start, most))

    def close(self) -> None:
        with self._runner:
            self._runner.run(self._stack.aclose())

    async def _page(self, start: int, most: int) -> Leaf:
        self._reader = self._reader or await self._connect()
        while True:
            records, start, end = await self._reader.read(self._layout.place(Topic.AUDIT), start, most)
            ours = [
                (record.offset, parsed(record.value)) for record in records if self._layout.is_ours(record)
            ]
            if ours or start >= end:
                return Leaf(ours, start)

    async def _connect(self) -> Reader:
        topic = self._layout.name(Topic.AUDIT)
        async with self._broker.admin() as admin:  # a consumer that asked for it might have it created
            if topic not in await admin.list_topics():
                raise HeelerError(f"the broker has no topic {topic}; is kafka.prefix right?")
        async with self._broker.exchange():
            return await self._stack.enter_async_context(self._broker.reader())
