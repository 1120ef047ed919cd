"""Collect the reports that a node is as well as it was, so that many share one record in the audit trail."""

from collections.abc import Iterator
from datetime import datetime, timedelta

from heeler.agents.state.rows import Stamp
from heeler.agents.state.store import ONLY, State
from heeler.events.hardware import Status
from heeler.events.inbox import Dated, Snapshot
from heeler.events.record import batches
from heeler.policies.policy import Policy

_WAITS = 1 / 6  # of `correlation.fresh`; a source renews its report after half of that
_BATCH_BYTES = 256 * 1024


def hold(snapshot: Snapshot, state: State, policy: Policy) -> bool:
    """False if it has any news, and so cannot wait."""
    fresh = policy.correlation.fresh
    if (
        snapshot.batched
        or not snapshot.facts
        or not all(_only_renews(dated, state, fresh) for dated in snapshot.facts)
    ):
        return False
    wait = fresh * _WAITS
    for dated in snapshot.facts:
        # Rounded down, so that many have one time.
        past = timedelta(seconds=dated.time.timestamp()) % wait
        state.renewals[dated.key] = dated.model_copy(update={"time": dated.time - past})
    state.renewals_due.setdefault(ONLY, Stamp(time=snapshot.received + wait))
    return True


def release(state: State, cluster: str, now: datetime) -> Iterator[Snapshot]:
    held = [state.renewals.pop(key) for key in list(state.renewals)]
    state.renewals_due.pop(ONLY, None)
    for facts in batches(held, lambda dated: len(dated.model_dump_json()), _BATCH_BYTES):
        yield Snapshot(cluster=cluster, time=now, received=now, facts=facts, batched=True)


def _only_renews(dated: Dated, state: State, fresh: timedelta) -> bool:
    old = state.facts.get(dated.key) if isinstance(dated.fact, Status) else None
    return old is not None and old.dated.fact == dated.fact and dated.time - old.dated.time < fresh
