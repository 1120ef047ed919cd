"""Tell from two of a scheduler's accounts of a node that someone else has uncordoned it or taken it over."""

from heeler.agents.execute.plan_sync import is_releasing
from heeler.agents.execute.step_context import is_rebooting
from heeler.agents.state.node_access import is_ours
from heeler.agents.state.rows import ExternalChange
from heeler.agents.state.store import State
from heeler.agents.state.writers import node_records
from heeler.events.facts import OUR_REASON, Node
from heeler.events.inbox import Dated
from heeler.policies.policy import Policy


def notice(old: Dated, new: Dated, state: State, policy: Policy) -> None:
    before, after = old.fact, new.fact
    if (
        not isinstance(before, Node)
        or not isinstance(after, Node)
        or before.cordon_reason in (None, after.cordon_reason)
    ):
        return
    was, reason, remediation = (
        before.cordon_reason or "",
        after.cordon_reason,
        state.remediations.get(after.name),
    )
    if remediation and is_rebooting(remediation, state, new.time) and reason is None:
        return
    if is_ours(was, remediation):
        held = (
            remediation is not None
            and old.time >= remediation.started
            and not is_releasing(remediation, state)
        )
        if not held or is_ours(reason or "", remediation):
            return
    elif _is_reworded(was, reason, policy) or not (remediation or _is_planned(after.name, state)):
        return
    by_person = policy.automation_for(was if reason is None else reason) is None
    change = ExternalChange(time=new.time, reason=reason, by_person=by_person)
    node_records.note_external_change(state, after.name, change)


def _is_reworded(was: str, reason: str | None, policy: Policy) -> bool:
    """Whether a new reason is only the same cordon in other words.

    A tool may change its own reason. When a person's changes, it may be another person's.
    """
    if reason is None:
        return False
    owner = policy.automation_for(reason)
    return reason.startswith(OUR_REASON) or (owner is not None and owner == policy.automation_for(was))


def _is_planned(node: str, state: State) -> bool:
    return any(
        published.incident.action and node in published.incident.decision.nodes
        for published in state.incidents.values()
    )
