"""Write the past faults of parts, and the remedies that were tried on nodes."""

from collections.abc import Callable

from heeler.agents.state.rows import Attempt, PastFault
from heeler.agents.state.store import State


def save_fault(state: State, past_fault: PastFault) -> None:
    state.past_faults[past_fault.id] = past_fault


def drop_faults(state: State, is_spent: Callable[[PastFault], bool]) -> None:
    state.past_faults.drop(lambda _, past_fault: is_spent(past_fault))


def save_attempt(state: State, key: str, attempt: Attempt) -> None:
    state.attempts[key] = attempt


def remove_attempt(state: State, key: str) -> None:
    del state.attempts[key]
