"""A slowdown that may pass can be waited out for a while, under a power cap or not, and dealt with after."""

from collections.abc import Iterator

from heeler.events.duration import hours
from heeler.policies.guardrails import refusal
from heeler.policies.policy import Policy
from heeler.policies.pricing import job_losses
from heeler.policies.pricing.costs import Cost, price
from heeler.policies.pricing.inputs import PricingInputs, When, Work
from heeler.policies.remedies import Remedy

_REVIEWS = (1, 3, 6, 12)  # how many of them to watch for
_THEN: tuple[When, ...] = ("at_checkpoint", "now")
_SLACK = 1 / 60


def price_of_staying(inputs: PricingInputs, remedy: Remedy, policy: Policy) -> Cost:
    """The price of leaving the nodes in service: for good, or for as long as is worth it."""
    courses = [for_good := price(inputs, "never", remedy, policy)]
    if inputs.min_remedy != "watch" or not inputs.may_pass or not inputs.nodes:
        return for_good
    if remedy == "power_cap":  # it slows the work for as long as it is on, whether or not the heat has passed
        wait = hours(policy.execution.cap_lingers)
        capped = sum(work.gpus * inputs.eased * min(wait, work.left) for work in inputs.work)
        courses += _after(inputs, wait, capped, for_good.own, policy)
    for reviews in _REVIEWS if remedy == "watch" else ():
        wait = reviews * hours(policy.correlation.review)
        # A wait that ends by the next checkpoint is no more than the plan to move then.
        if all(job_losses.delay(work, "at_checkpoint") + _SLACK < wait for work in inputs.work):
            slowed = sum(job_losses.slowed(inputs, work, min(wait, work.left)) for work in inputs.work)
            courses += _after(inputs, wait, slowed, 0, policy)
    return min(courses, key=lambda cost: sum(cost.weighted(policy.weights)))


def _after(inputs: PricingInputs, wait: float, lost: float, labour: float, policy: Policy) -> Iterator[Cost]:
    """Each way to go on if the slowdown has outlasted a wait, in which some GPU-hours were lost."""
    if any(work.left <= wait for work in inputs.work):
        return
    slowed, chance = inputs.rate(policy.prices) * lost, job_losses.remains(inputs, wait)
    then = inputs.aged(wait)._replace(work=tuple(_later(work, wait) for work in inputs.work))
    for when in _THEN:
        if refusal(then, when, "diagnose") is None:
            cost = price(then, when, "diagnose", policy)
            ledgers = slowed + chance * cost.scheduler, chance * cost.cfo, labour + chance * cost.operator
            yield Cost(*ledgers, own=labour, own_operator=labour)


def _later(work: Work, wait: float) -> Work:
    if not work.interval:
        return work._replace(left=work.left - wait)
    saved = wait >= work.until_checkpoint
    unsaved = (wait - work.until_checkpoint) % work.interval if saved else work.unsaved + wait
    until = work.interval - unsaved if saved else work.until_checkpoint - wait
    return work._replace(left=work.left - wait, unsaved=unsaved, until_checkpoint=until)
