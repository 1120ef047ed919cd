"""Keep a record of each repair as its plan goes on."""

from collections.abc import Iterable
from datetime import datetime, timedelta
from typing import Any

from heeler.agents.decide.planner import Plan
from heeler.agents.execute.step_context import StepContext
from heeler.agents.state.rows import Repair
from heeler.agents.state.store import State
from heeler.events.record import amended
from heeler.policies.remedies import MENDS_ALL

_KEPT = timedelta(days=365)


def follow(plans: Iterable[Plan], context: StepContext) -> None:
    state = context.state
    planned = {
        node: plan
        for plan in plans
        if plan.state and plan.decision.remedy in MENDS_ALL
        for node in plan.decision.nodes
    }
    under_way = {state.repairs[key].node: key for key in state.open_repairs.keys(True)}
    for node in sorted(planned.keys() - under_way.keys()):
        if sick := context.sick.get(node):
            key = under_way[node] = f"{node}/{context.now.timestamp()}"
            finding, diagnosis = max(sick, key=lambda pair: pair[0].fault.severity)
            gpu = context.fleet.identities.find(node, finding.component.id)
            state.repairs[key] = Repair(
                node=node,
                incident=planned[node].id,
                title=diagnosis.cause.title,
                is_replacement=planned[node].decision.remedy == "replace",
                opened=context.now,
                part=f"{finding.part.type} {finding.part.id}" if finding.part.type != "node" else None,
                old_serial=gpu and gpu.serial,
            )
    for node, key in under_way.items():
        repair = state.repairs[key]
        if (changed := amended(repair, **_progress(repair, node in planned, context))) is not repair:
            state.repairs[key] = changed


def under_way(state: State, node: str) -> Repair | None:
    return next((one for one in state.repairs_on[node] if one.closed is None), None)


def update(state: State, node: str, **fields: Any) -> Repair | None:
    """Change the node's latest repair. A vendor may answer after the node is back."""
    key = max(state.repairs_on.keys(node), key=lambda key: state.repairs[key].opened, default=None)
    if key is not None:
        state.repairs[key] = state.repairs[key].model_copy(update=fields)
    return state.repairs.get(key or "")


def forget(state: State, now: datetime) -> None:
    """One that never began, and of which nobody has said anything, goes at once."""
    state.repairs.drop(
        lambda _, one: (
            one.closed is not None and (now - one.closed > _KEPT or not (one.began or one.done or one.ticket))
        )
    )


def _progress(repair: Repair, is_planned: bool, context: StepContext) -> dict[str, Any]:
    attempts = context.state.attempts_on[repair.node]
    cures = [
        one
        for one in attempts
        if one.remedy in MENDS_ALL and one.result == "cured" and one.ended >= repair.opened
    ]
    if cures:
        return {"state": "returned", "done": cures[-1].remedied, "closed": cures[-1].ended}
    remediation = context.state.remediations.get(repair.node)
    if remediation is None or remediation.remedy not in MENDS_ALL:
        return {"state": "planned"} if is_planned else {"state": "cancelled", "closed": context.now}
    if remediation.remedy in remediation.done:
        return {"state": "validating", "done": remediation.remedied}
    if remediation.shown and remediation.shown.step in MENDS_ALL:
        return {"state": "in_repair", "began": repair.began or context.now, "done": None}
    return {"state": "draining" if remediation.cordoned_at else "planned"}
