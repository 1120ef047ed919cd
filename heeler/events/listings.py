"""Facts about a scheduler's listings: which nodes one names, which have left, and what it only repeats."""

from bisect import bisect_left, bisect_right
from collections.abc import Sequence
from typing import Literal

from heeler.events.record import Model, Name, Time

Scheduler = Literal["scheduler", "kubernetes"]  # the first is Slurm


class Listing(Model):
    """The nodes, or the running jobs, that one answer of a scheduler named."""

    type: Literal["listing"] = "listing"
    source: Scheduler
    of: Literal["nodes", "jobs"] = "nodes"
    names: tuple[Name, ...]
    whole: bool = False  # a collector asked for all of them


class Departure(Model):
    """A node has dropped out of a scheduler's listing or, with no source, a person has removed it."""

    type: Literal["departure"] = "departure"
    node: Name
    source: Scheduler | None = None


class Repeat(Model):
    """Said again at `time`, unchanged: the facts dated `since` whose keys lie from `first` to `last`."""

    first: str
    last: str
    since: Time
    time: Time

    def among(self, sorted_keys: Sequence[str]) -> Sequence[str]:
        return sorted_keys[bisect_left(sorted_keys, self.first) : bisect_right(sorted_keys, self.last)]
