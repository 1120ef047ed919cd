"""Blame the part that several sick ones share, unless its healthy dependants speak for it."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from functools import cached_property

from heeler.agents.correlate.enriched_finding import EnrichedFinding, SharedCause, grouped
from heeler.agents.correlate.rule_context import RuleContext
from heeler.events.component import Component
from heeler.events.record import amended
from heeler.policies.catalogue import SHARED, Fault, Shared
from heeler.policies.policy import Policy
from heeler.topology.fleet import Fleet

_Suspects = dict[tuple[str, str], list[EnrichedFinding]]  # by the part, and the fault that it would have
_ENOUGH = 3  # this many sick nodes need no word from the rest


def attribute_to_shared_parts(findings: list[EnrichedFinding], context: RuleContext) -> None:
    fleet, policy = context.fleet, context.policy
    timing = policy.correlation
    for scope in SHARED:
        suspects: _Suspects = defaultdict(list)
        for finding in findings:
            eligible = (
                finding.node
                and not finding.shared_cause
                and scope in finding.fault.wider
                and scope in finding.root.fault.wider
            )
            for part in filter(None, _shared(finding, scope, fleet) if eligible else ()):
                suspects[part, finding.fault.wider[scope]].append(finding)
        window = timing.follow if scope in ("switch", "rack", "cooling_loop") else timing.burst
        for (part, kind), alike in _likeliest_first(suspects, scope, fleet):
            for episode in episodes((one for one in alike if not one.shared_cause), window, policy):
                evidence = _Evidence(episode, kind, fleet, policy)
                found = (
                    evidence.on_pcie_switches(part) if scope == "pcie_switch" else evidence.on(scope, part)
                )
                for members, shared_cause in list(found):
                    attribute_to(members, shared_cause, policy)


def _likeliest_first(
    suspects: _Suspects, scope: Shared, fleet: Fleet
) -> Iterable[tuple[tuple[str, str], list[EnrichedFinding]]]:
    """A node has two feeds. That with more sick nodes comes first, and of two with as many, the smaller."""
    if scope != "power_feed":
        return suspects.items()
    sizes = {part: len(fleet.fabric.nodes_under((scope, part))) for part, _ in suspects}
    return sorted(suspects.items(), key=lambda row: (-len(row[1]), sizes[row[0][0]]))


def episodes(
    findings: Iterable[EnrichedFinding], window: timedelta, policy: Policy
) -> Iterator[list[EnrichedFinding]]:
    """Runs of findings that overlap in time. What a poll found may have begun a while before it."""
    episode: list[EnrichedFinding] = []
    until = None
    for start, _, finding in sorted(
        (
            finding.time - (timedelta() if finding.raw.dated else policy.correlation.follow),
            finding.order,
            finding,
        )
        for finding in findings
    ):
        if until and start > until:
            yield episode
            episode = []
        episode.append(finding)
        until = max(until or start, finding.raw.last + window)
    if episode:
        yield episode


def _shared(finding: EnrichedFinding, scope: Shared, fleet: Fleet) -> Sequence[str | None]:
    """The parts of that kind which a finding depends on. PCIe switches are looked for within its node."""
    node = finding.node or ""
    if scope == "switch":
        return [fleet.fabric.leaf_of(node, finding.component.id)]
    if scope == "nvlink_domain":
        return [fleet.fabric.domains.get(node)]
    if scope in ("cooling_loop", "power_feed"):
        return fleet.fabric.above(("node", node), scope)
    return [fleet.machines[node].rack if scope == "rack" else node]


def attribute_to(findings: list[EnrichedFinding], shared_cause: SharedCause, policy: Policy) -> None:
    """The wider fault says what is to be done. The work is slowed as much as it was."""
    faults: dict[str, Fault] = {}
    for finding in findings:
        if finding.name not in faults:
            kept = {
                key: getattr(finding.fault, key)
                for key in ("slowdown", "bottleneck", "eased_by", "capped_slowdown")
            }
            faults[finding.name] = amended(policy.catalogue[shared_cause.kind], **kept)
        finding.shared_cause, finding.fault = shared_cause, faults[finding.name]


def _is_alone(findings: list[EnrichedFinding], well: set[str]) -> bool:
    """One hot GPU among cool ones says nothing against the rack."""
    part, *others = {finding.component for finding in findings}
    return not others and part.type != "node" and bool(well - {findings[0].raw.component.id})


@dataclass
class _Evidence:
    """For and against one episode's having a wider cause."""

    findings: list[EnrichedFinding]
    kind: str
    fleet: Fleet
    policy: Policy

    def on(self, scope: Shared, name: str) -> Iterator[tuple[list[EnrichedFinding], SharedCause]]:
        shared_cause = self._verdict(scope, name)
        if shared_cause is None:
            return
        # A fault that is still seen well after most of the others have cleared is its own.
        ends = sorted(finding.cleared for finding in self.findings if finding.cleared)
        unresolved = [finding for finding in self.findings if not finding.cleared]
        if ends and unresolved and not replace(self, findings=unresolved)._verdict(scope, name):
            over = ends[len(ends) // 2] + self.policy.correlation.fold
            yield (
                [finding for finding in self.findings if finding.cleared or finding.raw.last < over],
                shared_cause,
            )
        else:
            yield self.findings, shared_cause

    def _verdict(self, scope: Shared, name: str) -> SharedCause | None:
        """The sick must outnumber the healthy. Two are too few where most of the part is not seen."""
        fabric, part = self.fleet.fabric, Component(type=scope, id=name)
        if scope == "switch" and name in fabric.cabling.down:
            return SharedCause(part, self.kind)
        found = {
            findings[0].node: findings for findings in grouped(self.findings, lambda finding: finding.node)
        }
        if len(found) < 2:
            return None
        members = [node for node in fabric.nodes_under((scope, name)) if not self.fleet.machines[node].tray]
        if (
            scope == "cooling_loop"
            and len({self.fleet.machines[node or ""].rack for node in found} - {None}) == 1
        ):
            return None  # one hot rack is the rack's fault
        sources = {finding.raw.source for finding in self.findings}
        ports = {finding.component.id for finding in self.findings}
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
        return SharedCause(part, self.kind, doubt if unseen else "")

    def on_pcie_switches(self, node: str) -> Iterator[tuple[list[EnrichedFinding], SharedCause]]:
        """Behind a switch, two devices and every GPU must be sick, and no NIC be well."""
        interior = self.fleet.layouts.of(node) if len(self.findings) > 1 else None
        if interior is None:
            return
        sick = {
            finding: device.id for finding in self.findings if (device := interior.find(finding.component.id))
        }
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
                yield (
                    [finding for finding, id in sick.items() if id in parts],
                    SharedCause(component, self.kind),
                )

    def _healthy(self, node: str, source: str) -> tuple[str, ...]:
        """The parts that a source covered, and found well, while the others were sick."""
        said, status = self.fleet.status(node, source) or (None, None)
        start, end = self._span
        if not said or not status or said < start - self.policy.correlation.fresh:
            return ()
        return status.healthy if end is None or status.since <= end else ()

    @cached_property
    def _span(self) -> tuple[datetime, datetime | None]:
        ends = [finding.cleared for finding in self.findings if finding.cleared]
        return min(finding.time for finding in self.findings), max(ends) if len(ends) == len(
            self.findings
        ) else None
