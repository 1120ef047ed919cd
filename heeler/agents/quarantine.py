"""Set aside what the owner fails on, so that the rest goes on, and take it up again later."""

import traceback
from collections import defaultdict
from datetime import datetime, timedelta

from heeler.agents.correlate.evidence import grown
from heeler.agents.state.store import Quarantined, State
from heeler.agents.state.writers import (
    finding_records,
    incident_records,
    node_records,
    operator_records,
    plan_records,
)
from heeler.events.commands import Command, Pause, Reply
from heeler.events.inbox import Configuration, Finding, InboxRecord, Quarantine, Tick
from heeler.events.incidents import Incident
from heeler.events.plan_state import PlanState
from heeler.events.record import digest, plain
from heeler.topology.fleet import Fleet

_MOST_CONTENT = 4096


def reason_for(error: Exception) -> str:
    """The exception's type and place. Its message is left out, since it may quote anyone's text."""
    frames = (frame for frame, _ in traceback.walk_tb(error.__traceback__))
    places = (f"{frame.f_globals.get('__name__')}.{frame.f_code.co_name}" for frame in frames)
    ours = [place for place in places if place.startswith("heeler.")]
    return f"{type(error).__name__} in {ours[-1]}"


def of_record(record: InboxRecord, reason: str) -> Quarantine:
    """The quarantine that skips a record. Failures of one kind on one day are one incident."""
    reply = None
    if isinstance(record, Command):
        asked = record.model_dump(include={"cluster", "time", "id", "by", "via"})
        text = f"Heeler failed on this command, and did nothing: {reason}."
        reply = Reply(**asked, command=record.type, accepted=False, text=text)
    time = getattr(record, "received", record.time)
    return Quarantine(
        cluster=record.cluster,
        time=time,
        id=f"inc-{digest(record.type, reason, time.date())[:10]}",
        reason=reason,
        record=f"a record of the type {record.type}",
        content=plain(record.model_dump_json(), _MOST_CONTENT),
        reply=reply,
        pauses=isinstance(record, Configuration),  # the site may have meant to stop what Heeler does
    )


def suspects(state: State, fleet: Fleet, tick: Tick, reason: str) -> list[Quarantine]:
    """One for each incident, and for each part with findings or a step that are in no incident."""
    nodes: dict[str, set[str]] = defaultdict(set)
    for evidence in state.evidence.values():
        part = evidence.finding.component
        nodes[evidence.incident or part.node or part.id].add(fleet.machines.name(part.node or ""))
    for remediation in state.remediations.values():
        nodes[remediation.action].add(remediation.node)
    return [
        Quarantine(
            cluster=tick.cluster,
            time=tick.time,
            id=f"inc-{digest(subject, tick.time.timestamp(), state.sequence)[:10]}",
            reason=reason,
            subject=subject,
            incident=subject if subject in state.incidents else None,
            nodes=tuple(sorted(nodes[subject] - {""})),
        )
        for subject in sorted({*nodes, *state.incidents})
    ]


def set_aside(record: Quarantine, state: State) -> list[Incident | Reply]:
    """Take its rows out of the state. Its nodes stay as they are, and no plan touches them."""
    outputs: list[Incident | Reply] = [record.reply] if record.reply else []
    if record.pauses:
        stamp = record.model_dump(include={"cluster", "time", "id"})
        operator_records.pause(
            state, Pause(**stamp, by=f"The quarantine {record.id}", via="heeler", paused=True)
        )
    findings = [
        id
        for id, one in state.evidence.items()
        if record.subject == (one.incident or one.finding.component.node or one.finding.component.id)
    ]
    published = incident_records.remove(state, record.incident or "")
    if published and published.incident.status == "open":
        shown = published.incident.model_copy(
            update={
                "time": record.time,
                "sequence": published.incident.sequence + 1,
                "action": None,
                "action_state": PlanState.HELD,
                "action_detail": f"Heeler failed on it: see {record.id}.",
                "approval": None,
            }
        )
        published = published.model_copy(update={"incident": shown})
        outputs.append(shown)
    state.quarantined[record.id] = Quarantined(
        record=record,
        evidence={id: finding_records.remove(state, id) for id in findings},
        remediations=tuple(
            node_records.remove(state, node) for node in record.nodes if node in state.remediations
        ),
        published=published,
        plan_record=plan_records.remove(state, record.incident or ""),
    )
    return outputs


def note(finding: Finding, state: State) -> bool:
    """Keep a later copy of a quarantined finding with the first. False if it is not quarantined."""
    for id, row in state.quarantined.items():
        if old := row.evidence.get(finding.id):
            evidence = {**row.evidence, finding.id: grown(old, finding) or old}
            state.quarantined[id] = row.model_copy(update={"evidence": evidence})
            return True
    return False


def lift(id: str, state: State, now: datetime) -> None:
    """Put its rows back. No earlier approval counts, and old evidence is stale."""
    row = state.quarantined.pop(id)
    for evidence in row.evidence.values():
        finding_records.save(state, evidence.model_copy(update={"unattended": now}))
    for remediation in row.remediations:
        node_records.save(state, remediation.model_copy(update={"since": now}))
    if row.published:
        incident_records.save(state, row.published)
        if row.plan_record:
            plan_records.save(state, row.published.incident.id, row.plan_record.afresh())


def discard(id: str, state: State, now: datetime) -> None:
    """Drop its findings and its steps. Its incident comes back with no findings, and so expires."""
    state.quarantined[id] = state.quarantined[id].model_copy(update={"evidence": {}, "remediations": ()})
    lift(id, state, now)


def expire(state: State, now: datetime, quiet: timedelta) -> None:
    """Drop the quarantines of skipped records after a while.

    A skipped record leaves nothing to take up again, so its incident only has to be seen.
    """
    state.quarantined.drop(lambda _, row: row.record.record is not None and now - row.record.time > quiet)
