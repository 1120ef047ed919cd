"""What an incident did to one run of a job."""

from collections.abc import Iterator
from datetime import datetime
from typing import Literal, NamedTuple

from heeler.events.inbox import Finding
from heeler.policies.catalogue import Fault
from heeler.views.past.history import History
from heeler.views.past.past_incident import PastIncident
from heeler.views.past.spans import Span
from heeler.views.past.usage import PastRun

SLOW = ("slowed", "stayed_slow")


class JobLoss(NamedTuple):
    kind: Literal["rolled_back", "hung", "waiting", "restarting", "slowed", "stayed_slow"]
    past_run: PastRun
    past_incident: PastIncident | None
    span: Span
    share: float = 1  # of the work of the run's GPUs
    assumed: bool = False  # it rests on a job's hint or the policy, and on nothing that was seen
    struck: datetime | None = None  # when work that had been done was lost

    @property
    def gpu_hours(self) -> float:
        return self.past_run.gpus * self.share * self.span.hours


def felt(past_run: PastRun, past_incident: PastIncident, history: History) -> Iterator[tuple[Finding, Fault]]:
    """The incident's findings that are about the job, its nodes, or something that they share."""
    for finding in (
        one for node in (None, *past_run.nodes) for one in past_incident.findings_on.get(node, ())
    ):
        part = finding.component
        if (part.type != "job" or part.id == past_run.job.id) and (fault := history.fault(finding)):
            yield finding, fault
