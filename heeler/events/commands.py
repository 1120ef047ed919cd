"""What people tell a cluster's owner, and what it says back."""

from datetime import datetime
from operator import not_
from typing import Annotated, Literal

from pydantic import Field, StringConstraints

from heeler.events.record import Name, Record, Time

Note = Annotated[str, StringConstraints(max_length=1000)]
Stops = Literal["notices", "actions", "both"]


class Command(Record):
    id: Name  # the same for a repeat of the same request
    by: Name
    via: Name  # `slack` or `api`
    note: Note = ""


class Answer(Command):
    """To one revision of a plan. With `when` and `remedy`, it approves that option in the plan's place."""

    type: Literal["answer"] = "answer"
    incident: Name
    revision: int
    approve: bool
    when: Name | None = None
    remedy: Name | None = None
    override: bool = False  # its author knows that the plan was rejected, and approves all the same
    refusal: Note | None = None  # why it was turned away at the door; it is then kept only for the audit


class Pause(Command):
    type: Literal["pause"] = "pause"
    paused: bool


class Handback(Command):
    """A node's step was waiting for a person, who has done it, or wants Heeler to try it again."""

    type: Literal["handback"] = "handback"
    node: Name
    done: bool
    repair: bool = Field(default=False, exclude_if=not_)  # it may end a repair, and no other step


class Inspection(Command):
    """Run the validation ladder on some nodes."""

    type: Literal["inspection"] = "inspection"
    nodes: Annotated[str, StringConstraints(min_length=1, max_length=100_000)]  # a host list


class Removal(Command):
    """Some nodes have left the cluster."""

    type: Literal["removal"] = "removal"
    nodes: Annotated[str, StringConstraints(min_length=1, max_length=100_000)]  # a host list


class Opinion(Command):
    """Whether Heeler was right about an incident's cause."""

    type: Literal["opinion"] = "opinion"
    incident: Name
    right: bool


class Silence(Command):
    """Suppress, for a time, what all of the given matchers fit. Its `note` is the reason."""

    type: Literal["silence"] = "silence"
    nodes: Annotated[str, StringConstraints(min_length=1, max_length=100_000)] | None = None  # a host list
    rack: Name | None = None
    pool: Name | None = None
    fault: Name | None = None
    job: Name | None = None
    incident: Name | None = None  # stands for that incident's fault, on its nodes or its job
    stops: Stops = "both"
    start: Time | None = None  # by default, at once
    end: Time
    maintenance: bool = False  # the nodes are being worked on, so their faults count against no part
    reserve: bool = True  # whether maintenance also gets a Slurm reservation

    def holds_at(self, time: datetime) -> bool:
        return (self.start or self.time) <= time < self.end


class Unsilence(Command):
    type: Literal["unsilence"] = "unsilence"
    silence: Name  # the id of the command that made it


class RepairOrder(Command):
    """Send a node for repair, though Heeler has found no fault. Its `note` says why."""

    type: Literal["repair_order"] = "repair_order"
    node: Name
    now: bool = False  # its work may not stay


class RepairUpdate(Command):
    """What is known of a node's latest repair. What is left out stays as it was."""

    type: Literal["repair_update"] = "repair_update"
    node: Name
    ticket: Name | None = None
    part: Name | None = None
    old_serial: Name | None = None
    new_serial: Name | None = None
    vendor_state: Name | None = None


class Reply(Record):
    """What came of a command, under that command's id."""

    type: Literal["reply"] = "reply"
    id: str
    command: str
    by: str
    via: str
    incident: str | None = None
    accepted: bool
    text: str
    note: str = Field(default="", exclude_if=not_)  # the command's


class Memo(Record):
    """What a notifier must still know of an incident after a restart, such as where its message is."""

    type: Literal["memo"] = "memo"
    incident: Name
    keeper: Name
    text: Note
