"""Where a collector delivers: to the service's API, or straight to its topics."""

from contextlib import AsyncExitStack
from datetime import UTC, datetime

import httpx

from heeler.cli.client.connection import Connection, retry_after, trouble
from heeler.errors import BadInput, Busy, HeelerError
from heeler.events.record import plain
from heeler.events.signals import TELEMETRY_HEADER, Delivery
from heeler.sources.collectors.forwarder import Refused
from heeler.streams.kafka.clients import Broker, Writer
from heeler.streams.kafka.settings import KafkaSettings
from heeler.streams.kafka.topic_layout import COMPRESSION, TopicLayout
from heeler.streams.topics import Topic

_TIMEOUT = httpx.Timeout(60, connect=5)


class HttpSink:
    def __init__(self, reach: Connection) -> None:
        self.name = f"delivery to {reach.url}"
        self._http = httpx.AsyncClient(timeout=_TIMEOUT, **reach.options)

    async def deliver(self, delivery: Delivery) -> None:
        body = delivery.model_copy(update={"sent": datetime.now(UTC)}).model_dump_json()
        headers = {TELEMETRY_HEADER: "1"} if delivery.is_telemetry else {}
        try:
            response = await self._http.post("/private/deliveries", content=body, headers=headers)
        except httpx.HTTPError as error:
            raise HeelerError(f"cannot reach it: {trouble(error)}") from None
        if response.status_code != 202:  # a 200 comes from some other program, which has stored nothing
            problem = f"it answered {response.status_code}: {plain(response.text, 300)}"
            if seconds := retry_after(response):
                raise Busy(problem, seconds)
            raise (Refused if response.status_code in (400, 413) else HeelerError)(problem)

    async def close(self) -> None:
        await self._http.aclose()


class KafkaSink:
    """It creates no topic, and takes the number of partitions from those that the service made."""

    def __init__(self, settings: KafkaSettings, cluster: str) -> None:
        self.name = f"delivery to {settings.broker}"
        self._broker, self._cluster = Broker(settings), cluster
        self._opened = AsyncExitStack()
        self._connection: tuple[TopicLayout, Writer] | None = None

    async def deliver(self, delivery: Delivery) -> None:
        layout, writer = self._connection = self._connection or await self._connect()
        try:
            messages = list(layout.delivery(delivery.received(self._cluster, datetime.now(UTC))))
        except BadInput as error:
            raise Refused(str(error)) from None
        await writer.write(messages)

    async def close(self) -> None:
        await self._opened.aclose()

    async def _connect(self) -> tuple[TopicLayout, Writer]:
        prefix = self._broker.settings.prefix
        signals = TopicLayout(prefix, self._cluster, 1).name(Topic.SIGNALS)
        async with self._broker.admin() as admin:
            found = await admin.describe_topics([signals]) if signals in await admin.list_topics() else []
        if not found or not found[0]["partitions"]:
            raise HeelerError(f"there is no topic {signals} yet; `heeler run` creates it")
        layout = TopicLayout(prefix, self._cluster, len(found[0]["partitions"]))
        return layout, await self._opened.enter_async_context(self._broker.writer(COMPRESSION))
