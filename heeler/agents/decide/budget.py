"""What plans may take without asking, given out in the order in which they ask."""

from collections.abc import Collection
from datetime import timedelta
from typing import NamedTuple

from heeler.agents.state.tick_context import TickContext
from heeler.events.record import Model
from heeler.wording import usd

HOUR = timedelta(hours=1)


class _Allowance(NamedTuple):
    where: str
    members: set[str] | None  # None for the whole cluster, which has nodes that no one has listed
    most: int
    out: set[str]


class Use(Model):
    """How much of each of the cluster's budgets is taken. Drains and dollars are those of the last hour."""

    out: int
    most_out: int
    drains: int
    most_drains: int
    usd: float
    most_usd: float


class Budget:
    def __init__(self, context: TickContext) -> None:
        self._context, self._limits = context, context.policy.approval
        state, machines = context.state, context.fleet.machines
        apart = machines.workless.union(filter(machines.__contains__, context.access.commissioning()))
        self._ours = set(state.remediations)
        out = {*filter(self._is_counted, self._ours), *(machines.in_state["out"] - apart)}
        self._allowances = [
            _Allowance("", None, _share(len(machines) - len(apart), self._limits.budget), out)
        ]
        for name, pool in context.policy.pools.items():
            if pool.budget is not None:
                members = {machine.name for machine in machines if pool.holds(machine)} - apart
                most = _share(len(members), pool.budget)
                self._allowances.append(_Allowance(f" of the pool {name}", members, most, out & members))
        recent = [spend for spend in state.spending.values() if context.now - spend.time < HOUR]
        self._drains, self._usd = sum(one.nodes for one in recent), sum(one.usd for one in recent)

    @property
    def use(self) -> Use:
        whole, limits = self._allowances[0], self._limits
        return Use(
            out=len(whole.out),
            most_out=whole.most,
            drains=self._drains,
            most_drains=limits.drains_per_hour,
            usd=self._usd,
            most_usd=limits.usd_per_hour,
        )

    def passed_by(self, nodes: Collection[str], own_usd: float) -> str | None:
        """Which budget a plan would pass, as a sentence."""
        nodes, limits = [node for node in nodes if self._is_counted(node)], self._limits
        for where, members, most, out in self._allowances:
            more = sum(node not in out and (members is None or node in members) for node in nodes)
            if more and len(out) + more > most:
                return (
                    f"It would leave {len(out) + more} nodes{where} out of service, and the budget is {most}."
                )
        if (more := self.drains(nodes)) and self._drains + more > limits.drains_per_hour:
            drains = self._drains + more
            return f"It would make {drains} drains in an hour, and the budget is {limits.drains_per_hour}."
        if 0 < own_usd <= limits.threshold_usd and self._usd + own_usd > limits.usd_per_hour:
            spent, most_usd = usd(self._usd + own_usd), usd(limits.usd_per_hour)
            return f"It would bring this hour's plans to {spent}, and the budget is {most_usd}."
        return None

    def drains(self, nodes: Collection[str]) -> int:
        return sum(node not in self._ours and self._is_counted(node) for node in nodes)

    def take(self, nodes: Collection[str]) -> None:
        for allowance in self._allowances:
            members = allowance.members
            allowance.out.update(
                n for n in nodes if self._is_counted(n) and (members is None or n in members)
            )

    def spend(self, drains: int, own_usd: float) -> None:
        self._drains += drains
        self._usd += own_usd

    def _is_counted(self, node: str) -> bool:
        return not self._context.access.is_commissioning(node) and not self._context.fleet.machines.has_left(
            node
        )


def _share(nodes: int, share: float) -> int:
    return max(1, int(nodes * share + 1e-9))
