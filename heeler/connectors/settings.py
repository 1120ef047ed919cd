"""The `[act]` and `[alertmanager]` tables of heeler.toml. They name where each secret is, and hold none."""

import re
from datetime import timedelta
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, StringConstraints, model_validator

from heeler.errors import BadInput
from heeler.events.duration import Duration, Period
from heeler.events.record import Name
from heeler.settings.clouds import AwsAccess, AzureAccess, GcpAccess, OracleAccess
from heeler.settings.limits import MIB, Size
from heeler.settings.section import Section
from heeler.settings.servers import Command, Secret, Server, checked_nodes
from heeler.topology import hostlist

PLACEHOLDER = re.compile(r"(?<!\$)\{(\w+)\}")  # ${NAME} is left for a shell at the far end of ssh
Word = Annotated[str, StringConstraints(pattern=r"^[A-Za-z0-9][A-Za-z0-9._-]{0,62}$")]
Reset = Literal["GracefulRestart", "ForceRestart", "PowerCycle", "FullPowerCycle", "ForceOff"]
_FOR_GPUS = ("reset_gpu", "power_cap", "uncap", "diagnose", "evidence", "ladder")
_OWN_LABELS = ("alertname", "cluster", "incident", "severity")


class SlurmConnectorSettings(Section):
    # Words that go before `scontrol`, `squeue` and `scancel`, such as `["sudo"]`.
    prefix: tuple[str, ...] = ()
    reservation: Word | None = None  # the reservation that holds your spares
    # Added to the weight of a node that is restricted or on probation, so that it is used last; 0 for none.
    weight: Annotated[int, Field(ge=0, le=1_000_000_000)] = 1000
    timeout: Period = timedelta(seconds=20)  # for each command


class KubernetesConnectorSettings(Server):
    token: Secret  # the service account's token


class RedfishConnectorSettings(Server):
    username: str  # the BMC's account
    password: Secret  # the account's password
    # The host list that this table serves; needed unless the URL has only `{bmc}`.
    nodes: Annotated[str, AfterValidator(checked_nodes)] | None = None
    # With `{bmc}`, the networks and names that may be sent the password, such as `"10.1.0.0/16"` or
    # `"*.bmc.example.org"`.
    bmcs: tuple[str, ...] = ()
    # The system's `Id`, `Name` or `HostName`, if the BMC has several beside an HGX baseboard; it may hold
    # `{node}`.
    system: str | None = None
    # The kinds to try, in order. A graceful restart waits for a driver that may never let go of a dead GPU.
    resets: Annotated[tuple[Reset, ...], Field(min_length=1)] = ("ForceRestart", "PowerCycle", "ForceOff")

    @model_validator(mode="after")
    def _bounds_the_password(self) -> Self:
        """Check that the BMCs which may get the password are listed.

        Names and addresses come from input, which must not choose who is sent the password.
        """
        if "{bmc}" in self.url and not self.bmcs:
            raise BadInput('with {bmc} in the url, say where BMCs may be: bmcs = ["10.1.0.0/16"]')
        if not self.nodes and ("{node}" in self.url or "{bmc}" not in self.url):
            raise BadInput('say whose BMC it is: nodes = "gpu[001-064]"')
        apart = PLACEHOLDER.search(self.url) or "{node}" in (self.system or "")
        if self.nodes and hostlist.count(self.nodes) > 1 and not apart:
            raise BadInput("for several nodes, the url or the system must hold {node}")
        return self


class WebhookSettings(Server):
    secret: Secret  # the key with which each request is signed
    token: Secret | None = None  # a bearer token
    # The tasks to send.
    kinds: frozenset[Literal["ticket", "notify", "hold_rollout"]] = frozenset(
        ("ticket", "notify", "hold_rollout")
    )


class Program(Section):
    run: Command  # the program and its arguments
    timeout: Period = timedelta(minutes=5)  # after this long the program is killed, with its children

    @property
    def placeholders(self) -> set[str]:
        return {name for argument in self.run for name in PLACEHOLDER.findall(argument)}

    @model_validator(mode="after")
    def _can_be_filled(self) -> Self:
        if unknown := self.placeholders - {"node", "gpu", "nic", "job", "signal"}:
            raise BadInput(
                f"{{{min(unknown)}}} is not one of {{node}}, {{gpu}}, {{nic}}, {{job}} and {{signal}}"
            )
        if self.placeholders >= {"gpu", "nic"}:
            raise BadInput("a command runs for each {gpu} or for each {nic}, and cannot name both")
        if PLACEHOLDER.search(self.run[0]):
            raise BadInput("the name of the program may not hold a placeholder")
        if any("{gpu}" in argument and len(argument.split()) > 1 for argument in self.run):
            raise BadInput(
                'give {gpu} an argument of its own, such as "--id={gpu}": it is left out for a whole node'
            )
        return self


class NamedProgram(Program):
    name: Word  # names its output


class PairProgram(Program):
    @model_validator(mode="after")
    def _can_be_filled(self) -> Self:
        if self.placeholders != {"node", "peer"} or PLACEHOLDER.search(self.run[0]):
            raise BadInput(
                "its arguments must name the pair as {node} and {peer}, and have no other placeholder"
            )
        return self


class CommandSettings(Section):
    reset_gpu: Program | None = None  # resets a GPU
    reset_nic: Program | None = None  # resets a NIC
    power_cap: Program | None = None  # caps a node's GPUs
    uncap: Program | None = None  # lifts that cap
    reboot: Program | None = None  # reboots a node
    power_off: Program | None = None  # switches a node off
    checkpoint: Program | None = None  # asks a job to checkpoint
    replace: Program | None = None  # gets a rented node another host, where no cloud's connector does
    diagnose: Program | None = None  # the longest test
    # Each of these is run, and its output saved, before a reboot or a repair.
    evidence: tuple[NamedProgram, ...] = ()
    probes: tuple[NamedProgram, ...] = ()  # what asks a hung job where its ranks are, the cheapest first
    test_pairs: PairProgram | None = None  # tests the network between `{node}` and `{peer}`
    ladder: tuple[NamedProgram, ...] = ()  # the tests that a node must pass before it is uncordoned
    output_bytes: Size = 16 * MIB  # how much of a command's output is kept

    @model_validator(mode="after")
    def _is_whole(self) -> Self:
        if self.power_cap and not self.uncap:
            raise BadInput("power_cap needs an uncap that undoes it")
        others = (program for name, program in self if name != "reset_nic" and isinstance(program, Program))
        if any("nic" in program.placeholders for program in (*others, *self.ladder, *self.probes)):
            raise BadInput("only reset_nic and the evidence commands may use {nic}")
        if len({program.name for program in self.evidence}) < len(self.evidence):
            raise BadInput("each evidence command needs a name of its own, which is that of its file")
        return self


def _listed(given: object) -> object:
    return [given] if isinstance(given, dict) else given


class ActSettings(Section):
    evidence_dir: Path = Path("heeler-evidence")  # where evidence is saved
    look_every: Period = timedelta(seconds=10)  # how often a node that is rebooting is looked at
    # How long a node has to respond, or to go down after a request that may have been lost. Slurm can take
    # five minutes to notice.
    boot_wait: Period = timedelta(minutes=10)
    # How long a job that has been told to end can hold up a reboot.
    stuck_after: Duration = timedelta(minutes=5)
    slurm: SlurmConnectorSettings | None = None
    kubernetes: KubernetesConnectorSettings | None = None
    redfish: Annotated[tuple[RedfishConnectorSettings, ...], BeforeValidator(_listed)] = ()
    webhook: WebhookSettings | None = None
    commands: CommandSettings = Field(default_factory=CommandSettings)
    # By vendor (`nvidia`, `amd` or `neuron`), the commands for its nodes in place of `[act.commands]`.
    vendors: dict[Literal["nvidia", "amd", "neuron"], CommandSettings] = Field(default_factory=dict)
    aws: AwsAccess | None = None
    gcp: GcpAccess | None = None
    azure: AzureAccess | None = None
    oracle: OracleAccess | None = None
    # A table of options for each connector of your own.
    connectors: dict[str, dict[str, Any]] = Field(default_factory=dict)

    def commands_for(self, vendor: str | None) -> CommandSettings:
        """One vendor's commands for GPUs are of no use on another's node. The rest serve any node."""
        own = next((one for name, one in self.vendors.items() if name == vendor), None)
        if own is None:
            return self.commands
        return self.commands.model_copy(
            update={key: getattr(own, key) for key in {*_FOR_GPUS, *own.model_fields_set}}
        )

    @model_validator(mode="after")
    def _has_one_scheduler(self) -> Self:
        if self.slurm and self.kubernetes:
            raise BadInput("a cluster is one scheduler's nodes: give slurm or kubernetes, not both")
        return self


class AlertmanagerSettings(Server):
    peers: tuple[str, ...] = ()  # the URLs of the cluster's other members, each of which gets every alert
    token: Secret | None = None  # a bearer token
    # Added to each alert.
    labels: dict[Annotated[str, StringConstraints(pattern=r"^[A-Za-z_][A-Za-z0-9_]*$")], Name] = Field(
        default_factory=dict
    )

    @model_validator(mode="after")
    def _adds_labels(self) -> Self:
        if self.labels.keys() & _OWN_LABELS:
            raise BadInput(f"labels may not set {', '.join(_OWN_LABELS)}, which Heeler sets")
        return self

    @model_validator(mode="after")
    def _has_good_peers(self) -> Self:
        for url in self.peers:
            self.model_validate({**dict(self), "url": url, "peers": ()})
        return self

    @property
    def members(self) -> list[Self]:
        return [self.model_copy(update={"url": url, "peers": ()}) for url in (self.url, *self.peers)]
