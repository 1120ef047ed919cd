"""The owner's state in its own audit trail, so that the trail alone is enough however much has expired."""

import json
from collections.abc import Sequence
from datetime import datetime

from heeler.agents.state.store import Progress, Row, State
from heeler.events.audit import AuditRecord, StatePart

_PART = 120_000  # characters: at four bytes each, a part still fits in a record


def is_due(before: Progress, after: Progress) -> bool:
    """With the first tick of each day, and when a new release takes over."""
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
    for key, progress in state.progress.items():
        state.progress[key] = progress.model_copy(
            update={"sequence": parts[-1].sequence, "head": parts[-1].hash}
        )
    return state
