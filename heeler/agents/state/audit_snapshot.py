"""The owner's state in its own audit trail, so that the trail alone is enough however much has expired."""

import json
from collections.abc import Sequence
from datetime import datetime
from typing import NamedTuple

from heeler.agents.state.store import Progress, Row, State
from heeler.events.audit import AuditRecord, StatePart
from heeler.events.effects import Treatment
from heeler.events.inbox import Configuration, Dated, Finding, Recovery
from heeler.events.incidents import Incident

_PART = 120_000  # characters: at four bytes each, a part still fits in a record


def is_due(before: Progress, after: Progress) -> bool:
    """Whether to write a snapshot: with the first tick of each day, and when a new release takes over."""
    new_day = before.now is not None and after.now is not None and before.now.date() != after.now.date()
    return new_day or 0 < before.segment < after.segment


def snapshot_state(state: State, cluster: str, time: datetime) -> list[StatePart]:
    text = "\n".join(f"{json.dumps([table, key])}\t{value}" for table, key, value in state.rows())
    pieces = [text[at : at + _PART] for at in range(0, len(text), _PART)]
    return [
        StatePart(cluster=cluster, time=time, part=number, parts=len(pieces), text=piece)
        for number, piece in enumerate(pieces, 1)
    ]


def state_after(parts: Sequence[AuditRecord]) -> State:
    """The state of the owner that had just written all of these parts."""
    lines = "".join(str(part.record["text"]) for part in parts).split("\n")
    rows = ((json.loads(name), value) for name, value in (line.split("\t", 1) for line in lines))
    state = State(Row(table, key, value) for (table, key), value in rows)
    state.update_progress(sequence=parts[-1].sequence, head=parts[-1].hash)
    return state


class Backlog(NamedTuple):
    """What a snapshot holds of the records before it, for a reader that has not seen those."""

    configurations: list[Configuration]
    facts: list[Dated]  # the oldest first
    recoveries: list[Recovery]
    findings: list[Finding]
    incidents: list[Incident]
    treatments: list[Treatment]


def backlog(parts: Sequence[AuditRecord]) -> Backlog:
    state = state_after(parts)
    return Backlog(
        list(state.configuration.values()),
        sorted((known.dated for known in state.facts.values()), key=lambda dated: dated.time),
        list(state.recoveries.values()),
        [one.finding.model_copy(update={"incident": one.incident}) for one in state.evidence.values()],
        [published.incident for published in state.incidents.values()],
        [remediation.shown for remediation in state.remediations.values() if remediation.shown],
    )
