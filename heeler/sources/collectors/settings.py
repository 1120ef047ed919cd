"""The `[collect]` table of heeler.toml. It names where each secret is, and holds none."""

from datetime import timedelta
from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, Field, StringConstraints, model_validator

from heeler.errors import BadInput
from heeler.events.duration import Period
from heeler.events.record import Name
from heeler.settings.clouds import OracleAccess
from heeler.settings.limits import MIB
from heeler.settings.section import Section
from heeler.settings.servers import Command, Secret, Server, Url, checked_nodes, is_loopback
from heeler.topology import hostlist


class Servers(Server):
    """One on each of some nodes, or on this node alone."""

    # A host list, for whose names `{node}` in the URL stands; by default, this node.
    nodes: Annotated[str, AfterValidator(checked_nodes)] | None = None

    def urls(self, this_node: str) -> dict[str, str]:
        return {node: self.url.replace("{node}", node) for node in hostlist.expand(self.nodes or this_node)}

    @model_validator(mode="after")
    def _tells_nodes_apart(self) -> Self:
        if self.nodes and hostlist.count(self.nodes) > 1 and "{node}" not in self.url:
            raise BadInput("for several nodes, the url must hold {node}")
        return self


class KmsgSettings(Section):
    path: Path = Path("/dev/kmsg")  # the kernel's ring buffer, which needs `CAP_SYSLOG`
    boot_id: Path = Path("/proc/sys/kernel/random/boot_id")  # the file that names this boot
    every: Period = timedelta(seconds=1)  # between polls


class JournalSettings(Section):
    # The program, with any flags that choose the journal, such as `--directory`.
    command: Command = ("journalctl",)
    every: Period = timedelta(seconds=2)  # between polls


class LogSettings(Section):
    path: Path  # the log file, or a glob such as `/var/log/hosts/*/messages`
    node: Name | None = None  # whose log it is; by default, the host that each line names, or else this node
    every: Period = timedelta(seconds=1)  # between polls


class SysfsSettings(Section):
    path: Path = Path("/sys")  # where sysfs is mounted
    every: Period = timedelta(minutes=1)  # between polls


class EthernetSettings(Section):
    lldp_command: tuple[str, ...] = ("lldpctl",)  # empty where there is no LLDP, as on EFA
    ethtool_command: Command = ("ethtool",)  # the program
    # Those whose counters are read; by default, each that has an RDMA device.
    interfaces: tuple[Annotated[str, StringConstraints(pattern=r"^\w[\w.-]{0,63}$")], ...] = ()
    sysfs: Path = Path("/sys")  # where sysfs is mounted
    every: Period = timedelta(minutes=1)  # between polls


class CloudSettings(Server):
    """A rented node's metadata service. Its URL has no default, so none is asked unless it is named."""

    provider: Literal["aws", "gcp", "azure"]  # whose it is
    every: Period = timedelta(seconds=5)  # between polls; a preemption may give 30 s


class OracleSettings(OracleAccess):
    compartment: Name  # the OCID of the compartment that holds the nodes
    every: Period = timedelta(minutes=5)  # between polls


class RasSettings(Section):
    port: Annotated[int, Field(ge=1, le=65535)] = 28028  # where RAS listens, on localhost
    every: Period = timedelta(seconds=30)  # between polls


class DcgmSettings(Servers):
    token: Secret | None = None  # a bearer token
    every: Period = timedelta(seconds=30)  # between scrapes


class SlurmSettings(Section):
    jobs_command: Command = ("squeue", "--all", "--states=all", "--json")  # the command that lists the jobs
    # By default `scontrol --json show nodes` or, before Slurm 23.02, `sinfo --json`.
    nodes_command: Command | None = None
    timeout: Period = timedelta(minutes=1)  # for each command
    every: Period = timedelta(seconds=30)  # between polls, each of which sends what has changed
    repeat_every: Period = timedelta(minutes=5)  # between polls that send everything
    job_output: bool = True  # whether to follow the running jobs' output, for their steps and failures
    job_output_every: Period = timedelta(seconds=5)  # between reads of it


class RedfishSettings(Servers):
    username: str  # the BMC's account
    password: Secret  # the account's password
    every: Period = timedelta(minutes=1)  # between polls of the logs
    sensors_every: Period = timedelta(minutes=5)  # between polls of the sensors and PCIe devices


class RedfishEventSettings(Section):
    host: str = "127.0.0.1"  # where to listen; beyond loopback it needs a certificate
    port: Annotated[int, Field(ge=1, le=65535)] = 8471  # the port
    token: Secret  # what each BMC must send
    cert_file: Path | None = None  # a TLS certificate
    key_file: Path | None = None  # the certificate's key

    @model_validator(mode="after")
    def _keeps_secrets(self) -> Self:
        if not self.cert_file and not is_loopback(self.host):
            raise BadInput("beyond loopback it needs a cert_file, or the token would be sent in the clear")
        return self


class PrometheusSettings(Server):
    token: Secret | None = None  # a bearer token
    # The series to read, of DCGM and of AMD's exporter; narrow it if the server holds several clusters.
    selector: str = '{__name__=~"DCGM_.+|(.+_)?(gpu|pcie)_.+"}'
    every: Period = timedelta(seconds=30)  # between polls
    # How far behind to read, since a scrape is stamped when it starts and stored when it ends.
    lag: Period = timedelta(seconds=15)


class KubernetesSettings(Server):
    token: Secret  # it must be able to list and watch nodes and pods
    every: Period = timedelta(seconds=5)  # between deliveries of what has changed
    repeat_every: Period = timedelta(minutes=5)  # between full listings
    # Whether to follow the logs of each job's first and last pod; the token must be able to get `pods/log`.
    job_output: bool = False


class CollectSettings(Section):
    # This node, as the scheduler knows it, or `--node`; by default, the host's name less its domain.
    node: Annotated[Name, AfterValidator(checked_nodes)] | None = None
    # The service, or `--url`; by default the broker in `[kafka]`, `client.url` or `service.listen`.
    url: Url | None = None
    spool_dir: Path = Path("heeler-spool")  # the spool's folder, or `--spool-dir`
    spool_bytes: Annotated[int, Field(ge=MIB)] = 256 * MIB  # the cap on the spool's compressed contents
    kmsg: KmsgSettings | None = None
    journal: JournalSettings | None = None
    logs: tuple[LogSettings, ...] = ()
    sysfs: SysfsSettings | None = None
    ethernet: EthernetSettings | None = None
    cloud: CloudSettings | None = None
    oracle: OracleSettings | None = None
    ras: RasSettings | None = None
    dcgm: tuple[DcgmSettings, ...] = ()
    amd: tuple[DcgmSettings, ...] = ()
    slurm: SlurmSettings | None = None
    redfish: tuple[RedfishSettings, ...] = ()
    redfish_events: RedfishEventSettings | None = None
    prometheus: PrometheusSettings | None = None
    kubernetes: KubernetesSettings | None = None
