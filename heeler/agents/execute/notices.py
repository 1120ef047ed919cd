"""The steps that wait for no other: notices, marks on nodes that stay in service, and a power-off."""

from collections.abc import Iterator, Mapping

from heeler.agents.correlate.diagnosis import Diagnosis
from heeler.agents.decide.planner import Plan
from heeler.agents.execute.dossiers import dossier
from heeler.agents.execute.labels_and_caps import KINDS
from heeler.agents.execute.step_context import Ward
from heeler.agents.execute.task_queue import task_id, trouble
from heeler.agents.state.rows import Assignment
from heeler.events.effects import Kind

_NOTICES: dict[str, Kind] = {"notify": "notify", "hold_rollout": "hold_rollout"}
_UNTOLD = "Nobody was told, since no connector sends notices."


def run(plan: Plan, diagnoses: Mapping[str, Diagnosis], ward: Ward) -> Plan:
    """The plan, with what has come of them."""
    decision, conduct = plan.decision, ward.conduct
    for node in (*decision.targets, *decision.nodes) if plan.state else ():
        for kind in KINDS.values():
            ward.marks.keep(node, kind)
    if plan.state == "paused" and plan.mandate and plan.mandate.finished and not decision.nodes:
        return plan._replace(state=plan.mandate.finished[0], detail=plan.mandate.finished[1])
    if plan.state != "ready":
        return plan
    tasks: list[Assignment] = []
    for step in plan.steps:
        if notice := _NOTICES.get(step.kind):
            diagnosis = diagnoses[plan.id]
            id = task_id(notice, plan.id, diagnosis.cause.kind)
            told = None if _is_set(id, ward) else dossier(diagnosis, decision.summary, plan.jobs, conduct)
            tasks.append(
                ward.board.want(id, notice, plan.id, node=diagnosis.cause.component.node, dossier=told)
            )
        elif step.kind in KINDS:
            nodes = (node for node in decision.targets if not conduct.off_limits(node))
            tasks += (ward.marks.want(node, KINDS[step.kind], plan.id) for node in nodes)
    if still_on := [one for one in _power_off(plan, ward) if one.result and not one.succeeded]:
        detail = f"Power off {still_on[0].task.node} by hand. {trouble(still_on[0])}"
        return plan._replace(state="stuck", detail=detail)
    if failed := [one for one in tasks if one.result and not one.succeeded and one.result != "unsupported"]:
        return plan._replace(state="stuck", detail=trouble(failed[0]))
    if decision.nodes or not tasks or not all(one.result for one in tasks):
        return plan
    skipped = [one for one in tasks if one.result == "unsupported"]
    untold = any(one.task.kind in _NOTICES for one in skipped)
    detail = _UNTOLD if untold else trouble(skipped[0]) if skipped else ""
    return plan._replace(state="skipped" if len(skipped) == len(tasks) else "done", detail=detail)


def _power_off(plan: Plan, ward: Ward) -> Iterator[Assignment]:
    """Once for each danger, and again if the danger outlives a repair."""
    state, roster = ward.conduct.state, ward.conduct.fleet.roster
    for node in sorted(plan.nodes) if any(step.kind == "power_off" for step in plan.steps) else ():
        chart = state.charts.get(node)
        dangers = [clue.finding.id for clue in ward.clues(node) if clue.fault.danger]
        if chart and dangers and not (chart.handed or chart.remedied):
            id = task_id("power_off", node, dangers[0], len(state.attempts_on[node]))
            bmc = next((account.bmc for account in roster.accounts(node) if account.bmc), None)
            yield ward.ask_as(id, chart, "power_off", bmc=bmc, may_lose_work=True)


def tell_tenants(ward: Ward) -> None:
    """A job's end can be heard before the outcome of its move, and no step then waits for that."""
    conduct = ward.conduct
    lately = conduct.now - conduct.policy.execution.deadline
    for move in [one for one in conduct.state.tasks.values() if one.task.kind == "move_job"]:
        task, id = move.task, task_id("notify", move.task.id)
        sick = ward.sick.get(task.node or "")
        if sick and move.result == "done" and move.changed > lately and id not in conduct.state.tasks:
            (clue, diagnosis), job = sick[0], task.job or ""
            told = dossier(diagnosis, f"Job {job} was moved off {task.node}.", [job], conduct, clue)
            ward.board.want(id, "notify", task.action, errand=True, node=task.node, job=job, dossier=told)


def _is_set(id: str, ward: Ward) -> bool:
    assignment = ward.conduct.state.tasks.get(id)
    return assignment is not None and assignment.wanted
