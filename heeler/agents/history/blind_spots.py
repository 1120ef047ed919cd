"""What Heeler cannot see: sources that are missing or quiet, and fields that are not exported."""

from collections import defaultdict
from collections.abc import Collection, Iterator
from datetime import datetime

from heeler.events.record import Model
from heeler.events.vendors import EXPORTERS
from heeler.policies.policy import Policy
from heeler.topology.fleet import Fleet
from heeler.topology.nodes import SCHEDULERS
from heeler.wording import listed, named_nodes, span

_NAMES = {"dcgm": "dcgm-exporter", "kernel": "kernel log", "ibstat": "fabric ports", "bmc": "BMC"}
_MOST_DETECTORS = 6  # that are named


class BlindSpot(Model):
    source: str
    nodes: int
    text: str


def blind_spots(
    fleet: Fleet,
    policy: Policy,
    now: datetime,
    logged: Collection[str] | None = None,
    named: Collection[str] = (),
) -> list[BlindSpot]:
    """`logged` are the nodes whose kernel logs were given as files; a service hears from its collectors.

    `named` are nodes that are known only from their logs.
    """
    heard: dict[str, dict[str, datetime]] = defaultdict(dict)
    for (node, source), time in fleet.heard().items():
        heard[source][node] = time
    nodes = {one.name for one in fleet.machines if one.name not in fleet.machines.workless}
    nodes.update(map(fleet.machines.name, named), heard["kernel"], *(heard[source] for source in EXPORTERS))
    return [
        *_missing(fleet, nodes, heard, logged),
        *_quiet(heard, policy, now),
        *_not_exported(fleet),
    ]


def _missing(
    fleet: Fleet, nodes: set[str], heard: dict[str, dict[str, datetime]], logged: Collection[str] | None
) -> Iterator[BlindSpot]:
    if unlogged := nodes.difference(heard["kernel"] if logged is None else map(fleet.machines.name, logged)):
        where = named_nodes(sorted(unlogged))
        text = (
            f"No collector follows the kernel log of {where}. Without a log shipper, its faults go unseen."
            if logged is None
            else f"No kernel log was given for {where}, so Xids and the host's faults are not seen."
        )
        yield BlindSpot(source="kernel log", nodes=len(unlogged), text=text)
    if unread := nodes.difference(heard["driver"], fleet.exported, *(heard[source] for source in EXPORTERS)):
        where = named_nodes(sorted(unread))
        text = f"There are no GPU readings for {where}, so heat, slow clocks and error counts are not seen."
        yield BlindSpot(source="dcgm-exporter", nodes=len(unread), text=text)
    has_scheduler = fleet.schedule.knows_jobs or any(
        account.source in SCHEDULERS for node in nodes for account in fleet.machines.accounts(node)
    )
    if not has_scheduler:
        text = "No scheduler has listed its jobs, so the work at risk is assumed and no spare is known."
        yield BlindSpot(source="scheduler", nodes=len(nodes), text=text)


def _quiet(heard: dict[str, dict[str, datetime]], policy: Policy, now: datetime) -> Iterator[BlindSpot]:
    fresh = policy.correlation.fresh
    for source, times in sorted(heard.items()):
        if quiet := sorted(node for node, time in times.items() if now - time > fresh):
            name = _NAMES.get(source, source)
            text = f"The source {name} has said nothing of {named_nodes(quiet)} for over {span(fresh)}."
            yield BlindSpot(source=name, nodes=len(quiet), text=text)


def _not_exported(fleet: Fleet) -> Iterator[BlindSpot]:
    alike: dict[tuple[str, tuple[str, ...]], list[str]] = defaultdict(list)
    for exported in fleet.exported.values():
        alike[exported.vendor, exported.blind].append(exported.node)
    for (vendor, blind), nodes in sorted(alike.items()):
        if blind:
            names = [name.replace("_", " ") for name in blind[:_MOST_DETECTORS]]
            names += [f"{len(blind) - len(names)} more"] if len(blind) > len(names) else []
            text = f"On {named_nodes(sorted(nodes))} it exports no field that shows {listed(names)}."
            text += "" if vendor else " Give it a counters file from deploy/dcgm-exporter."
            yield BlindSpot(source=f"{vendor or 'dcgm'}-exporter", nodes=len(nodes), text=text)
