"""The nodes as the scheduler sees them: which are free, which are spares, and which are cordoned."""

from dataclasses import dataclass, field

from simpy import Environment

from heeler.sim.accounts import NO_FAULT, Accounts, Outage
from heeler.sim.jobs import SimulatedJob
from heeler.sim.observations import ListedNode, Listener
from heeler.sim.randomness import JobOrder

_TOLERANT = 0.01  # a job that spends no more of its time than this on PCIe may have a restricted node


@dataclass(eq=False)
class SimulatedNode:
    name: str
    job: SimulatedJob | None = None
    cordon_reason: str | None = None
    outage: Outage | None = None
    marks: set[str] = field(default_factory=set)
    since: float = 0

    def suits(self, order: JobOrder) -> bool:
        return self.cordon_reason is None and (
            "restricted" not in self.marks or order.pcie_share <= _TOLERANT
        )


class SimulatedNodes:
    def __init__(self, env: Environment, accounts: Accounts, tell: Listener) -> None:
        world = accounts.world
        self._env, self._accounts, self._tell = env, accounts, tell
        names = [f"gpu{number:0{max(len(str(world.nodes)), 3)}}" for number in range(1, world.nodes + 1)]
        self.nodes = {name: SimulatedNode(name) for name in names}
        self._reserve = round(world.spares * world.nodes)
        self.free = {name: self.nodes[name] for name in names[: world.nodes - self._reserve]}
        self.spares = {name: self.nodes[name] for name in names[world.nodes - self._reserve :]}
        self.freed: list[str] = []  # the spares that have been taken out of the reservation

    @property
    def reserved(self) -> list[str]:
        """The spares that no job gets until someone frees them."""
        has_reservation = self._accounts.world.reservation
        return [name for name in self.spares if name not in self.freed] if has_reservation else []

    def find(self, order: JobOrder, most: int, spares: bool) -> list[SimulatedNode]:
        """Free nodes for a job.

        A job of several nodes gets one that is on probation only if there is no other.
        """
        reserved = self.reserved if spares else self.spares
        offered = (*self.free.values(), *self.spares.values())
        fit = [node for node in offered if node.suits(order) and node.name not in reserved]
        if order.nodes > 1:
            fit.sort(key=lambda node: "probation" in node.marks)
        return fit[:most]

    def assign(self, node: SimulatedNode, job: SimulatedJob | None) -> None:
        self.book(node)
        node.job = job
        self.shelve(node)

    def cordon(self, node: SimulatedNode, reason: str, by: str) -> None:
        self.book(node)
        node.cordon_reason, node.outage = reason, Outage(node.name, self._env.now, by)
        self._accounts.outages.append(node.outage)
        self.shelve(node)

    def uncordon(self, node: SimulatedNode) -> None:
        self.book(node)
        if node.outage:
            node.outage.end = self._env.now
        node.cordon_reason = node.outage = None
        self.shelve(node)

    def restock(self) -> None:
        """Free nodes make up the reserve before any new job has them."""
        if short := self._reserve - len(self.spares):
            for node in [node for node in self.free.values() if not node.marks][:short]:
                self.spares[node.name] = self.free.pop(node.name)
                self.announce(node)

    def shelve(self, node: SimulatedNode) -> None:
        self.free.pop(node.name, None)
        self.spares.pop(node.name, None)
        if node.job is None and node.cordon_reason is None:
            self.free[node.name] = node
        self.announce(node)

    def announce(self, node: SimulatedNode) -> None:
        self._tell(ListedNode(node.name, node.job is not None, node.cordon_reason, node.name in self.spares))

    def book(self, node: SimulatedNode) -> None:
        """A job accounts for its own nodes."""
        elapsed, node.since = self._env.now - node.since, self._env.now
        if node.job is None and elapsed:
            self._accounts.use(
                "out" if node.cordon_reason else "idle",
                elapsed,
                node.outage.cause if node.outage else NO_FAULT,
            )
