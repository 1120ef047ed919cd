"""The options for one plan: each pair of when and remedy, priced and checked against the guardrails."""

from collections.abc import Iterable, Iterator
from itertools import product

from heeler.events.incidents import Option
from heeler.policies.guardrails import refusal
from heeler.policies.policy import Policy
from heeler.policies.pricing.costs import price
from heeler.policies.pricing.inputs import WHENS, PricingInputs, When
from heeler.policies.pricing.wait_for_warning import price_of_waiting, waits_for_warning
from heeler.policies.pricing.wait_out_slowdown import price_of_staying
from heeler.policies.remedies import Remedy, candidates


def options(inputs: PricingInputs, policy: Policy) -> list[Option]:
    """Every option, priced.

    Allowed options come first, cheapest first; of two that cost the same, the gentler.
    """
    menu = ranked(_option(inputs, when, remedy, policy) for when, remedy in _pairs(inputs))
    if menu[0].allowed:
        return menu
    # Where the guardrails rule out everything, a person must decide.
    telling = _option(inputs, "never", "notify", policy)
    others = (option for option in menu if (option.when, option.remedy) != ("never", "notify"))
    return [telling.model_copy(update={"allowed": True, "refusal": None}), *others]


def ranked(menu: Iterable[Option]) -> list[Option]:
    return sorted(menu, key=lambda option: (not option.allowed, option.total_usd))


def _pairs(inputs: PricingInputs) -> Iterator[tuple[When, Remedy]]:
    yield "never", "none"
    yield "never", "notify" if inputs.min_remedy == "notify" else "watch"
    if not inputs.nodes:
        return
    if inputs.eased_by:
        yield "never", inputs.eased_by
    if inputs.eased_by == "restrict" and inputs.work:
        yield from (("at_checkpoint", "restrict"), ("now", "restrict"))
    has_choice = inputs.work and inputs.effect != "dead" and inputs.min_remedy not in ("none", "notify")
    whens: tuple[When, ...] = WHENS[1:] if has_choice else ("now",)
    remedies = [inputs.min_remedy] if inputs.due is not None else candidates(inputs.min_remedy)
    for when, remedy in product(whens, remedies):
        if when == "now" or refusal(inputs, "now", remedy) is None:  # a remedy is ruled out only once
            yield when, remedy


def _option(inputs: PricingInputs, when: When, remedy: Remedy, policy: Policy) -> Option:
    if waits_for_warning(inputs, when, remedy):
        cost = price_of_waiting(inputs, when, remedy, policy)
    elif when == "never":
        cost = price_of_staying(inputs, remedy, policy)
    else:
        cost = price(inputs, when, remedy, policy)
    if inputs.due is not None:  # the work and the nodes would stop with no plan too
        cost = cost._replace(own=cost.own_operator, own_scheduler=0, own_cfo=0)
    scheduler, cfo, operator = (round(usd, 2) for usd in cost.weighted(policy.weights))
    reason = refusal(inputs, when, remedy)
    return Option(
        when=when,
        remedy=remedy,
        allowed=reason is None,
        refusal=reason,
        scheduler_usd=scheduler,
        cfo_usd=cfo,
        operator_usd=operator,
        total_usd=round(scheduler + cfo + operator, 2),
        own_usd=min(round(cost.caused(policy.weights), 2), round(scheduler + cfo + operator, 2)),
        most_own_usd=round(cost.own, 2),
    )
