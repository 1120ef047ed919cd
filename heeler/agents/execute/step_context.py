"""What all the steps of one tick share, and what a step can come to."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from typing import Any, Literal, NamedTuple

from heeler.agents.correlate.diagnosis import Diagnosis
from heeler.agents.correlate.enriched_finding import EnrichedFinding
from heeler.agents.execute.labels_and_caps import LabelsAndCaps, MarkKind
from heeler.agents.execute.task_queue import TaskQueue, task_id, trouble
from heeler.agents.state.rows import Attempt, AttemptResult, NodeRemediation, TaskState
from heeler.agents.state.store import State
from heeler.agents.state.tick_context import TickContext
from heeler.agents.state.writers import finding_records
from heeler.events.effects import Kind
from heeler.events.inbox import Recovery
from heeler.policies.remedies import NEEDS_EMPTY_NODE, row_of
from heeler.topology import blast

POLL_TAKES = timedelta(minutes=2)  # a scheduler's answer can be this much older than its stamp


class StepResult(NamedTuple):
    state: Literal["done", "running", "waiting", "stuck", "failed", "untried", "superseded", "overruled"]
    detail: str = ""
    changes: Mapping[str, Any] = {}  # to the remediation
    awaits: tuple[str, ...] = ()  # the tasks that are stuck


@dataclass(frozen=True)
class StepContext(TickContext):
    task_queue: TaskQueue
    marks: LabelsAndCaps
    sick: Mapping[
        str, list[tuple[EnrichedFinding, Diagnosis]]
    ]  # the faults that stand on each node, settled or not
    summaries: Mapping[str, str]  # by action
    uncontained: set[str] = field(default_factory=set)  # jobs with a sick node that still takes work
    unvalidated: set[str] = field(default_factory=set)  # actions with a node that is still being tested

    def findings(self, node: str) -> list[EnrichedFinding]:
        return [finding for finding, _ in self.sick.get(node, ())]

    def mark(self, node: str, kind: MarkKind, action: str) -> TaskState:
        """A restriction also names the GPUs that it is about, where those are not all of the node's."""
        parts = [one.component for one in self.findings(node) if one.fault.eased_by == "restrict"]
        behind = [blast.gpus_behind(self.fleet, part) for part in parts] if kind == "restricted" else []
        gpus = (
            self.fleet.identities.find(node, id) for ids in behind if None not in behind for id in ids or ()
        )
        return self.marks.ensure(
            node, kind, action, gpus=tuple(sorted({gpu.uuid for gpu in gpus if gpu and gpu.uuid}))
        )

    def ask(self, remediation: NodeRemediation, kind: Kind, **fields: Any) -> TaskState:
        """A task on the remediation's node."""
        return self.ask_as(node_task(remediation, kind), remediation, kind, **fields)

    def ask_as(self, id: str, remediation: NodeRemediation, kind: Kind, **fields: Any) -> TaskState:
        fields |= {
            "node": remediation.node,
            "vendor": self.fleet.vendor(remediation.node),
            "adopted": remediation.adopted,
            "cordoned": remediation.cordoned_at is not None,
        }
        return self.task_queue.ensure(id, kind, remediation.action, danger=remediation.danger, **fields)

    def judge(self, remediation: NodeRemediation, task_state: TaskState, **changes: Any) -> StepResult:
        """What a task that the plan cannot do without has come to."""
        if task_state.succeeded:
            return StepResult("done", changes=changes)
        if task_state.result is None:
            return StepResult("running", task_state.detail)
        if task_state.result == "rebooted" and task_state.task.faulted:
            self._note_boot(task_state, task_state.task.faulted)
            return StepResult("running", task_state.detail, changes={"boot": task_state.boot})
        if task_state.result != "overruled":
            return StepResult("stuck", trouble(task_state), awaits=(task_state.task.id,))
        reason = task_state.detail
        self.task_queue.reopen(task_state.task.id)  # a job's task may yet be wanted for another node
        asked_for = remediation.remedy == "validate" and not remediation.scheduled and not remediation.done
        if task_state.task.node != remediation.node or (reason and (asked_for or self.access.adopts(reason))):
            self.wake_at(self.now if reason else self.now + self.policy.execution.retry_after)
            return StepResult(
                "running", changes={"adopted": reason} if task_state.task.node == remediation.node else {}
            )
        return StepResult("overruled", reason)

    def _note_boot(self, task_state: TaskState, faulted: datetime) -> None:
        """Record a boot that a connector has seen and no log has shown.

        It came at some time after the fault.
        """
        task, now = task_state.task, self.now
        boot = Recovery(
            cluster=self.task_queue.cluster, time=faulted + timedelta.resolution, received=now, node=task.node
        )
        finding_records.add_recovery(self.state, f"{task.id}/{task_state.turn}", boot)
        self.task_queue.reopen(task.id)
        self.wake_at(now)


def node_task(remediation: NodeRemediation, kind: str) -> str:
    return task_id(
        kind,
        remediation.node,
        (remediation.first_started or remediation.started).timestamp(),
        remediation.round,
    )


def remedy_started(remediation: NodeRemediation, state: State) -> bool:
    """Whether its remedy has begun, after which the node goes through with it whatever the plan says."""
    if remediation.remedy not in NEEDS_EMPTY_NODE:
        return False
    task_state = state.tasks.get(node_task(remediation, row_of(remediation.remedy).task or ""))
    return remediation.remedy in remediation.done or (task_state is not None and task_state.touched)


def nodes_in_remedy(state: State) -> frozenset[str]:
    """The nodes whose remedy has begun."""
    remediations = state.remediations.items()
    return frozenset(node for node, remediation in remediations if remedy_started(remediation, state))


def is_rebooting(remediation: NodeRemediation, state: State, time: datetime) -> bool:
    """Whether a listing of that time may show the node as its reboot left it, before it was drained again."""
    reboot = state.tasks.get(node_task(remediation, "reboot"))
    if reboot is None:
        return False
    return reboot.claim is not None or (reboot.result == "done" and time < reboot.changed + POLL_TAKES)


def may_be_cordoned(remediation: NodeRemediation, state: State) -> bool:
    """By Heeler, and from the claim on, so that a plan which ends just then still uncordons it."""
    cordon = state.tasks.get(node_task(remediation, "contain"))
    unsure = cordon is not None and cordon.touched and cordon.result not in ("overruled", "unsupported")
    return remediation.cordoned_at is not None or (unsure and remediation.adopted is None)


def is_capped(remediation: NodeRemediation, state: State) -> bool:
    return remediation.remedy in NEEDS_EMPTY_NODE and f"power_cap/{remediation.node}" in state.marks


def attempt(remediation: NodeRemediation, result: AttemptResult, now: datetime, detail: str = "") -> Attempt:
    return Attempt(
        node=remediation.node,
        action=remediation.action,
        remedy="none" if remediation.remedy == "validate" else remediation.remedy,
        findings=() if result == "released" else remediation.findings,
        faults=remediation.faults,
        remedied=remediation.remedied or now,
        ended=now,
        result=result,
        detail=detail,
    )


def remedies_in_progress(state: State, now: datetime) -> dict[str, Attempt]:
    """The remedies that have begun and not ended, by node.

    A node that waits under a power cap is among them, since the cap hides the heat that it answers.
    """
    busy = (
        remediation
        for remediation in state.remediations.values()
        if remedy_started(remediation, state) or is_capped(remediation, state)
    )
    return {remediation.node: attempt(remediation, "under_way", now) for remediation in busy}
