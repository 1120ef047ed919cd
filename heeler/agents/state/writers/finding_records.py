"""Write the findings that the owner holds, and the recoveries that end them."""

from datetime import datetime
from typing import TypedDict, Unpack

from heeler.agents.state.store import State, StoredFinding
from heeler.events.inbox import Recovery
from heeler.events.record import amended


class FindingChanges(TypedDict, total=False):
    incident: str | None
    published: bool
    unattended: datetime | None
    planned: bool
    dismissed: str | None
    worked: datetime | None


def save(state: State, stored: StoredFinding) -> None:
    state.evidence[stored.finding.id] = stored


def change(state: State, id: str, **changes: Unpack[FindingChanges]) -> None:
    old = state.evidence[id]
    if (new := amended(old, **changes)) is not old:
        state.evidence[id] = new


def remove(state: State, id: str) -> StoredFinding:
    return state.evidence.pop(id)


def add_recovery(state: State, key: str, recovery: Recovery) -> bool:
    """False if it is known already."""
    if key in state.recoveries:
        return False
    state.recoveries[key] = recovery
    return True


def remove_recovery(state: State, key: str) -> None:
    del state.recoveries[key]
