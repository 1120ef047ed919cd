"""The one check before a task begins, and before each change that it makes.

A plan is decided at a tick. This check holds a task to all that the owner has heard since then.
"""

from heeler.agents.state.rows import NodeRemediation, TaskState
from heeler.agents.state.store import StoredFinding
from heeler.agents.state.tick_context import TickContext
from heeler.events.effects import Task
from heeler.policies.remedies import DONE_TO_NODE, RESTARTS
from heeler.topology.nodes import short_name

_STOP_WORK = ("checkpoint", "move_job", "power_off")
_DISRUPTIVE = ("contain", "power_cap", "validate", *_STOP_WORK, *DONE_TO_NODE)
_CURED_BY_BOOT = ("checkpoint", "move_job", *RESTARTS)


def objection(task_state: TaskState, context: TickContext, begun: bool = False) -> str | None:
    """Why the task may not go on, or None if it may. `begun` says that it has made its first change."""
    task, state = task_state.task, context.state
    if state.pause:
        return f"{state.pause.by} has paused Heeler."
    # The first pods of a job to be evicted end its run, and the others must still follow.
    if not task_state.wanted and not (begun and task.kind == "move_job"):
        return "No plan wants it any more."
    tested = task.nodes if task.kind == "test_pairs" else ()
    if reason := next(filter(None, map(context.access.off_limits, tested)), None):
        return reason
    if task.kind not in _DISRUPTIVE or task.node is None:
        return None
    if state.is_behind(context.now, context.policy.approval.old_news):
        return "Heeler has been stopped, and has yet to decide again."
    remediation = state.remediations.get(task.node)
    if reason := context.access.off_limits(task.node, danger=remediation is not None and remediation.danger):
        return reason
    if remediation is None or begun or task.unsettled:
        return None
    return _refused(task, remediation, context) or _outdated(task, remediation, context)


def _refused(task: Task, remediation: NodeRemediation, context: TickContext) -> str | None:
    """Whether a person has said no, or has yet to be asked."""
    if task.kind not in (*_STOP_WORK, *DONE_TO_NODE):
        return None
    plan_record = context.state.plan_records.get(remediation.action)
    if plan_record and plan_record.approval and plan_record.approval.answer == "rejected":
        return f"{plan_record.approval.by} has rejected the plan."
    evidence = _evidence(remediation, context)
    if evidence and all(one.dismissed for one in evidence):
        return "The incident has been dismissed."
    plan = plan_record.begun if plan_record else None
    if (
        plan
        and not remediation.danger
        and context.access.is_leased(remediation.node)
        and remediation.node not in plan.leased
    ):
        return f"A tenant has leased {remediation.node} since the plan began."
    return None


def _outdated(task: Task, remediation: NodeRemediation, context: TickContext) -> str | None:
    """Whether the task was set for another run of the job, another boot or a lesser fault."""
    if task.job and task.started:
        runs = context.fleet.schedule.runs_of(task.job, context.now)
        ends = (run.job.ended for run in runs if run.job.ended)
        if any(run.job.started > task.started for run in runs) or any(end <= context.now for end in ends):
            return f"That run of job {task.job} has ended."
    if task.kind in _CURED_BY_BOOT and _has_just_booted(remediation, context):
        return f"{remediation.node} has booted since its fault."
    if task.kind in (*DONE_TO_NODE, "validate") and _has_new_danger(remediation, context):
        return f"{remediation.node} has a new fault that is a danger."
    return None


def _has_just_booted(remediation: NodeRemediation, context: TickContext) -> bool:
    last = max((one.finding.last for one in _evidence(remediation, context)), default=None)
    boots = (one for one in context.state.recoveries_on[short_name(remediation.node)] if not one.fault)
    decided = context.state.last_tick or context.now
    return last is not None and any(boot.time > last and boot.received > decided for boot in boots)


def _has_new_danger(remediation: NodeRemediation, context: TickContext) -> bool:
    unheard = (one for one in context.state.evidence_on[short_name(remediation.node)] if not one.published)
    return not remediation.danger and any(
        context.policy.catalogue[one.finding.fault].danger for one in unheard
    )


def _evidence(remediation: NodeRemediation, context: TickContext) -> list[StoredFinding]:
    return [context.state.evidence[id] for id in remediation.findings if id in context.state.evidence]
