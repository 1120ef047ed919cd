"""Find a part by any name that an operator may have for it."""

import re
from collections.abc import Iterator
from difflib import get_close_matches

from heeler.errors import HeelerError
from heeler.events.component import Component, gpu_by_index, is_address, node_component, pci_address
from heeler.topology.fleet import Fleet
from heeler.topology.overview import known_nodes

_ABOVE = ("switch", "rack", "nvlink_domain", "rail")
_INDEX = re.compile(r"gpu([0-9]{1,4})", re.IGNORECASE)
_TYPES = ("node", *_ABOVE)


def find(fleet: Fleet, name: str) -> Component:
    """The component that a name means.

    `name` is NAME, TYPE:NAME, NODE/PART, or a GPU's UUID or serial number.
    """
    name = name.strip()
    type, colon, rest = name.partition(":")
    types, bare = ((type,), rest) if colon and type in _TYPES else (_TYPES, name)
    nodes = known_nodes(fleet)
    found = list(dict.fromkeys(_named(fleet, types, bare, nodes)))
    if not found and (seen := fleet.identities.whereabouts(name)):
        found = [fleet.resolve(Component(type="gpu", node=seen[1], id=seen[2].id))]
    if not found:
        host, _, part = name.rpartition("/")
        hosts = [fleet.machines.name(host)] if host else nodes if len(nodes) == 1 else []
        found = [one for host in hosts if (one := _inside(fleet, host, part, host in nodes))]
    if len(found) > 1:
        raise HeelerError(f"{name!r} could be " + " or ".join(f"{part.type}:{part.id}" for part in found))
    if not found:
        close = get_close_matches(
            name[:253], [*nodes, *(n for type in _ABOVE for n in fleet.fabric.named(type))], 3
        )
        hint = (
            f"did you mean {', '.join(close)}?" if close and "/" not in name else "see `heeler topology show`"
        )
        raise HeelerError(f"no part is known as {name!r:.100}; write a node's part as NODE/PART, or {hint}")
    return found[0]


def _named(fleet: Fleet, types: tuple[str, ...], name: str, nodes: list[str]) -> Iterator[Component]:
    for type in types:
        if type == "node":
            if (node := fleet.resolve(node_component(name[:253] or "-"))).id in nodes:
                yield node
        elif (
            vertex := (type, fleet.fabric.cabling.switch(name) if type == "switch" else name)
        ) in fleet.fabric.graph:
            yield Component(type=type, id=vertex[1])


def _inside(fleet: Fleet, node: str, name: str, is_known: bool) -> Component | None:
    if not name or len(name) > 253 or not (is_known or fleet.guest(node)):
        return None
    index = _INDEX.fullmatch(name)
    spelled = pci_address(name) if is_address(name) else gpu_by_index(int(index[1])) if index else name
    gpu = fleet.resolve(Component(type="gpu", node=node, id=spelled))
    host = gpu.node or node
    interior = fleet.layouts.of(host)
    if interior and (device := interior.find(gpu.id)):
        return Component(type=device.kind, node=host, id=device.id)
    if interior and interior.behind(name):
        return Component(type="numa", node=host, id=name)
    nics = fleet.nics.get(node)
    if name in fleet.fabric.cabling.cables.get(host, ()) or (nics and name in nics.guids):
        return Component(type="nic", node=host, id=name)
    by_index = index and int(index[1]) < fleet.gpus(host, 0)
    passed = host != node and gpu.has_address
    return gpu if by_index or passed or fleet.identities.find(host, gpu.id) else None
