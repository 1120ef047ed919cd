"""The remedies that one leads to if it fails, and the time that they take from the node and from others."""

from math import exp, expm1
from typing import NamedTuple

from heeler.events.duration import hours
from heeler.policies.catalogue import HANDS_ON, REMEDIES, Remedy
from heeler.policies.policy import Policy
from heeler.policies.pricing import job_losses
from heeler.policies.pricing.inputs import Situation
from heeler.policies.pricing.probability import more_than

_ESCALATION: dict[Remedy, tuple[Remedy, ...]] = {
    "reset_gpu": ("reset_gpu", "reboot", "repair"),
    "reboot": ("reboot", "repair"),
    "diagnose": ("diagnose", "repair"),
    "repair": ("repair",),
}
_WEEK = 168
_MOST_VISITS = 5  # of a technician, however seldom they succeed


class Rung(NamedTuple):
    remedy: Remedy
    chance: float  # that it comes to this
    takes: float
    labour: float
    parts_usd: float


def ladder(situation: Situation, remedy: Remedy, policy: Policy) -> list[Rung]:
    """The remedy, then each stronger one that is worth trying. A remedy cures all that a weaker one would."""
    rungs = [_rung(situation, remedy, 1, policy)]
    if remedy == "diagnose" and situation.eased_by and situation.may_pass:  # it finds out which it is
        return [*rungs, _rung(situation, "repair", 1 - situation.passes, policy)]
    if remedy not in HANDS_ON or not situation.escalates:
        return rungs
    uncured = 1.0
    for stronger in _ESCALATION[situation.least]:
        if REMEDIES.index(stronger) > REMEDIES.index(remedy):
            if not _is_worth_trying(situation, stronger, policy):
                continue
            rungs.append(_rung(situation, stronger, uncured, policy))
        uncured *= 1 - success(situation, stronger, policy)
    return rungs


def success(situation: Situation, remedy: Remedy, policy: Policy) -> float:
    """Short of a repair, a part that has failed this way before is that much likelier to again."""
    chance = situation.success.get(remedy, policy.remedies[remedy].success)
    again = policy.hazard.excess(situation.repeats, hours(policy.risk.lemon_window))
    return chance if remedy == "repair" else chance * exp(-again)


def queue(situation: Situation, policy: Policy) -> float:
    """How long a node waits for the technicians to finish the repairs ahead of it, this plan's included."""
    ahead = situation.market.repairs_ahead + max(situation.count("repair") - 1, 0) / 2
    return ahead * hours(policy.remedies["repair"].labour) * _WEEK / policy.repairs.hours_a_week


def outage(rungs: list[Rung], patience: float) -> tuple[float, float]:
    """The expected hours out of service, and how many of them a job with no spare spends waiting."""
    elapsed = out = wait = 0.0
    for rung in rungs:
        out += rung.chance * rung.takes
        wait += rung.chance * min(rung.takes, max(patience - elapsed, 0))
        elapsed += rung.takes
    return out, wait


def unwanted(situation: Situation, rungs: list[Rung], policy: Policy) -> float:
    """How many of those hours are expected to pass before any work is queued for the nodes."""
    if not (lull := situation.market.idle * hours(policy.jobs.lull)):
        return 0
    return sum(rung.chance * lull * -expm1(-rung.takes / lull) for rung in rungs)


def shortage(situation: Situation, rungs: list[Rung], policy: Policy) -> float:
    """The GPU-hours that another job is expected to wait because this one has had a spare."""
    market = situation.market
    if market.spares_left is None or not situation.spared:
        return 0
    # Their own faults are taken to need a reboot, and a repair if that fails.
    reboot, repair = policy.remedies["reboot"], policy.remedies["repair"]
    usual = [
        Rung("reboot", 1, hours(reboot.takes), 0, 0),
        Rung("repair", 1 - reboot.success, hours(repair.takes), 0, 0),
    ]
    held, wait = outage(usual, hours(policy.jobs.replacement_wait))
    rate = policy.hazard.usual * market.busy_nodes
    # Others bring their spares back too, so no more are out at once than fail within a usual outage.
    chance = sum(r.chance * more_than(market.spares_left, rate * min(r.takes, held)) for r in rungs)
    return min(chance, 1) * wait * job_losses.next_job(situation, policy).gpus


def _rung(situation: Situation, remedy: Remedy, chance: float, policy: Policy) -> Rung:
    if (effort := policy.remedies.get(remedy)) is None:
        return Rung(remedy, chance, 0, 0, 0)
    takes, labour = hours(effort.takes), hours(effort.labour)
    if remedy != "repair":
        return Rung(remedy, chance, takes, labour, effort.parts_usd)
    visits = 1 / max(success(situation, remedy, policy), 1 / _MOST_VISITS)
    return Rung(
        remedy,
        chance,
        visits * (takes + queue(situation, policy)),
        visits * labour,
        visits * effort.parts_usd,
    )


def _is_worth_trying(situation: Situation, remedy: Remedy, policy: Policy) -> bool:
    """Remedies go in order of cost over chance of success, and nothing comes after a repair."""
    if situation.cohort or remedy == "repair":
        return not (situation.cohort and remedy == "repair")
    node_hour = situation.gpus / max(situation.nodes, 1) * situation.rate(policy.prices)
    this, last = (
        rung.takes * node_hour + rung.labour * policy.prices.labour_hour + rung.parts_usd
        for rung in (_rung(situation, one, 1, policy) for one in (remedy, "repair"))
    )
    return this <= success(situation, remedy, policy) * last
