"""What a decision's prices rest on, beyond the evidence and the jobs. None of this is a contract."""

from collections.abc import Iterator, Mapping
from datetime import timedelta

from heeler.agents.decide.explain.why import REMEDY_NAMES, capital
from heeler.agents.state.rows import Tally
from heeler.events.incidents import Option
from heeler.policies.catalogue import HANDS_ON
from heeler.policies.policy import Policy
from heeler.policies.pricing import escalation
from heeler.policies.pricing.inputs import Situation
from heeler.wording import listed, span, usd

_LEDGERS = {"scheduler": "the scheduler's", "cfo": "the CFO's", "operator": "the operator's"}


def assumptions(
    chosen: Option, situation: Situation, tallies: Mapping[str, Tally], policy: Policy
) -> Iterator[str]:
    if situation.status != "open":
        return
    if situation.nodes and situation.least in ("watch", *HANDS_ON):
        yield from _of_the_fault(situation, tallies, policy)
        yield from _of_the_remedy(chosen, situation, tallies, policy)
        yield from _of_the_fleet(chosen, situation, policy)
    gpu, labour = usd(situation.rate(policy.prices)), usd(policy.prices.labour_hour)
    yield f"A GPU-hour is worth {gpu}, and an hour of labour {labour}."
    if weights := [f"{_LEDGERS[name]} by {weight:g}" for name, weight in policy.weights if weight != 1]:
        yield f"Dollars are weighted by ledger: {listed(weights)}."


def _of_the_fault(situation: Situation, tallies: Mapping[str, Tally], policy: Policy) -> Iterator[str]:
    if situation.crash_chance and not situation.escalates:
        yield (
            f"It has a {situation.crash_chance:.0%} chance of crashing a job, "
            f"after a mean of {span(policy.risk.crash_after)}{_here(tallies.get('warning'))}."
        )
    if situation.fades and situation.slowdown:
        life = span(timedelta(hours=situation.fades))
        yield f"The slowdown has a {situation.passes:.0%} chance of passing by itself, in a mean of {life}."
    ages = situation.repeats if situation.escalates else situation.earlier
    if (more := policy.hazard.excess(ages, 168)) >= 0.005:
        yield f"Earlier faults, {len(ages)} in all, add {more:.2f} expected faults in the coming week."


def _of_the_remedy(
    chosen: Option, situation: Situation, tallies: Mapping[str, Tally], policy: Policy
) -> Iterator[str]:
    """Why a remedy of minutes can cost hundreds of dollars."""
    if situation.escalates and chosen.remedy == situation.least != "repair":
        yield (
            f"{capital(REMEDY_NAMES[chosen.remedy])} is enough "
            f"{escalation.success(situation, situation.least, policy):.0%} of the time"
            f"{_here(tallies.get(chosen.remedy))}; its price includes what follows if it is not."
        )
    elif chosen.remedy == "diagnose":
        yield f"A diagnosis finds {policy.risk.diagnosis_finds:.0%} of the parts that are sick."
    elif chosen.remedy == "repair":
        takes, queue = (
            span(policy.remedies["repair"].takes),
            timedelta(hours=escalation.queue(situation, policy)),
        )
        yield f"A repair takes {takes}{f', after {span(queue)} behind other repairs' * bool(queue)}."


def _of_the_fleet(chosen: Option, situation: Situation, policy: Policy) -> Iterator[str]:
    market = situation.market
    if chosen.when != "never" and (lull := market.idle * policy.jobs.lull):
        yield f"Other nodes are idle, so no work is taken to be queued for about {span(lull)}."
    if situation.work and chosen.when in ("now", "at_checkpoint"):
        if not situation.spared:
            longest = span(policy.jobs.replacement_wait)
            yield f"With no spare, the work waits for its node, or {longest} for another."
        elif market.spares_left is not None and market.spares_left <= 0:
            yield "It takes the last spare, which another job may then have to wait for."


def _here(tally: Tally | None) -> str:
    return f" (here, {tally.hits:.0f} of {tally.trials:.0f} so far)" if tally and tally.trials >= 1 else ""
