"""What AWS, Google Cloud, Azure and Oracle Cloud announce for a rented node."""

from collections import defaultdict
from collections.abc import Iterator
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime
from typing import Any

from heeler.errors import BadInput
from heeler.events.notices import Notice, NoticeKind, Notices
from heeler.events.record import plain
from heeler.sources.input import timestamps
from heeler.sources.reading import Context, Reading

_AWS: dict[str, NoticeKind] = {"instance-retirement": "retirement", "instance-stop": "retirement"}
_AZURE: dict[str, NoticeKind] = {"Freeze": "pause", "Preempt": "preemption", "Terminate": "preemption"}
_ORACLE: dict[str, NoticeKind] = {"NONE": "pause", "TERMINATE": "retirement", "STOP": "retirement"}
_OVER = ("completed", "canceled", "cancelled", "succeeded", "failed")
_Event = dict[str, Any]


def recognises(value: Any) -> bool:
    if isinstance(value, list):
        return any(isinstance(one, dict) and {"Code", "NotBefore"} <= one.keys() for one in value)
    keys = {"DocumentIncarnation", "window_start_time", "windowStartTime"}
    return isinstance(value, dict) and (not keys.isdisjoint(value) or _is_spots(value) or _is_oracles(value))


def read(value: Any, reading: Reading) -> None:
    """An Azure document also lists the events of other machines, by their names."""
    context, found = reading.context, defaultdict[str, list[Notice]](list)
    node = context.host()
    with reading.record("the notices", value):
        if isinstance(value, list):
            found[node] += aws_events(value, context)
        elif "DocumentIncarnation" in value:
            for machines, notice in azure_events(value, context):
                is_own = context.node and (len(machines) < 2 or context.node in machines)
                for name in [node] if is_own or not machines else machines:
                    found[name].append(notice)
        elif _is_spots(value):
            found[node].append(aws_spot(value, context))
        elif _is_oracles(value):
            events = ({key.replace("-", "_"): one[key] for key in one} for one in _objects(value["data"]))
            found[node] += filter(None, (oracle_event(event, context) for event in events))
        else:
            found[node] += gcp_maintenance(value, context)
        for name in found or [node]:
            reading.observe(Notices(node=name, notices=tuple(found[name])))


def aws_events(events: Any, context: Context) -> Iterator[Notice]:
    """The metadata's `events/maintenance/scheduled`. One that is over stays for a while, and says so."""
    for event in _objects(events):
        code, words = _text(event, "Code"), _text(event, "Description")
        if not _text(event, "State").lower().startswith(_OVER) and not words.lower().lstrip("[").startswith(
            _OVER
        ):
            id, due = _text(event, "EventId") or code, _time(event.get("NotBefore"), context)
            yield Notice(id=id, kind=_AWS.get(code, "maintenance"), due=due, text=f"{code}: {words}")


def aws_spot(action: _Event, context: Context) -> Notice:
    text = f"The spot instance will {_text(action, 'instance-action') or _text(action, 'action')}."
    return Notice(id="spot", kind="preemption", due=_time(action.get("time"), context), text=text)


def gcp_maintenance(upcoming: _Event, context: Context) -> Iterator[Notice]:
    if start := upcoming.get("window_start_time") or upcoming.get("windowStartTime"):
        text = f"{_text(upcoming, 'type').capitalize()} maintenance".strip()
        yield Notice(id="maintenance", kind="maintenance", due=_time(start, context), text=text)


def azure_events(document: _Event, context: Context) -> Iterator[tuple[list[str], Notice]]:
    for event in _objects(document.get("Events")):
        type, due = _text(event, "EventType"), _time(event.get("NotBefore"), context)
        text = f"{type}: {_text(event, 'Description')}"
        machines = event["Resources"] if isinstance(event.get("Resources"), list) else []
        notice = Notice(id=_text(event, "EventId"), kind=_AZURE.get(type, "maintenance"), due=due, text=text)
        yield [plain(str(name), 253) for name in machines], notice


def oracle_event(event: _Event, context: Context) -> Notice | None:
    if _text(event, "lifecycle_state").lower() in _OVER:
        return None
    action, due = _text(event, "instance_action"), _time(event.get("time_window_start"), context)
    text = f"{action}: {_text(event, 'maintenance_reason')}"
    return Notice(id=_text(event, "id"), kind=_ORACLE.get(action, "maintenance"), due=due, text=text)


def _is_spots(value: _Event) -> bool:
    return value.keys() in ({"action", "time"}, {"instance-action", "time"})


def _is_oracles(value: _Event) -> bool:
    listed = value["data"] if isinstance(value.get("data"), list) else []
    return any(isinstance(one, dict) and "maintenance-category" in one for one in listed)


def _objects(listed: Any) -> list[_Event]:
    if not isinstance(listed, list) or not all(isinstance(one, dict) for one in listed):
        raise BadInput("its events are not a list of objects")
    return listed


def _text(event: _Event, key: str) -> str:
    return plain(str(event.get(key) or ""), 250)


def _time(given: object, context: Context) -> datetime | None:
    """AWS and Azure write dates as mail does."""
    if not (text := str(given or "").strip()):
        return None
    if text[:4].isdecimal():
        return timestamps.iso(text, context)
    try:
        time = parsedate_to_datetime(text)
    except ValueError:
        raise BadInput(f"{text!r:.60} is not a time") from None
    return time if time.tzinfo else time.replace(tzinfo=UTC)
