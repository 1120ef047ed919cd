"""What people tell a cluster's owner, and what it says back."""

from typing import Annotated, Literal

from pydantic import StringConstraints

from heeler.events.record import Name, Record

Note = Annotated[str, StringConstraints(max_length=1000)]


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


class Memo(Record):
    """What a notifier must still know of an incident after a restart, such as where its message is."""

    type: Literal["memo"] = "memo"
    incident: Name
    keeper: Name
    text: Note
