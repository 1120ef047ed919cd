"""Runs that went slowly: by their own step times where they reported them, and else by the catalogue."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from datetime import datetime
from typing import NamedTuple

from heeler.events.inbox import Finding
from heeler.policies.catalogue import Fault
from heeler.policies.pricing.job_losses import starved
from heeler.views.past.history import History
from heeler.views.past.incident_record import IncidentRecord
from heeler.views.past.job_impact import Setback, felt
from heeler.views.past.spans import EVER, Span
from heeler.views.past.usage import Stint


class Cap(NamedTuple):
    story: IncidentRecord
    span: Span
    share: float


def caps(history: History) -> dict[str, list[Cap]]:
    """Heeler's own power caps, by node. One can outlast its incident."""
    found = defaultdict(list)
    for story in (story for story in history.stories.values() if not story.latest.merged_into):
        done = [effect for effect in story.effects if effect.state == "done" and effect.node]
        for cap in (effect for effect in done if effect.kind == "power_cap"):
            lifts = (one.time for one in done if (one.kind, one.node) == ("uncap", cap.node))
            span = Span(cap.time, min((time for time in lifts if time > cap.time), default=EVER))
            faults = filter(None, map(history.fault, story.findings))
            found[cap.node or ""].append(
                Cap(story, span, max((f.capped_slowdown for f in faults), default=0))
            )
    return found


def slowed(
    stint: Stint, stories: list[IncidentRecord], caps: Mapping[str, list[Cap]], history: History
) -> Iterator[Setback]:
    timed = set()
    for story in stories:
        signs = list(felt(stint, story, history))
        if measured := [finding for finding, fault in signs if fault.bottleneck == "measured"]:
            timed.add(story)
            yield from (one for finding in measured for one in _measured(stint, story, finding, history))
            continue
        for finding, fault in signs:
            if share := _expected(stint, finding, fault, history):
                fades = finding.last + fault.fades if fault.fades else EVER
                span = Span(finding.time, min(history.recovery(finding), fades, story.span.end))
                yield Setback("slowed", stint, story, span, share, assumed=True)
    for cap in (cap for node in stint.nodes for cap in caps.get(node, ())):
        if cap.share and cap.story not in timed:
            yield Setback("slowed", stint, cap.story, cap.span, cap.share, assumed=True)


def _measured(stint: Stint, story: IncidentRecord, finding: Finding, history: History) -> Iterator[Setback]:
    recovered, share = history.recovery(finding), finding.loss or 0
    yield Setback("slowed", stint, story, Span(finding.time, min(recovered, story.span.end)), share)
    if _was_given_up(finding, recovered, history):
        yield Setback("stayed_slow", stint, story, Span(recovered, EVER), share, assumed=True)


def _was_given_up(finding: Finding, recovered: datetime, history: History) -> bool:
    """Detect takes a slow job's finding back after `new_normal`, though the job has got no faster."""
    detection = history.policy(finding.time).detection
    return finding.kind == "slow_job" and recovered - finding.time >= detection.new_normal


def _expected(stint: Stint, finding: Finding, fault: Fault, history: History) -> float:
    if fault.bottleneck == "pcie":
        given = stint.job.hints.pcie_share
        share = history.policy(finding.time).jobs.pcie_share if given is None else given
        return starved(finding.loss or 0, share)
    return 0 if fault.bottleneck == "network" and len(stint.nodes) == 1 else fault.slowdown
