"""The nodes and GPUs that have failed, in order of how likely they are to fail again."""

from collections import defaultdict
from collections.abc import Sequence
from datetime import datetime
from math import expm1

from heeler.agents.correlate.diagnosis import Diagnosis
from heeler.agents.correlate.rules.lemons import name_of
from heeler.agents.history.fault_history import FaultHistory, ages
from heeler.agents.state.rows import PastFault
from heeler.agents.state.store import State
from heeler.events.component import Component, node_component
from heeler.events.record import Model, Time
from heeler.policies.policy import Policy
from heeler.topology.fleet import Fleet

_WEEK = 168


class Offender(Model):
    component: Component
    identity: str | None  # a GPU's UUID or serial number
    lemon: bool
    faults: int
    kinds: tuple[str, ...]  # the latest first
    last: Time
    chance: float  # of a fault in its next week of service
    times_usual: float  # that, over the chance for one with a clean record
    state: str  # `sick`, `in_care`, `probation` or `in_service`
    probation_until: Time | None


class Ranking(Model):
    at: Time
    nodes: tuple[Offender, ...]
    gpus: tuple[Offender, ...]


def rank(state: State, fleet: Fleet, policy: Policy, diagnoses: list[Diagnosis], at: datetime) -> Ranking:
    """The nodes and GPUs that have a fault history, with the likeliest to fail again first."""
    ranker = _Ranker(state, fleet, policy, diagnoses, at)
    nodes: list[Offender] = []
    gpus: list[Offender] = []
    for node, record in ranker.fault_history.by_node().items():
        nodes.append(ranker.offender(node, node_component(node), record))
        parts: dict[object, list[PastFault]] = defaultdict(list)
        for past_fault in (past_fault for past_fault in record if past_fault.component.type == "gpu"):
            parts[name_of(past_fault, fleet)].append(past_fault)
        gpus += (ranker.offender(node, ranker.slot(node, own[-1]), own) for own in parts.values())
    return Ranking(at=at, nodes=tuple(sorted(nodes, key=_worst)), gpus=tuple(sorted(gpus, key=_worst)))


class _Ranker:
    def __init__(
        self, state: State, fleet: Fleet, policy: Policy, diagnoses: list[Diagnosis], at: datetime
    ) -> None:
        self._state, self._fleet, self._policy, self._at = state, fleet, policy, at
        self.fault_history = FaultHistory(state, diagnoses, fleet)
        # Those of each incident that is still open, under each of its findings.
        self._open = {
            finding.raw.id: one.unresolved
            for one in diagnoses
            if one.status == "open"
            for finding in one.findings
        }

    def slot(self, node: str, past_fault: PastFault) -> Component:
        """Where the GPU is now."""
        fleet = self._fleet
        seen = fleet.identities.whereabouts(past_fault.identity) if past_fault.identity else None
        return (
            fleet.resolve(Component(type="gpu", node=node, id=seen[2].id)) if seen else past_fault.component
        )

    def offender(self, node: str, part: Component, record: Sequence[PastFault]) -> Offender:
        state, policy = self._state, self._policy
        unresolved = [
            finding for one in record for finding in self._open.get(one.id, ()) if finding.node == node
        ]
        repeats = max((finding.repeats for finding in unresolved), default=0)
        share = self._fleet.gpus(node, policy.jobs.gpus_per_node) if part.type == "gpu" else 1
        usual = policy.hazard.per_day / 24 * _WEEK / max(share, 1)
        # A fault that still stands has not begun to fade.
        since = [0 if one.id in self._open else ages([one], self._at)[0] for one in record]
        chance = -expm1(-usual - policy.hazard.excess(since, _WEEK))
        mark = state.marks.get(f"probation/{node}")
        until = mark.until if mark and mark.until and mark.until > self._at else None
        out = "in_care" if node in state.remediations else "sick" if unresolved else None
        return Offender(
            component=part,
            identity=record[-1].identity if part.type == "gpu" else None,
            lemon=bool(repeats),
            faults=max(len(record), repeats),
            kinds=tuple(dict.fromkeys(one.fault for one in reversed(record))),
            last=max(one.last for one in record),
            chance=round(chance, 4),
            times_usual=round(chance / -expm1(-usual), 1),
            state=out or ("probation" if until else "in_service"),
            probation_until=until,
        )


def _worst(one: Offender) -> tuple[bool, float, str, str]:
    return not one.lemon, -one.chance, one.component.node or "", one.component.id
