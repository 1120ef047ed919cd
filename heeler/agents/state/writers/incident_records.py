"""Write each incident as it was last published."""

from datetime import datetime

from heeler.agents.state.store import PublishedIncident, State
from heeler.events.incidents import Incident


def save(state: State, published: PublishedIncident) -> None:
    state.incidents[published.incident.id] = published


def replace(state: State, incident: Incident) -> None:
    """Put a later record in the place of an incident's. An incident that is not known has no findings."""
    unknown = PublishedIncident(incident=incident, anchor=incident.id, since=incident.time, plan="")
    save(state, (state.incidents.get(incident.id) or unknown).model_copy(update={"incident": incident}))


def remove(state: State, id: str) -> PublishedIncident | None:
    return state.incidents.pop(id, None)


def forget(state: State, horizon: datetime) -> None:
    """Drop the incidents that closed before `horizon`."""
    state.incidents.drop(lambda _, one: one.incident.status != "open" and one.incident.time < horizon)
