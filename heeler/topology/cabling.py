"""Which switch each NIC is cabled to, how the switches are joined, and which rail each leaf carries."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable
from datetime import datetime
from functools import lru_cache
from itertools import pairwise

from heeler.events.hardware import Group, Nics, Wiring
from heeler.topology import hostlist
from heeler.topology.nodes import Conflict, MachineIndex
from heeler.topology.surveys import Surveys

_MANAGED = re.compile(r"MF\d*;([^:]+):.*")  # a managed switch describes itself as MF0;NAME:MODEL/U1
_NUMBERED_NIC = re.compile(r"mlx\d_(\d{1,4})|HCA-(\d{1,4})")


class Cabling:
    """A survey of the fabric is believed before a list that people keep."""

    def __init__(
        self,
        surveyed: Iterable[tuple[datetime, Wiring]],
        nics: Iterable[Nics],
        tree: Iterable[Group],
        machines: MachineIndex,
    ) -> None:
        self.cables: dict[str, dict[str, str]] = defaultdict(dict)  # node -> NIC -> switch
        self.lost: set[tuple[str, str]] = set()  # the NICs that the latest survey did not find
        self.leaves: dict[str, set[str]] = defaultdict(set)  # of the nodes whose NICs are not known
        self.below: dict[str, set[str]] = defaultdict(set)  # switch -> the switches under it
        self.peers: dict[str, tuple[str, ...]] = {}  # switch -> those that a survey found it cabled to
        self.levels: dict[str, int] = {}  # a leaf is 1
        self.conflicts: list[Conflict] = []
        self._machines = machines
        surveys = Surveys(surveyed)
        self.severed, self.down, self.unreached = surveys.severed, surveys.down, surveys.unreached
        # The newest come first, so a cable that has been moved is found where it now is.
        self._survey(surveys.switches, nics)
        self._layer(surveys.switches)
        short = Counter(map(short_name, self.levels))
        self._names = {short_name(name): name for name in self.levels if short[short_name(name)] == 1}
        self._joined = False
        self._take_lists()
        self._take_tree(tree)
        if self._joined:
            self._level_afresh()
        self.levels |= dict.fromkeys(self.below.keys() - self.levels.keys(), 1)
        self.rails = self._find_rails()

    def switch(self, name: str) -> str:
        """The switch that a name means.

        People call a switch by its host name, which is only a part of its description.
        """
        return name if name in self.levels else self._names.get(name.lower(), name)

    def _survey(self, switches: list[Wiring], nics: Iterable[Nics]) -> None:
        owners = {
            guid: (fact.node, nic)
            for fact in sorted(nics, key=lambda fact: fact.node)
            for nic, guid in fact.guids.items()
        }
        for lost in (False, True):
            for switch in switches:
                for host, nic, guid in switch.lost if lost else switch.nics:
                    host, nic = owners.get(guid or 0) or (host, nic)
                    if not host or not nic:
                        continue
                    node = self._machines.name(host)
                    if lost and nic not in self.cables[node]:
                        self.lost.add((node, nic))
                    first = self.cables[node].setdefault(nic, switch.name)
                    if first != switch.name and not lost:
                        self._differ(node, f"{nic} of {node} was found on both {first} and {switch.name}")

    def _layer(self, switches: list[Wiring]) -> None:
        """Count up from the leaves. A spine may have a management host or two, and is still a spine."""
        hosts = Counter({switch.name: len(switch.nics) + len(switch.lost) for switch in switches})
        peers = self.peers = {switch.name: switch.peers for switch in reversed(switches)}
        for name in sorted({peer for switch in switches for peer in switch.peers} - peers.keys()):
            peers[name] = tuple(switch.name for switch in switches if name in switch.peers)
        layer = {
            name
            for name, others in peers.items()
            if hosts[name] and (hosts[name] * 4 > len(others) or all(hosts[name] >= hosts[o] for o in others))
        }
        level = 1
        while layer:
            self.levels |= dict.fromkeys(layer, level)
            layer = set().union(*(peers[name] for name in layer)) - self.levels.keys()
            level += 1
        for name, others in peers.items():
            level = self.levels.setdefault(name, 1)
            self.below[name] = {o for o in others if self.levels.get(o, 1) < level} if level > 1 else set()

    def _take_lists(self) -> None:
        for node in sorted(machine.name for machine in self._machines):
            for account in self._machines.accounts(node):
                for nic, listed in account.cables:
                    found = self.cables[node].setdefault(nic, self.switch(listed))
                    self.below.setdefault(found, set())
                    if found != self.switch(listed):
                        self._differ(node, f"{nic} of {node} is listed on {listed}, and was found on {found}")
                if path := [self.switch(name) for name in account.switches]:
                    self._hang(node, path[0], f"the {account.source}")
                    for lower, upper in pairwise(path):
                        self._join(upper, lower)

    def _take_tree(self, tree: Iterable[Group]) -> None:
        for group in tree:
            switch = self.switch(group.name)
            self.below.setdefault(switch, set())
            for node in hostlist.expand(group.nodes):
                self._hang(self._machines.name(node), switch, "topology.conf")
            for lower in hostlist.expand(group.switches):
                self._join(switch, self.switch(lower))

    def _hang(self, node: str, leaf: str, source: str) -> None:
        self.below.setdefault(leaf, set())
        cabled = self.cables.get(node, {}).values()
        if leaf in self.peers and cabled and leaf not in cabled:
            self._differ(node, f"By {source} {node} is on {leaf}, and no cable was found between them")
        elif leaf not in cabled:
            self.leaves[node].add(leaf)

    def _join(self, upper: str, lower: str) -> None:
        self._joined = True
        self.below.setdefault(lower, set())
        self.below[upper].add(lower)

    def _level_afresh(self) -> None:
        """Level by level, upwards. Switches that are listed as lying under themselves lose those links."""
        import networkx as nx  # slow to load, and most inputs have no fabric

        graph: nx.DiGraph[str] = nx.DiGraph(self.below)
        for group in list(nx.strongly_connected_components(graph)):
            if circle := self.below[first := min(group)] & group:
                self._differ(first, f"The switches under {first} go round in a circle, through {min(circle)}")
                graph.remove_edges_from(list(graph.subgraph(group).edges))
                self.below |= {name: self.below[name] - group for name in group}
        for level, names in enumerate(nx.topological_generations(graph.reverse(copy=False)), 1):
            self.levels |= dict.fromkeys(names, level)

    def _find_rails(self) -> dict[str, str]:
        """Each leaf's rail.

        A leaf carries a rail if over two thirds of its NICs have the same place in their nodes.
        """
        places: dict[str, list[str]] = defaultdict(list)
        for cables in self.cables.values():
            for nic, leaf in cables.items():
                places[leaf].append(nic)
        rails, strays = {}, set()
        for leaf, seen in places.items():
            ((place, count),) = Counter(map(_place, seen)).most_common(1)
            if count * 3 > len(seen) * 2:
                rails[leaf] = place
                strays.update([leaf] if count < len(seen) else [])
        most = len(set(rails.values())) // 2 + 1  # a management host has a NIC or two, on any rail
        for node, cables in self.cables.items() if strays else ():
            for nic, leaf in cables.items():
                if leaf in strays and len(cables) >= most and rails[leaf] != _place(nic):
                    self._differ(
                        node, f"{nic} of {node} is cabled to {leaf}, which carries rail {rails[leaf]}"
                    )
        return rails

    def _differ(self, about: str, text: str) -> None:
        self.conflicts.append(Conflict(about, text + "."))


def short_name(switch: str) -> str:
    return _MANAGED.sub(r"\1", switch).lower()


@lru_cache(maxsize=1024)
def _place(nic: str) -> str:
    """The driver counts its adapters from mlx5_0, and older node descriptions from HCA-1."""
    match = _NUMBERED_NIC.fullmatch(nic)
    return nic if match is None else match[1] or str(int(match[2]) - 1)
