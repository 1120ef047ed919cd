"""Amounts, times and parts in words. None of this is a contract."""

from collections.abc import Iterable, Sequence
from datetime import timedelta

from heeler.events import rank_ranges
from heeler.events.component import Component
from heeler.events.inbox import Finding
from heeler.events.incidents import BlastRadius, Incident, Option, Symptom
from heeler.events.record import UNKNOWN
from heeler.topology import hostlist

_CODES = {"afid": "AFID", "xid": "Xid", "sxid": "SXid"}
_PARTS = {
    "cooling_loop": "cooling loop",
    "power_feed": "power feed",
    "gpu": "GPU",
    "nic": "NIC",
    "nvswitch": "NVSwitch",
    "nvlink_domain": "NVLink domain",
    "pcie_link": "PCIe link",
    "pcie_switch": "PCIe switch",
    "root_port": "root port",
    "dpu": "DPU",
    "file_system": "file system",
}
_MOST_RANGES = 6
WHOLE_DOLLARS = 1000  # cents
# The scheduler's, the CFO's and the operator's cost, as a person reads them.
COSTS = ("Lost job time", "Idle hardware and parts", "Labour")
WHENS = {"never": "", "after_job": " after the job", "at_checkpoint": " at the checkpoint", "now": " now"}


def usd(amount: float) -> str:
    """Whole dollars from $10 up, and cents below."""
    cents = shown_cents(amount)
    size = f"{abs(cents) / 100:,.2f}" if 0 < abs(cents) < WHOLE_DOLLARS else f"{abs(cents) // 100:,}"
    return f"{'-' if cents < 0 else ''}${size}"


def shown_cents(amount: float) -> int:
    """The amount that `usd` shows. Half a dollar rounds up, as in the console."""
    cents = round(abs(amount) * 100)
    cents = cents if cents < WHOLE_DOLLARS else (cents + 50) // 100 * 100
    return -cents if amount < 0 else cents


def apportioned(total: int, parts: Sequence[float]) -> list[int]:
    """Whole numbers in proportion to `parts` that add up to `total`, by largest remainder."""
    whole = sum(parts)
    exact = [total * part / whole if whole else 0 for part in parts]
    shares = [int(share) for share in exact]
    by_remainder = sorted(range(len(parts)), key=lambda index: shares[index] - exact[index])
    for index in by_remainder[: total - sum(shares) if whole else 0]:
        shares[index] += 1
    return shares


def option_prices(option: Option) -> list[str]:
    """An option's three ledgers and its total, rounded so that the ledgers add up to the total as shown."""
    total, parts = shown_cents(option.total_usd), (option.scheduler_usd, option.cfo_usd, option.operator_usd)
    if total < WHOLE_DOLLARS:
        return [*map(usd, parts), usd(option.total_usd)]
    return [*(f"${dollars:,}" for dollars in apportioned(total // 100, parts)), usd(option.total_usd)]


def span(duration: timedelta) -> str:
    minutes = duration.total_seconds() / 60
    if minutes < 120:
        return f"{minutes:.0f} min"
    return f"{minutes / 60:.0f} h" if minutes < 48 * 60 else f"{minutes / 1440:.0f} days"


def listed(items: Sequence[str]) -> str:
    return " and ".join(filter(None, [", ".join(items[:-1]), *items[-1:]]))


def named_ranks(ranks: Iterable[int]) -> str:
    """Such as `rank 4`, `ranks 0-3, 8` or `212 ranks`."""
    distinct = set(ranks)
    ranges = rank_ranges.pack(distinct).split(",")
    if len(ranges) > _MOST_RANGES:
        return f"{len(distinct):,} ranks"
    return f"rank{'s' if len(distinct) > 1 else ''} {', '.join(ranges)}"


def named_nodes(nodes: Sequence[str]) -> str:
    if tuple(nodes) == (UNKNOWN,):
        return "the node"
    names = hostlist.compress(nodes)
    return names if len(names) <= 60 or len(nodes) == 1 else f"{len(nodes):,} nodes"


def named_jobs(jobs: Sequence[str]) -> str:
    if len(jobs) > 3:
        return f"{len(jobs):,} jobs"
    return f"job{'s' if len(jobs) > 1 else ''} {listed(jobs)}" if jobs else "the job"


def named_part(component: Component) -> str:
    node = "unnamed node" if component.node == UNKNOWN else component.node
    if component.type == "node":
        return node or component.id
    if component.type == "fleet":
        return "the fleet"
    kind = _PARTS.get(component.type, component.type)
    name = component.id if component.id.startswith(kind) else f"{kind} {component.id}"
    return f"{node}, {name}" if node else name


def named_sign(seen: Symptom | Finding) -> str:
    if seen.code is None:
        return seen.fault.replace("_", " ")
    return f"{_CODES.get(seen.kind, seen.kind)} {seen.code}"


def named_incident(incident: Incident) -> str:
    return f"{named_part(incident.cause.component)}: {incident.cause.title}"


def named_blast(blast: BlastRadius) -> str:
    jobs = named_jobs(blast.jobs) if blast.jobs else "no known job"
    if not blast.node_count:
        return f"{jobs}, on nodes that are not known"
    nodes = (
        named_nodes(blast.nodes) if blast.node_count == len(blast.nodes) else f"{blast.node_count:,} nodes"
    )
    return f"{blast.gpus:,} GPU{'s' if blast.gpus != 1 else ''}, {jobs}, on {nodes}"
