"""Validation for its own sake: of nodes that a person names, and of idle ones in turn."""

from datetime import datetime

from heeler.agents.execute.step_context import Ward, node_task
from heeler.agents.state.node_access import Conduct
from heeler.agents.state.rows import Chart, Leave
from heeler.events.component import node_component
from heeler.events.inbox import Finding
from heeler.events.record import digest
from heeler.topology.nodes import Machine

_STEPS = ("contain", "await_job", "validate", "release")


def admit(node: str, action: str, conduct: Conduct, scheduled: bool = False) -> None:
    conduct.state.charts[node] = Chart(
        node=node,
        action=action,
        started=conduct.now,
        since=conduct.now,
        when="after_job",
        remedy="validate",
        steps=_STEPS,
        leave=Leave(remedy="validate"),
        adopted=conduct.foreign(node),
        scheduled=scheduled,
    )


def schedule(ward: Ward) -> None:
    """A few at a time, those that have gone longest first."""
    conduct, limits = ward.conduct, ward.conduct.policy.execution
    state, now = conduct.state, conduct.now
    if not limits.validate_every or state.pause:
        return
    ward.wakes.append(now + conduct.policy.correlation.review)
    if any(chart.scheduled for chart in state.charts.values()):
        return
    promised = {
        spare
        for case in state.cases.values()
        if case.incident.action
        for spare in case.incident.decision.spares
    }
    due = [
        (stamp.time.timestamp() if stamp else 0, machine.name)
        for machine in conduct.fleet.roster
        if not (stamp := state.validated.get(machine.name)) or now - stamp.time >= limits.validate_every
        if machine.name not in promised and _is_free(machine, ward)
    ]
    for _, node in sorted(due)[: limits.validate_at_once]:
        admit(node, f"val-{digest(now.timestamp())[:10]}", conduct, scheduled=True)


def is_testing(chart: Chart, ward: Ward) -> bool:
    if chart.remedy != "validate" or "await_job" not in chart.done:
        return False
    assignment = ward.conduct.state.tasks.get(node_task(chart, "validate"))
    return assignment is None or assignment.result is None


def failure(cluster: str, chart: Chart, detail: str, now: datetime) -> Finding:
    return Finding(
        cluster=cluster,
        id=digest(node_task(chart, "validate")),
        time=now,
        last=now,
        received=now,
        kind="validation",
        fault="validation_failed",
        source="heeler",
        component=node_component(chart.node),
        text=detail,
        live=True,
    )


def _is_free(machine: Machine, ward: Ward) -> bool:
    conduct, node = ward.conduct, machine.name
    idle = machine.seen is not None and machine.state in ("idle", None) and bool(machine.gpus)
    if not idle or node in conduct.state.charts or node in ward.sick or conduct.is_leased(node):
        return False
    unused = not conduct.fleet.schedule.runs_on(node, conduct.now) and conduct.foreign(node) is None
    theirs = conduct.off_limits(node) or conduct.put_back(node)
    return unused and not theirs and conduct.mode([node], (), "validate") == "auto"
