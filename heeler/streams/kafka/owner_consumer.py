"""Run a cluster's owner on whichever worker its consumer group picks.

Nothing fences a former owner, and nothing needs to. The owner is a function of the inbox, its clock included,
so two that run at once write the same bytes, and a reader drops the repeats by their sequence.
"""

import asyncio
import logging
import threading
import time
from collections.abc import Callable, Collection
from contextlib import AsyncExitStack, suppress
from datetime import UTC, datetime
from typing import TypeVar

from aiokafka import ConsumerRebalanceListener, ConsumerRecord, TopicPartition

from heeler.agents.owner import Owner, configuration
from heeler.agents.state.store import Row, State
from heeler.errors import HeelerError
from heeler.events.inbox import Tick
from heeler.policies.policy import Policy
from heeler.streams import decoding
from heeler.streams.kafka.clients import Broker, CommittedOffsets, Reader, Writer
from heeler.streams.kafka.group_watchdog import until_stranded
from heeler.streams.kafka.snapshot_writer import SnapshotWriter
from heeler.streams.kafka.snapshots import EncodedRows
from heeler.streams.kafka.topic_layout import KafkaMessage, TopicLayout
from heeler.streams.runtime import Meters, Unavailable, retry_until_available
from heeler.streams.topics import Topic

T = TypeVar("T")

_log = logging.getLogger(__name__)

_LONGEST_WAIT = 0.5  # seconds; it bounds how late a lost election or a jump of the clock is noticed
_LAST_WORDS = 5


class _Election(ConsumerRebalanceListener):  # type: ignore[misc]
    def __init__(self, inbox: TopicPartition) -> None:
        self._inbox = inbox
        self.won: bool | None = None

    def on_partitions_revoked(self, revoked: Collection[TopicPartition]) -> None:
        """Do nothing. Most rebalances give the inbox back, so the owner works on until it hears otherwise."""

    def on_partitions_assigned(self, assigned: Collection[TopicPartition]) -> None:
        self.won = self._inbox in assigned


class OwnerConsumer:
    def __init__(self, broker: Broker, layout: TopicLayout, policy: Policy, meters: Meters) -> None:
        self._broker, self._layout, self.policy, self._meters = broker, layout, policy, meters
        self._election = _Election(layout.place(Topic.INBOX))
        self._term: _Leadership | None = None

    @property
    def owns(self) -> bool:
        return self._term is not None and self._term.recovered

    @property
    def ready(self) -> bool:
        return self._election.won is False or self.owns

    async def consult(self, question: Callable[[Owner], T], offset: int) -> T | None:
        """Ask the owner something, once it has read the inbox up to an offset."""
        while (term := self._term) and term.recovered:
            if term.has_read(offset):
                return await term.consult(question)
            await asyncio.sleep(0.01)
        return None

    async def run(self) -> None:
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(self._stand())
            await self._serve()  # in this task, so that it has handed over before the group is left

    async def _stand(self) -> None:
        broker, group, inbox = self._broker, self._layout.group("owners"), self._layout.place(Topic.INBOX)
        session = int(broker.settings.session_timeout.total_seconds() * 1000)
        options = {"session_timeout_ms": session, "heartbeat_interval_ms": session // 8}
        while True:
            async with broker.consumer(group_id=group, **options) as member, asyncio.TaskGroup() as tasks:
                member.subscribe([inbox.topic], listener=self._election)
                stranded = tasks.create_task(until_stranded(broker, group, [inbox]))
                while not stranded.done():  # a member that never polls is put out of its group
                    member.pause(*member.assignment())
                    with suppress(Unavailable):
                        async with broker.exchange():
                            await member.getmany(timeout_ms=0, max_records=1)
                    await asyncio.sleep(_LONGEST_WAIT)

    async def _serve(self) -> None:
        broker, layout = self._broker, self._layout
        while True:
            while not self._election.won:
                await asyncio.sleep(0.05)
            async with AsyncExitStack() as stack:
                places = [layout.place(Topic.INBOX), layout.place(Topic.SNAPSHOTS)]
                positions = await stack.enter_async_context(broker.positions(layout.group("decided"), places))
                reader = await stack.enter_async_context(broker.reader(wait_ms=100))
                writer = await stack.enter_async_context(broker.writer())
                self._term = term = _Leadership(broker, layout, reader, writer, positions, self._meters)
                stack.push_async_callback(term.saver.abandon)
                try:
                    await term.recover(self.policy)
                    _log.info("this worker now owns the cluster %s", layout.cluster)
                    while self._election.won:
                        await term.configure(self.policy)
                        await term.advance()
                    _log.info("another worker now owns the cluster %s", layout.cluster)
                except asyncio.CancelledError:
                    with suppress(Unavailable):
                        async with broker.exchange(_LAST_WORDS):
                            await term.hand_over()
                    raise
                finally:
                    self._term = None


class _Leadership:
    """One worker's time as the owner."""

    def __init__(
        self,
        broker: Broker,
        layout: TopicLayout,
        reader: Reader,
        writer: Writer,
        positions: CommittedOffsets,
        meters: Meters,
    ) -> None:
        self.recovered = False
        self.saver = SnapshotWriter(broker, layout, reader, writer, positions)
        self._retrying, self._layout = retry_until_available, layout
        self._reader, self._writer, self._positions = reader, writer, positions
        self._meters = meters
        self._policy: Policy | None = None
        self._turn = threading.Lock()  # at the owner, which works in other threads
        self._inbox = layout.place(Topic.INBOX)
        self._owner, self._draft = Owner(layout.cluster, State()), EncodedRows()
        self._next = self._published = 0  # inbox offsets
        self._stepping = False  # the state has moved past what is acknowledged
        self._asked = -1  # the offset of the last record that this worker appended

    async def recover(self, policy: Policy) -> None:
        self._published = await self._retrying(lambda: self._positions.get(self._inbox))
        if snapshot := await self.saver.newest():
            await asyncio.to_thread(self._restore, snapshot.rows)
            self._next = snapshot.offset
        beginning = await self._retrying(lambda: self._reader.beginning(self._inbox))
        if self._next < min(beginning, self._published):
            raise HeelerError(
                f"{self._inbox.topic} has lost the records from offset {self._next}, and no snapshot "
                "covers them: restore the topics, or choose another kafka.prefix"
            )
        if snapshot and self._next < beginning:
            _log.error("%d inbox records expired before an owner read them", beginning - self._next)
        end = (await self._retrying(lambda: self._reader.ends([self._inbox])))[self._inbox]
        while self._next < end:
            await self._take(_LONGEST_WAIT)
        await self.configure(policy)
        self.recovered = True

    async def configure(self, policy: Policy) -> None:
        """Put this worker's policy in force.

        No task is claimed under a policy that this worker has replaced.
        """
        if policy is self._policy:
            return
        wanted = configuration(self._layout.cluster, policy, datetime.now(UTC))
        if not self._owner.is_configured_as(wanted):
            (self._asked,) = await self._writer.write_until_stored(self._layout.inbox([wanted]))
            while not self.has_read(self._asked + 1):
                await self._take(_LONGEST_WAIT)
        self._policy = policy

    def has_read(self, offset: int) -> bool:
        return self._next >= offset

    async def consult(self, question: Callable[[Owner], T]) -> T:
        return await self._in_turn(lambda: question(self._owner))

    async def advance(self) -> None:
        due, now, patience = self._owner.due, datetime.now(UTC), _LONGEST_WAIT
        if not self._owner.is_due(now):
            patience = min((due - now).total_seconds(), patience) if due else patience
        elif self._asked < self._next:
            tick = Tick(cluster=self._layout.cluster, time=now)
            (self._asked,) = await self._writer.write_until_stored(self._layout.inbox([tick]))
        await self._take(patience)
        if self.saver.is_due() and self._next > self.saver.offset:
            await self._save()

    async def hand_over(self) -> None:
        """Spare the successor a replay, which a later release might not repeat byte for byte."""
        await self.saver.finish()
        if self.recovered and self._next > self.saver.offset and not self._stepping:
            await self._save()
            await self.saver.finish()

    async def _take(self, seconds: float) -> None:
        records, following = await self._retrying(
            lambda: self._reader.wait(self._inbox, self._next, 500, seconds)
        )
        if records:
            self._stepping = True
            await self._writer.write_until_stored(await self._in_turn(lambda: self._step(records)))
        self._next, self._stepping = following, False
        if following > self._published:
            self._published = following
            await self._retrying(lambda: self._positions.set({self._inbox: following}))

    def _step(self, records: list[ConsumerRecord]) -> list[KafkaMessage]:
        layout, started = self._layout, time.thread_time()
        messages: list[KafkaMessage] = []
        for stored in records:
            if layout.is_foreign(stored):
                continue
            value = stored.value or b""
            try:
                record = decoding.inbox_record(value)
            except ValueError as error:
                now = datetime.now(UTC)
                letter = decoding.dead_letter(
                    layout.cluster, Topic.INBOX, stored.partition, stored.offset, value, error, now
                )
                if stored.offset >= self._published:
                    messages.append(layout.dead_letter(letter))
                continue
            outputs = self._owner.step(record) if record.cluster == layout.cluster else []
            if stored.offset >= self._published:  # else a predecessor saw these acknowledged
                messages += layout.outputs(outputs)
                self._meters.took("owner", record)
        self.saver.unsaved_work += time.thread_time() - started
        return messages

    async def _save(self) -> None:
        """All outputs so far have been acknowledged, so a successor may start from here."""
        rows = await self._in_turn(lambda: self._draft.after(self._owner.take_changes()))
        self.saver.begin(self._next, rows)

    def _restore(self, rows: list[Row]) -> None:
        self._owner = Owner(self._layout.cluster, State(rows))
        self._draft.after(rows)

    async def _in_turn(self, work: Callable[[], T]) -> T:
        def alone() -> T:
            with self._turn:
                return work()

        return await asyncio.to_thread(alone)
