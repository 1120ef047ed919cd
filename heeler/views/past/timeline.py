"""An incident's timeline: what was seen, decided, answered and done."""

from collections import defaultdict
from collections.abc import Iterator
from datetime import datetime

from heeler.events.effects import Effect
from heeler.events.facts import OUR_REASON
from heeler.events.inbox import Finding
from heeler.events.incidents import Incident
from heeler.events.record import Model, Time
from heeler.views.past.history import History
from heeler.views.past.losses import LEAD, LossTotals
from heeler.views.past.past_incident import PastIncident
from heeler.views.past.spans import Span
from heeler.wording import named_blast, named_incident, named_nodes, named_part, usd

_MOST = 300
_UNDER_WAY = ("requested", "claimed")
_STATES = {
    "observed": "The plan is only observed.",
    "paused": "The plan is paused.",
    "held": "The plan is held.",
    "stuck": "The plan needs a person.",
    "cancelled": "The plan is cancelled.",
    "skipped": "The plan was not carried out.",
}

_STEPS = {
    "contain": "Cordon {nodes}",
    "release": "Return {nodes} to service",
    "mark": "Label {nodes}",
    "unmark": "Take a label off {nodes}",
    "free_spare": "Offer {nodes} as a spare",
    "keep_spare": "Keep {nodes} as a spare",
    "checkpoint": "Ask job {job} to checkpoint",
    "move_job": "Move job {job}",
    "save_evidence": "Save the evidence on {nodes}",
    "power_cap": "Cap the power of {nodes}",
    "uncap": "Lift the cap on {nodes}",
    "reset_gpu": "Reset the GPU on {nodes}",
    "reset_nic": "Reset the NIC on {nodes}",
    "reboot": "Reboot {nodes}",
    "power_off": "Power off {nodes}",
    "diagnose": "Diagnose {nodes}",
    "validate": "Validate {nodes}",
    "ticket": "Open a ticket for {nodes}",
    "notify": "Send a notice",
    "hold_rollout": "Hold the rollout",
}

_Told = tuple[datetime, str, str]


class Event(Model):
    time: Time
    kind: str  # `seen`, `decided`, `answered`, `done`, `job`, `others` or `closed`
    text: str


def chronicle(past_incident: PastIncident, history: History, accounts: LossTotals) -> list[Event]:
    told = [
        *_seen(past_incident.findings, history),
        *_answered(past_incident, history),
        *_decided(past_incident.turns),
        *_done(past_incident.effects),
        *_jobs(past_incident, history, accounts),
        *_others(past_incident, history),
    ]
    told.sort(key=lambda one: one[0])
    if (over := len(told) - _MOST) > 0:
        middle = _MOST // 2
        told[middle:-middle] = [(told[middle][0], "seen", f"{over:,} more events are in the audit trail.")]
    return [Event(time=time, kind=kind, text=text) for time, kind, text in told]


def _seen(findings: list[Finding], history: History) -> Iterator[_Told]:
    firsts = {(finding.fault, finding.source): finding for finding in reversed(findings)}
    for first in reversed(firsts.values()):
        fault = history.fault(first)
        title = fault.title if fault else first.fault
        code = (
            f" ({first.kind.capitalize().replace('Sx', 'SX')} {first.code})" if first.code is not None else ""
        )
        yield (
            first.time,
            "seen",
            f"{named_part(first.component)}: {title}{code}, from {first.source}.",
        )


def _decided(turns: list[Incident]) -> Iterator[_Told]:
    before: Incident | None = None
    for turn in turns:
        yield from ((turn.time, kind, text) for kind, text in _news(before, turn))
        before = turn


def _news(before: Incident | None, turn: Incident) -> Iterator[tuple[str, str]]:
    decision, approval = turn.decision, turn.approval
    if before is None or (before.cause.kind, before.cause.component) != (
        turn.cause.kind,
        turn.cause.component,
    ):
        yield "decided", f"{'Cause revised' if before else 'Incident opened'}: {named_incident(turn)}."
    if turn.status != "open":
        if before is None or before.status != turn.status:
            yield (
                "closed",
                f"{turn.status.capitalize()}{f' into {turn.merged_into}' if turn.merged_into else ''}.",
            )
        return
    if before and before.status != "open":
        yield "decided", "Opened again."
    if before and not set(turn.blast_radius.jobs) <= set(before.blast_radius.jobs):
        yield "decided", f"It now reaches {named_blast(turn.blast_radius)}."
    if before is None or before.decision.summary != decision.summary:
        yield (
            "decided",
            f"Revision {turn.revision}, at {usd(decision.options[0].total_usd)}: {decision.summary}",
        )
    asked = before.approval if before else None
    if approval and not approval.answer and (asked is None or asked.reason != approval.reason):
        yield "decided", f"Asked for approval. {approval.reason}"
    if approval and approval.answer == "expired" and (asked is None or asked.answer != "expired"):
        yield "decided", "No one answered in time, so an option that needs no approval was taken."
    if turn.action_state in _STATES and (before is None or before.action_state != turn.action_state):
        yield "decided", f"{_STATES[turn.action_state]} {turn.action_detail}".strip()


def _answered(past_incident: PastIncident, history: History) -> Iterator[_Told]:
    """Commands about the incident, and pauses and steps done by hand while it lasted."""
    lasted = Span(
        past_incident.span.start,
        max([past_incident.span.end, *(one.time for one in past_incident.treatments)]),
    )
    for reply, note in history.replies:
        named = reply.incident in (past_incident.id, *past_incident.actions)
        bears = reply.command == "pause" or not past_incident.nodes.isdisjoint(reply.text.split())
        if named or (not reply.incident and reply.accepted and bears and lasted.holds(reply.time)):
            said = f"{reply.by}, through {reply.via}{'' if reply.accepted else ', refused'}: {reply.text}"
            yield reply.time, "answered", said + (f" Their note: {note}" if note else "")


def _done(effects: list[Effect]) -> Iterator[_Told]:
    """The steps that were done. A step that went alike on many nodes in one minute is one event."""
    alike: dict[tuple[object, ...], list[Effect]] = defaultdict(list)
    unfinished = {effect.id: effect for effect in effects}
    for effect in effects:
        if effect.state not in _UNDER_WAY or unfinished[effect.id] is effect:
            minute = effect.state != "blocked" and effect.time.replace(second=0, microsecond=0)
            alike[effect.kind, effect.state, effect.job, effect.detail, minute].append(effect)
    for first, *rest in alike.values():
        nodes = sorted({one.node for one in (first, *rest) if one.node})
        step = _STEPS.get(first.kind, "{kind}").format(
            kind=first.kind, job=first.job, nodes=named_nodes(nodes)
        )
        yield first.time, "done", f"{step}: {first.state.replace('_', ' ')}. {first.detail}".strip()


def _jobs(past_incident: PastIncident, history: History, accounts: LossTotals) -> Iterator[_Told]:
    past_runs = {
        one.past_run: None
        for one in accounts.job_losses
        if one.past_incident is past_incident and one.kind in ("hung", "rolled_back", "waiting")
    }
    for past_run in past_runs:
        if past_run.span.end <= history.span.end:
            yield past_run.span.end, "job", f"Job {past_run.job.id} stopped."
        if after := past_run.after:
            new = sorted(set(after.nodes) - set(past_run.nodes))
            yield (
                after.span.start,
                "job",
                f"Job {past_run.job.id} started again{f', with {named_nodes(new)}' if new else ''}.",
            )


def _others(past_incident: PastIncident, history: History) -> Iterator[_Told]:
    lasted = Span(past_incident.span.start - LEAD, past_incident.span.end)
    for node in sorted(past_incident.nodes):
        for span, reason, _ in history.usage.cordons.get(node, ()):
            if reason is not None and not reason.startswith(OUR_REASON) and lasted.holds(span.start):
                yield span.start, "others", f"Someone else cordoned {node}: {reason or 'no reason given'}"
                if span.end <= history.span.end:
                    yield span.end, "others", f"That cordon of {node} ended."
        boots = sorted(
            {time.replace(second=0, microsecond=0): time for time in history.boots.get(node, ())}.values()
        )
        yield from ((time, "seen", f"{node} booted.") for time in boots if past_incident.span.holds(time))
