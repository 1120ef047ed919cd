"""What all the steps of one tick share, and what a step can come to."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from typing import Any, Literal, NamedTuple

from heeler.agents.correlate.diagnosis import Diagnosis
from heeler.agents.correlate.enriched_finding import Clue
from heeler.agents.execute.labels_and_caps import Marks
from heeler.agents.execute.task_queue import Board, task_id, trouble
from heeler.agents.state.node_access import Conduct
from heeler.agents.state.rows import Assignment, Attempt, Chart, Ending
from heeler.agents.state.store import State
from heeler.events.effects import Kind
from heeler.events.inbox import Recovery
from heeler.policies.catalogue import HANDS_ON

POLL_TAKES = timedelta(minutes=2)  # a scheduler's answer can be this much older than its stamp


class Verdict(NamedTuple):
    state: Literal["done", "running", "waiting", "stuck", "failed", "untried", "superseded", "overruled"]
    detail: str = ""
    changes: Mapping[str, Any] = {}  # to the chart
    awaits: tuple[str, ...] = ()  # the tasks that are stuck


@dataclass
class Ward:
    conduct: Conduct
    board: Board
    marks: Marks
    sick: Mapping[str, list[tuple[Clue, Diagnosis]]]  # the faults that stand on each node, settled or not
    summaries: Mapping[str, str]  # by action
    uncontained: set[str] = field(default_factory=set)  # jobs with a sick node that still takes work
    unvalidated: set[str] = field(default_factory=set)  # actions with a node that is still being tested
    wakes: list[datetime] = field(default_factory=list)

    def has_come(self, time: datetime) -> bool:
        """If it has not, ask for a tick when it does."""
        if time > self.conduct.now:
            self.wakes.append(time)
        return time <= self.conduct.now

    def clues(self, node: str) -> list[Clue]:
        return [clue for clue, _ in self.sick.get(node, ())]

    def ask(self, chart: Chart, kind: Kind, **fields: Any) -> Assignment:
        """A task on the chart's node."""
        return self.ask_as(node_task(chart, kind), chart, kind, **fields)

    def ask_as(self, id: str, chart: Chart, kind: Kind, **fields: Any) -> Assignment:
        fields |= {"node": chart.node, "adopted": chart.adopted, "cordoned": chart.closed is not None}
        return self.board.want(id, kind, chart.action, danger=chart.danger, **fields)

    def judge(self, chart: Chart, assignment: Assignment, **changes: Any) -> Verdict:
        """What a task that the plan cannot do without has come to."""
        if assignment.succeeded:
            return Verdict("done", changes=changes)
        if assignment.result is None:
            return Verdict("running", assignment.detail)
        if assignment.result == "rebooted" and assignment.task.faulted:
            self._note_boot(assignment, assignment.task.faulted)
            return Verdict("running", assignment.detail, changes={"boot": assignment.boot})
        if assignment.result != "overruled":
            return Verdict("stuck", trouble(assignment), awaits=(assignment.task.id,))
        reason = assignment.detail
        self.board.reopen(assignment.task.id)  # a job's task may yet be wanted for another node
        asked_for = chart.remedy == "validate" and not chart.scheduled and not chart.done
        if assignment.task.node != chart.node or (reason and (asked_for or self.conduct.adopts(reason))):
            self.wakes.append(self.conduct.now + self.conduct.policy.execution.retry_after * (not reason))
            return Verdict(
                "running", changes={"adopted": reason} if assignment.task.node == chart.node else {}
            )
        return Verdict("overruled", reason)

    def _note_boot(self, assignment: Assignment, faulted: datetime) -> None:
        """A connector has seen a boot that no log has shown. It came at some time after the fault."""
        task, now = assignment.task, self.conduct.now
        self.conduct.state.recoveries[f"{task.id}/{assignment.turn}"] = Recovery(
            cluster=self.board.cluster, time=faulted + timedelta.resolution, received=now, node=task.node
        )
        self.board.reopen(task.id)
        self.wakes.append(now)


def node_task(chart: Chart, kind: str) -> str:
    return task_id(kind, chart.node, (chart.first_started or chart.started).timestamp(), chart.round)


def is_treated(chart: Chart, state: State) -> bool:
    """Whether its remedy has begun, after which the node goes through with it whatever the plan says."""
    if chart.remedy not in HANDS_ON:
        return False
    assignment = state.tasks.get(node_task(chart, "ticket" if chart.remedy == "repair" else chart.remedy))
    return chart.remedy in chart.done or (assignment is not None and assignment.touched)


def is_rebooting(chart: Chart, state: State, time: datetime) -> bool:
    """Whether a listing of that time may show the node as its reboot left it, before it was drained again."""
    reboot = state.tasks.get(node_task(chart, "reboot"))
    if reboot is None:
        return False
    return reboot.claim is not None or (reboot.result == "done" and time < reboot.changed + POLL_TAKES)


def may_be_closed(chart: Chart, state: State) -> bool:
    """By Heeler, and from the claim on, so that a plan which ends just then still opens it again."""
    closing = state.tasks.get(node_task(chart, "contain"))
    unsure = closing is not None and closing.touched and closing.result not in ("overruled", "unsupported")
    return chart.closed is not None or (unsure and chart.adopted is None)


def is_capped(chart: Chart, state: State) -> bool:
    return chart.remedy in HANDS_ON and f"power_cap/{chart.node}" in state.marks


def attempt(chart: Chart, result: Ending, now: datetime, detail: str = "") -> Attempt:
    return Attempt(
        node=chart.node,
        action=chart.action,
        remedy="none" if chart.remedy == "validate" else chart.remedy,
        findings=() if result == "released" else chart.findings,
        faults=chart.faults,
        remedied=chart.remedied or now,
        ended=now,
        result=result,
        detail=detail,
    )


def remedies_in_progress(state: State, now: datetime) -> dict[str, Attempt]:
    """The remedies that have begun and not ended, by node.

    A node that waits under a power cap is among them, since the cap hides the heat that it answers.
    """
    busy = (chart for chart in state.charts.values() if is_treated(chart, state) or is_capped(chart, state))
    return {chart.node: attempt(chart, "under_way", now) for chart in busy}
