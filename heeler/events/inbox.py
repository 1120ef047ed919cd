"""Everything that bears on a cluster's decisions. The same inbox gives the same outputs."""

from typing import Annotated, Literal

from pydantic import Field, JsonValue

from heeler.events.component import Component
from heeler.events.facts import FleetFact
from heeler.events.record import Model, Record, Time


class Finding(Record):
    """A fact about one component, from `time` to `last`.

    A finding is sent again under the same id as it grows, and the largest copy stands.
    """

    type: Literal["finding"] = "finding"
    id: str
    last: Time
    received: Time
    kind: str
    code: int | None = None
    fault: str  # its row in the catalogue
    count: int = 1
    source: str
    component: Component
    sensor: str = ""
    text: str
    live: bool  # a live source reported it while it was fresh
    dated: bool = True  # if not, it happened at some time before `time`
    as_of: Time | None = None
    incident: str | None = None  # filled in on the findings topic


class Recovery(Record):
    """A node booted or, where `fault` is given, one of its sensors took that fault back."""

    type: Literal["recovery"] = "recovery"
    received: Time
    node: str
    fault: str = ""
    sensor: str = ""
    source: str = (
        ""  # set where only that source's clock places the boot, so that it clears no other's findings
    )


class Dated(Model):
    time: Time
    fact: FleetFact


class Snapshot(Record):
    """News of nodes, GPUs and jobs. It says nothing about those that it leaves out."""

    type: Literal["snapshot"] = "snapshot"
    received: Time
    facts: tuple[Dated, ...]


class Configuration(Record):
    """The policy in force from here on."""

    type: Literal["configuration"] = "configuration"
    release: str
    policy: dict[str, JsonValue]


class Tick(Record):
    """The owner's only clock."""

    type: Literal["tick"] = "tick"


InboxRecord = Annotated[Finding | Recovery | Snapshot | Configuration | Tick, Field(discriminator="type")]
