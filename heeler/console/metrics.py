"""The service's own health, for Prometheus."""

from collections.abc import Iterator

from prometheus_client import CollectorRegistry, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from heeler.console.service import Service
from heeler.streams.topics import Topic


class _Metrics(Collector):
    def __init__(self, service: Service) -> None:
        self._service = service

    def collect(self) -> Iterator[Metric]:
        log = self._service.runtime.log
        records = CounterMetricFamily("heeler_records", "Records appended to each topic.", labels=["topic"])
        for topic in Topic:
            records.add_metric([topic.value], log.end(topic))
        lag = GaugeMetricFamily("heeler_lag_records", "Records that await their agent.", labels=["topic"])
        for topic in (Topic.SIGNALS, Topic.INBOX):
            lag.add_metric([topic.value], log.end(topic) - log.position(topic))
        incidents = GaugeMetricFamily("heeler_incidents", "Incidents by status.", labels=["status"])
        for status, count in {"open": 0, **self._service.view.counts()}.items():
            incidents.add_metric([status], count)
        yield from (records, lag, incidents)


def page(service: Service) -> bytes:
    registry = CollectorRegistry()
    registry.register(_Metrics(service))
    return generate_latest(registry)
