"""Poll each target in a task of its own, so that one that is dead delays no other."""

import asyncio
import logging
from collections.abc import Awaitable, Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial

from tenacity import AsyncRetrying, retry_if_result, wait_exponential, wait_random

from heeler.errors import HeelerError
from heeler.events.record import plain
from heeler.events.signals import DeadLetter, Signal
from heeler.sources.collectors.batches import ScrapeBuffer, bodies, encoded
from heeler.sources.collectors.forwarder import Forwarder, Sink
from heeler.sources.collectors.spool import Spool
from heeler.sources.collectors.target import Target, TargetOutput
from heeler.sources.reading import Context

_log = logging.getLogger(__name__)
_LONGEST_BACKOFF = 60  # seconds, for a target
_LONGEST_DELIVERY_BACKOFF = 10
_STAGGER = 0.02  # seconds a target between the first polls
_WAVE = 32  # targets that start together, since waking up costs as much as a scrape
_STOW_EVERY = 1  # second; no oftener, so that many nodes' scrapes share a write and a record
_GOODBYE = 5  # seconds for a last delivery, and again for logging out
_REPORT_EVERY = 60


class Collector:
    def __init__(
        self, targets: Sequence[Target], spool: Spool, sink: Sink, cluster: str, context: Context
    ) -> None:
        self._targets, self._spool, self._sink = targets, spool, sink
        self._kept = asyncio.Event()
        self._buffer = ScrapeBuffer()
        self._limits = context.limits
        self._outputs = {
            t.name: TargetOutput(t.name, cluster, context, spool, self._kept.set, self._buffer)
            for t in targets
        }
        self._forwarder = Forwarder(spool, sink, context.limits.request_bytes // 4)
        self._troubles: dict[str, str] = {}
        self._dropped = 0

    async def run(self, stop: asyncio.Event, once: bool = False) -> list[str]:
        """Returns the names of whatever was failing at the end."""
        # A hung device or name lookup holds a thread, so there are enough for each target to lose one.
        asyncio.get_running_loop().set_default_executor(ThreadPoolExecutor(len(self._targets) + 8))
        work = asyncio.ensure_future(self._once() if once else self._for_ever())
        stopped = asyncio.ensure_future(stop.wait())
        await asyncio.wait([work, stopped], return_when=asyncio.FIRST_COMPLETED)
        stopped.cancel()
        work.cancel()
        with suppress(asyncio.CancelledError):
            await work
        await self._finish(deliver=stop.is_set())
        return sorted({*self._troubles, *([self._sink.name] if self._forwarder.set_aside else [])})

    async def _once(self) -> None:
        await asyncio.gather(*map(self._poll, self._targets))
        await self._stow()
        await self._deliver()

    async def _for_ever(self) -> None:
        start = asyncio.get_running_loop().time()
        async with asyncio.TaskGroup() as tasks:
            for index, target in enumerate(self._targets):
                tasks.create_task(self._keep_polling(target, start, index // _WAVE * _WAVE * _STAGGER))
            tasks.create_task(self._keep_stowing())
            tasks.create_task(self._keep_delivering())
            while True:
                await asyncio.sleep(_REPORT_EVERY)
                self._report_drops()

    async def _keep_polling(self, target: Target, start: float, delay: float) -> None:
        every, clock = target.every.total_seconds(), asyncio.get_running_loop().time
        longest = max(every, _LONGEST_BACKOFF)
        due = start + delay % every
        while True:
            await asyncio.sleep(due - clock())
            if not await self._poll(target):
                await asyncio.sleep(every)
                await _persist(partial(self._poll, target), min(2 * every, longest), longest)
                due = clock()
            due = max(due + every, clock())

    async def _keep_stowing(self) -> None:
        while True:
            await self._buffer.filled.wait()
            await self._stow()
            await asyncio.sleep(_STOW_EVERY)

    async def _stow(self) -> None:
        for _ in range(self._buffer.deliveries):
            records = self._buffer.oldest()
            await self._attempt("the spool", self._send_or_spool(records))
            self._buffer.remove(records)

    async def _send_or_spool(self, records: Sequence[Signal | DeadLetter]) -> None:
        if records and not await self._forwarder.send_now(records):
            made = list(bodies(map(encoded, records), self._limits))
            await asyncio.to_thread(self._spool.add, "", made, None, events=False)
            self._kept.set()

    async def _keep_delivering(self) -> None:
        while True:
            self._kept.clear()
            await _persist(self._deliver_or_rest, 0.25, _LONGEST_DELIVERY_BACKOFF)
            with suppress(TimeoutError):
                async with asyncio.timeout(self._forwarder.rest):
                    await self._kept.wait()

    async def _deliver_or_rest(self) -> bool:
        """Deliver what is in the spool, or wait for more.

        A service that says when to come back needs no backoff, and may take events meanwhile.
        """
        return await self._deliver() or bool(self._forwarder.rest)

    async def _poll(self, target: Target) -> bool:
        return await self._attempt(target.name, target.poll(self._outputs[target.name]))

    async def _deliver(self) -> bool:
        return await self._attempt(self._sink.name, self._forwarder.drain())

    async def _attempt(self, name: str, work: Awaitable[None]) -> bool:
        """Trouble is logged when it starts, changes and ends."""
        try:
            await work
        except (HeelerError, OSError) as error:
            trouble = str(error)
        except Exception as error:  # one target's surprise must not stop the rest
            _log.debug("%s failed", name, exc_info=True)
            trouble = f"this is a bug: {error!r}"
        else:
            if self._troubles.pop(name, None) is not None:
                _log.info("%s: working again", name)
            return True
        if self._troubles.get(name) != trouble:
            _log.warning("%s: %s", name, plain(trouble, 1000))
        self._troubles[name] = trouble
        return False

    async def _finish(self, deliver: bool) -> None:
        with suppress(TimeoutError):
            if deliver:
                await asyncio.wait_for(self._stow(), _GOODBYE)
                await asyncio.wait_for(self._deliver(), _GOODBYE)
        with suppress(TimeoutError):
            closing = [self._sink.close(), *(target.close() for target in self._targets)]
            await asyncio.wait_for(asyncio.gather(*closing), _GOODBYE)
        self._report_drops()

    def _report_drops(self) -> None:
        dropped, self._dropped = self._spool.dropped - self._dropped, self._spool.dropped
        if dropped:
            _log.warning("%s: dropped %d batches of telemetry", self._spool.full, dropped)


async def _persist(attempt: Callable[[], Awaitable[bool]], first: float, longest: float) -> None:
    wait = wait_exponential(first, max=longest) + wait_random(0, first / 4)
    await AsyncRetrying(retry=retry_if_result(lambda worked: not worked), wait=wait)(attempt)
