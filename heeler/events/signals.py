"""The way in: signals for what could be read, dead letters for what could not."""

from datetime import datetime, timedelta
from typing import Annotated, Literal

from pydantic import Field

from heeler.events.clocks import SET_BACK
from heeler.events.facts import Benchmark, Boot, Checkpoint, Fact, Message
from heeler.events.job_failures import AnnouncedPause, RankEvent, RankHosts
from heeler.events.record import Model, Name, Record, Time

MOST_CONTENT = 4096
TELEMETRY_HEADER = "Heeler-Telemetry"  # lets a service turn a delivery away unread

_SAID_ONCE = (Message, Boot, Checkpoint, Benchmark, RankEvent, RankHosts, AnnouncedPause)


class Entry(Model):
    id: Name  # the same whenever the same line is read
    time: Time
    fact: Fact


class Signal(Record):
    """A batch of entries about one subject from one input, oldest first."""

    type: Literal["signal"] = "signal"
    id: Name
    # `node/NAME`, `switch/GUID`, `job/ID`, `test/ID` or `fleet`; after `tenant/ID/` if a token brought it
    subject: Annotated[str, Field(max_length=300)]
    source: Name
    origin: str
    received: Time
    as_of: Time | None = None  # set on imported evidence: the moment that the import describes
    tenant: Name | None = None  # whose token brought it
    job: Name | None = None  # and the job that it spoke for
    anonymous: bool = False  # it came with no token, so it is shown and starts no plan
    pushed: bool = False  # a BMC sent it as an event, and may also have it in its log
    entries: tuple[Entry, ...]

    @property
    def is_telemetry(self) -> bool:
        """Whether it is live, and holds only what its source will soon say again."""
        return self.as_of is None and not any(isinstance(entry.fact, _SAID_ONCE) for entry in self.entries)

    def later_by(self, span: timedelta) -> "Signal":
        entries = tuple(entry.model_copy(update={"time": entry.time + span}) for entry in self.entries)
        return self.model_copy(update={"time": self.time + span, "entries": entries})


class DeadLetter(Record):
    """Input that could not be used, kept so that a person can see what it was."""

    type: Literal["dead_letter"] = "dead_letter"
    id: Name
    origin: str
    reason: str
    content: str = ""
    cut: bool = False  # there was more content than this
    node: str | None = None  # whose input it was, where that was given
    job: str | None = None
    tenant: str | None = None
    topic: str | None = None  # where the whole record lies, if it came from a topic
    partition: int | None = None
    offset: int | None = None
    line: int | None = None  # of that record, if it holds several signals


class Delivery(Model):
    """What one request brings. It is stored whole or not at all."""

    signals: tuple[Signal, ...] = ()
    dead_letters: tuple[DeadLetter, ...] = ()
    sent: Time | None = None  # by the sender's clock

    @property
    def is_telemetry(self) -> bool:
        return bool(self.signals) and all(signal.is_telemetry for signal in self.signals)

    def received(self, cluster: str, now: datetime) -> "Delivery":
        """Stamped by the service that takes it in, whatever its sender put.

        What a collector with a slow clock has dated is brought forward. Detect deals with a fast clock.
        """
        behind = now - (self.sent or now)
        signals = (s.later_by(behind) if behind > SET_BACK and s.as_of is None else s for s in self.signals)
        return Delivery(
            signals=tuple(s.model_copy(update={"cluster": cluster, "received": now}) for s in signals),
            dead_letters=tuple(
                d.model_copy(update={"cluster": cluster, "time": now}) for d in self.dead_letters
            ),
        )


class Receipt(Model):
    stored: int = 0
    repeated: int = 0
    dead_letters: int = 0
