"""The three-ledger cost model; docs/decisions.md gives the formulas. Each GPU-hour is in one ledger."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from datetime import timedelta
from math import expm1

from heeler.policies.catalogue import HANDS_ON, REMEDIES, Remedy
from heeler.policies.policy import Effort, Policy
from heeler.policies.situation import Situation, When, Work

_ESCALATION: dict[Remedy, tuple[Remedy, ...]] = {
    "reset_gpu": ("reset_gpu", "reboot", "repair"),
    "reboot": ("reboot", "repair"),
    "diagnose": ("diagnose", "repair"),
    "repair": ("repair",),
}


@dataclass(frozen=True)
class Cost:
    scheduler: float
    cfo: float
    operator: float
    own: float  # what the plan itself causes: not the fault's damage, nor a later plan's


def hours(duration: timedelta) -> float:
    return duration.total_seconds() / 3600


def starved(loss: float, share: float) -> float:
    """The throughput that a job loses if `share` of its step crosses a link that has lost some bandwidth."""
    return 1 - 1 / (1 + share * loss / (1 - loss))


def price(situation: Situation, when: When, remedy: Remedy, policy: Policy) -> Cost:
    """The expected cost, from now on, of taking the nodes at `when` and giving them `remedy`."""
    rate = policy.prices.gpu_hour
    if caps_first(situation, when, remedy):
        capped = (
            replace(work, slowdown=min(_slowdown(situation, work), situation.eased))
            for work in situation.work
        )
        situation = replace(situation, work=tuple(capped), slowdown=situation.eased)
    attempts = list(_attempts(situation, remedy, policy))
    first = attempts[0][1]
    labour = situation.nodes if remedy in HANDS_ON else 1  # one notice covers any number of nodes
    wage = policy.prices.labour_hour * labour
    operator = wage * sum(chance * hours(effort.labour) for chance, effort in attempts)
    # A restricted node is kept for small jobs that barely use the link.
    later = replace(situation, work=(), slowdown=situation.eased) if remedy == "restrict" else situation
    if when == "never":
        idle = situation.gpus * hours(policy.jobs.look_ahead) if situation.effect == "dead" else 0
        lost = sum(_stay(situation, work, policy) for work in situation.work) + _later_jobs(later, policy)
        return Cost(rate * lost, rate * idle, operator, own=operator)

    # A job with no spare waits for its node, whose GPUs are then on the scheduler's ledger.
    waits = bool(situation.work) and not situation.spared and when != "after_job"
    patience = hours(policy.jobs.replacement_wait) if waits else 0
    outage, wait = _outage(attempts, patience)
    first_outage, first_wait = _outage(attempts[:1], patience)
    lost = caused = 0.0
    if remedy == "restrict":  # the node will be no better, so the job waits for another
        outage = wait = first_outage = first_wait = patience
        meanwhile = _lasting(situation, max((work.left for work in situation.work), default=0))
        lost = situation.gpus * situation.eased * meanwhile + _later_jobs(later, policy)
    for work in situation.work:
        if when == "after_job":
            lost += _stay(situation, work, policy)
            continue
        before, move = _move(situation, work, when, policy)
        lost += before + move + work.gpus * wait
        caused += 0 if work.stopped else move + work.gpus * first_wait
    parts = situation.nodes * sum(chance * effort.parts_usd for chance, effort in attempts)
    own = rate * (caused + situation.gpus * (first_outage - first_wait))
    own += situation.nodes * first.parts_usd + wage * hours(first.labour)
    return Cost(rate * lost, rate * situation.gpus * (outage - wait) + parts, operator, own)


def waiting(situation: Situation, policy: Policy) -> float:
    """What the next hour costs if nothing is done in it."""
    if situation.status != "open":
        return 0
    if situation.effect in ("dead", "unsafe"):
        return policy.prices.gpu_hour * max(situation.gpus, sum(work.gpus for work in situation.work))
    slowed = sum(work.gpus * _slowdown(situation, work) for work in situation.work) * _lasting(situation, 1)
    crashes = sum(_crash(work, policy) for work in situation.work) * _crash_chance(situation, 1, policy)
    return policy.prices.gpu_hour * (slowed + crashes)


def caps_first(situation: Situation, when: str, remedy: str) -> bool:
    """Work that waits on a hot node to be moved is capped in the meantime."""
    waits = remedy in HANDS_ON and when in ("after_job", "at_checkpoint")
    return situation.eased_by == "power_cap" and (remedy == "power_cap" or waits)


def _attempts(situation: Situation, remedy: Remedy, policy: Policy) -> Iterator[tuple[float, Effort]]:
    """The remedy, then each stronger one with the chance that it comes to that."""
    yield 1.0, policy.remedies.get(remedy, Effort())
    if remedy not in HANDS_ON or not situation.escalates:
        return
    uncured = 1.0
    for rung in _ESCALATION[situation.least]:
        if REMEDIES.index(rung) > REMEDIES.index(remedy) and not (situation.cohort and rung == "repair"):
            yield uncured, policy.remedies[rung]
        uncured *= 1 - policy.remedies[rung].success


def _outage(attempts: list[tuple[float, Effort]], patience: float) -> tuple[float, float]:
    """The expected hours out of service, and how many of them a job spends waiting."""
    elapsed = outage = wait = 0.0
    for chance, effort in attempts:
        takes = hours(effort.takes)
        outage += chance * takes
        wait += chance * min(takes, max(patience - elapsed, 0))
        elapsed += takes
    return outage, wait


# From here on, results are in GPU-hours.


def _stay(situation: Situation, work: Work, policy: Policy) -> float:
    """What a job loses by running to its end on these nodes."""
    if situation.effect == "dead":
        return work.gpus * max(work.left, work.restart)
    restart = work.gpus * work.restart if work.stopped else 0
    crashes = _crash_chance(situation, work.left, policy) * _crash(work, policy)
    return restart + work.gpus * _slowdown(situation, work) * _lasting(situation, work.left) + crashes


def _move(situation: Situation, work: Work, when: When, policy: Policy) -> tuple[float, float]:
    """What a job loses while it waits to be moved, and by the move."""
    restart = work.gpus * work.restart
    if work.stopped:
        return 0, restart
    if when == "now":
        return 0, restart + work.gpus * work.unsaved
    delay = work.until_checkpoint
    rollback = hours(policy.jobs.notice_crash) + work.unsaved + delay / 2
    slowed = _slowdown(situation, work) * _lasting(situation, delay)
    waiting = work.gpus * (slowed + _crash_chance(situation, delay, policy) * rollback)
    asking = work.gpus * hours(policy.jobs.checkpoint_takes)
    return (0, restart + asking) if work.saves_on_request and asking < waiting else (waiting, restart)


def _later_jobs(situation: Situation, policy: Policy) -> float:
    """What the next jobs lose to a fault that is left in service, taking them to be like the present one."""
    defaults = policy.jobs
    typical = Work(situation.gpus, 0, hours(defaults.restart), hours(defaults.checkpoint_every))
    work = max(situation.work, key=lambda work: work.gpus, default=typical)
    end = work.left + hours(defaults.look_ahead)
    chance = _crash_chance(situation, end, policy) - _crash_chance(situation, work.left, policy)
    slowed = situation.slowdown * (_lasting(situation, end) - _lasting(situation, work.left))
    return chance * _crash(work, policy) + work.gpus * slowed


def _crash(work: Work, policy: Policy) -> float:
    return work.gpus * (hours(policy.jobs.notice_crash) + work.restart + work.interval / 2)


def _crash_chance(situation: Situation, within: float, policy: Policy) -> float:
    return situation.crash_chance * -expm1(-within / hours(policy.risk.crash_after))


def _slowdown(situation: Situation, work: Work) -> float:
    return situation.slowdown if work.slowdown is None else work.slowdown


def _lasting(situation: Situation, within: float) -> float:
    """How many of the next hours the slowdown is expected to last."""
    return situation.fades * -expm1(-within / situation.fades) if situation.fades else within
