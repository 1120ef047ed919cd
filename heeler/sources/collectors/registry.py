"""The targets that the settings name. Whatever is wrong with a secret or a certificate shows here."""

from collections import Counter
from collections.abc import Iterator
from functools import partial

from heeler.clients.http import Endpoint
from heeler.clients.redfish import RedfishSession
from heeler.errors import HeelerError
from heeler.settings.limits import Limits
from heeler.settings.servers import Secret
from heeler.sources.collectors.settings import CollectSettings
from heeler.sources.collectors.target import Target
from heeler.sources.collectors.targets.cloud_metadata import Metadata
from heeler.sources.collectors.targets.dcgm_exporter import Exporter, PageEndpoint
from heeler.sources.collectors.targets.ethernet import Ethernet
from heeler.sources.collectors.targets.job_outputs import JobOutputs
from heeler.sources.collectors.targets.journal import Journal
from heeler.sources.collectors.targets.kmsg import Kmsg
from heeler.sources.collectors.targets.kubernetes import KubernetesTarget
from heeler.sources.collectors.targets.log_glob import LogGlob, is_glob
from heeler.sources.collectors.targets.logfile import LogFile
from heeler.sources.collectors.targets.oracle_events import OracleEvents
from heeler.sources.collectors.targets.pod_logs import PodLogs
from heeler.sources.collectors.targets.prometheus import Prometheus
from heeler.sources.collectors.targets.ras import Ras
from heeler.sources.collectors.targets.redfish import RedfishTarget
from heeler.sources.collectors.targets.redfish_events import RedfishEvents
from heeler.sources.collectors.targets.slurm import SlurmTarget
from heeler.sources.collectors.targets.sysfs import Devices


def configured(settings: CollectSettings, node: str, limits: Limits) -> list[Target]:
    targets = [
        *_on_this_node(settings, node),
        *_on_each_node(settings, node, limits),
        *_central(settings, limits),
    ]
    if not targets:
        raise HeelerError("there is nothing to collect: name a source under [collect], as in docs/deploy.md")
    name, times = Counter(target.name for target in targets).most_common(1)[0]
    if times > 1:
        raise HeelerError(f"collect: {name} is named {times} times")
    return targets


def _on_this_node(settings: CollectSettings, node: str) -> Iterator[Target]:
    if settings.kmsg:
        yield Kmsg(settings.kmsg, node)
    if settings.journal:
        yield Journal(settings.journal, node, with_kernel=settings.kmsg is None)
    yield from (LogGlob(log) if is_glob(log.path) else LogFile(log) for log in settings.logs)
    if settings.sysfs:
        yield Devices(settings.sysfs, node)
    if settings.ethernet:
        yield Ethernet(settings.ethernet, node)
    if settings.ras:
        yield Ras(settings.ras, node)


def _on_each_node(settings: CollectSettings, this_node: str, limits: Limits) -> Iterator[Target]:
    for table, exporters in (("dcgm", settings.dcgm), ("amd", settings.amd)):
        for one in exporters:
            tls, token = one.tls(), _tried(one.token)
            for node, url in one.urls(this_node).items():
                yield Exporter(f"{table} {node}", PageEndpoint(url, one, tls, limits, token), node, one.every)
    if cloud := settings.cloud:
        yield Metadata(Endpoint(cloud.url, cloud, cloud.tls(), limits), cloud, this_node)
    for bmcs in settings.redfish:
        bmcs.password.read()
        tls = bmcs.tls()
        for node, url in bmcs.urls(this_node).items():
            yield RedfishTarget(
                RedfishSession(Endpoint(url, bmcs, tls, limits), bmcs.username, bmcs.password), node, bmcs
            )


def _central(settings: CollectSettings, limits: Limits) -> Iterator[Target]:
    if settings.slurm:
        yield (slurm := SlurmTarget(settings.slurm))
        if settings.slurm.job_output:
            yield JobOutputs(slurm, settings.slurm.job_output_every)
    if settings.oracle:
        yield OracleEvents(settings.oracle)
    if events := settings.redfish_events:
        events.token.read()
        yield RedfishEvents(events)
    if metrics := settings.prometheus:
        yield Prometheus(
            Endpoint(metrics.url, metrics, metrics.tls(), limits, _tried(metrics.token)), metrics
        )
    if api := settings.kubernetes:
        connect = partial(Endpoint, api.url, api, api.tls(), limits, _tried(api.token))
        yield KubernetesTarget(connect(), "Node", api)
        yield (pods := KubernetesTarget(connect(), "Pod", api))
        if api.job_output:
            yield PodLogs(connect(), pods, api.every)


def _tried(secret: Secret | None) -> Secret | None:
    if secret:
        secret.read()
    return secret
