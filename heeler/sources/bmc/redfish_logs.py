"""Redfish log entries, alone or in a collection, and the events that a BMC pushes."""

import re
from datetime import datetime
from typing import Any

from pydantic import ConfigDict
from pydantic.alias_generators import to_pascal

from heeler.errors import BadInput
from heeler.events.component import Component, node_component
from heeler.events.facts import Boot, Message
from heeler.events.record import Model, plain
from heeler.sources.bmc import log_entries
from heeler.sources.input import timestamps
from heeler.sources.reading import Context, Reading

# An HGX baseboard relays the driver's messages: "[Wed Dec 6 17:31:51 UTC 2023][1][00] XID 62 ...".
_RELAYED = re.compile(r"\b(S?XID) (\d{1,9})\b", re.IGNORECASE)
_DRIVER_TIME = re.compile(
    rf"\[\w{{3}} ({'|'.join(timestamps.MONTHS)}) +(\d\d?) (\d\d:\d\d:\d\d) UTC (\d{{4}})\]"
)
_PARTS = {
    "xid": ("gpu", re.compile(r"GPU_(?:SXM_)?\d{1,3}")),
    "sxid": ("nvswitch", re.compile(r"NVSwitch_\d{1,3}")),
}


class _Entry(Model):
    model_config = ConfigDict(alias_generator=to_pascal, coerce_numbers_to_str=True)

    id: str | None = None
    message: str | None = None
    message_id: str | None = None
    message_args: list[Any] | None = None
    created: str | None = None
    event_timestamp: str | None = None
    severity: str | None = None
    message_severity: str | None = None
    entry_code: str | None = None
    sensor_type: str | None = None
    sensor_number: str | None = None
    resolved: bool | None = None
    origin_of_condition: Any = None
    links: Any = None


def recognises(value: Any) -> bool:
    if isinstance(value, dict) and re.search(r"LogEntry|#Event\.", str(value.get("@odata.type"))):
        return True
    marks = {"MessageId", "EntryType", "EventType"}
    return any(isinstance(entry, dict) and marks & entry.keys() for entry in members(value))


def read(value: Any, reading: Reading) -> None:
    context = reading.context
    named = value.get("hostname") if isinstance(value, dict) else None
    node = context.host(named if isinstance(named, str) else None)
    reading.pushed = isinstance(value, dict) and "Events" in value
    for number, raw in enumerate(members(value), 1):
        with reading.record(f"entry {number}", raw):
            entry = _Entry.model_validate(raw)
            if not (entry.id or entry.message or entry.message_id):
                raise BadInput("it is only a link to an entry: fetch the log with ?$expand=.")
            text = entry.message or " ".join([entry.message_id or "", *map(str, entry.message_args or ())])
            reading.observe(_fact(entry, text, node), _time(entry, text, context)).stamp = entry.created or ""
    log_entries.date_by_neighbours(reading.observations)


def members(value: Any) -> list[Any]:
    if isinstance(value, dict):
        value = value.get("Members", value.get("Events", [value]))
    return value if isinstance(value, list) else []


def _fact(entry: _Entry, text: str, node: str) -> Boot | Message:
    said = " ".join([text, *map(str, entry.message_args or ())])
    if (relayed := _RELAYED.search(said)) and not entry.resolved:
        kind = relayed[1].lower()
        part, pattern = _PARTS[kind]
        slot = pattern.search(f"{said} {entry.origin_of_condition} {entry.links}")
        component = Component(type=part, node=node, id=slot[0]) if slot else node_component(node)
        quoted = said[relayed.start() :].partition("'.")[0]
        return Message(kind=kind, code=int(relayed[2]), component=component, text=plain(quoted))
    severity = (entry.message_severity or entry.severity or "OK").lower()
    sensor = f"{entry.sensor_type or 'Sensor'} {entry.sensor_number}" if entry.sensor_number else ""
    withdrawn = entry.entry_code == "Deassert" or "Deassertion event" in text or bool(entry.resolved)
    if entry.sensor_type and entry.sensor_type not in text:
        text = f"{entry.sensor_type}: {text}"
    return log_entries.log_entry(
        node,
        text,
        "" if entry.resolved else sensor,
        withdrawn,
        routine=severity == "ok",
        critical=severity == "critical",
    )


def _time(entry: _Entry, text: str, context: Context) -> datetime | None:
    """The host's clock, where the driver gives it, is better kept than the BMC's."""
    if match := _DRIVER_TIME.search(text):
        month, day, clock, year = match.groups()
        if time := timestamps.was_set(
            timestamps.dated(int(year), timestamps.MONTHS.index(month) + 1, int(day), f"{clock}Z", context)
        ):
            return time
    stamp = entry.event_timestamp or entry.created
    return (
        timestamps.was_set(timestamps.iso(stamp, context)) if stamp and not stamp.startswith("000") else None
    )
