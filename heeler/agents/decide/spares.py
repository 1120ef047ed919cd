"""Spares that fit, given out in the order in which plans ask, and each to one plan."""

from collections import Counter, defaultdict
from collections.abc import Collection, Hashable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from datetime import datetime
from functools import cached_property
from typing import NamedTuple

from heeler.agents.correlate.diagnosis import Diagnosis
from heeler.agents.state.tick_context import TickContext
from heeler.policies.remedies import NEEDS_EMPTY_NODE
from heeler.topology import placement
from heeler.topology.blast import nodes_behind
from heeler.topology.fleet import Fleet
from heeler.topology.nodes import Machine

_Shelf = tuple[Hashable, ...]


class _Shape(NamedTuple):
    model: str | None
    gpus: int | None
    rails: tuple[str, ...]
    vendor: str | None
    demand: placement.Demand | None = None  # of the work that needs a place


class Placement(NamedTuple):
    spares: tuple[str, ...] = ()
    moved: frozenset[str] = frozenset()  # nodes whose work goes, all together, to another NVLink domain
    found: bool = False  # there is a place for all the work, if only by another plan's move


class SpareAllocator:
    def __init__(
        self, context: TickContext, diagnoses: Iterable[Diagnosis], promised: Mapping[str, str]
    ) -> None:
        """`promised` maps each spare that a published plan holds to one of that plan's incidents."""
        self._context, self.fleet, self.promised = context, context.fleet, promised
        self.taken = set(context.state.remediations)
        # A last resort: they are on probation or restricted, run a bad version, or their leaf lacks uplinks.
        self.shunned = {mark.node for mark in context.state.marks.values()}
        self._dead: set[str | None] = set()  # whose work has no place yet
        self._moved: set[str] = set()
        self._vendors: dict[str | None, str] = {}  # as nodes' faults show them
        self._fitting: dict[Hashable, set[str]] = {}  # the idle nodes, by what they could replace
        for diagnosis in (diagnosis for diagnosis in diagnoses if diagnosis.status == "open"):
            self._avoid(diagnosis)

    def choose(self, nodes: Collection[str], incidents: Collection[str], at: datetime) -> Placement:
        """Choose spares for all the work on these nodes, or none: a job that is short of one node cannot
        start.
        """
        for shunned in (self.shunned, set[str]())[not self.shunned :] if nodes else ():
            choice = _Choice(self, frozenset(incidents), at, shunned)
            if (placed := self._place(set(nodes) - self._moved, choice)).found:
                return placed
        return Placement()

    def take(self, nodes: Iterable[str], placed: Placement) -> None:
        self.taken.update(placed.spares)
        self._moved.update(placed.moved)
        self._dead.difference_update(nodes if placed.found else ())

    def free(self, like: str, at: datetime) -> set[str]:
        """The idle nodes of a node's model and partitions that no plan has taken."""
        machines, model = self.fleet.machines, self.fleet.machines[like].model
        demand = placement.demand_of(like, (), machines)
        vendor = self.vendor(like)
        if (model, vendor, demand, at) not in self._fitting:
            alike = (
                node
                for node in self.shelves.get((), ())
                if not model or machines[node].model in (None, model)
                if self.may_stand_for(self.vendor(node), vendor)
            )
            empty = (node for node in alike if not self.fleet.schedule.runs_on(node, at))
            self._fitting[model, vendor, demand, at] = {
                node for node in empty if placement.meets(node, demand, machines)
            }
        return self._fitting[model, vendor, demand, at] - self.taken

    def is_wanted(self, node: str, at: datetime) -> bool:
        """Whether pending work could use the node."""
        waiting = self.fleet.schedule.waiting(at - self._context.policy.correlation.fresh)
        account = placement.listed(self.fleet.machines, node)
        return account is not None and any(placement.allows(asked, account) for asked in waiting)

    def _avoid(self, diagnosis: Diagnosis) -> None:
        for finding in diagnosis.unresolved:
            if finding.node and (
                finding.shared_cause or finding.fault.remedy in ("watch", *NEEDS_EMPTY_NODE)
            ):
                self.taken.add(finding.node)
            if finding.fault.vendor:
                self._vendors[finding.node] = finding.fault.vendor
            if finding.fault.leaves_unfit:
                self._dead.add(finding.node)
        root = diagnosis.root
        self.shunned.update(root.cohort.exposed if root.cohort else ())
        for part, whole in {
            (c.part, c.kind != c.name) for c in diagnosis.unresolved if c.shared_cause and not c.cohort
        }:
            if part.type != "switch" or not self.fleet.fabric.cabling.below.get(part.id):  # not a spine
                (self.taken if whole else self.shunned).update(nodes_behind(self.fleet, part))

    def _place(self, nodes: set[str], choice: "_Choice") -> Placement:
        domains, moved = self.fleet.fabric.domains, set[str]()
        bound: dict[str | None, list[str]] = defaultdict(list)
        for node in sorted(nodes):
            bound[domains.get(node) if len(self._block([node], choice.at)) > 1 else None].append(node)
        loose = bound.pop(None, [])
        for domain, members in bound.items():
            block = self._block(members, choice.at)
            # The job stays in its domain only if that has a spare for each of its dead nodes, not just ours.
            needy = [node for node in block if node in members or node in self._dead]
            stays = replace(choice, incidents=None, chosen={}).place(needy, domain)
            if not stays and any(choice.place(block, other) for other in choice.domains() if other != domain):
                moved.update(block)
            elif not choice.place(members, domain):
                return Placement()
        return Placement(tuple(choice.chosen), frozenset(moved), True) if choice.place(loose) else Placement()

    def shape(self, node: str) -> _Shape:
        machine = self.fleet.machines[node]
        return _Shape(machine.model, machine.gpus, self.fleet.fabric.rails_of(node), self.vendor(node))

    def vendor(self, node: str) -> str | None:
        return self.fleet.vendor(node) or self._vendors.get(node)

    def may_stand_for(self, vendor: str | None, wanted: str | None) -> bool:
        """Where the fleet has GPUs of two vendors, a node whose vendor is not known matches neither."""
        return vendor == wanted or (
            None in (vendor, wanted) and len(self._known_vendors | {vendor, wanted}) <= 2
        )

    @cached_property
    def _known_vendors(self) -> set[str | None]:
        return {None, *(vendor for vendor, nodes in self.fleet.machines.of_vendor.items() if nodes)}

    def places(self, node: str) -> list[_Shelf]:
        """Where to look for a node's spare, best first. A spare that is not marked lies on fewer of them."""
        leaves, rack = self.fleet.fabric.above(("node", node), "switch"), self.fleet.machines[node].rack
        return [*([("leaves", *leaves)] if leaves else []), ("marked", rack), ("marked",), ("rack", rack), ()]

    @cached_property
    def shelves(self) -> dict[_Shelf, list[str]]:
        shelves: dict[_Shelf, list[str]] = defaultdict(list)
        fleet, machines = self.fleet, self.fleet.machines
        unstated = (node for node in machines.in_state[None] if _may_be_idle(machines[node], fleet))
        idle = (machines[node] for node in (*machines.in_state["idle"], *unstated))
        for machine in sorted(
            idle,
            key=lambda m: (
                not m.spare,
                _is_powered_down(m, fleet),
                m.name not in fleet.fabric.cabling.cables,
                m.name,
            ),
        ):
            if machine.gpus != 0 and not machine.tray and self._context.access.may_lend(machine.name):
                for shelf in (*self.places(machine.name), ("domain", fleet.fabric.domains.get(machine.name))):
                    if machine.spare or shelf[:1] != ("marked",):
                        shelves[shelf].append(machine.name)
        return dict(shelves)

    def _block(self, nodes: list[str], at: datetime) -> list[str]:
        """The nodes of one NVLink domain that must stay together, because they share jobs with these."""
        domain, schedule = self.fleet.fabric.domains.get(nodes[0]), self.fleet.schedule
        members = self.fleet.fabric.nodes_under(("nvlink_domain", domain)) if domain else []
        runs = {run for node in nodes for run in schedule.runs_on(node, at)}
        if not runs:  # work that no scheduler has named may span them all
            return [
                node
                for node in members
                if self.fleet.hides_work(node) and not self.fleet.machines[node].spare
            ]
        return [node for node in members if runs.intersection(schedule.runs_on(node, at))]


def _is_powered_down(machine: Machine, fleet: Fleet) -> bool:
    return any(account.powered_down for account in fleet.machines.accounts(machine.name))


def _may_be_idle(machine: Machine, fleet: Fleet) -> bool:
    """Whether a node may be idle. Kubernetes gives a node that is not cordoned no state: its pods tell."""
    untroubled = not any(account.conditions for account in fleet.machines.accounts(machine.name))
    return untroubled and (machine.spare or (machine.seen is not None and not fleet.hides_work(machine.name)))


@dataclass
class _Choice:
    """One plan's spares, so far."""

    spares: SpareAllocator
    incidents: frozenset[str] | None  # None to count what there is, whoever has been promised it
    at: datetime
    shunned: set[str]
    chosen: dict[str, None] = field(default_factory=dict)

    @cached_property
    def _own(self) -> list[str]:
        """The spares that the plan has been promised, while they still fit."""
        ours = {
            spare for spare, incident in self.spares.promised.items() if incident in (self.incidents or ())
        }
        return [spare for spare in self.spares.shelves.get((), ()) if spare in ours] if ours else []

    def domains(self) -> list[str]:
        """Those with anything free, the emptiest first."""
        domains, shelves = self.spares.fleet.fabric.domains, self.spares.shelves
        free = {
            str(shelf[1]): len(spares)
            for shelf, spares in shelves.items()
            if shelf[:1] == ("domain",) and shelf[1]
        }
        own = {domains.get(spare) for spare in self._own}
        return sorted(free, key=lambda domain: (domain not in own, -free[domain], domain))

    def place(self, nodes: list[str], domain: str | None = None) -> bool:
        """Choose a spare for each node, in a given domain or anywhere, or choose none."""
        spares, before = self.spares, len(self.chosen)
        if len(nodes) > len(spares.shelves.get(("domain", domain) if domain else (), ())):
            return False
        own = [spare for spare in self._own if not domain or spares.fleet.fabric.domains.get(spare) == domain]
        # Each shelf is gone through once for each shape, however many nodes ask.
        cursors: dict[tuple[_Shelf | None, _Shape], Iterator[str]] = {}
        for node in nodes:
            runs = spares.fleet.schedule.runs_on(node, self.at)
            demand = placement.demand_of(node, runs, spares.fleet.machines)
            shape, spare = spares.shape(node)._replace(demand=demand), None
            for shelf in (None, *([("domain", domain)] if domain else spares.places(node))):
                stock = own if shelf is None else spares.shelves.get(shelf, ())
                cursor = cursors.setdefault((shelf, shape), iter(stock))
                if spare := next((name for name in cursor if self._serves(name, shape)), None):
                    break
            if spare is None:
                self.chosen = dict.fromkeys(list(self.chosen)[:before])
                return False
            self.chosen[spare] = None
        return True

    def _serves(self, spare: str, wanted: _Shape) -> bool:
        spares = self.spares
        if spare in self.chosen or spare in spares.taken or spares.fleet.schedule.runs_on(spare, self.at):
            return False
        holder = spares.promised.get(spare)
        if spare in self.shunned or (holder and self.incidents is not None and holder not in self.incidents):
            return False
        if wanted.demand and not placement.meets(spare, wanted.demand, spares.fleet.machines):
            return False
        model, gpus, rails, vendor, _ = spares.shape(spare)
        same_model = not model or not wanted.model or model == wanted.model
        same_rails = not rails or Counter(rails) >= Counter(wanted.rails)
        same_vendor = spares.may_stand_for(vendor, wanted.vendor)
        return same_model and same_vendor and same_rails and (gpus is None or gpus >= (wanted.gpus or 0))
