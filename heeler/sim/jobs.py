"""One job's progress. It is worked out when something changes, so a checkpoint is not an event."""

from dataclasses import dataclass, field
from math import floor
from typing import Literal, NamedTuple

from simpy import Event

from heeler.sim.accounts import NO_FAULT, Accounts
from heeler.sim.observations import ListedRun
from heeler.sim.randomness import JobOrder

Phase = Literal["waiting", "starting", "running", "saving", "stalled", "hung", "done"]


class Clues(NamedTuple):
    """The node, if any, that is set apart in a job that stands still."""

    in_stacks: str | None = None
    in_output: str | None = None


@dataclass(eq=False)
class SimulatedJob:
    order: JobOrder
    write: float  # how long a checkpoint takes
    since: float
    team: int | None = None
    nodes: list[str] = field(default_factory=list)
    phase: Phase = "waiting"
    turn: int = 0  # rises at each change, which calls off whatever was due
    cause: str | None = None  # why it last stopped; None until it has
    run: ListedRun | None = None
    over: Event | None = None  # the end of this run
    asked: Event | None = None  # the next request for a checkpoint, if anyone waits for one
    saved: float = 0  # seconds of work
    unsaved: float = 0
    origin: float = 0  # when its checkpoints' timer was last set
    written: tuple[float, ...] = ()  # the times of its last two checkpoints
    slowdown: float = 0
    slowed_by: str = NO_FAULT
    drags: dict[str, tuple[float, str]] = field(default_factory=dict)  # by fault: how much, and its name
    shown: tuple[float, dict[str, float]] = field(default_factory=lambda: (0, {}))  # its pace as last told
    stepping_since: float = 0
    stalled_by: str | None = None  # None in a pause of its own
    seems_stalled: bool = False  # as last told
    clues: Clues = field(default_factory=Clues)

    @property
    def cycle(self) -> float:
        return self.order.interval + self.write

    @property
    def duty(self) -> float:
        """The share of its time that is left once it has written its checkpoints."""
        return self.order.interval / self.cycle if self.order.interval else 1

    @property
    def left(self) -> float:
        """How long it will still run, at this pace."""
        return max(self.order.work - self.saved - self.unsaved, 0) / (self.duty * (1 - self.slowdown))

    def last_checkpoint(self, now: float) -> float:
        if not self.order.interval:
            return now
        return self.origin + floor((now - self.origin) / self.cycle + 1e-9) * self.cycle

    def book(self, now: float, accounts: Accounts) -> None:
        """Bring the accounts up to `now`."""
        start, self.since, size = self.since, now, len(self.nodes)
        elapsed, cause = (now - start) * size, self.cause or NO_FAULT
        match self.phase:
            case "running":
                accounts.use("checkpoints", elapsed * (1 - self.duty))
                accounts.use("slowdown", elapsed * self.duty * self.slowdown, self.slowed_by)
                pace, checkpoint = self.duty * (1 - self.slowdown), self.last_checkpoint(now)
                if checkpoint > start:
                    self.unsaved += (checkpoint - start) * pace
                    self.save(accounts)
                    self.note_checkpoints(start, checkpoint)
                self.unsaved += (now - max(checkpoint, start)) * pace
            case "starting" if self.cause is None:
                accounts.use("launch", elapsed)
            case "starting" | "saving":
                accounts.use("restart", elapsed, cause)
            case "stalled":
                self.origin += now - start
                accounts.use(
                    "hang" if self.stalled_by else "checkpoints", elapsed, self.stalled_by or NO_FAULT
                )
            case "hung":
                accounts.use("hang", elapsed, cause)
            case "waiting":
                accounts.use("waiting", elapsed, self.cause or "shortage")

    def note_checkpoints(self, since: float, last: float) -> None:
        if self.order.interval and (not self.written or last > self.written[-1] + 1):
            before = (last - self.cycle,) if last - self.cycle > since + 1 else self.written[-1:]
            self.written = (*before, last)

    def save(self, accounts: Accounts) -> None:
        accounts.use("work", self.unsaved * len(self.nodes))
        self.saved, self.unsaved = self.saved + self.unsaved, 0

    def roll_back(self, accounts: Accounts, cause: str) -> None:
        accounts.use("rollback", self.unsaved * len(self.nodes), cause)
        self.unsaved, self.cause = 0, cause
