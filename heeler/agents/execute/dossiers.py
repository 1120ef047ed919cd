"""What a technician, a vendor or a tenant is told."""

from collections.abc import Sequence
from functools import lru_cache

from heeler.agents.correlate.diagnosis import Diagnosis
from heeler.agents.correlate.enriched_finding import EnrichedFinding
from heeler.agents.state.tick_context import TickContext
from heeler.events.component import Component
from heeler.events.effects import Dossier
from heeler.events.incidents import Location
from heeler.topology.fleet import Fleet

_MOST_HISTORY = 20
_MOST_JOBS = 100

_location = lru_cache(maxsize=4096)(Location)  # each tick asks again for every incident's


def locate(part: Component, fleet: Fleet) -> Location | None:
    if part.node is None:
        return _location(rack=part.id) if part.type == "rack" else None
    gpu = fleet.identities.find(part.node, part.id) if part.type in ("gpu", "pcie_link") else None
    rack = fleet.machines[part.node].rack
    if gpu is None:
        return _location(rack=rack) if rack else None
    return _location(rack=rack, slot=gpu.slot or gpu.id, serial=gpu.serial, uuid=gpu.uuid)


def dossier(
    diagnosis: Diagnosis,
    summary: str,
    jobs: Sequence[str],
    context: TickContext,
    finding: EnrichedFinding | None = None,
) -> Dossier:
    """Describe an incident for a ticket or a notice.

    `finding` narrows it to one node of an incident that has many.
    """
    cause = diagnosis.cause
    part = finding.component if finding and cause.component.node != finding.node else cause.component
    return Dossier(
        cause=cause,
        summary=summary,
        location=locate(part, context.fleet),
        symptoms=diagnosis.symptoms(finding.node if finding else None),
        history=_history(part.node, context),
        jobs=tuple(jobs[:_MOST_JOBS]),
    )


def _history(node: str | None, context: TickContext) -> tuple[str, ...]:
    state = context.state
    closed = state.past_faults_on[node]
    lately = (
        published.incident
        for published in state.incidents.values()
        if published.incident.status == "resolved"
    )
    lines = {
        *((one.time, f"{one.component.id}: {context.policy.catalogue[one.fault].title}") for one in closed),
        *(
            (i.opened_at, f"{i.cause.component.id}: {i.cause.title}")
            for i in lately
            if i.cause.component.node == node
        ),
        *(
            (one.ended, f"{one.remedy.replace('_', ' ')}: {one.result}. {one.detail}".strip())
            for one in state.attempts_on[node]
            if one.result != "released"
        ),
    }
    return tuple(
        f"{time:%Y-%m-%d %H:%M} UTC, {text}" for time, text in sorted(lines)[-_MOST_HISTORY:] if node
    )
