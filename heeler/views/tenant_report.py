"""One tenant's month. It is built from their own jobs, so it has no price and no other tenant's name."""

from collections import defaultdict
from collections.abc import Iterable, Iterator

from heeler.errors import BadInput
from heeler.events.inbox import Finding
from heeler.events.record import Model, Time, plain
from heeler.topology import hostlist
from heeler.views.past.history import History
from heeler.views.past.job_impact import SLOW, JobLoss
from heeler.views.past.lost_time import job_losses
from heeler.views.past.past_incident import PastIncident
from heeler.views.past.spans import Span, joined
from heeler.views.past.usage import PastRun

_SIDES = ("hardware", "application", "unknown")
_MOST_SIGNS, _MOST_GAPS = 5, 50
_OWN_WORDS = ("drain", "condition")  # what the site's people and tools write is for the site


class Downtime(Model):
    side: str  # `hardware` is all that the provider runs, and `application` the tenant's own code
    down_gpu_hours: float  # rolled back, hung, waiting to start again, and restarting
    degraded_gpu_hours: float  # spent running slowly...
    slowed_gpu_hours: float  # ...and the part of those that was lost
    assumed_gpu_hours: float  # of the down and slowed, those that rest on hints or defaults


class Sign(Model):
    time: Time
    title: str
    node: str | None
    source: str
    text: str | None  # None where it might be another tenant's


class Episode(Model):
    incident: str | None
    time: Time
    cause: str
    jobs: tuple[str, ...]
    downtime: Downtime
    evidence: tuple[Sign, ...]


class Gap(Model):
    job: str
    nodes: str
    start: Time
    end: Time
    gpu_hours: float


class TenantReport(Model):
    tenant: str
    month: str
    start: Time
    end: Time
    jobs: int
    held_gpu_hours: float
    downtime: tuple[Downtime, ...]
    episodes: tuple[Episode, ...]
    unwatched_gpu_hours: float  # in which no source is known to have watched the node
    gaps: tuple[Gap, ...]  # the largest


def tenant_report(history: History, tenant: str, month: str | None = None) -> TenantReport:
    all_job_losses = list(job_losses(history))
    month, period = history.month(month, (one.span for one in all_job_losses if one.past_incident))
    every = [past_run for past_runs in history.usage.past_runs.values() for past_run in past_runs]
    past_runs = [one for one in every if one.job.tenant == tenant and one.span.within(period).hours]
    if not past_runs:
        raise BadInput(f"no job of the tenant {plain(tenant, 100)!r} ran in {month}")
    jobs = {past_run.job.id for past_run in past_runs}
    theirs = (one for one in all_job_losses if one.past_run.job.tenant == tenant)
    suffered = [one._replace(span=span) for one in theirs if (span := one.span.within(period)).hours]
    about: dict[PastIncident | str, list[JobLoss]] = {
        past_incident: []
        for past_incident in history.past_incidents.values()
        if past_incident.jobs & jobs
        and not past_incident.latest.merged_into
        and period.holds(past_incident.published)
    }
    for job_loss in suffered:
        about.setdefault(job_loss.past_incident or job_loss.past_run.job.id, []).append(job_loss)
    on_output = _VisibleEvidence(
        history, tenant, {one.job.tenant for one in every if one.job.tenant} - {tenant}
    )
    episodes = (_episode(past_incident, some, jobs, on_output) for past_incident, some in about.items())
    gaps = sorted(
        (gap for past_run in past_runs for gap in _gaps(past_run, period, history)),
        key=lambda gap: -gap.gpu_hours,
    )
    return TenantReport(
        tenant=tenant,
        month=month,
        start=period.start,
        end=period.end,
        jobs=len(jobs),
        held_gpu_hours=round(
            sum(past_run.gpus * past_run.span.within(period).hours for past_run in past_runs), 2
        ),
        downtime=tuple(
            _downtime(side, [s for s in suffered if _side(s.past_incident, jobs) == side]) for side in _SIDES
        ),
        episodes=tuple(sorted(episodes, key=lambda episode: episode.time)),
        unwatched_gpu_hours=round(sum(gap.gpu_hours for gap in gaps), 2),
        gaps=tuple(gaps[:_MOST_GAPS]),
    )


class _VisibleEvidence:
    """What a tenant may see: their jobs' own findings, and those on a node while they held it."""

    def __init__(self, history: History, tenant: str, others: set[str]) -> None:
        self._history, self._tenant, self._others = history, tenant, others

    def signs(self, findings: Iterable[Finding], jobs: set[str]) -> tuple[Sign, ...]:
        firsts: dict[tuple[str, str], Sign] = {}
        for finding in (one for one in findings if one.tenant in (None, self._tenant)):
            if (finding.fault, finding.source) not in firsts and (sign := self._sign(finding, jobs)):
                firsts[finding.fault, finding.source] = sign
        return tuple(firsts.values())[:_MOST_SIGNS]

    def _sign(self, finding: Finding, jobs: set[str]) -> Sign | None:
        part, fault = finding.component, self._history.fault(finding)
        held = self._history.usage.held.get(part.node or "", ())
        holders = {past_run.job.tenant for past_run in held if past_run.span.holds(finding.time)}
        if part.type == "job" and part.id in jobs:
            holders = {self._tenant}
        elif part.type == "job" or (part.node and self._tenant not in holders):
            return None
        private = holders != {self._tenant} or finding.kind in _OWN_WORDS
        text = None if private or any(name in finding.text for name in self._others) else finding.text
        title = fault.title if fault else finding.fault
        return Sign(time=finding.time, title=title, node=part.node, source=finding.source, text=text)


def _side(past_incident: PastIncident | None, jobs: set[str]) -> str:
    if past_incident is None or (cause := past_incident.latest.cause).origin == "unknown":
        return "unknown"
    if cause.origin != "application":
        return "hardware"
    # On a shared node, an application's fault may be a neighbour's.
    own = cause.component.id in jobs if cause.component.type == "job" else past_incident.jobs <= jobs
    return "application" if own else "unknown"


def _episode(
    about: PastIncident | str, suffered: list[JobLoss], jobs: set[str], on_output: _VisibleEvidence
) -> Episode:
    past_incident = about if isinstance(about, PastIncident) else None
    return Episode(
        incident=past_incident.id if past_incident else None,
        time=past_incident.latest.opened_at
        if past_incident
        else min(one.struck or one.span.start for one in suffered),
        cause=past_incident.latest.cause.title if past_incident else "Requeued, with no fault seen",
        jobs=tuple(sorted(past_incident.jobs & jobs)) if past_incident else (str(about),),
        downtime=_downtime(_side(past_incident, jobs), suffered),
        evidence=on_output.signs(past_incident.findings, jobs) if past_incident else (),
    )


def _downtime(side: str, suffered: list[JobLoss]) -> Downtime:
    slow = [one for one in suffered if one.kind in SLOW]
    return Downtime(
        side=side,
        down_gpu_hours=round(sum(one.gpu_hours for one in suffered if one.kind not in SLOW), 2),
        degraded_gpu_hours=round(sum(one.past_run.gpus * one.span.hours for one in slow), 2),
        slowed_gpu_hours=round(sum(one.gpu_hours for one in slow), 2),
        assumed_gpu_hours=round(sum(one.gpu_hours for one in suffered if one.assumed), 2),
    )


def _gaps(past_run: PastRun, period: Span, history: History) -> Iterator[Gap]:
    silent: dict[Span, list[str]] = defaultdict(list)
    for node in past_run.nodes:
        for span in past_run.span.within(period).without(joined(history.usage.covered.get(node, ()))):
            silent[span].append(node)
    for span, nodes in silent.items():
        gpu_hours = round(span.hours * past_run.gpus * len(nodes) / len(past_run.nodes), 2)
        yield Gap(
            job=past_run.job.id,
            nodes=hostlist.compress(nodes),
            start=span.start,
            end=span.end,
            gpu_hours=gpu_hours,
        )
