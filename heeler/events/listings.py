"""Facts about a scheduler's listings: that one is whole, what it only repeats, and which nodes have left."""

from collections.abc import Iterable
from typing import Literal

from heeler.events.record import Model, Name, Time, digest

Scheduler = Literal["scheduler", "kubernetes"]  # the first is Slurm


class Listing(Model):
    """The nodes that came just before this, under the same time, are all that a scheduler has.

    They may be spread over many records. The digest shows whether every one of those arrived.
    """

    type: Literal["listing"] = "listing"
    source: Scheduler
    names: Name  # a digest

    @classmethod
    def of(cls, source: Scheduler, nodes: Iterable[str]) -> "Listing":
        return cls(source=source, names=digest(*sorted(set(nodes))))


class Departure(Model):
    """A node has dropped out of a scheduler's listing or, with no source, a person has removed it."""

    type: Literal["departure"] = "departure"
    node: Name  # or a switch
    source: Scheduler | None = None


class Repeat(Model):
    """Said again at `time`, unchanged: the facts dated `since` whose keys lie from `first` to `last`."""

    first: str
    last: str
    since: Time
    time: Time
