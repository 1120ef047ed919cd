"""Group findings by cause. The result depends on the set of findings, never on the order they came in."""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator, Mapping
from datetime import UTC, datetime

from heeler.agents.correlate.diagnosis import Diagnosis, diagnose, job_at_fault
from heeler.agents.correlate.enrich import gather
from heeler.agents.correlate.enriched_finding import Clue, crowds, grouped
from heeler.agents.correlate.recoveries import Recoveries
from heeler.agents.correlate.rules.cohorts import blame_cohorts
from heeler.agents.correlate.rules.escalation import escalate
from heeler.agents.correlate.rules.lemons import mark_lemons
from heeler.agents.correlate.rules.shared_parts import blame_shared_parts
from heeler.agents.correlate.rules.switch_links import blame_cables
from heeler.agents.correlate.rules.symptoms import attach_symptoms
from heeler.agents.state.node_access import Conduct
from heeler.agents.state.rows import Attempt
from heeler.agents.state.store import State
from heeler.policies.catalogue import Fault
from heeler.policies.policy import Policy
from heeler.topology.fleet import Fleet

_FOREVER = datetime.max.replace(tzinfo=UTC)
_DISMISSED = Fault(title="Dismissed", origin="unknown", effect="none", remedy="none")


def correlate(
    state: State,
    fleet: Fleet,
    policy: Policy,
    now: datetime,
    in_progress: Mapping[str, Attempt],
    earlier: Iterable[Diagnosis] = (),
) -> tuple[list[Diagnosis], list[Clue]]:
    """One diagnosis for each cause, and the clues that are harmless and that none of them explains.

    `in_progress` has the remedies that have begun, by node. Those of the `earlier` diagnoses that still
    hold are brought up to date, and not made again.
    """
    recovered = Recoveries(state, in_progress, fleet)
    counted = (evidence.placed for evidence in state.evidence.values() if not evidence.dismissed)
    clues = gather(counted, recovered, fleet, policy)
    _mark_planned(clues, Conduct(state, fleet, policy, now))
    blame_cables(clues, fleet, policy)
    attach_symptoms(clues, fleet, policy)
    blame_shared_parts(clues, fleet, policy)
    blame_cohorts([clue for clue in clues if not clue.planned], state, fleet, policy)
    mark_lemons(clues, state, recovered, fleet, policy)
    escalate(clues, recovered, policy)

    roots = [clue for clue in clues if clue.leader is None and clue.fault.effect != "none"]
    bursts = list(_bursts(roots, policy))
    causes = _joined(
        *_ongoing(roots, bursts, policy),
        *_siblings(roots, policy),
        *bursts,
        *_blamed(clues),
        *_seen_twice(roots),
    )

    groups: dict[Clue, list[Clue]] = defaultdict(list)
    loose = [
        Clue(one.finding, fleet.resolve(one.finding.component), one.finding.fault, _DISMISSED, ())
        for one in state.evidence.values()
        if one.dismissed
    ]
    for clue in clues:
        if clue.root.fault.effect == "none":
            loose.append(clue)
        else:
            groups[causes[clue.root][0]].append(clue)
    before = {one.clues[0].finding.id: one for one in earlier}
    return [
        diagnose(own, fleet, policy, now, before.get(own[0].finding.id)) for own in groups.values()
    ], loose


def _mark_planned(clues: list[Clue], conduct: Conduct) -> None:
    for clue in clues:
        if clue.node and conduct.state.evidence[clue.finding.id].planned:
            clue.planned = True
            clue.silenced = conduct.in_maintenance(clue.node, conduct.now) or conduct.drained_by_person(
                clue.node
            )


def _joined(*groups: list[Clue]) -> dict[Clue, list[Clue]]:
    """For each clue, all that share a group with it or with one of those. networkx would be slow to load."""
    joined: dict[Clue, list[Clue]] = {}
    for group in groups:
        for clue in group:
            own, first = joined.setdefault(clue, [clue]), joined[group[0]]
            if own is not first:
                fewer, more = sorted((own, first), key=len)
                more += fewer
                joined |= dict.fromkeys(fewer, more)
    return joined


def _ongoing(roots: list[Clue], bursts: list[list[Clue]], policy: Policy) -> Iterator[list[Clue]]:
    """What one part or job shows before its last trouble is over is more of the same trouble."""
    # A burst is about one fault, and does not draw in a part's other troubles.
    apart = {(_subject(clue), clue.name) for burst in bursts for clue in burst}
    for clues in grouped(
        roots, lambda clue: key if (key := (_subject(clue), clue.name)) in apart else key[0]
    ):
        episode: list[Clue] = []
        until = clues[0].time
        for clue in clues:
            if episode and clue.time > until:
                yield episode
                episode = []
            episode.append(clue)
            lasts = _FOREVER if clue.fault.lasts else clue.finding.last + policy.correlation.quiet
            until = max(until, clue.cleared or lasts)
        yield episode


def _siblings(roots: list[Clue], policy: Policy) -> Iterator[list[Clue]]:
    """One fault on several parts of a node at once is the node's."""
    own = (clue for clue in roots if clue.part is clue.component or clue.cohort)
    for clues in grouped(own, lambda clue: (clue.node or clue.component, clue.name)):
        places: list[object] = [clue.component for clue in clues]
        yield from crowds(clues, places, clues[0].fault.siblings, policy.correlation.burst)


def _bursts(roots: list[Clue], policy: Policy) -> Iterator[list[Clue]]:
    """One fault on many nodes, or many switches, at once is never several incidents."""
    timing = policy.correlation
    for clues in grouped((clue for clue in roots if clue.part.type != "job"), lambda clue: clue.signature):
        places: list[object] = [clue.node if clue.cohort else clue.part.node or clue.part for clue in clues]
        yield from crowds(clues, places, timing.burst_nodes, timing.burst)


def _seen_twice(roots: list[Clue]) -> Iterable[list[Clue]]:
    """The kernel puts a PCIe error on a link, and DCGM on the GPU at its end."""
    standing = (clue for clue in roots if clue.component.has_address and not clue.cleared and clue.fault.rate)
    return grouped(standing, lambda clue: (clue.node, clue.component.id, clue.name))


def _blamed(clues: list[Clue]) -> Iterator[list[Clue]]:
    """All that one verdict covers. A version is one cause, however many faults it has."""
    for alike in grouped(
        (clue for clue in clues if clue.blame), lambda clue: clue.part if clue.cohort else id(clue.blame)
    ):
        yield [clue.root for clue in alike]


def _subject(clue: Clue) -> Hashable:
    if clue.blame:
        return clue.part
    if job := job_at_fault(clue):
        return "job", clue.runs[0].id if clue.runs else job
    if clue.fault.origin == "application":
        return "work", clue.node
    # A node has many ways to fail that have nothing to do with each other; a GPU has few.
    return (clue.component, clue.name) if clue.component.type == "node" else (clue.component, clue.identity)
