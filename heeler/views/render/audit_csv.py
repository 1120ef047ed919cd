"""An audit trail as CSV, a row for each record."""

import csv
import io
import json
from collections.abc import Iterable, Iterator
from typing import Any

from heeler.errors import HeelerError
from heeler.events.audit import AuditRecord
from heeler.events.record import plain

_COLUMNS = (
    "sequence", "time", "direction", "type", "id", "incident", "node", "state", "by", "usd", "text", "hash",
    "record",
)  # fmt: skip
_MOST = 32_000  # characters; Excel's cells hold 32,767
_FORMULAS = ("=", "+", "-", "@")


def csv_lines(records: Iterable[AuditRecord]) -> Iterator[str]:
    """The owner's state is left out: it is no event."""
    yield _line(_COLUMNS)
    for entry in records:
        if entry.direction != "state":
            try:
                cells = _cells(entry, entry.record)
            except (LookupError, TypeError, AttributeError):
                raise HeelerError(f"this release cannot read record {entry.sequence}") from None
            yield _line(cells)


def _cells(entry: AuditRecord, record: dict[str, Any]) -> tuple[object, ...]:
    decision = record.get("decision")
    part = record.get("component") or record.get("cause", {}).get("component", {})
    return (
        entry.sequence,
        record["time"],
        entry.direction,
        record["type"],
        record.get("id") or record.get("task"),
        record["id"] if decision else record.get("incident") or record.get("action"),
        record.get("node") or part.get("node"),
        record.get("status") or record.get("state") or record.get("result"),
        record.get("by") or record.get("worker"),
        decision["options"][0]["total_usd"] if decision else None,
        decision["summary"] if decision else record.get("text") or record.get("detail") or record.get("note"),
        entry.hash,
        json.dumps(record, separators=(",", ":"), ensure_ascii=False),
    )


def _line(cells: Iterable[object]) -> str:
    line = io.StringIO()
    csv.writer(line, quoting=csv.QUOTE_ALL).writerow(map(_inert, cells))
    return line.getvalue()


def _inert(cell: object) -> object:
    if not isinstance(cell, str):
        return cell
    text = plain(cell, _MOST).lstrip()
    return ("'" if text.startswith(_FORMULAS) else "") + text
