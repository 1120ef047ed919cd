"""The audit chain: every record that an owner read or wrote, numbered and hashed."""

import hashlib
import json
from collections.abc import Mapping
from datetime import datetime
from typing import Literal

from pydantic import JsonValue

from heeler.events.record import Record


class AuditRecord(Record):
    type: Literal["audit"] = "audit"
    sequence: int
    segment: int  # rises with each release that the cluster has run
    direction: Literal["in", "out", "state"]
    record: dict[str, JsonValue]
    previous: str
    hash: str = ""

    def sealed(self, record: dict[str, JsonValue]) -> "AuditRecord":
        """A copy with that record, and its hash."""
        fields = {**self.model_dump(mode="json"), "record": record}
        return self.model_copy(update={"record": record, "hash": seal(fields)})

    @property
    def begins_state(self) -> bool:
        return self.direction == "state" and self.record["part"] == 1


class StatePart(Record):
    """A piece of the owner's whole state, from which a trail that has lost its start can be read on."""

    type: Literal["state"] = "state"
    part: int
    parts: int
    text: str


def heard_at(entry: AuditRecord) -> datetime | None:
    """When an inbox record reached Heeler. Unlike `time`, this rises along a trail."""
    if entry.direction != "in":
        return None
    received = entry.record.get("received")
    return datetime.fromisoformat(received) if isinstance(received, str) else entry.time


def seal(fields: Mapping[str, object]) -> str:
    """The hash of every field but the hash, as compact JSON with sorted keys."""
    covered = {name: value for name, value in fields.items() if name != "hash"}
    return hashlib.sha256(json.dumps(covered, sort_keys=True, separators=(",", ":")).encode()).hexdigest()
