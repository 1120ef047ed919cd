"""What each run of a job lost, and to which incident. No moment of a run is counted twice."""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterator
from datetime import datetime, timedelta
from itertools import pairwise
from typing import Literal, NamedTuple

from heeler.events.inbox import Finding
from heeler.policies.catalogue import Fault
from heeler.policies.losses import starved
from heeler.views.past.history import History
from heeler.views.past.spans import EVER, Span
from heeler.views.past.story import Story
from heeler.views.past.usage import Stint

Kind = Literal["rolled_back", "hung", "waiting", "restarting", "slowed"]

_TEARDOWN = timedelta(minutes=2)  # a fault can be logged this long after the scheduler has ended its job


class Setback(NamedTuple):
    kind: Kind
    stint: Stint
    story: Story | None
    span: Span
    share: float = 1  # of the run's GPUs' work
    assumed: bool = False  # it rests on a job's hint or the policy, and on nothing that was seen
    struck: datetime | None = None  # when work that had been done was lost

    @property
    def gpu_hours(self) -> float:
        return self.stint.gpus * self.share * self.span.hours


class _Stop(NamedTuple):
    time: datetime
    story: Story | None


def setbacks(history: History) -> Iterator[Setback]:
    reached: dict[str, list[Story]] = defaultdict(list)
    for story in history.stories.values():
        for job in story.jobs if not story.latest.merged_into else ():
            reached[job].append(story)
    for job, stints in history.usage.stints.items():
        restart: list[Setback] = []
        for stint in stints:
            stories = [one for one in reached[job] if _meets(one, stint)]
            claims = [one for one in restart if one.stint is stint]
            restart = []
            if stop := _stop(stint, stories, history):
                claims += _stopped(stint, stop, history)
                restart = list(_resumed(stint, stop, history))
            claims += (claim for story in stories for claim in _slowed(stint, story, history))
            yield from _apart(claims, stint.span.within(Span(stint.span.start, history.span.end)))
            yield from (one for one in restart if one.kind == "waiting" and one.span.hours)


def _meets(story: Story, stint: Stint) -> bool:
    return story.span.start <= stint.span.end + _TEARDOWN and stint.span.start <= story.span.end


def _stop(stint: Stint, stories: list[Story], history: History) -> _Stop | None:
    """When a run that did not end by itself last made progress."""
    fatal = (_Stop(time, story) for story in stories for time in _blows(stint, story, history))
    if blow := min(fatal, key=lambda stop: stop.time, default=None):
        return blow
    for story in stories:
        moves = (
            one
            for one in story.effects
            if (one.kind, one.state, one.job) == ("move_job", "done", stint.job.id)
        )
        if any(move.time >= stint.span.end for move in moves):
            return _Stop(stint.span.end, story)
    if stint.after is None:
        return None
    # Someone else requeued it, or it died of something that left no trace.
    about = (story for story in stories if story.span.holds(stint.span.end) and story.nodes & {*stint.nodes})
    return _Stop(stint.span.end, next(about, None))


def _blows(stint: Stint, story: Story, history: History) -> Iterator[datetime]:
    """The faults that a run did not survive."""
    start, end = stint.span
    saved = max((time for time in stint.saved if time <= end), default=start)
    for finding, fault in _felt(stint, story, history):
        if (
            fault.effect not in ("dead", "crash", "unsafe")
            or not start <= finding.last
            or finding.time > end + _TEARDOWN
        ):
            continue
        follow = history.policy(end).correlation.follow
        died = end - finding.last <= follow
        if (died and saved <= finding.last) or (
            fault.effect == "dead" and saved <= finding.time and story.span.end >= end
        ):
            yield min(max(finding.time if saved <= finding.time else finding.last, start), end)


def _felt(stint: Stint, story: Story, history: History) -> Iterator[tuple[Finding, Fault]]:
    nodes = set(stint.nodes)
    for finding in story.findings:
        part = finding.component
        ours = part.node in nodes if part.node else part.type != "job" or part.id == stint.job.id
        if ours and (fault := history.fault(finding)):
            yield finding, fault


def _stopped(stint: Stint, stop: _Stop, history: History) -> Iterator[Setback]:
    yield Setback("hung", stint, stop.story, Span(stop.time, stint.span.end))
    hints = stint.job.hints
    if hints.kind == "inference":
        return
    if stint.saved:
        since = max([stint.span.start, *stint.saved[: bisect_right(stint.saved, stop.time)][-1:]])
    elif stop.story and any(
        (e.kind, e.state, e.job) == ("checkpoint", "done", stint.job.id) for e in stop.story.effects
    ):
        return
    else:
        since = stop.time - (hints.checkpoint_every or history.policy(stop.time).jobs.checkpoint_every) / 2
    yield Setback("rolled_back", stint, stop.story, Span(since, stop.time), 1, not stint.saved, stop.time)


def _resumed(stint: Stint, stop: _Stop, history: History) -> Iterator[Setback]:
    if (after := stint.after) is None:
        return
    start, given = after.span.start, after.job.hints.restart
    restart = history.policy(start).jobs.restart if given is None else given
    yield Setback("waiting", stint, stop.story, Span(stint.span.end, start))
    yield Setback("restarting", after, stop.story, Span(start, start + restart), assumed=True)


def _slowed(stint: Stint, story: Story, history: History) -> Iterator[Setback]:
    """By the job's own step times where it reported them, and else by what the fault is taken to cost."""
    felt = list(_felt(stint, story, history))
    measured = [(finding, fault) for finding, fault in felt if fault.bottleneck == "measured"]
    for finding, fault in measured or felt:
        share = finding.loss or 0 if measured else _expected(stint, finding, fault, history)
        over = (
            time
            for time in history.recoveries.get((finding.fault, finding.sensor), ())
            if time > finding.time
        )
        end = min(over, default=finding.last + fault.fades if fault.fades and not finding.sensor else EVER)
        if share:
            span = Span(finding.time, min(end, story.span.end))
            yield Setback("slowed", stint, story, span, share, assumed=not measured)


def _expected(stint: Stint, finding: Finding, fault: Fault, history: History) -> float:
    if fault.bottleneck == "pcie":
        given = stint.job.hints.pcie_share
        return starved(
            finding.loss or 0, history.policy(finding.time).jobs.pcie_share if given is None else given
        )
    return 0 if fault.bottleneck == "network" and len(stint.nodes) == 1 else fault.slowdown


def _apart(claims: list[Setback], run: Span) -> Iterator[Setback]:
    """Each moment goes to the claim that takes the most of it, and of equal ones to the first."""
    claims = [claim._replace(span=span) for claim in claims if (span := claim.span.within(run)).hours]
    for start, end in pairwise(sorted({time for claim in claims for time in claim.span})):
        if over := [claim for claim in claims if claim.span.start <= start and end <= claim.span.end]:
            yield max(over, key=lambda claim: claim.share)._replace(span=Span(start, end))
