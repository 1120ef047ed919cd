"""Detection with faust's known failings played out by hand, against the real broker."""

import asyncio
import json
from contextlib import AsyncExitStack, suppress
from datetime import UTC, datetime

import pytest
from aiokafka import TopicPartition

from heeler.agents.detect import detector as agent
from heeler.cli import settings
from heeler.events.signals import DeadLetter, Delivery
from heeler.sources.reading import Context
from heeler.streams import decoding
from heeler.streams.kafka import detect_consumer
from heeler.streams.kafka.clients import Broker
from heeler.streams.kafka.provision import provision
from heeler.streams.kafka.topic_layout import TopicLayout
from heeler.streams.runtime import Meters, retry_until_available
from heeler.streams.topics import Topic
from tests.kafka import wire
from tests.service.process import Service
from tests.support.log_builder import DAY, T0, LogBuilder, at
from tests.support.needs import until

pytestmark = [pytest.mark.kafka, pytest.mark.usefixtures("prefix")]

CODES = [1000, 1001, 1002, 1003]


class Rig:
    """Four signals about one node lie on the broker, and the test decides which are delivered to whom."""

    async def open(self, stack):
        self._loaded, self._stack = settings.load(None), stack
        self._broker = Broker(self._loaded.site.kafka)
        self.layout = TopicLayout(self._broker.settings.prefix, "default", 3)
        await retry_until_available(lambda: provision(self._broker, self.layout))
        self.place = self.layout.place(Topic.SIGNALS, "default/node/n1")
        self.reader = await stack.enter_async_context(self._broker.reader())
        self.writer = await stack.enter_async_context(self._broker.writer())
        self.positions = await stack.enter_async_context(
            self._broker.positions("rig-" + self.place.topic, [self.place])
        )
        for code in CODES:
            await self.writer.write_until_stored(
                self.layout.delivery(LogBuilder().xid("n1", code).delivery())
            )
        self.records = [record async for record in self.reader.scan(self.place, 0)]

    def detector(self):
        clients = (self.reader, self.writer, self.positions)
        detector = detect_consumer.DetectConsumer(
            self._broker, self.layout, *clients, self._loaded.policy, Context(T0), Meters()
        )
        detector.assign([self.place])
        return detector

    async def deliver(self, detector, *offsets):
        for offset in offsets:
            await detector.take(self.records[offset], T0)

    async def said(self, topic, field):
        return [
            json.loads(record.value)[field] async for record in self.reader.scan(self.layout.place(topic), 0)
        ]


def on_the_rig(test):
    async def run():
        async with AsyncExitStack() as stack, asyncio.timeout(60):
            rig = Rig()
            await rig.open(stack)
            await test(rig)

    asyncio.run(run())


def test_records_that_faust_drops_or_repeats_are_each_dealt_with_once():
    async def test(rig):
        await rig.deliver(rig.detector(), 2, 0, 2, 3)
        assert await rig.said(Topic.INBOX, "code") == CODES

    on_the_rig(test)


@pytest.mark.parametrize("restarts", [False, True])
def test_a_stale_memory_from_a_frozen_worker_is_never_the_one_that_compaction_keeps(restarts):
    async def test(rig):
        detector = rig.detector()
        await rig.deliver(detector, 3)
        await detector.commit()
        place = TopicPartition(rig.layout.name(Topic.MEMORIES), rig.place.partition)
        first, *_, latest = [record async for record in rig.reader.scan(place, 0)]
        await rig.writer.write_until_stored([rig.layout.message(place, first.key.decode(), first.value)])
        await (rig.deliver(rig.detector(), 3) if restarts else detector.correct_memories())
        assert [record.value async for record in rig.reader.scan(place, 0)][-2:] == [
            first.value,
            latest.value,
        ]

    on_the_rig(test)


def test_a_backlog_that_faust_never_delivers_is_read_all_the_same():
    async def test(rig):
        sweeping = asyncio.create_task(rig.detector().sweep())
        while await rig.positions.get(rig.place) < len(CODES):
            await asyncio.sleep(0.1)
        sweeping.cancel()
        assert await rig.said(Topic.INBOX, "code") == CODES

    on_the_rig(test)


def test_a_record_whose_agent_was_cancelled_is_not_counted_as_done(monkeypatch):
    async def cancelled(messages):
        raise asyncio.CancelledError

    async def test(rig):
        detector = rig.detector()
        await rig.deliver(detector, 0)
        await detector.commit()
        with monkeypatch.context() as patch, suppress(asyncio.CancelledError):
            patch.setattr(rig.writer, "write_until_stored", cancelled)
            await rig.deliver(detector, 1)
        await detector.commit()
        assert await rig.positions.get(rig.place) == 1
        await rig.deliver(detector, 3)
        assert await rig.said(Topic.INBOX, "code") == CODES

    on_the_rig(test)


def test_a_record_that_trips_a_bug_is_a_dead_letter_and_not_a_silent_loss(monkeypatch):
    real = agent.detect
    monkeypatch.setattr(
        agent, "detect", lambda m, s, p: 1 / 0 if s.entries[0].fact.code == 1001 else real(m, s, p)
    )

    async def test(rig):
        await rig.deliver(rig.detector(), 3)
        assert await rig.said(Topic.INBOX, "code") == [1000, 1002, 1003]
        assert await rig.said(Topic.DEAD_LETTERS, "offset") == [1]

    on_the_rig(test)


def test_signals_share_a_record_and_a_bad_one_costs_only_its_line():
    async def test(rig):
        signals = [LogBuilder().xid("n1", code).delivery().signals[0] for code in (1004, 1005, 1006)]
        signals[1] = signals[1].model_copy(update={"version": 2})
        (offset,) = await rig.writer.write_until_stored(rig.layout.delivery(Delivery(signals=signals)))
        (record,) = [record async for record in rig.reader.scan(rig.place, offset)]
        await rig.detector().take(record, T0)
        assert await rig.said(Topic.INBOX, "code") == [*CODES, 1004, 1006]
        (letter,) = [one async for one in rig.reader.scan(rig.layout.place(Topic.DEAD_LETTERS), 0)]
        line = decoding.line_of(DeadLetter.model_validate_json(letter.value), record.value)
        assert line.decode() == signals[1].model_dump_json()

    on_the_rig(test)


def test_a_subject_that_has_long_been_quiet_is_deleted_from_the_broker():
    async def test(rig):
        (first,) = LogBuilder().xid("n1", 1).delivery().signals
        later = first.model_copy(update={"subject": "node/n2", "received": at(20 * DAY)})
        (message,) = rig.layout.delivery(Delivery(signals=[later]))
        (offset,) = await rig.writer.write_until_stored([message._replace(place=rig.place)])
        await rig.detector().take(await anext(rig.reader.scan(rig.place, offset)), T0)
        memories = rig.place._replace(topic=rig.layout.name(Topic.MEMORIES))
        stored = {record.key: bool(record.value) async for record in rig.reader.scan(memories, 0)}
        assert stored == {b"default/node/n1": False, b"default/node/n2": True}

    on_the_rig(test)


def test_a_detector_that_wakes_from_a_pause_does_not_act_on_what_it_remembered():
    async def test(rig):
        sleeper = rig.detector()
        await rig.deliver(sleeper, 0)
        await rig.deliver(rig.detector(), 3)
        sleeper._awake -= 60
        await rig.deliver(sleeper, 1, 2)
        assert await rig.said(Topic.INBOX, "code") == CODES

    on_the_rig(test)


def test_real_faust_started_again_and_again_on_a_backlog_loses_nothing(broker, prefix):
    with Service("--role", "decide") as service:
        for start in range(5):
            lines = (
                f"{datetime.now(UTC).isoformat()} n{start}-{n} kernel: NVRM: Xid (PCI:0000:01:00): 45, x"
                for n in range(42)
            )
            wire.produce(broker, f"{prefix}.raw.kernel.default", *map(str.encode, lines))
            with Service("--role", "detect"):
                pass  # stopped as soon as it is ready, with work in hand
        with Service("--role", "detect"):
            until(lambda: len(service.topic("findings")) >= 210)
            service.settled()
        assert [finding["count"] for finding in service.topic("findings")] == [1] * 210
