"""Wrap records as audit records, each of which carries the hash of the audit record before it."""

from collections.abc import Sequence
from typing import Literal

from pydantic_core import to_json

from heeler.agents.state.store import State
from heeler.events.audit import AuditRecord
from heeler.events.record import MAX_RECORD_BYTES, Record


class RecordTooLarge(Exception):
    """An audit record would not fit on its topic."""


def append(
    state: State, cluster: str, direction: Literal["in", "out", "state"], records: Sequence[Record]
) -> list[AuditRecord]:
    """The records' audit records. The state keeps the last sequence number and hash."""
    if not records:
        return []
    progress = state.current_progress
    entries, head = [], progress.head
    for sequence, record in enumerate(records, progress.sequence + 1):
        entry = AuditRecord(
            cluster=cluster,
            time=record.time,
            sequence=sequence,
            segment=progress.segment,
            direction=direction,
            record={},  # checking a record's own dump again would double the cost
            previous=head,
        ).sealed(record.model_dump(mode="json"))
        if len(to_json(entry)) > MAX_RECORD_BYTES:
            raise RecordTooLarge
        entries.append(entry)
        head = entry.hash
    state.update_progress(sequence=sequence, head=head)
    return entries
