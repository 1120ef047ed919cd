"""aiokafka's clients, with deadlines. Whatever the broker may get over comes out as `Unavailable`."""

import asyncio
import logging
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable, Mapping, Sequence
from contextlib import asynccontextmanager, suppress
from functools import partial
from typing import Any, NamedTuple, TypeVar

from aiokafka import AIOKafkaConsumer, AIOKafkaProducer, ConsumerRecord, TopicPartition, errors
from aiokafka.admin import AIOKafkaAdminClient
from aiokafka.conn import create_conn

from heeler.errors import HeelerError
from heeler.events.record import batches
from heeler.streams.kafka.settings import KafkaSettings, servers
from heeler.streams.kafka.topic_layout import KafkaMessage
from heeler.streams.runtime import Unavailable, retry_until_available

T = TypeVar("T")

_log = logging.getLogger(__name__)
_DEADLINE = 10  # seconds for one exchange with the broker
_GOODBYE = 3  # seconds to close a client
_IN_FLIGHT_BYTES = 4 * 1024 * 1024
_REFUSALS = (
    errors.AuthenticationFailedError,
    errors.SaslAuthenticationFailed,
    errors.UnsupportedSaslMechanismError,
    errors.IllegalSaslStateError,
    errors.TopicAuthorizationFailedError,
    errors.GroupAuthorizationFailedError,
    errors.ClusterAuthorizationFailedError,
    errors.InvalidSessionTimeoutError,
    errors.MessageSizeTooLargeError,
)


class FetchedRecords(NamedTuple):
    records: list[ConsumerRecord]
    next: int
    end: int


class Broker:
    def __init__(self, settings: KafkaSettings) -> None:
        self.settings = settings
        self.servers = servers(settings.broker or "")
        self.ssl_context, self.password = settings.ssl_context(), settings.password()
        transport = "SSL" if settings.tls else "PLAINTEXT"
        self._options = {
            "bootstrap_servers": self.servers,
            "client_id": "heeler",
            "request_timeout_ms": 1000 * (_DEADLINE + int(settings.session_timeout.total_seconds())),
            "security_protocol": f"SASL_{transport}" if settings.sasl else transport,
            "ssl_context": self.ssl_context,
            "sasl_mechanism": settings.sasl or "PLAIN",
            "sasl_plain_username": settings.username,
            "sasl_plain_password": self.password,
        }

    @asynccontextmanager
    async def exchange(self, seconds: float = _DEADLINE) -> AsyncIterator[None]:
        where = f"the broker at {','.join(self.servers)}"
        try:
            async with asyncio.timeout(seconds):
                yield
        except _REFUSALS as error:
            raise HeelerError(f"{where} refused Heeler: {error}") from None
        except TimeoutError:
            raise Unavailable(f"{where} did not answer in {seconds:g} s") from None
        except (errors.KafkaError, OSError) as error:
            raise Unavailable(f"{where} is unavailable ({error})") from None

    @asynccontextmanager
    async def admin(self) -> AsyncIterator[AIOKafkaAdminClient]:
        admin = AIOKafkaAdminClient(**self._options)
        try:
            async with self.exchange():
                try:
                    await admin.start()
                except errors.KafkaConnectionError:
                    await self._knock()
                    raise
                yield admin
        finally:
            await close(admin.close())

    @asynccontextmanager
    async def consumer(self, **options: Any) -> AsyncIterator[AIOKafkaConsumer]:
        options = {"enable_auto_commit": False, "auto_offset_reset": "earliest", **options}
        async with self._started(lambda: AIOKafkaConsumer(**self._options, **options)) as consumer:
            yield consumer

    @asynccontextmanager
    async def writer(self, compression: str | None = None) -> AsyncIterator["Writer"]:
        # Not idempotent: every reader copes with repeats, and aiokafka cannot recover a broken sequence.
        def producer() -> AIOKafkaProducer:
            return AIOKafkaProducer(
                **self._options, acks="all", compression_type=compression, max_batch_size=256 * 1024
            )

        async with self._started(producer) as started:
            yield Writer(self, started)

    @asynccontextmanager
    async def reader(self, wait_ms: int = 20) -> AsyncIterator["Reader"]:
        """Open a reader. `wait_ms` is how long the broker may hold a fetch, and so any request behind it."""
        async with self.consumer(fetch_max_wait_ms=wait_ms) as consumer:
            yield Reader(self, consumer)

    @asynccontextmanager
    async def positions(
        self, group: str, places: Sequence[TopicPartition]
    ) -> AsyncIterator["CommittedOffsets"]:
        async with self.consumer(group_id=group) as consumer:
            consumer.assign(places)
            consumer.pause(*places)
            yield CommittedOffsets(self, consumer)

    async def _knock(self) -> None:
        """Raise the reason why the broker cannot be reached. aiokafka does not say why it could not connect.

        A bare connection raises the reason.
        """
        host, _, port = self.servers[0].rpartition(":")
        options = {name: value for name, value in self._options.items() if name != "bootstrap_servers"}
        (await create_conn(host.strip("[]"), int(port), **options)).close()

    @asynccontextmanager
    async def _started(self, make: Callable[[], Any]) -> AsyncIterator[Any]:
        async def start() -> Any:
            client = make()
            try:
                async with self.exchange():
                    await client.start()
            except BaseException:
                await close(client.stop())
                raise
            return client

        client = await retry_until_available(start)
        try:
            yield client
        finally:
            await close(client.stop())


class Writer:
    def __init__(self, broker: Broker, producer: AIOKafkaProducer) -> None:
        self._broker, self._producer = broker, producer

    async def write(self, messages: Iterable[KafkaMessage]) -> list[int]:
        """Returns their offsets, once every replica that is in step has them."""
        offsets: list[int] = []
        for batch in batches(messages, lambda message: len(message.value or b""), _IN_FLIGHT_BYTES):
            async with self._broker.exchange():
                sent = [
                    await self._producer.send(
                        place.topic, value, key.encode(), place.partition, headers=list(headers)
                    )
                    for place, key, value, headers in batch
                ]
                for result in await asyncio.gather(*sent, return_exceptions=True):
                    if isinstance(result, BaseException):
                        raise result
                    offsets.append(result.offset)
        return offsets

    async def write_until_stored(self, messages: Iterable[KafkaMessage]) -> list[int]:
        kept = list(messages)
        return await retry_until_available(lambda: self.write(kept))


class Reader:
    """Reads any partition from any offset, outside any group."""

    def __init__(self, broker: Broker, consumer: AIOKafkaConsumer) -> None:
        self._broker, self._consumer = broker, consumer
        self._turn = asyncio.Lock()

    async def ends(self, places: Iterable[TopicPartition]) -> dict[TopicPartition, int]:
        async with self._broker.exchange():
            return dict(await self._consumer.end_offsets(list(places)))

    async def beginning(self, place: TopicPartition) -> int:
        async with self._broker.exchange():
            return int((await self._consumer.beginning_offsets([place]))[place])

    async def read(self, place: TopicPartition, start: int, most: int = 500) -> FetchedRecords:
        """Some of what is there now."""
        end = (await self.ends([place]))[place]
        while start < end:
            records, following = await self.wait(place, start, most, 1)
            if following > start:
                return FetchedRecords(records, following, end)
        return FetchedRecords([], start, end)

    async def scan(self, place: TopicPartition, start: int) -> AsyncIterator[ConsumerRecord]:
        """All that is there now, waiting out any outage."""
        end = (await retry_until_available(lambda: self.ends([place])))[place]
        while start < end:
            records, start = await retry_until_available(partial(self.wait, place, start, 500, 1))
            for record in records:
                yield record

    async def wait(
        self, place: TopicPartition, start: int, most: int, seconds: float
    ) -> tuple[list[ConsumerRecord], int]:
        """Whatever comes within a time, and the offset after it."""
        consumer = self._consumer
        async with self._turn, self._broker.exchange():
            if consumer.assignment() != {place}:
                consumer.assign([place])
                consumer.seek(place, start)
            elif await consumer.position(place) != start:
                consumer.seek(place, start)
            found = await consumer.getmany(timeout_ms=int(seconds * 1000), max_records=most)
            records = [record for record in found.get(place, []) if record.offset >= start]
            return records, max(start, await consumer.position(place))


class CommittedOffsets:
    """How far the work on each partition is known to be done. Kafka's own tools show it as a group's lag."""

    def __init__(self, broker: Broker, consumer: AIOKafkaConsumer) -> None:
        self._broker, self._consumer = broker, consumer

    async def get(self, place: TopicPartition) -> int:
        async with self._broker.exchange():
            return int(await self._consumer.committed(place) or 0)

    async def total(self, places: Iterable[TopicPartition]) -> int:
        """The sum of the committed offsets, in one request."""
        async with self._broker.exchange():
            return sum(found or 0 for found in await asyncio.gather(*map(self._consumer.committed, places)))

    async def set(self, offsets: Mapping[TopicPartition, int]) -> None:
        async with self._broker.exchange():
            await self._consumer.commit(dict(offsets))


async def close(closing: Awaitable[None]) -> None:
    """Close a client, and give up after a while.

    A client that cannot say goodbye is left behind, since nothing that was acknowledged depends on it.
    """
    task = asyncio.ensure_future(closing)
    await asyncio.wait([task], timeout=_GOODBYE)
    if task.done():
        with suppress(Exception, asyncio.CancelledError):
            task.result()
    task.cancel()
