"""The runbook's settings, as `python -m benchmarks.runbook` found them on the tuning seeds of every world."""

from dataclasses import dataclass

from heeler.sim.controls import Remedy, When
from heeler.sim.worlds import DAY, HOUR


@dataclass(frozen=True)
class RunbookSettings:
    reset_first: bool = False
    validate: bool = False
    crashes: int = 2  # this many failures of a node in two weeks send it for repair
    probation: float = DAY
    warnings: float = 2  # this many on a node in a day drain it
    warned_when: When = "after_job"
    warned_remedy: Remedy = "reboot"
    large: int = 2  # a job of fewer nodes is left to finish, unless its node is dead
    slow_by: float = 0.03
    slow_for: float = HOUR
    cap: bool = True  # a node that is throttling
    narrow: str = "restrict"  # or `repair`, or `leave`
    storm_when: When = "at_checkpoint"
    silent_for: float = HOUR  # the watchdog then restarts a job
    named: float = 1  # a node that this many timed-out jobs name in two weeks is drained
    named_remedy: Remedy = "reboot"
    breaker: float = 9  # when this many nodes fail alike at once, none is touched
    hot_breaker: float = 3  # the same for heat
    freeze: float = 2  # this many nodes that fail alike in a day hold a rollout
    leave_before: float = 2 * HOUR  # a cloud's maintenance
