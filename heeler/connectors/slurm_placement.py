"""Tell Slurm where work should go: weights for marked nodes, and reservations for maintenance."""

import re
from collections.abc import Awaitable, Callable
from datetime import UTC, datetime
from math import ceil

from heeler.connectors import safe_names
from heeler.connectors.connector import MayAct, Report
from heeler.connectors.scheduler import STOPPED
from heeler.events.effects import Task
from heeler.topology import hostlist

Run = Callable[..., Awaitable[str]]
MARKS = ("heeler_probation", "heeler_restricted")
# A node keeps the site's own weight, and Heeler's, in a feature. So any worker can undo the change.
_SAVED = re.compile(r"heeler_weight_(\d+)_(\d+)")
_HEAVIEST = 2**32 - 3


def saved_weight(features: list[str]) -> tuple[str, int, int] | None:
    """The feature, the site's weight and Heeler's."""
    found = next(filter(None, map(_SAVED.fullmatch, features)), None)
    return (found[0], int(found[1]), int(found[2])) if found else None


def to_save(weight: int, added: int) -> tuple[str, int, int]:
    heavier = min(weight + added, _HEAVIEST)
    return f"heeler_weight_{weight}_{heavier}", weight, heavier


async def reserve(task: Task, run: Run, may_act: MayAct) -> Report:
    name = safe_names.matched(re.compile(r"[\w-]+"), f"heeler-{task.action}", "the name of a reservation")[0]
    listed = await run("scontrol", "--oneliner", "show", "reservation")
    is_wanted = task.kind == "reserve"
    if (f"ReservationName={name} " in listed) == is_wanted:
        return Report("needless", f"there is {'a' if is_wanted else 'no'} reservation {name}")
    if not await may_act():
        return STOPPED
    if not (is_wanted and task.started and task.until):
        await run("scontrol", "delete", f"reservationname={name}")
        return Report("done", f"deleted the reservation {name}")
    # From now, since scontrol reads a date in its own machine's zone.
    start = max(task.started, now := datetime.now(UTC))
    nodes = hostlist.compress(safe_names.node(task.model_copy(update={"node": node})) for node in task.nodes)
    await run(
        *("scontrol", "create", "reservation", f"reservationname={name}", f"nodes={nodes}", "users=root"),
        f"starttime=now+{int((start - now).total_seconds())}",
        f"duration={max(ceil((task.until - start).total_seconds() / 60), 1)}",
        "flags=maint,ignore_jobs",
    )
    return Report("done", f"made the reservation {name}")
