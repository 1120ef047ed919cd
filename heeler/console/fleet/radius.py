"""An incident's blast radius, laid out on the fabric, the racks and the inside of the node at fault."""

from collections import defaultdict
from collections.abc import Mapping
from typing import Literal

from heeler.console.fleet.racks import counting, in_racks
from heeler.events.component import Component
from heeler.events.incidents import Incident
from heeler.events.record import Model
from heeler.topology.blast import gpus_behind
from heeler.topology.fleet import Fleet
from heeler.topology.nodes import Machine

Part = Literal["cause", "moved", "spare", "affected", "clear"]

_RACKS = 64
_SWITCHES = 16  # in a row
_RANK: tuple[Part, ...] = ("cause", "moved", "spare", "affected", "clear")


class RadiusPart(Model):
    name: str
    part: Part  # that it plays in the incident


class RadiusRack(RadiusPart):
    nodes: tuple[RadiusPart, ...]


class Pod(Model):
    """Racks that hang from the same leaf switches."""

    leaves: tuple[RadiusPart, ...]
    racks: tuple[RadiusRack, ...]


class Radius(Model):
    spines: tuple[RadiusPart, ...]
    pods: tuple[Pod, ...]
    racks_left_out: int  # that the incident also touches
    gpus: tuple[RadiusPart, ...]  # of the node at fault
    nics: tuple[RadiusPart, ...]
    placed: bool  # False where the topology is not at hand, and nodes are only listed


def radius(incident: Incident, fleet: Fleet | None, racks: Mapping[str, list[str]]) -> Radius:
    known, culprit = fleet or Fleet(), incident.cause.component
    parts = _parts(incident)
    strays = parts.keys() - {node for nodes in racks.values() for node in nodes}
    racks = {**racks, **in_racks(map(Machine, strays))}
    ranks = {name: min(_RANK.index(parts.get(n, "clear")) for n in nodes) for name, nodes in racks.items()}
    touched = sorted((name for name in racks if _RANK[ranks[name]] != "clear"), key=ranks.__getitem__)
    shown = set(racks if len(racks) <= _RACKS else touched[:_RACKS])
    pods: dict[tuple[str, ...], list[RadiusRack]] = defaultdict(list)
    for name in (name for name in racks if name in shown):
        leaves = {leaf for node in racks[name] for leaf in known.fabric.above(("node", node), "switch")}
        nodes = tuple(RadiusPart(name=node, part=parts.get(node, "clear")) for node in racks[name])
        part = _named(name, culprit, "rack", "nvlink_domain").part
        pods[tuple(sorted(leaves, key=counting))].append(RadiusRack(name=name, part=part, nodes=nodes))
    spines = {
        up for leaves in pods for leaf in leaves for up in known.fabric.above(("switch", leaf), "switch")
    }
    return Radius(
        spines=_switches(sorted(spines, key=counting), culprit),
        pods=tuple(
            Pod(leaves=_switches(list(up), culprit), racks=tuple(below)) for up, below in pods.items()
        ),
        racks_left_out=len(set(touched) - shown),
        gpus=_gpus(known, culprit),
        nics=tuple(_named(nic, culprit, "nic") for nic in _nics(known, culprit)),
        placed=fleet is not None,
    )


def _parts(incident: Incident) -> dict[str, Part]:
    decision = incident.decision
    parts: dict[str, Part] = dict.fromkeys(incident.blast_radius.nodes, "affected")
    parts |= dict.fromkeys(decision.spares, "spare")
    parts |= dict.fromkeys((*decision.nodes, *decision.targets), "moved")
    return parts | dict.fromkeys(filter(None, [incident.cause.component.node]), "cause")


def _named(name: str, culprit: Component, *types: str) -> RadiusPart:
    return RadiusPart(name=name, part="cause" if culprit.type in types and culprit.id == name else "clear")


def _switches(names: list[str], culprit: Component) -> tuple[RadiusPart, ...]:
    pieces = [_named(name, culprit, "switch") for name in names]
    return (*pieces[:_SWITCHES], *(piece for piece in pieces[_SWITCHES:] if piece.part == "cause"))


def _gpus(fleet: Fleet, culprit: Component) -> tuple[RadiusPart, ...]:
    if culprit.node is None:
        return ()
    interior = fleet.layouts.of(culprit.node)
    ids = {*(interior.gpus if interior else ()), *(gpu.id for gpu in fleet.identities.gpus(culprit.node))}
    hit: dict[str, Part] = dict.fromkeys(gpus_behind(fleet, culprit) or (), "affected")
    if culprit.type == "gpu":
        hit[culprit.id] = "cause"
    return tuple(RadiusPart(name=id, part=hit.get(id, "clear")) for id in sorted({*ids, *hit}))


def _nics(fleet: Fleet, culprit: Component) -> list[str]:
    cabled = fleet.fabric.cabling.cables.get(culprit.node or "", {})
    return sorted({*cabled, *([culprit.id] if culprit.type == "nic" else [])}, key=counting)
