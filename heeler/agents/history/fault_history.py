"""Each node's record of faults, for the hazard. A GPU takes its part of the record with it."""

from collections import defaultdict
from collections.abc import Collection, Iterable
from datetime import datetime
from functools import cached_property
from itertools import chain

from heeler.agents.correlate.diagnosis import Diagnosis
from heeler.agents.correlate.enriched_finding import EnrichedFinding, grouped
from heeler.agents.correlate.rules.lemons import as_history, is_hazard_fault
from heeler.agents.state.rows import PastFault
from heeler.agents.state.store import State
from heeler.events.duration import hours
from heeler.topology.fleet import Fleet
from heeler.topology.identity import portable_names


class FaultHistory:
    def __init__(self, state: State, held: Collection[Diagnosis], fleet: Fleet) -> None:
        self._state, self._diagnoses, self._fleet = state, held, fleet

    def by_node(self) -> dict[str, list[PastFault]]:
        """One for each incident, in order of time, under the node that has the part now."""
        return self._sorted_out(self._state.past_faults.values(), chain.from_iterable(self._held.values()))

    def on(self, node: str | None) -> list[PastFault]:
        """One node's, for which only its own past faults and its GPUs' are looked at."""
        if node is None:
            return []
        state, facts = self._state, self._fleet.identities.of(node)
        names = {name for _, fact in facts for name in portable_names(fact)}
        closed = [one for one in state.past_faults_on[node] if one.identity not in names]
        closed += (one for name in names for one in state.past_faults_of_part[name] if one.identity)
        held = [finding for finding in self._held.get(node, ()) if finding.identity not in names]
        held += (finding for name in names for finding in self._held_of.get(name, ()))
        return self._sorted_out(closed, held).get(node, [])

    def before(self, nodes: Iterable[str], present: Iterable[Diagnosis]) -> list[PastFault]:
        """Those of other incidents than the ones in hand."""
        own = {finding.raw.id for diagnosis in present for finding in diagnosis.findings}
        return [past_fault for node in nodes for past_fault in self.on(node) if past_fault.id not in own]

    @cached_property
    def _held(self) -> dict[str | None, list[EnrichedFinding]]:
        worst = (finding for one in self._diagnoses for finding in worst_on_each_node(one))
        return {findings[0].node: findings for findings in grouped(worst, lambda finding: finding.node)}

    @cached_property
    def _held_of(self) -> dict[str | None, list[EnrichedFinding]]:
        worst = chain.from_iterable(self._held.values())
        return {
            findings[0].identity: findings for findings in grouped(worst, lambda finding: finding.identity)
        }

    def _sorted_out(
        self, closed: Iterable[PastFault], held: Iterable[EnrichedFinding]
    ) -> dict[str, list[PastFault]]:
        nodes: dict[str, list[PastFault]] = defaultdict(list)
        for past_fault in sorted(
            (*closed, *map(as_history, held)), key=lambda past_fault: (past_fault.time, past_fault.id)
        ):
            if past_fault.hazard_fault and (node := self._holder(past_fault)):
                nodes[node].append(past_fault)
        return dict(nodes)

    def _holder(self, past_fault: PastFault) -> str | None:
        """None once the GPU has been taken out."""
        identities = self._fleet.identities
        seen = identities.whereabouts(past_fault.identity) if past_fault.identity else None
        if seen is None:
            return past_fault.component.node
        time, node, gpu = seen
        return None if identities.replaced(node, gpu, time) else self._fleet.machines.name(node)


def worst_on_each_node(diagnosis: Diagnosis) -> list[EnrichedFinding]:
    worst: dict[str | None, EnrichedFinding] = {}
    for finding in filter(is_hazard_fault, (diagnosis.root, *diagnosis.findings)):
        if finding.node not in worst or finding.fault.severity > worst[finding.node].fault.severity:
            worst[finding.node] = finding
    return list(worst.values())


def ages(failures: Iterable[PastFault], at: datetime) -> tuple[float, ...]:
    return tuple(max(hours(at - past_fault.ended), 0) for past_fault in failures)
