"""Tell from two of a scheduler's accounts of a node that someone else has opened it or taken it over."""

from heeler.agents.execute.plan_sync import is_releasing
from heeler.agents.execute.step_context import is_rebooting
from heeler.agents.state.node_access import is_ours
from heeler.agents.state.rows import Overrule
from heeler.agents.state.store import State
from heeler.events.facts import OUR_REASON, Node
from heeler.events.inbox import Dated
from heeler.policies.policy import Policy


def notice(old: Dated, new: Dated, state: State, policy: Policy) -> None:
    before, after = old.fact, new.fact
    if not isinstance(before, Node) or not isinstance(after, Node) or before.closed in (None, after.closed):
        return
    was, reason, chart = before.closed or "", after.closed, state.charts.get(after.name)
    if chart and is_rebooting(chart, state, new.time) and reason is None:
        return
    if is_ours(was, chart):
        held = chart is not None and old.time >= chart.started and not is_releasing(chart, state)
        if not held or is_ours(reason or "", chart):
            return
    elif _is_reworded(was, reason, policy) or not (chart or _is_planned(after.name, state)):
        return
    by_person = policy.owner_of(was if reason is None else reason) is None
    state.overrules[after.name] = Overrule(time=new.time, reason=reason, by_person=by_person)


def _is_reworded(was: str, reason: str | None, policy: Policy) -> bool:
    """A tool may change its own reason. When a person's changes, it may be another person's."""
    if reason is None:
        return False
    owner = policy.owner_of(reason)
    return reason.startswith(OUR_REASON) or (owner is not None and owner == policy.owner_of(was))


def _is_planned(node: str, state: State) -> bool:
    return any(case.incident.action and node in case.incident.decision.nodes for case in state.cases.values())
