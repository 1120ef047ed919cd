"""Group findings by cause. The result depends on the set of findings, never on the order they came in."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping
from datetime import UTC, datetime
from itertools import compress
from operator import attrgetter, ne

from heeler.agents.correlate.diagnosis import Diagnosis, diagnose, job_at_fault
from heeler.agents.correlate.enrich import enrich
from heeler.agents.correlate.enriched_finding import EnrichedFinding, crowds, grouped
from heeler.agents.correlate.recoveries import Recoveries
from heeler.agents.correlate.rule_context import RuleContext
from heeler.agents.correlate.rules.cohorts import attribute_to_cohorts
from heeler.agents.correlate.rules.escalation import escalate
from heeler.agents.correlate.rules.hung_jobs import mark_hung_nodes
from heeler.agents.correlate.rules.lemons import mark_lemons
from heeler.agents.correlate.rules.maintenance import mark_planned
from heeler.agents.correlate.rules.rented_nodes import put_off_distant_deadlines, replace_rented
from heeler.agents.correlate.rules.shared_parts import attribute_to_shared_parts
from heeler.agents.correlate.rules.shared_services import attribute_to_shared_services
from heeler.agents.correlate.rules.silenced import note_silences
from heeler.agents.correlate.rules.suspects import attribute_to_suspects
from heeler.agents.correlate.rules.switch_links import attribute_to_switches
from heeler.agents.correlate.rules.symptoms import attach_symptoms
from heeler.agents.correlate.rules.victims import attach_victims
from heeler.agents.state.rows import Attempt
from heeler.agents.state.store import State
from heeler.policies.catalogue import Fault
from heeler.policies.policy import Policy
from heeler.topology.fleet import Fleet

_FOREVER = datetime.max.replace(tzinfo=UTC)
_ATTRIBUTION = attrgetter("planned", "caused_by", "shared_cause", "fault", "outlived")
_DISMISSED = Fault(title="Dismissed", origin="unknown", effect="none", remedy="none")


# In this order. A rule sees what the earlier rules have attributed.
RULES: tuple[Callable[[list[EnrichedFinding], RuleContext], None], ...] = (
    mark_planned,  # first, since the rules that count faults skip the planned ones
    put_off_distant_deadlines,
    attribute_to_switches,  # before symptoms, so that a switch that is down can explain others
    attach_symptoms,  # before shared parts, so that one fault's many symptoms do not look like many faults
    attach_victims,  # after symptoms, since what a node logged explains more than what the job printed
    attribute_to_shared_parts,
    attribute_to_shared_services,
    attribute_to_cohorts,  # after shared parts: a version is suspected only of what no part explains
    mark_hung_nodes,
    attribute_to_suspects,  # after those: a node is suspected only of what nothing else explains
    mark_lemons,  # after both: a part is not a lemon for a shared cause
    escalate,  # after those, since it raises the remedy that they have settled on
    replace_rented,  # after that, since any of them may ask for a repair
    note_silences,  # last, since a silence may name the fault that they have settled on
)


def correlate(
    state: State,
    fleet: Fleet,
    policy: Policy,
    now: datetime,
    in_progress: Mapping[str, Attempt],
) -> tuple[list[Diagnosis], list[EnrichedFinding]]:
    """One diagnosis for each cause, and the findings that are harmless and that none of them explains.

    `in_progress` has the remedies that have begun, by node.
    """
    recovered = Recoveries(state, in_progress, fleet)
    counted = (evidence.placed for evidence in state.evidence.values() if not evidence.dismissed)
    findings = enrich(counted, recovered, fleet, policy)
    _apply_rules(findings, RuleContext(state, fleet, policy, now, recovered))

    roots = [finding for finding in findings if finding.caused_by is None and finding.fault.effect != "none"]
    bursts = list(_bursts(roots, policy))
    causes = _joined(
        *_ongoing(roots, bursts, policy),
        *_siblings(roots, policy),
        *bursts,
        *_sharing_a_cause(findings),
        *_seen_twice(roots),
    )

    groups: dict[EnrichedFinding, list[EnrichedFinding]] = defaultdict(list)
    loose = [
        EnrichedFinding(one.finding, fleet.resolve(one.finding.component), one.finding.fault, _DISMISSED, ())
        for one in state.evidence.values()
        if one.dismissed
    ]
    for finding in findings:
        if finding.root.fault.effect == "none":
            loose.append(finding)
        else:
            groups[causes[finding.root][0]].append(finding)
    return [diagnose(own, fleet, policy, now) for own in groups.values()], loose


def _apply_rules(findings: list[EnrichedFinding], context: RuleContext) -> None:
    """Run each rule, and note its name on every finding whose attribution it changes."""
    before = list(map(_ATTRIBUTION, findings))
    for rule in RULES:
        rule(findings, context)
        after = list(map(_ATTRIBUTION, findings))
        for finding in compress(findings, map(ne, before, after)):
            finding.attributed_by += (rule.__name__,)
        before = after


def _joined(*groups: list[EnrichedFinding]) -> dict[EnrichedFinding, list[EnrichedFinding]]:
    """Each finding's connected group. This is a union-find, since networkx would be slow to load."""
    joined: dict[EnrichedFinding, list[EnrichedFinding]] = {}
    for group in groups:
        for finding in group:
            own, first = joined.setdefault(finding, [finding]), joined[group[0]]
            if own is not first:
                fewer, more = sorted((own, first), key=len)
                more += fewer
                joined |= dict.fromkeys(fewer, more)
    return joined


def _ongoing(
    roots: list[EnrichedFinding], bursts: list[list[EnrichedFinding]], policy: Policy
) -> Iterator[list[EnrichedFinding]]:
    """What one part or job shows before its last trouble is over is more of the same trouble."""
    # A burst is about one fault, and does not draw in a part's other troubles.
    apart = {(_subject(finding), finding.name) for burst in bursts for finding in burst}
    for findings in grouped(
        roots, lambda finding: key if (key := (_subject(finding), finding.name)) in apart else key[0]
    ):
        episode: list[EnrichedFinding] = []
        until = findings[0].time
        for finding in findings:
            if episode and finding.time > until:
                yield episode
                episode = []
            episode.append(finding)
            lasts = _FOREVER if finding.fault.lasts else finding.raw.last + policy.correlation.quiet
            until = max(until, finding.cleared or lasts)
        yield episode


def _siblings(roots: list[EnrichedFinding], policy: Policy) -> Iterator[list[EnrichedFinding]]:
    """One fault on several parts of a node at once is the node's."""
    own = (finding for finding in roots if finding.part is finding.component or finding.cohort)
    for findings in grouped(own, lambda finding: (finding.node or finding.component, finding.name)):
        places: list[object] = [finding.component for finding in findings]
        yield from crowds(findings, places, findings[0].fault.siblings, policy.correlation.burst)


def _bursts(roots: list[EnrichedFinding], policy: Policy) -> Iterator[list[EnrichedFinding]]:
    """One fault on many nodes, or many switches, at once is never several incidents."""
    timing = policy.correlation
    for findings in grouped(
        (finding for finding in roots if finding.part.type != "job"), lambda finding: finding.signature
    ):
        places: list[object] = [
            finding.node if finding.cohort else finding.part.node or finding.part for finding in findings
        ]
        yield from crowds(findings, places, timing.burst_nodes, timing.burst)


def _seen_twice(roots: list[EnrichedFinding]) -> Iterable[list[EnrichedFinding]]:
    """The kernel puts a PCIe error on a link, and DCGM on the GPU at its end."""
    unresolved = (
        finding
        for finding in roots
        if finding.component.has_address and not finding.cleared and finding.fault.rate
    )
    return grouped(unresolved, lambda finding: (finding.node, finding.component.id, finding.name))


def _sharing_a_cause(findings: list[EnrichedFinding]) -> Iterator[list[EnrichedFinding]]:
    """All the findings with one shared cause. A version is one cause, however many faults it has."""
    for alike in grouped(
        (finding for finding in findings if finding.shared_cause),
        lambda finding: finding.part if finding.cohort else id(finding.shared_cause),
    ):
        yield [finding.root for finding in alike]


def _subject(finding: EnrichedFinding) -> Hashable:
    if finding.shared_cause:
        return finding.part
    if job := job_at_fault(finding):
        return "job", finding.runs[0].id if finding.runs else job
    if finding.fault.origin == "application":
        return "work", finding.node
    # A node has many ways to fail that have nothing to do with each other; a GPU has few.
    return (
        (finding.component, finding.name)
        if finding.component.type == "node"
        else (finding.component, finding.identity)
    )
