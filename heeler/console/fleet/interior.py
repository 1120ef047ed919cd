"""A node's parts, for drawing: NUMA nodes, PCIe bridges, GPUs and NICs, each with its fault."""

from collections.abc import Iterator, Sequence

from heeler.events.component import gpu_by_index
from heeler.events.incidents import Incident
from heeler.events.record import Model
from heeler.topology.fleet import Fleet
from heeler.topology.machine import numa_id


class Part(Model):
    id: str
    kind: str
    parent: str | None = None  # the id of the part that it hangs from
    names: tuple[str, ...] = ()
    leaf: str | None = None  # the switch that a NIC is cabled to
    rail: str | None = None
    fault: str | None = None  # the title of an open incident on it
    incident: str | None = None


def interior(node: str, fleet: Fleet, incidents: Sequence[Incident]) -> list[Part]:
    """`incidents` are the open ones on the node. A part at fault is shown even if no source has listed it."""
    parts = {part.id: part for part in _listed(node, fleet)}
    for nic, leaf in fleet.fabric.cabling.cables.get(node, {}).items():
        part = _find(parts, nic) or Part(id=nic, kind="nic")
        parts[part.id] = part.model_copy(update={"leaf": leaf, "rail": fleet.fabric.cabling.rails.get(leaf)})
    for incident in (one for one in incidents if one.cause.component.type != "node"):
        component = fleet.resolve(incident.cause.component)
        part = _find(parts, component.id) or Part(id=component.id, kind=component.type)
        parts[part.id] = part.model_copy(update={"fault": incident.cause.title, "incident": incident.id})
    return list(parts.values())


def _listed(node: str, fleet: Fleet) -> Iterator[Part]:
    layout = fleet.layouts.of(node)
    if layout is None:
        for gpu in fleet.identities.gpus(node):
            yield Part(id=gpu.id, kind="gpu", names=() if gpu.index is None else (gpu_by_index(gpu.index),))
        return
    yield from (Part(id=numa_id(number), kind="numa") for number in layout.numa)
    for id, device in layout.devices.items():
        index = layout.index(id)
        names = device.names or (() if index is None else (gpu_by_index(index),))
        yield Part(id=id, kind=device.kind, parent=next(layout.graph.predecessors(id), None), names=names)


def _find(parts: dict[str, Part], name: str) -> Part | None:
    return parts.get(name) or next((part for part in parts.values() if name in part.names), None)
