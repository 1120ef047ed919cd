"""The commands that make silences and follow repairs. Each returns its reply, or raises BadInput."""

from datetime import timedelta

from heeler.agents.execute import repairs
from heeler.agents.execute.task_queue import TaskQueue
from heeler.agents.state import silences
from heeler.agents.state.store import State, StoredFinding
from heeler.agents.state.tick_context import TickContext
from heeler.agents.state.writers import finding_records, operator_records
from heeler.errors import BadInput
from heeler.events.commands import RepairOrder, RepairUpdate, Silence, Unsilence
from heeler.events.component import node_component
from heeler.events.inbox import Finding
from heeler.events.record import digest, plain
from heeler.topology import hostlist
from heeler.wording import named_nodes

_LONGEST = timedelta(days=366)
_MOST_SILENCES = 1000
_MOST_NAMED = 20_000
_STOPS = {
    "notices": "Nobody is told",
    "actions": "Nothing is done",
    "both": "Nobody is told and nothing is done",
}
_DETAILS = {"ticket", "part", "old_serial", "new_serial", "vendor_state"}


def silence(command: Silence, context: TickContext, task_queue: TaskQueue) -> str:
    _check_times(command, context)
    if command.incident:
        command = _with_matchers_of(command.incident, command, context)
    nodes = _checked_nodes(command, context)
    if command.fault and command.fault not in context.policy.faults:
        raise BadInput(f"The catalogue has no fault {command.fault}.")
    if command.maintenance and (command.fault or command.job or command.stops != "both"):
        raise BadInput("Maintenance is of whole nodes: give only nodes, a rack or a pool.")
    operator_records.save_silence(context.state, command)
    task_queue.withdraw()
    what, on = (
        "Maintenance" if command.maintenance else "Silence",
        f" on {named_nodes(nodes)}" if nodes else "",
    )
    begins = f" from {command.start:%Y-%m-%d %H:%M}" if command.start else ""
    return f"{what} {command.id}{on}. {_STOPS[command.stops]}{begins} until {command.end:%Y-%m-%d %H:%M} UTC."


def unsilence(command: Unsilence, context: TickContext) -> str:
    known = context.state.silences.get(command.silence)
    if known is None or known.end <= context.now:
        raise BadInput(f"There is no silence {command.silence} that has yet to end.")
    operator_records.save_silence(context.state, known.model_copy(update={"end": context.now}))
    return f"Silence {known.id} has ended. What it covered is decided afresh."


def order_repair(command: RepairOrder, context: TickContext) -> str:
    node, now = context.fleet.machines.name(command.node), context.now
    if node not in context.fleet.machines:
        raise BadInput(f"Heeler knows no node {node}.")
    if not command.note.strip():
        raise BadInput("Say what is wrong with it, for the ticket.")
    finding = Finding(
        cluster=command.cluster,
        id=digest("repair", command.id),
        time=now,
        last=now,
        received=now,
        kind="order",
        fault="repair_ordered_now" if command.now else "repair_ordered",
        source="operator",
        component=node_component(node),
        text=plain(f"{command.by}: {command.note}"),
        live=True,
    )
    finding_records.save(context.state, StoredFinding(finding=finding, arrived=now))
    return f"{node} gets a plan for its repair."


def update_repair(command: RepairUpdate, context: TickContext) -> str:
    node = context.fleet.machines.name(command.node)
    given = {
        key: plain(text) for key, text in command.model_dump(include=_DETAILS, exclude_none=True).items()
    }
    if not given:
        raise BadInput("Give a ticket, a part, a serial number or the vendor's state.")
    if repairs.update(context.state, node, **given) is None:
        raise BadInput(f"{node} has no repair. `heeler repair open` begins one.")
    return f"The repair of {node} now has its {', '.join(key.replace('_', ' ') for key in given)}."


def check_repair_may_end(node: str, state: State) -> None:
    """A ticket system must not end a stuck drain or a validation by saying that a repair is done."""
    repair = repairs.under_way(state, node)
    if repair is None:
        raise BadInput(f"{node} has no repair under way.")
    if repair.state != "in_repair" and node in state.remediations:
        raise BadInput(f"The repair of {node} is {repair.state}, and does not wait for a technician.")


def _with_matchers_of(id: str, command: Silence, context: TickContext) -> Silence:
    published = context.state.incidents.get(id)
    if published is None or published.incident.status != "open":
        raise BadInput(f"There is no open incident {id}.")
    if silences.names_nodes(command) or command.fault or command.job:
        raise BadInput("Give an incident, or else nodes, a rack, a pool, a fault or a job.")
    cause = published.incident.cause
    fault, part = context.policy.catalogue[cause.kind], cause.component
    if fault.danger or fault.stops_within or published.incident.danger:
        raise BadInput(f"{id} is a danger to people or to the building, which no silence hides.")
    if part.type == "job":
        return command.model_copy(update={"fault": cause.kind, "job": part.id})
    logged = (one.finding.component.node for one in context.state.evidence.values() if one.incident == id)
    nodes = {part.node} if part.node else {context.fleet.machines.name(node) for node in logged if node}
    return command.model_copy(update={"fault": cause.kind, "nodes": hostlist.compress(nodes) or None})


def _check_times(command: Silence, context: TickContext) -> None:
    if not command.note.strip():
        raise BadInput("A silence needs a reason.")
    if not max(context.now, command.start or context.now) < command.end <= context.now + _LONGEST:
        raise BadInput("It must end after it starts, after now, and within a year.")
    if sum(one.end > context.now for one in context.state.silences.values()) >= _MOST_SILENCES:
        raise BadInput(f"There are {_MOST_SILENCES:,} silences already.")
    if command.id in context.state.silences:
        raise BadInput(f"There is a silence {command.id} already.")


def _checked_nodes(command: Silence, context: TickContext) -> list[str]:
    if not silences.names_nodes(command):
        if command.maintenance or not (command.fault or command.job):
            raise BadInput("Say what it is about: nodes, a rack, a pool, a fault or a job.")
        return []
    if command.nodes and not 0 < hostlist.count(command.nodes) <= _MOST_NAMED:
        raise BadInput(f"Name from 1 to {_MOST_NAMED:,} nodes.")
    nodes = sorted(
        one.name for one in context.fleet.machines if silences.covers(command, one, context.policy)
    )
    # A node that is given by name need not be known, since a log may be all that names it.
    is_by_name = command.nodes and not (command.rack or command.pool)
    if not nodes and not is_by_name:
        raise BadInput("No node that Heeler knows fits that.")
    return nodes
