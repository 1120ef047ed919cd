"""Poll each source once and keep nothing, so that a running collector's spool and cursors are untouched."""

import asyncio
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field

from heeler.errors import HeelerError
from heeler.events.facts import Scrape
from heeler.events.record import Model
from heeler.events.vendors import VENDORS
from heeler.sources.collectors.target import Cursor, Target, TargetOutput
from heeler.sources.collectors.targets.journal import Journal
from heeler.sources.collectors.targets.log_glob import LogGlob
from heeler.sources.collectors.targets.logfile import LogFile
from heeler.sources.collectors.targets.redfish_events import RedfishEvents
from heeler.sources.reading import Context, Reading

_AT_ONCE = 128  # sockets, well within the usual limit on open files
_GOODBYE = 5  # seconds to log out
_EXPORTERS = {vendor.exporter for vendor in VENDORS.values()}


@dataclass
class DryRun:
    target: Target
    problem: str | None = None
    records: int = 0
    skipped: int = 0
    fields: dict[str, set[str]] = field(default_factory=dict)  # an exporter's, by node


class _Enough(Exception):
    """A log that can be read at all need not be read to its end."""


class _Tally(TargetOutput):
    def __init__(self, trial: DryRun, context: Context) -> None:
        self._trial, self._context, self._buffer = trial, context, None

    async def cursor(self, shape: type[Cursor]) -> Cursor | None:
        return None

    def of(self, target: str) -> TargetOutput:
        return self

    async def heartbeat(self, node: str) -> None:
        pass

    async def keep_events(
        self, readings: Sequence[Reading], cursor: Model | None = None, imported: bool = False
    ) -> None:
        await self.keep_telemetry(readings)
        if readings and isinstance(self._trial.target, LogFile | LogGlob | Journal):
            raise _Enough

    async def keep_telemetry(self, readings: Sequence[Reading], cursor: Model | None = None) -> None:
        trial = self._trial
        for reading in readings:
            trial.records, trial.skipped = trial.records + reading.records, trial.skipped + reading.skipped
            for seen in reading.observations:
                if isinstance(seen.fact, Scrape) and seen.source in _EXPORTERS:
                    trial.fields.setdefault(seen.fact.node, set()).update(seen.fact.fields)


async def try_out(targets: Sequence[Target], context: Context) -> list[DryRun]:
    turns = asyncio.Semaphore(_AT_ONCE)

    async def attempt(target: Target) -> DryRun:
        trial = DryRun(target)
        async with turns:
            try:
                if not isinstance(target, RedfishEvents):  # to listen would be to take the collector's events
                    with suppress(_Enough):
                        await target.poll(_Tally(trial, context))
            except (HeelerError, OSError) as error:
                trial.problem = str(error)
            finally:
                with suppress(TimeoutError):
                    await asyncio.wait_for(target.close(), _GOODBYE)
        return trial

    return await asyncio.gather(*map(attempt, targets))
