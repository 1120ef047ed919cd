"""Runs that were killed or moved, and what that cost them."""

from bisect import bisect_right
from collections.abc import Iterator
from datetime import datetime, timedelta
from typing import NamedTuple

from heeler.views.past.history import History
from heeler.views.past.incident_record import IncidentRecord
from heeler.views.past.job_impact import Setback, felt
from heeler.views.past.spans import EVER, Span
from heeler.views.past.usage import SECOND, Stint

_TEARDOWN = timedelta(minutes=2)  # a fault can be logged this long after the scheduler has ended its job
_FATAL = ("crash", "unsafe", "dead")


class Stop(NamedTuple):
    time: datetime  # when the run last made progress
    story: IncidentRecord | None


def stop_of(stint: Stint, stories: list[IncidentRecord], history: History) -> Stop | None:
    """None for a run that is going on, or that ended by itself."""
    start, end = stint.span
    stories = [one for one in stories if one.span.start <= end + _TEARDOWN and start <= one.span.end]
    blows = (Stop(time, story) for story in stories for time in _blows(stint, story, history))
    if blow := min(blows, key=lambda stop: stop.time, default=None):
        return blow
    if mover := next((story for story in stories if _did(story, "move_job", stint)), None):
        return Stop(end, mover)
    if stint.after is None:
        return None
    # Someone else requeued it, or it died of something that left no trace.
    about = (one for one in stories if one.span.holds(end) and not one.nodes.isdisjoint(stint.nodes))
    return Stop(end, next(about, None))


def undone(stint: Stint, stop: Stop, history: History) -> Iterator[Setback]:
    yield Setback("hung", stint, stop.story, Span(stop.time, stint.span.end))
    hints, saved = stint.job.hints, stint.saved
    if hints.kind == "inference" or (not saved and stop.story and _did(stop.story, "checkpoint", stint)):
        return
    if saved:
        since = max([stint.span.start, *saved[: bisect_right(saved, stop.time)][-1:]])
    else:
        since = stop.time - (hints.checkpoint_every or history.policy(stop.time).jobs.checkpoint_every) / 2
    span = Span(since, stop.time)
    yield Setback("rolled_back", stint, stop.story, span, assumed=not saved, struck=stop.time)


def wait(stint: Stint, stop: Stop) -> Iterator[Setback]:
    if stint.after and stint.span.end < stint.after.span.start:
        yield Setback("waiting", stint, stop.story, Span(stint.span.end, stint.after.span.start))


def restart(stint: Stint, stop: Stop, history: History) -> Iterator[Setback]:
    if after := stint.after:
        start, given = after.span.start, after.job.hints.restart
        takes = history.policy(start).jobs.restart if given is None else given
        yield Setback("restarting", after, stop.story, Span(start, start + takes), assumed=True)


def _blows(stint: Stint, story: IncidentRecord, history: History) -> Iterator[datetime]:
    """When faults struck that the run did not survive. One that has checkpointed since has survived."""
    start, end = stint.span
    alive = max([start, *(time for time in stint.saved if time <= end)])
    for finding, fault in felt(stint, story, history):
        if fault.effect in _FATAL and alive <= finding.last and finding.time <= end + _TEARDOWN:
            died = end - finding.last <= history.policy(end).correlation.follow
            hangs = fault.effect == "dead" and story.span.end >= end
            if died or hangs:
                yield min(finding.time if alive <= finding.time else finding.last, end)


def _did(story: IncidentRecord, kind: str, stint: Stint) -> bool:
    """Whether Heeler did this to the run."""
    own = [effect for effect in story.effects_on.get(stint.job.id, ()) if effect.kind == kind]
    ran = Span(
        stint.span.start,
        min(stint.span.end + _TEARDOWN, stint.after.span.start + SECOND if stint.after else EVER),
    )
    begun = {effect.id for effect in own if effect.state == "claimed" and ran.holds(effect.time)}
    return any(effect.state == "done" and effect.id in begun for effect in own)
