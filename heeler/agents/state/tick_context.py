"""What every stage of one tick reads."""

from dataclasses import dataclass
from datetime import datetime
from functools import cached_property

from heeler.agents.state.node_access import NodeAccess
from heeler.agents.state.store import State
from heeler.policies.policy import Policy
from heeler.topology.fleet import Fleet


@dataclass(frozen=True)
class TickContext:
    state: State
    fleet: Fleet
    policy: Policy
    now: datetime

    @cached_property
    def access(self) -> NodeAccess:
        return NodeAccess(self.state, self.fleet, self.policy, self.now)

    def wake_at(self, time: datetime) -> None:
        """Ask for a tick by that time."""
        self.state.wake_at(time)

    def has_come(self, time: datetime) -> bool:
        """Whether the time has come. If it has not, ask for a tick when it does."""
        if time > self.now:
            self.wake_at(time)
        return time <= self.now
