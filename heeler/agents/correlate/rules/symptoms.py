"""Tie each symptom to what caused it, by the catalogue's `follows` table."""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterator

from heeler.agents.correlate.enriched_finding import Clue
from heeler.events.record import UNKNOWN
from heeler.policies.catalogue import Scope
from heeler.policies.policy import Policy
from heeler.topology.fleet import Fleet

_Place = tuple[str | None, ...]
_ANY_JOB: _Place = ("job",)
_UNSCHEDULED: _Place = ("job", None)
_CANDIDATES = 8  # how many of one fault's latest findings in a place are tried as the cause


def attach_symptoms(clues: list[Clue], fleet: Fleet, policy: Policy) -> None:
    """Set `leader` on each of `clues`, which are in time order, that another explains."""
    names = {clue.name for clue in clues}
    wanted: dict[str, set[Scope]] = defaultdict(set)  # how far from each fault its symptoms may lie
    for name in names:
        for scope, causes in policy.catalogue.causes(name).items():
            for cause in causes & names:
                wanted[cause].add(scope)
    index: dict[_Place, dict[str, list[Clue]]] = defaultdict(lambda: defaultdict(list))
    for clue in clues:
        if clue.name in wanted:
            places = [place for scope in wanted[clue.name] for place in _places(clue, scope, fleet)]
            for place in {*places, _ANY_JOB, *([] if clue.runs else [_UNSCHEDULED])}:
                index[place][clue.name].append(clue)
    for clue in clues:
        for scope, causes in policy.catalogue.causes(clue.name).items():
            if causes.isdisjoint(names):
                continue
            candidates = [
                candidate
                for place in _searched(clue, scope, fleet)
                for name, earlier in index.get(place, {}).items()
                if name in causes
                for candidate in _in_time(clue, earlier, scope, policy)
            ]
            if candidates:
                clue.leader = _likeliest(clue, candidates)
                break


def _places(clue: Clue, scope: Scope, fleet: Fleet) -> list[_Place]:
    if scope == "job":
        named = [clue.component.id] if clue.component.type == "job" else []
        return [("job", job) for job in [run.id for run in clue.runs] or named]
    if clue.node is None:
        return []
    if scope == "domain":
        if domain := fleet.fabric.domains.get(clue.node):
            return [("domain", domain)]
        # A domain lies within a rack, and nodes whose rack is unknown may all share one.
        return [("rack", fleet.roster[clue.node].rack)]
    return [("node", clue.node) if scope == "node" else ("component", clue.node, clue.component.id)]


def _searched(clue: Clue, scope: Scope, fleet: Fleet) -> list[_Place]:
    """A job's log can follow a fault on any node that is not known to run some other job."""
    places = _places(clue, scope, fleet)
    if scope == "job" and clue.component.type == "job" and not clue.runs:
        places.append(_ANY_JOB if clue.component.id == UNKNOWN else _UNSCHEDULED)
    elif scope == "job" and any(run.job.started > clue.time for run in clue.runs):
        places.append(_UNSCHEDULED)  # the run that was hit has been requeued, and its nodes are not known
    return places


def _in_time(clue: Clue, causes: list[Clue], scope: Scope, policy: Policy) -> Iterator[Clue]:
    timing = policy.correlation
    window = timing.burst if scope == "domain" else timing.follow
    end = bisect_right(causes, clue.time + timing.lead, key=lambda cause: cause.time)
    # What a poll finds may have begun before its symptom, though the poll came after.
    until = (clue.finding.last if clue.finding.polled else clue.time) + window
    polled = [
        cause for cause in causes[end : end + _CANDIDATES] if cause.finding.polled and cause.time <= until
    ]
    # It is not known when another tool first noticed, so a fault that lasts explains that at any age.
    undated = clue.finding.polled and clue.fault.effect == "notice" and scope == "node"
    for cause in (*causes[max(end - _CANDIDATES, 0) : end], *polled):
        mended = cause.cleared is not None and cause.cleared <= clue.time and cause.node == clue.node
        if (clue.time <= cause.finding.last + window or (undated and cause.fault.lasts)) and not mended:
            yield cause


def _likeliest(clue: Clue, candidates: list[Clue]) -> Clue:
    return min(
        candidates, key=lambda cause: (cause.fault.effect != "dead", abs(cause.time - clue.time), cause.order)
    )
