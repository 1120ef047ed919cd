"""The service's own health and the fleet's, for Prometheus."""

from collections.abc import Iterable, Mapping
from contextlib import suppress

from prometheus_client import generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from heeler.console.fleet.overview import FleetSummary
from heeler.console.load_shedding import KINDS, LoadShedder
from heeler.console.service import Service
from heeler.streams.runtime import Offsets, Unavailable
from heeler.streams.topics import Topic


class _Ready(Collector):
    def __init__(self, metrics: list[Metric]) -> None:
        self._metrics = metrics

    def collect(self) -> Iterable[Metric]:
        return self._metrics


async def page(service: Service) -> bytes:
    runtime = service.runtime
    metrics: list[Metric] = [
        GaugeMetricFamily("heeler_ready", "Whether /readyz answers 200.", service.trouble is None),
        GaugeMetricFamily("heeler_owner", "Whether this worker is the cluster's owner.", runtime.owns),
        *runtime.meters.registry.collect(),
        *_of_the_load(service.shedder),
    ]
    with suppress(Unavailable):  # an outage is when the rest matters most
        metrics += _of_the_topics(await runtime.offsets())
        metrics += await _of_the_views(service)
        if survey := await service.overview_cache.latest():
            metrics += _of_the_fleet(survey.standing)
    return generate_latest(_Ready(metrics))


def _of_the_load(shedder: LoadShedder) -> list[Metric]:
    refused = CounterMetricFamily("heeler_refused", "Requests that overload turned away.", labels=["kind"])
    for kind in KINDS:
        refused.add_metric([kind], shedder.refused[kind])
    waited = "How long the oldest record that awaits its agent has waited."
    return [refused, GaugeMetricFamily("heeler_lag_seconds", waited, shedder.waited)]


def _of_the_topics(offsets: Offsets) -> list[Metric]:
    records = CounterMetricFamily("heeler_records", "Records appended to each topic.", labels=["topic"])
    for topic, end in offsets.ends.items():
        records.add_metric([topic.value], end)
    lag = GaugeMetricFamily("heeler_lag_records", "Records that await their agent.", labels=["topic"])
    for topic, waiting in offsets.lags.items():
        lag.add_metric([topic.value], waiting)
    if offsets.disk is None:
        return [records, lag]
    disk = _by("state", "heeler_disk_bytes", "What the data takes, and what is free.", offsets.disk._asdict())
    return [records, lag, disk]


async def _of_the_views(service: Service) -> list[Metric]:
    statuses, letters = await service.ask(lambda views: (views.counts(Topic.INCIDENTS), views.letters()))
    incidents = _by("status", "heeler_incidents", "Incidents by status.", {"open": 0, **statuses})
    dead = CounterMetricFamily("heeler_dead_letters", "Input that could not be used.", letters)
    totals = await service.ask(lambda views: views.register.totals())
    quarantined = len(await service.ask(lambda views: views.register.quarantined()))
    plans = {"asking": totals.asking, "stuck": totals.stuck}
    return [
        incidents,
        dead,
        _by("state", "heeler_plans_waiting", "Plans that wait for a person.", plans),
        GaugeMetricFamily(
            "heeler_quarantined", "Records and incidents that the owner failed on.", quarantined
        ),
        GaugeMetricFamily("heeler_fault_usd_per_hour", "What open incidents cost.", totals.usd_per_hour),
    ]


def _of_the_fleet(standing: FleetSummary) -> list[Metric]:
    use, sources = standing.budget, standing.sources
    used = {"nodes": use.out, "drains": use.drains, "usd": use.usd}
    limits = {"nodes": use.most_out, "drains": use.most_drains, "usd": use.most_usd}
    idle = "What the other nodes that are out of service cost."
    return [
        GaugeMetricFamily("heeler_paused", "Whether someone has paused it.", standing.paused_by is not None),
        GaugeMetricFamily("heeler_idle_usd_per_hour", idle, standing.idle_usd_per_hour),
        _by("health", "heeler_nodes", "Nodes by health.", standing.health),
        _by("state", "heeler_spares", "Nodes marked as spares.", standing.spares.model_dump()),
        _by("budget", "heeler_budget_used", "What is taken of each budget.", used),
        _by("budget", "heeler_budget_limit", "What plans may take without asking.", limits),
        _by("source", "heeler_source_nodes", "Nodes it has covered.", {s.name: s.nodes for s in sources}),
        _by("source", "heeler_source_quiet_nodes", "Those gone quiet.", {s.name: s.quiet for s in sources}),
    ]


def _by(label: str, name: str, about: str, values: Mapping[str, float]) -> Metric:
    family = GaugeMetricFamily(name, about, labels=[label])
    for key, value in values.items():
        family.add_metric([key], value)
    return family
