"""What a person's command changes, and the reply that it gets."""

from datetime import datetime

from heeler.agents import departures, quarantine
from heeler.agents.correlate import evidence
from heeler.agents.execute import validation
from heeler.agents.execute.step_context import is_treated
from heeler.agents.execute.task_queue import Board
from heeler.agents.state.node_access import Conduct
from heeler.agents.state.rows import Attempt, Mandate
from heeler.agents.state.store import ONLY, State
from heeler.errors import BadInput
from heeler.events.commands import Answer, Handback, Inspection, Opinion, Pause, Removal, Reply
from heeler.events.inbox import Order
from heeler.events.incidents import Approval, Incident, Option
from heeler.events.listings import Departure
from heeler.events.record import plain
from heeler.topology import hostlist
from heeler.topology.nodes import short_name
from heeler.wording import named_nodes

_OVERRIDE = 'To run it all the same, add --override, or use "Approve after all" in the console.'
_MOST_NAMED = 10_000


class _Refused(Exception):
    pass


def obey(command: Order, conduct: Conduct, board: Board) -> Reply:
    replies = conduct.state.replies
    try:
        if command.id in replies:
            raise _Refused("That has been heard already.")
        accepted, text = True, _obey(command, conduct, board)
    except _Refused as refusal:
        accepted, text = False, str(refusal)
    reply = Reply(
        cluster=command.cluster,
        time=command.time,
        id=command.id,
        command=command.type,
        by=command.by,
        via=command.via,
        incident=command.incident if isinstance(command, Answer | Opinion) else None,
        accepted=accepted,
        text=plain(text, 1000),
    )
    if accepted:
        replies[command.id] = reply
    return reply


def start_afresh(state: State, now: datetime) -> None:
    """Nothing that was agreed before counts, but a remedy that has begun is seen through."""
    evidence.leave_unattended(state, now)
    treated = {node for node, chart in state.charts.items() if is_treated(chart, state)}
    for action, old in list(state.mandates.items()):
        under_way = old.begun and treated.issuperset(set(old.begun.decision.nodes) - set(old.begun.cured))
        closed = action in state.cases and state.cases[action].incident.status != "open"
        if not (under_way or closed or old.finished):
            state.mandates[action] = old.afresh()


def _obey(command: Order, conduct: Conduct, board: Board) -> str:
    match command:
        case Answer():
            return _answer(command, conduct.state, board)
        case Pause():
            return _pause(command, conduct.state, board)
        case Handback():
            return _hand_back(command, conduct, board)
        case Inspection():
            return _inspect(command, conduct)
        case Removal():
            return _remove(command, conduct)
        case Opinion():
            return _judge(command, conduct, board)


def _judge(opinion: Opinion, conduct: Conduct, board: Board) -> str:
    state, id = conduct.state, opinion.incident
    while (case := state.cases.get(id)) and case.incident.merged_into:
        id = case.incident.merged_into
    if opinion.right:
        again = evidence.reinstate(id, state, conduct.now)
        return f"Noted: Heeler was right about {id}.{' It is no longer dismissed.' * again}"
    noted = f"Noted: Heeler was wrong about {id}."
    if held := [key for key, row in state.quarantined.items() if id in (key, row.record.incident)]:
        quarantine.discard(held[0], state, conduct.now)
        return f"{noted} What was quarantined is dropped. Uncordon its nodes yourself."
    evidence.dismiss(id, state)
    if case and (action := case.incident.action):
        board.withdraw(action)
    if case:
        state.mandates[id] = (state.mandates.get(id) or Mandate()).model_copy(update={"declined": True})
    return f"{noted} It is dismissed, and counts against no part."


def _answer(answer: Answer, state: State, board: Board) -> str:
    incident, mandate = _questioned(answer, state)
    asked = mandate.approval or Approval(about="person", reason="A person chose.", asked_at=answer.time)
    given = {
        "by": answer.by,
        "via": answer.via,
        "answered_at": answer.time,
        "overdue": False,
        "note": plain(answer.note),
    }
    if not answer.approve:
        approval = asked.model_copy(update={**given, "answer": "rejected"})
        changes: dict[str, object] = {"approval": approval, "declined": True, "option": None, "begun": None}
        text = f"Rejected: {incident.decision.summary}"
    else:
        option = _option(answer, incident)
        approval = asked.model_copy(update={**given, "answer": "approved"})
        changes = {"approval": approval, "option": (option.when, option.remedy), "own_usd": option.stake_usd}
        changes["begun"] = None
        same = option is incident.decision.options[0]
        named = f"{option.remedy} ({option.when})".replace("_", " ")
        text = f"Approved: {incident.decision.summary if same else named}"
    state.mandates[incident.action or ""] = mandate.model_copy(update=changes)
    if mandate.begun:
        board.withdraw(incident.action)
    return text


def _questioned(answer: Answer, state: State) -> tuple[Incident, Mandate]:
    if answer.refusal is not None:
        raise _Refused(answer.refusal)
    if (case := state.cases.get(answer.incident)) is None:
        raise _Refused(f"There is no open incident {answer.incident}.")
    incident = case.incident
    if incident.action is None or (mandate := state.mandates.get(incident.action)) is None:
        raise _Refused(f"{incident.id} is {incident.status}, and has no plan.")
    before = mandate.approval
    if answer.approve and before and before.answer == "rejected" and not answer.override:
        why = f': "{before.note}"' if before.note else ""
        raise _Refused(f"{before.by} has rejected it{why}. {_OVERRIDE}")
    if incident.revision != answer.revision:
        raise _Refused(f"That was revision {answer.revision}, and the plan is now at {incident.revision}.")
    if incident.action_state == "observed" or (incident.action_state == "paused" and answer.approve):
        raise _Refused("Heeler is paused." if state.pause else "This plan is only observed, and cannot run.")
    changes = answer.when is not None if answer.approve else bool(incident.decision.nodes)
    if before is None and not changes:
        raise _Refused(f"The plan asks nothing. {incident.action_detail}")
    if (before is None or before.answer == "expired") and _is_under_way(incident.action, mandate, state):
        raise _Refused("It has gone too far to be changed. `heeler pause` stops it.")
    # An approval can be taken back until the plan has gone too far, but not by a click a moment later.
    retracts = (
        not answer.approve and answer.via != "slack" and not _is_under_way(incident.action, mandate, state)
    )
    if before and before.answer == ("approved" if answer.approve else "rejected"):
        raise _Refused(f"{before.by} has {before.answer} it already.")
    if before and before.answer == "approved" and not retracts:
        raise _Refused(f"{before.by} has {before.answer} it already.")
    if before and before.answer == "expired" and not changes:
        raise _Refused("No one answered in time, and an option that needs no approval was taken.")
    return incident, mandate


def _is_under_way(action: str, mandate: Mandate, state: State) -> bool:
    treated = any(chart.action == action and is_treated(chart, state) for chart in state.charts.values())
    return treated or (mandate.begun is not None and mandate.begun.committed)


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


def _pause(command: Pause, state: State, board: Board) -> str:
    if command.paused == (state.pause is not None):
        return "Heeler was paused already." if command.paused else "Heeler was not paused."
    if command.paused:
        state.pauses[ONLY] = command
        return "Paused: no effect will begin until `heeler resume`."
    del state.pauses[ONLY]
    start_afresh(state, command.time)
    board.withdraw()
    return "Resumed: every open incident is decided afresh."


def _hand_back(command: Handback, conduct: Conduct, board: Board) -> str:
    state, node = conduct.state, conduct.fleet.roster.name(command.node)
    if held := command.node if command.node in state.quarantined else state.quarantine_of(node):
        if command.done:
            raise _Refused(f"It is quarantined. Say `heeler retry {held}` or `heeler verdict {held} wrong`.")
        quarantine.lift(held, state, conduct.now)
        return f"What {held} set aside will be tried again."
    failed = (
        one for one in state.tasks.values() if one.task.node == node and one.result and not one.succeeded
    )
    if not command.done and (off := [one for one in failed if one.task.kind == "power_off"]):
        board.reopen(off[-1].task.id)
        return f"The step 'power off' on {node} will be tried again."
    chart = state.charts.get(node)
    shown = chart.shown if chart else None
    if chart and shown and shown.step and (shown.state == "stuck" or shown.step == "repair"):
        if not command.done and shown.state != "stuck":
            raise _Refused(f"{node} is not stuck. {shown.detail}")
        for id in (id for id in chart.awaits if id in state.tasks):
            if command.done:
                board.finish(id, command.by)
            else:
                board.reopen(id)
        by_hand = command.done and (not chart.awaits or shown.step == "repair")
        changes = {"handed": command.time} if by_hand else {} if chart.awaits else {"since": command.time}
        state.charts[node] = chart.model_copy(update={**changes, "awaits": ()})
        step = shown.step.replace("_", " ")
        return f"The step '{step}' on {node} {'counts as done' if command.done else 'will be tried again'}."
    if not command.done or (chart and is_treated(chart, state)):
        raise _Refused(f"{node} is not waiting for a person. {shown.detail if shown else ''}")
    return _mended_by_hand(node, command, state)


def _mended_by_hand(node: str, command: Handback, state: State) -> str:
    """Someone has done what no plan of Heeler's did, as they always must in `observe`."""
    open = (case.incident for case in state.cases.values() if case.incident.status == "open")
    about = [i for i in open if node in (i.cause.component.node, *i.decision.nodes, *i.decision.targets)]
    if not about:
        raise _Refused(f"No open incident is about {node}.")
    state.attempts[f"{node}/{command.id}"] = Attempt(
        node=node,
        action=about[0].id,
        remedy="repair",
        remedied=command.time,
        ended=command.time,
        result="cured",
        detail=f"{command.by} did it.",
    )
    return f"{node} counts as repaired. A fault that a source keeps looking at stays until it is seen gone."


def _named(nodes: str, conduct: Conduct) -> list[str]:
    try:
        if not 0 < hostlist.count(nodes) <= _MOST_NAMED:
            raise BadInput(f"Name from 1 to {_MOST_NAMED:,} nodes.")
    except BadInput as error:
        raise _Refused(str(error)) from None
    return list(dict.fromkeys(map(conduct.fleet.roster.name, hostlist.expand(nodes))))


def _remove(command: Removal, conduct: Conduct) -> str:
    state, fleet, nodes = conduct.state, conduct.fleet, _named(command.nodes, conduct)
    known = (
        fleet.roster.__contains__,
        fleet.roster.has_left,
        lambda node: state.evidence_on[short_name(node)],
    )
    if unknown := [node for node in nodes if not any(knows(node) for knows in known)]:
        raise _Refused(f"Heeler knows nothing of {named_nodes(unknown)}.")
    for node in nodes:
        departures.depart(Departure(node=node), command.time, command.time, state, fleet)
    departures.close_work(set(nodes), state)
    return f"Removed {named_nodes(nodes)}. A node comes back if a scheduler or an inventory lists it again."


def _inspect(command: Inspection, conduct: Conduct) -> str:
    state, roster, nodes = conduct.state, conduct.fleet.roster, _named(command.nodes, conduct)
    if state.pause:
        raise _Refused("Heeler is paused.")
    if unknown := [node for node in nodes if node not in roster]:
        raise _Refused(f"No inventory or scheduler has named {named_nodes(unknown)}.")
    if conduct.mode(nodes, (), "validate") == "observe":
        raise _Refused('Heeler only observes. To allow this alone, add [[modes]] with remedy = "validate".')
    if taken := [node for node in nodes if node in state.charts]:
        raise _Refused(f"Heeler is already at work on {named_nodes(taken)}.")
    if leased := [node for node in nodes if conduct.is_leased(node)]:
        raise _Refused(f"A tenant holds {named_nodes(leased)}.")
    if reason := next(filter(None, map(conduct.off_limits, nodes)), None):
        raise _Refused(reason)
    for node in nodes:
        validation.admit(node, command.id, conduct)
    return f"Validating {named_nodes(nodes)}."
