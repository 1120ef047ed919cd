"""Write each node's remediation, when it was last validated, and what other people have done to it."""

from collections.abc import Container
from datetime import datetime

from heeler.agents.state.rows import ExternalChange, NodeRemediation, Stamp
from heeler.agents.state.store import State


def save(state: State, remediation: NodeRemediation) -> NodeRemediation:
    if state.remediations.get(remediation.node) is not remediation:
        state.remediations[remediation.node] = remediation
    return remediation


def remove(state: State, node: str) -> NodeRemediation:
    return state.remediations.pop(node)


def mark_validated(state: State, node: str, time: datetime) -> None:
    state.validated[node] = Stamp(time=time)


def note_replacement(state: State, node: str, time: datetime) -> None:
    state.replacements[node] = Stamp(time=time)


def forget_replacement(state: State, node: str) -> None:
    state.replacements.pop(node)


def forget_old_replacements(state: State, horizon: datetime) -> None:
    state.replacements.drop(lambda _, joined: joined.time < horizon)


def note_external_change(state: State, node: str, change: ExternalChange) -> None:
    state.external_changes[node] = change


def forget_external_changes(state: State, horizon: datetime, troubled: Container[str | None]) -> None:
    state.external_changes.drop(lambda node, change: change.time < horizon and node not in troubled)
