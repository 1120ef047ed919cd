"""A month of the whole fleet, for whoever pays for it. What is measured stays apart from the modelled."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from datetime import datetime

from heeler.events.incidents import Option
from heeler.events.record import Model, Time
from heeler.views.past.history import History
from heeler.views.past.losses import Ledgers, Loss, LossTotals, grouped, ledgers, unweighted
from heeler.views.past.past_incident import PastIncident
from heeler.views.past.spans import Span, month_span
from heeler.wording import named_incident

_COSTLIEST = 10
_BASELINES: dict[str, Callable[[Option], bool]] = {
    "draining at once for every fault": lambda option: option.when == "now" and option.remedy != "restrict",
    "leaving every fault alone that safely can be": lambda option: option.remedy == "none",
}


class Hours(Model):
    """GPU-hours. The others add up to `installed`."""

    installed: float
    productive: float
    lost_by_jobs: float
    out_of_service: float
    idle: float
    unknown: float  # Heeler heard nothing in these, as when it was not running


class Saving(Model):
    """Expected costs at the time of each decision: the baseline's option less the one that was taken."""

    baseline: str
    incidents: int  # on which the baseline would have chosen otherwise
    usd: float


class Costly(Model):
    id: str
    opened_at: Time
    title: str
    usd: float


class Claim(Model):
    """A rented node's time out of service for a fault of its host, to claim from its provider."""

    node: str
    instance: str
    incident: str
    cause: str
    start: Time
    end: Time
    hours: float
    usd: float


class FleetReport(Model):
    cluster: str
    month: str
    start: Time  # as much of the month as the trail covers
    end: Time
    modes: tuple[str, ...]
    incidents: int
    began_earlier: int = 0  # of those, the ones whose first sign was before the month
    gpu_hours: Hours
    productive_share: float | None  # of the GPU-hours that are not unknown; None if no job is known
    measured_share: float | None  # of jobs' GPU-hours, those with step times: only these show every slowdown
    losses: Ledgers
    assumed_usd: float  # the part of them that rests on jobs' hints or the policy
    by_cause: tuple[Ledgers, ...]
    by_model: tuple[Ledgers, ...]
    by_kind: tuple[Ledgers, ...]
    costliest: tuple[Costly, ...]
    savings: tuple[Saving, ...]
    claims: tuple[Claim, ...] = ()


def fleet_report(history: History, month: str | None = None) -> FleetReport:
    every = LossTotals(history).losses
    month, period = history.month(month, (loss.span for loss in every if loss.past_incident))
    losses = [part for loss in every if (part := loss.within(period))]
    past_incidents = [one for one in history.past_incidents.values() if not one.latest.merged_into]
    modes = [
        history.policy(period.start).mode,
        *(p.mode for time, _, p in history.policies if period.holds(time)),
    ]
    hours = HourCounter(history).hours(losses, period)
    seen = hours.installed - hours.unknown
    costs = grouped(
        [loss for loss in losses if loss.past_incident],
        lambda loss: loss.past_incident.id if loss.past_incident else "",
    )
    return FleetReport(
        cluster=history.cluster,
        month=month,
        start=period.start,
        end=period.end,
        modes=tuple(dict.fromkeys(modes)),
        incidents=sum(period.holds(past_incident.published) for past_incident in past_incidents),
        began_earlier=sum(
            period.holds(one.published) and one.latest.opened_at < month_span(month).start
            for one in past_incidents
        ),
        gpu_hours=hours,
        productive_share=round(hours.productive / seen, 4) if seen > 0 and history.usage.past_runs else None,
        measured_share=_measured_share(history, period),
        losses=ledgers("all", losses),
        assumed_usd=round(sum(loss.usd for loss in losses if loss.assumed), 2),
        by_cause=grouped(losses, cause_of),
        by_model=grouped(losses, lambda loss: loss.model),
        by_kind=grouped(losses, lambda loss: loss.kind),
        costliest=tuple(
            _costly(history.past_incidents[one.name], one.total_usd) for one in costs[:_COSTLIEST]
        ),
        claims=tuple(_claims(losses, history)),
        savings=tuple(_savings([one for one in past_incidents if period.holds(one.decided.time)], history)),
    )


def _claims(losses: list[Loss], history: History) -> Iterator[Claim]:
    """A fault of a driver, a setting or a job is the site's own, and a preemption was agreed."""
    outages: dict[tuple[str, PastIncident], list[Loss]] = defaultdict(list)
    for loss in losses:
        if loss.node and loss.past_incident and history.usage.instances.get(loss.node):
            cause = loss.past_incident.decided.cause
            if cause.origin in ("hardware", "facility") and cause.kind != "cloud_preemption":
                outages[loss.node, loss.past_incident].append(loss)
    for (node, past_incident), own in sorted(outages.items(), key=lambda row: (row[1][0].span, row[0][0])):
        start, instances = own[0].span.start, history.usage.instances[node]
        yield Claim(
            node=node,
            instance=next((id for since, id in reversed(instances) if since <= start), instances[0][1]),
            incident=past_incident.id,
            cause=past_incident.decided.cause.title,
            start=start,
            end=max(loss.span.end for loss in own),
            hours=round(sum(loss.span.hours for loss in own), 2),
            usd=round(sum(loss.usd for loss in own), 2),
        )


class HourCounter:
    """Where the GPU-hours of any period went."""

    def __init__(self, history: History) -> None:
        self._history, usage = history, history.usage
        self._gpus: Counter[tuple[datetime, tuple[Span, ...]]] = Counter()  # by since when, and when away
        for node, start in usage.known_since.items():
            self._gpus[start, tuple(usage.away.get(node, ()))] += usage.gpus(node)

    def hours(self, losses: list[Loss], period: Span) -> Hours:
        """`losses` are those within the period."""
        installed = seen = 0.0
        for (start, away), gpus in self._gpus.items():
            for span in Span(start, period.end).within(period).without(away):
                installed += gpus * span.hours
                seen += gpus * _seen_hours(span, self._history)
        return _split(installed, seen, self._history, losses, period)


def _split(installed: float, seen: float, history: History, losses: list[Loss], period: Span) -> Hours:
    usage = history.usage
    past_runs = (past_run for some in usage.past_runs.values() for past_run in some)
    held = sum(past_run.gpus * _seen_hours(past_run.span.within(period), history) for past_run in past_runs)
    lost = sum(loss.gpu_hours for loss in losses if loss.ledger == "scheduler")
    out = sum(loss.gpu_hours for loss in losses if loss.ledger == "cfo")
    waited = sum(loss.gpu_hours for loss in losses if loss.kind == "waiting")
    # What is known to have been lost while nothing was heard is not unknown.
    lost_unseen = sum(
        loss.gpu_hours * (1 - _seen_hours(loss.span, history) / loss.span.hours)
        for loss in losses
        if loss.gpu_hours
    )
    unknown = max(installed - seen - lost_unseen, 0)
    # Jobs can seem to hold more than there is, if they share GPUs or their ends were never reported.
    productive = max(min(held + waited + lost_unseen, installed - unknown - out) - lost, 0)
    return Hours(
        installed=round(installed, 2),
        productive=round(productive, 2),
        lost_by_jobs=round(lost, 2),
        out_of_service=round(out, 2),
        idle=round(max(installed - unknown - productive - lost - out, 0), 2),
        unknown=round(unknown, 2),
    )


def _seen_hours(span: Span, history: History) -> float:
    return sum(part.hours for part in span.without(history.unseen))


def _measured_share(history: History, period: Span) -> float | None:
    past_runs = [past_run for some in history.usage.past_runs.values() for past_run in some]
    held = {past_run: past_run.gpus * past_run.span.within(period).hours for past_run in past_runs}
    measured = sum(hours for past_run, hours in held.items() if history.usage.reports_steps(past_run))
    return round(measured / sum(held.values()), 4) if any(held.values()) else None


def cause_of(loss: Loss) -> str:
    if loss.past_incident:
        return loss.past_incident.latest.cause.title
    if loss.kind == "maintenance":
        return "Planned maintenance"
    return "Closed with no incident" if loss.ledger == "cfo" else "Requeued with no incident"


def _costly(past_incident: PastIncident, usd: float) -> Costly:
    return Costly(
        id=past_incident.id,
        opened_at=past_incident.latest.opened_at,
        title=named_incident(past_incident.latest),
        usd=usd,
    )


def _savings(past_incidents: list[PastIncident], history: History) -> Iterator[Saving]:
    """What the decisions saved against each baseline.

    Only a choice that took effect counts, and incidents that share a plan count once.
    """
    decided = {
        past_incident.decided.action or past_incident.id: past_incident.decided
        for past_incident in past_incidents
        if _took_effect(past_incident, history)
    }
    for baseline, would_take in _BASELINES.items():
        savings = []
        for incident in decided.values():
            options, weights = incident.decision.options, history.policy(incident.time).weights
            rivals = [option for option in options if option.allowed and would_take(option)]
            if rivals and options[0] not in rivals:
                taken, *others = (unweighted(option, weights).total_usd for option in (options[0], *rivals))
                savings.append(min(others) - taken)
        yield Saving(baseline=baseline, incidents=len(savings), usd=round(sum(savings), 2))


def _took_effect(past_incident: PastIncident, history: History) -> bool:
    decided = past_incident.decided
    if decided.decision.remedy in ("none", "watch"):
        return decided.status == "open" and history.policy(decided.time).mode != "observe"
    rejected = any(turn.action_state == "rejected" for turn in past_incident.turns[-2:])
    return past_incident.acted and not rejected
