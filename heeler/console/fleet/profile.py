"""One node: what it is, what runs on it, and what has been done to it."""

from datetime import datetime, timedelta

from heeler.agents.history.unexplained import Unexplained
from heeler.agents.owner import Owner
from heeler.console.fleet.racks import counting
from heeler.events.effects import Treatment
from heeler.events.record import Model, Time

RECENT = timedelta(days=7)


class GpuIdentity(Model):
    id: str
    slot: str | None
    serial: str | None
    uuid: str | None


class Remedy(Model):
    remedy: str
    action: str
    ended: Time
    result: str
    detail: str


class NodeProfile(Model):
    name: str
    health: str
    rack: str | None
    model: str | None
    state: str | None  # by the scheduler's word
    closed: str | None  # the reason for which it gets no new work
    jobs: tuple[str, ...]
    switches: tuple[str, ...]
    nvlink_domain: str | None
    versions: dict[str, str]
    gpus: tuple[GpuIdentity, ...]
    heard: dict[str, Time]  # by source
    treatment: Treatment | None
    remedies: tuple[Remedy, ...]  # those that the owner still remembers, the latest first
    unexplained: tuple[Unexplained, ...]  # its recent errors that no rule takes


def profile(owner: Owner, node: str, health: str, now: datetime) -> NodeProfile:
    fleet, attempts = owner.fleet, owner.attempts_on(node)
    machine, status = fleet.machines[node], owner.node_statuses().get(node)
    return NodeProfile(
        name=node,
        health=health,
        rack=machine.rack,
        model=machine.model,
        state=machine.state,
        closed=machine.cordon_reason,
        jobs=tuple(sorted(run.job.id for run in fleet.schedule.runs_on(node, now))),
        switches=tuple(sorted(fleet.fabric.above(("node", node), "switch"), key=counting)),
        nvlink_domain=fleet.fabric.domains.get(node),
        versions=fleet.versions(node),
        gpus=tuple(
            GpuIdentity.model_validate(gpu, from_attributes=True) for gpu in fleet.identities.gpus(node)
        ),
        heard={source: time for (_, source), time in fleet.heard(node).items()},
        treatment=status.treatment if status else None,
        remedies=tuple(Remedy.model_validate(one, from_attributes=True) for one in reversed(attempts)),
        unexplained=tuple(owner.unexplained(now - RECENT, node)),
    )
