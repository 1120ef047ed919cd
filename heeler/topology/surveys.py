"""What the surveys of a fabric say of its switches: which are down, out of the survey's reach, or removed.

A survey reaches only the switches that are joined to the host that runs it. Each switch's `Wiring` is as
the latest survey that changed it left it, so the two ends of a cable can disagree. The later one is right.
"""

from collections.abc import Iterable
from datetime import datetime

from heeler.events.hardware import Wiring


class Surveys:
    def __init__(self, surveyed: Iterable[tuple[datetime, Wiring]]) -> None:
        newest_first = sorted(surveyed, key=lambda entry: (entry[0], entry[1].guid), reverse=True)
        self._latest = {switch.name: (time, switch) for time, switch in reversed(newest_first)}
        removed = self._removed()
        self.switches = [switch for _, switch in newest_first if switch.name not in removed]
        self.severed = {frozenset((switch.name, peer)) for switch in self.switches for peer in switch.gone}
        self.down: set[str] = set()
        self.unreached: set[str] = set()  # the survey was cut off from them, and says nothing of them
        self._judge_missing()

    def _removed(self) -> set[str]:
        """The switches that the rest of the fabric no longer lists, even as lost."""
        dropped = [
            (name, peer)
            for name, (time, switch) in self._latest.items()
            for peer in switch.peers
            if self._is_later(peer, time) and name not in self._latest[peer][1].peers
        ]
        sides = self._sides(without=dropped)
        return {one for name, peer in dropped if len(sides[name]) < len(sides[peer]) for one in sides[name]}

    def _judge_missing(self) -> None:
        """Sort the missing switches into those that are down and those that the survey did not reach.

        A switch is missing if a peer has lost it, and it was not in that survey to lose the peer too.

        It is down, unless the survey missed the larger part of the fabric through several switches at once.
        That is likelier to be a survey from behind a leaf that has lost its uplinks.
        """
        lost = [
            (switch.name, peer)
            for time, switch in self._latest.values()
            for peer in switch.gone
            if self._is_earlier(peer, time) and self._is_cabled(peer, switch.name)
        ]
        missing = {peer for _, peer in lost}
        sides = self._sides(without=[(one.name, peer) for one in self.switches for peer in one.gone])
        for name, peer in lost:
            is_cut_off = len(sides[name]) < len(sides[peer]) and len(missing & sides[peer]) > 1
            (self.unreached if is_cut_off else self.down).add(peer)

    def _is_later(self, switch: str, time: datetime) -> bool:
        return switch in self._latest and self._latest[switch][0] > time

    def _is_earlier(self, switch: str, time: datetime) -> bool:
        return switch in self._latest and self._latest[switch][0] < time

    def _is_cabled(self, switch: str, peer: str) -> bool:
        wiring = self._latest[switch][1]
        return peer in wiring.peers and peer not in wiring.gone

    def _sides(self, without: list[tuple[str, str]]) -> dict[str, set[str]]:
        """For each switch, all those that it can reach once some links are taken away."""
        if not without:
            return {}
        from networkx import Graph, connected_components  # slow to load, and most inputs have no fabric

        graph: Graph[str] = Graph({name: switch.peers for name, (_, switch) in self._latest.items()})
        graph.remove_edges_from(without)
        return {name: side for side in connected_components(graph) for name in side}
