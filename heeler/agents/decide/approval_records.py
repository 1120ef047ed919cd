"""Keep what a tick has settled about each plan: its question, its answer, and what it took unasked."""

from collections.abc import Iterable, Iterator
from datetime import datetime

from heeler.agents.decide.planner import Plan
from heeler.agents.state.node_access import Conduct
from heeler.agents.state.rows import Mandate
from heeler.agents.state.store import State
from heeler.events.incidents import FINISHED


def record(plans: Iterable[Plan], conduct: Conduct) -> list[datetime]:
    """Returns the times at which silence next changes something."""
    state, turns = conduct.state, list[datetime]()
    for plan in plans:
        old = state.mandates.get(plan.id)
        if (mandate := plan.mandate or (old and _ended(old))) and mandate is not old and mandate != old:
            state.mandates[plan.id] = mandate
        turns += _turns(mandate, conduct) if mandate else ()
        _charge(plan, state)
    return turns


def record_finished(plans: Iterable[Plan], state: State) -> None:
    """So that a pause, a resume or a change of mode does not start one again."""
    for plan in plans:
        mandate = state.mandates.get(plan.id)
        if mandate and plan.state in FINISHED and mandate.finished is None:
            state.mandates[plan.id] = mandate.model_copy(update={"finished": (plan.state, plan.detail)})


def _ended(mandate: Mandate) -> Mandate:
    """Who answered is still shown, but the answer allows nothing if the incident opens again."""
    answered = mandate.approval if mandate.approval and mandate.approval.answer else None
    return Mandate(approval=answered, declined=mandate.declined)


def _turns(mandate: Mandate, conduct: Conduct) -> Iterator[datetime]:
    if mandate.approval and mandate.waiting:
        limits, asked_at = conduct.policy.approval, mandate.approval.asked_at
        times = (asked_at + limits.remind_after, asked_at + limits.give_up_after)
        yield from (time for time in times if time > conduct.now)


def _charge(plan: Plan, state: State) -> None:
    spend, key = plan.spend, f"{plan.id}/{plan.decision.remedy}"
    if spend is None or plan.state in ("observed", "paused"):
        return
    if old := state.spending.get(key):
        spend = spend.model_copy(update={"nodes": old.nodes + spend.nodes, "usd": old.usd + spend.usd})
    state.spending[key] = spend
