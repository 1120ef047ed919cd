"""The fleet graph above the nodes: switches, rails, racks, NVLink domains, cooling and power.

An edge reads "serves".
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from functools import cached_property
from typing import TYPE_CHECKING, get_args

from heeler.events.hardware import Plant, Supply
from heeler.topology.cabling import Cabling
from heeler.topology.nodes import Conflict, MachineIndex, is_same_host

if TYPE_CHECKING:  # it is a fifth of a command's start, and a log alone describes no graph
    import networkx as nx

Vertex = tuple[str, str]  # a component's type and id


class Fabric:
    def __init__(
        self,
        cabling: Cabling,
        domains: Mapping[str, str],
        conflicts: Iterable[Conflict],
        supplies: Iterable[Supply],
        machines: MachineIndex,
    ) -> None:
        self.cabling, self.domains = cabling, domains
        self.conflicts: dict[str, list[Conflict]] = defaultdict(list)
        for conflict in sorted({*cabling.conflicts, *conflicts}):
            self.conflicts[conflict.about].append(conflict)
        switches = {name: ("switch", name) for name in cabling.levels}
        edges = [*self._edges(switches, machines), *_plant_edges(supplies, machines)]
        self._graph = _graph(switches.values(), edges) if switches or edges else None

    @property
    def graph(self) -> "nx.DiGraph[Vertex]":
        return self._graph or _graph((), ())

    def named(self, type: str) -> list[str]:
        return sorted(name for kind, name in self.graph if kind == type)

    def plant(self, type: str, host: str) -> str | None:
        """The cooling loop or power feed that a host is the controller of, however its name is spelled."""
        names = self._plant.get(type, ())
        return next((name for name in names if is_same_host(name, host)), None)

    @cached_property
    def _plant(self) -> dict[str, list[str]]:
        return {type: self.named(type) for type in get_args(Plant)} if self._graph else {}

    def nodes_under(self, part: Vertex) -> list[str]:
        if not self._graph or part not in self._graph:
            return []
        from networkx import descendants

        return sorted(name for kind, name in descendants(self._graph, part) if kind == "node")

    def above(self, part: Vertex, type: str) -> list[str]:
        """The parts of one type that serve it directly."""
        above = self._graph.pred.get(part, ()) if self._graph else ()
        return sorted(name for kind, name in above if kind == type)

    def shared(self, parts: Iterable[Vertex], type: str) -> str | None:
        """The one part of a type that serves all of these directly, if there is just one."""
        above = {tuple(self.above(part, type)) for part in parts}
        common = set.intersection(*map(set, above)) if above else set()
        return common.pop() if len(common) == 1 else None

    def leaf_of(self, node: str, nic: str) -> str | None:
        """Where no cables are known, a node that is listed under one switch has all its NICs on it."""
        if cables := self.cabling.cables.get(node):
            return cables.get(nic)
        listed = self.cabling.leaves.get(node, ())
        return min(listed) if len(listed) == 1 else None

    def nics_on(self, leaf: str, node: str) -> list[str]:
        return [nic for nic, switch in self.cabling.cables.get(node, {}).items() if switch == leaf]

    def rails_of(self, node: str) -> tuple[str, ...]:
        """The rail of each of a node's cables that is still there; empty for a leaf that carries several."""
        cabling = self.cabling
        cables = cabling.cables.get(node, {}).items()
        return tuple(
            sorted(cabling.rails.get(leaf, "") for nic, leaf in cables if (node, nic) not in cabling.lost)
        )

    def _edges(self, switches: dict[str, Vertex], machines: MachineIndex) -> list[tuple[Vertex, Vertex]]:
        cabling = self.cabling
        edges = [
            (switches[upper], switches[lower]) for upper, below in cabling.below.items() for lower in below
        ]
        edges += [(("rail", rail), switches[leaf]) for leaf, rail in cabling.rails.items()]
        for name in {*cabling.cables, *cabling.leaves}:
            leaves, node = (
                (*cabling.cables.get(name, {}).values(), *cabling.leaves.get(name, ())),
                ("node", name),
            )
            edges += [(switches[leaf], node) for leaf in leaves]
        edges += [(("nvlink_domain", domain), ("node", name)) for name, domain in self.domains.items()]
        return edges + [(("rack", m.rack), ("node", m.name)) for m in machines if m.rack]


def _plant_edges(supplies: Iterable[Supply], machines: MachineIndex) -> Iterator[tuple[Vertex, Vertex]]:
    """By the inventory, and by what the equipment says that it serves."""
    in_rack = defaultdict(list)
    for machine in machines:
        in_rack[(machine.rack or "").lower()].append(machine.name)
        for account in machines.accounts(machine.name):
            if account.cooling_loop:
                yield ("cooling_loop", account.cooling_loop), ("node", machine.name)
            for feed in account.power_feeds:
                yield ("power_feed", feed), ("node", machine.name)
    for supply in supplies:
        for name in supply.serves:
            nodes = in_rack.get(name.lower()) or filter(machines.__contains__, [machines.name(name)])
            yield from (((supply.kind, supply.name), ("node", node)) for node in nodes)


def _graph(switches: Iterable[Vertex], edges: Iterable[tuple[Vertex, Vertex]]) -> "nx.DiGraph[Vertex]":
    from heeler.topology.bare_graph import BareGraph

    graph = BareGraph()
    graph.add_nodes_from(switches)
    graph.add_edges_from(edges)
    return graph
