"""Whether a scheduler would put a job on a node."""

from collections.abc import Iterable, Mapping
from functools import lru_cache
from typing import NamedTuple

from heeler.events.constraints import NODE_NAME, Constraints, Selector, Taint, Toleration
from heeler.events.facts import Node
from heeler.topology import hostlist
from heeler.topology.jobs import Run
from heeler.topology.nodes import SCHEDULERS, MachineIndex


class Demand(NamedTuple):
    """What the work on one node asks of the node that takes its place."""

    constraints: tuple[Constraints, ...]
    labels: frozenset[str]
    partitions: frozenset[str]  # the node's own, for work whose partition is not known
    pinned: bool  # it names its node, so no other will do


def listed(machines: MachineIndex, node: str) -> Node | None:
    """The scheduler's account of a node."""
    return next((account for account in machines.accounts(node) if account.source in SCHEDULERS), None)


def demand_of(node: str, runs: Iterable[Run], machines: MachineIndex) -> Demand:
    asked = [one for run in runs for one in run.job.constraints if not one.nodes or node in _names(one.nodes)]
    own = listed(machines, node)
    return Demand(
        tuple(asked),
        frozenset(label for one in asked for label in one.same_labels if own and label in own.labels),
        frozenset(own.partitions if own and not any(one.partitions for one in asked) else ()),
        any(node in _names(one.required) for one in asked),
    )


def meets(node: str, demand: Demand, machines: MachineIndex) -> bool:
    """Whether a node meets a demand. A node that no scheduler has listed is taken to."""
    if demand.pinned:
        return False
    account = listed(machines, node)
    if account is None:
        return True
    shares_partition = _overlap(demand.partitions, account.partitions)
    allowed = all(allows(one, account) for one in demand.constraints or [Constraints()])
    return shares_partition and allowed and account.labels.keys() >= demand.labels


def allows(asked: Constraints, node: Node) -> bool:
    """Whether the scheduler may put the job on the node.

    Heeler takes a spare out of its reservation when it is needed, so that reservation is no bar.
    """
    labels = {**node.labels, NODE_NAME: node.name} if asked.selectors else {}
    return (
        _overlap(asked.partitions, node.partitions)
        and asked.reservation == (None if node.spare else node.reservation)
        and node.name not in _names(asked.excluded)
        and (
            not asked.selectors
            or any(all(_passes(one, labels) for one in group) for group in asked.selectors)
        )
        and (
            asked.tolerations is None or all(_is_tolerated(taint, asked.tolerations) for taint in node.taints)
        )
    )


def _overlap(wanted: Iterable[str], offered: Iterable[str]) -> bool:
    """Whether two sets of partitions overlap. Partitions that are not known may be any."""
    return not wanted or not offered or not set(wanted).isdisjoint(offered)


def _passes(selector: Selector, labels: Mapping[str, str]) -> bool:
    value = labels.get(selector.key)
    match selector.operator:
        case "In":
            return value in selector.values
        case "NotIn":
            return value not in selector.values
        case "Exists":
            return value is not None
        case "DoesNotExist":
            return value is None
    try:
        difference = int(value or "") - int(selector.values[0])
    except (ValueError, IndexError):
        return False
    return difference > 0 if selector.operator == "Gt" else difference < 0


def _is_tolerated(taint: Taint, tolerations: Iterable[Toleration]) -> bool:
    return any(
        one.key in ("", taint.key) and one.value in (None, taint.value) and one.effect in ("", taint.effect)
        for one in tolerations
    )


@lru_cache(maxsize=256)
def _names(nodes: str) -> frozenset[str]:
    return frozenset(hostlist.expand(nodes))
