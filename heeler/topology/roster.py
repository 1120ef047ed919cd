"""The cluster's nodes: every source's account of each, merged, under one spelling of its name."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from datetime import datetime
from typing import NamedTuple

from heeler.events.facts import Node

_TRUST = ("scheduler", "kubernetes", "driver", "inventory", "cabling")  # live sources first


class Conflict(NamedTuple):
    """Two sources, or two lines of one, that cannot both be right."""

    about: str  # a node or a switch
    text: str


class Machine(NamedTuple):
    name: str
    state: str | None = None
    gpus: int | None = None
    spare: bool = False
    model: str | None = None
    rack: str | None = None
    tray: bool = False
    reported: datetime | None = None  # when the scheduler last spoke of it
    closed: str | None = None
    marks: frozenset[str] = frozenset()
    seen: datetime | None = None  # when Slurm or Kubernetes last did


class Roster:
    def __init__(self) -> None:
        self.revision = 0  # rises when a node comes, goes or moves
        # So that the few nodes of these kinds are found without going through the rest:
        self.marked: set[str] = set()
        self.workless: set[str] = set()  # switch trays, and nodes without GPUs
        self.in_state: dict[str | None, set[str]] = defaultdict(set)
        self._machines: dict[str, Machine] = {}
        self._accounts: dict[str, tuple[Node, ...]] = {}
        self._jobs: Counter[str] = Counter()  # how many runs name a node
        self._long: dict[str, set[str]] = defaultdict(set)  # a short name -> its other spellings

    def __iter__(self) -> Iterator[Machine]:
        return iter(self._machines.values())

    def __len__(self) -> int:
        return len(self._machines)

    def __contains__(self, node: str) -> bool:
        return node in self._machines

    def __getitem__(self, node: str) -> Machine:
        return self._machines.get(node) or Machine(node)

    def accounts(self, node: str) -> tuple[Node, ...]:
        """The most trusted first."""
        return self._accounts.get(node, ())

    def name(self, node: str) -> str:
        """The fleet's own spelling of a host name, which logs may give in capitals or with a domain."""
        if node in self._machines:
            return node
        known = [spelling for spelling in self._alike(node) if spelling in self._machines]
        return known[0] if len(known) == 1 else node

    def spellings(self, node: str) -> list[str]:
        """All those under which a source may have spoken of a node."""
        alike = self._alike(node)
        if alike == [node]:
            return alike
        return sorted({node, *(other for other in alike if self.name(other) == self.name(node))})

    def hear_of(self, node: str) -> None:
        if (short := short_name(node)) != node:
            self._long[short].add(node)

    def learn(self, node: Node, time: datetime) -> None:
        accounts = {account.source: account for account in self.accounts(node.name)}
        before, accounts[node.source] = accounts.get(node.source), node
        self.revision += before is None or _place(before) != _place(node)
        self.hear_of(node.name)
        self._accounts[node.name] = tuple([accounts[source] for source in _TRUST if source in accounts])
        state = gpus = model = rack = None
        spare = tray = False
        for account in self._accounts[node.name]:
            state, model, rack = state or account.state, model or account.model, rack or account.rack
            gpus = gpus if gpus or account.gpus is None else account.gpus
            spare, tray = spare or account.spare, tray or account.tray
        reported = time if node.source == "scheduler" else self[node.name].reported
        seen = self[node.name].seen
        seen = max(time, seen or time) if node.source in ("scheduler", "kubernetes") else seen
        closed = next((one.closed for one in self._accounts[node.name] if one.closed is not None), None)
        marks = frozenset(mark for one in accounts.values() for mark in one.marks)
        self._enter(Machine(node.name, state, gpus, spare, model, rack, tray, reported, closed, marks, seen))

    def employ(self, nodes: Iterable[str]) -> None:
        """A job names these nodes, which may be all that is known of them."""
        for node in nodes:
            self._jobs[node] += 1
            if node not in self._machines:
                self.hear_of(node)
                self._enter(Machine(node))
                self.revision += 1

    def release(self, nodes: Iterable[str]) -> None:
        """Drop the nodes that no fact speaks of any more, as a roster rebuilt from its facts would."""
        for node in nodes:
            self._jobs[node] -= 1
            if not self._jobs[node]:
                del self._jobs[node]
                if node not in self._accounts:
                    self._strike_off(node)
                    self.revision += 1

    def _enter(self, machine: Machine) -> None:
        self._unlist(machine.name)
        self._machines[machine.name] = machine
        self.in_state[machine.state].add(machine.name)
        if machine.marks:
            self.marked.add(machine.name)
        if machine.gpus == 0 or machine.tray:
            self.workless.add(machine.name)

    def _strike_off(self, node: str) -> None:
        self._unlist(node)
        del self._machines[node]

    def _unlist(self, node: str) -> None:
        for nodes in (self.marked, self.workless, self.in_state[self[node].state]):
            nodes.discard(node)

    def _alike(self, node: str) -> list[str]:
        short = short_name(node)
        return [short, *self._long.get(short, ())]


def _place(node: Node) -> tuple[object, ...]:
    return node.model, node.rack, node.domain, node.tray, node.switches, node.cables


def short_name(host: str) -> str:
    """What all the spellings of a host's name have in common."""
    return host if host.replace(".", "").isdigit() else host.partition(".")[0].lower()
