"""Keeps the latest survey, so that many open consoles cost the owner no more than one."""

import asyncio
import time
from contextlib import suppress
from datetime import UTC, datetime

from heeler.agents.owner import Owner
from heeler.console.fleet.overview import Survey, survey
from heeler.streams.runtime import Runtime, Unavailable

_LEAST_AGE = 1.0  # seconds
_SHARE = 0.02  # of the owner's time that surveys may take
_BUILDING_SHARE = 0.1


class Surveyor:
    def __init__(self, runtime: Runtime) -> None:
        self._runtime, self._turn = runtime, asyncio.Lock()
        self._latest: Survey | None = None
        self._stale_at = 0.0

    async def latest(self) -> Survey | None:
        """None on a worker that is not the cluster's owner."""
        async with self._turn:
            if time.monotonic() >= self._stale_at:
                self._latest = await self._runtime.consult(self._take)
            return self._latest

    async def keep_graph_built(self) -> None:
        """After a change the graph and the census are made when next wanted, which must not be by a fault."""
        while True:
            took = None
            with suppress(Unavailable):
                took = await self._runtime.consult(_build)
            await asyncio.sleep(max(_LEAST_AGE, (took or 0) / _BUILDING_SHARE))

    def _take(self, owner: Owner) -> Survey:
        began = time.thread_time()
        taken = survey(owner, datetime.now(UTC))
        self._stale_at = time.monotonic() + max(_LEAST_AGE, (time.thread_time() - began) / _SHARE)
        return taken


def _build(owner: Owner) -> float:
    began = time.thread_time()
    _ = owner.fleet.fabric, owner.fleet.census
    return time.thread_time() - began
