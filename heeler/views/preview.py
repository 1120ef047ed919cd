"""What would run at this moment under another policy. It is tried on a copy of the owner's state."""

from datetime import datetime

from heeler.agents.owner import Owner
from heeler.events.incidents import Incident
from heeler.events.plan_state import PlanState
from heeler.events.record import Model, Time
from heeler.policies.policy import Policy
from heeler.topology.fleet import Fleet
from heeler.wording import named_incident

_OUTCOMES = {PlanState.AWAITING_APPROVAL: "asks", PlanState.READY: "runs", PlanState.RUNNING: "runs"}


class Interrupted(Model):
    job: str
    tenant: str | None
    gpus: int
    lost: bool  # nothing would restart it


class PreviewedPlan(Model):
    incident: str
    title: str
    outcome: str  # `runs`, `asks` or `waits`
    summary: str
    detail: str
    nodes: tuple[str, ...]
    usd: float  # what the plan itself costs
    interrupts: tuple[Interrupted, ...]


class Preview(Model):
    at: Time
    mode: str
    plans: tuple[PreviewedPlan, ...]


def preview(owner: Owner, policy: Policy, now: datetime) -> Preview:
    """Plans that only watch, or tell a tenant of its own fault, are left out."""
    incidents = owner.incidents_under(policy, now)
    leading = (one for one in incidents if one.status == "open" and one.action == one.id)
    plans = [
        _plan(one, owner.fleet, policy, now)
        for one in leading
        if one.decision.remedy not in ("none", "watch") and not one.own_fault
    ]
    order = {"runs": 0, "asks": 1, "waits": 2}
    return Preview(
        at=now,
        mode=policy.mode,
        plans=tuple(sorted(plans, key=lambda one: (order[one.outcome], -one.usd, one.incident))),
    )


def _plan(incident: Incident, fleet: Fleet, policy: Policy, now: datetime) -> PreviewedPlan:
    decision = incident.decision
    moved = decision.nodes if decision.when in ("now", "at_checkpoint") else ()
    runs = {run.job.id: run for node in moved for run in fleet.schedule.runs_on(node, now)}
    return PreviewedPlan(
        incident=incident.id,
        title=named_incident(incident),
        outcome=next((word for state, word in _OUTCOMES.items() if state == incident.action_state), "waits"),
        summary=decision.summary,
        detail=incident.action_detail
        if incident.action_state not in (PlanState.READY, PlanState.RUNNING)
        else "",
        nodes=decision.nodes or decision.targets,
        usd=decision.options[0].own_usd,
        interrupts=tuple(
            Interrupted(
                job=id,
                tenant=run.job.tenant,
                gpus=fleet.run_gpus(run, policy.jobs.gpus_per_node),
                lost=run.job.lost_if_stopped is not None,
            )
            for id, run in sorted(runs.items())
        ),
    )
