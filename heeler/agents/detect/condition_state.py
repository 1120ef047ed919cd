"""The state of a fault that polls show. As with an alert, it is pending, firing or resolved."""

from datetime import datetime
from enum import Enum, auto
from typing import NamedTuple, Self


class ConditionState(Enum):
    PENDING = auto()  # polls show the fault, but it has not yet lasted long enough
    FIRING = auto()
    RESOLVED = auto()


class Condition(NamedTuple):
    state: ConditionState
    since: datetime  # while it is firing, when that was last recorded
    polls: int = 0  # while pending: those that showed the fault, less those that did not
    severity: float = 0  # while firing: the share of its speed that the part has lost, or 1

    @classmethod
    def pending(cls, since: datetime, polls: int = 1) -> Self:
        return cls(ConditionState.PENDING, since, polls) if polls else cls.resolved(since)

    @classmethod
    def firing(cls, since: datetime, severity: float) -> Self:
        return cls(ConditionState.FIRING, since, severity=severity)

    @classmethod
    def resolved(cls, since: datetime) -> Self:
        return cls(ConditionState.RESOLVED, since)

    # A condition is stored as a time and one number: its severity, or minus its polls, or zero.

    @classmethod
    def from_stored(cls, since: datetime, number: float) -> Self:
        return cls.firing(since, number) if number > 0 else cls.pending(since, round(-number))

    def to_stored(self) -> tuple[datetime, float]:
        return self.since, self.severity - self.polls
