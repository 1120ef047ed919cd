"""Skip the full rules for a healthy node's scrape that changes nothing, as nearly every scrape does.

After a healthy scrape, the node's later scrapes get a quick comparison with it: some fields must stay the
same, and the others within bounds. The rules in `gpu_metrics` run only if something may have changed.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime
from statistics import median_low

from heeler.agents.detect import dcgm_columns
from heeler.agents.detect.rules import gpu_metrics
from heeler.agents.detect.rules.heat import FASTEST
from heeler.agents.detect.subject_state import SubjectState
from heeler.events.facts import Fact, Scrape
from heeler.events.hardware import Gpu, Versions
from heeler.events.signals import Signal
from heeler.policies.policy import Policy

_Column = Sequence[float | None]


@dataclass(frozen=True, slots=True)
class UnchangedScrapeFilter:
    policy: Policy
    source: str
    since: datetime
    until: datetime | None  # when the owner must next be told that the node is well
    shape: tuple[str, tuple[Gpu, ...], tuple[str, ...]]
    versions: Versions | None
    steady: dict[str, _Column]
    fastest: float  # the clock that the rules last took note of
    untried: dict[str, set[int]]  # for a fault or a field, the rows that have never been judged on it

    def covers(self, signal: Signal, policy: Policy) -> bool:
        """True only if detect would make nothing of the signal."""
        if policy is not self.policy or signal.source != self.source:
            return False
        for entry in signal.entries:
            time = min(entry.time, signal.received)
            if time < self.since or (self.until and time >= self.until) or not self._is_routine(entry.fact):
                return False
        return True

    def _is_routine(self, fact: Fact) -> bool:
        if not isinstance(fact, Scrape):
            return fact == self.versions
        return (
            _shape(fact) == self.shape
            and self.steady.items() <= fact.fields.items()
            and self._is_within_limits(fact)
            and self._keeps_up(fact)
        )

    def _is_within_limits(self, scrape: Scrape) -> bool:
        catalogue = self.policy.catalogue
        for name, mask, fault in catalogue.bits:
            values = self._values(fault, scrape.fields.get(name, ()))
            if values is None or any(int(value) & mask for value in set(values)):
                return False
        for name, most, fault in catalogue.limits:
            values = self._values(fault, scrape.fields.get(name, ()))
            if values is None or max(values, default=most) > most:
                return False
        if catalogue.heat and not dcgm_columns.gives_reasons(scrape):
            for name, most in catalogue.hot_above.items():
                values = self._values(catalogue.heat, scrape.fields.get(name, ()))
                if values is None or max(values, default=most) > most:
                    return False
        return True

    def _keeps_up(self, scrape: Scrape) -> bool:
        """No busy GPU's link or clock is behind its peers'."""
        rows = _when_busy(scrape, dcgm_columns.CLOCK, dcgm_columns.LOADED)
        clocks = self._values(dcgm_columns.CLOCK, rows)
        generations = self._values(
            dcgm_columns.GENERATION, _when_busy(scrape, dcgm_columns.GENERATION, dcgm_columns.WORKING)
        )
        if generations is None or clocks is None or len(set(generations)) > 1:
            return False
        if max(clocks, default=0) > self.fastest:
            return False
        least = median_low(clocks or [0]) * (1 - self.policy.detection.clock_below)
        low = [scrape.gpus[row] for row, clock in enumerate(rows) if clock is not None and clock < least]
        return not low or gpu_metrics.excused(scrape).issuperset(low)

    def _values(self, test: str, column: _Column) -> list[float] | None:
        """None if one of them is a GPU's first, of which the rules must take note."""
        untried = self.untried.get(test)
        if untried and any(value is not None and row in untried for row, value in enumerate(column)):
            return None
        return [value for value in column if value is not None]


def calm(memory: SubjectState, signal: Signal, policy: Policy) -> UnchangedScrapeFilter | None:
    """Given a signal that left `memory` as it was. None if the passing of time alone might change it."""
    facts = [entry.fact for entry in signal.entries]
    scrapes = [fact for fact in facts if isinstance(fact, Scrape)]
    versions = [fact for fact in facts if isinstance(fact, Versions)]
    if not scrapes or len(scrapes) + len(versions) < len(facts) or signal.id in memory.signals:
        return None
    scrape, catalogue = scrapes[-1], policy.catalogue
    since = min(signal.received, *(entry.time for entry in signal.entries))
    if (
        len({gpu.id for gpu in scrape.gpus}) < len(scrape.gpus)
        or any(_shape(other) != _shape(scrape) for other in scrapes)
        or any(time > since for time in _times(memory))  # the rules pass over what is late
        or _is_troubled(memory, scrape, policy)
    ):
        return None
    status = memory.told.get(f"status/{signal.source}")
    renewed = status and gpu_metrics.vouched(scrape, catalogue)
    steady = {
        dcgm_columns.XID,
        dcgm_columns.WIDTH,
        dcgm_columns.NVLINKS,
        *(name for name, _, _ in catalogue.states),
        *catalogue.flags,
        *catalogue.counters,
        *catalogue.rising,
    }
    return UnchangedScrapeFilter(
        policy,
        signal.source,
        since,
        status.last + policy.correlation.fresh / 2 if status and renewed else None,
        _shape(scrape),
        versions[-1] if versions else None,
        {name: column for name, column in scrape.fields.items() if name in steady},
        memory.readings.get(FASTEST, (since, 0))[1],
        dict(_untried(memory, scrape, policy)),
    )


def _shape(scrape: Scrape) -> tuple[str, tuple[Gpu, ...], tuple[str, ...]]:
    return scrape.node, scrape.gpus, tuple(scrape.fields)


def _when_busy(scrape: Scrape, name: str, least: float) -> _Column:
    rows = zip(
        scrape.gpus, scrape.fields.get(name, ()), scrape.fields.get(dcgm_columns.BUSY, ()), strict=False
    )
    return [value if busy is not None and busy >= least else None for _, value, busy in rows]


def _times(memory: SubjectState) -> Iterator[datetime]:
    yield from (time for time, _ in memory.readings.values())
    yield from (bucket.time for bucket in memory.buckets.values())
    yield from (told.last for told in memory.told.values())


def _is_troubled(memory: SubjectState, scrape: Scrape, policy: Policy) -> bool:
    """Whether a fault that a scrape can show is standing or suspected."""
    catalogue = policy.catalogue
    faults = {catalogue.heat, *(row[2] for row in (*catalogue.bits, *catalogue.limits, *catalogue.states))}
    faults.update(catalogue.classify(kind, None, "") for kind in gpu_metrics.KINDS)
    return (
        any(value and key.partition("/")[0] in faults for key, (_, value) in memory.readings.items())
        or any(
            bucket.full and key.rpartition("/")[2] in scrape.fields for key, bucket in memory.buckets.items()
        )
        or any(any(scrape.fields.get(name, ())) for name in catalogue.flags)
    )


def _untried(memory: SubjectState, scrape: Scrape, policy: Policy) -> Iterator[tuple[str, set[int]]]:
    catalogue = policy.catalogue
    prefixes = {fault: f"{fault}/" for _, _, fault in (*catalogue.bits, *catalogue.limits)}
    if catalogue.heat:
        prefixes[catalogue.heat] = f"{catalogue.heat}/"
    prefixes[dcgm_columns.CLOCK] = f"{catalogue.classify('clock_low', None, '')}/"
    prefixes[dcgm_columns.GENERATION] = f"{catalogue.classify('pcie_link', None, '')}/Gen "
    for test, prefix in prefixes.items():
        if rows := {row for row, gpu in enumerate(scrape.gpus) if prefix + gpu.id not in memory.readings}:
            yield test, rows
