"""What a target is, and its way in: bytes go through the readers and into the spool."""

import asyncio
import io
import time
from collections.abc import Callable, Sequence
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from typing import Protocol, TypeVar

from heeler.errors import HeelerError
from heeler.events.facts import Heartbeat
from heeler.events.record import Model, digest, plain
from heeler.events.signals import DeadLetter, Entry, Signal
from heeler.settings.limits import Limits
from heeler.sources import registry
from heeler.sources.collectors import batches, dedupe
from heeler.sources.collectors.spool import Spool
from heeler.sources.reading import Context, Reading
from heeler.sources.signals import Stamping, subject_of

Cursor = TypeVar("Cursor", bound=Model)

_HEARTBEAT_SECONDS = 600
_MOST_LETTERS = 10_000  # remembered, so that a bad record is not reported again at every poll


class Target(Protocol):
    name: str  # in the log, and the key of its cursor
    every: timedelta

    async def poll(self, output: "TargetOutput") -> None:
        """Keep whatever is new. Raises HeelerError or OSError if the source cannot be read."""

    async def close(self) -> None:
        """Let go of whatever it holds between polls."""


class TargetOutput:
    def __init__(
        self,
        target: str,
        cluster: str,
        context: Context,
        spool: Spool,
        on_kept: Callable[[], None],
        buffer: batches.ScrapeBuffer | None = None,
    ) -> None:
        self._target, self._cluster, self._context = target, cluster, context
        self._spool, self._on_kept, self._buffer = spool, on_kept, buffer
        self._reported: set[str] = set()
        self._next_heartbeat = 0.0

    def of(self, target: str) -> "TargetOutput":
        """The output of a part of this target that has a cursor of its own."""
        return TargetOutput(target, self._cluster, self._context, self._spool, self._on_kept, self._buffer)

    async def heartbeat(self, node: str) -> None:
        """Say now and then that the node's kernel log is being followed."""
        if time.monotonic() >= self._next_heartbeat:
            reading = self.begin(self._target, node)
            reading.source = "kernel"
            reading.observe(Heartbeat(node=node))
            await self.keep_telemetry([reading])
            self._next_heartbeat = time.monotonic() + _HEARTBEAT_SECONDS

    @property
    def limits(self) -> Limits:
        return self._context.limits

    async def cursor(self, shape: type[Cursor]) -> Cursor | None:
        stored = await asyncio.to_thread(self._spool.cursor, self._target)
        return None if stored is None else shape.model_validate_json(stored)

    def begin(self, origin: str, node: str | None) -> Reading:
        return Reading(origin, replace(self._context, now=datetime.now(UTC), node=node))

    async def read(self, origin: str, body: bytes, node: str | None = None) -> Reading:
        reading = self.begin(origin, node)
        await asyncio.to_thread(registry.read, io.BytesIO(body), reading, keep_start=True)
        return reading

    async def read_answer(self, origin: str, body: bytes, node: str | None = None) -> Reading:
        """Read a source's answer.

        An answer that cannot be read at all is an outage, and says nothing of the fleet.
        """
        reading = await self.read(origin, body, node)
        if reading.format is None:
            raise HeelerError(f"{origin} gave nothing usable: {reading.problem}")
        return reading

    async def read_lines(self, origin: str, body: bytes, node: str | None) -> Reading:
        """Read a stretch of a log.

        Most stretches of a log hold nothing that Heeler knows, and that is no fault of theirs.
        """
        reading = await self.read(origin, body, node)
        if reading.problem in ("it is empty", registry.UNKNOWN_TEXT, registry.NOT_TEXT):
            reading.problem = None
        return reading

    async def read_job_lines(self, origin: str, body: bytes, job: str) -> Reading:
        """Read a stretch of a job's output. It never passes for a scheduler's or a kernel's."""
        context = replace(self._context, now=datetime.now(UTC), node=None, job=job, is_piece=True)
        reading = Reading(plain(origin, 1000), context)
        await asyncio.to_thread(registry.read_job_output, io.BytesIO(body), reading)
        return reading

    async def keep_events(
        self, readings: Sequence[Reading], cursor: Model | None = None, imported: bool = False
    ) -> None:
        """What is said only once. On return it is on disk, and so is the cursor."""
        await asyncio.to_thread(self._keep, readings, cursor, events=True, imported=imported)
        self._on_kept()

    async def keep_telemetry(self, readings: Sequence[Reading], cursor: Model | None = None) -> None:
        """What the next poll says again, and so is the first to go from a full spool."""
        await asyncio.to_thread(self._keep, readings, cursor, events=False, imported=False)
        self._on_kept()

    async def keep_scrape(self, reading: Reading) -> None:
        """Telemetry that may wait a moment in memory, to travel with other nodes'."""
        if self._buffer is None:
            await self.keep_telemetry([reading])
        else:
            records = self._records([reading], imported=False)
            self._buffer.add(records)
            self._note_reported(records)

    async def keep_plain_scrape(self, reading: Reading) -> None:
        """The same, more cheaply, for a page that is one node's, whole and undated."""
        if self._buffer is None:
            await self.keep_telemetry([reading])
            return
        now, facts = reading.context.now, [one.fact for one in reading.observations]
        id = digest(self._target, now.timestamp())
        signal = Signal(
            cluster=self._cluster,
            id=id,
            time=now,
            subject=subject_of(facts[0]),
            source=reading.source,
            origin=reading.path,
            received=now,
            entries=tuple(Entry(id=f"{id}-{n}", time=now, fact=fact) for n, fact in enumerate(facts)),
        )
        self._buffer.add([signal])

    def _keep(self, readings: Sequence[Reading], cursor: Model | None, events: bool, imported: bool) -> None:
        records = self._records(readings, imported)
        bodies = list(batches.bodies(map(batches.encoded, records), self.limits))
        self._spool.add(self._target, bodies, cursor.model_dump_json() if cursor else None, events)
        self._note_reported(records)

    def _records(self, readings: Sequence[Reading], imported: bool) -> list[Signal | DeadLetter]:
        records: list[Signal | DeadLetter] = []
        for reading in readings:
            reading.observations = dedupe.fold(reading.observations)
            now = reading.context.now
            delivery = Stamping(self._cluster, at=now, received=now, imported=imported).deliver([reading])
            records += delivery.signals
            records += (letter for letter in delivery.dead_letters if letter.id not in self._reported)
        return records

    def _note_reported(self, records: Sequence[Signal | DeadLetter]) -> None:
        if len(self._reported) > _MOST_LETTERS:
            self._reported.clear()
        self._reported.update(record.id for record in records if isinstance(record, DeadLetter))
