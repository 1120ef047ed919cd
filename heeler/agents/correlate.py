"""Group findings by cause. The result depends on the set of findings, never on the order they came in."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator
from datetime import UTC, datetime

from networkx.utils import UnionFind

from heeler.agents.clues import Clue, Recoveries, crowds, gather
from heeler.agents.diagnosis import Diagnosis, diagnose, job_at_fault
from heeler.agents.lemons import mark_lemons
from heeler.agents.symptoms import attach_symptoms
from heeler.events.inbox import Finding, Recovery
from heeler.policies.catalogue import HANDS_ON
from heeler.policies.policy import Policy
from heeler.topology.fleet import Fleet

_FOREVER = datetime.max.replace(tzinfo=UTC)


def correlate(
    findings: Iterable[Finding],
    recoveries: Iterable[Recovery],
    history: Iterable[Finding],
    fleet: Fleet,
    policy: Policy,
    now: datetime,
) -> tuple[list[Diagnosis], list[Clue]]:
    """One diagnosis for each cause, and the clues that are harmless and that none of them explains."""
    recovered = Recoveries(recoveries, fleet)
    clues = gather(findings, recovered, fleet, policy)
    attach_symptoms(clues, fleet, policy)
    mark_lemons(clues, history, recovered, policy)

    roots = [clue for clue in clues if clue.leader is None and clue.fault.effect != "none"]
    causes: UnionFind[Clue] = UnionFind(roots)
    bursts = list(_bursts(roots, policy))
    for group in (*_ongoing(roots, bursts, policy), *_siblings(roots, policy), *bursts):
        causes.union(*group)

    groups: dict[Clue, list[Clue]] = defaultdict(list)
    loose = []
    for clue in clues:
        if clue.root.fault.effect == "none":
            loose.append(clue)
        else:
            groups[causes[clue.root]].append(clue)
    return [diagnose(group, fleet, policy, now) for group in groups.values()], loose


def _ongoing(roots: list[Clue], bursts: list[list[Clue]], policy: Policy) -> Iterator[list[Clue]]:
    """What one part or job shows before its last trouble is over is more of the same trouble."""
    # A burst is about one fault, and does not draw in a part's other troubles.
    apart = {(_subject(clue), clue.name) for burst in bursts for clue in burst}
    for clues in _by(roots, lambda clue: key if (key := (_subject(clue), clue.name)) in apart else key[0]):
        episode: list[Clue] = []
        until = clues[0].time
        for clue in clues:
            if episode and clue.time > until:
                yield episode
                episode = []
            episode.append(clue)
            lasts = (
                _FOREVER if clue.fault.remedy in HANDS_ON else clue.finding.last + policy.correlation.quiet
            )
            until = max(until, clue.cleared or lasts)
        yield episode


def _siblings(roots: list[Clue], policy: Policy) -> Iterator[list[Clue]]:
    """One fault on several parts of a node at once is the node's."""
    for clues in _by(roots, lambda clue: (clue.node or clue.component, clue.name)):
        yield from crowds(
            clues, [c.component for c in clues], clues[0].fault.siblings, policy.correlation.burst
        )


def _bursts(roots: list[Clue], policy: Policy) -> Iterator[list[Clue]]:
    """One fault on many nodes at once is never several incidents."""
    timing = policy.correlation
    for clues in _by((clue for clue in roots if clue.node), lambda clue: (clue.name, _unlisted_code(clue))):
        yield from crowds(clues, [clue.node for clue in clues], timing.burst_nodes, timing.burst)


def _subject(clue: Clue) -> Hashable:
    if job := job_at_fault(clue):
        return "job", clue.runs[0].job.run if clue.runs else job
    if clue.fault.origin == "application":
        return "work", clue.node
    # A node has many ways to fail that have nothing to do with each other; a GPU has few.
    return (clue.component, clue.name) if clue.component.type == "node" else clue.component


def _unlisted_code(clue: Clue) -> int | None:
    """Two codes that the catalogue does not know need not be one fault."""
    return clue.finding.code if clue.fault.unlisted else None


def _by(clues: Iterable[Clue], key: Callable[[Clue], Hashable]) -> Iterable[list[Clue]]:
    groups: dict[Hashable, list[Clue]] = defaultdict(list)
    for clue in clues:
        groups[key(clue)].append(clue)
    return groups.values()
