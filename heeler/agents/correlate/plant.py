"""Make the fault of a CDU or a PDU a fault of each node that it serves, with the equipment as their cause."""

from dataclasses import replace

from heeler.agents.correlate.enriched_finding import EnrichedFinding, SharedCause
from heeler.events.component import Component, node_component
from heeler.topology.fleet import Fleet

_UNLISTED = "Neither the inventory nor the equipment says which nodes it serves."


def spread(findings: list[EnrichedFinding], fleet: Fleet) -> list[EnrichedFinding]:
    """The findings in the same order. Those on the nodes of one equipment's finding share its record."""
    spread_out = []
    for finding in findings:
        part = _equipment(finding, fleet)
        if part is None:
            spread_out.append(finding)
            continue
        nodes = fleet.fabric.nodes_under((part.type, part.id))
        cause = SharedCause(part, finding.name, "" if nodes else _UNLISTED)
        places = list(map(node_component, nodes)) or [part]
        spread_out += (replace(finding, component=place, shared_cause=cause) for place in places)
    return spread_out


def _equipment(finding: EnrichedFinding, fleet: Fleet) -> Component | None:
    """None for a server's own BMC. A leak is the equipment's only if the fleet knows the equipment."""
    type, host = finding.fault.plant, finding.node
    if type is None or host is None:
        return None
    if name := fleet.fabric.plant(type, host):
        return Component(type=type, id=name)
    machine = fleet.machines[host]
    is_server = machine.seen or machine.gpus or machine.tray or fleet.schedule.runs_on(host, finding.time)
    return None if is_server or finding.fault.danger else Component(type=type, id=host)
