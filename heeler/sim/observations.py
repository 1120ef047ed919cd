"""All that a policy is told, which is only what a real fleet could tell it."""

from collections.abc import Callable
from dataclasses import dataclass

STATES = frozenset(("throttled", "low_clock", "narrow_link", "port_down"))  # the signs that a poll sees
UNDER_LOAD = frozenset(("throttled", "low_clock"))


@dataclass(frozen=True)
class Observed:
    """A message or, for one of `STATES`, a reading that has turned bad or come right."""

    node: str
    gpu: int
    name: str
    on: bool = True

    @property
    def xid(self) -> int | None:
        return int(self.name[3:]) if self.name.startswith("xid") else None


@dataclass(frozen=True)
class Booted:
    node: str


@dataclass(frozen=True)
class ListedNode:
    """A node, as the scheduler lists it."""

    node: str
    busy: bool
    cordon_reason: str | None
    spare: bool


@dataclass(frozen=True)
class Habits:
    """What a job says of itself."""

    interval: float  # zero for inference
    restart: float
    pcie_share: float
    on_request: bool


@dataclass(frozen=True)
class ListedRun:
    """One run of a job, as the scheduler lists it."""

    job: str
    nodes: tuple[str, ...]
    started: float
    deadline: float
    requeued: bool
    habits: Habits | None
    ended: float | None = None


@dataclass(frozen=True)
class PaceChange:
    """The steps of a job that reports them have changed in length."""

    run: ListedRun
    drag: float  # the share of its pace that every node has lost
    laggards: dict[str, float]  # and what single nodes have lost besides


@dataclass(frozen=True)
class TimedOut:
    """A job's collectives have given up waiting."""

    run: ListedRun


News = Observed | Booted | ListedNode | ListedRun | PaceChange | TimedOut
Listener = Callable[[News], None]
