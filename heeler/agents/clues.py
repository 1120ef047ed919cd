"""A clue is a finding in its context. These are the ways to hold and group them."""

from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass
from datetime import datetime, timedelta

from heeler.agents.dealings import Attempt
from heeler.events.component import Component
from heeler.events.inbox import Finding, Recovery
from heeler.events.incidents import Cohort
from heeler.policies.catalogue import HANDS_ON, REMEDIES, Fault
from heeler.topology.fleet import Fleet
from heeler.topology.schedule import Run


@dataclass(frozen=True)
class Blame:
    """A cause that lies above the parts which show the fault."""

    component: Component
    kind: str
    doubt: str = ""
    cohort: Cohort | None = None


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
    blame: Blame | None = None
    identity: str | None = None  # a GPU's
    replaced: datetime | None = None  # when another GPU took its place
    well: bool = False  # its own source has taken it back, though a remedy under way keeps it standing
    cure: Attempt | None = None
    outlived: Attempt | None = None  # the strongest remedy that has failed on it

    @property
    def part(self) -> Component:
        """What is at fault."""
        return self.blame.component if self.blame else self.component

    @property
    def kind(self) -> str:
        return self.blame.kind if self.blame else self.name

    @property
    def cohort(self) -> Cohort | None:
        return self.blame.cohort if self.blame else None

    @property
    def is_measured(self) -> bool:
        """Whether it gives the slowdown that a job has really seen."""
        return self.fault.bottleneck == "measured"

    @property
    def is_rechecked(self) -> bool:
        """Whether its source will say when it has gone. A gauge of the last Xid stays as it is."""
        return self.finding.polled and self.finding.kind != "xid" and self.finding.source != "tenant"

    @property
    def signature(self) -> tuple[str, int | None]:
        """Two codes that the catalogue does not know need not be one fault."""
        return self.kind, self.finding.code if self.fault.unlisted else None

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
    def __init__(self, recoveries: Iterable[Recovery], attempts: Iterable[Attempt], fleet: Fleet) -> None:
        self._name = fleet.roster.name
        self._attempts: dict[str | None, list[Attempt]] = defaultdict(list)
        for attempt in sorted(attempts, key=lambda one: (one.ended, one.remedied, one.action)):
            self._attempts[attempt.node].append(attempt)
        self._times: dict[tuple[str | None, str, str, str], list[datetime]] = defaultdict(list)
        for one in sorted(recoveries, key=lambda recovery: recovery.time):
            self._times[self._name(one.node), one.fault, one.sensor, one.source].append(one.time)

    def attempts_on(self, node: str | None) -> list[Attempt]:
        return self._attempts.get(node, [])

    def boot_after(self, node: str | None, time: datetime, source: str = "kernel") -> datetime | None:
        lists = (self._times.get((node, "", "", only), []) for only in ("", source))
        return min((boot for boots in lists for boot in boots[bisect_right(boots, time) :][:1]), default=None)

    def booted_between(self, node: str | None, one: datetime, other: datetime) -> bool:
        boot = self.boot_after(node, min(one, other))
        return boot is not None and boot <= max(one, other)

    def clear(self, clue: Clue) -> None:
        """Say when it ended, if it has. Once Heeler treats a node, only a remedy that works ends a fault."""
        finding, attempts = clue.finding, self.attempts_on(clue.node)
        ended = self._ended(clue, finding.last)
        clue.well = bool(ended or clue.replaced)
        clue.cure = next((one for one in attempts if _cures(one, clue)), None)
        if tried := [one for one in attempts if finding.id in one.findings and one.result != "cured"]:
            under_way = tried[-1].result == "under_way"
            ended = None if under_way else self._ended(clue, max(finding.last, tried[-1].ended))
        ends = (ended, clue.replaced, clue.cure.remedied if clue.cure else None)
        clue.cleared = min(filter(None, ends), default=None)

    def _ended(self, clue: Clue, since: datetime) -> datetime | None:
        finding = clue.finding
        # A sensor's clock is coarse: it can raise a fault and take it back within one second.
        sender = self._name(finding.component.node or finding.component.id)
        withdrawals = self._times.get((sender, finding.fault, finding.sensor, ""), [])
        times = withdrawals[bisect_left(withdrawals, since) :][:1]
        if clue.fault.cleared_by_boot and (boot := self.boot_after(clue.node, since, finding.source)):
            times.append(boot)
        return min(times, default=None)


def _cures(attempt: Attempt, clue: Clue) -> bool:
    if attempt.result != "cured" or clue.finding.last > attempt.remedied:
        return False
    needs = clue.fault.remedy
    answered = needs in ("watch", *HANDS_ON) and REMEDIES.index(needs) <= REMEDIES.index(attempt.remedy)
    return clue.finding.id in attempt.findings or (answered and not clue.is_rechecked)


def grouped(clues: Iterable[Clue], key: Callable[[Clue], Hashable]) -> Iterable[list[Clue]]:
    groups: dict[Hashable, list[Clue]] = defaultdict(list)
    for clue in clues:
        groups[key(clue)].append(clue)
    return groups.values()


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
