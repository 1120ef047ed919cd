"""The price of watching: a slowdown that may pass is waited out for a while, and dealt with if it has not."""

from collections.abc import Iterator
from dataclasses import replace

from heeler.events.duration import hours
from heeler.policies import losses
from heeler.policies.costs import Cost, price
from heeler.policies.guardrails import refusal
from heeler.policies.odds import still_passing
from heeler.policies.policy import Policy
from heeler.policies.situation import Situation, When, Work

_REVIEWS = (1, 3, 6, 12)  # how many of them to wait for
_THEN: tuple[When, ...] = ("at_checkpoint", "now")
_SLACK = 1 / 60


def price_of_watching(situation: Situation, policy: Policy) -> Cost:
    courses = [price(situation, "never", "watch", policy)]
    if situation.least == "watch" and situation.fades and situation.nodes:
        for reviews in _REVIEWS:
            courses += _after(situation, reviews * hours(policy.correlation.review), policy)
    return min(courses, key=lambda cost: sum(cost.weighted(policy.weights)))


def _after(situation: Situation, wait: float, policy: Policy) -> Iterator[Cost]:
    """Each way to go on if the slowdown has outlasted the wait."""
    # A wait that ends by the next checkpoint is no more than the plan to move then.
    if any(not losses.delay(work, "at_checkpoint") + _SLACK < wait < work.left for work in situation.work):
        return
    slowed = situation.rate(policy.prices) * sum(losses.slowed(situation, w, wait) for w in situation.work)
    chance = losses.remains(situation, wait)
    then = replace(
        situation,
        work=tuple(_later(work, wait) for work in situation.work),
        passes=still_passing(situation.passes, situation.fades, wait),
    )
    for when in _THEN:
        if refusal(then, when, "diagnose") is None:
            cost = price(then, when, "diagnose", policy)
            yield Cost(slowed + chance * cost.scheduler, chance * cost.cfo, chance * cost.operator, own=0)


def _later(work: Work, wait: float) -> Work:
    if not work.interval:
        return replace(work, left=work.left - wait)
    saved = wait >= work.until_checkpoint
    unsaved = (wait - work.until_checkpoint) % work.interval if saved else work.unsaved + wait
    until = work.interval - unsaved if saved else work.until_checkpoint - wait
    return replace(work, left=work.left - wait, unsaved=unsaved, until_checkpoint=until)
