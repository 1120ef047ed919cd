"""A finding with what correlation has learned of it, and ways to group such findings."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass, field
from datetime import datetime, timedelta

from heeler.agents.state.rows import Attempt
from heeler.events.commands import Silence
from heeler.events.component import Component
from heeler.events.hardware import BUILD
from heeler.events.inbox import Finding
from heeler.events.incidents import Cohort
from heeler.events.job_failures import Failure
from heeler.policies.catalogue import Fault
from heeler.topology.jobs import Run


@dataclass(frozen=True)
class SharedCause:
    """A cause that lies above the parts which show the fault."""

    component: Component
    kind: str
    doubt: str = ""
    cohort: Cohort | None = None


@dataclass(eq=False, slots=True)
class EnrichedFinding:
    raw: Finding  # as detect reported it
    component: Component
    name: str  # the fault's, which the context may have changed from the finding's
    fault: Fault
    runs: tuple[Run, ...]
    cleared: datetime | None = None
    repeats: int = 0  # how often a lemon has failed this way
    in_slot: bool = False  # those failures were on different GPUs in its place
    caused_by: "EnrichedFinding | None" = None  # what it is a symptom of
    shared_cause: SharedCause | None = None
    identity: str | None = None  # a GPU's
    replaced: datetime | None = None  # when another GPU took its place
    well: bool = False  # its own source has taken it back, though a remedy under way keeps it unresolved
    planned: bool = False  # it began during maintenance, so it does not count against the part
    silenced: bool = False  # that maintenance still goes on, so no plan answers it
    silences: tuple[Silence, ...] = ()  # those that people have made, and that fit it now
    cure: Attempt | None = None
    outlived: Attempt | None = None  # the strongest remedy that has failed on it
    failure: Failure | None = (
        None  # a failed job's account, with its ranks and nodes as far as they are known
    )
    attributed_by: tuple[str, ...] = ()  # the rules that have changed it, in order
    time: datetime = field(init=False)
    node: str | None = field(init=False)

    def __post_init__(self) -> None:
        self.time, self.node = self.raw.time, self.component.node

    def move_to(self, component: Component) -> None:
        self.component, self.node = component, component.node

    @property
    def part(self) -> Component:
        """What is at fault."""
        return self.shared_cause.component if self.shared_cause else self.component

    @property
    def kind(self) -> str:
        return self.shared_cause.kind if self.shared_cause else self.name

    @property
    def cohort(self) -> Cohort | None:
        return self.shared_cause.cohort if self.shared_cause else None

    @property
    def version_to_blame(self) -> bool:
        """Whether its cohort shares something that a rollout changes, and no repair would mend."""
        return self.cohort is not None and not set(BUILD).issuperset(self.cohort.versions)

    @property
    def due(self) -> datetime | None:
        """When its node will stop, whatever Heeler does."""
        return self.time + self.fault.stops_within if self.fault.stops_within else self.raw.due

    @property
    def held_by(self) -> Silence | None:
        """A silence that stops every action on it."""
        return next((one for one in self.silences if one.stops != "notices"), None)

    @property
    def is_measured(self) -> bool:
        """Whether it gives the slowdown that a job has really seen."""
        return self.fault.bottleneck == "measured"

    @property
    def is_rechecked(self) -> bool:
        """Whether its source will say when it has gone. A gauge of the last Xid stays as it is."""
        return self.raw.polled and self.raw.kind != "xid" and self.raw.source != "tenant"

    @property
    def signature(self) -> tuple[str, int | None]:
        """What makes two findings the same fault.

        Two codes that the catalogue does not know need not be one fault.
        """
        return self.kind, self.raw.code if self.fault.unlisted else None

    @property
    def order(self) -> tuple[datetime, str, str, str, str]:
        """A total order that owes nothing to the order of arrival."""
        return self.time, self.node or "", self.component.id, self.name, self.raw.id

    @property
    def root(self) -> "EnrichedFinding":
        return self.caused_by.root if self.caused_by else self


def grouped(
    findings: Iterable[EnrichedFinding], key: Callable[[EnrichedFinding], Hashable]
) -> Iterable[list[EnrichedFinding]]:
    groups: dict[Hashable, list[EnrichedFinding]] = defaultdict(list)
    for finding in findings:
        groups[key(finding)].append(finding)
    return groups.values()


def crowds(
    findings: list[EnrichedFinding], places: list[object], least: int, within: timedelta
) -> list[list[EnrichedFinding]]:
    """The runs of `findings`, which are in time order, that show `least` different places within a window."""
    if len(findings) < least:
        return []
    spans: list[list[int]] = []
    present: dict[object, int] = defaultdict(int)
    start = 0
    for end, finding in enumerate(findings):
        present[places[end]] += 1
        while finding.time - findings[start].time > within:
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
    return [findings[first : last + 1] for first, last in spans]
