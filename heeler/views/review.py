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
from heeler.views.past.incident_record import IncidentRecord
from heeler.views.past.losses import Ledgers, Loss, LossTotals, grouped, ledgers, unweighted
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
    nodes_recovered: float | None  # and until every node that was closed was open again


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
    """Of the incident that absorbed it, if one did."""
    if (story := history.heir(id)) is None:
        raise BadInput(f"there is no incident {plain(id, 100)!r} in the audit trail")
    accounts, decided = LossTotals(history), story.decided
    losses = [loss for loss in accounts.losses if loss.story is story]
    closures = (span for node in story.nodes for span in accounts.closed.get(node, ()))
    closed = [span for span in closures if span.within(story.span).hours]
    blasts = (turn.blast_radius for turn in (*story.turns, story.latest))
    absorbed = (other for other in history.stories if other != story.id and history.heir(other) is story)
    before, after = _parted(losses, decided.time)
    releases = [release for time, release, _ in history.policies if time <= decided.time]
    return Review(
        incident=story.latest,
        absorbed=tuple(absorbed),
        as_of=history.span.end,
        first_record=story.sequence,
        whole=story.turns[0].sequence == 1,
        mode=history.policy(decided.time).mode,
        release=releases[-1] if releases else None,
        decided_at=decided.time,
        decision=decided.decision,
        blast_radius=max(blasts, key=lambda blast: blast.gpus),
        approval=next((turn.approval for turn in reversed(story.turns) if turn.approval), None),
        carried_out=story.acted,
        durations=_durations(story, losses, closed, history.span.end),
        predicted=unweighted(decided.decision.options[0], history.policy(decided.time).weights),
        actual=ledgers("actual", after),
        sunk=ledgers("sunk", before),
        by_kind=grouped(losses, lambda loss: loss.kind),
        assumed_usd=round(sum(loss.usd for loss in losses if loss.assumed), 2),
        accruing=story.latest.status == "open" or any(loss.span.end >= history.span.end for loss in losses),
        jobs=tuple(_jobs(story, history, accounts)),
        evidence=tuple(_evidence(story.findings, history)),
        timeline=tuple(chronicle(story, history, accounts)),
        opinion=history.opinions.get(story.id),
    )


def _parted(losses: list[Loss], time: datetime) -> tuple[list[Loss], list[Loss]]:
    """Work that is rolled back is lost when it is struck, and not when it was done."""
    before: list[Loss | None] = [loss for loss in losses if loss.struck and loss.struck < time]
    after: list[Loss | None] = [loss for loss in losses if loss.struck and loss.struck >= time]
    for loss in (loss for loss in losses if not loss.struck):
        before.append(loss.within(Span(loss.span.start, time)))
        after.append(loss.within(Span(time, EVER)))
    return list(filter(None, before)), list(filter(None, after))


def _durations(story: IncidentRecord, losses: list[Loss], closed: list[Span], now: datetime) -> Durations:
    def between(start: datetime, ends: Iterable[datetime]) -> float | None:
        end = max(ends, default=EVER)
        return round(max((end - start).total_seconds(), 0), 1) if end != EVER else None

    opened, whole = story.latest.opened_at, story.turns[0].sequence == 1
    restarts = [
        loss.span.end if loss.span.end < now else EVER for loss in losses if loss.kind == "restarting"
    ]
    hung = [EVER for loss in losses if loss.kind == "hung" and loss.span.end >= now]
    return Durations(
        detect=between(opened, [story.published] if whole else []),
        decide=between(story.published, [_settled(story)] if whole else []),
        work_recovered=between(opened, [*restarts, *hung]),
        nodes_recovered=between(opened, (span.end for span in closed)),
    )


def _settled(story: IncidentRecord) -> datetime:
    """When the last question about the plan was answered, or else when the plan first stood."""
    turns = [turn for turn in story.turns if turn.status == "open" and turn.time >= story.decided.time]
    settled = turns[0].time if turns else EVER
    for turn in turns:
        if turn.approval and not turn.approval.answer:
            settled = EVER
        elif settled == EVER:
            settled = turn.time
    return settled


def _jobs(story: IncidentRecord, history: History, accounts: LossTotals) -> list[HitJob]:
    lost: dict[str, float] = defaultdict(float)
    for setback in (one for one in accounts.setbacks if one.story is story):
        lost[setback.stint.job.id] += setback.gpu_hours
    jobs = []
    for id in sorted(story.jobs, key=lambda id: (-lost[id], id))[:_MOST_JOBS]:
        stints = history.usage.stints.get(id, [])
        for stint in [one for one in stints if one.span.end >= story.span.start][:1] or stints[-1:]:
            nodes, tenant, hours = hostlist.compress(stint.nodes), stint.job.tenant, round(lost[id], 2)
            jobs.append(HitJob(id=id, tenant=tenant, nodes=nodes, gpus=stint.gpus, gpu_hours_lost=hours))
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
