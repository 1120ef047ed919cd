"""The nodes that may be out of service, given out in the order in which plans ask."""

from collections.abc import Collection

from heeler.policies.policy import Policy
from heeler.topology.fleet import Fleet


class Budget:
    def __init__(self, fleet: Fleet, policy: Policy) -> None:
        machines = [machine for machine in fleet.roster if machine.gpus != 0 and not machine.tray]
        self.nodes = max(1, int(len(machines) * policy.approval.budget + 1e-9))
        self._out = {machine.name for machine in machines if machine.state == "out"}

    def out_with(self, nodes: Collection[str]) -> int | None:
        """How many nodes would be out if these were taken too, where that passes the budget."""
        more = sum(node not in self._out for node in nodes)
        return len(self._out) + more if more and len(self._out) + more > self.nodes else None

    def take(self, nodes: Collection[str]) -> None:
        self._out.update(nodes)
