"""The way in: signals for what could be read, dead letters for what could not."""

from typing import Annotated, Literal

from pydantic import Field

from heeler.events.facts import Fact
from heeler.events.record import Model, Name, Record, Time


class Entry(Model):
    id: Name  # the same whenever the same line is read
    time: Time
    fact: Fact


class Signal(Record):
    """A batch of entries about one subject from one input, oldest first."""

    type: Literal["signal"] = "signal"
    id: Name
    subject: Annotated[str, Field(max_length=300)]  # `node/NAME`, `job/ID` or `fleet`
    source: Name
    origin: str
    received: Time
    as_of: Time | None = None  # set on imported evidence: the moment that the import describes
    entries: tuple[Entry, ...]


class DeadLetter(Record):
    """Input that could not be used, kept so that a person can see what it was."""

    type: Literal["dead_letter"] = "dead_letter"
    id: Name
    origin: str
    reason: str
    content: str = ""


class Delivery(Model):
    """What one request brings. It is stored whole or not at all."""

    signals: tuple[Signal, ...] = ()
    dead_letters: tuple[DeadLetter, ...] = ()


class Receipt(Model):
    stored: int = 0
    repeated: int = 0
    dead_letters: int = 0
