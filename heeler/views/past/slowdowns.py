"""Runs that went slowly: by their own step times where they reported them, and else by the catalogue."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from datetime import datetime
from typing import NamedTuple

from heeler.events.inbox import Finding
from heeler.policies.catalogue import Fault
from heeler.policies.pricing.job_losses import starved
from heeler.views.past.history import History
from heeler.views.past.job_impact import JobLoss, felt
from heeler.views.past.past_incident import PastIncident
from heeler.views.past.spans import EVER, Span
from heeler.views.past.usage import PastRun


class Cap(NamedTuple):
    past_incident: PastIncident
    span: Span
    share: float


def caps(history: History) -> dict[str, list[Cap]]:
    """Heeler's own power caps, by node. One can outlast its incident."""
    found = defaultdict(list)
    for past_incident in (
        past_incident
        for past_incident in history.past_incidents.values()
        if not past_incident.latest.merged_into
    ):
        done = [effect for effect in past_incident.effects if effect.state == "done" and effect.node]
        for cap in (effect for effect in done if effect.kind == "power_cap"):
            lifts = (one.time for one in done if (one.kind, one.node) == ("uncap", cap.node))
            span = Span(cap.time, min((time for time in lifts if time > cap.time), default=EVER))
            faults = filter(None, map(history.fault, past_incident.findings))
            found[cap.node or ""].append(
                Cap(past_incident, span, max((f.capped_slowdown for f in faults), default=0))
            )
    return found


def slowed(
    past_run: PastRun, past_incidents: list[PastIncident], caps: Mapping[str, list[Cap]], history: History
) -> Iterator[JobLoss]:
    timed = set()
    for past_incident in past_incidents:
        signs = list(felt(past_run, past_incident, history))
        if measured := [finding for finding, fault in signs if fault.bottleneck == "measured"]:
            timed.add(past_incident)
            yield from (
                one for finding in measured for one in _measured(past_run, past_incident, finding, history)
            )
            continue
        for finding, fault in signs:
            if share := _expected(past_run, finding, fault, history):
                fades = finding.last + fault.fades if fault.fades else EVER
                span = Span(finding.time, min(history.recovery(finding), fades, past_incident.span.end))
                yield JobLoss("slowed", past_run, past_incident, span, share, assumed=True)
    for cap in (cap for node in past_run.nodes for cap in caps.get(node, ())):
        if cap.share and cap.past_incident not in timed:
            yield JobLoss("slowed", past_run, cap.past_incident, cap.span, cap.share, assumed=True)


def _measured(
    past_run: PastRun, past_incident: PastIncident, finding: Finding, history: History
) -> Iterator[JobLoss]:
    recovered, share = history.recovery(finding), finding.loss or 0
    yield JobLoss(
        "slowed", past_run, past_incident, Span(finding.time, min(recovered, past_incident.span.end)), share
    )
    if _was_given_up(finding, recovered, history):
        yield JobLoss("stayed_slow", past_run, past_incident, Span(recovered, EVER), share, assumed=True)


def _was_given_up(finding: Finding, recovered: datetime, history: History) -> bool:
    """Detect takes a slow job's finding back after `new_normal`, though the job has got no faster."""
    detection = history.policy(finding.time).detection
    return finding.kind == "slow_job" and recovered - finding.time >= detection.new_normal


def _expected(past_run: PastRun, finding: Finding, fault: Fault, history: History) -> float:
    if fault.bottleneck == "pcie":
        given = past_run.job.hints.pcie_share
        share = history.policy(finding.time).jobs.pcie_share if given is None else given
        return starved(finding.loss or 0, share)
    return 0 if fault.bottleneck == "network" and len(past_run.nodes) == 1 else fault.slowdown
