"""Give each node the steps that its plan now allows, or those that hand it back once no plan wants it."""

from collections.abc import Sequence
from typing import Any

from heeler.agents.decide.planner import Plan
from heeler.agents.execute.step_context import Verdict, Ward, is_treated, node_task
from heeler.agents.execute.steps import spelled_out
from heeler.agents.execute.task_queue import task_id
from heeler.agents.state.rows import Chart, Leave
from heeler.agents.state.store import State
from heeler.events.record import amended
from heeler.policies.catalogue import HANDS_ON, REMEDIES

_MOST_FINDINGS = 64
_IDLE = ("observed", "paused")


def follow(plans: Sequence[Plan], ward: Ward) -> dict[str, Verdict]:
    """Returns the nodes on which nothing may be done just now, and why."""
    conduct, charts = ward.conduct, ward.conduct.state.charts
    taking = {node: plan for plan in plans for node in sorted(plan.nodes | plan.barred)}
    unmerged = {incident for plan in plans for incident in plan.incidents}
    for node, plan in taking.items():
        if node not in charts and node in plan.nodes and _allowed(plan):
            charts[node] = Chart(node=node, action=plan.id, started=conduct.now, since=conduct.now)
        elif (
            node in charts and charts[node].action not in unmerged and is_treated(charts[node], conduct.state)
        ):
            charts[node] = charts[node].model_copy(update={"action": plan.id})
    halted = {}
    for node, chart in list(charts.items()):
        if _meets_new_danger(chart, taking.get(node), ward):
            fresh = {
                "steps": (),
                "done": (),
                "remedied": None,
                "handed": None,
                "awaits": (),
                "remedy": "none",
            }
            chart = charts[node] = chart.model_copy(update={**fresh, "round": chart.round + 1})
        if not is_treated(chart, conduct.state) and not is_releasing(chart, conduct.state):
            changed = amended(chart, **_changes(chart, taking.get(node), ward))
            if changed is not chart:
                chart = charts[node] = changed
        if verdict := _halt(chart, taking.get(node), ward):
            halted[node] = verdict
            # With no remedy left there is no step to hand back, and `heeler done` means that it is mended.
            spent = verdict.state == "stuck" and not is_treated(chart, conduct.state)
            changes = {"since": conduct.now, "steps": () if spent else chart.steps}
            charts[node] = chart.model_copy(update=changes)  # no deadline runs meanwhile
    return halted


def _meets_new_danger(chart: Chart, plan: Plan | None, ward: Ward) -> bool:
    """A danger does not wait for the remedy of a lesser fault to end."""
    busy = is_treated(chart, ward.conduct.state) or is_releasing(chart, ward.conduct.state)
    return busy and not chart.danger and plan is not None and "power_off" in _allowed(plan)


def is_releasing(chart: Chart, state: State) -> bool:
    assignment = state.tasks.get(node_task(chart, "release"))
    return assignment is not None and assignment.touched


def spend_mandate(chart: Chart, state: State) -> None:
    """An approval is for one go at a node, whatever fault it shows next."""
    if (mandate := state.mandates.get(chart.action)) and mandate.begun:
        begun = mandate.begun.model_copy(update={"cured": (*mandate.begun.cured, chart.node)})
        state.mandates[chart.action] = mandate.model_copy(update={"begun": begun, "scope": ""})


def farewell(chart: Chart) -> str:
    passed = "It passed validation" if "validate" in chart.done else "It needs nothing more"
    if chart.adopted is not None:
        return f"{passed}, and is left to whoever closed it."
    return f"{passed}, and is back in service."


def _allowed(plan: Plan) -> list[str]:
    return [] if plan.state in _IDLE else [step.kind for step in plan.steps if not step.needs_approval]


def _changes(chart: Chart, plan: Plan | None, ward: Ward) -> dict[str, Any]:
    clues = ward.clues(chart.node)
    grave = any(clue.fault.leaves_unfit for clue in clues)
    if plan and (plan.state != "rejected" or grave):
        return _from_plan(chart, plan, grave, ward) if chart.node in plan.nodes else {"steps": ()}
    if chart.remedy == "validate":
        return {}
    if plan is None and any(clue.fault.remedy in HANDS_ON for clue in clues):  # its plan is still settling
        return {"steps": ()}
    conduct = ward.conduct
    busy = conduct.fleet.schedule.runs_on(chart.node, conduct.now)
    tests = chart.grave and chart.closed is not None and not busy
    return {
        "steps": (*(("uncap", "validate") if tests else ()), "release"),
        "remedy": "none",
        "findings": (),
        "danger": False,
    }


def _from_plan(chart: Chart, plan: Plan, grave: bool, ward: Ward) -> dict[str, Any]:
    conduct, decision = ward.conduct, plan.decision
    clues = sorted(
        ward.clues(chart.node), key=lambda clue: (clue.fault.danger, clue.fault.severity), reverse=True
    )
    steps = spelled_out(_allowed(plan), conduct.fleet.roster[chart.node].tray)
    foreign = conduct.foreign(chart.node)
    changes: dict[str, Any] = {
        "action": plan.id,
        "when": decision.when,
        "remedy": decision.remedy,
        "steps": steps,
        "jobs": tuple(
            run.job.id
            for run in conduct.fleet.schedule.runs_on(chart.node, conduct.now)
            if run.job.id in plan.jobs
        ),
        "spares": _spares(chart, plan, conduct.state),
        "findings": tuple(clue.finding.id for clue in clues[:_MOST_FINDINGS]),
        "faults": tuple(sorted({clue.kind for clue in clues})),
        "grave": grave or chart.grave,
        "danger": any(clue.fault.danger for clue in clues),
        "adopted": chart.adopted if foreign is None else foreign,
        "scheduled": False,
    }
    if steps:
        changes["leave"] = Leave(remedy=decision.remedy, faults=changes["faults"])
    if steps != chart.steps or decision.when != chart.when:
        # A test from before this plan proves nothing, and a job that is new to it has yet to be moved.
        kept = tuple(step for step in chart.done if step in ("contain", "save_evidence"))
        changes |= {"since": conduct.now, "done": kept, "round": chart.round + ("validate" in chart.done)}
    elif not set(changes["jobs"]) <= set(chart.jobs):
        changes["done"] = tuple(step for step in chart.done if step != "move_job")
    return changes


def _spares(chart: Chart, plan: Plan, state: State) -> tuple[str, ...]:
    """A node frees them all, since its job can start only when it has them all."""
    freeing = (state.tasks.get(task_id("free_spare", chart.action, spare)) for spare in chart.spares)
    if "move_job" not in chart.done and any(one and one.touched for one in freeing):
        return chart.spares  # one that is being freed soon looks like no spare, and leaves the plan
    return plan.decision.spares if len(plan.decision.nodes) * len(plan.decision.spares) < 10_000 else ()


def _halt(chart: Chart, plan: Plan | None, ward: Ward) -> Verdict | None:
    conduct = ward.conduct
    if pause := conduct.state.pause:
        return Verdict("waiting", f"{pause.by} has paused Heeler.")
    if reason := conduct.off_limits(chart.node, chart.danger):
        return Verdict("waiting", reason)
    outlived = [clue.outlived for clue in ward.clues(chart.node) if clue.outlived]
    tried = max((REMEDIES.index(one.remedy) for one in outlived), default=-1)
    under = chart.leave if chart.remedy == "none" else chart
    if conduct.mode([chart.node], under.faults, under.remedy) == "observe":
        if outlived and plan:
            return Verdict("stuck", "A remedy failed, and the next is only observed.")
        return Verdict("waiting", "Heeler only observes.")
    again = chart.remedy in HANDS_ON and chart.remedy != "repair" and REMEDIES.index(chart.remedy) <= tried
    if again and not is_treated(chart, conduct.state):
        return Verdict("stuck", "Every remedy that is allowed has failed.")
    return None
