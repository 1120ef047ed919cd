"""Times and amounts, as every write-up gives them."""

from collections.abc import Iterable
from datetime import datetime, timedelta

from heeler.views.past.losses import Ledgers
from heeler.views.render.document import TableBlock, table
from heeler.wording import COSTS, span, usd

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


def dollars(one: Ledgers) -> list[str]:
    return [usd(one.scheduler_usd), usd(one.cfo_usd), usd(one.operator_usd), usd(one.total_usd)]


def by_ledger(what: str, rows: Iterable[tuple[str, Ledgers]]) -> TableBlock:
    columns = f"{what} | >GPU-hours | {COST_COLUMNS}"
    return table(columns, ([name, amount(one.gpu_hours), *dollars(one)] for name, one in rows))
