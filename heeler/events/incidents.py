"""Incidents and actions, as other programs read them. Enumerations are open, so they are plain strings."""

from operator import not_
from typing import Literal

from pydantic import Field

from heeler.events.component import Component
from heeler.events.job_failures import FailedJob
from heeler.events.record import Model, Record, Time


class Cause(Model):
    kind: str
    title: str
    origin: str
    confidence: float
    component: Component


class Location(Model):
    """Where a technician finds the part."""

    rack: str | None = None
    slot: str | None = None
    serial: str | None = None
    uuid: str | None = None


class Silenced(Model):
    """A silence that covers all that is unresolved in an incident."""

    id: str
    by: str
    reason: str
    until: Time
    stops: str  # `notices`, `actions` or `both`


class Cohort(Model):
    """The nodes that share the versions to blame."""

    versions: dict[str, str]
    members: int
    affected: int
    chance: float  # that so many of the affected nodes would share some version by accident
    exposed: tuple[str, ...]  # the members that the fault has not yet reached
    exposed_count: int  # exceeds len(exposed) where the names would not fit in a record


class Share(Model):
    """One tenant's part of a blast radius."""

    tenant: str
    gpus: int
    node_count: int
    jobs: tuple[str, ...]


class BlastRadius(Model):
    gpus: int
    nodes: tuple[str, ...]
    jobs: tuple[str, ...]
    node_count: int  # exceeds len(nodes) where the names would not fit in a record
    tenants: tuple[Share, ...] = ()


class Symptom(Model):
    """All of an incident's findings of one kind and code, with the first as a sample."""

    kind: str
    code: int | None
    fault: str
    count: int
    nodes: int
    sources: tuple[str, ...]
    time: Time
    component: Component
    text: str


class NearbyLine(Model):
    """An error line that no rule takes, which few like nodes log, and which came just before the fault."""

    template: str
    sample: str
    node: str
    time: Time


class Option(Model):
    when: str
    remedy: str
    allowed: bool
    refusal: str | None = None
    scheduler_usd: float
    cfo_usd: float
    operator_usd: float
    total_usd: float
    own_usd: float  # the part of the total that the plan causes, and not the fault
    most_own_usd: float | None = None  # the same if the fault lasts and work is queued for the nodes

    @property
    def stake_usd(self) -> float:
        """What thresholds, budgets and approvals go by."""
        return self.own_usd if self.most_own_usd is None else self.most_own_usd


class Decision(Model):
    when: str
    remedy: str
    nodes: tuple[str, ...]
    spares: tuple[str, ...]
    targets: tuple[str, ...] = ()  # the nodes that are restricted or capped while their work stays on them
    needs_approval: bool
    approval_reason: str | None = None
    waiting_usd_per_hour: float = 0
    summary: str
    why: str
    assumptions: tuple[str, ...] = ()
    options: tuple[Option, ...]


class Approval(Model):
    """The question that this revision of the plan puts to people, and their answer."""

    about: str  # `budget`, `cost`, `mode`, `lease`, `tenant`, `job`, `person` or `old_news`
    reason: str
    asked_at: Time
    overdue: bool = False  # it is time for a reminder
    answer: str | None = None  # `approved`, `rejected`, or `expired` where a cheaper option ran in its place
    by: str | None = None
    via: str | None = None
    answered_at: Time | None = None
    note: str = ""  # what the person who answered wrote


class Incident(Record):
    """One cause with all that it explains. Of two records with one id, the higher `sequence` stands."""

    type: Literal["incident"] = "incident"
    id: str
    sequence: int
    status: str
    opened_at: Time
    revision: int
    merged_into: str | None = None
    cause: Cause
    location: Location | None = None
    cohort: Cohort | None = None
    blast_radius: BlastRadius
    decision: Decision
    symptoms: tuple[Symptom, ...]
    unexplained: tuple[NearbyLine, ...] = ()
    jobs: tuple[FailedJob, ...] = ()  # the latest that failed, hung or slowed, by their own output
    action: str | None = None
    action_state: str | None = None
    action_detail: str = ""  # the step that it has reached, or why it is held, cancelled or stuck
    approval: Approval | None = None
    danger: bool = False  # to people or to the building, such as a coolant leak
    silences: tuple[Silenced, ...] = ()
    # The moment that its jobs and prices describe, if it is from files that are over a day old.
    as_of: Time | None = Field(default=None, exclude_if=not_)
    own_fault: bool = False  # a job's own, by its own output, and so no concern of the operator


class PlanStep(Model):
    kind: str
    needs_approval: bool = False


class Action(Record):
    """One ordered plan for one or more incidents. A plan too large for one record comes in parts."""

    type: Literal["action"] = "action"
    id: str
    revision: int
    state: str
    when: str
    remedy: str
    steps: tuple[PlanStep, ...]
    incidents: tuple[str, ...] = ()
    nodes: tuple[str, ...] = ()
    spares: tuple[str, ...] = ()
    targets: tuple[str, ...] = ()
    jobs: tuple[str, ...] = ()
    part: int = 1
    parts: int = 1


def is_muted(incident: Incident) -> bool:
    """Whether a silence keeps people from being told of it."""
    return any(one.stops != "actions" for one in incident.silences)
