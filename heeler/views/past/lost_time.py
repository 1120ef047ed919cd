"""What each run of a job lost, and to which incident. No moment of a run is counted twice."""

from collections import defaultdict
from collections.abc import Iterator
from itertools import pairwise

from heeler.views.past import slowdowns, stops
from heeler.views.past.history import History
from heeler.views.past.incident_record import IncidentRecord
from heeler.views.past.job_impact import Setback
from heeler.views.past.spans import Span


def setbacks(history: History) -> Iterator[Setback]:
    reached: dict[str, list[IncidentRecord]] = defaultdict(list)
    for story in history.stories.values():
        for job in story.jobs if not story.latest.merged_into else ():
            reached[job].append(story)
    caps = slowdowns.caps(history)
    for job, stints in history.usage.stints.items():
        restart: list[Setback] = []
        for stint in stints:
            claims, restart = restart, []
            if stop := stops.stop_of(stint, reached[job], history):
                claims += stops.undone(stint, stop, history)
                restart = list(stops.restart(stint, stop, history))
                yield from stops.wait(stint, stop)
            claims += slowdowns.slowed(stint, reached[job], caps, history)
            yield from _apart(claims, Span(stint.span.start, min(stint.span.end, history.span.end)))


def _apart(claims: list[Setback], run: Span) -> Iterator[Setback]:
    """Each moment goes to the claim that takes the most of it, and of equal ones to the first."""
    claims = [claim._replace(span=span) for claim in claims if (span := claim.span.within(run)).hours]
    for start, end in pairwise(sorted({time for claim in claims for time in claim.span})):
        if over := [claim for claim in claims if claim.span.start <= start and end <= claim.span.end]:
            yield max(over, key=lambda claim: claim.share)._replace(span=Span(start, end))
