"""The faust application that shares detection out among the workers.

It has no tables, no web server, no leader and no transactions, and it declares no topics.
"""

import asyncio
import logging
from collections.abc import Collection
from contextlib import suppress
from tempfile import TemporaryDirectory
from typing import Any

import faust
from aiokafka import TopicPartition
from faust.types import TP
from faust.types.auth import CredentialsT

from heeler.streams.kafka.clients import Broker, close
from heeler.streams.kafka.detect_consumer import INPUTS, DetectConsumer, written_at
from heeler.streams.kafka.group_watchdog import until_stranded
from heeler.streams.kafka.topic_layout import TopicLayout

_log = logging.getLogger(__name__)
_RESTART = 2  # seconds
_BUFFERED = 256  # records; faust's own 4,096 would take 512 MiB of a backlog of telemetry


async def deliver(
    detecting: DetectConsumer, broker: Broker, layout: TopicLayout, places: Collection[TopicPartition]
) -> None:
    """Run faust until cancelled, starting it again if it gives up. A failure of detection's own is raised."""
    failure: asyncio.Future[None] = asyncio.get_running_loop().create_future()
    while True:
        with TemporaryDirectory() as scratch:
            app = _application(detecting, broker, layout, scratch, failure)
            running = asyncio.create_task(_run(app))
            stranded = asyncio.create_task(until_stranded(broker, layout.group("detectors"), places))
            try:
                done, _ = await asyncio.wait(
                    [running, stranded, failure], return_when=asyncio.FIRST_COMPLETED
                )
            finally:
                running.cancel()
                stranded.cancel()
                await close(app.stop())
        detecting.assign(None)
        for finished in done:
            finished.result()


async def _run(app: faust.App) -> None:
    try:
        await app.start()
        while not app.should_stop:
            await asyncio.sleep(0.5)
        reason = app.crash_reason
    except Exception as error:
        reason = error
    _log.warning("faust stopped (%r), and is being started again", reason)
    await asyncio.sleep(_RESTART)


def _application(
    detecting: DetectConsumer,
    broker: Broker,
    layout: TopicLayout,
    scratch: str,
    failure: asyncio.Future[None],
) -> faust.App:
    session = broker.settings.session_timeout.total_seconds()
    app = faust.App(
        layout.group("detectors"),
        broker=[f"kafka://{server}" for server in broker.servers],
        broker_credentials=_credentials(broker),
        broker_session_timeout=session,
        broker_rebalance_timeout=session,
        broker_heartbeat_interval=session / 8,
        broker_request_timeout=session + 10,
        consumer_auto_offset_reset="earliest",
        datadir=scratch,
        key_serializer="raw",
        value_serializer="raw",
        stream_buffer_maxsize=_BUFFERED,
        stream_wait_empty=False,
        table_standby_replicas=0,
        topic_allow_declare=False,
        topic_disable_leader=True,
        web_enabled=False,
        web_bind="127.0.0.1",
    )

    @app.agent(app.topic(*map(layout.name, INPUTS)), name="detect")
    async def detect(stream: faust.StreamT[bytes]) -> None:
        async for event in stream.events():
            message = event.message
            try:
                await detecting.take(message, written_at(message.timestamp))
            except Exception as error:
                with suppress(asyncio.InvalidStateError):
                    failure.set_exception(error)

    async def assigned(sender: Any, places: Collection[TP], **_: Any) -> None:
        detecting.assign([TopicPartition(place.topic, place.partition) for place in places])

    app.on_partitions_assigned.connect(assigned)  # type: ignore[arg-type]
    return app


def _credentials(broker: Broker) -> CredentialsT | None:
    settings = broker.settings
    if settings.sasl:
        return faust.SASLCredentials(
            username=settings.username,
            password=broker.password,
            ssl_context=broker.ssl_context,
            mechanism=settings.sasl,
        )
    return faust.SSLCredentials(broker.ssl_context) if broker.ssl_context else None
