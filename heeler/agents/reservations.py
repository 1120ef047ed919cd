"""The spares and the budget that plans share, given out in the order in which they ask."""

from collections.abc import Collection, Mapping
from datetime import datetime

from heeler.policies.policy import Policy
from heeler.topology.fleet import Fleet, Machine


class Reservations:
    def __init__(
        self, fleet: Fleet, policy: Policy, sick: Collection[str], promised: Mapping[str, str]
    ) -> None:
        """`promised` maps each spare that a published plan holds to one of that plan's incidents."""
        self._fleet = fleet
        self._promised = promised
        machines = [machine for machine in fleet.machines() if machine.gpus != 0]
        self.budget = max(1, int(len(machines) * policy.approval.budget + 1e-9))
        self._out = {machine.name for machine in machines if machine.state == "out"}
        self._free = {m.name: m for m in machines if _stands_by(m) and m.name not in sick}

    def out_with(self, nodes: Collection[str]) -> int | None:
        """How many nodes would be out if these were taken too, where that passes the budget."""
        more = sum(node not in self._out for node in nodes)
        return len(self._out) + more if more and len(self._out) + more > self.budget else None

    def spares_for(self, nodes: Collection[str], incidents: Collection[str], at: datetime) -> tuple[str, ...]:
        """A spare for each node, or none at all: a job that is short of one node waits as if it had none."""
        if not nodes:
            return ()
        free = [
            spare
            for name, spare in self._free.items()
            if (name not in self._promised or self._promised[name] in incidents)
            and not self._fleet.runs_on(name, at)
        ]
        if len(free) < len(nodes):
            return ()
        chosen = []
        for node in map(self._fleet.machine, sorted(nodes)):
            fitting = [spare for spare in free if _fits(spare, node)]
            if not fitting:
                return ()
            best = min(
                fitting,
                key=lambda s: (s.name not in self._promised, not s.spare, s.rack != node.rack, s.name),
            )
            free.remove(best)
            chosen.append(best.name)
        return tuple(chosen)

    def take(self, nodes: Collection[str], spares: Collection[str]) -> None:
        self._out.update(nodes)
        for spare in spares:
            del self._free[spare]


def _stands_by(machine: Machine) -> bool:
    return machine.state == "idle" or (machine.state is None and machine.spare)


def _fits(spare: Machine, node: Machine) -> bool:
    same_model = not spare.model or not node.model or spare.model == node.model
    return same_model and (spare.gpus is None or spare.gpus >= (node.gpus or 0))
