"""One process on Kafka: it takes input and reads output, and may also detect and decide."""

import asyncio
import logging
from collections.abc import Callable, Collection
from contextlib import AsyncExitStack, suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import TypeVar

from aiokafka import TopicPartition

from heeler.agents.owner import Owner
from heeler.events.inbox import InboxRecord
from heeler.events.signals import DeadLetter, Delivery, Receipt
from heeler.policies.policy import Policy
from heeler.sources.reading import Context
from heeler.streams.kafka.clients import Broker, CommittedOffsets, Reader, Writer
from heeler.streams.kafka.detect_consumer import INPUTS, DetectConsumer
from heeler.streams.kafka.owner_consumer import OwnerConsumer
from heeler.streams.kafka.provision import provision
from heeler.streams.kafka.settings import KafkaSettings
from heeler.streams.kafka.topic_layout import TopicLayout
from heeler.streams.runtime import Meters, Offsets, Page, Stored, Unavailable, retry_until_available
from heeler.streams.topics import Topic

T = TypeVar("T")

_log = logging.getLogger(__name__)
_PROBE_EVERY, _PROBE_DEADLINE = 1, 4  # seconds


@dataclass(frozen=True)
class _Connection:
    places: dict[Topic, list[TopicPartition]]
    reader: Reader
    writer: Writer
    detected: CommittedOffsets
    decided: CommittedOffsets


class Worker:
    def __init__(
        self, settings: KafkaSettings, cluster: str, roles: Collection[str], policy: Policy, context: Context
    ) -> None:
        self.cluster, self.meters = cluster, Meters()
        self._broker, self._layout = (
            Broker(settings),
            TopicLayout(settings.prefix, cluster, settings.partitions),
        )
        self._roles, self._policy, self._context = roles, policy, context
        self._owner_consumer = (
            OwnerConsumer(self._broker, self._layout, policy, self.meters) if "decide" in roles else None
        )
        self._detect_consumer: DetectConsumer | None = None
        self._connection: _Connection | None = None
        self._outage: str | None = None

    @property
    def trouble(self) -> str | None:
        if self._outage or self._connection is None:
            return self._outage or "connecting to the broker"
        if "detect" in self._roles and not (self._detect_consumer and self._detect_consumer.ready):
            return "recovering the detectors' state"
        return (
            "recovering the owner's state"
            if self._owner_consumer and not self._owner_consumer.ready
            else None
        )

    @property
    def owns(self) -> bool:
        return self._owner_consumer is not None and self._owner_consumer.owns

    async def run(self) -> None:
        broker, layout = self._broker, self._layout
        places = await retry_until_available(self._provision)
        inputs = [place for topic in INPUTS for place in places[topic]]
        async with AsyncExitStack() as stack:
            self._connection = connection = _Connection(
                places,
                await stack.enter_async_context(broker.reader()),
                await stack.enter_async_context(broker.writer()),
                await stack.enter_async_context(broker.positions(layout.group("detected"), inputs)),
                await stack.enter_async_context(
                    broker.positions(layout.group("decided"), places[Topic.INBOX])
                ),
            )
            stack.callback(setattr, self, "_connection", None)
            try:
                async with asyncio.TaskGroup() as tasks:
                    tasks.create_task(self._probe(connection.reader))
                    if self._owner_consumer:
                        tasks.create_task(self._owner_consumer.run())
                    if "detect" in self._roles:
                        tasks.create_task(self._detect(connection, inputs))
            except ExceptionGroup as group:
                raise _first(group) from None

    async def accept(self, delivery: Delivery) -> Receipt:
        messages = list(self._layout.delivery(delivery.received(self.cluster, datetime.now(UTC))))
        await self._connected().writer.write(messages)
        return Receipt(stored=len(delivery.signals), dead_letters=len(delivery.dead_letters))

    async def tell_owner(self, record: InboxRecord) -> None:
        await self._connected().writer.write(self._layout.inbox([record]))

    async def consult(self, question: Callable[[Owner], T], up_to_date: bool = False) -> T | None:
        if self._owner_consumer is None or not self.owns:
            return None
        inbox, reader = self._layout.place(Topic.INBOX), self._connected().reader
        return await self._owner_consumer.consult(
            question, (await reader.ends([inbox]))[inbox] if up_to_date else 0
        )

    async def configure(self, policy: Policy) -> None:
        self._policy = policy
        if self._detect_consumer:
            self._detect_consumer.policy = policy
        if self._owner_consumer:
            self._owner_consumer.policy = policy

    async def read(self, topic: Topic, start: int, most: int) -> Page:
        reader = self._connected().reader
        while True:
            records, start, end = await reader.read(self._layout.place(topic), start, most)
            ours = [
                Stored(
                    record.offset,
                    (record.key or b"").decode(errors="replace"),
                    record.value.decode(errors="replace"),
                )
                for record in records
                if self._layout.is_ours(record)
            ]
            if ours or start >= end:
                return Page(ours, start, end)

    async def original(self, letter: DeadLetter) -> bytes | None:
        place = TopicPartition(self._layout.name(Topic(letter.topic or "")), letter.partition or 0)
        batch = await self._connected().reader.read(place, letter.offset or 0, 1)
        return next((record.value or b"" for record in batch.records if record.offset == letter.offset), None)

    async def offsets(self) -> Offsets:
        connection = self._connected()
        places, inbox = connection.places, self._layout.place(Topic.INBOX)
        ends = await connection.reader.ends(place for some in places.values() for place in some)
        positions = {topic: await connection.detected.total(places[topic]) for topic in INPUTS}
        positions[Topic.INBOX] = await connection.decided.get(inbox)
        totals = {topic: sum(ends[place] for place in some) for topic, some in places.items()}
        ours = totals | {Topic.INBOX: ends[inbox]}
        return Offsets(
            totals, positions, {topic: max(ours[topic] - at, 0) for topic, at in positions.items()}
        )

    def _connected(self) -> _Connection:
        """Fail at once, so that requests do not pile up in the producer while the broker is away."""
        if self._outage or self._connection is None:
            raise Unavailable(self.trouble)
        return self._connection

    async def _provision(self) -> dict[Topic, list[TopicPartition]]:
        try:
            places = await provision(self._broker, self._layout)
        except Unavailable as error:
            self._report(str(error))
            raise
        self._report(None)
        return places

    async def _probe(self, reader: Reader) -> None:
        while True:
            try:
                async with self._broker.exchange(_PROBE_DEADLINE):
                    await reader.ends([self._layout.place(Topic.INBOX)])
                self._report(None)
            except Unavailable as error:
                self._report(str(error))
            await asyncio.sleep(_PROBE_EVERY)

    def _report(self, outage: str | None) -> None:
        if outage and outage != self._outage:
            _log.warning("%s; trying again with backoff", outage)
        elif self._outage and not outage:
            _log.info("the broker is back")
        self._outage = outage

    async def _detect(self, connection: _Connection, inputs: list[TopicPartition]) -> None:
        from heeler.streams.kafka.faust_app import deliver  # a worker that does not detect never loads faust

        broker, layout = self._broker, self._layout
        async with broker.reader() as reader:
            self._detect_consumer = detecting = DetectConsumer(
                broker,
                layout,
                reader,
                connection.writer,
                connection.detected,
                self._policy,
                self._context,
                self.meters,
            )
            try:
                async with asyncio.TaskGroup() as tasks:
                    tasks.create_task(detecting.keep_awake())
                    tasks.create_task(detecting.sweep())
                    tasks.create_task(deliver(detecting, broker, layout, inputs))
            finally:
                with suppress(Unavailable):
                    async with broker.exchange(1):
                        await detecting.commit()


def _first(error: BaseException) -> BaseException:
    return _first(error.exceptions[0]) if isinstance(error, BaseExceptionGroup) else error
