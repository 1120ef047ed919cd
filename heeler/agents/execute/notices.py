"""The steps that wait for no other: notices, marks on nodes that stay in service, and a power-off."""

from collections.abc import Iterator, Mapping

from heeler.agents.correlate.diagnosis import Diagnosis
from heeler.agents.decide.planner import Plan
from heeler.agents.execute import paired_tests
from heeler.agents.execute.dossiers import dossier
from heeler.agents.execute.labels_and_caps import KINDS
from heeler.agents.execute.step_context import StepContext
from heeler.agents.execute.task_queue import task_id, trouble
from heeler.agents.state.rows import TaskState
from heeler.events.effects import Kind
from heeler.events.plan_state import PlanEvent, PlanState

_NOTICES: dict[str, Kind] = {"notify": "notify", "hold_rollout": "hold_rollout"}
_UNTOLD = "Nobody was told, since no connector sends notices."


def run(plan: Plan, diagnoses: Mapping[str, Diagnosis], context: StepContext) -> Plan:
    """The plan, with what has come of them."""
    decision = plan.decision
    for node in (*decision.targets, *decision.nodes) if plan.state else ():
        for kind in KINDS.values():
            context.marks.keep(node, kind)
    if (
        plan.state == PlanState.PAUSED
        and plan.plan_record
        and plan.plan_record.finished
        and not decision.nodes
    ):
        state, detail = plan.plan_record.finished
        return plan.after(PlanEvent.STEPS_DONE if state == PlanState.DONE else PlanEvent.NO_CONNECTOR, detail)
    if plan.state != PlanState.READY:
        return plan
    if not diagnoses[plan.id].root.held_by:
        _probe(plan, diagnoses[plan.id], context)
        paired_tests.ask(plan.id, diagnoses[plan.id], context)
    tasks = list(_tasks(plan, diagnoses[plan.id], context))
    if still_on := [one for one in _power_off(plan, context) if one.result and not one.succeeded]:
        detail = f"Power off {still_on[0].task.node} by hand. {trouble(still_on[0])}"
        return plan.after(PlanEvent.STEP_STUCK, detail)
    if failed := [one for one in tasks if one.result and not one.succeeded and one.result != "unsupported"]:
        return plan.after(PlanEvent.STEP_STUCK, trouble(failed[0]))
    if decision.nodes or not tasks or not all(one.result for one in tasks):
        return plan
    skipped = [one for one in tasks if one.result == "unsupported"]
    untold = any(one.task.kind in _NOTICES for one in skipped)
    detail = _UNTOLD if untold else trouble(skipped[0]) if skipped else ""
    return plan.after(PlanEvent.NO_CONNECTOR if len(skipped) == len(tasks) else PlanEvent.STEPS_DONE, detail)


def _tasks(plan: Plan, diagnosis: Diagnosis, context: StepContext) -> Iterator[TaskState]:
    is_muted = any(one.stops != "actions" for one in diagnosis.silences)
    for step in plan.steps:
        if (notice := _NOTICES.get(step.kind)) and not (is_muted and notice == "notify"):
            id, summary = task_id(notice, plan.id, diagnosis.cause.kind), plan.decision.summary
            told = None if _is_set(id, context) else dossier(diagnosis, summary, plan.jobs, context)
            yield context.task_queue.ensure(
                id, notice, plan.id, node=diagnosis.cause.component.node, dossier=told
            )
        elif step.kind in KINDS:
            held = {one.node for one in diagnosis.unresolved if one.held_by}
            for node in plan.decision.targets:
                if node not in held and not context.access.off_limits(node):
                    yield context.mark(node, KINDS[step.kind], plan.id)


def _probe(plan: Plan, diagnosis: Diagnosis, context: StepContext) -> None:
    """Ask once where the ranks are, for each hang that nothing explains. No step waits for the answer."""
    for hang in (one for one in diagnosis.unresolved if one.raw.kind == "no_progress" and one.runs):
        run = hang.runs[0]
        id = task_id("probe", hang.raw.id)
        context.task_queue.ensure(
            id, "probe", plan.id, node=run.nodes[0], job=run.job.id, started=run.job.started
        )


def _power_off(plan: Plan, context: StepContext) -> Iterator[TaskState]:
    """Ask for a power-off: once for each danger, and again if the danger outlives a repair."""
    state, machines = context.state, context.fleet.machines
    for node in sorted(plan.nodes) if any(step.kind == "power_off" for step in plan.steps) else ():
        remediation = state.remediations.get(node)
        dangers = [finding.raw.id for finding in context.findings(node) if finding.fault.danger]
        if remediation and dangers and not (remediation.handed or remediation.remedied):
            id = task_id("power_off", node, dangers[0], len(state.attempts_on[node]))
            bmc = next((account.bmc for account in machines.accounts(node) if account.bmc), None)
            yield context.ask_as(id, remediation, "power_off", bmc=bmc, may_lose_work=True)


def tell_tenants(context: StepContext) -> None:
    """Tell the owner of each job that was requeued.

    A job's end can be heard before the outcome of its move, and no step then waits for that.
    """
    lately = context.now - context.policy.execution.deadline
    for move in [one for one in context.state.tasks.values() if one.task.kind == "move_job"]:
        task, id = move.task, task_id("notify", move.task.id)
        sick = context.sick.get(task.node or "")
        if sick and move.result == "done" and move.changed > lately and id not in context.state.tasks:
            (finding, diagnosis), job = sick[0], task.job or ""
            told = dossier(diagnosis, f"Job {job} was moved off {task.node}.", [job], context, finding)
            context.task_queue.ensure(
                id, "notify", task.action, detached=True, node=task.node, job=job, dossier=told
            )


def _is_set(id: str, context: StepContext) -> bool:
    task_state = context.state.tasks.get(id)
    return task_state is not None and task_state.wanted
