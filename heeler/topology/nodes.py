"""The cluster's nodes: every source's account of each, merged, under one spelling of its name."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator
from datetime import datetime
from typing import NamedTuple

from heeler.events.facts import Node
from heeler.events.vendors import named_in

_TRUST = ("scheduler", "kubernetes", "driver", "cloud", "lldp", "inventory", "cabling")  # live sources first
SCHEDULERS = _TRUST[:2]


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
    cordon_reason: str | None = None
    marks: frozenset[str] = frozenset()
    seen: datetime | None = None  # when Slurm or Kubernetes last did
    vendor: str | None = None  # of its GPUs
    instance: str | None = None  # a cloud's id for it, if it is rented


class _Account(NamedTuple):
    node: Node
    time: datetime


class MachineIndex:
    def __init__(self) -> None:
        self.revision = 0  # rises when a node comes, goes or moves
        # So that the few nodes of these kinds are found without going through the rest:
        self.marked: set[str] = set()
        self.workless: set[str] = set()  # switch trays, and nodes without GPUs
        self.in_state: dict[str | None, set[str]] = defaultdict(set)
        self.of_vendor: dict[str | None, set[str]] = defaultdict(set)
        self._by_name: dict[str, Machine] = {}
        self._accounts: dict[str, tuple[Node, ...]] = {}
        self._jobs: Counter[str] = Counter()  # how many runs name a node
        # These are by short name:
        self._given: dict[str, dict[tuple[str, str], _Account]] = defaultdict(dict)  # by source and spelling
        self._names: dict[str, set[str]] = defaultdict(set)  # those of its machines
        self._departed: dict[str, set[str]] = defaultdict(set)
        self._long: dict[str, set[str]] = defaultdict(set)  # a short name -> its other spellings

    def __iter__(self) -> Iterator[Machine]:
        return iter(self._by_name.values())

    def __len__(self) -> int:
        return len(self._by_name)

    def __contains__(self, node: str) -> bool:
        return node in self._by_name

    def __getitem__(self, node: str) -> Machine:
        return self._by_name.get(node) or Machine(node)

    def accounts(self, node: str) -> tuple[Node, ...]:
        """The most trusted first."""
        return self._accounts.get(node, ())

    def name(self, node: str) -> str:
        """The fleet's own spelling of a host name, which logs may give in capitals or with a domain."""
        if node in self._by_name:
            return node
        known = [spelling for spelling in self._alike(node) if spelling in self._by_name]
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
        short, key = short_name(node.name), (node.source, node.name)
        before = self._given[short].get(key)
        self.revision += before is None or _place(before.node) != _place(node)
        self._given[short][key] = _Account(node, time)
        self.hear_of(node.name)
        self._merge(short)

    def forget(self, node: Node) -> None:
        del self._given[short_name(node.name)][node.source, node.name]
        self.revision += 1
        self._merge(short_name(node.name))

    def set_departed(self, node: str, departed: bool) -> None:
        """Record that a node has left, or come back.

        A node that has left keeps its other accounts out of sight, so that its marks come back with it.
        """
        short = short_name(node)
        self._departed[short] = self._departed[short] | {node} if departed else self._departed[short] - {node}
        self.revision += 1
        self._merge(short)

    def has_left(self, node: str) -> bool:
        gone = self._departed.get(short_name(node), ()) if self._departed else ()
        return any(is_same_host(node, other) for other in gone)

    def employ(self, nodes: Iterable[str]) -> None:
        """Record that a job names these nodes, which may be all that is known of them."""
        for node in nodes:
            self._jobs[node] += 1
            if node not in self._by_name:
                self.hear_of(node)
                self._names[short_name(node)].add(node)
                self._merge(short_name(node))
                self.revision += 1

    def release(self, nodes: Iterable[str]) -> None:
        """Drop the nodes that no fact speaks of any more, as a roster rebuilt from its facts would."""
        for node in nodes:
            self._jobs[node] -= 1
            if not self._jobs[node]:
                del self._jobs[node]
                if self[node].seen is None:
                    self._merge(short_name(node))
                    self.revision += node not in self._by_name

    def _merge(self, short: str) -> None:
        """Make one machine of all the accounts of a node, under the name that its scheduler uses."""
        given = sorted(
            self._given[short].values(), key=lambda one: (_TRUST.index(one.node.source), one.node.name)
        )
        employed = [name for name in sorted(self._names[short]) if name in self._jobs]
        listed = [one.node.name for one in given if one.node.source in SCHEDULERS]
        groups: dict[str, list[_Account]] = {name: [] for name in (*listed, *employed)}
        for account in given:
            groups.setdefault(_machine_for(account.node, groups, given), []).append(account)
        for name in self._names[short]:
            if name not in groups or self.has_left(name):
                self._strike_off(name)
        self._names[short] = set(groups)
        for name, accounts in groups.items():
            if not self.has_left(name):
                # A mark holds under every spelling that could mean this node.
                marks = (
                    mark for one in given for mark in one.node.marks if is_same_host(name, one.node.name)
                )
                self._accounts[name] = tuple([one.node for one in accounts])
                self._enter(_machine(name, accounts, frozenset(marks)))

    def _enter(self, machine: Machine) -> None:
        self._unlist(machine.name)
        self._by_name[machine.name] = machine
        self.in_state[machine.state].add(machine.name)
        self.of_vendor[machine.vendor].add(machine.name)
        if machine.marks:
            self.marked.add(machine.name)
        if machine.gpus == 0 or machine.tray:
            self.workless.add(machine.name)

    def _strike_off(self, node: str) -> None:
        self._unlist(node)
        self._by_name.pop(node, None)
        self._accounts.pop(node, None)

    def _unlist(self, node: str) -> None:
        for nodes in (
            self.marked,
            self.workless,
            self.in_state[self[node].state],
            self.of_vendor[self[node].vendor],
        ):
            nodes.discard(node)

    def _alike(self, node: str) -> list[str]:
        short = short_name(node)
        return [short, *self._long.get(short, ())]


def _machine_for(node: Node, by_name: Collection[str], given: Iterable[_Account]) -> str:
    """The machine that an account is of. A name that could mean either of two nodes joins neither."""
    if node.name in by_name:
        return node.name
    alike = [name for name in by_name if is_same_host(name, node.name)]
    others = (one.node.name for one in given if one.node.source == node.source)
    rivals = [name for name in others if not is_same_host(name, node.name)]
    return (
        alike[0]
        if len(alike) == 1 and not any(is_same_host(alike[0], name) for name in rivals)
        else node.name
    )


def _machine(name: str, accounts: Iterable[_Account], marks: frozenset[str]) -> Machine:
    """The most trusted account comes first."""
    state = gpus = model = rack = cordon_reason = reported = seen = vendor = instance = None
    spare = tray = False
    for node, time in accounts:
        state, model, rack = state or node.state, model or node.model, rack or node.rack
        gpus = gpus if gpus or node.gpus is None else node.gpus
        features = node.labels if node.source == "scheduler" else ()
        vendor, instance = (
            vendor or node.vendor or named_in((node.model, *features)),
            instance or node.instance,
        )
        spare, tray = spare or node.spare, tray or node.tray
        cordon_reason = node.cordon_reason if cordon_reason is None else cordon_reason
        if node.source == "scheduler":
            reported = time
        if node.source in SCHEDULERS:
            seen = max(time, seen or time)
    return Machine(
        name, state, gpus, spare, model, rack, tray, reported, cordon_reason, marks, seen, vendor, instance
    )


def _place(node: Node) -> tuple[object, ...]:
    return (
        node.model,
        node.rack,
        node.domain,
        node.tray,
        node.switches,
        node.cables,
        node.cooling_loop,
        node.power_feeds,
    )


def short_name(host: str) -> str:
    """What all the spellings of a host's name have in common."""
    return host if host.replace(".", "").isdigit() else host.partition(".")[0].lower()


def is_same_host(one: str, other: str) -> bool:
    """Whether two names differ only in capitals, or in that one has more of the domain."""
    shorter, longer = sorted((one.lower().rstrip("."), other.lower().rstrip(".")), key=len)
    return shorter == longer or (
        longer.startswith(f"{shorter}.") and short_name(shorter) == short_name(longer)
    )
