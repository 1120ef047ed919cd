"""A decision's options and prices, for a person at a terminal."""

from collections.abc import Iterator, Sequence
from datetime import timedelta

from rich import box
from rich.table import Table
from rich.text import Text

from heeler.events.incidents import Option
from heeler.events.record import plain
from heeler.policies.remedies import named_option
from heeler.wording import COSTS, option_prices, span, usd

_MOST_ALTERNATIVES = 2  # that are allowed


def cost(option: Option, look_ahead: timedelta | None) -> str:
    """The total, and those of the three costs that are not zero."""
    *parts, total = option_prices(option)
    named = [f"{price} {name.lower()}" for price, name in zip(parts, COSTS, strict=True) if price != usd(0)]
    expected = f"{total} expected{_period(option, look_ahead)}"
    return f"{expected}: {', '.join(named)}" if named else expected


def alternatives(options: Sequence[Option], look_ahead: timedelta | None) -> Iterator[str]:
    """The next cheapest options, those that are cheaper but ruled out, and doing nothing."""
    chosen, *others = options
    allowed = [option for option in others if option.allowed]
    cheaper = [option for option in others if not option.allowed and option.total_usd < chosen.total_usd]
    one_for_each_reason = list({option.refusal: option for option in reversed(cheaper)}.values())
    shown = [*allowed[:_MOST_ALTERNATIVES], *one_for_each_reason]
    for option in others:
        if option in shown or option.remedy == "none":
            refusal = "" if option.allowed else f" Ruled out: {option.refusal}"
            yield f"{named_option(option)}, {usd(option.total_usd)}{_period(option, look_ahead)}.{refusal}"


def table(options: Sequence[Option]) -> Table:
    """A table of every option, numbered as `heeler approve --option` takes them."""
    grid = Table(
        box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, header_style="dim", collapse_padding=True
    )
    grid.add_column("", no_wrap=True)
    grid.add_column("Option")
    for name in (*COSTS, "Total"):
        grid.add_column(name, justify="right", min_width=8, max_width=14)
    grid.add_column("Ruled out")
    for number, option in enumerate(options, 1):
        mark, style = (">", "bold") if number == 1 else ("", "" if option.allowed else "dim")
        cells = (f"{number}{mark}", named_option(option), *option_prices(option), option.refusal or "")
        grid.add_row(*(Text(plain(cell, 2000)) for cell in cells), style=style)
    return grid


def period(look_ahead: timedelta | None) -> str:
    """What the price of leaving a fault covers. A service's `look_ahead` is not known to its clients."""
    return (
        f"the running work and the next {span(look_ahead) if look_ahead is not None else '`jobs.look_ahead`'}"
    )


def _period(option: Option, look_ahead: timedelta | None) -> str:
    leaves_a_loss = option.when == "never" and option.scheduler_usd + option.cfo_usd > 0
    return f" over {period(look_ahead)}" if leaves_a_loss else ""
