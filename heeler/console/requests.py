"""What an operator's requests hold, and what comes back."""

import uuid
from typing import Annotated

from pydantic import AfterValidator, ConfigDict, Field

from heeler.events.commands import Note
from heeler.events.record import Model, Name


def _printable(text: str) -> str:
    if not text.isprintable():
        raise ValueError("a host list has no control characters")
    return text


class Request(Model):
    model_config = ConfigDict(extra="forbid")

    id: Name = Field(default_factory=lambda: uuid.uuid4().hex, description="A repeat of an id does nothing.")
    by: Name | None = Field(None, description="Who asks. Where there are tokens, the token's name is used.")
    note: Note = ""


class Rejection(Request):
    revision: Annotated[int, Field(ge=1, lt=2**31)]


class ApprovalRequest(Rejection):
    when: Name | None = Field(None, description="With `remedy`, another option to run in the plan's place.")
    remedy: Name | None = None
    override: bool = Field(False, description="Approve a plan that someone has rejected.")


class Validation(Request):
    nodes: Annotated[
        str, Field(min_length=1, max_length=100_000, description="A host list."), AfterValidator(_printable)
    ]


class RemovalRequest(Validation):
    pass


class Verdict(Request):
    right: bool = Field(description="Whether Heeler was right about the cause.")


class CommandReceipt(Model):
    """The command is stored, whatever the owner made of it."""

    id: str
    accepted: bool | None = Field(description="None if the owner has not yet replied.")
    text: str
    outcomes_from: int = Field(description="What comes of it is on the outcomes topic, from this offset.")
