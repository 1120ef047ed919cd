"""A clue is a finding in its context. These are the ways to hold and group them."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass, field, fields
from datetime import datetime, timedelta
from operator import attrgetter

from heeler.agents.state.rows import Attempt
from heeler.events.component import Component
from heeler.events.inbox import Finding
from heeler.events.incidents import Cohort
from heeler.policies.catalogue import Fault
from heeler.topology.jobs import Run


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
    in_slot: bool = False  # those strikes were on different GPUs in its place
    leader: "Clue | None" = None  # what it is a symptom of
    blame: Blame | None = None
    identity: str | None = None  # a GPU's
    replaced: datetime | None = None  # when another GPU took its place
    well: bool = False  # its own source has taken it back, though a remedy under way keeps it standing
    planned: bool = False  # it began during maintenance, so it does not count against the part
    silenced: bool = False  # that maintenance still goes on, so no plan answers it
    cure: Attempt | None = None
    outlived: Attempt | None = None  # the strongest remedy that has failed on it
    time: datetime = field(init=False)
    node: str | None = field(init=False)

    def __post_init__(self) -> None:
        self.time, self.node = self.finding.time, self.component.node

    def move_to(self, component: Component) -> None:
        self.component, self.node = component, component.node

    @property
    def facts(self) -> object:
        """Equal for two clues, of different ticks, that nothing could tell apart."""
        return _FIELDS(self), self.leader and self.leader.finding.id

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
    def order(self) -> tuple[datetime, str, str, str, str]:
        """A total order that owes nothing to the order of arrival."""
        return self.time, self.node or "", self.component.id, self.name, self.finding.id

    @property
    def root(self) -> "Clue":
        return self.leader.root if self.leader else self


_FIELDS = attrgetter(*(one.name for one in fields(Clue) if one.name != "leader"))


def grouped(clues: Iterable[Clue], key: Callable[[Clue], Hashable]) -> Iterable[list[Clue]]:
    groups: dict[Hashable, list[Clue]] = defaultdict(list)
    for clue in clues:
        groups[key(clue)].append(clue)
    return groups.values()


def crowds(clues: list[Clue], places: list[object], least: int, within: timedelta) -> list[list[Clue]]:
    """The runs of `clues`, which are in time order, that show `least` different places within a window."""
    if len(clues) < least:
        return []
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
