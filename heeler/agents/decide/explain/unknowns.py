"""What was not known, or was contradicted, about the parts that a decision rests on."""

from collections.abc import Iterator, Sequence
from itertools import islice

from heeler.agents.correlate.diagnosis import Diagnosis
from heeler.events.vendors import EXPORTERS
from heeler.policies.policy import Policy
from heeler.topology.fleet import Fleet

_MOST_NODES = 64  # that are looked at
_MOST_CONFLICTS = 2
_POLLED = (*EXPORTERS, "ibstat")


def unknowns(diagnosis: Diagnosis, spares: Sequence[str], fleet: Fleet, policy: Policy) -> Iterator[str]:
    root, nodes = diagnosis.root, sorted(diagnosis.nodes)[:_MOST_NODES]
    if root.shared_cause and root.shared_cause.doubt:
        yield root.shared_cause.doubt
    if root.node and not root.shared_cause:
        yield from _not_ruled_out(diagnosis, root.node, fleet)
    borrowed = root.node and fleet.layouts.of(root.node) and not fleet.layouts.is_own(root.node)
    if borrowed and root.part.type.startswith("pcie"):
        yield f"The PCIe tree of {root.node} is taken to be that of other nodes."
    cables = fleet.fabric.cabling.cables
    if (unknown := [spare for spare in spares if spare not in cables]) and not cables.keys().isdisjoint(
        nodes
    ):
        yield f"The cabling of {unknown[0]} is not known, so it may lack a rail."
    stale = diagnosis.as_of - policy.correlation.fresh
    quiet = (
        f"On {node}, {source} was last known to report at {status[0]:%Y-%m-%d %H:%M} UTC."
        for node in (*nodes, *spares[:_MOST_NODES])
        for source in _POLLED
        if (status := fleet.status(node, source)) and status[0] < stale
    )
    yield from islice(quiet, 1)
    conflicts = (
        conflict.text for node in (*nodes, *spares[:_MOST_NODES]) for conflict in fleet.conflicts(node)
    )
    yield from islice(conflicts, _MOST_CONFLICTS)


def _not_ruled_out(diagnosis: Diagnosis, node: str, fleet: Fleet) -> Iterator[str]:
    root, wider = diagnosis.root, diagnosis.root.fault.wider
    if "switch" in wider and fleet.fabric.leaf_of(node, root.component.id) is None:
        yield f"The switch behind {root.component.id} is not known, so it could not be ruled out."
    if "rack" in wider and fleet.machines[node].rack is None:
        yield f"The rack of {node} is not known, so it could not be ruled out."
    if "nvlink_domain" in wider and node not in fleet.fabric.domains:
        yield f"No NVLink domain is known to join {node} to other nodes."
    several = (
        len(
            {
                finding.component
                for finding in diagnosis.findings
                if finding.name == root.name and finding.node == node
            }
        )
        > 1
    )
    if "pcie_switch" in wider and several and fleet.layouts.of(node) is None:
        yield f"The PCIe tree of {node} is not known, so no switch in it could be ruled out."
