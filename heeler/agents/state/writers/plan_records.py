"""Write what people and earlier ticks have settled about each plan, and what it has taken unasked."""

from datetime import datetime

from heeler.agents.state.rows import PlanRecord, Spend
from heeler.agents.state.store import State
from heeler.events.incidents import Approval, Option
from heeler.events.plan_state import PlanState


def save(state: State, action: str, record: PlanRecord) -> None:
    old = state.plan_records.get(action)
    if record is not old and record != old:
        state.plan_records[action] = record


def remove(state: State, action: str) -> PlanRecord | None:
    return state.plan_records.pop(action, None)


def approve(state: State, action: str, approval: Approval, option: Option) -> None:
    """Record the option that was approved, at the price that its approver saw."""
    chosen = option.when, option.remedy
    _change(state, action, approval=approval, option=chosen, own_usd=option.stake_usd, begun=None)


def reject(state: State, action: str, rejection: Approval) -> None:
    _change(state, action, approval=rejection, declined=True, option=None, begun=None)


def decline(state: State, action: str) -> None:
    """Record that no later revision of the plan may run unasked."""
    _change(state, action, declined=True)


def use_up_approval(state: State, action: str, node: str) -> None:
    """The plan has finished with the node. Its approval does not cover the node's next fault."""
    if (record := state.plan_records.get(action)) and record.begun:
        begun = record.begun.model_copy(update={"cured": (*record.begun.cured, node)})
        _change(state, action, begun=begun, scope="")


def mark_committed(state: State, action: str) -> None:
    """Record that work has begun to leave the plan's nodes, so that the plan is no longer priced again."""
    if (record := state.plan_records.get(action)) and record.begun and not record.begun.committed:
        _change(state, action, begun=record.begun.model_copy(update={"committed": True}))


def mark_checkpoint_missed(state: State, action: str) -> bool:
    """True if that is news."""
    record = state.plan_records.get(action)
    if record is None or record.missed_checkpoint:
        return False
    _change(state, action, missed_checkpoint=True)
    return True


def mark_finished(state: State, action: str, ending: PlanState, detail: str) -> None:
    """Record how the plan ended. A pause, a resume or a change of mode will then not start the plan again."""
    if (record := state.plan_records.get(action)) and record.finished is None:
        _change(state, action, finished=(ending, detail))


def add_spending(state: State, remedy: str, spend: Spend) -> None:
    key = f"{spend.action}/{remedy}"
    if old := state.spending.get(key):
        spend = spend.model_copy(update={"nodes": old.nodes + spend.nodes, "usd": old.usd + spend.usd})
    state.spending[key] = spend


def cancel_spending(state: State, action: str, remedy: str) -> None:
    state.spending.pop(f"{action}/{remedy}", None)


def forget(state: State, horizon: datetime) -> None:
    """Drop the records of the plans whose incidents are gone, and their spending from before `horizon`."""
    state.plan_records.drop(lambda action, _: action not in state.incidents)
    state.spending.drop(lambda _, spend: spend.time < horizon and spend.action not in state.incidents)


def _change(state: State, action: str, **fields: object) -> None:
    record = state.plan_records.get(action) or PlanRecord()
    state.plan_records[action] = record.model_copy(update=fields)
