"""Write what is known of nodes, jobs and topology. The fleet is kept in step with it."""

from datetime import datetime

from heeler.agents.state.store import State, StoredFact
from heeler.events.inbox import Dated
from heeler.topology.fleet import Fleet


def add(state: State, fleet: Fleet, dated: Dated, received: datetime) -> None:
    """Store a fact, in place of any with the same key."""
    state.facts[dated.key] = StoredFact(dated=dated, received=received)
    fleet.learn(dated)


def remove(state: State, fleet: Fleet, key: str) -> None:
    fleet.forget(state.facts.pop(key).dated)


def rekey(state: State) -> None:
    """Store each fact under its present key. The key of a fact in a series has the fact's time."""
    for key, known in list(state.facts.items()):
        if known.dated.key != key:
            state.facts[known.dated.key] = state.facts.pop(key)
