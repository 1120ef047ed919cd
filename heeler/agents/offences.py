"""Each node's record of faults, for the hazard. A GPU takes its part of the record with it."""

from collections import defaultdict
from collections.abc import Collection, Iterable
from datetime import datetime
from functools import cached_property

from heeler.agents.clues import Clue
from heeler.agents.dealings import Strike
from heeler.agents.diagnosis import Diagnosis
from heeler.agents.lemons import as_history, is_offence, name_of
from heeler.events.duration import hours
from heeler.topology.fleet import Fleet


class Offences:
    def __init__(self, closed: Collection[Strike], held: Collection[Diagnosis], fleet: Fleet) -> None:
        self._closed, self._held, self._fleet = closed, held, fleet

    @cached_property
    def by_node(self) -> dict[str, list[Strike]]:
        """One for each incident, in order of time, under the node that has the part now."""
        held = (as_history(root) for one in self._held for root in worst_on_each_node(one))
        nodes: dict[str, list[Strike]] = defaultdict(list)
        for strike in sorted((*self._closed, *held), key=lambda strike: (strike.time, strike.id)):
            if strike.offence and (node := self._holder(strike)):
                nodes[node].append(strike)
        return dict(nodes)

    def on(self, node: str | None) -> list[Strike]:
        return self.by_node.get(node or "", [])

    def before(self, nodes: Iterable[str], present: Iterable[Diagnosis]) -> list[Strike]:
        """Those of other incidents than the ones in hand."""
        own = {clue.finding.id for diagnosis in present for clue in diagnosis.clues}
        return [strike for node in nodes for strike in self.on(node) if strike.id not in own]

    def repeated_by(self, clue: Clue, strikes: Iterable[Strike]) -> list[Strike]:
        name = clue.identity or clue.part
        return [one for one in strikes if one.fault == clue.kind and name_of(one, self._fleet) == name]

    def _holder(self, strike: Strike) -> str | None:
        """None once the GPU has been taken out."""
        identities = self._fleet.identities
        seen = identities.whereabouts(strike.identity) if strike.identity else None
        if seen is None:
            return strike.component.node
        time, node, gpu = seen
        return None if identities.replaced(node, gpu, time) else self._fleet.roster.name(node)


def worst_on_each_node(diagnosis: Diagnosis) -> list[Clue]:
    worst: dict[str | None, Clue] = {}
    for clue in filter(is_offence, (diagnosis.root, *diagnosis.clues)):
        if clue.node not in worst or clue.fault.severity > worst[clue.node].fault.severity:
            worst[clue.node] = clue
    return list(worst.values())


def ages(strikes: Iterable[Strike], at: datetime) -> tuple[float, ...]:
    return tuple(max(hours(at - strike.ended), 0) for strike in strikes)
