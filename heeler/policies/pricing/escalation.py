"""The remedies that one leads to if it fails, and the time that they take from the node and from others."""

from math import expm1
from typing import NamedTuple

from heeler.events.duration import hours
from heeler.policies.policy import Policy
from heeler.policies.pricing import job_losses
from heeler.policies.pricing.inputs import PricingInputs
from heeler.policies.pricing.probability import more_than
from heeler.policies.remedies import NEEDS_EMPTY_NODE, Remedy, escalation, rank

_WEEK = 168
_MOST_VISITS = 5  # of a technician, however seldom they succeed


class Rung(NamedTuple):
    remedy: Remedy
    chance: float  # that it comes to this
    takes: float
    labour: float
    parts_usd: float


def ladder(inputs: PricingInputs, remedy: Remedy, policy: Policy) -> list[Rung]:
    """The remedy, then each stronger one. A remedy cures all that a weaker one would."""
    rungs = [_rung(inputs, remedy, 1, policy)]
    if remedy == "diagnose" and inputs.eased_by and inputs.may_pass:  # it finds out which it is
        return [*rungs, _rung(inputs, _on_these(inputs, "repair"), 1 - inputs.passes, policy)]
    if remedy not in NEEDS_EMPTY_NODE or not inputs.escalates:
        return rungs
    uncured = 1.0
    for stronger in escalation(inputs.min_remedy):
        if rank(stronger) > rank(remedy):
            if inputs.cohort and stronger == "repair":  # no repair mends a version
                break
            rungs.append(_rung(inputs, _on_these(inputs, stronger), uncured, policy))
        uncured *= 1 - success(inputs, stronger, policy)
    return rungs


def _on_these(inputs: PricingInputs, remedy: Remedy) -> Remedy:
    return "replace" if inputs.rented and remedy == "repair" else remedy


def success(inputs: PricingInputs, remedy: Remedy, policy: Policy) -> float:
    """The chance that a remedy works."""
    return inputs.success.get(remedy, policy.remedies[remedy].success)


def queue(inputs: PricingInputs, policy: Policy) -> float:
    """How long a node waits for the technicians to finish the repairs ahead of it, this plan's included."""
    ahead = inputs.capacity.repairs_ahead + max(inputs.count("repair") - 1, 0) / 2
    return ahead * hours(policy.remedies["repair"].labour) * _WEEK / policy.repairs.hours_a_week


def outage(rungs: list[Rung], patience: float) -> tuple[float, float]:
    """The expected hours out of service, and how many of them a job with no spare spends waiting."""
    elapsed = out = wait = 0.0
    for rung in rungs:
        out += rung.chance * rung.takes
        wait += rung.chance * min(rung.takes, max(patience - elapsed, 0))
        elapsed += rung.takes
    return out, wait


def unwanted(inputs: PricingInputs, rungs: list[Rung], policy: Policy) -> float:
    """How many of those hours are expected to pass before any work is queued for the nodes."""
    if not (lull := inputs.capacity.idle * hours(policy.jobs.lull)):
        return 0
    return sum(rung.chance * lull * -expm1(-rung.takes / lull) for rung in rungs)


def shortage(inputs: PricingInputs, rungs: list[Rung], policy: Policy) -> float:
    """The GPU-hours that another job is expected to wait because this one has had a spare."""
    capacity = inputs.capacity
    if capacity.spares_left is None or not inputs.spared:
        return 0
    # Their own faults are taken to need a reboot, and a repair if that fails.
    reboot, repair = policy.remedies["reboot"], policy.remedies["repair"]
    usual = [
        Rung("reboot", 1, hours(reboot.takes), 0, 0),
        Rung("repair", 1 - reboot.success, hours(repair.takes), 0, 0),
    ]
    held, wait = outage(usual, hours(policy.jobs.replacement_wait))
    rate = policy.hazard.usual * capacity.busy_nodes
    # Others bring their spares back too, so no more are out at once than fail within a usual outage.
    chance = sum(r.chance * more_than(capacity.spares_left, rate * min(r.takes, held)) for r in rungs)
    return min(chance, 1) * wait * job_losses.next_job(inputs, policy).gpus


def _rung(inputs: PricingInputs, remedy: Remedy, chance: float, policy: Policy) -> Rung:
    if (effort := policy.remedies.get(remedy)) is None:
        return Rung(remedy, chance, 0, 0, 0)
    takes, labour = hours(effort.takes), hours(effort.labour)
    if remedy != "repair":
        return Rung(remedy, chance, takes, labour, effort.parts_usd)
    visits = 1 / max(success(inputs, remedy, policy), 1 / _MOST_VISITS)
    return Rung(
        remedy,
        chance,
        visits * (takes + queue(inputs, policy)) if inputs.repair_takes is None else inputs.repair_takes,
        visits * labour,
        visits * effort.parts_usd,
    )
