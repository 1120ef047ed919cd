"""Each node's record of faults, for the hazard. A GPU takes its part of the record with it."""

from collections import defaultdict
from collections.abc import Collection, Iterable
from datetime import datetime
from functools import cached_property
from itertools import chain

from heeler.agents.correlate.diagnosis import Diagnosis
from heeler.agents.correlate.enriched_finding import Clue, grouped
from heeler.agents.correlate.rules.lemons import as_history, is_offence, name_of
from heeler.agents.state.rows import Strike
from heeler.agents.state.store import State
from heeler.events.duration import hours
from heeler.topology.fleet import Fleet
from heeler.topology.identity import portable_names


class Offences:
    def __init__(self, state: State, held: Collection[Diagnosis], fleet: Fleet) -> None:
        self._state, self._diagnoses, self._fleet = state, held, fleet

    def by_node(self) -> dict[str, list[Strike]]:
        """One for each incident, in order of time, under the node that has the part now."""
        return self._sorted_out(self._state.strikes.values(), chain.from_iterable(self._held.values()))

    def on(self, node: str | None) -> list[Strike]:
        """One node's, for which only its own strikes and its GPUs' are looked at."""
        if node is None:
            return []
        state, facts = self._state, self._fleet.identities.of(node)
        names = {name for _, fact in facts for name in portable_names(fact)}
        closed = [one for one in state.strikes_on[node] if one.identity not in names]
        closed += (one for name in names for one in state.strikes_of_part[name] if one.identity)
        held = [clue for clue in self._held.get(node, ()) if clue.identity not in names]
        held += (clue for name in names for clue in self._held_of.get(name, ()))
        return self._sorted_out(closed, held).get(node, [])

    def before(self, nodes: Iterable[str], present: Iterable[Diagnosis]) -> list[Strike]:
        """Those of other incidents than the ones in hand."""
        own = {clue.finding.id for diagnosis in present for clue in diagnosis.clues}
        return [strike for node in nodes for strike in self.on(node) if strike.id not in own]

    def repeated_by(self, clue: Clue, strikes: Iterable[Strike]) -> list[Strike]:
        name = clue.identity or clue.part
        return [one for one in strikes if one.fault == clue.kind and name_of(one, self._fleet) == name]

    @cached_property
    def _held(self) -> dict[str | None, list[Clue]]:
        worst = (clue for one in self._diagnoses for clue in worst_on_each_node(one))
        return {clues[0].node: clues for clues in grouped(worst, lambda clue: clue.node)}

    @cached_property
    def _held_of(self) -> dict[str | None, list[Clue]]:
        worst = chain.from_iterable(self._held.values())
        return {clues[0].identity: clues for clues in grouped(worst, lambda clue: clue.identity)}

    def _sorted_out(self, closed: Iterable[Strike], held: Iterable[Clue]) -> dict[str, list[Strike]]:
        nodes: dict[str, list[Strike]] = defaultdict(list)
        for strike in sorted((*closed, *map(as_history, held)), key=lambda strike: (strike.time, strike.id)):
            if strike.offence and (node := self._holder(strike)):
                nodes[node].append(strike)
        return dict(nodes)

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
