"""The `[act]` and `[alertmanager]` tables of heeler.toml. They name where each secret is, and hold none."""

import re
from datetime import timedelta
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, StringConstraints, model_validator

from heeler.errors import BadInput
from heeler.events.duration import Duration, Period
from heeler.events.record import Name
from heeler.settings.limits import MIB, Size
from heeler.settings.section import Section
from heeler.settings.servers import Command, Secret, Server, checked_nodes
from heeler.topology import hostlist

PLACEHOLDER = re.compile(r"(?<!\$)\{(\w+)\}")  # ${NAME} is left for a shell at the far end of ssh
Word = Annotated[str, StringConstraints(pattern=r"^[A-Za-z0-9][A-Za-z0-9._-]{0,62}$")]
Reset = Literal["GracefulRestart", "ForceRestart", "PowerCycle", "FullPowerCycle", "ForceOff"]
_OWN_LABELS = ("alertname", "cluster", "incident", "severity")


class SlurmConnectorSettings(Section):
    prefix: tuple[str, ...] = ()  # goes before scontrol, squeue and scancel
    reservation: Word | None = None
    timeout: Period = timedelta(seconds=20)


class KubernetesConnectorSettings(Server):
    token: Secret


class RedfishConnectorSettings(Server):
    username: str
    password: Secret
    nodes: Annotated[str, AfterValidator(checked_nodes)] | None = None
    bmcs: tuple[str, ...] = ()  # networks, and patterns of host names
    system: str | None = None
    # A graceful restart waits for the driver, which may never let go of a dead GPU.
    resets: Annotated[tuple[Reset, ...], Field(min_length=1)] = ("ForceRestart", "PowerCycle", "ForceOff")

    @model_validator(mode="after")
    def _bounds_the_password(self) -> Self:
        """Names and addresses come from input, which must not choose who is sent the password."""
        if "{bmc}" in self.url and not self.bmcs:
            raise BadInput('with {bmc} in the url, say where BMCs may be: bmcs = ["10.1.0.0/16"]')
        if not self.nodes and ("{node}" in self.url or "{bmc}" not in self.url):
            raise BadInput('say whose BMC it is: nodes = "gpu[001-064]"')
        apart = PLACEHOLDER.search(self.url) or "{node}" in (self.system or "")
        if self.nodes and hostlist.count(self.nodes) > 1 and not apart:
            raise BadInput("for several nodes, the url or the system must hold {node}")
        return self


class WebhookSettings(Server):
    secret: Secret
    token: Secret | None = None
    kinds: frozenset[Literal["ticket", "notify", "hold_rollout"]] = frozenset(
        ("ticket", "notify", "hold_rollout")
    )


class Program(Section):
    run: Command
    timeout: Period = timedelta(minutes=5)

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


class Named(Program):
    name: Word


class CommandSettings(Section):
    reset_gpu: Program | None = None
    reset_nic: Program | None = None
    power_cap: Program | None = None
    uncap: Program | None = None
    reboot: Program | None = None
    power_off: Program | None = None
    checkpoint: Program | None = None
    diagnose: Program | None = None
    evidence: tuple[Named, ...] = ()
    ladder: tuple[Named, ...] = ()
    output_bytes: Size = 16 * MIB

    @model_validator(mode="after")
    def _is_whole(self) -> Self:
        if self.power_cap and not self.uncap:
            raise BadInput("power_cap needs an uncap that undoes it")
        others = (program for name, program in self if name != "reset_nic" and isinstance(program, Program))
        if any("nic" in program.placeholders for program in (*others, *self.ladder)):
            raise BadInput("only reset_nic and the evidence commands may use {nic}")
        if len({program.name for program in self.evidence}) < len(self.evidence):
            raise BadInput("each evidence command needs a name of its own, which is that of its file")
        return self


def _listed(given: object) -> object:
    return [given] if isinstance(given, dict) else given


class ActSettings(Section):
    evidence_dir: Path = Path("heeler-evidence")
    look_every: Period = timedelta(seconds=10)
    # Slurm may take SlurmdTimeout, by default five minutes, to notice that a node has gone.
    boot_wait: Period = timedelta(minutes=10)
    stuck_after: Duration = timedelta(minutes=5)
    slurm: SlurmConnectorSettings | None = None
    kubernetes: KubernetesConnectorSettings | None = None
    redfish: Annotated[tuple[RedfishConnectorSettings, ...], BeforeValidator(_listed)] = ()
    webhook: WebhookSettings | None = None
    commands: CommandSettings = Field(default_factory=CommandSettings)
    connectors: dict[str, dict[str, Any]] = Field(default_factory=dict)  # a site's own, with their options

    @model_validator(mode="after")
    def _has_one_scheduler(self) -> Self:
        if self.slurm and self.kubernetes:
            raise BadInput("a cluster is one scheduler's nodes: give slurm or kubernetes, not both")
        return self


class AlertmanagerSettings(Server):
    peers: tuple[str, ...] = ()  # the URLs of the cluster's other members, each of which gets every alert
    token: Secret | None = None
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
