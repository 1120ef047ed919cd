"""Skip the full rules for a healthy node's scrape that changes nothing, as nearly every scrape does.

After a healthy scrape, the node's later scrapes get a quick comparison with it. The fields that the rules
judge by their changes must stay the same, and no check may find a fault or a GPU that it has not seen.
The fields and the checks are the rules' own, so the fast path states no rule again.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime

from heeler.agents.detect.gpu_readings import FASTEST, MOST_WATTS, Column, GpuReadings
from heeler.agents.detect.rules import gpu_metrics
from heeler.agents.detect.rules.gpu_checks import GpuCheck, checks
from heeler.agents.detect.subject_state import SubjectState
from heeler.events.facts import Fact, Scrape
from heeler.events.hardware import Gpu, Versions
from heeler.events.signals import Signal
from heeler.policies.policy import Policy


@dataclass(frozen=True, slots=True)
class UnchangedScrapeFilter:
    policy: Policy
    source: str
    since: datetime
    until: datetime | None  # when the owner must next be told that the node is well
    shape: tuple[str, tuple[Gpu, ...], tuple[str, ...]]
    versions: Versions | None
    steady: dict[str, Column]
    fastest: float | None  # the clock that the rules last took note of
    most_watts: float | None  # the same for power
    checks: tuple[tuple[GpuCheck, tuple[int, ...]], ...]  # each with the rows that it has never judged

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
        if _shape(fact) != self.shape or not self.steady.items() <= fact.fields.items():
            return False
        gpus = GpuReadings(fact, self.policy.catalogue.hot_above, self.fastest, self.most_watts)
        for check, unjudged in self.checks:
            verdicts = check.verdicts(gpus)
            if True in verdicts or (unjudged and any(False in verdicts[row : row + 1] for row in unjudged)):
                return False
        return (gpus.fastest, gpus.most_watts) == (self.fastest, self.most_watts)


def filter_after(memory: SubjectState, signal: Signal, policy: Policy) -> UnchangedScrapeFilter | None:
    """The filter for the scrapes after one that left `memory` as it was. None if time might change it."""
    facts = [entry.fact for entry in signal.entries]
    scrapes = [fact for fact in facts if isinstance(fact, Scrape)]
    versions = [fact for fact in facts if isinstance(fact, Versions)]
    if not scrapes or len(scrapes) + len(versions) < len(facts) or signal.id in memory.signals:
        return None
    scrape, catalogue = scrapes[-1], policy.catalogue
    applied = checks(policy, scrape)
    since = min(signal.received, *(entry.time for entry in signal.entries))
    if (
        len({gpu.id for gpu in scrape.gpus}) < len(scrape.gpus)
        or any(_shape(other) != _shape(scrape) for other in scrapes)
        or any(time > since for time in _times(memory))  # the rules pass over what is late
        or _is_troubled(memory, scrape, applied, policy)
    ):
        return None
    status = memory.told.get(f"status/{signal.source}")
    renewed = status and gpu_metrics.vouched(scrape, catalogue)
    steady = gpu_metrics.judged_by_change(scrape, catalogue) | {
        check.field for check in applied if check.steady
    }
    return UnchangedScrapeFilter(
        policy,
        signal.source,
        since,
        status.last + policy.correlation.fresh / 2 if status and renewed else None,
        _shape(scrape),
        versions[-1] if versions else None,
        {name: column for name, column in scrape.fields.items() if name in steady},
        memory.readings.get(FASTEST, (since, None))[1],
        memory.readings.get(MOST_WATTS, (since, None))[1],
        tuple((check, _unjudged(check, memory, scrape)) for check in applied if not check.steady),
    )


def _shape(scrape: Scrape) -> tuple[str, tuple[Gpu, ...], tuple[str, ...]]:
    return scrape.node, scrape.gpus, tuple(scrape.fields)


def _times(memory: SubjectState) -> Iterator[datetime]:
    yield from (time for time, _ in memory.readings.values())
    yield from (bucket.time for bucket in memory.buckets.values())
    yield from (told.last for told in memory.told.values())


def _is_troubled(memory: SubjectState, scrape: Scrape, applied: list[GpuCheck], policy: Policy) -> bool:
    """Whether a fault that a scrape can show is pending or firing."""
    catalogue = policy.catalogue
    faults = {check.fault for check in applied}
    faults.update(catalogue.classify(kind, None, "") for kind in gpu_metrics.COUNT_KINDS)
    return (
        any(value and key.partition("/")[0] in faults for key, (_, value) in memory.readings.items())
        or any(
            bucket.full and key.rpartition("/")[2] in scrape.fields for key, bucket in memory.buckets.items()
        )
        or any(any(scrape.fields.get(name, ())) for name in catalogue.flags)
    )


def _unjudged(check: GpuCheck, memory: SubjectState, scrape: Scrape) -> tuple[int, ...]:
    if not check.notes_health:
        return ()
    keys = (f"{check.fault}/{check.sensor(gpu)}" for gpu in scrape.gpus)
    return tuple(row for row, key in enumerate(keys) if key not in memory.readings)
