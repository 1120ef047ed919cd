"""A month day by day, and how often each model, rack and version has failed in it."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from datetime import datetime, timedelta
from itertools import zip_longest

from heeler.events.hardware import VERSIONS
from heeler.events.record import UNKNOWN, Model
from heeler.views.fleet_report import HourCounter, cause_of
from heeler.views.past.history import History
from heeler.views.past.losses import Loss, LossTotals, grouped
from heeler.views.past.spans import EVER, Span, month_span

_DAY = timedelta(days=1)
_MOST_GROUPS = 100  # of one kind; those that fail most often are kept
_Group = tuple[str, str]  # its kind and its name, such as `rack` and `r12`


class Day(Model):
    day: str
    goodput: float | None  # productive GPU-hours, over those and the ones lost; None if there were neither
    lost_usd: dict[str, float]  # by cause


class FailureRate(Model):
    kind: str  # `model`, `rack`, or a version such as `driver`
    name: str
    failures: int
    node_days: float
    rate: float  # failures in 1,000 node-days


class Trends(Model):
    month: str
    days: tuple[Day, ...]
    failures: tuple[FailureRate, ...]


def trends(history: History, month: str | None = None) -> Trends:
    losses = LossTotals(history).losses
    month, period = history.month(month, (loss.span for loss in losses if loss.past_incident))
    first, counter = month_span(month).start, HourCounter(history)
    days = (Span(first + n * _DAY, first + (n + 1) * _DAY).within(period) for n in range(31))
    return Trends(
        month=month,
        days=tuple(_day(day, losses, counter) for day in days if day.hours),
        failures=tuple(_failure_rates(history, period)),
    )


def _day(day: Span, every: list[Loss], counter: HourCounter) -> Day:
    losses = [part for loss in every if (part := loss.within(day))]
    hours = counter.hours(losses, day)
    wanted = hours.productive + hours.lost_by_jobs + hours.out_of_service
    return Day(
        day=f"{day.start:%Y-%m-%d}",
        goodput=round(hours.productive / wanted, 4) if hours.productive else None,
        lost_usd={one.name: one.total_usd for one in grouped(losses, cause_of)},
    )


def _failure_rates(history: History, period: Span) -> Iterator[FailureRate]:
    node_days: dict[_Group, float] = defaultdict(float)
    failures: Counter[_Group] = Counter()
    failed, usage = _failures(history), history.usage
    for node, since in usage.known_since.items():
        for group, span in _groups(node, history):
            within = span.within(period)
            present = within.within(Span(since, EVER)).without(usage.away.get(node, []))
            node_days[group] += sum(part.hours for part in present) / 24
            failures[group] += sum(within.start <= time < within.end for time in failed.get(node, ()))
    rates = [
        FailureRate(
            kind=kind,
            name=name,
            failures=failures[kind, name],
            node_days=round(days, 2),
            rate=round(1000 * failures[kind, name] / days, 2),
        )
        for (kind, name), days in node_days.items()
        if days
    ]
    for kind in ("model", "rack", *VERSIONS):
        own = (one for one in rates if one.kind == kind)
        yield from sorted(own, key=lambda one: (-one.rate, one.name))[:_MOST_GROUPS]


def _failures(history: History) -> dict[str, list[datetime]]:
    """When each node crashed a job or became unfit, by no job's own doing."""
    failed = defaultdict(list)
    for incident in (one.latest for one in history.past_incidents.values()):
        cause, fault = incident.cause, history.policy(incident.time).catalogue[incident.cause.kind]
        counts = incident.status not in ("merged", "dismissed") and cause.origin != "application"
        if counts and cause.component.node and (fault.leaves_unfit or fault.effect == "crash"):
            failed[cause.component.node].append(incident.opened_at)
    return failed


def _groups(node: str, history: History) -> Iterator[tuple[_Group, Span]]:
    """Each group that a node was in, and when. Its first version counts from the start."""
    machine, always = history.usage.machines[node], Span(datetime.min.replace(tzinfo=EVER.tzinfo), EVER)
    if not history.usage.gpus(node):
        return
    yield ("model", machine.model or UNKNOWN), always
    yield ("rack", machine.rack or UNKNOWN), always
    for kind in VERSIONS:
        known = history.usage.versions.get((node, kind), [])
        for place, ((since, version), following) in enumerate(zip_longest(known, known[1:])):
            yield (kind, version), Span(since if place else always.start, following[0] if following else EVER)
