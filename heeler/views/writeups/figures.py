"""Times and amounts, as every write-up gives them."""

from collections.abc import Iterable, Sequence
from datetime import datetime, timedelta

from heeler.views.past.losses import Ledgers
from heeler.views.render.document import TableBlock, table
from heeler.wording import COSTS, WHOLE_DOLLARS, apportioned, shown_cents, span

KINDS = {
    "rolled_back": "Work since the last checkpoint",
    "hung": "Jobs hung",
    "waiting": "GPUs idle while a job waited",
    "restarting": "Jobs restarting",
    "slowed": "Jobs slowed",
    "stayed_slow": "Jobs still slow when their incident closed",
    "out_of_service": "Nodes out of service",
    "maintenance": "Planned maintenance",
    "labour": "Labour",
    "parts": "Parts",
}
COST_COLUMNS = " | ".join(f">{name}" for name in (*COSTS, "Total"))


def moment(time: datetime) -> str:
    return f"{time:%Y-%m-%d %H:%M}"


def period(start: datetime, end: datetime) -> str:
    return f"{moment(start)} to {moment(end)} UTC"


def took(seconds: float) -> str:
    return f"{seconds:.0f} s" if seconds < 120 else span(timedelta(seconds=seconds))


def amount(hours: float) -> str:
    return f"{hours:,.1f}" if 0 < hours < 100 else f"{hours:,.0f}"


def amounts(parts: Sequence[float]) -> list[str]:
    """Each part and then their total, rounded so that the parts add up to the total as shown."""
    places = 1 if 0 < sum(parts) < 100 else 0
    shares = apportioned(round(sum(parts) * 10**places), parts)
    return [f"{share / 10**places:,.{places}f}" for share in (*shares, sum(shares))]


def dollars(rows: Sequence[Ledgers]) -> list[list[str]]:
    """Each row's ledgers and total, and last their sums. Every row and column adds up as shown."""
    cells = [amount for one in rows for amount in (one.scheduler_usd, one.cfo_usd, one.operator_usd)]
    total = shown_cents(sum(cells))
    unit, places = (1, 2) if total < WHOLE_DOLLARS else (100, 0)
    shares = apportioned(total // unit, cells)
    table = [shares[first : first + 3] for first in range(0, len(shares), 3)]
    table.append([sum(column) for column in zip(*table, strict=True)])
    return [
        [f"${share * unit / 100:,.{places if share else 0}f}" for share in (*row, sum(row))] for row in table
    ]


def by_ledger(what: str, rows: Iterable[tuple[str, Ledgers]]) -> TableBlock:
    names, losses = zip(*rows, strict=True)
    lines = zip((*names, "All"), amounts([one.gpu_hours for one in losses]), dollars(losses), strict=True)
    return table(f"{what} | >GPU-hours | {COST_COLUMNS}", ([name, hours, *usd] for name, hours, usd in lines))
