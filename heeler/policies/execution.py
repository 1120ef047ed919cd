"""Where, when and how far Heeler may act, and who else acts on the same nodes."""

from datetime import timedelta
from functools import cached_property
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, Field, model_validator

from heeler.errors import BadInput
from heeler.events.duration import Duration, Period
from heeler.events.record import Name, Time
from heeler.policies.catalogue import Chance
from heeler.policies.remedies import Remedy
from heeler.policies.rules.patterns import Pattern
from heeler.settings.section import Section
from heeler.topology import hostlist
from heeler.topology.nodes import Machine, is_same_host, short_name

Mode = Literal["observe", "approve", "auto"]  # most cautious first
_MOST_NAMES = 1_000_000


def _checked(nodes: str) -> str:
    if not 0 < hostlist.count(nodes) <= _MOST_NAMES:
        raise BadInput(f'it must be a host list such as "gpu[001-064]", of at most {_MOST_NAMES:,} names')
    return nodes


class Selection(Section):
    """The nodes that have all that is given."""

    nodes: Annotated[str, AfterValidator(_checked)] | None = None  # a host list
    model: Name | None = None  # only the nodes of this model
    rack: Name | None = None  # only the nodes in this rack

    @cached_property
    def _names(self) -> dict[str, list[str]]:
        """By short name."""
        names: dict[str, list[str]] = {}
        for name in hostlist.expand(self.nodes or ""):
            names.setdefault(short_name(name), []).append(name)
        return names

    def holds(self, machine: Machine) -> bool:
        spellings = self._names.get(short_name(machine.name), ()) if self.nodes else ()
        named = self.nodes is None or any(is_same_host(machine.name, name) for name in spellings)
        return named and self.model in (None, machine.model) and self.rack in (None, machine.rack)


class NodePool(Selection):
    budget: Chance | None = None  # the share of the pool that may be out of service without asking
    marks: tuple[Literal["ignore", "leased", "commissioning"], ...] = ()  # given to each of its nodes


class Window(Selection):
    start: Time  # when the maintenance begins
    end: Time  # when it ends

    @model_validator(mode="after")
    def _ends_later(self) -> Self:
        if self.end <= self.start:
            raise BadInput("it must end after it starts")
        return self


class ModeRule(Section):
    pool: Name | None = None  # only for this pool's nodes
    fault: Name | None = None  # only for this fault
    remedy: Remedy | Literal["validate"] | None = None  # only for this remedy
    mode: Mode  # the mode that they get


class ExternalAutomation(Section):
    """Automation that also cordons nodes, known by the reason that it gives."""

    match: Pattern  # a regular expression for the reasons that it gives
    # With `defer` Heeler leaves such a node alone; with `adopt` Heeler's plan goes on.
    stance: Literal["defer", "adopt"] = "defer"


class Execution(Section):
    claim: Period
    attempts: Annotated[int, Field(ge=1, le=100)]
    retry_after: Period
    checkpoint_grace: Period
    move_margin: Duration
    soak: Duration
    probation: Duration
    relapse: Duration
    cap_lingers: Duration
    recheck: Period
    validate_every: Duration
    validate_at_once: Annotated[int, Field(ge=1)]
    deadline: Period
    deadlines: dict[
        Literal[
            "await_job",
            "move_job",
            "reset_gpu",
            "reset_nic",
            "reboot",
            "diagnose",
            "validate",
            "test_pairs",
            "replace",
        ],
        Period,
    ]

    def deadline_of(self, step: str) -> timedelta:
        return next((time for name, time in self.deadlines.items() if name == step), self.deadline)
