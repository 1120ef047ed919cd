"""Give each node the steps that its plan now allows, or those that hand it back once no plan wants it."""

from collections.abc import Sequence
from typing import Any

from heeler.agents.decide.planner import Plan
from heeler.agents.execute.step_context import StepContext, StepResult, node_task, remedy_started
from heeler.agents.execute.steps import spelled_out
from heeler.agents.execute.task_queue import task_id
from heeler.agents.state.rows import Authorisation, NodeRemediation
from heeler.agents.state.store import State
from heeler.agents.state.writers import node_records
from heeler.events.plan_state import IDLE, PlanState
from heeler.events.record import amended
from heeler.policies.remedies import DONE_TO_NODE, NEEDS_EMPTY_NODE, is_enough

_MOST_FINDINGS = 64


def follow(plans: Sequence[Plan], context: StepContext) -> dict[str, StepResult]:
    """Bring each remediation into line with its plan. Returns the nodes that must wait, and why."""
    state, now = context.state, context.now
    taking = {node: plan for plan in plans for node in sorted(plan.nodes | plan.blocked)}
    unmerged = {incident for plan in plans for incident in plan.incidents}
    for node, plan in taking.items():
        old = state.remediations.get(node)
        if old is None and node in plan.nodes and _allowed(plan):
            node_records.save(state, NodeRemediation(node=node, action=plan.id, started=now, since=now))
        elif old and old.action not in unmerged and remedy_started(old, state):
            node_records.save(state, amended(old, action=plan.id))
    halted = {}
    for node, remediation in list(state.remediations.items()):
        if _meets_new_danger(remediation, taking.get(node), context):
            remediation = remediation.restarted()
        if not remedy_started(remediation, state) and not is_releasing(remediation, state):
            remediation = amended(remediation, **_changes(remediation, taking.get(node), context))
        if result := _halt(remediation, taking.get(node), context):
            halted[node] = result
            # With no remedy left there is no step to hand back, and `heeler done` means that it is mended.
            spent = result.state == "stuck" and not remedy_started(remediation, state)
            # No deadline runs while it waits.
            remediation = amended(remediation, since=now, steps=() if spent else remediation.steps)
        node_records.save(state, remediation)
    return halted


def _meets_new_danger(remediation: NodeRemediation, plan: Plan | None, context: StepContext) -> bool:
    """Whether a danger has come during the remedy of a lesser fault, which it does not wait for."""
    busy = remedy_started(remediation, context.state) or is_releasing(remediation, context.state)
    return busy and not remediation.danger and plan is not None and "power_off" in _allowed(plan)


def is_releasing(remediation: NodeRemediation, state: State) -> bool:
    task_state = state.tasks.get(node_task(remediation, "release"))
    return task_state is not None and task_state.touched


def closing_detail(remediation: NodeRemediation) -> str:
    passed = "It passed validation" if "validate" in remediation.done else "It needs nothing more"
    if remediation.adopted is not None:
        return f"{passed}, and is left to whoever cordoned it."
    return f"{passed}, and is back in service."


def _allowed(plan: Plan) -> list[str]:
    return [] if plan.state in IDLE else [step.kind for step in plan.steps if not step.needs_approval]


def _changes(remediation: NodeRemediation, plan: Plan | None, context: StepContext) -> dict[str, Any]:
    findings = context.findings(remediation.node)
    unfit = any(finding.fault.leaves_unfit for finding in findings)
    if plan and (plan.state != PlanState.REJECTED or unfit):
        return (
            _from_plan(remediation, plan, unfit, context) if remediation.node in plan.nodes else {"steps": ()}
        )
    if remediation.remedy == "validate":
        return {}
    if plan is None and any(finding.fault.remedy in NEEDS_EMPTY_NODE for finding in findings):
        # Its plan is still settling.
        return {"steps": ()}
    busy = context.fleet.schedule.runs_on(remediation.node, context.now)
    tests = remediation.unfit and remediation.cordoned_at is not None and not busy
    return {
        "steps": (*(("uncap", "validate") if tests else ()), "release"),
        "remedy": "none",
        "findings": (),
        "danger": False,
    }


def _from_plan(remediation: NodeRemediation, plan: Plan, unfit: bool, context: StepContext) -> dict[str, Any]:
    decision = plan.decision
    findings = sorted(
        context.findings(remediation.node),
        key=lambda finding: (finding.fault.danger, finding.fault.severity),
        reverse=True,
    )
    steps = spelled_out(_allowed(plan), context.fleet.machines[remediation.node].tray)
    foreign = context.access.foreign(remediation.node)
    changes: dict[str, Any] = {
        "action": plan.id,
        "when": decision.when,
        "remedy": decision.remedy,
        "steps": steps,
        "jobs": tuple(
            run.job.id
            for run in context.fleet.schedule.runs_on(remediation.node, context.now)
            if run.job.id in plan.jobs
        ),
        "spares": _spares(remediation, plan, context.state),
        "findings": tuple(finding.raw.id for finding in findings[:_MOST_FINDINGS]),
        "faults": tuple(sorted({finding.kind for finding in findings})),
        "unfit": unfit or remediation.unfit or decision.remedy == "stand_by",
        "danger": any(finding.fault.danger for finding in findings),
        "adopted": remediation.adopted if foreign is None else foreign,
        "scheduled": False,
    }
    if steps:
        changes["authorisation"] = Authorisation(remedy=decision.remedy, faults=changes["faults"])
    if steps != remediation.steps or decision.when != remediation.when:
        # A test from before this plan proves nothing, and a job that is new to it has yet to be moved.
        kept = tuple(step for step in remediation.done if step in ("contain", "save_evidence"))
        changes |= {
            "since": context.now,
            "done": kept,
            "round": remediation.round + ("validate" in remediation.done),
        }
    elif not set(changes["jobs"]) <= set(remediation.jobs):
        changes["done"] = tuple(step for step in remediation.done if step != "move_job")
    return changes


def _spares(remediation: NodeRemediation, plan: Plan, state: State) -> tuple[str, ...]:
    """The spares to free for this node.

    A node frees them all, since its job can start only when it has them all.
    """
    freeing = (
        state.tasks.get(task_id("free_spare", remediation.action, spare)) for spare in remediation.spares
    )
    if "move_job" not in remediation.done and any(one and one.touched for one in freeing):
        return remediation.spares  # one that is being freed soon looks like no spare, and leaves the plan
    return plan.decision.spares if len(plan.decision.nodes) * len(plan.decision.spares) < 10_000 else ()


def _halt(remediation: NodeRemediation, plan: Plan | None, context: StepContext) -> StepResult | None:
    if pause := context.state.pause:
        return StepResult("waiting", f"{pause.by} has paused Heeler.")
    if reason := context.access.off_limits(remediation.node, remediation.danger):
        return StepResult("waiting", reason)
    outlived = [finding.outlived for finding in context.findings(remediation.node) if finding.outlived]
    under = remediation.authorisation if remediation.remedy == "none" else remediation
    if context.access.mode([remediation.node], under.faults, under.remedy) == "observe":
        if outlived and plan:
            return StepResult("stuck", "A remedy failed, and the next is only observed.")
        return StepResult("waiting", "Heeler only observes.")
    remedy = remediation.remedy
    again = remedy in DONE_TO_NODE and any(is_enough(one.remedy, remedy) for one in outlived)
    if again and not remedy_started(remediation, context.state):
        return StepResult("stuck", "Every remedy that is allowed has failed.")
    return None
