"""One tenant's month. It is built from their own jobs, so it has no price and no other tenant's name."""

from collections import defaultdict
from collections.abc import Iterable, Iterator

from heeler.errors import BadInput
from heeler.events.inbox import Finding
from heeler.events.record import Model, Time, plain
from heeler.topology import hostlist
from heeler.views.past.history import History
from heeler.views.past.incident_record import IncidentRecord
from heeler.views.past.job_impact import SLOW, Setback
from heeler.views.past.lost_time import setbacks
from heeler.views.past.spans import Span, joined
from heeler.views.past.usage import Stint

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
    all_setbacks = list(setbacks(history))
    month, period = history.month(month, (one.span for one in all_setbacks if one.story))
    every = [stint for stints in history.usage.stints.values() for stint in stints]
    stints = [one for one in every if one.job.tenant == tenant and one.span.within(period).hours]
    if not stints:
        raise BadInput(f"no job of the tenant {plain(tenant, 100)!r} ran in {month}")
    jobs = {stint.job.id for stint in stints}
    theirs = (one for one in all_setbacks if one.stint.job.tenant == tenant)
    suffered = [one._replace(span=span) for one in theirs if (span := one.span.within(period)).hours]
    about: dict[IncidentRecord | str, list[Setback]] = {
        story: []
        for story in history.stories.values()
        if story.jobs & jobs and not story.latest.merged_into and period.holds(story.published)
    }
    for setback in suffered:
        about.setdefault(setback.story or setback.stint.job.id, []).append(setback)
    witness = _Witness(history, tenant, {one.job.tenant for one in every if one.job.tenant} - {tenant})
    episodes = (_episode(story, some, jobs, witness) for story, some in about.items())
    gaps = sorted(
        (gap for stint in stints for gap in _gaps(stint, period, history)), key=lambda gap: -gap.gpu_hours
    )
    return TenantReport(
        tenant=tenant,
        month=month,
        start=period.start,
        end=period.end,
        jobs=len(jobs),
        held_gpu_hours=round(sum(stint.gpus * stint.span.within(period).hours for stint in stints), 2),
        downtime=tuple(
            _downtime(side, [s for s in suffered if _side(s.story, jobs) == side]) for side in _SIDES
        ),
        episodes=tuple(sorted(episodes, key=lambda episode: episode.time)),
        unwatched_gpu_hours=round(sum(gap.gpu_hours for gap in gaps), 2),
        gaps=tuple(gaps[:_MOST_GAPS]),
    )


class _Witness:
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
        holders = {stint.job.tenant for stint in held if stint.span.holds(finding.time)}
        if part.type == "job" and part.id in jobs:
            holders = {self._tenant}
        elif part.type == "job" or (part.node and self._tenant not in holders):
            return None
        private = holders != {self._tenant} or finding.kind in _OWN_WORDS
        text = None if private or any(name in finding.text for name in self._others) else finding.text
        title = fault.title if fault else finding.fault
        return Sign(time=finding.time, title=title, node=part.node, source=finding.source, text=text)


def _side(story: IncidentRecord | None, jobs: set[str]) -> str:
    if story is None or (cause := story.latest.cause).origin == "unknown":
        return "unknown"
    if cause.origin != "application":
        return "hardware"
    # On a shared node, an application's fault may be a neighbour's.
    own = cause.component.id in jobs if cause.component.type == "job" else story.jobs <= jobs
    return "application" if own else "unknown"


def _episode(
    about: IncidentRecord | str, suffered: list[Setback], jobs: set[str], witness: _Witness
) -> Episode:
    story = about if isinstance(about, IncidentRecord) else None
    return Episode(
        incident=story.id if story else None,
        time=story.latest.opened_at if story else min(one.struck or one.span.start for one in suffered),
        cause=story.latest.cause.title if story else "Requeued, with no fault seen",
        jobs=tuple(sorted(story.jobs & jobs)) if story else (str(about),),
        downtime=_downtime(_side(story, jobs), suffered),
        evidence=witness.signs(story.findings, jobs) if story else (),
    )


def _downtime(side: str, suffered: list[Setback]) -> Downtime:
    slow = [one for one in suffered if one.kind in SLOW]
    return Downtime(
        side=side,
        down_gpu_hours=round(sum(one.gpu_hours for one in suffered if one.kind not in SLOW), 2),
        degraded_gpu_hours=round(sum(one.stint.gpus * one.span.hours for one in slow), 2),
        slowed_gpu_hours=round(sum(one.gpu_hours for one in slow), 2),
        assumed_gpu_hours=round(sum(one.gpu_hours for one in suffered if one.assumed), 2),
    )


def _gaps(stint: Stint, period: Span, history: History) -> Iterator[Gap]:
    silent: dict[Span, list[str]] = defaultdict(list)
    for node in stint.nodes:
        for span in stint.span.within(period).without(joined(history.usage.covered.get(node, ()))):
            silent[span].append(node)
    for span, nodes in silent.items():
        gpu_hours = round(span.hours * stint.gpus * len(nodes) / len(stint.nodes), 2)
        yield Gap(
            job=stint.job.id,
            nodes=hostlist.compress(nodes),
            start=span.start,
            end=span.end,
            gpu_hours=gpu_hours,
        )
