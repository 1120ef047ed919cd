"""The service's own health, for Prometheus."""

from collections.abc import Iterable
from contextlib import suppress

from prometheus_client import generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from heeler.console.service import Service
from heeler.streams.runtime import Unavailable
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
    ]
    with suppress(Unavailable):  # an outage is when the rest matters most
        metrics += await _of_the_topics(service)
    return generate_latest(_Ready(metrics))


async def _of_the_topics(service: Service) -> list[Metric]:
    offsets = await service.runtime.offsets()
    statuses, letters = await service.ask(lambda v: (v.counts(Topic.INCIDENTS), v.counts(Topic.DEAD_LETTERS)))
    records = CounterMetricFamily("heeler_records", "Records appended to each topic.", labels=["topic"])
    for topic, end in offsets.ends.items():
        records.add_metric([topic.value], end)
    lag = GaugeMetricFamily("heeler_lag_records", "Records that await their agent.", labels=["topic"])
    for topic, waiting in offsets.lags.items():
        lag.add_metric([topic.value], waiting)
    incidents = GaugeMetricFamily("heeler_incidents", "Incidents by status.", labels=["status"])
    for status, count in {"open": 0, **statuses}.items():
        incidents.add_metric([status], count)
    dead = CounterMetricFamily("heeler_dead_letters", "Input that could not be used.", sum(letters.values()))
    return [records, lag, incidents, dead]
