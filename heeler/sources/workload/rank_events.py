"""Fold the like lines of a job's many ranks into one fact each, and date those that have no stamp."""

from collections import Counter
from dataclasses import dataclass, field
from datetime import datetime

from heeler.events import rank_ranges
from heeler.events.job_failures import MOST_HOSTS, EventKind, EvidenceLine, RankEvent
from heeler.policies.rules.templates import template_of
from heeler.sources.reading import Reading

_MOST_UNDATED = 200  # different events of one kind between two stamps; more are counted as the first


@dataclass
class Folded:
    kind: EventKind
    part: str
    fatal: bool
    evidence: EvidenceLine
    waited: float = 0
    time: datetime | None = None
    ranks: set[int] = field(default_factory=set)
    tasks: set[int] = field(default_factory=set)
    hosts: set[str] = field(default_factory=set)

    def absorb(self, other: "Folded") -> None:
        self.ranks |= other.ranks
        self.tasks |= other.tasks
        self.hosts |= other.hosts


class RankEvents:
    """A traceback has no stamp. It takes the next one, since its launcher reports the failure at once."""

    def __init__(self, reading: Reading, job: str) -> None:
        self._reading, self._job = reading, job
        self._undated: dict[tuple[object, ...], Folded] = {}
        self._kinds: Counter[str] = Counter()
        self._dated: dict[tuple[object, ...], Folded] = {}

    def add(self, event: Folded) -> Folded:
        """Returns the event into which it was folded."""
        is_distinct = event.kind == "error" and self._kinds[event.kind] < _MOST_UNDATED
        key = event.kind, event.part, event.fatal, is_distinct and template_of(event.evidence.text)
        first = self._undated.setdefault(key, event)
        self._kinds[event.kind] += first is event
        first.absorb(event)
        return first

    def date(self, time: datetime | None) -> bool:
        """Give a time to those that have none yet, and say whether any is fatal. Each minute's are folded."""
        minute, is_fatal = time and time.timestamp() // 60, any(one.fatal for one in self._undated.values())
        for key, event in self._undated.items():
            event.time = time
            self._dated.setdefault((*key, minute), event).absorb(event)
        self._reading.make_room(len(self._dated))
        self._undated.clear()
        self._kinds.clear()
        return is_fatal

    def finish(self) -> bool:
        """Pass them on. False if there are none."""
        for event in self._dated.values():
            fact = RankEvent(
                job=self._job,
                kind=event.kind,
                ranks=rank_ranges.pack(event.ranks),
                tasks=rank_ranges.pack(event.tasks),
                hosts=tuple(sorted(event.hosts)[:MOST_HOSTS]),
                part=event.part,
                waited=event.waited,
                fatal=event.fatal,
                evidence=event.evidence,
            )
            self._reading.observe(fact, event.time).source = "tenant"
        return bool(self._dated)
