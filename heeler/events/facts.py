"""What readers extract. A fact repeats what a source said; detect judges it."""

from datetime import timedelta
from operator import not_
from typing import Annotated, Literal

from pydantic import Field

from heeler.events.component import Component
from heeler.events.constraints import Constraints, Taint
from heeler.events.duration import Duration
from heeler.events.hardware import (
    Gpu,
    Gpus,
    Groups,
    Guest,
    Hops,
    Interfaces,
    Layout,
    Neighbours,
    Nics,
    Number,
    Ports,
    Status,
    Supply,
    Switch,
    Template,
    Versions,
    Wiring,
)
from heeler.events.job_failures import (
    AnnouncedPause,
    CollectiveCount,
    Followed,
    JobOutcome,
    RankEvent,
    RankHosts,
)
from heeler.events.listings import Departure, Listing
from heeler.events.notices import Notices
from heeler.events.record import Model, Name, StoredByAlias, Time

OUR_REASON = "heeler:"  # begins the reason of every drain and cordon that Heeler makes
MARKS = ("ignore", "leased", "commissioning")  # what a site may say of a node
PACED_EVERY = timedelta(hours=6)  # how often it is noted that a job still reports its steps
_Words = Annotated[str, Field(max_length=1000)]  # an incident carries several, and must fit in a record
GpuCount = Annotated[int, Field(ge=0, le=100_000_000)]


class Message(Model):
    """A log line, a log entry or a report that may show a fault."""

    type: Literal["message"] = "message"
    kind: Name
    code: int | None = None
    component: Component
    text: _Words
    sensor: _Words = ""  # pairs a message with the one that takes it back
    count: Annotated[int, Field(ge=1, le=10**12)] = 1  # more where a collector has folded a storm
    withdrawn: bool = False
    routine: bool = False  # its source does not call it a problem
    critical: bool = Field(default=False, exclude_if=not_)  # its source calls it so
    due: Time | None = Field(default=None, exclude_if=not_)  # when a cloud will stop the node
    # Seconds from the first line to the last, where a reader has folded many. An entry's id depends on the
    # fields that are written, so this one is left out unless it is set.
    lasted: Annotated[float, Field(ge=0, le=1e10)] = Field(default=0, exclude_if=not_)


class Boot(Model):
    type: Literal["boot"] = "boot"
    node: Name
    guessed: bool = False  # its log has no dates, so it may have been long before the time that it is given


class Heartbeat(Model):
    """A collector is following the node's kernel log, so silence there means that nothing was logged."""

    type: Literal["heartbeat"] = "heartbeat"
    node: Name


class UnknownError(Model):
    """A node's error lines that no rule takes, and that share a template."""

    type: Literal["unknown_error"] = "unknown_error"
    node: Name
    log: Name
    template: _Words
    sample: _Words
    first: Time
    count: int  # in all
    added: int  # since the owner was last told


class Exported(Model):
    """What a node's GPU exporter leaves out."""

    type: Literal["exported"] = "exported"
    node: Name
    blind: tuple[Name, ...]  # the detectors that have none of their fields
    vendor: str = Field(default="", exclude_if=not_)  # empty for NVIDIA


class Scrape(Model):
    """One node's GPU readings at one moment: a column for each field, a row for each GPU."""

    type: Literal["scrape"] = "scrape"
    node: Name
    gpus: tuple[Gpu, ...]
    fields: dict[str, tuple[float | None, ...]]
    vendor: str = Field(default="", exclude_if=not_)  # empty for NVIDIA


class Counters(Model):
    """Totals that only rise, until they are reset."""

    type: Literal["counters"] = "counters"
    component: Component
    values: dict[Name, float]


class Sensor(Model):
    kind: str
    id: Name
    ok: bool
    text: str


class Sensors(Model):
    type: Literal["sensors"] = "sensors"
    node: Name
    sensors: tuple[Sensor, ...]


class Benchmark(Model):
    type: Literal["benchmark"] = "benchmark"
    node: Name
    test: Name  # results are alike only if this is
    bandwidth: float


class Step(Model):
    type: Literal["step"] = "step"
    job: Name
    step: int
    seconds: float
    nodes: dict[Name, float] = Field(default_factory=dict)
    stages: dict[Name, str] = Field(default_factory=dict)
    of: int = Field(default=0, exclude_if=not_)  # the step at which its counter ends, if a log says
    undated: bool = Field(default=False, exclude_if=not_)  # its line had no stamp


class Checkpoint(Model):
    type: Literal["checkpoint"] = "checkpoint"
    job: Name
    tenant: Name | None = None  # whose token reported it


class Paced(Model):
    """A job reports its steps, so a slowdown in it would be seen."""

    type: Literal["paced"] = "paced"
    job: Name
    tenant: Name | None = None
    step: int = Field(default=0, exclude_if=not_)
    seconds: float = Field(default=0, exclude_if=not_)  # that its steps take lately


class Node(StoredByAlias):
    """One source's account of a node. None means that the source did not say."""

    type: Literal["node"] = "node"
    source: Literal["inventory", "cabling", "scheduler", "kubernetes", "driver", "lldp", "cloud"]
    name: Name
    state: Literal["idle", "busy", "out"] | None = None
    gpus: GpuCount | None = None
    usable: GpuCount | None = None  # how many of them it offers to jobs
    slices: GpuCount | None = None  # how many `nvidia.com/gpu` it offers, where each is a part of a GPU
    flavour: Name | None = None  # nodes of one flavour should offer as many
    cordon_reason: str | None = Field(default=None, alias="closed")  # None unless it is cordoned
    cordoned_since: Time | None = Field(default=None, alias="closed_since")  # or its reason last changed
    marks: tuple[Name, ...] = ()  # of MARKS, and `maintenance`
    conditions: tuple[tuple[Name, str], ...] = ()  # each problem that Kubernetes shows, and its message
    spare: bool = False
    model: Name | None = None
    rack: Name | None = None
    bmc: Name | None = None
    versions: tuple[tuple[Name, Name], ...] = ()
    domain: Name | None = None  # the NVLink domain that it shares with other nodes
    tray: bool = False  # it is one of that domain's switch trays, and runs no work
    switches: tuple[Name, ...] = ()  # those above it, the nearest first
    cables: tuple[tuple[Name, Name], ...] = ()  # NIC and switch
    powered_down: bool = False  # to save power: the scheduler starts it when it has work for it
    partitions: tuple[Name, ...] = ()
    reservation: Name | None = None  # only the jobs of this Slurm reservation may use it
    labels: dict[str, str] = Field(default_factory=dict)  # its Kubernetes labels, or its Slurm features
    taints: tuple[Taint, ...] = ()  # those that keep pods off
    vendor: Name | None = Field(default=None, exclude_if=not_)  # of its GPUs, where its model may not say
    cooling_loop: Name | None = Field(default=None, exclude_if=not_)
    power_feeds: tuple[Name, ...] = Field(default=(), exclude_if=not_)
    instance: Name | None = Field(default=None, exclude_if=not_)  # a cloud's id for it, if it is rented
    addresses: tuple[Name, ...] = Field(default=(), exclude_if=not_)  # its IP addresses
    brief: bool = Field(default=False, exclude_if=not_)  # from `sinfo`, which omits its marks and GPUs


class Hints(Model):
    """What a job says about itself."""

    kind: Literal["training", "inference"] | None = None
    checkpoint_every: Duration | None = None
    checkpoint_signal: Name | None = None
    restart: Duration | None = None
    snapshot: Duration | None = None  # what a move takes if the job is alive to be snapshotted and restored
    replicas: Annotated[int, Field(ge=1, le=1_000_000)] | None = None  # of its service, itself included
    load: Annotated[float, Field(gt=0, le=1)] | None = None  # the share of their capacity that is in use
    pcie_share: Annotated[float, Field(ge=0, le=1)] | None = None
    restart_if_hung: bool | None = Field(default=None, exclude_if=not_)  # with no need to ask anyone


class Job(Model):
    """One run of a job: a job that is requeued keeps its id and starts another run."""

    type: Literal["job"] = "job"
    id: Name
    alias: Name | None = None  # an array task's other name, such as 4_1
    nodes: str  # a host list, which keeps the largest jobs within one record
    gpus: GpuCount | None = None
    mig_gpus: Annotated[float, Field(gt=0, le=1e8)] | None = None  # `gpus` before it was rounded up
    uncounted: bool = False  # it holds GPUs, and the listing does not say how many
    # For each host list, the job's GPUs there, by index.
    holds: dict[str, tuple[Number, ...]] = Field(default_factory=dict)
    pods: dict[Name, Name] = Field(default_factory=dict, exclude_if=not_)  # host name or address -> its node
    started: Time
    ended: Time | None = None
    ending: JobOutcome | None = Field(default=None, exclude_if=not_)  # how, by the scheduler
    deadline: Time | None = None
    endless: bool = False  # it is a service, which runs until someone stops it
    requeued: bool = False
    lost_if_stopped: _Words | None = None  # why nothing would restart it, such as "it has no controller"
    tenant: Name | None = None  # its Slurm account or Kubernetes namespace
    hints: Hints = Field(default_factory=Hints)
    constraints: tuple[Constraints, ...] = ()
    brief: bool = Field(default=False, exclude_if=not_)  # from `squeue`, which gives only the time it has run

    @property
    def run(self) -> str:
        return f"{self.id}@{self.started.timestamp():.0f}"


class Queue(Model):
    """Where pending work waits for nodes. It has no counts, so that it seldom changes."""

    type: Literal["queue"] = "queue"
    source: Literal["scheduler", "kubernetes"]
    waiting: tuple[Constraints, ...] = ()
    requeued: tuple[Name, ...] = Field(default=(), exclude_if=not_)  # Slurm's pending jobs that have run
    next_sizes: tuple[Number, ...] = Field(default=(), exclude_if=not_)  # in nodes, of those first in line


_Described = (
    Node | Job | Queue | Listing | Checkpoint | Gpus | Versions | Template | Layout | Guest | Groups | Supply
)
_Measured = (
    Scrape | Counters | Sensors | Benchmark | Step | Hops | Ports | Switch | Neighbours | Interfaces | Notices
)
_OfAJob = RankEvent | RankHosts | Followed | AnnouncedPause | CollectiveCount
Fact = Annotated[Message | Boot | Heartbeat | _Measured | _OfAJob | _Described, Field(discriminator="type")]
_Detected = Nics | Wiring | Status | Departure | Paced | UnknownError | Exported
FleetFact = Annotated[_Described | _Detected, Field(discriminator="type")]
