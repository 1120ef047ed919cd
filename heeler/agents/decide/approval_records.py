"""Keep what a tick has settled about each plan: its question, its answer, and what it took unasked."""

from collections.abc import Iterable

from heeler.agents.decide.planner import Plan
from heeler.agents.state.rows import PlanRecord
from heeler.agents.state.store import State
from heeler.agents.state.tick_context import TickContext
from heeler.agents.state.writers import plan_records
from heeler.events.plan_state import FINISHED, IDLE


def record(plans: Iterable[Plan], context: TickContext) -> None:
    """Save each plan's record and its spending, and ask for a tick when a question is due again."""
    state = context.state
    for plan in plans:
        old = state.plan_records.get(plan.id)
        if plan_record := plan.plan_record or (old and _ended(old)):
            plan_records.save(state, plan.id, plan_record)
            _time_question(plan_record, context)
        if plan.spend and plan.state not in IDLE:
            plan_records.add_spending(state, plan.decision.remedy, plan.spend)


def record_finished(plans: Iterable[Plan], state: State) -> None:
    for plan in plans:
        if plan.state and plan.state in FINISHED:
            plan_records.mark_finished(state, plan.id, plan.state, plan.detail)


def _ended(plan_record: PlanRecord) -> PlanRecord:
    """Who answered is still shown, but the answer allows nothing if the incident opens again."""
    answered = plan_record.approval if plan_record.approval and plan_record.approval.answer else None
    return PlanRecord(approval=answered, declined=plan_record.declined)


def _time_question(plan_record: PlanRecord, context: TickContext) -> None:
    if plan_record.approval and plan_record.waiting:
        limits, asked_at = context.policy.approval, plan_record.approval.asked_at
        for time in (asked_at + limits.remind_after, asked_at + limits.give_up_after):
            if time > context.now:
                context.wake_at(time)
