"""The whole fleet at a glance."""

from collections import Counter, defaultdict
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property
from typing import Literal, get_args

from heeler.agents.decide.budget import Use
from heeler.agents.owner import Owner
from heeler.console.fleet.racks import in_racks
from heeler.events.incidents import Incident
from heeler.events.record import Model, Time
from heeler.topology.nodes import Machine

Health = Literal["treating", "faulty", "suspect", "out", "affected", "quiet", "unknown", "spare", "well"]
HEALTHS: tuple[Health, ...] = get_args(Health)  # the first that fits a node is the one shown

_FELT = 0.03  # of a blast radius's worth; what costs less is only a risk, and leaves its nodes well


class Source(Model):
    name: str
    nodes: int  # that it has ever spoken of
    quiet: int  # of those, the ones that it has not for `correlation.fresh`
    heard: Time


class Spares(Model):
    free: int
    promised: int  # to a plan


class FleetSummary(Model):
    mode: str
    paused_by: str | None
    nodes: int
    gpus: int
    health: dict[str, int]
    idle_usd_per_hour: float  # of the nodes that are out of service with no open incident to price them
    budget: Use
    spares: Spares
    sources: tuple[Source, ...]


@dataclass
class FleetOverview:
    standing: FleetSummary
    machines: list[Machine]
    health: dict[str, Health]

    @cached_property
    def racks(self) -> dict[str, list[str]]:
        """The nodes of each rack.

        Only the fleet's page wants them, and the owner need not wait while they are sorted.
        """
        return in_racks(self.machines)


def fleet_overview(owner: Owner, now: datetime) -> FleetOverview:
    fleet, policy = owner.fleet, owner.policy
    incidents = [incident for incident in owner.incidents() if incident.status == "open"]
    troubled = _troubled(incidents, policy.prices.gpu_hour)
    sick = {node for node, health in troubled.items() if health != "affected"}
    troubled |= {node: "treating" for node, status in owner.node_statuses().items() if status.cordoned}
    sources, fresh = _coverage(owner, now)
    machines = [m for m in fleet.machines if m.gpus != 0 or m.tray or m.name in troubled]
    machines += [Machine(node) for node in {*troubled, *fresh} if node not in fleet.machines]
    health = {m.name: _health(m, troubled.get(m.name), fresh.get(m.name)) for m in machines}
    gpus = {node: fleet.gpus(node, policy.jobs.gpus_per_node) for node in health}
    idle = [m for m in machines if m.name not in sick and health[m.name] in ("out", "treating")]
    promised = {spare for incident in incidents for spare in incident.decision.spares}
    spares = {m.name for m in machines if _is_spare(m) and health[m.name] in ("spare", "quiet", "unknown")}
    standing = FleetSummary(
        mode=policy.mode,
        paused_by=owner.paused_by,
        nodes=len(machines),
        gpus=sum(gpus.values()),
        health=dict.fromkeys(HEALTHS, 0) | Counter(health.values()),
        idle_usd_per_hour=round(sum(gpus[m.name] * policy.prices.of(m.model) for m in idle), 2),
        budget=owner.budget_use(now),
        spares=Spares(free=len(spares - promised), promised=len(spares & promised)),
        sources=sources,
    )
    return FleetOverview(standing, machines, health)


def _troubled(incidents: list[Incident], gpu_hour: float) -> dict[str, Health]:
    troubled: dict[str, Health] = {}
    for incident in incidents:
        is_felt = incident.decision.waiting_usd_per_hour > _FELT * incident.blast_radius.gpus * gpu_hour
        if is_felt and not incident.as_of:
            troubled |= dict.fromkeys(incident.blast_radius.nodes, "affected")
    for incident in incidents:
        at_fault = filter(None, [incident.cause.component.node, *incident.decision.targets])
        troubled |= dict.fromkeys(at_fault, "suspect")
    for incident in incidents:
        troubled |= dict.fromkeys(incident.decision.nodes, "faulty")
    return troubled


def _coverage(owner: Owner, now: datetime) -> tuple[tuple[Source, ...], dict[str, bool]]:
    """Each source, and for each node whether all of its sources still speak of it."""
    since = now - owner.policy.correlation.fresh
    times: dict[str, list[datetime]] = defaultdict(list)
    fresh: dict[str, bool] = {}
    for (node, source), time in owner.fleet.heard().items():
        times[source].append(time)
        fresh[node] = fresh.get(node, True) and time >= since
    sources = tuple(
        Source(name=name, nodes=len(heard), quiet=sum(time < since for time in heard), heard=max(heard))
        for name, heard in sorted(times.items())
    )
    return sources, fresh


def _health(machine: Machine, trouble: Health | None, fresh: bool | None) -> Health:
    if machine.state == "out" and trouble in (None, "affected"):
        return "out"
    if trouble:
        return trouble
    if not fresh:
        return "unknown" if fresh is None else "quiet"
    return "spare" if _is_spare(machine) else "well"


def _is_spare(machine: Machine) -> bool:
    return machine.spare and machine.state != "busy"
