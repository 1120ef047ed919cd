"""The `[collect]` table of heeler.toml. It names where each secret is, and holds none."""

from datetime import timedelta
from pathlib import Path
from typing import Annotated, Self

from pydantic import AfterValidator, Field, model_validator

from heeler.errors import BadInput
from heeler.events.duration import Period
from heeler.events.record import Name
from heeler.settings.limits import MIB
from heeler.settings.section import Section
from heeler.settings.servers import Command, Secret, Server, Url, checked_nodes, is_loopback
from heeler.topology import hostlist


class Servers(Server):
    """One on each of some nodes, or on this node alone."""

    nodes: Annotated[str, AfterValidator(checked_nodes)] | None = None

    def urls(self, this_node: str) -> dict[str, str]:
        return {node: self.url.replace("{node}", node) for node in hostlist.expand(self.nodes or this_node)}

    @model_validator(mode="after")
    def _tells_nodes_apart(self) -> Self:
        if self.nodes and hostlist.count(self.nodes) > 1 and "{node}" not in self.url:
            raise BadInput("for several nodes, the url must hold {node}")
        return self


class KmsgSettings(Section):
    path: Path = Path("/dev/kmsg")
    boot_id: Path = Path("/proc/sys/kernel/random/boot_id")
    every: Period = timedelta(seconds=1)


class LogSettings(Section):
    path: Path
    node: Name | None = None
    every: Period = timedelta(seconds=1)


class SysfsSettings(Section):
    path: Path = Path("/sys")
    every: Period = timedelta(minutes=1)


class DcgmSettings(Servers):
    token: Secret | None = None
    every: Period = timedelta(seconds=30)


class SlurmSettings(Section):
    jobs_command: Command = ("squeue", "--all", "--states=all", "--json")
    nodes_command: Command | None = None  # by default, the one that suits the installed release
    timeout: Period = timedelta(minutes=1)
    every: Period = timedelta(seconds=30)
    repeat_every: Period = timedelta(minutes=5)


class RedfishSettings(Servers):
    username: str
    password: Secret
    every: Period = timedelta(minutes=1)
    sensors_every: Period = timedelta(minutes=5)


class RedfishEventSettings(Section):
    host: str = "127.0.0.1"
    port: Annotated[int, Field(ge=1, le=65535)] = 8471
    token: Secret
    cert_file: Path | None = None
    key_file: Path | None = None

    @model_validator(mode="after")
    def _keeps_secrets(self) -> Self:
        if not self.cert_file and not is_loopback(self.host):
            raise BadInput("beyond loopback it needs a cert_file, or the token would be sent in the clear")
        return self


class PrometheusSettings(Server):
    token: Secret | None = None
    selector: str = '{__name__=~"DCGM_.+"}'
    every: Period = timedelta(seconds=30)
    lag: Period = timedelta(seconds=15)  # a scrape is stamped when it starts, and stored when it ends


class KubernetesSettings(Server):
    token: Secret
    every: Period = timedelta(seconds=5)
    repeat_every: Period = timedelta(minutes=5)


class CollectSettings(Section):
    node: Annotated[Name, AfterValidator(checked_nodes)] | None = None
    url: Url | None = None
    spool_dir: Path = Path("heeler-spool")
    spool_bytes: Annotated[int, Field(ge=MIB)] = 256 * MIB
    kmsg: KmsgSettings | None = None
    logs: tuple[LogSettings, ...] = ()
    sysfs: SysfsSettings | None = None
    dcgm: tuple[DcgmSettings, ...] = ()
    slurm: SlurmSettings | None = None
    redfish: tuple[RedfishSettings, ...] = ()
    redfish_events: RedfishEventSettings | None = None
    prometheus: PrometheusSettings | None = None
    kubernetes: KubernetesSettings | None = None
