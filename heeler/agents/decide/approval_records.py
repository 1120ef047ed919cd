"""Keep what a tick has settled about each plan: its question, its answer, and what it took unasked."""

from collections.abc import Iterable, Iterator
from datetime import datetime

from heeler.agents.decide.planner import Plan
from heeler.agents.state.rows import PlanRecord
from heeler.agents.state.store import State
from heeler.agents.state.tick_context import TickContext
from heeler.events.incidents import FINISHED


def record(plans: Iterable[Plan], context: TickContext) -> list[datetime]:
    """Returns the times at which silence next changes something."""
    state, turns = context.state, list[datetime]()
    for plan in plans:
        old = state.plan_records.get(plan.id)
        if (
            (plan_record := plan.plan_record or (old and _ended(old)))
            and plan_record is not old
            and plan_record != old
        ):
            state.plan_records[plan.id] = plan_record
        turns += _turns(plan_record, context) if plan_record else ()
        _charge(plan, state)
    return turns


def record_finished(plans: Iterable[Plan], state: State) -> None:
    """So that a pause, a resume or a change of mode does not start one again."""
    for plan in plans:
        plan_record = state.plan_records.get(plan.id)
        if plan_record and plan.state in FINISHED and plan_record.finished is None:
            state.plan_records[plan.id] = plan_record.model_copy(
                update={"finished": (plan.state, plan.detail)}
            )


def _ended(plan_record: PlanRecord) -> PlanRecord:
    """Who answered is still shown, but the answer allows nothing if the incident opens again."""
    answered = plan_record.approval if plan_record.approval and plan_record.approval.answer else None
    return PlanRecord(approval=answered, declined=plan_record.declined)


def _turns(plan_record: PlanRecord, context: TickContext) -> Iterator[datetime]:
    if plan_record.approval and plan_record.waiting:
        limits, asked_at = context.policy.approval, plan_record.approval.asked_at
        times = (asked_at + limits.remind_after, asked_at + limits.give_up_after)
        yield from (time for time in times if time > context.now)


def _charge(plan: Plan, state: State) -> None:
    spend, key = plan.spend, f"{plan.id}/{plan.decision.remedy}"
    if spend is None or plan.state in ("observed", "paused"):
        return
    if old := state.spending.get(key):
        spend = spend.model_copy(update={"nodes": old.nodes + spend.nodes, "usd": old.usd + spend.usd})
    state.spending[key] = spend
