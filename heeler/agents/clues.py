"""Findings set in their context: under their best name, with their jobs, and with when they cleared."""

from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime, timedelta

from heeler.events.component import Component
from heeler.events.inbox import Finding, Recovery
from heeler.policies.catalogue import HANDS_ON, Fault
from heeler.policies.policy import Policy
from heeler.topology.fleet import Fleet, Run


@dataclass(eq=False, slots=True)
class Clue:
    finding: Finding
    component: Component
    name: str  # the fault's, which the context may have changed from the finding's
    fault: Fault
    runs: tuple[Run, ...]
    cleared: datetime | None = None
    strikes: int = 0  # set on a lemon
    leader: "Clue | None" = None  # what it is a symptom of

    @property
    def time(self) -> datetime:
        return self.finding.time

    @property
    def node(self) -> str | None:
        return self.component.node

    @property
    def order(self) -> tuple[datetime, str, str, str, str]:
        """A total order that owes nothing to the order of arrival."""
        return self.finding.time, self.component.node or "", self.component.id, self.name, self.finding.id

    @property
    def root(self) -> "Clue":
        return self.leader.root if self.leader else self


class Recoveries:
    def __init__(self, recoveries: Iterable[Recovery], fleet: Fleet) -> None:
        self._times: dict[tuple[str | None, str, str, str], list[datetime]] = defaultdict(list)
        for one in sorted(recoveries, key=lambda recovery: recovery.time):
            self._times[fleet.name(one.node), one.fault, one.sensor, one.source].append(one.time)

    def boot_after(self, node: str | None, time: datetime, source: str = "kernel") -> datetime | None:
        lists = (self._times.get((node, "", "", only), []) for only in ("", source))
        return min((boot for boots in lists for boot in boots[bisect_right(boots, time) :][:1]), default=None)

    def booted_between(self, node: str | None, one: datetime, other: datetime) -> bool:
        boot = self.boot_after(node, min(one, other))
        return boot is not None and boot <= max(one, other)

    def cleared(self, clue: Clue) -> datetime | None:
        finding = clue.finding
        # A sensor's clock is coarse: it can raise a fault and take it back within one second.
        withdrawals = self._times.get((clue.node, finding.fault, finding.sensor, ""), [])
        times = withdrawals[bisect_left(withdrawals, finding.last) :][:1]
        if clue.fault.cleared_by_boot and (boot := self.boot_after(clue.node, finding.last, finding.source)):
            times.append(boot)
        return min(times, default=None)


def gather(findings: Iterable[Finding], recoveries: Recoveries, fleet: Fleet, policy: Policy) -> list[Clue]:
    clues = []
    for finding in findings:
        component = fleet.resolve(finding.component)
        fault = policy.catalogue[finding.fault]
        passive = fault.remedy not in HANDS_ON and fault.effect != "risk"
        runs = fleet.runs_hit(component, finding.time, from_a_process=passive and finding.source != "bmc")
        clues.append(Clue(finding, component, finding.fault, fault, runs))
    clues.sort(key=lambda clue: clue.order)
    _borrow_addresses(clues, recoveries, policy.correlation.quiet)
    _reclassify_widespread(clues, fleet, policy)
    for clue in clues:
        clue.cleared = recoveries.cleared(clue)
    return clues


def _borrow_addresses(clues: list[Clue], recoveries: Recoveries, within: timedelta) -> None:
    """A BMC names a slot and an old exporter an index. The same fault from another source names the part."""
    alike: dict[tuple[str, str, str], list[Clue]] = defaultdict(list)
    for clue in clues:
        if clue.node and clue.component.type != "node":
            alike[clue.node, clue.component.type, clue.name].append(clue)
    for group in alike.values():
        sources = {clue.finding.source for clue in group}
        if len(sources) == 1:
            continue
        addressed = [clue for clue in group if clue.component.has_address]
        best = addressed or [clue for clue in group if clue.finding.source == min(sources)]
        for clue in set(group).difference(best):
            twin = min(best, key=lambda other: abs(other.time - clue.time))
            close = abs(twin.time - clue.time) <= within
            if close and not recoveries.booted_between(clue.node, twin.time, clue.time):
                clue.component = twin.component


def _reclassify_widespread(clues: list[Clue], fleet: Fleet, policy: Policy) -> None:
    """Some messages mean something worse when most of a node's GPUs log them together."""
    groups: dict[tuple[str, str], list[Clue]] = defaultdict(list)
    for clue in clues:
        if clue.node and clue.fault.on_most_gpus:
            groups[clue.node, clue.fault.on_most_gpus].append(clue)
    for (node, worse), group in groups.items():
        most = fleet.gpus(node, policy.jobs.gpus_per_node) // 2 + 1
        for crowd in crowds(group, [clue.component for clue in group], most, policy.correlation.burst):
            for clue in crowd:
                clue.name, clue.fault = worse, policy.catalogue[worse]


def crowds(clues: list[Clue], places: list[object], least: int, within: timedelta) -> list[list[Clue]]:
    """The runs of `clues`, which are in time order, that show `least` different places within a window."""
    spans: list[list[int]] = []
    present: dict[object, int] = defaultdict(int)
    start = 0
    for end, clue in enumerate(clues):
        present[places[end]] += 1
        while clue.time - clues[start].time > within:
            present[places[start]] -= 1
            if not present[places[start]]:
                del present[places[start]]
            start += 1
        if len(present) < least:
            continue
        if spans and start <= spans[-1][1]:
            spans[-1][1] = end
        else:
            spans.append([start, end])
    return [clues[first : last + 1] for first, last in spans]
