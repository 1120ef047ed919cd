"""All that is known of a fleet. The same facts give the same fleet, in whatever order they are learned."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from datetime import datetime, timedelta
from math import ceil

from heeler.events.component import Component, is_address, node_component
from heeler.events.facts import Checkpoint, Exported, Job, Node, Paced, Queue, UnknownError
from heeler.events.hardware import (
    VERSIONS,
    Gpus,
    Group,
    Groups,
    Guest,
    Layout,
    Nics,
    Status,
    Supply,
    Template,
    Versions,
    Wiring,
)
from heeler.events.inbox import Dated
from heeler.events.listings import Departure, Listing
from heeler.events.record import plain
from heeler.events.vendors import profile
from heeler.topology.cabling import Cabling
from heeler.topology.domains import find_domains
from heeler.topology.fabric import Fabric
from heeler.topology.history import ValueHistory
from heeler.topology.identity import Identities
from heeler.topology.jobs import Run, Schedule
from heeler.topology.machine_types import MachineLayouts
from heeler.topology.nodes import Conflict, MachineIndex
from heeler.topology.versions import Running, VersionIndex


class Fleet:
    def __init__(self) -> None:
        self.machines = MachineIndex()
        self.schedule = Schedule(self.machines)
        self.layouts = MachineLayouts(self.machines)
        self.identities = Identities(self.machines)
        self.reported: ValueHistory[Versions] = ValueHistory(self.machines)
        self.formerly: ValueHistory[Versions] = ValueHistory(self.machines)
        self.guests: ValueHistory[Guest] = ValueHistory(self.machines)
        self.exported: dict[str, Exported] = {}
        self.nics: dict[str, Nics] = {}
        self.versions_differ = False  # or have done: until then, none can be to blame
        self._hosting: dict[str, set[str]] = defaultdict(set)
        self._statuses: dict[tuple[str, str], tuple[datetime, Status]] = {}
        self._switches: dict[int, tuple[datetime, Wiring]] = {}
        self._groups: dict[str, tuple[Group, ...]] = {}
        self._supplies: dict[tuple[str, str, str], Supply] = {}
        self._rewirings = 0
        self._first_versions: dict[str, str] = {}
        self._fabric: tuple[int, Fabric] | None = None  # at a revision of its own
        self._version_index: tuple[int, VersionIndex] | None = None  # at one of the roster
        self._upgrades: dict[tuple[str, str], dict[str, datetime]] = defaultdict(dict)
        self._unread: set[str] = set()  # the nodes whose upgrades are yet to be worked out

    def learn(self, dated: Dated) -> None:  # noqa: C901 (one case for each kind of fact)
        """Take in a fact, in place of any with the same key."""
        match fact := dated.fact:
            case Node():
                if not any(_make(account) == _make(fact) for account in self.machines.accounts(fact.name)):
                    self._version_index = None
                self.machines.learn(fact, dated.time)
                self._compare(fact.versions)
            case Job():
                self.schedule.learn(fact, dated.time)
            case Departure():
                self.machines.set_departed(fact.node, True)
            case Listing() | Paced() | UnknownError():
                pass  # these are not kept here
            case Exported():
                self.exported[fact.node] = fact
            case Queue():
                self.schedule.learn_queue(fact, dated.time)
            case Checkpoint():
                self.schedule.learn_checkpoint(fact, dated.time)
            case Gpus():
                self.identities.learn(fact, dated.time)
            case Versions():
                (self.formerly if fact.ended else self.reported).learn(fact, dated.time)
                self._compare(fact.versions.items())
                self._recount(fact.node)
                self._unread.add(fact.node)
            case Template() | Layout():
                self.layouts.learn(fact)
            case Guest():
                self.guests.learn(fact, dated.time)
                self.machines.hear_of(fact.node)
                self._hosting[fact.node].add(fact.name)
            case Status():
                self.machines.hear_of(fact.node)
                self._statuses[fact.node, fact.source] = dated.time, fact
            case _:
                self._learn_fabric(fact, dated.time)

    def forget(self, dated: Dated) -> None:
        match fact := dated.fact:
            case Node():
                self.machines.forget(fact)
            case Departure():
                self.machines.set_departed(fact.node, False)
            case Job():
                self.schedule.forget(fact)
            case Checkpoint():
                self.schedule.forget_checkpoint(fact, dated.time)
            case Gpus():
                self.identities.forget(fact, dated.time)
            case Versions():
                (self.formerly if fact.ended else self.reported).forget(fact, dated.time)
                self._version_index = None
                self._unread.add(fact.node)
            case Guest():
                self.guests.forget(fact, dated.time)
            case Template():
                self.layouts.forget(fact)
            case Exported():
                self.exported.pop(fact.node, None)

    @property
    def revision(self) -> int:
        """A number that rises with all that could change the fabric."""
        return self.machines.revision + self._rewirings

    @property
    def fabric(self) -> Fabric:
        """Built again when it is next wanted after a change, so that it cannot depend on their order."""
        if self._fabric is None or self._fabric[0] != self.revision:
            tree, blocks = self._groups.get("switch", ()), self._groups.get("nvlink_domain", ())
            cabling = Cabling(self._switches.values(), self.nics.values(), tree, self.machines)
            domains, conflicts = find_domains(blocks, self.machines)
            self._fabric = (
                self.revision,
                Fabric(cabling, domains, conflicts, self._supplies.values(), self.machines),
            )
        return self._fabric[1]

    @property
    def version_index(self) -> VersionIndex:
        """What each node with GPUs runs now. Like the fabric, it is made again after a change."""
        if self._version_index is None or self._version_index[0] != self.machines.revision:
            listed = {machine.name for machine in self.machines if machine.gpus != 0 and not machine.tray}
            nodes = listed.union(node for node in self.reported.nodes() if not self.machines.has_left(node))
            self._version_index = (
                self.machines.revision,
                VersionIndex({node: self.counted_versions(node) for node in nodes}),
            )
        return self._version_index[1]

    def _recount(self, node: str) -> None:
        """Each boot tells its versions, which must not cost a new census."""
        if self._version_index and node in self._version_index[1].nodes and node in self.machines:
            self._version_index[1].recount(node, self.counted_versions(node))
        else:
            self._version_index = None

    def _compare(self, versions: Iterable[tuple[str, str]]) -> None:
        for name, value in versions:
            self.versions_differ |= self._first_versions.setdefault(name, value) != value

    def counted_versions(self, node: str, at: datetime | None = None) -> Running:
        return tuple(map(self.versions(node, at).get, VERSIONS))

    def resolve(self, component: Component, at: datetime | None = None) -> Component:
        """The same component under the best name that the fleet had for it at a given time."""
        if component.node is None:
            return component
        node, id = self.machines.name(component.node), component.id
        guest = self.guest(node, at)
        if component.type in ("gpu", "pcie_link") and not component.has_address:
            id = self._gpu_id(node, id, at)
        if guest:
            node, id = (
                self.machines.name(guest.node),
                guest.addresses.get(id, plain(f"{guest.name}/{id}", 253)),
            )
        if component.type == "nic" and is_address(id) and (interior := self.layouts.of(node)):
            id = next(iter(device.names), id) if (device := interior.find(id)) else id
        if component.type == "node":
            return component if node == component.node else node_component(node)
        if (node, id) == (component.node, component.id):
            return component
        return Component(type=component.type, node=node, id=id)

    def guest(self, name: str, at: datetime | None = None) -> Guest | None:
        """The virtual machine of that name, or None.

        A virtual machine that the scheduler treats as a node is one, for that is what can be drained.
        """
        if not self._hosting or self.machines[name].reported:
            return None
        return next(iter(self.guests.nearest(name, at)), None)

    def hosts_guests(self, node: str) -> bool:
        names = self.machines.spellings(node) if self._hosting else []
        ever = (guest for name in names for guest in self._hosting.get(name, ()))
        return any(latest.node in names for guest in ever for _, latest in self.guests.of(guest)[-1:])

    def vendor(self, node: str) -> str | None:
        """Whose GPUs a node has, by its accounts or else by its exporter."""
        exported = self.exported.get(node)
        return self.machines[node].vendor or (profile(exported.vendor).name if exported else None)

    def hides_work(self, node: str) -> bool:
        """Whether a node with no known job may be running one."""
        return not self.machines[node].tray and (self.schedule.hides_work(node) or self.hosts_guests(node))

    def gpus(self, node: str, assumed: int) -> int:
        """How many GPUs a node has. A scrape may be partial, so it can only raise the assumption."""
        machine = self.machines[node]
        if machine.gpus or machine.tray:
            return machine.gpus or 0
        interior = self.layouts.of(node)
        return len(interior.gpus if interior else ()) or max(assumed, len(self.identities.gpus(node)))

    def run_gpus(self, run: Run, assumed: int) -> int:
        """How many GPUs a run holds. A run that holds only slices of a GPU counts as holding that GPU."""
        held = self.schedule.gpus_held(
            run, max(run.job.started, run.seen), lambda node: self.gpus(node, assumed)
        )
        return ceil(held - 1e-6)

    def versions(self, node: str, at: datetime | None = None) -> dict[str, str]:
        """What a node ran at a given time, by its own word where it gave one."""
        listed = {
            str(account.source): dict(account.versions) for account in reversed(self.machines.accounts(node))
        }
        for until, former in reversed(self.formerly.of(node) if at else ()):
            if at and at < until and former.source in listed:
                listed[former.source] = former.versions
        versions = {name: value for said in listed.values() for name, value in said.items()}
        for fact in reversed(self.reported.nearest(node, at)):
            versions |= fact.versions
        return versions

    @property
    def upgrades(self) -> dict[tuple[str, str], dict[str, datetime]]:
        """By version, when each node was seen to change to it from another."""
        while self._unread:
            node = self.machines.name(self._unread.pop())
            for taken in self._upgrades.values():
                taken.pop(node, None)
            for time in sorted(time for time, _ in (*self.reported.of(node), *self.formerly.of(node))):
                before = self.versions(node, time - timedelta.resolution)
                for name, value in self.versions(node, time).items():
                    if before.get(name, value) != value:
                        self._upgrades[name, value][node] = time
        return {version: taken for version, taken in self._upgrades.items() if taken}

    def listed_versions(self, node: str) -> dict[str, str]:
        return next(
            (dict(one.versions) for one in self.machines.accounts(node) if one.source == "inventory"), {}
        )

    def live_versions(self, node: str) -> Iterator[tuple[str, str]]:
        """Each version that the node itself, or its scheduler, has said that it runs."""
        for account in self.machines.accounts(node):
            if account.source != "inventory":
                yield from account.versions
        for _, reported in self.reported.of(node):
            yield from reported.versions.items()

    def status(self, node: str, source: str) -> tuple[datetime, Status] | None:
        """What a source last said was well on a node, and when."""
        known = (self._statuses.get((name, source)) for name in self.machines.spellings(node))
        return max(filter(None, known), key=lambda entry: entry[0], default=None)

    def statuses(self, source: str) -> Iterator[Status]:
        return (status for _, status in self._statuses.values() if status.source == source)

    def heard(self, only: str | None = None) -> dict[tuple[str, str], datetime]:
        """When each source last spoke of each node, or of one, by node and source."""
        spellings = set(self.machines.spellings(only)) if only else None
        machines = [self.machines[only]] if only else self.machines
        heard = {(machine.name, "scheduler"): machine.seen for machine in machines if machine.seen}
        for (node, source), (time, _) in self._statuses.items():
            if spellings is None or node in spellings:
                key = self.machines.name(node), source
                heard[key] = max(time, heard.get(key, time))
        return heard

    def conflicts(self, node: str) -> Iterator[Conflict]:
        yield from self.fabric.conflicts.get(node, ())
        yield from self.identities.conflicts(node)
        interior = self.layouts.of(node) if self.layouts.is_own(node) else None
        counts = {f"the {account.source}": account.gpus for account in self.machines.accounts(node)}
        if interior:
            yield from (Conflict(node, f"On {node}, {text}.") for text in interior.conflicts)
            counts[interior.sources[0]] = len(interior.gpus)
        if len(set(filter(None, counts.values()))) > 1:
            said = ", ".join(f"{count} by {source}" for source, count in counts.items() if count)
            yield Conflict(node, f"The GPUs of {node} number {said}.")
        running = self.versions(node)
        for name, listed in self.listed_versions(node).items():
            if running[name] != listed:
                yield Conflict(
                    node, f"{node} reports {name} {running[name]}, and the inventory lists {listed}."
                )

    def _gpu_id(self, node: str, name: str, at: datetime | None) -> str:
        if gpu := self.identities.find(node, name, at):
            name = gpu.id
        interior = None if self.guest(node) else self.layouts.complete(node)
        device = interior.find(name) if interior else None
        return device.id if device else name

    def _learn_fabric(self, fact: Wiring | Groups | Nics | Supply, time: datetime) -> None:
        if isinstance(fact, Wiring):
            self._switches[fact.guid] = time, fact
        elif isinstance(fact, Nics):
            self.nics[fact.node] = fact
        elif isinstance(fact, Supply):
            if self._supplies.get(key := (fact.kind, fact.name, fact.part)) == fact:
                return
            self._supplies[key] = fact
        elif self._groups.get(fact.kind) == fact.groups:
            return
        else:
            self._groups[fact.kind] = fact.groups
        self._rewirings += 1


def _make(account: Node) -> tuple[object, ...]:
    return account.source, account.gpus, account.versions
