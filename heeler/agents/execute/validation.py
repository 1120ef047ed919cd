"""Validation for its own sake: of nodes that a person names, and of idle ones in turn."""

from datetime import datetime

from heeler.agents.execute.step_context import StepContext, node_task
from heeler.agents.state.rows import Authorisation, NodeRemediation
from heeler.agents.state.store import State
from heeler.agents.state.tick_context import TickContext
from heeler.agents.state.writers import node_records
from heeler.events.component import node_component
from heeler.events.facts import Node
from heeler.events.inbox import Finding
from heeler.events.record import digest
from heeler.topology.fleet import Fleet
from heeler.topology.nodes import Machine

_STEPS = ("contain", "await_job", "validate", "release")


def admit(node: str, action: str, context: TickContext, scheduled: bool = False) -> None:
    remediation = NodeRemediation(
        node=node,
        action=action,
        started=context.now,
        since=context.now,
        when="after_job",
        remedy="validate",
        steps=_STEPS,
        authorisation=Authorisation(remedy="validate"),
        adopted=context.access.foreign(node),
        scheduled=scheduled,
    )
    node_records.save(context.state, remediation)


def schedule(context: StepContext) -> None:
    """Start the validation of a few idle nodes, those that have gone longest first."""
    limits = context.policy.execution
    state, now = context.state, context.now
    if not limits.validate_every or state.pause:
        return
    context.wake_at(now + context.policy.correlation.review)
    if any(remediation.scheduled for remediation in state.remediations.values()):
        return
    promised = {
        spare
        for published in state.incidents.values()
        if published.incident.action
        for spare in published.incident.decision.spares
    }
    due = [
        (stamp.time.timestamp() if stamp else 0, machine.name)
        for machine in context.fleet.machines
        if not (stamp := state.validated.get(machine.name)) or now - stamp.time >= limits.validate_every
        if machine.name not in promised and is_free(machine, context)
    ]
    for _, node in sorted(due)[: limits.validate_at_once]:
        admit(node, f"val-{digest(now.timestamp())[:10]}", context, scheduled=True)


def notice_replacement(node: Node, time: datetime, state: State, fleet: Fleet) -> None:
    """Note an instance that the fleet does not know yet, if another has lately been given back."""
    name = fleet.machines.name(node.name)
    if node.instance is None or any(one.instance == node.instance for one in fleet.machines.accounts(name)):
        return
    if name in state.remediations:  # it has kept its name, and its own plan validates it
        return
    if any(one.result == "given_back" for one in state.tasks.values()):
        node_records.note_replacement(state, name, time)
        state.wake_at(time)


def admit_replacements(context: StepContext) -> None:
    """Validate each new rented node as soon as it is idle."""
    state, machines = context.state, context.fleet.machines
    if state.pause:
        return
    for name, joined in sorted(state.replacements.items()):
        machine = machines[machines.name(name)]
        if is_free(machine, context):
            node_records.forget_replacement(state, name)
            admit(machine.name, f"val-{digest(name, joined.time.timestamp())[:10]}", context, scheduled=True)


def is_testing(remediation: NodeRemediation, context: StepContext) -> bool:
    if remediation.remedy != "validate" or "await_job" not in remediation.done:
        return False
    task_state = context.state.tasks.get(node_task(remediation, "validate"))
    return task_state is None or task_state.result is None


def failure(cluster: str, remediation: NodeRemediation, detail: str, now: datetime) -> Finding:
    return Finding(
        cluster=cluster,
        id=digest(node_task(remediation, "validate")),
        time=now,
        last=now,
        received=now,
        kind="validation",
        fault="validation_failed",
        source="heeler",
        component=node_component(remediation.node),
        text=detail,
        live=True,
    )


def is_free(machine: Machine, context: StepContext) -> bool:
    """Whether it may be tested unasked."""
    node = machine.name
    idle = machine.seen is not None and machine.state in ("idle", None) and bool(machine.gpus)
    if (
        not idle
        or node in context.state.remediations
        or node in context.sick
        or context.access.is_leased(node)
    ):
        return False
    unused = not context.fleet.schedule.runs_on(node, context.now) and context.access.foreign(node) is None
    theirs = context.access.off_limits(node) or context.access.put_back(node)
    return unused and not theirs and context.access.mode([node], (), "validate") == "auto"
