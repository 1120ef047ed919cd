"""What each run of a job lost, and to which incident. No moment of a run is counted twice."""

from collections import defaultdict
from collections.abc import Iterator
from itertools import pairwise

from heeler.views.past import slowdowns, stops
from heeler.views.past.history import History
from heeler.views.past.job_impact import JobLoss
from heeler.views.past.past_incident import PastIncident
from heeler.views.past.spans import Span


def job_losses(history: History) -> Iterator[JobLoss]:
    reached: dict[str, list[PastIncident]] = defaultdict(list)
    for past_incident in history.past_incidents.values():
        for job in past_incident.jobs if not past_incident.latest.merged_into else ():
            reached[job].append(past_incident)
    caps = slowdowns.caps(history)
    for job, past_runs in history.usage.past_runs.items():
        restart: list[JobLoss] = []
        for past_run in past_runs:
            claims, restart = restart, []
            if stop := stops.stop_of(past_run, reached[job], history):
                claims += stops.undone(past_run, stop, history)
                restart = list(stops.restart(past_run, stop, history))
                yield from stops.wait(past_run, stop)
            claims += slowdowns.slowed(past_run, reached[job], caps, history)
            yield from _apart(claims, Span(past_run.span.start, min(past_run.span.end, history.span.end)))


def _apart(claims: list[JobLoss], run: Span) -> Iterator[JobLoss]:
    """Each moment goes to the claim that takes the most of it, and of equal ones to the first."""
    claims = [claim._replace(span=span) for claim in claims if (span := claim.span.within(run)).hours]
    for start, end in pairwise(sorted({time for claim in claims for time in claim.span})):
        if over := [claim for claim in claims if claim.span.start <= start and end <= claim.span.end]:
            yield max(over, key=lambda claim: claim.share)._replace(span=Span(start, end))
