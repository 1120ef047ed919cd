"""Which nodes Heeler may touch just now, and in which mode."""

from collections.abc import Collection
from datetime import datetime
from typing import NamedTuple, get_args

from heeler.agents.state import silences
from heeler.agents.state.rows import NodeRemediation
from heeler.agents.state.store import State
from heeler.events.facts import OUR_REASON
from heeler.events.plan_state import PlanState
from heeler.events.reasons import is_slurms_own
from heeler.events.record import plain
from heeler.policies.execution import Mode
from heeler.policies.policy import Policy
from heeler.topology.fleet import Fleet

MODES: tuple[Mode, ...] = get_args(Mode)


class Blocker(NamedTuple):
    state: PlanState  # the plan's, if all its nodes are blocked
    about: str | None  # None if no approval can lift it
    reason: str


def is_ours(reason: str, remediation: NodeRemediation | None) -> bool:
    """Whether a node that is drained with this reason is Heeler's. Slurm writes its own over any other."""
    cordoned = remediation is not None and remediation.cordoned_at is not None
    return reason.startswith(OUR_REASON) or (cordoned and is_slurms_own(reason))


class NodeAccess:
    def __init__(self, state: State, fleet: Fleet, policy: Policy, now: datetime) -> None:
        self._state, self._fleet, self._policy, self._now = state, fleet, policy, now
        self._marked = [pool for pool in policy.pools.values() if pool.marks]

    def marks(self, node: str) -> frozenset[str]:
        machine = self._fleet.machines[node]
        if not self._marked:
            return machine.marks
        return machine.marks.union(*(pool.marks for pool in self._marked if pool.holds(machine)))

    def is_leased(self, node: str) -> bool:
        return "leased" in self.marks(node) or self._fleet.hosts_guests(node)

    def is_commissioning(self, node: str) -> bool:
        remediation = self._state.remediations.get(node)
        return "commissioning" in self.marks(node) or (
            remediation is not None and remediation.remedy == "validate"
        )

    def commissioning(self) -> set[str]:
        """All such nodes, without a close look at each of the rest."""
        machines = self._fleet.machines
        marked = (machine.name for machine in machines) if self._marked else machines.marked
        return set(filter(self.is_commissioning, {*marked, *self._state.remediations}))

    def may_lend(self, node: str) -> bool:
        """Whether it may be given out as a spare."""
        return not (self.is_leased(node) or self.is_commissioning(node) or self.off_limits(node))

    def mode(self, nodes: Collection[str], faults: Collection[str], remedy: str) -> Mode:
        """The last rule that fits a node and a fault gives their mode. The most cautious mode stands."""
        policy = self._policy
        rules = [rule for rule in reversed(policy.modes) if rule.remedy in (None, remedy)]
        if not rules:
            return policy.mode
        machines = map(self._fleet.machines.__getitem__, nodes)
        pools = {frozenset(name for name, pool in policy.pools.items() if pool.holds(m)) for m in machines}
        modes = (
            next(
                (r.mode for r in rules if r.pool in (None, *among) and r.fault in (None, fault)), policy.mode
            )
            for among in pools or {frozenset()}
            for fault in faults or [""]
        )
        return min(modes, key=MODES.index)

    def off_limits(self, node: str, danger: bool = False) -> str | None:
        """Why no plan may touch the node, even with approval. Maintenance does not hold back a danger."""
        if "ignore" in self.marks(node):
            return f"{node} has opted out."
        if self._fleet.machines.has_left(node):
            return f"{node} has left the cluster."
        if self._state.quarantined and (quarantine := self._state.quarantine_of(node)):
            return f"Heeler has failed on {node}: see {quarantine}."
        if not danger and self.in_maintenance(node, self._now):
            return f"{node} is under maintenance."
        return None

    def in_maintenance(self, node: str, time: datetime) -> bool:
        machine = self._fleet.machines[node]
        windows = (window for window in self._policy.maintenance if window.start <= time < window.end)
        planned = (one for one in self._state.silences.values() if one.maintenance and one.holds_at(time))
        if any(silences.covers(one, machine, self._policy) for one in planned):
            return True
        return "maintenance" in machine.marks or any(window.holds(machine) for window in windows)

    def drained_by_person(self, node: str) -> bool:
        reason = self.foreign(node)
        return reason is not None and self._policy.automation_for(reason) is None

    def foreign(self, node: str) -> str | None:
        """The reason of another's drain. A connector may have seen it before any collector has."""
        machine, change = self._fleet.machines[node], self._state.external_changes.get(node)
        fresher = change and (machine.seen is None or machine.seen <= change.time)
        reason = change.reason if change and fresher else machine.cordon_reason
        return None if reason is None or is_ours(reason, self._state.remediations.get(node)) else reason

    def put_back(self, node: str, since: datetime | None = None) -> bool:
        """Whether someone else has uncordoned it: lately, unless a time is given."""
        change, since = (
            self._state.external_changes.get(node),
            since or self._now - self._policy.correlation.quiet,
        )
        return change is not None and change.reason is None and change.time > since

    def adopts(self, reason: str) -> bool:
        owner = self._policy.automation_for(reason)
        return owner is not None and self._policy.owners[owner].stance == "adopt"

    def blocker(self, node: str, latest: datetime, danger: bool) -> Blocker | None:
        """Why no plan may take the node, or None. `latest` is when the newest of the node's faults began."""
        if reason := self.off_limits(node, danger):
            return Blocker(PlanState.HELD, None, reason)
        closed, change = self.foreign(node), self._state.external_changes.get(node)
        if closed is not None and not self.adopts(closed) and not danger:
            who = self._policy.automation_for(closed) or "Someone else"
            return Blocker(
                PlanState.HELD,
                "drain",
                f'{who} has cordoned {node} ("{plain(closed, 120)}"), and it is theirs.',
            )
        if change and change.by_person and change.time >= latest and not (danger and closed is not None):
            return Blocker(PlanState.CANCELLED, "person", f"Someone has put {node} back in service.")
        return None
