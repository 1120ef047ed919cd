"""What a decision's prices rest on, beyond the evidence and the jobs. None of this is a contract."""

from collections.abc import Iterator, Mapping
from datetime import timedelta
from typing import cast

from heeler.agents.decide.explain.why import capital
from heeler.agents.state.rows import Tally
from heeler.events.incidents import Option
from heeler.policies.policy import Policy
from heeler.policies.pricing import escalation
from heeler.policies.pricing.inputs import PricingInputs
from heeler.policies.remedies import MENDS_ALL, NEEDS_EMPTY_NODE, Remedy, row_of
from heeler.wording import listed, span, usd

_LEDGERS = {"scheduler": "the scheduler's", "cfo": "the CFO's", "operator": "the operator's"}


def assumptions(
    chosen: Option, inputs: PricingInputs, tallies: Mapping[str, Tally], policy: Policy
) -> Iterator[str]:
    if inputs.status != "open":
        return
    if inputs.nodes and inputs.min_remedy in ("watch", *NEEDS_EMPTY_NODE):
        yield from _of_the_fault(inputs, tallies, policy)
        yield from _of_the_remedy(chosen, inputs, tallies, policy)
        yield from _of_the_fleet(chosen, inputs, policy)
    gpu, labour = usd(inputs.rate(policy.prices)), usd(policy.prices.labour_hour)
    yield f"A GPU-hour is worth {gpu}, and an hour of labour {labour}."
    if weights := [f"{_LEDGERS[name]} by {weight:g}" for name, weight in policy.weights if weight != 1]:
        yield f"Dollars are weighted by ledger: {listed(weights)}."


def _of_the_fault(inputs: PricingInputs, tallies: Mapping[str, Tally], policy: Policy) -> Iterator[str]:
    if inputs.crash_chance and not inputs.escalates:
        yield (
            f"It has a {inputs.crash_chance:.0%} chance of crashing a job, "
            f"after a mean of {span(policy.risk.crash_after)}{_here(tallies.get('warning'))}."
        )
    if inputs.fades and inputs.slowdown:
        life = span(timedelta(hours=inputs.fades))
        yield f"The slowdown has a {inputs.passes:.0%} chance of passing by itself, in a mean of {life}."
    if not inputs.escalates and (more := policy.hazard.excess(inputs.earlier, 168)) >= 0.005:
        count = len(inputs.earlier)
        yield f"Earlier faults, {count} in all, add {more:.2f} expected faults in the coming week."


def _of_the_remedy(
    chosen: Option, inputs: PricingInputs, tallies: Mapping[str, Tally], policy: Policy
) -> Iterator[str]:
    """Why a remedy of minutes can cost hundreds of dollars."""
    if inputs.escalates and chosen.remedy == inputs.min_remedy and chosen.remedy not in MENDS_ALL:
        yield (
            f"{capital(row_of(chosen.remedy).noun)} is enough "
            f"{escalation.success(inputs, inputs.min_remedy, policy):.0%} of the time"
            f"{_here(tallies.get(chosen.remedy))}; its price includes what follows if it is not."
        )
    elif chosen.remedy == "diagnose":
        yield f"A diagnosis finds {policy.risk.diagnosis_finds:.0%} of the parts that are sick."
    elif chosen.remedy in ("replace", "stand_by"):
        away = span(policy.remedies[cast(Remedy, chosen.remedy)].takes)
        yield f"The node is taken to be back after {away}."
    elif chosen.remedy == "repair" and inputs.repair_takes is not None:
        yield f"A repair takes {span(timedelta(hours=inputs.repair_takes))}, as the latest here did."
    elif chosen.remedy == "repair":
        takes, queue = (
            span(policy.remedies["repair"].takes),
            timedelta(hours=escalation.queue(inputs, policy)),
        )
        yield f"A repair takes {takes}{f', after {span(queue)} behind other repairs' if queue else ''}."


def _of_the_fleet(chosen: Option, inputs: PricingInputs, policy: Policy) -> Iterator[str]:
    capacity = inputs.capacity
    if chosen.when != "never" and (lull := capacity.idle * policy.jobs.lull):
        yield f"Other nodes are idle, so no work is taken to be queued for about {span(lull)}."
    if inputs.work and chosen.when in ("now", "at_checkpoint"):
        if not inputs.spared:
            longest = span(policy.jobs.replacement_wait)
            yield f"With no spare, the work waits for its node, or {longest} for another."
        elif capacity.spares_left is not None and capacity.spares_left <= 0:
            yield "It takes the last spare, which another job may then have to wait for."


def _here(tally: Tally | None) -> str:
    return f" (here, {tally.hits:.0f} of {tally.trials:.0f} so far)" if tally and tally.trials >= 1 else ""
