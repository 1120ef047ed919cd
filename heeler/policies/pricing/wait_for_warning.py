"""A part that has warned once may warn again before it fails, and that news is worth waiting for."""

from math import exp

from heeler.events.duration import hours
from heeler.policies.guardrails import refusal
from heeler.policies.policy import Policy, Risk
from heeler.policies.pricing.costs import Cost, mixed, price
from heeler.policies.pricing.inputs import WHENS, PricingInputs, When
from heeler.policies.pricing.probability import given
from heeler.policies.remedies import Remedy

_WARNINGS_AHEAD = 2


def after_silence(chance: float, silence: float, risk: Risk) -> float:
    """The chance that a part is sick, now that it has not warned for some hours."""
    sick, sound = risk.warns_again, risk.warns_again / risk.repeat_odds
    yet_to = exp(-max(silence, 0) * sick / (1 - sick) / hours(risk.crash_after))
    return given(chance, yet_to / (1 - sound + sound * yet_to))


def waits_for_warning(inputs: PricingInputs, when: When, remedy: Remedy) -> bool:
    """Whether an option leaves a wider job on a part that has only warned, and can change its mind.

    A node that is idle, or has a job to itself, will never be cheaper to look at than now.
    """
    warned = inputs.min_remedy == "watch" and inputs.effect == "risk" and 0 < inputs.crash_chance < 1
    waits = (when, remedy) in (("never", "watch"), ("after_job", "diagnose"))
    return warned and waits and inputs.is_shared and not inputs.slowdown


def price_of_waiting(
    inputs: PricingInputs, when: When, remedy: Remedy, policy: Policy, ahead: int = _WARNINGS_AHEAD
) -> Cost:
    """The price of keeping to an option in silence, and of taking the best one after each further warning."""
    plain = price(inputs, when, remedy, policy)
    if not ahead:
        return plain
    risk, sick = policy.risk, inputs.crash_chance
    warns = risk.warns_again * (sick + (1 - sick) / risk.repeat_odds)
    silent = inputs._replace(crash_chance=sick * (1 - risk.warns_again) / (1 - warns))
    midway = (w._replace(unsaved=w.interval / 2, until_checkpoint=w.interval / 2) for w in inputs.work)
    warned = inputs._replace(crash_chance=given(sick, risk.repeat_odds), work=tuple(midway))
    sooner = (one for one in WHENS[WHENS.index(when) + 1 :] if refusal(warned, one, "diagnose") is None)
    courses = [
        price_of_waiting(warned, when, remedy, policy, ahead - 1),
        *(price(warned, one, "diagnose", policy) for one in sooner),
    ]
    best = min(courses, key=lambda cost: sum(cost.weighted(policy.weights)))
    either = mixed((1 - warns, price(silent, when, remedy, policy)), (warns, best))
    return plain._replace(scheduler=either.scheduler, cfo=either.cfo, operator=either.operator)
