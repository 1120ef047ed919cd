"""Carry the spool to the service. A batch is removed only once it is acknowledged."""

import asyncio
import logging
import random
import time
from collections.abc import Sequence
from typing import Protocol

from pydantic import ValidationError

from heeler.errors import Busy, HeelerError, explain
from heeler.events.signals import DeadLetter, Delivery, Signal
from heeler.sources.collectors.spool import Batch, Spool

_log = logging.getLogger(__name__)
_AT_ONCE = 2  # seconds, after which what was to be sent at once is spooled after all


class Refused(HeelerError):
    """The service is there, and will not take this delivery however often it is sent."""


class Sink(Protocol):
    name: str

    async def deliver(self, delivery: Delivery) -> None:
        """Returns once it is stored. Safe to repeat. Any HeelerError but `Refused` is worth another try."""

    async def close(self) -> None: ...


class Forwarder:
    def __init__(self, spool: Spool, sink: Sink, most_bytes: int) -> None:
        self._spool, self._sink, self._most = spool, sink, most_bytes
        self.set_aside: set[int] = set()
        self._turn = asyncio.Lock()  # at the sink
        self._busy: Busy | None = None
        self._held: dict[bool, float] = {}  # until when the service wants no events (True), or no telemetry

    @property
    def rest(self) -> float | None:
        """The seconds until the service will take what it last turned away."""
        return max(min(self._held.values()) - time.monotonic(), 0) if self._held else None

    async def send_now(self, records: Sequence[Signal | DeadLetter]) -> bool:
        """Whether they have been delivered. Nothing overtakes what is in the spool."""
        if not self._spool.is_empty:
            return False
        delivery = Delivery(
            signals=tuple(one for one in records if isinstance(one, Signal)),
            dead_letters=tuple(one for one in records if isinstance(one, DeadLetter)),
        )
        try:
            async with asyncio.timeout(_AT_ONCE), self._turn:
                await self._sink.deliver(delivery)
        except (HeelerError, OSError):  # `drain` meets the same trouble, and reports it
            return False
        return True

    async def drain(self) -> None:
        """Deliver all that is in the spool.

        Events go first and alone, so that a backlog neither makes them stale nor has them refused.
        """
        while await self._carry_some(events=True) or await self._carry_some(events=False):
            pass
        if self._busy and self._held:
            raise self._busy.with_traceback(None)

    async def _carry_some(self, events: bool) -> bool:
        if time.monotonic() < self._held.get(events, 0):
            return False
        self._held.pop(events, None)
        batches = await asyncio.to_thread(self._spool.due, self._most, self.set_aside, [events])
        try:
            if batches:
                await self._carry(batches)
        except Busy as busy:
            until = time.monotonic() + busy.seconds * random.uniform(1, 1.5)  # not all collectors at once
            self._busy, self._held = busy, self._held | {events: until, False: until}
            return False
        return bool(batches)

    async def _carry(self, batches: Sequence[Batch]) -> None:
        try:
            delivery = await asyncio.to_thread(_joined, batches)
            async with self._turn:
                await self._sink.deliver(delivery)
        except Refused as refusal:
            if len(batches) > 1:
                await self._carry(batches[: len(batches) // 2])
                await self._carry(batches[len(batches) // 2 :])
                return
            # A service that is older than its collector may take it after an upgrade.
            _log.error("a delivery is set aside until the collector next starts: %s", refusal)
            self.set_aside.add(batches[0].id)
        else:
            await asyncio.to_thread(self._spool.remove, [batch.id for batch in batches])


def _joined(batches: Sequence[Batch]) -> Delivery:
    try:
        parts = [Delivery.model_validate_json(batch.body) for batch in batches]
    except ValidationError as error:
        raise Refused(f"it is damaged, or from a later release: {explain(error)}") from None
    return Delivery(
        signals=tuple(signal for part in parts for signal in part.signals),
        dead_letters=tuple(letter for part in parts for letter in part.dead_letters),
    )
