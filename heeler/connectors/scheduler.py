"""What Slurm and Kubernetes have in common: a fresh look at a node, and whose it is."""

import time
from datetime import datetime, timedelta
from typing import NamedTuple, Protocol

from heeler.connectors import safe_names
from heeler.connectors.connector import Connector, MayAct, Report
from heeler.events.effects import Task
from heeler.events.facts import OUR_REASON
from heeler.events.reasons import is_slurms_own
from heeler.events.record import plain
from heeler.policies.remedies import DONE_TO_NODE

KINDS = frozenset(("contain", "release", "mark", "unmark", "free_spare", "keep_spare", "move_job"))
ON_AN_EMPTY_NODE = frozenset((*DONE_TO_NODE, "validate"))
ON_A_JOB = frozenset(("move_job", "checkpoint"))
STOPPED = Report("blocked", "Heeler is paused, or may no longer do this step")
RUN_IS_OVER = Report("needless", "that run of the job has ended")
# Slurm works out BootTime from the uptime at each registration. No machine boots twice within this.
_JITTER = timedelta(seconds=30)
_MOST_NAMED = 5


class SchedulerView(NamedTuple):
    cordon_reason: str | None  # the reason, as the readers give it
    responding: bool
    boot: str | None
    marks: tuple[str, ...] = ()
    booted: datetime | None = None  # Slurm's boot is a time, and Kubernetes's is only an id
    unfit: bool = False  # Slurm has refused the node, which reports less hardware than it should have

    def is_ours(self, task: Task) -> bool:
        return (self.cordon_reason or "").startswith(OUR_REASON) or (
            task.cordoned and is_slurms_own(self.cordon_reason)
        )

    def off_limits(self, task: Task) -> Report | None:
        """The scheduler may show a mark that no collector has yet read."""
        if "ignore" in self.marks:
            return Report("blocked", f"{task.node} has opted out", self.boot)
        if "maintenance" in self.marks and not task.danger:
            return Report("blocked", f"{task.node} is under maintenance", self.boot)
        return None

    def has_rebooted(self, task: Task) -> bool:
        if self.booted is None:
            return bool(self.boot and task.boot and self.boot != task.boot)
        marks = [task.faulted.timestamp()] if task.faulted else []
        marks += [int(task.boot)] if task.boot and task.boot.isdecimal() else []
        return any((self.booted - _JITTER).timestamp() > mark for mark in marks)

    def foreign(self, task: Task) -> Report | None:
        """The answer to a contain or a release, if another has cordoned the node."""
        if self.cordon_reason is None or self.is_ours(task):
            return None
        if self.cordon_reason == task.adopted:
            return Report("needless", f"someone else has cordoned it: {self.cordon_reason}", self.boot)
        return Report("overruled", self.cordon_reason, self.boot)


class Occupant(NamedTuple):
    job: str
    leaving: bool  # it has been told to end, and has had its time to do so


class Scheduler(Connector, Protocol):
    async def look(self, node: str) -> SchedulerView: ...

    async def occupants(self, task: Task) -> list[Occupant]:
        """The work on the task's node that the task would harm."""

    async def evict_others(self, task: Task, may_act: MayAct) -> Report | None:
        """Before a reboot, move the work that holds no GPU. None if there is none that can move yet."""

    async def is_running(self, task: Task) -> bool:
        """Whether the run of the job that the task means still goes on."""


def reason(task: Task) -> str:
    """One line that reads back as it was written. Slurm drops a closing quote, and signs in brackets."""
    words = plain(task.reason.removeprefix(OUR_REASON), 200).translate(str.maketrans('"[]=', "'():"))
    return " ".join((OUR_REASON, *words.split()))


class SchedulerCheck:
    """Asks the scheduler whether a task is still Heeler's to do, whichever connector will do it."""

    def __init__(self, scheduler: Scheduler, stuck_after: timedelta) -> None:
        self._scheduler, self._stuck_after = scheduler, stuck_after.total_seconds()
        self._leaving: dict[str, tuple[set[Occupant], float]] = {}  # by node, with when they were first seen

    async def objection(self, task: Task) -> Report | None:
        if task.kind not in ON_AN_EMPTY_NODE | ON_A_JOB:
            return None
        node = safe_names.node(task)
        look = await self._scheduler.look(node)
        if not look.is_ours(task) and (look.cordon_reason is None or look.cordon_reason != task.adopted):
            return Report("overruled", look.cordon_reason or "", look.boot)
        if refusal := look.off_limits(task):
            return refusal
        if task.kind in ON_A_JOB and task.faulted and not task.unsettled and look.has_rebooted(task):
            return Report("rebooted", f"{node} has booted since its fault", look.boot)
        if task.kind == "checkpoint" and not await self._scheduler.is_running(task):
            return RUN_IS_OVER
        if task.kind in ON_A_JOB or (task.kind == "reboot" and (task.unsettled or look.has_rebooted(task))):
            return None
        occupants = set(await self._scheduler.occupants(task))
        if not occupants or (task.kind == "reboot" and self._are_stuck(node, occupants)):
            return None
        jobs = sorted({occupant.job for occupant in occupants})
        more = f" and {len(jobs) - _MOST_NAMED} more" if len(jobs) > _MOST_NAMED else ""
        return Report("blocked", f"{node} still runs {', '.join(jobs[:_MOST_NAMED])}{more}", look.boot)

    def _are_stuck(self, node: str, occupants: set[Occupant]) -> bool:
        """Whether the node's jobs have been ending for too long.

        A process that waits on a dead GPU cannot be killed, and only the reboot will end it.
        """
        if not all(occupant.leaving for occupant in occupants):
            return False
        if node not in self._leaving or not occupants <= self._leaving[node][0]:
            self._leaving[node] = occupants, time.monotonic()
        return time.monotonic() - self._leaving[node][1] >= self._stuck_after
