"""One incident, afterwards."""

from collections import defaultdict
from collections.abc import Iterable
from datetime import datetime

from heeler.errors import BadInput
from heeler.events.commands import Opinion
from heeler.events.component import Component
from heeler.events.inbox import Finding
from heeler.events.incidents import Approval, BlastRadius, Decision, Incident
from heeler.events.record import Model, Time, plain
from heeler.topology import hostlist
from heeler.views.past.history import History
from heeler.views.past.losses import Ledgers, Loss, LossTotals, grouped, ledgers, unweighted
from heeler.views.past.past_incident import PastIncident
from heeler.views.past.spans import EVER, Span
from heeler.views.past.timeline import Event, chronicle

_SAMPLES, _MOST_JOBS = 3, 100  # lines for each kind of finding


class Line(Model):
    time: Time
    source: str
    component: Component
    text: str


class Evidence(Model):
    fault: str
    title: str
    count: int
    nodes: int
    lines: tuple[Line, ...]


class HitJob(Model):
    id: str
    tenant: str | None
    nodes: str
    gpus: int
    gpu_hours_lost: float


class Durations(Model):
    """In seconds. Each is None if it has not happened, or had no need to."""

    detect: float | None  # from the first sign to the incident
    decide: float | None  # from the incident to a plan that stood with no question open
    work_recovered: float | None  # from the first sign until every job that stopped had restarted
    nodes_recovered: float | None  # and until every node that was cordoned was back in service


class Review(Model):
    incident: Incident  # as it last stood
    absorbed: tuple[str, ...]
    as_of: Time
    first_record: int  # its place in the audit trail
    whole: bool  # if not, the trail has lost the incident's start
    mode: str
    release: str | None
    decided_at: Time
    decision: Decision
    blast_radius: BlastRadius  # at its widest
    approval: Approval | None
    carried_out: bool
    durations: Durations
    predicted: Ledgers
    actual: Ledgers  # from the decision on, which is what was predicted
    sunk: Ledgers  # what the fault had cost by then
    by_kind: tuple[Ledgers, ...]
    assumed_usd: float
    accruing: bool
    jobs: tuple[HitJob, ...]
    evidence: tuple[Evidence, ...]
    timeline: tuple[Event, ...]
    opinion: Opinion | None


def review(history: History, id: str) -> Review:
    """An incident's review, or that of the incident that absorbed it."""
    if (past_incident := history.heir(id)) is None:
        raise BadInput(f"there is no incident {plain(id, 100)!r} in the audit trail")
    accounts, decided = LossTotals(history), past_incident.decided
    losses = [loss for loss in accounts.losses if loss.past_incident is past_incident]
    cordons = (span for node in past_incident.nodes for span in accounts.cordoned.get(node, ()))
    closed = [span for span in cordons if span.within(past_incident.span).hours]
    blasts = (turn.blast_radius for turn in (*past_incident.turns, past_incident.latest))
    absorbed = (
        other
        for other in history.past_incidents
        if other != past_incident.id and history.heir(other) is past_incident
    )
    before, after = _parted(losses, decided.time)
    releases = [release for time, release, _ in history.policies if time <= decided.time]
    return Review(
        incident=past_incident.latest,
        absorbed=tuple(absorbed),
        as_of=history.span.end,
        first_record=past_incident.sequence,
        whole=past_incident.turns[0].sequence == 1,
        mode=history.policy(decided.time).mode,
        release=releases[-1] if releases else None,
        decided_at=decided.time,
        decision=decided.decision,
        blast_radius=max(blasts, key=lambda blast: blast.gpus),
        approval=next((turn.approval for turn in reversed(past_incident.turns) if turn.approval), None),
        carried_out=past_incident.acted,
        durations=_durations(past_incident, losses, closed, history.span.end),
        predicted=unweighted(decided.decision.options[0], history.policy(decided.time).weights),
        actual=ledgers("actual", after),
        sunk=ledgers("sunk", before),
        by_kind=grouped(losses, lambda loss: loss.kind),
        assumed_usd=round(sum(loss.usd for loss in losses if loss.assumed), 2),
        accruing=past_incident.latest.status == "open"
        or any(loss.span.end >= history.span.end for loss in losses),
        jobs=tuple(_jobs(past_incident, history, accounts)),
        evidence=tuple(_evidence(past_incident.findings, history)),
        timeline=tuple(chronicle(past_incident, history, accounts)),
        opinion=history.opinions.get(past_incident.id),
    )


def _parted(losses: list[Loss], time: datetime) -> tuple[list[Loss], list[Loss]]:
    """The losses before a time, and those after it.

    Work that is rolled back is lost when it is struck, and not when it was done.
    """
    before: list[Loss | None] = [loss for loss in losses if loss.struck and loss.struck < time]
    after: list[Loss | None] = [loss for loss in losses if loss.struck and loss.struck >= time]
    for loss in (loss for loss in losses if not loss.struck):
        before.append(loss.within(Span(loss.span.start, time)))
        after.append(loss.within(Span(time, EVER)))
    return list(filter(None, before)), list(filter(None, after))


def _durations(
    past_incident: PastIncident, losses: list[Loss], cordoned: list[Span], now: datetime
) -> Durations:
    def between(start: datetime, ends: Iterable[datetime]) -> float | None:
        end = max(ends, default=EVER)
        return round(max((end - start).total_seconds(), 0), 1) if end != EVER else None

    opened, whole = past_incident.latest.opened_at, past_incident.turns[0].sequence == 1
    restarts = [
        loss.span.end if loss.span.end < now else EVER for loss in losses if loss.kind == "restarting"
    ]
    hung = [EVER for loss in losses if loss.kind == "hung" and loss.span.end >= now]
    return Durations(
        detect=between(opened, [past_incident.published] if whole else []),
        decide=between(past_incident.published, [_settled(past_incident)] if whole else []),
        work_recovered=between(opened, [*restarts, *hung]),
        nodes_recovered=between(opened, (span.end for span in cordoned)),
    )


def _settled(past_incident: PastIncident) -> datetime:
    """When the last question about the plan was answered, or else when the plan first stood."""
    turns = [
        turn
        for turn in past_incident.turns
        if turn.status == "open" and turn.time >= past_incident.decided.time
    ]
    settled = turns[0].time if turns else EVER
    for turn in turns:
        if turn.approval and not turn.approval.answer:
            settled = EVER
        elif settled == EVER:
            settled = turn.time
    return settled


def _jobs(past_incident: PastIncident, history: History, accounts: LossTotals) -> list[HitJob]:
    lost: dict[str, float] = defaultdict(float)
    for job_loss in (one for one in accounts.job_losses if one.past_incident is past_incident):
        lost[job_loss.past_run.job.id] += job_loss.gpu_hours
    jobs = []
    for id in sorted(past_incident.jobs, key=lambda id: (-lost[id], id))[:_MOST_JOBS]:
        past_runs = history.usage.past_runs.get(id, [])
        for past_run in [one for one in past_runs if one.span.end >= past_incident.span.start][
            :1
        ] or past_runs[-1:]:
            nodes, tenant, hours = hostlist.compress(past_run.nodes), past_run.job.tenant, round(lost[id], 2)
            jobs.append(HitJob(id=id, tenant=tenant, nodes=nodes, gpus=past_run.gpus, gpu_hours_lost=hours))
    return jobs


def _evidence(findings: list[Finding], history: History) -> Iterable[Evidence]:
    alike: dict[str, list[Finding]] = defaultdict(list)
    for finding in findings:
        alike[finding.fault].append(finding)
    for name, some in alike.items():
        fault, firsts = history.fault(some[0]), {one.source: one for one in reversed(some)}
        shown = {one.id: one for one in (*firsts.values(), *some)}  # each source speaks before any repeats
        samples = sorted(list(shown.values())[: max(_SAMPLES, len(firsts))], key=lambda one: one.time)
        yield Evidence(
            fault=name,
            title=fault.title if fault else name,
            count=sum(one.count for one in some),
            nodes=len({one.component.node for one in some} - {None}),
            lines=tuple(Line.model_validate(dict(one)) for one in samples),
        )
