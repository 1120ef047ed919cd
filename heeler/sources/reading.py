"""What a reader is told about an input, and what it makes of it."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime, tzinfo
from typing import NamedTuple

from heeler.errors import explain
from heeler.events.clocks import FURTHEST_ZONE
from heeler.events.facts import Fact
from heeler.events.record import UNKNOWN, plain
from heeler.events.signals import MOST_CONTENT
from heeler.policies.catalogue import Catalogue
from heeler.policies.policy import packaged_policy
from heeler.settings.limits import Limits
from heeler.sources.input.document import Block
from heeler.sources.workload.dump_summary import DumpSummary
from heeler.sources.workload.unpickler import Unpickling

BAD_RECORD = (ValueError, OverflowError)
MOST_REJECTS = 10_000  # kept for one input; the rest are only counted

# Told of each line of a log that something takes: the path, its number, its text, and what took it.
OnLine = Callable[[str, int, str, str], None]


def _packaged_catalogue() -> Catalogue:
    return packaged_policy().catalogue


@dataclass(frozen=True)
class Context:
    now: datetime  # what a date with no year is counted back from
    zone: tzinfo | None = UTC  # None for this machine's
    limits: Limits = field(default_factory=Limits)
    node: str | None = None  # whose input it is, whatever the content says
    job: str | None = None
    fallback_node: str | None = None
    fallback_job: str | None = None  # whose output it is, if it is a job's and names none
    is_piece: bool = False  # it is a stretch of a log that is being followed
    among_many: bool = False  # `rank_files.compare` will follow, so a dump need not be waited for
    tenant: str | None = None  # whose token brought it, in which case it may hold only reports
    catalogue: Callable[[], Catalogue] = _packaged_catalogue  # the one in force, which may be reloaded
    format: str | None = None  # what the input is, whatever it looks like
    on_line: OnLine | None = None

    def host(self, named: str | None = None) -> str:
        return self.node or plain(named or "", 253) or self.fallback_node or UNKNOWN


@dataclass(slots=True)
class Observation:
    fact: Fact
    source: str
    time: datetime | None = None  # None: it was `age` seconds old when the input was captured
    age: float = 0
    stamp: str = ""  # with no `time`, what tells it from the same fact at another time
    job: str | None = None  # the one that a tenant's token spoke for


class JobFile(NamedTuple):
    """A file that a running job prints to."""

    job: str
    path: str
    user_id: int  # of the job's owner
    started: datetime | None


class Reject(NamedTuple):
    where: str
    reason: str
    content: str


@dataclass
class Reading:
    path: str
    context: Context
    format: str | None = None
    source: str = UNKNOWN
    problem: str | None = None  # why it, or the rest of it, could not be read
    start: str = ""  # of its text, for the dead letter if it cannot be read
    records: int = 0
    skipped: int = 0
    job_nodes: int = 0  # in all its jobs' host lists
    lists_every_node: bool = False  # a collector asked its scheduler for all of them
    pushed: bool = False  # a BMC sent it as an event, and may also have it in its log
    newest: datetime | None = None
    furthest: datetime | None = None  # of the times in the future, which come from a wrong clock
    modified: datetime | None = None
    observations: list[Observation] = field(default_factory=list)
    rejects: list[Reject] = field(default_factory=list)
    dump: tuple[int, DumpSummary] | None = None  # with its rank, until it is compared with the others'
    unfinished_dump: Unpickling | None = None
    stack: tuple[int, tuple[str, ...]] | None = None  # with its rank
    job_files: list[JobFile] = field(default_factory=list)  # of the running jobs in a scheduler's listing
    logged_by: set[str] = field(default_factory=set)  # the hosts whose kernel lines were seen in it

    def observe(self, fact: Fact, time: datetime | None = None) -> Observation:
        self.make_room(len(self.observations) + 1)
        self.saw(time)
        observation = Observation(fact, self.source, time)
        self.observations.append(observation)
        return observation

    def make_room(self, facts: int) -> None:
        """Refuse an input with too many facts.

        Only what a log says is kept in memory, but a log may say something on every line.
        """
        if facts > self.context.limits.facts:
            raise self.context.limits.passed("facts", "it holds too many facts")

    def name_host(self, named: str | None) -> None:
        """The content says whose input this is."""
        self.context = replace(self.context, fallback_node=self.context.host(named))

    def saw(self, time: datetime | None) -> None:
        """Note a time that had come when the input was written."""
        if time and time - self.context.now > FURTHEST_ZONE:
            self.furthest = max(time, self.furthest or time)
        elif time and (self.newest is None or time > self.newest):
            self.newest = time

    def reject(self, where: int | str, reason: str, content: str) -> None:
        self.skipped += 1
        if len(self.rejects) < MOST_REJECTS:
            place = f"line {where}" if isinstance(where, int) else where
            self.rejects.append(
                Reject(place, plain(reason), content[: MOST_CONTENT + 1].encode(errors="replace").decode())
            )

    @contextmanager
    def record(self, where: int | str, content: object) -> Iterator[None]:
        """Read one record inside this. If it is bad it is set aside, and the reader goes on to the next."""
        try:
            yield
        except BAD_RECORD as error:
            self.reject(where, explain(error), str(content))
        else:
            self.records += 1


def lines(blocks: Iterable[Block]) -> Iterator[tuple[int, str]]:
    """Each line that is not blank, with its number."""
    for block in blocks:
        yield from (
            (number, line) for number, line in enumerate(block.text.split("\n"), block.number) if line.strip()
        )
