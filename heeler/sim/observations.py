"""All that a policy is told, which is only what a real fleet could tell it."""

from collections.abc import Callable
from dataclasses import dataclass

UNDER_LOAD = frozenset(("throttled", "low_clock", "pausing", "paused"))
STATES = UNDER_LOAD | {"narrow_link", "port_down"}  # the signs that a poll sees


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
    restart_if_hung: bool


@dataclass(frozen=True)
class ListedRun:
    """One run of a job, as the scheduler lists it."""

    job: str
    nodes: tuple[str, ...]
    started: float
    deadline: float
    requeued: bool
    habits: Habits | None
    account: str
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
    behind: str | None  # the node of a rank that had not entered the collective, if its output shows one


@dataclass(frozen=True)
class Stalled:
    """A job that reports its steps has stopped making them."""

    run: ListedRun
    stepped_for: float  # since it last began to
    announced: bool = False  # its log said that it would pause


@dataclass(frozen=True)
class Resumed:
    """A job that had stalled makes steps again, in that run or a later one."""

    run: ListedRun


@dataclass(frozen=True)
class Raised:
    """A rank has printed a traceback."""

    run: ListedRun
    node: str
    error: str


@dataclass(frozen=True)
class Waiting:
    """A job lacks nodes, and there are spares in the reservation."""

    job: str
    lacks: int


@dataclass(frozen=True)
class Announced:
    """A cloud will stop a node at `due` or, with None, has done so and is finished."""

    node: str
    due: float | None


@dataclass(frozen=True)
class DriverLoaded:
    node: str
    version: str


JobNews = PaceChange | TimedOut | Stalled | Resumed | Raised
News = Observed | Booted | ListedNode | ListedRun | Waiting | Announced | DriverLoaded | JobNews
Listener = Callable[[News], None]
