"""Blame the part that several sick ones share, unless its healthy dependants speak for it."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from functools import cached_property

from heeler.agents.correlate.enriched_finding import Blame, Clue, grouped
from heeler.events.component import Component
from heeler.policies.catalogue import SHARED, Fault, Shared
from heeler.policies.policy import Policy
from heeler.topology.fleet import Fleet

_ENOUGH = 3  # this many sick nodes need no word from the rest


def blame_shared_parts(clues: list[Clue], fleet: Fleet, policy: Policy) -> None:
    timing = policy.correlation
    for scope in SHARED:
        suspects: dict[tuple[str, str], list[Clue]] = defaultdict(list)
        for clue in clues:
            eligible = (
                clue.node and not clue.blame and scope in clue.fault.wider and scope in clue.root.fault.wider
            )
            if eligible and (part := _shared(clue, scope, fleet)):
                suspects[part, clue.fault.wider[scope]].append(clue)
        window = timing.follow if scope in ("switch", "rack") else timing.burst
        for (part, kind), alike in suspects.items():
            for episode in episodes(alike, window, policy):
                evidence = _Evidence(episode, kind, fleet, policy)
                found = (
                    evidence.on_pcie_switches(part) if scope == "pcie_switch" else evidence.on(scope, part)
                )
                for members, blame in list(found):
                    charge(members, blame, policy)


def episodes(clues: Iterable[Clue], window: timedelta, policy: Policy) -> Iterator[list[Clue]]:
    """Runs of clues that overlap in time. What a poll found may have begun a while before it."""
    episode: list[Clue] = []
    until = None
    for start, _, clue in sorted(
        (clue.time - (timedelta() if clue.finding.dated else policy.correlation.follow), clue.order, clue)
        for clue in clues
    ):
        if until and start > until:
            yield episode
            episode = []
        episode.append(clue)
        until = max(until or start, clue.finding.last + window)
    if episode:
        yield episode


def _shared(clue: Clue, scope: Shared, fleet: Fleet) -> str | None:
    """The part of that kind which a clue depends on. PCIe switches are looked for within its node."""
    node = clue.node or ""
    if scope == "switch":
        return fleet.fabric.leaf_of(node, clue.component.id)
    if scope == "nvlink_domain":
        return fleet.fabric.domains.get(node)
    return fleet.roster[node].rack if scope == "rack" else node


def charge(clues: list[Clue], blame: Blame, policy: Policy) -> None:
    """The wider fault says what is to be done. The work is slowed as much as it was."""
    faults: dict[str, Fault] = {}
    for clue in clues:
        if clue.name not in faults:
            kept = {
                key: getattr(clue.fault, key)
                for key in ("slowdown", "bottleneck", "eased_by", "capped_slowdown")
            }
            faults[clue.name] = policy.catalogue.variant(policy.catalogue[blame.kind], **kept)
        clue.blame, clue.fault = blame, faults[clue.name]


def _is_alone(clues: list[Clue], well: set[str]) -> bool:
    """One hot GPU among cool ones says nothing against the rack."""
    part, *others = {clue.component for clue in clues}
    return not others and part.type != "node" and bool(well - {clues[0].finding.component.id})


@dataclass
class _Evidence:
    """For and against one episode's having a wider cause."""

    clues: list[Clue]
    kind: str
    fleet: Fleet
    policy: Policy

    def on(self, scope: Shared, name: str) -> Iterator[tuple[list[Clue], Blame]]:
        blame = self._verdict(scope, name)
        if blame is None:
            return
        # A fault that is still seen well after most of the others have cleared is its own.
        ends = sorted(clue.cleared for clue in self.clues if clue.cleared)
        standing = [clue for clue in self.clues if not clue.cleared]
        if ends and standing and not replace(self, clues=standing)._verdict(scope, name):
            over = ends[len(ends) // 2] + self.policy.correlation.fold
            yield [clue for clue in self.clues if clue.cleared or clue.finding.last < over], blame
        else:
            yield self.clues, blame

    def _verdict(self, scope: Shared, name: str) -> Blame | None:
        """The sick must outnumber the healthy. Two are too few where most of the part is not seen."""
        fabric, part = self.fleet.fabric, Component(type=scope, id=name)
        if scope == "switch" and name in fabric.cabling.down:
            return Blame(part, self.kind)
        found = {clues[0].node: clues for clues in grouped(self.clues, lambda clue: clue.node)}
        if len(found) < 2:
            return None
        members = [node for node in fabric.nodes_under((scope, name)) if not self.fleet.roster[node].tray]
        sources = {clue.finding.source for clue in self.clues}
        ports = {clue.component.id for clue in self.clues}
        sick = healthy = 0
        for node in members:
            well = set[str]().union(*(self._healthy(node, source) for source in sources))
            if scope == "switch":
                well &= set(fabric.nics_on(name, node)) or ports
            if node in found and not _is_alone(found[node], well):
                sick += 1
            elif well:
                healthy += 1
        unseen = len(members) - sick - healthy
        if sick < 2 or sick <= healthy or (sick < _ENOUGH and unseen * 2 > len(members)):
            return None
        doubt = f"Nothing is known of {unseen:,} of the {len(members):,} nodes that share it."
        return Blame(part, self.kind, doubt if unseen else "")

    def on_pcie_switches(self, node: str) -> Iterator[tuple[list[Clue], Blame]]:
        """Behind a switch, two devices and every GPU must be sick, and no NIC be well."""
        interior = self.fleet.interiors.of(node) if len(self.clues) > 1 else None
        if interior is None:
            return
        sick = {clue: device.id for clue in self.clues if (device := interior.find(clue.component.id))}
        well = {device.id for nic in self._healthy(node, "ibstat") if (device := interior.find(nic))}
        left, gpus = set(sick.values()), set(interior.gpus)
        most = len(left & gpus) * 2 > len(gpus)
        behind = {switch: interior.behind(switch) for switch in interior.of_kind("pcie_switch")}
        # The one that explains most, and of those that explain as much, the lowest.
        for switch in sorted(behind, key=lambda s: (-len(behind[s] & left), len(behind[s]))):
            parts = behind[switch]
            if len(parts & left) > 1 and set() < parts & gpus <= left and parts.isdisjoint(well - left):
                if most and not left & gpus <= parts:
                    return  # most of the node's GPUs, behind several switches: it is the node
                left -= parts
                component = Component(type="pcie_switch", node=node, id=switch)
                yield [clue for clue, id in sick.items() if id in parts], Blame(component, self.kind)

    def _healthy(self, node: str, source: str) -> tuple[str, ...]:
        """The parts that a source covered, and found well, while the others were sick."""
        said, status = self.fleet.status(node, source) or (None, None)
        start, end = self._span
        if not said or not status or said < start - self.policy.correlation.fresh:
            return ()
        return status.healthy if end is None or status.since <= end else ()

    @cached_property
    def _span(self) -> tuple[datetime, datetime | None]:
        ends = [clue.cleared for clue in self.clues if clue.cleared]
        return min(clue.time for clue in self.clues), max(ends) if len(ends) == len(self.clues) else None
