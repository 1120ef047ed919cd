"""What changed from each record of an incident to the next, in words."""

import sqlite3
from collections.abc import Iterable, Iterator
from itertools import chain, islice

from heeler.events.incidents import Incident, Symptom
from heeler.events.record import Model, Time
from heeler.views.replies import Replies
from heeler.wording import named_blast, named_incident, named_part, named_sign

SCHEMA = """
CREATE TABLE moments (incident TEXT, value TEXT);
CREATE INDEX moments_by_incident ON moments (incident);
"""
_STATES = {
    "observed": "Published only: Heeler is observing",
    "awaiting_approval": "Asked for approval",
    "ready": "Cleared to run",
}


class Moment(Model):
    time: Time
    kind: str  # `symptom`, `cause`, `blast`, `plan`, `answer`, `action`, `step` or `status`
    text: str
    detail: str = ""


class Timeline:
    def __init__(self, db: sqlite3.Connection, replies: Replies) -> None:
        self._db, self._replies = db, replies

    def extend(self, before: Incident | None, after: Incident) -> None:
        moments = (*_evidence(before, after), *_conduct(before, after))
        self._db.executemany(
            "INSERT INTO moments VALUES (?, ?)", ((after.id, moment.model_dump_json()) for moment in moments)
        )

    def drop(self, incidents: Iterable[str]) -> None:
        self._db.executemany("DELETE FROM moments WHERE incident = ?", ((id,) for id in incidents))

    def of(self, incident: str, skipped: int, most: int) -> list[Moment]:
        """An incident's moments, in the order in which they were learned, and then people's commands."""
        rows = self._db.execute(
            "SELECT value FROM moments WHERE incident = ? ORDER BY rowid LIMIT ?", (incident, skipped + most)
        )
        commands = (
            Moment(time=one.time, kind="answer", text=f"{one.by}: {one.text}", detail=one.note)
            for one in reversed(self._replies.about(incident))
            if one.command != "answer"
        )
        moments = chain((Moment.model_validate_json(value) for (value,) in rows), commands)
        return list(islice(moments, skipped, skipped + most))


def _evidence(before: Incident | None, after: Incident) -> Iterator[Moment]:
    known = set(map(_label, before.symptoms if before else ()))
    for symptom in sorted(after.symptoms, key=lambda symptom: symptom.time):
        if _label(symptom) not in known:
            more = f" and {symptom.nodes - 1:,} more" if symptom.nodes > 1 else ""
            text = f"{_label(symptom)} on {named_part(symptom.component)}{more}"
            yield Moment(time=symptom.time, kind="symptom", text=text, detail=symptom.text)
    blast = named_blast(after.blast_radius)
    if before is None or named_incident(before) != named_incident(after):
        text = f"{'Cause revised to' if before else 'Traced to'} {named_incident(after)}"
        yield Moment(time=after.time, kind="cause", text=text, detail=blast)
    elif before.blast_radius.gpus != after.blast_radius.gpus and after.status == "open":
        yield Moment(time=after.time, kind="blast", text="The blast radius changed", detail=blast)


def _conduct(before: Incident | None, after: Incident) -> Iterator[Moment]:
    time, decision, approval = after.time, after.decision, after.approval
    if after.status == "open" and (before is None or before.revision != after.revision):
        text = f"Plan revised ({after.revision})" if before else "Planned"
        yield Moment(time=time, kind="plan", text=text, detail=decision.summary)
    if approval and approval.answer and (before is None or before.approval != approval):
        text = approval.answer.capitalize() + (f" by {approval.by}" if approval.by else "")
        text = "Nobody answered in time" if approval.answer == "expired" else text
        yield Moment(time=approval.answered_at or time, kind="answer", text=text, detail=approval.note)
    if before and before.silences and not after.silences and after.status == "open":
        yield Moment(time=time, kind="action", text="It is no longer silenced")
    known = {one.id for one in before.silences} if before else ()
    for silence in (one for one in after.silences if one.id not in known):
        text = f"Silenced by {silence.by} until {silence.until:%Y-%m-%d %H:%M} UTC"
        yield Moment(time=time, kind="action", text=text, detail=silence.reason)
    state = after.action_state
    if state and (
        before is None or (before.action_state, before.action_detail) != (state, after.action_detail)
    ):
        text = _STATES.get(state, state.replace("_", " ").capitalize())
        if state == "running":
            yield Moment(time=time, kind="step", text=after.action_detail)
        else:
            yield Moment(time=time, kind="action", text=text, detail=after.action_detail)
    if after.status != (before.status if before else "open"):
        text = "Reopened" if after.status == "open" else after.status.capitalize()
        detail = f"It is part of {after.merged_into}." if after.merged_into else decision.why
        yield Moment(time=time, kind="status", text=text, detail=detail)


def _label(symptom: Symptom) -> str:
    name = named_sign(symptom)
    return name[:1].upper() + name[1:]
