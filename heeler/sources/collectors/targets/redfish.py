"""Poll one node's BMC for its logs and sensors."""

import json
import logging
import re
import time
from collections.abc import AsyncIterator, Iterable
from datetime import UTC, datetime, timedelta

from pydantic import Field

from heeler.clients.redfish import ROOT, RedfishSession, Resource, link
from heeler.errors import HeelerError
from heeler.events.record import Model, digest, plain
from heeler.sources.collectors.settings import RedfishSettings
from heeler.sources.collectors.target import TargetOutput

_log = logging.getLogger(__name__)
# These are large, or say who logged in, and tell nothing of the hardware.
_OTHER_LOGS = re.compile(r"journal|postcode|dump|hostlogger|audit|security", re.IGNORECASE)
_TIMES = ("Created", "EventTimestamp")
_CLOSE_ENOUGH = timedelta(seconds=30)
_MOST_FORMER = 1024  # entries remembered after they leave a log, since a BMC that is starting shows none


class _Seen(Model):
    """Entries are known by their content, since a log that is cleared or wraps uses its ids again."""

    logs: dict[str, tuple[str, ...]] = Field(default_factory=dict)


class RedfishTarget:
    def __init__(self, session: RedfishSession, node: str, settings: RedfishSettings) -> None:
        self.name, self.every = f"redfish {node}", settings.every
        self._session, self._node = session, node
        self._sensors_every, self._sensors_due = settings.sensors_every.total_seconds(), 0.0
        self._skew = timedelta()  # how far its clock is behind ours

    async def poll(self, output: TargetOutput) -> None:
        session = self._session
        session.problems.clear()
        if not (root := await session.get(ROOT)):
            raise HeelerError(f"it has no {ROOT}, so it is not a Redfish service")
        managers = await session.members(root.get("Managers"))
        self._compare_clocks(managers)
        owners = [*await session.members(root.get("Systems")), *await session.members(root.get("Chassis"))]
        owners += await _plant(session, root)
        for owner in (*owners, *managers):
            for log in await session.members(owner.get("LogServices")):
                if not _OTHER_LOGS.search(str(log.get("Id"))):
                    await self._read_log(log.get("Entries"), output)
        if time.monotonic() >= self._sensors_due:
            self._sensors_due = time.monotonic() + self._sensors_every
            for owner in owners:
                await self._read_sensors(owner, output)
        if session.problems:
            raise session.problems[0]

    async def close(self) -> None:
        await self._session.close()

    def _compare_clocks(self, managers: Iterable[Resource]) -> None:
        clock = next(filter(None, (_time(manager.get("DateTime")) for manager in managers)), None)
        skew = datetime.now(UTC) - clock if clock else timedelta()
        if abs(skew - self._skew) > _CLOSE_ENOUGH:
            self._skew = skew if abs(skew) > _CLOSE_ENOUGH else timedelta()
            _log.warning(
                "%s: its clock is out by %d s, which is allowed for", self.name, skew.total_seconds()
            )

    async def _read_log(self, collection: object, output: TargetOutput) -> None:
        if (path := link(collection)) is None:
            return
        logs = (await output.cursor(_Seen) or _Seen()).logs
        problems = len(self._session.problems)
        entries = {_mark(entry): entry for entry in await self._session.members(collection)}
        whole = len(self._session.problems) == problems
        known = set(logs.get(path, ()))
        new = [self._redated(entry) for mark, entry in entries.items() if mark not in known]
        if not new and (path in logs or not whole):
            return
        body = json.dumps({"@odata.type": "#LogEntryCollection.LogEntryCollection", "Members": new})
        reading = await output.read(f"{self.name} {plain(path, 200)}", body.encode(), self._node)
        former = [mark for mark in logs.get(path, ()) if mark not in entries]
        former = former[-_MOST_FORMER:] if whole else former
        # What a log held before it was first read may be years old, and only a good clock can tell.
        latest = reading.context.now + _CLOSE_ENOUGH
        doubtful = bool(self._skew) or any(not o.time or o.time > latest for o in reading.observations)
        cursor = _Seen(logs={**logs, path: (*former, *entries)})
        await output.keep_events([reading], cursor, imported=doubtful and path not in logs)

    def _redated(self, entry: Resource) -> Resource:
        """By our clock. An entry that is ahead of the BMC's own was written before that went wrong."""
        latest = datetime.now(UTC) - self._skew + _CLOSE_ENOUGH
        written = {key: _time(entry.get(key)) for key in _TIMES if self._skew}
        return entry | {
            key: (at + self._skew).isoformat() for key, at in written.items() if at and at <= latest
        }

    async def _read_sensors(self, owner: Resource, output: TargetOutput) -> None:
        if resources := [one async for some in _sensors(self._session, owner) for one in some if one]:
            body = json.dumps({"Members": resources}).encode()
            origin = f"{self.name} {plain(link(owner) or 'sensors', 200)}"
            await output.keep_telemetry([await output.read(origin, body, self._node)])


async def _plant(session: RedfishSession, root: Resource) -> list[Resource]:
    """The cooling units, loops and PDUs of a service that is not a server's."""
    found = []
    for kind, names in (
        ("ThermalEquipment", ("CDUs", "CoolingLoops")),
        ("PowerEquipment", ("RackPDUs", "FloorPDUs")),
    ):
        equipment = await session.follow(root, kind)
        for name in names:
            found += await session.members(equipment.get(name))
    return found


async def _sensors(session: RedfishSession, owner: Resource) -> AsyncIterator[list[Resource]]:
    """A system's or a chassis's, in the older schema and in the one that replaced it."""
    yield [await session.follow(owner, name) for name in ("Thermal", "Power")]
    yield [owner] if str(owner.get("@odata.type")).startswith("#Cooling") else []
    cooling = await session.follow(owner, "ThermalSubsystem")
    for holder, name in (
        (await session.follow(cooling, "LeakDetection"), "LeakDetectors"),
        (cooling, "Fans"),
        (await session.follow(owner, "PowerSubsystem"), "PowerSupplies"),
        (owner, "Sensors"),
        (owner, "PCIeDevices"),
        (await session.follow(owner, "LeakDetection"), "LeakDetectors"),
        *((owner, name) for name in ("Pumps", "SecondaryCoolantConnectors", "Mains", "Branches", "Outlets")),
    ):
        yield await session.members(holder.get(name))


def _mark(entry: Resource) -> str:
    """The time is taken as an instant, since setting a BMC's zone rewrites every entry's."""
    at = _time(entry.get("Created"))
    return digest(at and at.timestamp(), *map(entry.get, ("Id", "MessageId", "Message", "MessageArgs")))


def _time(text: object) -> datetime | None:
    try:
        parsed = datetime.fromisoformat(str(text))
    except ValueError:
        return None
    return parsed.replace(tzinfo=parsed.tzinfo or UTC) if 1969 <= parsed.year <= 2999 else None
