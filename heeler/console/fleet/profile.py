"""One node: what it is, what runs on it, and what has been done to it."""

from datetime import datetime, timedelta

from heeler.agents.history.unexplained import Unexplained
from heeler.agents.owner import Owner
from heeler.agents.state import silences
from heeler.agents.state.rows import Repair
from heeler.console.fleet.interior import Part, interior
from heeler.console.fleet.racks import counting
from heeler.events.commands import Silence
from heeler.events.effects import Treatment
from heeler.events.record import Model, Time
from heeler.views.incident_index import Summary, summarise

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
    parts: tuple[Part, ...]
    gpu_count: int | None  # by the scheduler's or the inventory's word
    marks: tuple[str, ...]  # `probation`, `restricted` or `power_cap`
    hit_by: tuple[Summary, ...]  # the open and recent incidents on other parts that reach it or its jobs
    repair: Repair | None  # the one under way
    silences: tuple[Silence, ...]  # those that name it, and have yet to end


def profile(owner: Owner, node: str, health: str, now: datetime) -> NodeProfile:
    fleet, attempts = owner.fleet, owner.attempts_on(node)
    machine, status = fleet.machines[node], owner.node_statuses().get(node)
    jobs = {run.job.id for run in fleet.schedule.runs_on(node, now)}
    incidents = [one for one in owner.incidents() if one.status not in ("merged", "dismissed")]
    own = [one for one in incidents if one.cause.component.node == node and one.status == "open"]
    hit_by = (
        one
        for one in incidents
        if one.cause.component.node != node
        and not one.own_fault
        and (node in one.blast_radius.nodes or not jobs.isdisjoint(one.blast_radius.jobs))
    )
    naming = (one for one in owner.silences() if one.end > now and silences.names_nodes(one))
    return NodeProfile(
        name=node,
        health=health,
        rack=machine.rack,
        model=machine.model,
        state=machine.state,
        closed=machine.cordon_reason,
        jobs=tuple(sorted(jobs)),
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
        parts=tuple(interior(node, fleet, own)),
        gpu_count=machine.gpus,
        marks=tuple(owner.marks_on(node)),
        hit_by=tuple(map(summarise, hit_by)),
        repair=next((one for one in owner.repairs() if one.node == node and not one.closed), None),
        silences=tuple(one for one in naming if silences.covers(one, machine, owner.policy)),
    )
