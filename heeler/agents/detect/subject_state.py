"""What detect remembers about one subject. Every table is bounded."""

from datetime import datetime
from typing import Literal, NamedTuple, TypeVar

from pydantic import Field

from heeler.agents.detect.leaky_bucket import Bucket
from heeler.agents.detect.rules.failure_record import FailureRecord
from heeler.agents.detect.rules.progress import JobProgress
from heeler.agents.detect.rules.step_baseline import StepBaseline
from heeler.events.hardware import Cable, Gpu, Neighbour
from heeler.events.inbox import Finding
from heeler.events.job_failures import RankHosts
from heeler.events.record import Model

T = TypeVar("T")


class LastSent(NamedTuple):
    content: str  # a digest
    since: datetime
    last: datetime


class Sighting(NamedTuple):
    cable: Cable
    seen: datetime
    missed: datetime | None = None  # the first survey since then that lacked it


class TemplateCount(NamedTuple):
    first: datetime
    total: int
    told: int  # the total that the owner last heard
    told_at: datetime


class StateHeader(Model):
    """What is read of a stored memory before it is needed."""

    version: Literal[1] = 1
    changes: int = 0  # of two memories of one subject, the one with more is the later
    kept_until: datetime | None = None  # unless more is heard of its subject by then
    stored_at: datetime | None = None  # by the service's clock


class SubjectState(StateHeader):
    signals: tuple[str, ...] = ()  # the ids of those that mattered
    seen: dict[str, bool] = Field(default_factory=dict)  # entry id -> whether it came live
    spans: dict[str, tuple[datetime, datetime]] = Field(default_factory=dict)  # of each signature's lines
    findings: dict[str, Finding] = Field(default_factory=dict)  # the latest of each signature
    readings: dict[str, tuple[datetime, float]] = Field(default_factory=dict)  # each value, and since when
    # By signature, how many more events a BMC has pushed than its log has shown, and the time of the last.
    unmatched: dict[str, tuple[datetime, int]] = Field(default_factory=dict)
    gpus: dict[int, Gpu] = Field(default_factory=dict)
    # What the owner has heard, and need not hear again.
    told: dict[str, LastSent] = Field(default_factory=dict)
    buckets: dict[str, Bucket] = Field(default_factory=dict)
    paces: dict[str, StepBaseline] = Field(default_factory=dict)  # a job's, under its id
    progress: dict[str, JobProgress] = Field(default_factory=dict)  # the same
    failures: dict[str, FailureRecord] = Field(default_factory=dict)  # the same
    rank_hosts: dict[str, RankHosts] = Field(default_factory=dict)  # the same
    cables: dict[int, Sighting] = Field(default_factory=dict)  # a switch's, by port
    neighbours: dict[str, tuple[datetime, Neighbour]] = Field(default_factory=dict)  # by interface
    devices: dict[str, str] = Field(default_factory=dict)  # each interface's RDMA device
    folded: dict[str, int] = Field(default_factory=dict)  # how many lines each entry that is a run has had
    templates: dict[str, TemplateCount] = Field(default_factory=dict)  # of the errors that no rule takes

    def set_back(self, now: datetime) -> "SubjectState":
        """For a clock that has been set back: a reading dated after `now` would hide each new one."""

        def capped(record: Finding) -> Finding:
            times = ("time", "last", "received")
            return record.model_copy(update={name: min(getattr(record, name), now) for name in times})

        return self.model_copy(
            update={
                "kept_until": None,
                "findings": {key: capped(one) for key, one in self.findings.items()},
                "readings": {key: (min(time, now), value) for key, (time, value) in self.readings.items()},
                "spans": {key: span for key, span in self.spans.items() if span[1] <= now},
                "told": {key: told for key, told in self.told.items() if told.last <= now},
                "buckets": {key: one for key, one in self.buckets.items() if one.time <= now},
                "cables": {
                    port: Sighting(one.cable, min(one.seen, now)) for port, one in self.cables.items()
                },
                "neighbours": {key: (min(seen, now), one) for key, (seen, one) in self.neighbours.items()},
                "paces": {},
                "progress": {},
                "failures": {},
                "templates": {key: one for key, one in self.templates.items() if one.told_at <= now},
            }
        )

    def copy_to_change(self) -> "SubjectState":
        tables = {name: dict(table) for name, table in vars(self).items() if isinstance(table, dict)}
        return self.model_copy(update=tables)


def remember(recent: dict[str, T], key: str, value: T, most: int) -> None:
    """Set a key in a table that keeps only the `most` that were set last."""
    recent.pop(key, None)
    recent[key] = value
    if len(recent) > most:
        del recent[next(iter(recent))]
