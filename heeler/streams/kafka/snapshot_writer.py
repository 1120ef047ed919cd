"""Write an owner's snapshots to the broker while the owner works on, and find the newest again."""

import asyncio
import time
from collections.abc import Sequence

from heeler.streams.kafka import snapshots
from heeler.streams.kafka.clients import Broker, CommittedOffsets, Reader, Writer
from heeler.streams.kafka.topic_layout import TopicLayout
from heeler.streams.runtime import retry_until_available
from heeler.streams.topics import Topic

_EVERY = 60  # seconds
_LONGEST_REPLAY = 2  # seconds of work since the last snapshot, which a successor would have to do again


class SnapshotWriter:
    def __init__(
        self, broker: Broker, layout: TopicLayout, reader: Reader, writer: Writer, positions: CommittedOffsets
    ) -> None:
        self.offset = 0  # in the inbox, of the last snapshot that was found or begun
        self.unsaved_work = 0.0  # seconds
        self._retrying, self._layout, self._place = (
            retry_until_available,
            layout,
            layout.place(Topic.SNAPSHOTS),
        )
        self._reader, self._writer, self._positions = reader, writer, positions
        self._writing: asyncio.Task[None] | None = None
        self._saved_at, self._takes = time.monotonic(), 0.0
        self._shelved: set[str] = set()

    async def newest(self) -> snapshots.StateSnapshot | None:
        hint = await self._retrying(lambda: self._positions.get(self._place))
        snapshot = await self._newest_from(hint) or await self._newest_from(0)
        self.offset = snapshot.offset if snapshot else 0
        return snapshot

    def is_due(self) -> bool:
        """Whether to write a snapshot now. It raises whatever kept the last one from being written."""
        if self._writing:
            if not self._writing.done():
                return False
            self._writing.result()
        old = time.monotonic() - self._saved_at > _EVERY
        return old or self.unsaved_work > max(_LONGEST_REPLAY, 2 * self._takes)

    def begin(self, offset: int, rows: Sequence[bytes]) -> None:
        self.offset, self.unsaved_work = offset, 0
        self._writing = asyncio.create_task(self._write(offset, rows))

    async def finish(self) -> None:
        if self._writing:
            await self._writing

    async def abandon(self) -> None:
        """Stop writing the snapshot.

        Chunks without their manifest do not count, and a successor deletes them.
        """
        if self._writing:
            self._writing.cancel()
            await asyncio.gather(self._writing, return_exceptions=True)

    async def _write(self, offset: int, rows: Sequence[bytes]) -> None:
        layout, started = self._layout, time.monotonic()
        parts = await asyncio.to_thread(snapshots.encode, layout.cluster, offset, rows)
        *chunks, manifest = (layout.message(self._place, key, value) for key, value in parts)
        first, *_ = await self._writer.write_until_stored(chunks)
        await self._writer.write_until_stored([manifest])
        await self._retrying(lambda: self._positions.set({self._place: first}))
        stale = {key for key in self._shelved if snapshots.is_before(key, offset)}
        await self._writer.write_until_stored(layout.message(self._place, key, None) for key in sorted(stale))
        self._shelved = (self._shelved - stale) | {key for key, _ in parts}
        self._saved_at = time.monotonic()
        self._takes = self._saved_at - started

    async def _newest_from(self, start: int) -> snapshots.StateSnapshot | None:
        shelf = snapshots.SnapshotIndex()
        async for record in self._reader.scan(self._place, start):
            if not self._layout.is_foreign(record):
                shelf.add(record)
        self._shelved = shelf.keys()
        return await asyncio.to_thread(shelf.newest)
