"""How a job failed: what its ranks showed, what detect made of that, and what its incident says."""

from operator import not_
from typing import Annotated, Literal

from pydantic import Field

from heeler.events.rank_ranges import MOST_RANKS, RankRanges
from heeler.events.record import Model, Name, Time

MOST_HOSTS = 64  # that one event or one failure names

JobOutcome = Literal[
    "running", "slow", "hung", "crashed", "cancelled", "timed_out", "preempted", "completed", "unknown"
]
EventKind = Literal[
    # From a job's output.
    "error",  # an exception, which the catalogue classifies
    "timeout",  # it gave up waiting for a collective
    "idle",  # its watchdog had no work, and had done less than the ranks that timed out
    "lost_peer",  # its connection to another rank broke
    "exit",  # it ended by itself; `part` is its exit code, which is negative for a signal
    "stopped",  # its launcher ended it, after another rank had failed
    "ending",  # the scheduler ended the job; `part` is the outcome
    "node_failed",
    "out_of_memory",  # the kernel killed a task
    "port_error",  # `part` is the NIC
    "peer_unreachable",  # `part` is the address that `hosts` could not reach
    # From comparing the ranks' places in their collectives, or their stacks.
    "behind",  # it has not entered a collective that others wait in
    "left_behind",  # it has not finished a collective that the others have gone past
    "mismatch",  # it entered another collective than the others did
    "missing",  # it did not answer, or left no dump
    "odd_stack",
    "slow",  # the others keep waiting for it
]
_Text = Annotated[str, Field(max_length=1000)]
_Count = Annotated[int, Field(ge=0, le=MOST_RANKS)]


class EvidenceLine(Model):
    path: _Text
    line: int | None = None  # None for a dump, and for a log that was read a piece at a time
    text: _Text


class RankEvent(Model):
    """One thing that some of a job's ranks showed, with the first line that shows it."""

    type: Literal["rank_event"] = "rank_event"
    job: Name
    kind: EventKind
    ranks: RankRanges = ""
    tasks: RankRanges = ""  # srun's numbers, where the lines give no rank
    hosts: Annotated[tuple[Name, ...], Field(max_length=MOST_HOSTS)] = ()
    waiting: RankRanges = Field(default="", exclude_if=not_)  # the ranks that dumps show to wait for these
    part: _Text = ""
    waited: Annotated[float, Field(ge=0, le=1e9)] = 0  # seconds
    fatal: bool = True  # false if a job that runs well may show it too
    evidence: EvidenceLine


class RankHosts(Model):
    """Where a job's ranks run, as far as its output says."""

    type: Literal["rank_hosts"] = "rank_hosts"
    job: Name
    size: _Count = 0  # how many ranks it has; zero if that is not known
    per_host: _Count = 0
    launched: bool = False  # each of srun's tasks starts several ranks, so a task's number is no rank
    ranks: dict[Name, RankRanges] = Field(default_factory=dict)  # by host
    tasks: dict[Name, RankRanges] = Field(default_factory=dict)
    gpus: dict[Name, RankRanges] = Field(default_factory=dict)  # by PCI address, which is alike on each host
    addresses: dict[Name, Name] = Field(default_factory=dict)  # the host that has each


class Followed(Model):
    """All of a job's steps until now have been passed on, so if there are no more it has made none."""

    type: Literal["followed"] = "followed"
    job: Name
    started: Time | None = None  # which run of the job is meant


class CollectiveCount(Model):
    """How many collectives the job whose first rank is on a node has launched in all, by NCCL's RAS."""

    type: Literal["collective_count"] = "collective_count"
    node: Name
    communicator: Name  # the job's largest; another one is another job or run
    count: Annotated[int, Field(ge=0, lt=2**53)]


class AnnouncedPause(Model):
    """A job has said that it will make no step for a while, as for a checkpoint or an evaluation."""

    type: Literal["announced_pause"] = "announced_pause"
    job: Name


class Roll(Model):
    """Which ranks were heard from. Correlation, which knows the job's size, looks among the others."""

    waiting: RankRanges
    stopped: RankRanges
    size: int
    per_host: int
    hosts: dict[Name, RankRanges]  # those that hold a rank that was not waiting


class Failure(Model):
    """Where a job's failure began, by its own output and dumps."""

    job: Name
    outcome: JobOutcome
    ranks: RankRanges = ""
    hosts: tuple[Name, ...] = ()
    gpus: tuple[Name, ...] = ()  # those of its ranks
    summary: str
    evidence: tuple[EvidenceLine, ...]
    waiting: RankRanges = Field(default="", exclude_if=not_)  # the ranks that waited, or lost a peer
    waited: float = 0  # the seconds for which it hung before it failed
    fatal: bool = True  # false if it counts only once something else shows that the job failed
    resumed: Time | None = None  # when the job made a step again
    roll: Roll | None = None  # where its ranks waited, and none showed a fault


class RankPicture(Model):
    """A job's ranks when it failed."""

    size: int  # as far as its output says
    per_host: int  # zero if that is not known
    waiting: RankRanges  # those that waited for where it began, or lost it as a peer


class FailedJob(Model):
    """One job's part in an incident."""

    job: str
    outcome: str
    time: Time
    ranks: tuple[int, ...] = ()  # where it began, and never the victims
    nodes: tuple[str, ...] = ()
    gpus: tuple[str, ...] = ()  # those of its ranks, where its output says
    picture: RankPicture | None = Field(default=None, exclude_if=not_)
    summary: str
    evidence: tuple[EvidenceLine, ...] = ()
    resumed: Time | None = None
    lost_usd: float | None = None  # None if the job's GPUs are not known
