"""Keep what a tick has settled about each plan: its question, its answer, and what it took unasked."""

from collections.abc import Iterable, Iterator
from datetime import datetime

from heeler.agents.decide.planner import Plan
from heeler.agents.state import plan_records
from heeler.agents.state.rows import PlanRecord
from heeler.agents.state.store import State
from heeler.agents.state.tick_context import TickContext
from heeler.events.plan_state import FINISHED, IDLE


def record(plans: Iterable[Plan], context: TickContext) -> list[datetime]:
    """Save each plan's record and its spending. Returns when unanswered questions next need a tick."""
    state, turns = context.state, list[datetime]()
    for plan in plans:
        old = state.plan_records.get(plan.id)
        if plan_record := plan.plan_record or (old and _ended(old)):
            plan_records.save(state, plan.id, plan_record)
            turns += _turns(plan_record, context)
        _charge(plan, state)
    return turns


def record_finished(plans: Iterable[Plan], state: State) -> None:
    for plan in plans:
        if plan.state and plan.state in FINISHED:
            plan_records.mark_finished(state, plan.id, plan.state, plan.detail)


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
    if spend is None or plan.state in IDLE:
        return
    if old := state.spending.get(key):
        spend = spend.model_copy(update={"nodes": old.nodes + spend.nodes, "usd": old.usd + spend.usd})
    state.spending[key] = spend
