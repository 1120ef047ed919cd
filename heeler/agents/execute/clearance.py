"""The one check before a task begins, and before each change that it makes.

A plan is decided at a tick. This check holds a task to all that the owner has heard since then.
"""

from heeler.agents.state.node_access import Conduct
from heeler.agents.state.rows import Assignment, Chart
from heeler.agents.state.store import Evidence
from heeler.events.effects import Task
from heeler.topology.nodes import short_name

_STOP_WORK = ("checkpoint", "move_job", "power_off")
_REMEDIES = ("reset_gpu", "reboot", "diagnose")
_DISRUPTIVE = ("contain", "power_cap", "validate", *_STOP_WORK, *_REMEDIES)
_CURED_BY_BOOT = ("checkpoint", "move_job", "reset_gpu", "reboot")


def objection(assignment: Assignment, conduct: Conduct, begun: bool = False) -> str | None:
    """Why the task may not go on, or None if it may. `begun` says that it has made its first change."""
    task, state = assignment.task, conduct.state
    if state.pause:
        return f"{state.pause.by} has paused Heeler."
    # The first pods of a job to be evicted end its run, and the others must still follow.
    if not assignment.wanted and not (begun and task.kind == "move_job"):
        return "No plan wants it any more."
    if task.kind not in _DISRUPTIVE or task.node is None:
        return None
    if state.is_behind(conduct.now, conduct.policy.approval.old_news):
        return "Heeler has been stopped, and has yet to decide again."
    chart = state.charts.get(task.node)
    if reason := conduct.off_limits(task.node, danger=chart is not None and chart.danger):
        return reason
    if chart is None or begun or task.unsettled:
        return None
    return _refused(task, chart, conduct) or _outdated(task, chart, conduct)


def _refused(task: Task, chart: Chart, conduct: Conduct) -> str | None:
    """Whether a person has said no, or has yet to be asked."""
    if task.kind not in (*_STOP_WORK, *_REMEDIES):
        return None
    mandate = conduct.state.mandates.get(chart.action)
    if mandate and mandate.approval and mandate.approval.answer == "rejected":
        return f"{mandate.approval.by} has rejected the plan."
    evidence = _evidence(chart, conduct)
    if evidence and all(one.dismissed for one in evidence):
        return "The incident has been dismissed."
    plan = mandate.begun if mandate else None
    if plan and not chart.danger and conduct.is_leased(chart.node) and chart.node not in plan.leased:
        return f"A tenant has leased {chart.node} since the plan began."
    return None


def _outdated(task: Task, chart: Chart, conduct: Conduct) -> str | None:
    """Whether the task was set for another run of the job, another boot or a lesser fault."""
    if task.job and task.started:
        runs = conduct.fleet.schedule.runs_of(task.job, conduct.now)
        ends = (run.job.ended for run in runs if run.job.ended)
        if any(run.job.started > task.started for run in runs) or any(end <= conduct.now for end in ends):
            return f"That run of job {task.job} has ended."
    if task.kind in _CURED_BY_BOOT and _has_just_booted(chart, conduct):
        return f"{chart.node} has booted since its fault."
    if task.kind in (*_REMEDIES, "validate") and _has_new_danger(chart, conduct):
        return f"{chart.node} has a new fault that is a danger."
    return None


def _has_just_booted(chart: Chart, conduct: Conduct) -> bool:
    last = max((one.finding.last for one in _evidence(chart, conduct)), default=None)
    boots = (one for one in conduct.state.recoveries_on[short_name(chart.node)] if not one.fault)
    decided = conduct.state.last_tick or conduct.now
    return last is not None and any(boot.time > last and boot.received > decided for boot in boots)


def _has_new_danger(chart: Chart, conduct: Conduct) -> bool:
    unheard = (one for one in conduct.state.evidence_on[short_name(chart.node)] if not one.published)
    return not chart.danger and any(conduct.policy.catalogue[one.finding.fault].danger for one in unheard)


def _evidence(chart: Chart, conduct: Conduct) -> list[Evidence]:
    return [conduct.state.evidence[id] for id in chart.findings if id in conduct.state.evidence]
