"""What a person's command changes, and the reply that it gets."""

from datetime import datetime

from heeler.agents import departures, operator_requests, quarantine
from heeler.agents.correlate import evidence
from heeler.agents.execute import repairs, validation
from heeler.agents.execute.step_context import nodes_in_remedy, remedy_started
from heeler.agents.execute.task_queue import TaskQueue
from heeler.agents.state.rows import Attempt, PlanRecord
from heeler.agents.state.store import State
from heeler.agents.state.tick_context import TickContext
from heeler.agents.state.writers import history_records, node_records, operator_records, plan_records
from heeler.errors import BadInput
from heeler.events.commands import (
    Answer,
    Handback,
    Inspection,
    Opinion,
    Pause,
    Removal,
    RepairOrder,
    RepairUpdate,
    Reply,
    Silence,
    Unsilence,
)
from heeler.events.inbox import OperatorCommand
from heeler.events.incidents import Approval, Incident, Option
from heeler.events.listings import Departure
from heeler.events.plan_state import PlanState
from heeler.events.record import plain
from heeler.policies.remedies import named_option
from heeler.topology import hostlist
from heeler.topology.nodes import short_name
from heeler.wording import named_nodes

_OVERRIDE = 'To run it all the same, add --override, or use "Approve after all" in the console.'
_ENDED_BY_HAND = ("repair", "stand_by", "replace")  # the steps that may wait for `heeler done`
_MOST_NAMED = 10_000


class _Refused(Exception):
    pass


def handle_command(command: OperatorCommand, context: TickContext, task_queue: TaskQueue) -> Reply:
    incident = _incident_of(command, context)
    try:
        if first := context.state.replies.get(command.id):
            raise _Refused(f"{first.by} sent that already, {_how(first.via, first.time)}. {first.text}")
        accepted, text = True, _apply(command, context, task_queue)
    except (_Refused, BadInput) as refusal:
        accepted, text = False, str(refusal)
    reply = Reply(
        cluster=command.cluster,
        time=command.time,
        id=command.id,
        command=command.type,
        by=command.by,
        via=command.via,
        incident=incident,
        accepted=accepted,
        text=plain(text, 1000),
        note=plain(command.note, 1000),
    )
    if accepted:
        operator_records.save_reply(context.state, reply)
    return reply


def _incident_of(command: OperatorCommand, context: TickContext) -> str | None:
    if isinstance(command, Answer | Opinion | Silence):
        return command.incident
    if isinstance(command, Handback | RepairUpdate):
        repair = repairs.under_way(context.state, node := context.fleet.machines.name(command.node))
        remediation = context.state.remediations.get(node)
        return remediation.action if remediation else repair.incident if repair else None
    return None


def _how(via: str | None, time: datetime | None) -> str:
    return f"through {via}" + (f" at {time:%Y-%m-%d %H:%M} UTC" if time else "")


def start_afresh(state: State, now: datetime) -> None:
    """Drop the earlier approvals.

    Nothing that was agreed before counts, but a remedy that has begun is seen through.
    """
    evidence.leave_unattended(state, now)
    in_remedy = nodes_in_remedy(state)
    for action, old in list(state.plan_records.items()):
        under_way = old.begun and in_remedy.issuperset(set(old.begun.decision.nodes) - set(old.begun.cured))
        closed = action in state.incidents and state.incidents[action].incident.status != "open"
        if not (under_way or closed or old.finished):
            plan_records.save(state, action, old.afresh())


def _apply(command: OperatorCommand, context: TickContext, task_queue: TaskQueue) -> str:
    match command:
        case Answer():
            return _answer(command, context.state, task_queue)
        case Pause():
            return _pause(command, context.state, task_queue)
        case Handback():
            return _hand_back(command, context, task_queue)
        case Inspection():
            return _inspect(command, context)
        case Removal():
            return _remove(command, context)
        case Silence():
            return operator_requests.silence(command, context, task_queue)
        case Unsilence():
            return operator_requests.unsilence(command, context)
        case RepairOrder():
            return operator_requests.order_repair(command, context)
        case RepairUpdate():
            return operator_requests.update_repair(command, context)
        case Opinion():
            return _record_verdict(command, context, task_queue)


def _record_verdict(opinion: Opinion, context: TickContext, task_queue: TaskQueue) -> str:
    state, id = context.state, opinion.incident
    while (published := state.incidents.get(id)) and published.incident.merged_into:
        id = published.incident.merged_into
    if opinion.right:
        again = evidence.reinstate(id, state, context.now)
        return f"Noted: Heeler was right about {id}.{' It is no longer dismissed.' if again else ''}"
    noted = f"Noted: Heeler was wrong about {id}."
    if held := [key for key, row in state.quarantined.items() if id in (key, row.record.incident)]:
        quarantine.discard(held[0], state, context.now)
        return f"{noted} What was quarantined is dropped. Uncordon its nodes yourself."
    evidence.dismiss(id, state)
    if published and (action := published.incident.action):
        task_queue.withdraw(action)
    if published:
        plan_records.decline(state, id)
    return f"{noted} It is dismissed, and counts against no part."


def _answer(answer: Answer, state: State, task_queue: TaskQueue) -> str:
    incident, plan_record = _answerable_plan(answer, state)
    asked = plan_record.approval or Approval(about="person", reason="A person chose.", asked_at=answer.time)
    given = {
        "by": answer.by,
        "via": answer.via,
        "answered_at": answer.time,
        "overdue": False,
        "note": plain(answer.note),
    }
    action = incident.action or ""
    if not answer.approve:
        plan_records.reject(state, action, asked.model_copy(update={**given, "answer": "rejected"}))
        text = f"Rejected: {incident.decision.summary}"
    else:
        option = _option(answer, incident)
        plan_records.approve(state, action, asked.model_copy(update={**given, "answer": "approved"}), option)
        same = option is incident.decision.options[0]
        text = f"Approved: {incident.decision.summary if same else named_option(option)}"
    if plan_record.begun:
        task_queue.withdraw(incident.action)
    return text


def _answerable_plan(answer: Answer, state: State) -> tuple[Incident, PlanRecord]:
    if answer.refusal is not None:
        raise _Refused(answer.refusal)
    if (published := state.incidents.get(answer.incident)) is None:
        raise _Refused(f"There is no open incident {answer.incident}.")
    incident = published.incident
    if incident.action is None or (plan_record := state.plan_records.get(incident.action)) is None:
        raise _Refused(f"{incident.id} is {incident.status}, and has no plan.")
    before = plan_record.approval
    if answer.approve and before and before.answer == "rejected" and not answer.override:
        why = f': "{before.note}"' if before.note else ""
        raise _Refused(f"{before.by} has rejected it{why}. {_OVERRIDE}")
    if incident.revision != answer.revision:
        moved = f"That was revision {answer.revision}, and the plan is now at {incident.revision}."
        raise _Refused(f"{_answered(before)} {moved}" if before and before.by else moved)
    if incident.action_state == PlanState.OBSERVED or (
        incident.action_state == PlanState.PAUSED and answer.approve
    ):
        raise _Refused("Heeler is paused." if state.pause else "This plan is only observed, and cannot run.")
    changes = answer.when is not None if answer.approve else bool(incident.decision.nodes)
    if before is None and not changes:
        raise _Refused(f"The plan asks nothing. {incident.action_detail}")
    if (before is None or before.answer == "expired") and _is_under_way(incident.action, plan_record, state):
        raise _Refused("It has gone too far to be changed. `heeler pause` stops it.")
    # An approval can be taken back until the plan has gone too far, but not by a click a moment later.
    retracts = (
        not answer.approve
        and answer.via != "slack"
        and not _is_under_way(incident.action, plan_record, state)
    )
    same = "approved" if answer.approve else "rejected"
    if before and (before.answer == same or (before.answer == "approved" and not retracts)):
        raise _Refused(_answered(before))
    if before and before.answer == "expired" and not changes:
        raise _Refused("No one answered in time, and an option that needs no approval was taken.")
    return incident, plan_record


def _answered(approval: Approval) -> str:
    return f"{approval.by} has {approval.answer} it already, {_how(approval.via, approval.answered_at)}."


def _is_under_way(action: str, plan_record: PlanRecord, state: State) -> bool:
    started = any(
        remediation.action == action and remedy_started(remediation, state)
        for remediation in state.remediations.values()
    )
    return started or (plan_record.begun is not None and plan_record.begun.committed)


def _option(answer: Answer, incident: Incident) -> Option:
    options = incident.decision.options
    if answer.when is None and answer.remedy is None:
        return options[0]
    option = next((one for one in options if (one.when, one.remedy) == (answer.when, answer.remedy)), None)
    if option is None:
        raise _Refused(f"{answer.remedy} ({answer.when}) is not among the options.")
    if not option.allowed:
        raise _Refused(f"That option is ruled out. {option.refusal}")
    return option


def _pause(command: Pause, state: State, task_queue: TaskQueue) -> str:
    if command.paused == (state.pause is not None):
        return "Heeler was paused already." if command.paused else "Heeler was not paused."
    if command.paused:
        operator_records.pause(state, command)
        return "Paused: no effect will begin until `heeler resume`."
    operator_records.resume(state)
    start_afresh(state, command.time)
    task_queue.withdraw()
    return "Resumed: every open incident is decided afresh."


def _hand_back(command: Handback, context: TickContext, task_queue: TaskQueue) -> str:
    state, node = context.state, context.fleet.machines.name(command.node)
    if command.repair:
        operator_requests.check_repair_may_end(node, state)
    if held := command.node if command.node in state.quarantined else state.quarantine_of(node):
        if command.done:
            raise _Refused(f"It is quarantined. Say `heeler retry {held}` or `heeler verdict {held} wrong`.")
        quarantine.lift(held, state, context.now)
        return f"What {held} set aside will be tried again."
    failed = (
        one for one in state.tasks.values() if one.task.node == node and one.result and not one.succeeded
    )
    if not command.done and (off := [one for one in failed if one.task.kind == "power_off"]):
        task_queue.reopen(off[-1].task.id)
        return f"The step 'power off' on {node} will be tried again."
    remediation = state.remediations.get(node)
    shown = remediation.shown if remediation else None
    waits_for_word = shown is not None and shown.step in _ENDED_BY_HAND and shown.state == "waiting"
    if remediation and shown and shown.step and (shown.state == "stuck" or waits_for_word):
        if not command.done and shown.state != "stuck":
            raise _Refused(f"{node} is not stuck. {shown.detail}")
        for id in (id for id in remediation.awaits if id in state.tasks):
            if command.done:
                task_queue.finish(id, command.by)
            else:
                task_queue.reopen(id)
        by_hand = command.done and (not remediation.awaits or shown.step == "repair")
        changes = (
            {"handed": command.time} if by_hand else {} if remediation.awaits else {"since": command.time}
        )
        node_records.save(state, remediation.model_copy(update={**changes, "awaits": ()}))
        step = shown.step.replace("_", " ")
        return f"The step '{step}' on {node} {'counts as done' if command.done else 'will be tried again'}."
    if not command.done or (remediation and remedy_started(remediation, state)):
        raise _Refused(f"{node} is not waiting for a person. {shown.detail if shown else ''}")
    return _record_manual_repair(node, command, state)


def _record_manual_repair(node: str, command: Handback, state: State) -> str:
    """Record a repair that a person made outside any plan, as every repair is in `observe`."""
    open = (
        published.incident for published in state.incidents.values() if published.incident.status == "open"
    )
    about = [i for i in open if node in (i.cause.component.node, *i.decision.nodes, *i.decision.targets)]
    if not about:
        raise _Refused(f"No open incident is about {node}.")
    repair = Attempt(
        node=node,
        action=about[0].id,
        remedy="repair",
        remedied=command.time,
        ended=command.time,
        result="cured",
        detail=f"{command.by} did it.",
    )
    history_records.save_attempt(state, f"{node}/{command.id}", repair)
    return f"{node} counts as repaired. A fault that a source keeps looking at stays until it is seen gone."


def _named(nodes: str, context: TickContext) -> list[str]:
    try:
        if not 0 < hostlist.count(nodes) <= _MOST_NAMED:
            raise BadInput(f"Name from 1 to {_MOST_NAMED:,} nodes.")
    except BadInput as error:
        raise _Refused(str(error)) from None
    return list(dict.fromkeys(map(context.fleet.machines.name, hostlist.expand(nodes))))


def _remove(command: Removal, context: TickContext) -> str:
    state, fleet, nodes = context.state, context.fleet, _named(command.nodes, context)
    known = (
        fleet.machines.__contains__,
        fleet.machines.has_left,
        fleet.guests.of,
        lambda node: state.evidence_on[short_name(node)],
    )
    if unknown := [node for node in nodes if not any(knows(node) for knows in known)]:
        raise _Refused(f"Heeler knows nothing of {named_nodes(unknown)}.")
    for node in nodes:
        departures.depart(Departure(node=node), command.time, command.time, state, fleet)
        departures.forget_guest(node, state, fleet)
    departures.drop_findings_and_steps(set(nodes), state)
    return f"Removed {named_nodes(nodes)}. A node comes back if a scheduler or an inventory lists it again."


def _inspect(command: Inspection, context: TickContext) -> str:
    state, machines, nodes = context.state, context.fleet.machines, _named(command.nodes, context)
    if state.pause:
        raise _Refused("Heeler is paused.")
    if unknown := [node for node in nodes if node not in machines]:
        raise _Refused(f"No inventory or scheduler has named {named_nodes(unknown)}.")
    if context.access.mode(nodes, (), "validate") == "observe":
        raise _Refused('Heeler only observes. To allow this alone, add [[modes]] with remedy = "validate".')
    if taken := [node for node in nodes if node in state.remediations]:
        raise _Refused(f"Heeler is already at work on {named_nodes(taken)}.")
    if leased := [node for node in nodes if context.access.is_leased(node)]:
        raise _Refused(f"A tenant holds {named_nodes(leased)}.")
    if reason := next(filter(None, map(context.access.off_limits, nodes)), None):
        raise _Refused(reason)
    for node in nodes:
        validation.admit(node, command.id, context)
    return f"Validating {named_nodes(nodes)}."
