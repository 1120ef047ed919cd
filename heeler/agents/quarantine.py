"""Set aside what the owner fails on, so that the rest goes on, and take it up again later."""

import traceback
from collections import defaultdict
from collections.abc import Callable, Sequence
from datetime import datetime, timedelta

from heeler.agents.correlate.evidence import grown
from heeler.agents.state import plan_records
from heeler.agents.state.store import ONLY, Quarantined, State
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
    """To skip a record. Failures of one kind on one day are one incident."""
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
        nodes[evidence.incident or part.node or part.id].add(fleet.roster.name(part.node or ""))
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


def culprits(
    suspects: Sequence[Quarantine],
    passes_without: Callable[[Sequence[Quarantine]], bool],
    others: Sequence[Quarantine] = (),
) -> list[Quarantine]:
    """The fewest to set aside, found by halving. The tick must pass without `suspects` and `others`."""
    if passes_without(others):
        return []
    if len(suspects) == 1:
        return list(suspects)
    first, second = suspects[: len(suspects) // 2], suspects[len(suspects) // 2 :]
    in_second = culprits(second, passes_without, [*others, *first])
    return [*culprits(first, passes_without, [*others, *in_second]), *in_second]


def set_aside(record: Quarantine, state: State) -> list[Incident | Reply]:
    """Take its rows out of the state. Its nodes stay as they are, and no plan touches them."""
    outputs: list[Incident | Reply] = [record.reply] if record.reply else []
    if record.pauses and not state.pause:
        stamp = record.model_dump(include={"cluster", "time", "id"})
        state.pauses[ONLY] = Pause(**stamp, by=f"The quarantine {record.id}", via="heeler", paused=True)
    findings = [
        id
        for id, one in state.evidence.items()
        if record.subject == (one.incident or one.finding.component.node or one.finding.component.id)
    ]
    published = state.incidents.pop(record.incident or "", None)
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
        evidence={id: state.evidence.pop(id) for id in findings},
        remediations=tuple(
            state.remediations.pop(node) for node in record.nodes if node in state.remediations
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
    for finding, evidence in row.evidence.items():
        state.evidence[finding] = evidence.model_copy(update={"unattended": now})
    for remediation in row.remediations:
        state.remediations[remediation.node] = remediation.model_copy(update={"since": now})
    if row.published:
        state.incidents[row.published.incident.id] = row.published
        if row.plan_record:
            plan_records.save(state, row.published.incident.id, row.plan_record.afresh())


def discard(id: str, state: State, now: datetime) -> None:
    """Drop its findings and its steps. Its incident comes back with no findings, and so expires."""
    state.quarantined[id] = state.quarantined[id].model_copy(update={"evidence": {}, "remediations": ()})
    lift(id, state, now)


def expire(state: State, now: datetime, quiet: timedelta) -> None:
    """A skipped record leaves nothing to take up again, so its incident only has to be seen."""
    for id, row in list(state.quarantined.items()):
        if row.record.record and now - row.record.time > quiet:
            del state.quarantined[id]
