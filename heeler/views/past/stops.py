"""Runs that were killed or moved, and what that cost them."""

from bisect import bisect_right
from collections.abc import Iterator
from datetime import datetime, timedelta
from typing import NamedTuple

from heeler.views.past.history import History
from heeler.views.past.job_impact import JobLoss, felt
from heeler.views.past.past_incident import PastIncident
from heeler.views.past.spans import EVER, Span
from heeler.views.past.usage import SECOND, PastRun

_TEARDOWN = timedelta(minutes=2)  # a fault can be logged this long after the scheduler has ended its job
_STILL_HUNG = timedelta(minutes=10)  # a hang that lasts is reported again within this time
_FATAL = ("crash", "unsafe", "dead")


class Stop(NamedTuple):
    time: datetime  # when the run last made progress
    past_incident: PastIncident | None


def stop_of(past_run: PastRun, past_incidents: list[PastIncident], history: History) -> Stop | None:
    """None for a run that is going on, or that ended by itself."""
    start, end = past_run.span
    past_incidents = [
        one for one in past_incidents if one.span.start <= end + _TEARDOWN and start <= one.span.end
    ]
    blows = (
        Stop(time, past_incident)
        for past_incident in past_incidents
        for time in _blows(past_run, past_incident, history)
    )
    if blow := min(blows, key=lambda stop: stop.time, default=None):
        return blow
    if mover := next(
        (past_incident for past_incident in past_incidents if _did(past_incident, "move_job", past_run)), None
    ):
        return Stop(end, mover)
    if past_run.after is None:
        return None
    # Someone else requeued it, or it died of something that left no trace.
    about = (
        one for one in past_incidents if one.span.holds(end) and not one.nodes.isdisjoint(past_run.nodes)
    )
    return Stop(end, next(about, None))


def undone(past_run: PastRun, stop: Stop, history: History) -> Iterator[JobLoss]:
    yield JobLoss("hung", past_run, stop.past_incident, Span(stop.time, past_run.span.end))
    hints, saved = past_run.job.hints, past_run.saved
    if hints.kind == "inference" or (
        not saved and stop.past_incident and _did(stop.past_incident, "checkpoint", past_run)
    ):
        return
    if saved:
        since = max([past_run.span.start, *saved[: bisect_right(saved, stop.time)][-1:]])
    else:
        since = stop.time - (hints.checkpoint_every or history.policy(stop.time).jobs.checkpoint_every) / 2
    span = Span(since, stop.time)
    yield JobLoss("rolled_back", past_run, stop.past_incident, span, assumed=not saved, struck=stop.time)


def wait(past_run: PastRun, stop: Stop) -> Iterator[JobLoss]:
    if past_run.after and past_run.span.end < past_run.after.span.start:
        yield JobLoss(
            "waiting", past_run, stop.past_incident, Span(past_run.span.end, past_run.after.span.start)
        )


def restart(past_run: PastRun, stop: Stop, history: History) -> Iterator[JobLoss]:
    if after := past_run.after:
        start, given = after.span.start, after.job.hints.restart
        takes = history.policy(start).jobs.restart if given is None else given
        yield JobLoss("restarting", after, stop.past_incident, Span(start, start + takes), assumed=True)


def _blows(past_run: PastRun, past_incident: PastIncident, history: History) -> Iterator[datetime]:
    """When faults struck that the run did not survive. One that has checkpointed since has survived."""
    start, end = past_run.span
    alive = max([start, *(time for time in past_run.saved if time <= end)])
    for finding, fault in felt(past_run, past_incident, history):
        waited = timedelta(seconds=finding.failure.waited if finding.failure else 0)
        if finding.kind == "no_progress" and alive <= finding.time <= end:
            if end - finding.last <= _STILL_HUNG and past_run.job.ending != "completed":
                yield finding.time
        elif fault.effect in _FATAL and alive <= finding.last and finding.time <= end + _TEARDOWN:
            died = end - finding.last <= history.policy(end).correlation.follow
            hangs = fault.effect == "dead" and past_incident.span.end >= end
            if died or hangs:
                yield min(max(finding.time - waited, alive) if alive <= finding.time else finding.last, end)


def _did(past_incident: PastIncident, kind: str, past_run: PastRun) -> bool:
    """Whether Heeler did this to the run."""
    own = [effect for effect in past_incident.effects_on.get(past_run.job.id, ()) if effect.kind == kind]
    ran = Span(
        past_run.span.start,
        min(past_run.span.end + _TEARDOWN, past_run.after.span.start + SECOND if past_run.after else EVER),
    )
    begun = {effect.id for effect in own if effect.state == "claimed" and ran.holds(effect.time)}
    return any(effect.state == "done" and effect.id in begun for effect in own)
