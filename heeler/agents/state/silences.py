"""Which nodes a silence is about."""

from functools import lru_cache

from heeler.events.commands import Silence
from heeler.policies.execution import Selection
from heeler.policies.policy import Policy
from heeler.topology.nodes import Machine


def names_nodes(silence: Silence) -> bool:
    return bool(silence.nodes or silence.rack or silence.pool)


def covers(silence: Silence, machine: Machine, policy: Policy) -> bool:
    """A pool that the policy no longer has holds no node."""
    pool = policy.pools.get(silence.pool or "")
    is_in_pool = silence.pool is None or (pool is not None and pool.holds(machine))
    return is_in_pool and _selection(silence.nodes, silence.rack).holds(machine)


@lru_cache(maxsize=1024)
def _selection(nodes: str | None, rack: str | None) -> Selection:
    return Selection(nodes=nodes, rack=rack)
