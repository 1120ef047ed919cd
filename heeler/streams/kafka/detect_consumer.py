"""Detection on Kafka: raw records to signals, and signals to the inbox.

faust shares out the partitions and delivers their records, but its word is not taken for what was done. It
can drop records after a rebalance, and it acknowledges one whose agent raised or was cancelled. So each
partition has a cursor of its own, which moves only past records whose results the broker has. Whatever faust
skips, or is late with, the cursor reads for itself.
"""

import asyncio
import logging
import time
from collections.abc import AsyncIterator, Collection
from dataclasses import dataclass, field
from datetime import UTC, datetime
from functools import partial

from aiokafka import TopicPartition

from heeler.agents.detect.detector import Changes, Detector
from heeler.events.record import MAX_RECORD_BYTES, plain
from heeler.policies.policy import Policy
from heeler.sources.reading import Context
from heeler.streams import decoding, raw
from heeler.streams.kafka.clients import Broker, CommittedOffsets, Reader, Writer
from heeler.streams.kafka.topic_layout import Delivered, KafkaMessage, TopicLayout
from heeler.streams.runtime import Meters, retry_until_available
from heeler.streams.topics import RAW, Topic

_log = logging.getLogger(__name__)

INPUTS = (Topic.SIGNALS, *RAW)
_SWEEP = 0.5  # seconds between looks for records that faust has not delivered
_AUDIT = 60  # seconds between looks for memories that another worker has written
_REFRESH = 3600  # a broker forgets offsets that go long without a commit


@dataclass
class _Cursor:
    place: TopicPartition
    next: int
    detector: Detector = field(default_factory=lambda: Detector(MAX_RECORD_BYTES))
    committed: int | None = None
    swept: int = 0  # the partition's end at the last sweep
    memories_read: int = 0  # the offset up to which the stored memories are known to be the latest
    memories_written: int = 0  # by this cursor, since then


class DetectConsumer:
    def __init__(
        self,
        broker: Broker,
        layout: TopicLayout,
        reader: Reader,
        writer: Writer,
        positions: CommittedOffsets,
        policy: Policy,
        context: Context,
        meters: Meters,
    ) -> None:
        self._broker, self._layout, self._meters = broker, layout, meters
        self.policy, self._context = policy, context
        self._reader, self._writer, self._positions = reader, writer, positions
        self._topics = {layout.name(topic): topic for topic in INPUTS}
        self._assigned: set[TopicPartition] | None = None
        self._cursors: dict[TopicPartition, _Cursor] = {}
        self._turn = asyncio.Lock()
        self._awake = self._refreshed = self._audited = time.monotonic()

    @property
    def ready(self) -> bool:
        return self._assigned is not None and self._assigned <= self._cursors.keys()

    def assign(self, places: Collection[TopicPartition] | None) -> None:
        """Take these partitions, and drop every cursor.

        Even a partition that comes straight back may have been another worker's in between.
        """
        self._assigned, self._cursors = None if places is None else set(places), {}

    async def take(self, record: Delivered, written: datetime) -> None:
        """Deal with a record that faust delivered, and first with any that it skipped."""
        async with self._turn:
            if cursor := await self._cursor(TopicPartition(record.topic, record.partition)):
                await self._catch_up(cursor, record.offset)
                if record.offset == cursor.next:
                    await self._handle(cursor, record, written)

    async def sweep(self) -> None:
        """Load what is newly assigned, read what is overdue, and record how far each cursor has come."""
        while True:
            places = sorted(self._assigned or ())
            ends = await retry_until_available(partial(self._reader.ends, places)) if places else {}
            for place, end in ends.items():
                async with self._turn:
                    if cursor := await self._cursor(place):
                        overdue, cursor.swept = cursor.swept, end
                        await self._catch_up(cursor, overdue)
            if time.monotonic() - self._audited > _AUDIT:
                await self.correct_memories()
            await retry_until_available(self.commit)
            await asyncio.sleep(_SWEEP)

    async def correct_memories(self) -> None:
        """Write again each memory that a stale one has followed, before compaction keeps the stale one.

        A worker that was frozen in the middle of a write adds its memory when it wakes.
        """
        self._audited = time.monotonic()
        for place in [place for place in self._cursors if self._topics[place.topic] is Topic.SIGNALS]:
            async with self._turn:
                if cursor := await self._cursor(place):
                    memories = self._memories(cursor)
                    ends = await retry_until_available(partial(self._reader.ends, [memories]))
                    if ends[memories] != cursor.memories_read + cursor.memories_written:
                        await self._correct(cursor, {key: text async for key, text in self._stored(cursor)})

    async def commit(self) -> None:
        self._notice_pause()
        everything = time.monotonic() - self._refreshed > _REFRESH
        moved = {place: c.next for place, c in self._cursors.items() if everything or c.next != c.committed}
        cursors = dict(self._cursors)
        if moved:
            await self._positions.set(moved)
        for place, offset in moved.items():
            cursors[place].committed = offset
        if everything:
            self._refreshed = time.monotonic()

    async def keep_awake(self) -> None:
        while True:
            self._notice_pause()
            await asyncio.sleep(_SWEEP)

    def _notice_pause(self) -> None:
        """Drop every cursor if the process has been paused.

        After a pause, others may have moved on with these partitions. What is in memory is then stale.
        """
        now = time.monotonic()
        if now - self._awake > self._broker.settings.session_timeout.total_seconds() / 2:
            self._cursors = {}
        self._awake = now

    async def _cursor(self, place: TopicPartition) -> _Cursor | None:
        self._notice_pause()
        while place in (self._assigned or ()) and place not in self._cursors:
            cursors = self._cursors  # if this is replaced while we load, what we loaded is stale too
            cursor = _Cursor(place, await retry_until_available(lambda: self._positions.get(place)))
            if self._topics[place.topic] is Topic.SIGNALS:
                await self._recall(cursor)
            cursors[place] = cursor
        return self._cursors.get(place)

    async def _recall(self, cursor: _Cursor) -> None:
        stale: dict[str, str | None] = {}
        async for subject, text in self._stored(cursor):
            stale.pop(subject, None)
            if not cursor.detector.recall(subject, text):
                stale[subject] = text
        await self._correct(cursor, stale)

    async def _stored(self, cursor: _Cursor) -> AsyncIterator[tuple[str, str | None]]:
        """Each subject and memory that has been stored since the cursor last read them."""
        layout = self._layout
        async for record in self._reader.scan(self._memories(cursor), cursor.memories_read):
            cursor.memories_read, cursor.memories_written = record.offset + 1, 0
            if record.key and not layout.is_foreign(record):
                subject = record.key.decode(errors="replace").removeprefix(f"{layout.cluster}/")
                yield subject, record.value and record.value.decode(errors="replace")

    async def _correct(self, cursor: _Cursor, stored: Changes) -> None:
        later = {subject: cursor.detector.correction(subject, text) for subject, text in stored.items()}
        await self._store(cursor, {subject: text for subject, text in later.items() if text})

    async def _store(self, cursor: _Cursor, memories: Changes) -> None:
        layout, place = self._layout, self._memories(cursor)
        messages = [
            layout.message(place, f"{layout.cluster}/{subject}", text.encode() if text else None)
            for subject, text in memories.items()
        ]
        if messages:
            await self._writer.write_until_stored(messages)
            cursor.memories_written += len(messages)

    def _memories(self, cursor: _Cursor) -> TopicPartition:
        return TopicPartition(self._layout.name(Topic.MEMORIES), cursor.place.partition)

    async def _catch_up(self, cursor: _Cursor, until: int) -> None:
        while cursor.next < until and self._cursors.get(cursor.place) is cursor:
            batch = await retry_until_available(lambda: self._reader.read(cursor.place, cursor.next))
            for record in batch.records:
                await asyncio.sleep(0)  # quiet telemetry writes nothing, so nothing else would give way
                self._notice_pause()
                if self._cursors.get(cursor.place) is not cursor:
                    return
                await self._handle(cursor, record, written_at(record.timestamp / 1000))
            if batch.next == cursor.next and not batch.records:
                return
            cursor.next = batch.next

    async def _handle(self, cursor: _Cursor, record: Delivered, written: datetime) -> None:
        """Deal with one record.

        Results are written first and memory second, so a crash between them only repeats the results.
        """
        topic = self._topics[record.topic]
        memories: Changes = {}
        try:
            if topic in RAW:
                results = self._read_raw(topic, record, written)
            else:
                results, memories = self._detect(cursor, record, written)
        except Exception as error:  # one record, even one that trips a bug, must not hold up the fleet's
            results = [self._dead_letter(record, record.value or b"", error, written)]
        try:
            if results:
                await self._writer.write_until_stored(results)
            if memories:
                await self._store(cursor, memories)
        except BaseException:
            self._cursors.pop(cursor.place, None)  # its memory has moved on from what is stored
            raise
        cursor.next = record.offset + 1

    def _read_raw(self, topic: Topic, record: Delivered, written: datetime) -> list[KafkaMessage]:
        layout = self._layout
        delivery, problem = raw.read(
            topic, record.key, record.value or b"", written, layout.cluster, self._context
        )
        # How old the evidence is on arrival decides whether it may act, and a backlog is not news.
        messages = list(layout.delivery(delivery.received(layout.cluster, datetime.now(UTC))))
        if problem:
            messages.append(self._dead_letter(record, record.value or b"", problem, written))
        self._meters.took("read", None)
        return messages

    def _detect(
        self, cursor: _Cursor, record: Delivered, written: datetime
    ) -> tuple[list[KafkaMessage], Changes]:
        layout, now = self._layout, datetime.now(UTC)
        results: list[KafkaMessage] = []
        changed: Changes = {}
        lines = [] if layout.is_foreign(record) else decoding.lines(record.value or b"")
        for number, line in enumerate(lines, 1):
            try:
                signal = decoding.signal(line)
                if signal.cluster == layout.cluster:
                    if signal.received > now:  # its producer's clock is ahead
                        signal = signal.model_copy(update={"received": now})
                    records, memories = cursor.detector.take(signal, self.policy, now)
                    changed |= memories
                    results += layout.inbox(records)
                    self._meters.took("detect", signal)
            except Exception as error:  # a bad signal must not cost those that share its record
                results.append(
                    self._dead_letter(record, line, error, written, number if len(lines) > 1 else 0)
                )
        return results, changed

    def _dead_letter(
        self, record: Delivered, value: bytes, error: Exception, written: datetime, line: int = 0
    ) -> KafkaMessage:
        layout, topic = self._layout, self._topics[record.topic]
        letter = decoding.dead_letter(
            layout.cluster, topic, record.partition, record.offset, value, error, written, line or None
        )
        if not isinstance(error, ValueError):
            _log.error("detect failed on %s, which is now a dead letter: %r", letter.origin, error)
        key = plain((record.key or b"").decode(errors="replace"), 253)
        return layout.dead_letter(letter.model_copy(update={"node": key}) if topic in RAW and key else letter)


def written_at(seconds: float) -> datetime:
    """A record's time, or now if that cannot be right.

    A record's time stamp is whatever its producer put there.
    """
    now = time.time()
    return datetime.fromtimestamp(round(seconds, 3) if 0 < seconds < now + 86400 else now, UTC)
