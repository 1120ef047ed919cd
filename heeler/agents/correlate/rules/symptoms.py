"""Tie each symptom to what caused it, by the catalogue's `follows` table."""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterator

from heeler.agents.correlate.enriched_finding import EnrichedFinding
from heeler.agents.correlate.rule_context import RuleContext
from heeler.events.record import UNKNOWN
from heeler.policies.catalogue import Scope
from heeler.policies.policy import Policy
from heeler.policies.rules.rule import LOGS
from heeler.topology.fleet import Fleet

_Place = tuple[str | None, ...]
_ANY_JOB: _Place = ("job",)
_UNSCHEDULED: _Place = ("job", None)
_CANDIDATES = 8  # how many of one fault's latest findings in a place are tried as the cause


def attach_symptoms(findings: list[EnrichedFinding], context: RuleContext) -> None:
    """Set `caused_by` on each of `findings`, which are in time order, that another explains."""
    fleet, policy = context.fleet, context.policy
    names = {finding.name for finding in findings}
    wanted: dict[str, set[Scope]] = defaultdict(set)  # how far from each fault its symptoms may lie
    for name in names:
        for scope, causes in policy.catalogue.causes(name).items():
            for cause in causes & names:
                wanted[cause].add(scope)
    index: dict[_Place, dict[str, list[EnrichedFinding]]] = defaultdict(lambda: defaultdict(list))
    for finding in findings:
        if finding.name in wanted:
            places = [place for scope in wanted[finding.name] for place in _places(finding, scope, fleet)]
            for place in {*places, _ANY_JOB, *([] if finding.runs else [_UNSCHEDULED])}:
                index[place][finding.name].append(finding)
    for finding in findings:
        for scope, causes in policy.catalogue.causes(finding.name).items():
            if causes.isdisjoint(names):
                continue
            candidates = [
                candidate
                for place in _searched(finding, scope, fleet)
                for name, earlier in index.get(place, {}).items()
                if name in causes
                for candidate in _in_time(finding, earlier, scope, policy)
            ]
            if candidates:
                finding.caused_by = _likeliest(finding, candidates)
                break
    for finding in findings:
        _narrow(finding, finding.root)


def _narrow(line: EnrichedFinding, cause: EnrichedFinding) -> None:
    """A line that names no part is about the GPU that explains it, and ends when that GPU's fault does."""
    names_no_part = line.raw.kind in LOGS and line.component.type == "node"
    if names_no_part and cause.node == line.node and cause.component.type == "gpu":
        line.move_to(cause.component)
        line.runs = cause.runs
        if cause.cleared and cause.cleared >= line.raw.last:
            line.cleared = min(cause.cleared, line.cleared or cause.cleared)


def _places(finding: EnrichedFinding, scope: Scope, fleet: Fleet) -> list[_Place]:
    if scope == "job":
        named = [finding.component.id] if finding.component.type == "job" else []
        return [("job", job) for job in [run.id for run in finding.runs] or named]
    if scope == "fabric":
        return [("fabric",)]
    if finding.node is None:
        return []
    if scope == "domain":
        if domain := fleet.fabric.domains.get(finding.node):
            return [("domain", domain)]
        # A domain lies within a rack, and nodes whose rack is unknown may all share one.
        return [("rack", fleet.machines[finding.node].rack)]
    return [("node", finding.node) if scope == "node" else ("component", finding.node, finding.component.id)]


def _searched(finding: EnrichedFinding, scope: Scope, fleet: Fleet) -> list[_Place]:
    """The places in which to look for a finding's cause.

    A job's log can follow a fault on any node that is not known to run some other job.
    """
    places = _places(finding, scope, fleet)
    if scope == "job" and finding.component.type == "job" and not finding.runs:
        places.append(_ANY_JOB if finding.component.id == UNKNOWN else _UNSCHEDULED)
    elif scope == "job" and any(run.job.started > finding.time for run in finding.runs):
        places.append(_UNSCHEDULED)  # the run that was hit has been requeued, and its nodes are not known
    return places


def _in_time(
    finding: EnrichedFinding, causes: list[EnrichedFinding], scope: Scope, policy: Policy
) -> Iterator[EnrichedFinding]:
    timing = policy.correlation
    window = timing.burst if scope == "domain" else timing.follow
    end = bisect_right(causes, finding.time + timing.lead, key=lambda cause: cause.time)
    # What a poll or a test finds may have begun before its symptom, though the poll came after.
    until = (finding.raw.last if finding.raw.polled else finding.time) + window
    polled = [
        cause for cause in causes[end : end + _CANDIDATES] if _is_found_late(cause) and cause.time <= until
    ]
    # It is not known when another tool first noticed, so a fault that lasts explains that at any age.
    undated = finding.raw.polled and finding.fault.effect == "notice" and scope == "node"
    is_line = finding.raw.kind in LOGS and scope == "node"
    for cause in (*causes[max(end - _CANDIDATES, 0) : end], *polled):
        mended = cause.cleared is not None and cause.cleared <= finding.time and cause.node == finding.node
        # A driver goes on complaining of a dead part, and a task waits until its server is back.
        goes_on = is_line and (cause.fault.leaves_unfit or cause.name in policy.catalogue.withdrawable)
        if (
            finding.time <= cause.raw.last + window or goes_on or (undated and cause.fault.lasts)
        ) and not mended:
            yield cause


def _is_found_late(cause: EnrichedFinding) -> bool:
    return cause.raw.polled or cause.raw.source == "validation"


def _likeliest(finding: EnrichedFinding, candidates: list[EnrichedFinding]) -> EnrichedFinding:
    return min(
        candidates,
        key=lambda cause: (cause.fault.effect != "dead", abs(cause.time - finding.time), cause.order),
    )
