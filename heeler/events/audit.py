"""The audit chain: every record that an owner read or wrote, numbered and hashed."""

import hashlib
import json
from typing import Literal

from pydantic import JsonValue

from heeler.events.record import Record


class AuditRecord(Record):
    type: Literal["audit"] = "audit"
    sequence: int
    segment: int  # rises with each release that the cluster has run
    direction: Literal["in", "out"]
    record: dict[str, JsonValue]
    previous: str
    hash: str = ""

    def sealed(self, record: dict[str, JsonValue]) -> "AuditRecord":
        """A copy with that record, whose hash covers every other field as compact JSON with sorted keys."""
        fields = {**self.model_dump(mode="json", exclude={"hash"}), "record": record}
        content = json.dumps(fields, sort_keys=True, separators=(",", ":"))
        return self.model_copy(
            update={"record": record, "hash": hashlib.sha256(content.encode()).hexdigest()}
        )
