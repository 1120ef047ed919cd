"""What really happened, and what it cost. No policy's own estimate enters here."""

from collections import defaultdict
from dataclasses import dataclass, field
from typing import Literal

from heeler.sim.worlds import GPUS, HOUR, World

Use = Literal[
    "work",  # progress that lasted
    "launch",
    "checkpoints",  # those that a job would have written anyway, and its own pauses
    "idle",  # spares among them
    "rollback",
    "hang",
    "restart",  # with any checkpoint that was asked for
    "waiting",  # a job holds these, and lacks others
    "slowdown",
    "out",
]
LEDGERS = ("scheduler", "cfo", "operator")
NO_FAULT = "no_fault"
_WASTE = ("rollback", "hang", "restart", "waiting", "slowdown")


@dataclass
class Outage:
    """From a node's cordon to its uncordon."""

    node: str
    start: float
    by: str
    end: float | None = None
    cause: str = NO_FAULT
    needed: bool = False  # at some time in it the node had a fault that would not have passed


@dataclass
class Accounts:
    world: World
    gpu_hours: dict[Use, float] = field(default_factory=lambda: defaultdict(float))  # they sum to capacity
    usd: dict[tuple[str, str], float] = field(default_factory=lambda: defaultdict(float))  # by ledger, cause
    outages: list[Outage] = field(default_factory=list)
    interruptions: int = 0  # runs that a fault killed
    moves: int = 0  # healthy runs that were stopped on purpose
    repairs: int = 0

    def use(self, use: Use, node_seconds: float, cause: str = NO_FAULT) -> None:
        hours = node_seconds * GPUS / HOUR
        self.gpu_hours[use] += hours
        if use in _WASTE and hours:
            self.usd["scheduler", cause] += hours * self.world.gpu_hour
        elif use == "out":
            self.owe(node_seconds, cause)

    def owe(self, node_seconds: float, cause: str) -> None:
        """Charge for time out of service. With nothing queued the node would have stood idle anyway."""
        self.usd["cfo", cause] += node_seconds * GPUS / HOUR * self.world.gpu_hour * self.world.backlog

    def labour(self, seconds: float, cause: str) -> None:
        self.usd["operator", cause] += seconds / HOUR * self.world.labour_hour

    def parts(self, cause: str) -> None:
        self.usd["cfo", cause] += self.world.parts_usd

    @property
    def loss(self) -> float:
        return sum(self.usd.values())

    @property
    def by_ledger(self) -> dict[str, float]:
        return {one: sum(usd for (ledger, _), usd in self.usd.items() if ledger == one) for one in LEDGERS}

    @property
    def by_cause(self) -> dict[str, float]:
        causes = sorted({cause for _, cause in self.usd})
        return {one: sum(usd for (_, cause), usd in self.usd.items() if cause == one) for one in causes}

    @property
    def goodput(self) -> float:
        """The share of the fleet's GPU-hours that made lasting progress."""
        return self.gpu_hours["work"] / sum(self.gpu_hours.values())

    @property
    def needless_drains(self) -> int:
        return sum(not outage.needed for outage in self.outages)
