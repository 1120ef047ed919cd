"""The menu for a situation: each pair of when and remedy, priced and checked against the guardrails."""

from collections.abc import Iterable, Iterator
from itertools import product

from heeler.events.incidents import Option
from heeler.policies.catalogue import HANDS_ON, Remedy
from heeler.policies.guardrails import refusal
from heeler.policies.policy import Policy
from heeler.policies.pricing.costs import price
from heeler.policies.pricing.inputs import WHENS, Situation, When
from heeler.policies.pricing.wait_for_warning import is_vigil, price_of_vigil
from heeler.policies.pricing.wait_out_slowdown import price_of_staying


def options(situation: Situation, policy: Policy) -> list[Option]:
    """Allowed options come first, cheapest first; of two that cost the same, the gentler."""
    menu = ranked(_option(situation, when, remedy, policy) for when, remedy in _pairs(situation))
    if menu[0].allowed:
        return menu
    # Where the guardrails rule out everything, a person must decide.
    telling = _option(situation, "never", "notify", policy)
    others = (option for option in menu if (option.when, option.remedy) != ("never", "notify"))
    return [telling.model_copy(update={"allowed": True, "refusal": None}), *others]


def ranked(menu: Iterable[Option]) -> list[Option]:
    return sorted(menu, key=lambda option: (not option.allowed, option.total_usd))


def _pairs(situation: Situation) -> Iterator[tuple[When, Remedy]]:
    yield "never", "none"
    yield "never", "notify" if situation.least == "notify" else "watch"
    if not situation.nodes:
        return
    if situation.eased_by:
        yield "never", situation.eased_by
    if situation.eased_by == "restrict" and situation.work:
        yield from (("at_checkpoint", "restrict"), ("now", "restrict"))
    has_choice = situation.work and situation.effect != "dead" and situation.least not in ("none", "notify")
    whens: tuple[When, ...] = WHENS[1:] if has_choice else ("now",)
    for when, remedy in product(whens, HANDS_ON):
        if when == "now" or refusal(situation, "now", remedy) is None:  # a remedy is ruled out only once
            yield when, remedy


def _option(situation: Situation, when: When, remedy: Remedy, policy: Policy) -> Option:
    if is_vigil(situation, when, remedy):
        cost = price_of_vigil(situation, when, remedy, policy)
    elif when == "never":
        cost = price_of_staying(situation, remedy, policy)
    else:
        cost = price(situation, when, remedy, policy)
    scheduler, cfo, operator = (round(usd, 2) for usd in cost.weighted(policy.weights))
    reason = refusal(situation, when, remedy)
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
