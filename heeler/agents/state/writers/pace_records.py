"""Write each job's step times. The table is bounded."""

from datetime import datetime

from heeler.agents.state.rows import PaceRecord, StepTime
from heeler.agents.state.store import State
from heeler.events.facts import Paced
from heeler.events.record import digest

_MOST_STEPS = 64  # for one job


def key(job: str, tenant: str | None) -> str:
    """What a tenant reports is kept apart, and counts only if the job is its own."""
    return digest(job, tenant)


def add(state: State, paced: Paced, time: datetime, received: datetime) -> None:
    old = state.paces.get(key(paced.job, paced.tenant))
    steps = {*(old.steps if old else ()), StepTime(time=time, step=paced.step, seconds=paced.seconds)}
    latest = tuple(sorted(steps, key=lambda one: (one.time, one.step, one.seconds))[-_MOST_STEPS:])
    if paced.seconds and (old is None or latest != old.steps):
        state.paces[key(paced.job, paced.tenant)] = PaceRecord(received=received, steps=latest)


def forget(state: State, horizon: datetime) -> None:
    state.paces.drop(lambda _, record: record.received < horizon)
