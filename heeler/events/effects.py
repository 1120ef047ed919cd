"""An effect's life: the owner sets a task, a worker claims it and reports, and each turn is published."""

from operator import not_
from typing import Literal

from pydantic import Field

from heeler.events.incidents import Cause, Location, Symptom
from heeler.events.record import Model, Name, Record, Time

Kind = Literal[
    "contain",  # cordon the node
    "release",  # uncordon it, if it was Heeler that cordoned it
    "mark",  # give it `mark` as a feature or a label
    "unmark",
    "reserve",  # keep work off `nodes` from `started` to `until`, for maintenance
    "unreserve",
    "free_spare",  # take it out of the reserve
    "keep_spare",  # put it there, in place of the spare that it took
    "checkpoint",  # send `signal` to the job
    "move_job",  # requeue or evict one run of the job
    "probe",  # ask a hung job where its ranks are; `node` is its first
    "test_pairs",  # find a bad node among `nodes`, which are idle, in two rounds
    "save_evidence",
    "power_cap",
    "uncap",
    "reset_gpu",
    "reset_nic",
    "reboot",
    "power_off",  # for a danger: whatever runs on the node, and whoever has cordoned it
    "diagnose",
    "replace",  # report a rented node's host as faulty, and get another
    "validate",
    "ticket",
    "notify",
    "hold_rollout",
]
Result = Literal[
    "done",
    "needless",  # it was so already
    "blocked",  # not yet: nothing was done, and the task stands until its deadline
    "error",  # nothing was done, or nothing that a second attempt would do twice
    "failed",  # it was done, and the node is not well
    "overruled",  # someone else has cordoned or uncordoned the node
    "rebooted",  # nothing was done, since the node has booted since the fault
    "unsupported",  # no connector does this
    "given_back",  # a rented node has been ended, and another will come in its place
    "unknown",  # looking cannot tell whether it was done
]


class Dossier(Model):
    """What a ticket, a notice or a file of evidence says. It holds no price."""

    cause: Cause
    summary: str
    location: Location | None = None
    symptoms: tuple[Symptom, ...] = ()
    history: tuple[str, ...] = ()  # the node's earlier faults and remedies, a line each
    jobs: tuple[str, ...] = ()


class Task(Model):
    id: str  # the same for the same step on the same target, so a webhook's receiver can drop repeats
    kind: Kind
    action: str
    node: Name | None = None
    job: Name | None = None
    started: Time | None = None  # which run of the job is meant
    reason: str = ""  # one line for the scheduler to show
    boot: str | None = None  # the node's boot when Heeler took it: on another, it has rebooted since
    faulted: Time | None = None  # the latest sign of the fault
    adopted: str | None = None  # the reason of another's drain under which Heeler may work
    cordoned: bool = False  # by Heeler: the node is still Heeler's if Slurm replaces the reason with its own
    danger: bool = False  # the node's fault is a danger, so maintenance does not hold the task back
    may_lose_work: bool = False  # a person has approved the loss of a job that cannot be restarted
    gpus: tuple[str, ...] = ()  # the sick ones, by PCI address or as GPU3; none means the whole node
    nics: tuple[str, ...] = ()  # the sick ones, by device name (mlx5_3) or PCI address
    nodes: tuple[Name, ...] = Field(default=(), exclude_if=not_)  # those to test in pairs, or to reserve
    until: Time | None = Field(default=None, exclude_if=not_)
    replaces: Name | None = None  # the cordoned node that a spare is freed for
    mark: str | None = None
    signal: str | None = None
    bmc: str | None = None
    vendor: str | None = Field(default=None, exclude_if=not_)  # of the node's GPUs
    instance: str | None = Field(default=None, exclude_if=not_)  # a cloud's id for the node
    dossier: Dossier | None = None
    deadline: Time
    unsettled: bool = False  # an earlier claim has no outcome, so the effect may have happened


class Claim(Record):
    """Only the first claim on a task's turn may act, and only within `execution.claim` of its time."""

    type: Literal["claim"] = "claim"
    id: Name
    task: Name
    turn: int
    worker: Name


class Outcome(Record):
    type: Literal["outcome"] = "outcome"
    task: Name
    claim: Name
    result: Result
    detail: str = ""
    boot: str | None = None  # the node's, as it was last seen


class Effect(Record):
    """One turn in a task's life: `requested`, `claimed`, `cancelled`, `timed_out`, or an outcome's result."""

    type: Literal["effect"] = "effect"
    id: str
    kind: str
    state: str
    action: str
    node: str | None = None
    job: str | None = None
    worker: str | None = None
    detail: str = ""


class Treatment(Record):
    """Where a node stands in its plan. Of two records for one node, the higher `sequence` stands."""

    type: Literal["treatment"] = "treatment"
    node: str
    sequence: int
    action: str
    remedy: str  # `validate` for a node that is only being checked
    step: str | None = None
    state: str  # `running`, `waiting`, `stuck`, `done`, `failed` or `cancelled`
    detail: str = ""
    closed: bool = False  # by Heeler
    started: Time
    location: Location | None = None
