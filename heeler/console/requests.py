"""What an operator's requests hold, and what comes back."""

import uuid
from datetime import datetime
from typing import Annotated, Any

from pydantic import AfterValidator, Base64Bytes, ConfigDict, Field

from heeler.errors import BadInput
from heeler.events.commands import Note, Stops
from heeler.events.duration import parse_duration
from heeler.events.record import Model, Name, Time


def _printable(text: str) -> str:
    if not text.isprintable():
        raise ValueError("a host list has no control characters")
    return text


_HostList = Annotated[
    str, Field(min_length=1, max_length=100_000, description="A host list."), AfterValidator(_printable)
]


class Request(Model):
    model_config = ConfigDict(extra="forbid")

    id: Name = Field(default_factory=lambda: uuid.uuid4().hex, description="A repeat of an id does nothing.")
    by: Name | None = Field(None, description="Who asks. Where there are tokens, the token's name is used.")
    note: Note = ""

    def as_command(self, now: datetime) -> dict[str, Any]:
        return self.model_dump()


class Rejection(Request):
    revision: Annotated[int, Field(ge=1, lt=2**31)]


class ApprovalRequest(Rejection):
    when: Name | None = Field(None, description="With `remedy`, another option to run in the plan's place.")
    remedy: Name | None = None
    override: bool = Field(False, description="Approve a plan that someone has rejected.")


class Validation(Request):
    nodes: _HostList


class RemovalRequest(Validation):
    pass


class Verdict(Request):
    right: bool = Field(description="Whether Heeler was right about the cause.")


class SilenceRequest(Request):
    """It covers what all of the given matchers fit. Its `note` is the reason, and its `id` is its name."""

    nodes: _HostList | None = None
    rack: Name | None = None
    pool: Name | None = None
    fault: Name | None = None
    job: Name | None = None
    incident: Name | None = Field(None, description="In place of matchers: its fault, on its nodes.")
    stops: Stops = "both"
    start: Time | None = Field(None, description="By default, at once.")
    end: Time | None = None
    lasts: Name | None = Field(None, description="In place of `end`, a duration such as `2h`.")
    maintenance: bool = Field(False, description="The nodes' faults then count against no part.")
    reserve: bool = Field(True, description="Whether maintenance also gets a Slurm reservation.")

    def as_command(self, now: datetime) -> dict[str, Any]:
        if (self.end is None) == (self.lasts is None):
            raise BadInput("end: give either `end` or `lasts`")
        return self.model_dump() | {"end": self.end or (self.start or now) + parse_duration(self.lasts)}


class RepairRequest(Request):
    """Its `note` says what is wrong."""

    now: bool = Field(False, description="Whether the node's work must leave at once.")


class RepairDetails(Request):
    """What is left out stays as it was."""

    ticket: Name | None = None
    part: Name | None = None
    old_serial: Name | None = None
    new_serial: Name | None = None
    vendor_state: Name | None = None


class Upload(Model):
    name: Annotated[str, Field(max_length=1000, description="With its folders, as `nodes/gpu1/kern.log`.")]
    content: Base64Bytes
    modified: Time | None = None


class ToolRequest(Model):
    model_config = ConfigDict(extra="forbid")

    options: dict[Name, Annotated[str, Field(max_length=253)]] = Field(default_factory=dict)
    files: Annotated[tuple[Upload, ...], Field(max_length=20_000)] = ()
    columns: Annotated[int, Field(ge=40, le=400, description="The width of the output.")] = 100


class CommandReceipt(Model):
    """The command is stored, whatever the owner made of it."""

    id: str
    accepted: bool | None = Field(description="None if the owner has not yet replied.")
    text: str
    outcomes_from: int = Field(description="What comes of it is on the outcomes topic, from this offset.")
