"""Which incidents share a plan. A node is in at most one."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from datetime import datetime
from operator import ge

from heeler.agents.correlate.diagnosis import Diagnosis
from heeler.agents.correlate.enriched_finding import EnrichedFinding
from heeler.policies.catalogue import EFFECTS
from heeler.policies.remedies import NEEDS_EMPTY_NODE, enough_for, rank


@dataclass
class IncidentGroup:
    """The incidents that one plan answers, and the nodes that are that plan's alone."""

    incidents: list[str]
    nodes: set[str]


def group_incidents(diagnoses: Mapping[str, Diagnosis]) -> list[IncidentGroup]:
    """Group the incidents that share a node.

    A node that needs more than the rest gets its own plan, so that it does not set the remedy for many.
    """
    shares: list[IncidentGroup] = []
    on: dict[str, IncidentGroup] = {}
    # A danger comes last, so that no other plan takes its nodes.
    widest_first = sorted(
        diagnoses.items(), key=lambda row: (row[1].danger, -len(row[1].nodes), row[1].root.order)
    )
    for incident, diagnosis in widest_first:
        nodes = diagnosis.nodes if diagnosis.claims_nodes else frozenset()
        wider = on.get(min(nodes)) if nodes else None
        if wider and _covers(wider, diagnoses[wider.incidents[0]], diagnosis):
            wider.incidents.append(incident)
            continue
        share = IncidentGroup([incident], set(diagnosis.nodes))
        for node in sorted(nodes):
            if other := on.get(node):
                other.nodes.remove(node)
                if not other.nodes:
                    share.incidents += other.incidents
                    other.incidents = []
            on[node] = share
        shares.append(share)
    place = {incident: number for number, incident in enumerate(diagnoses)}
    for share in shares:
        share.incidents.sort(key=place.__getitem__)
    return sorted((share for share in shares if share.incidents), key=lambda share: place[share.incidents[0]])


def _covers(share: IncidentGroup, wide: Diagnosis, narrow: Diagnosis) -> bool:
    milder = all(map(ge, need(wide.unresolved), need(narrow.unresolved))) and wide.danger >= narrow.danger
    return narrow.nodes == share.nodes or (narrow.nodes < share.nodes and milder)


def need(findings: Iterable[EnrichedFinding]) -> tuple[int, int]:
    """The gravest effect among some findings, as its place in EFFECTS, and the rank of the remedy needed."""
    faults = [finding.fault for finding in findings]
    gravest = max((EFFECTS.index(fault.effect) for fault in faults), default=0)
    return gravest, rank(enough_for(fault.remedy for fault in faults))


def deadline(findings: Iterable[EnrichedFinding]) -> datetime | None:
    """When the first of their nodes will stop. A deadline that is far off needs no remedy yet."""
    near = (finding.due for finding in findings if finding.fault.remedy in NEEDS_EMPTY_NODE)
    return min(filter(None, near), default=None)
