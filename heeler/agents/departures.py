"""Nodes that leave the cluster, and that come back."""

from collections.abc import Collection
from datetime import datetime

from heeler.agents.execute import labels_and_caps
from heeler.agents.state.store import State
from heeler.agents.state.writers import fact_records, finding_records, node_records
from heeler.events.facts import Node
from heeler.events.inbox import Dated
from heeler.events.listings import Departure
from heeler.topology.fleet import Fleet
from heeler.topology.nodes import SCHEDULERS, is_same_host, short_name


def depart(departure: Departure, time: datetime, received: datetime, state: State, fleet: Fleet) -> None:
    """Drop the scheduler's account of a node. With no such account left, the node has left."""
    for account in fleet.machines.accounts(departure.node):
        if account.source in SCHEDULERS and departure.source in (None, account.source):
            fact_records.remove(state, fleet, Dated(time=time, fact=account).key)
    if fleet.machines[departure.node].seen is None:
        fact_records.add(state, fleet, Dated(time=time, fact=departure), received)


def forget_guest(name: str, state: State, fleet: Fleet) -> None:
    """Drop a virtual machine, so that its host no longer counts as occupied."""
    for time, guest in fleet.guests.of(name):
        fact_records.remove(state, fleet, Dated(time=time, fact=guest).key)


def comes_back(node: Node, time: datetime, state: State, fleet: Fleet) -> bool:
    """Take a new account of a node that has left. False if it is a scheduler's from before the node left."""
    for known in state.departures[True]:
        departure = known.dated.fact
        assert isinstance(departure, Departure)
        if is_same_host(departure.node, node.name):
            if time < known.dated.time:
                return node.source not in SCHEDULERS
            if node.source in SCHEDULERS or departure.source is None:
                fact_records.remove(state, fleet, known.dated.key)
    return True


def drop_findings_and_steps(nodes: Collection[str], state: State) -> None:
    """Their incidents expire at the next tick, and nothing more is sent to the scheduler about them."""
    for node in nodes:
        for evidence in state.evidence_on[short_name(node)]:
            if is_same_host(node, evidence.finding.component.node or ""):
                finding_records.remove(state, evidence.finding.id)
    labels_and_caps.forget(state, nodes)
    for node in state.remediations.keys() & nodes:
        node_records.save(state, state.remediations[node].model_copy(update={"removed": True}))


def forget_departed(state: State, fleet: Fleet, horizon: datetime) -> bool:
    """Drop what is held about the nodes that left before `horizon`. True if the fleet must be built again.

    An inventory's row stays, with the departure that hides it.
    """
    old = [known.dated for known in state.departures[True] if known.received < horizon]
    gone = {dated.fact.node: dated.key for dated in old if isinstance(dated.fact, Departure)}
    if not gone:
        return False
    drop_findings_and_steps(gone, state)
    shorts, listed, spent = set(map(short_name, gone)), set(), []
    for key, known in state.facts.items():
        fact = known.dated.fact
        if isinstance(fact, Node):
            listed.add(short_name(fact.name))
        elif not isinstance(fact, Departure):
            node = getattr(fact, "node", "")
            if short_name(node) in shorts and fleet.machines.has_left(node):
                spent.append(key)
    spent += (key for node, key in gone.items() if short_name(node) not in listed)
    for key in spent:
        fact_records.remove(state, fleet, key)
    return bool(spent)
