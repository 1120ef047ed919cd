"""An incident as one tenant may see it."""

from heeler.events.component import job_component
from heeler.events.incidents import BlastRadius, Cause, Decision, Incident

_PLANS = {
    "never": "Your work stays where it is.",
    "after_job": "Your work is left to finish.",
    "at_checkpoint": "The plan moves work at its next checkpoint.",
    "now": "The plan moves work at once.",
}


def for_tenant(incident: Incident, tenant: str) -> Incident | None:
    """None unless it touches that tenant's jobs.

    It is built from nothing, so that a field that incidents gain later is not shown. It has no log's text and
    no part's name, either of which may name another tenant's job or machine, and no price.
    """
    share = next((share for share in incident.blast_radius.tenants if share.tenant == tenant), None)
    if share is None:
        return None
    cause, decision = incident.cause, incident.decision
    named = cause.component.id if cause.component.type == "job" else None
    return Incident(
        cluster=incident.cluster,
        time=incident.time,
        id=incident.id,
        sequence=incident.sequence,
        status=incident.status,
        opened_at=incident.opened_at,
        revision=incident.revision,
        merged_into=incident.merged_into,
        cause=Cause(
            kind=cause.kind,
            title=cause.title,
            origin=cause.origin,
            confidence=cause.confidence,
            component=job_component(named if named and named in share.jobs else share.jobs[0]),
        ),
        blast_radius=BlastRadius(
            gpus=share.gpus, nodes=(), jobs=share.jobs, node_count=share.node_count, tenants=(share,)
        ),
        decision=Decision(
            when=decision.when,
            remedy=decision.remedy,
            nodes=(),
            spares=(),
            needs_approval=decision.needs_approval,
            summary=_PLANS.get(decision.when, "") if incident.status == "open" else "It is over.",
            why="",
            options=(),
        ),
        symptoms=(),
        action_state=incident.action_state,
    )
