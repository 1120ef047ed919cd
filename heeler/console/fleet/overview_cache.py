"""Keeps the latest survey, so that many open consoles cost the owner no more than one."""

import asyncio
import time
from contextlib import suppress
from datetime import UTC, datetime

from heeler.agents.owner import Owner
from heeler.console.fleet.overview import FleetOverview, fleet_overview
from heeler.streams.runtime import Runtime, Unavailable

_LEAST_AGE = 1.0  # seconds
_SHARE = 0.02  # of the owner's time that surveys may take
_BUILDING_SHARE = 0.1


class OverviewCache:
    def __init__(self, runtime: Runtime) -> None:
        self._runtime, self._turn = runtime, asyncio.Lock()
        self._latest: FleetOverview | None = None
        self._stale_at = 0.0

    async def latest(self) -> FleetOverview | None:
        """None on a worker that is not the cluster's owner."""
        async with self._turn:
            if time.monotonic() >= self._stale_at:
                self._latest = await self._runtime.consult(self._take)
            return self._latest

    async def keep_graph_built(self) -> None:
        """Build the graph and the version index after each change, so that no fault has to wait for them."""
        while True:
            took = None
            with suppress(Unavailable):
                took = await self._runtime.consult(_build)
            await asyncio.sleep(max(_LEAST_AGE, (took or 0) / _BUILDING_SHARE))

    def _take(self, owner: Owner) -> FleetOverview:
        began = time.thread_time()
        taken = fleet_overview(owner, datetime.now(UTC))
        self._stale_at = time.monotonic() + max(_LEAST_AGE, (time.thread_time() - began) / _SHARE)
        return taken


def _build(owner: Owner) -> float:
    began = time.thread_time()
    _ = owner.fleet.fabric, owner.fleet.version_index
    return time.thread_time() - began
