"""The fleet graph above the nodes: switches, rails, racks and NVLink domains. An edge reads "serves"."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from functools import cache

import networkx as nx

from heeler.topology.cabling import Cabling
from heeler.topology.roster import Conflict, Roster

Vertex = tuple[str, str]  # a component's type and id

_NOTHING: dict[str, object] = {}


class Fabric:
    def __init__(
        self, cabling: Cabling, domains: Mapping[str, str], conflicts: Iterable[Conflict], roster: Roster
    ) -> None:
        self.cabling, self.domains = cabling, domains
        self.conflicts: dict[str, list[Conflict]] = defaultdict(list)
        for conflict in sorted({*cabling.conflicts, *conflicts}):
            self.conflicts[conflict.about].append(conflict)
        self.graph: nx.DiGraph[Vertex] = nx.DiGraph()
        # Edges carry no data, and a dictionary for each would double the graph's size.
        vars(self.graph)["edge_attr_dict_factory"] = lambda: _NOTHING
        vertex = cache(lambda *parts: parts)
        self.graph.add_nodes_from(vertex("switch", name) for name in cabling.levels)
        self.graph.add_edges_from((vertex(a, b), vertex(c, d)) for a, b, c, d in self._edges(roster))

    def named(self, type: str) -> list[str]:
        return sorted(name for kind, name in self.graph if kind == type)

    def nodes_under(self, part: Vertex) -> list[str]:
        below = nx.descendants(self.graph, part) if part in self.graph else ()
        return sorted(name for kind, name in below if kind == "node")

    def above(self, part: Vertex, type: str) -> list[str]:
        """The parts of one type that serve it directly."""
        return sorted(name for kind, name in self.graph.pred.get(part, ()) if kind == type)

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

    def _edges(self, roster: Roster) -> Iterator[tuple[str, str, str, str]]:
        cabling = self.cabling
        for upper, lowers in cabling.below.items():
            yield from (("switch", upper, "switch", lower) for lower in lowers)
        for node, cables in cabling.cables.items():
            yield from (("switch", leaf, "node", node) for leaf in cables.values())
        for node, leaves in cabling.leaves.items():
            yield from (("switch", leaf, "node", node) for leaf in leaves)
        yield from (("rail", rail, "switch", leaf) for leaf, rail in cabling.rails.items())
        yield from (("nvlink_domain", domain, "node", node) for node, domain in self.domains.items())
        yield from (("rack", machine.rack, "node", machine.name) for machine in roster if machine.rack)
