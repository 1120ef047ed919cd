"""What an owner remembers of its plans: who allowed them, how far they have got, and what came of them."""

from collections.abc import Iterable
from datetime import datetime
from typing import Literal

from pydantic import Field

from heeler.events.effects import Result, Task, Treatment
from heeler.events.inbox import Finding
from heeler.events.incidents import Approval, Decision
from heeler.events.record import Model, StoredByAlias, Time
from heeler.policies.remedies import NEEDS_EMPTY_NODE, Remedy

# `released`: the node was cordoned and uncordoned, and had no remedy in between.
AttemptResult = Literal["under_way", "cured", "failed", "untried", "released"]


class StartedPlan(Model):
    time: datetime
    decision: Decision
    steps: tuple[str, ...]
    jobs: tuple[str, ...]
    leased: tuple[str, ...] = ()
    lost: tuple[str, ...] = ()  # the jobs that it may stop though nothing would restart them
    committed: bool = False  # it has stopped waiting, and work is leaving or has left
    cured: tuple[str, ...] = ()  # the nodes that it has finished with

    def covers(
        self, nodes: Iterable[str], jobs: Iterable[str], leased: Iterable[str], lost: Iterable[str]
    ) -> bool:
        left = set(self.decision.nodes).difference(self.cured)
        pairs = ((left, nodes), (self.jobs, jobs), (self.leased, leased), (self.lost, lost))
        return all(set(agreed).issuperset(wanted) for agreed, wanted in pairs)


class CachedPrice(Model):
    """How long, and on what facts, a plan's published prices stand."""

    basis: str
    until: datetime
    lasts: bool = True  # for hours, or only through a run of ticks that follow close on one another


class PlanRecord(StoredByAlias):
    """What people, and the passing of time, have said of one plan."""

    scope: str = ""  # a digest of the nodes, jobs, need and leases for which an answer was given
    approval: Approval | None = None
    option: tuple[str, str] | None = None  # the `when` and `remedy` that were approved...
    own_usd: float = 0  # ...and the price that the approver saw
    declined: bool = False  # someone has rejected it, so no later revision runs unasked
    waiting: bool = False  # for an answer, with the clock running
    missed_checkpoint: bool = False
    begun: StartedPlan | None = None
    cached_price: CachedPrice | None = Field(default=None, alias="quote")
    about: str = ""  # the scope, less its jobs
    finished: tuple[str, str] | None = None  # the state and detail with which a plan that takes no node ended

    def afresh(self) -> "PlanRecord":
        """The record with no approval left. A rejection stays."""
        rejected = self.approval is not None and self.approval.answer == "rejected"
        return self if rejected else PlanRecord(declined=self.declined)


class Spend(Model):
    """What a plan took without asking."""

    time: datetime
    action: str
    nodes: int
    usd: float


class ExternalChange(Model):
    """Someone else cordoned or uncordoned a node that a plan was about."""

    time: datetime
    reason: str | None  # that of their drain; None if they opened it
    by_person: bool


class Attempt(Model):
    """One remedy on one node."""

    node: str
    action: str
    remedy: Remedy
    findings: tuple[str, ...] = ()  # those that it was meant to answer
    faults: tuple[str, ...] = ()
    remedied: datetime  # a fault that shows after this has outlived it
    ended: datetime
    result: AttemptResult
    detail: str = ""
    held: bool | None = None  # whether it is tallied as a cure; None until it is tallied

    @property
    def is_trial(self) -> bool:
        """Whether it shows how well its remedy works."""
        return self.remedy in NEEDS_EMPTY_NODE and self.result in ("cured", "failed")


class PastFault(Finding, StoredByAlias):
    """The cause of an incident that has closed."""

    ended: datetime  # when the part was next fit for work
    hazard_fault: bool = Field(alias="offence")  # it counts toward the node's hazard
    under: str | None = None  # for an application's fault: whose code it was


class Repair(Model):
    """One node's repair or replacement, from the plan that asked for it to the node's return."""

    node: str
    incident: str
    title: str  # of the fault
    state: Literal["planned", "draining", "in_repair", "validating", "returned", "cancelled"] = "planned"
    is_replacement: bool = False  # of a rented node
    opened: datetime
    began: datetime | None = None  # when the node was empty, and its ticket was due
    done: datetime | None = None  # when a technician said so
    closed: datetime | None = None
    ticket: str | None = None
    part: str | None = None
    old_serial: str | None = None
    new_serial: str | None = None
    vendor_state: str | None = None


class StepTime(Model):
    time: Time
    step: int
    seconds: float


class PaceRecord(Model):
    """A job's step time at its start, and each time that it has changed."""

    received: datetime
    steps: tuple[StepTime, ...]


class ReturnedGpu(Model):
    """A GPU of a rented host that was given back as faulty."""

    node: str
    time: datetime
    title: str  # of the fault
    seen: datetime | None = None  # when it last came back


class Tally(Model):
    hits: float = 0
    trials: float = 0


class TaskState(StoredByAlias):
    """A task, and what has become of it."""

    task: Task
    wanted: bool = True
    detached: bool = Field(default=False, alias="errand")  # no step waits for it, so it stays wanted
    patience: datetime  # how long it may be blocked
    turn: int = 0  # the claims granted so far
    claim: str | None = None
    claimed: datetime | None = None
    not_before: datetime | None = None
    errors: int = 0
    result: Result | Literal["timed_out"] | None = None
    detail: str = ""
    boot: str | None = None
    changed: datetime

    @property
    def touched(self) -> bool:
        """Whether the effect has happened or may have."""
        return self.claim is not None or self.task.unsettled or self.result is not None

    @property
    def succeeded(self) -> bool:
        return self.result in ("done", "needless")


class Authorisation(Model):
    """The remedy and the faults whose mode has let Heeler act."""

    remedy: Remedy | Literal["validate"] = "none"
    faults: tuple[str, ...] = ()


class NodeRemediation(StoredByAlias):
    """A node's progress through its plan. It outlives the plan until the node is back in service."""

    node: str
    action: str
    started: datetime
    first_started: datetime | None = None  # `started`, before the clock was set back: it is in its tasks' ids
    round: int = 0  # rises each time that it starts its steps again
    when: str = "now"
    remedy: Remedy | Literal["validate"] = "none"
    steps: tuple[str, ...] = ()  # those that it may take
    # The last that it had, under which it is also returned to service.
    authorisation: Authorisation = Field(default=Authorisation(), alias="leave")
    done: tuple[str, ...] = ()
    since: datetime  # when the present step began
    jobs: tuple[str, ...] = ()
    spares: tuple[str, ...] = ()
    findings: tuple[str, ...] = ()
    faults: tuple[str, ...] = ()
    unfit: bool = Field(default=False, alias="grave")  # it may not go back untested
    danger: bool = False
    removed: bool = False  # the node has left the cluster for good
    cordoned_at: datetime | None = Field(default=None, alias="closed")
    adopted: str | None = None
    boot: str | None = None
    remedied: datetime | None = None
    took_spare: bool = False
    replaced_by: str | None = None  # a spare that was freed for it, and whose place it may have taken
    moved: tuple[str, ...] = ()  # the jobs that were taken off it
    scheduled: bool = False  # a routine check, which gives way to any job
    handed: datetime | None = None  # when a person said that the present step was done
    awaits: tuple[str, ...] = ()  # the tasks that a person would do or have tried again
    shown: Treatment | None = None

    def restarted(self) -> "NodeRemediation":
        """The remediation with no step done or allowed, in its next round, so that its tasks get new ids."""
        blank = {"steps": (), "done": (), "remedied": None, "handed": None, "awaits": (), "remedy": "none"}
        return self.model_copy(update={**blank, "round": self.round + 1})


class NodeMark(Model):
    """A label or a power cap that Heeler has put on a node, and must take off."""

    node: str
    kind: Literal["restricted", "probation", "power_cap"]
    action: str
    since: datetime
    until: datetime | None = None  # None while a plan wants it
    placed: bool = False
    gpus: tuple[str, ...] = ()  # the UUIDs of those that are restricted, where it is not the whole node


class Stamp(Model):
    time: datetime


class TemplateSighting(Model):
    """One node's lines of a template."""

    first: datetime
    last: datetime
    count: int


class TemplateRecord(Model):
    """The error lines that no rule takes, and that share a template."""

    log: str
    template: str
    sample: str
    last: datetime
    count: int = 0
    node_count: int = 0
    nodes: dict[str, TemplateSighting] = Field(default_factory=dict)  # those that logged it last
