"""Bring the state's times back when the service's clock has been set back."""

from datetime import datetime

from heeler.agents.state.rows import NodeMark, NodeRemediation
from heeler.agents.state.store import State
from heeler.agents.state.writers import fact_records
from heeler.events.record import M, Model, amended

_DEADLINES = ("deadline", "patience", "until")
_NOT_OURS = ("fact", "started")  # the scheduler's own clock gave these


def rewind(state: State, wrong: datetime, now: datetime) -> None:
    """Bring every stored time back to `now`.

    `wrong` is the latest time that the owner has had. No past event stays dated after `now`.
    """
    for table in state.tables():
        table.transform(lambda row: _rewound(row, wrong, now))
    fact_records.rekey(state)


def _rewound(row: M, wrong: datetime, now: datetime) -> M:
    changes: dict[str, object] = {}
    for name, value in vars(row).items():
        if name in _NOT_OURS or (isinstance(row, NodeMark) and name == "since"):  # which is in its task's id
            continue
        if isinstance(value, datetime) and name in _DEADLINES:
            changes[name] = value - (wrong - now) if value > wrong else value
        elif isinstance(value, datetime):
            changes[name] = min(value, now)
        elif isinstance(value, Model):
            changes[name] = _rewound(value, wrong, now)
    if isinstance(row, NodeRemediation) and row.started > now:
        changes |= {"started": now, "first_started": row.first_started or row.started}
    return amended(row, **changes)
