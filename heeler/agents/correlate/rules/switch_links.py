"""Put lost cables down to the switch that explains them. Both ends report one, unless an end is down."""

from collections import defaultdict

from heeler.agents.correlate.enriched_finding import Blame, Clue, grouped
from heeler.agents.correlate.rules.shared_parts import charge, episodes
from heeler.events.component import switch_component
from heeler.policies.policy import Policy
from heeler.topology import blast
from heeler.topology.cabling import Cabling
from heeler.topology.fleet import Fleet


def blame_cables(clues: list[Clue], fleet: Fleet, policy: Policy) -> None:
    ends = [clue for clue in clues if clue.component.type == "switch"]
    _clear_both_ends(ends)
    for episode in episodes(ends, policy.correlation.follow, policy):
        losses = _Losses(episode, fleet.fabric.cabling)
        for members in grouped(episode, losses.culprit):
            first = members[0]
            switch = switch_component(losses.culprit(first))
            if losses.is_down(switch.id, members):
                kind = first.fault.wider.get("switch", first.name)
                runs = blast.runs_behind(fleet, switch, first.time)
            else:
                _excuse([clue for clue in members if clue.finding.sensor not in losses.reporting], policy)
                members = [clue for clue in members if clue.finding.sensor in losses.reporting]
                kind, runs = first.name, blast.runs_crossing(fleet, switch.id, first.time)
            charge(members, Blame(switch, kind), policy)
            for clue in members:
                clue.runs = runs


def _clear_both_ends(ends: list[Clue]) -> None:
    """A switch that has been replaced never takes back what it reported, but its peer does."""
    mended = {(clue.finding.sensor, clue.component.id): clue.cleared for clue in ends if clue.cleared}
    for clue in ends:
        time = mended.get((clue.component.id, clue.finding.sensor))
        if not clue.cleared and time and time > clue.finding.last:
            clue.cleared = time


def _excuse(clues: list[Clue], policy: Policy) -> None:
    """The far switch is up and has missed nothing, so its end of the cable now leads somewhere else."""
    for clue in clues:
        clue.fault = policy.catalogue.variant(clue.fault, effect="none", remedy="none")


class _Losses:
    def __init__(self, ends: list[Clue], cabling: Cabling) -> None:
        self._cabling = cabling
        self._peers: dict[str, set[str]] = defaultdict(set)
        self.reporting = {clue.component.id for clue in ends}
        for clue in ends:
            self._peers[clue.component.id].add(clue.finding.sensor)
            self._peers[clue.finding.sensor].add(clue.component.id)
        self._share = {
            name: len(lost) / len(lost.union(cabling.peers.get(name, ())))
            for name, lost in self._peers.items()
        }

    def culprit(self, clue: Clue) -> str:
        """The lower switch, unless the upper is down or has lost most of its peers."""
        cabling, ends = self._cabling, (clue.component.id, clue.finding.sensor)
        lower, upper = sorted(ends, key=lambda name: (cabling.levels.get(name, 1), name))
        for end in (lower, upper):
            if end in cabling.down or (end not in self.reporting and self._share[end] == 1):
                return end
        mostly_gone = len(self._peers[upper]) > 1 and self._share[upper] > max(self._share[lower], 0.5)
        return upper if mostly_gone else lower

    def is_down(self, switch: str, clues: list[Clue]) -> bool:
        """Or was, if all its peers missed it and it has come back."""
        missed = switch not in self.reporting and self._share[switch] == 1
        return switch in self._cabling.down or (missed and all(clue.cleared for clue in clues))
