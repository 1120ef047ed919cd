"""Everything that bears on a cluster's decisions. The same inbox gives the same outputs."""

from operator import not_
from typing import Annotated, Literal

from pydantic import Field, JsonValue

from heeler.events.commands import (
    Answer,
    Handback,
    Inspection,
    Memo,
    Opinion,
    Pause,
    Removal,
    RepairOrder,
    RepairUpdate,
    Reply,
    Silence,
    Unsilence,
)
from heeler.events.component import Component
from heeler.events.effects import Claim, Outcome
from heeler.events.facts import Checkpoint, Exported, FleetFact, Job, Node, Paced, Queue, UnknownError
from heeler.events.hardware import (
    Gpus,
    Groups,
    Guest,
    Layout,
    Nics,
    Status,
    Supply,
    Template,
    Versions,
    Wiring,
)
from heeler.events.job_failures import Failure
from heeler.events.listings import Departure, Listing, Repeat
from heeler.events.record import Model, Record, Time, digest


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
    loss: float | None = None  # the share of its bandwidth, or of its pace, that was lost
    identity: str | None = None  # a GPU's UUID or serial number, filled in on the findings topic
    as_of: Time | None = None
    tenant: str | None = None  # whose token reported it
    job: str | None = None  # and the job that it spoke for
    incident: str | None = None  # filled in on the findings topic
    due: Time | None = Field(default=None, exclude_if=not_)  # when a cloud will stop the node
    failure: Failure | None = Field(default=None, exclude_if=not_)  # for the kind `job_failure`

    @property
    def polled(self) -> bool:
        """Whether it is a state that a source looks at again and again, and not an event."""
        return bool(self.sensor) and not self.dated


class Recovery(Record):
    """A node booted or, where `fault` is given, a sensor on a node or a switch took that fault back."""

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

    @property
    def key(self) -> str:  # noqa: C901 (one case for each kind of fact)
        """What the fact is about. Of two facts with one key, the newer replaces the older."""
        match fact := self.fact:
            case Node():
                about = f"{fact.source}/{fact.name}"
            case Layout() | Status():
                about = f"{fact.source}/{fact.node}"
            case Gpus() | Versions() | Guest():  # these make a history
                about = f"{fact.node}/{digest(self.time.timestamp(), fact.model_dump_json())}"
            case Checkpoint():
                about = f"{fact.job}@{self.time.timestamp()}" + (f" by {fact.tenant}" if fact.tenant else "")
            case Paced():
                about = fact.job
            case Job():
                about = fact.run
            case Template():
                about = fact.id
            case Nics() | Departure() | Exported():
                about = fact.node
            case UnknownError():
                about = f"{fact.node}/{digest(fact.log, fact.template)}"
            case Wiring():
                about = f"{fact.guid:x}"
            case Queue() | Listing():
                about = fact.source
            case Supply():
                about = f"{fact.kind}/{fact.name}/{fact.part}"
            case Groups():
                about = fact.kind
        return f"{fact.type}/{about}"


class Snapshot(Record):
    """News of nodes, jobs and topology. It says nothing about those that it leaves out."""

    type: Literal["snapshot"] = "snapshot"
    received: Time
    facts: tuple[Dated, ...]
    repeats: tuple[Repeat, ...] = ()  # in the audit trail, these stand for facts that have not changed
    batched: bool = False  # the owner made it, of reports that it had collected


class Configuration(Record):
    """The policy in force from here on."""

    type: Literal["configuration"] = "configuration"
    release: str
    policy: dict[str, JsonValue]


class Tick(Record):
    """The owner's only clock."""

    type: Literal["tick"] = "tick"


class Quarantine(Record):
    """What the owner failed on. It is set aside, so that the rest goes on."""

    type: Literal["quarantine"] = "quarantine"
    id: str
    reason: str
    subject: str | None = None  # an incident's or a validation's id, or the name of a part that has neither
    incident: str | None = None
    nodes: tuple[str, ...] = ()
    record: str | None = None  # in words, the inbox record that is skipped, where no subject is to blame
    content: str = ""  # the start of that record
    reply: Reply | None = None  # if it was a command
    pauses: bool = False


OperatorCommand = (
    Answer
    | Pause
    | Handback
    | Inspection
    | Opinion
    | Removal
    | Silence
    | Unsilence
    | RepairOrder
    | RepairUpdate
)
InboxRecord = Annotated[
    Finding
    | Recovery
    | Snapshot
    | Configuration
    | Tick
    | OperatorCommand
    | Claim
    | Outcome
    | Memo
    | Quarantine,
    Field(discriminator="type"),
]
