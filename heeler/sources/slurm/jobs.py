"""What the fields of Slurm's jobs mean, whether they came as text, as JSON or from accounting."""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import datetime

from heeler.errors import BadInput
from heeler.events.constraints import Constraints
from heeler.events.facts import Job, Queue
from heeler.events.job_failures import JobOutcome
from heeler.events.record import plain
from heeler.sources.reading import Observation, Reading
from heeler.sources.slurm import fields as slurm_fields
from heeler.sources.workload import job_hints
from heeler.topology import hostlist

_HOLDS_NODES = {
    "RUNNING",
    "COMPLETING",
    "CONFIGURING",
    "SUSPENDED",
    "STOPPED",
    "SIGNALING",
    "RESIZING",
    "STAGE_OUT",
}
_ENDINGS: dict[str, JobOutcome] = {
    "COMPLETED": "completed",
    "CANCELLED": "cancelled",
    "PREEMPTED": "preempted",
    **dict.fromkeys(("TIMEOUT", "DEADLINE"), "timed_out"),
    **dict.fromkeys(("FAILED", "NODE_FAIL", "BOOT_FAIL", "OUT_OF_MEMORY"), "crashed"),
}
_ENDED = set(_ENDINGS)
_WAITING = re.compile(r"PENDING|REQUEUE|EXPEDITING|SPECIAL_EXIT|RESV_DEL_HOLD|REVOKED")
# The other reasons, such as a hold, a dependency or a limit, would keep a job off a node that fell free.
_WAITS_FOR_NODES = re.compile(r"None|Priority|Resources|ReqNodeNotAvail|Nodes.required|NodeDown|$")
# Slurm holds a requeued job back for two minutes, which is time to find it a node.
_WILL_RESTART = re.compile(f"BeginTime|Cleaning|{_WAITS_FOR_NODES.pattern}")
_IS_NEXT = re.compile(r"Resources|ReqNodeNotAvail|Nodes.required")  # only nodes are lacking
_FEATURE = re.compile(r"(?<![*\w.-])[\w.-]+")
_MOST_WAITING = 256  # entries in each list of the queue
_INDEXES = re.compile(r"(?<![\w:])gpu[^,()]{0,200}\(IDX:([\d,-]+)\)")
_MOST_GPUS = 1024
_MOST_NODES = 2**16
_HINT = re.compile(r"\b([A-Za-z_]+)=([^\s,;]+)")


@dataclass(frozen=True, kw_only=True)
class Fields:
    id: str
    states: set[str]
    nodes: str
    start: datetime | None
    end: datetime | None
    reported: datetime | None
    gpus: int | None
    gpus_per_node: int | None = None
    details: Sequence[tuple[str, str]] | Sequence[str] = ()  # its GRES, by host list or for each node in turn
    requeued: bool = False
    comment: str = ""
    tenant: str = ""
    alias: str = ""  # an array task's other name
    leader: str = ""  # the id of the heterogeneous job that it is a part of
    size: int | None = None  # the fewest nodes that it asks for
    reason: str = ""  # for which it is pending
    may_requeue: bool = True
    batch: bool = True
    partitions: Sequence[str] = ()
    reservation: str = ""
    required: str = ""
    excluded: str = ""
    features: str = ""  # as `--constraint` gave them
    brief: bool = False


class Jobs:
    """The jobs of one input. The parts of a heterogeneous job stop together, so they are one job."""

    def __init__(self, reading: Reading) -> None:
        self._reading = reading
        self._heterogeneous: dict[tuple[str, datetime], Observation] = {}
        self._queue: Observation | None = None
        self._waiting: set[Constraints] = set()
        self._requeued: set[str] = set()
        self._sizes: set[int] = set()

    def add(self, fields: Fields, where: int | str) -> None:
        if _is_between_runs(fields, self._reading.context.now):
            fields = replace(fields, states={"PENDING"})
        if not fields.states & (_HOLDS_NODES | _ENDED):
            self._add_waiting(fields)
            return
        if not fields.nodes or not fields.start:
            if fields.states & _ENDED:  # cancelled before it began
                return
            raise BadInput("the job runs but has no nodes or no start time: the record may be cut short")
        job = _job(fields, fields.start, self._reading, where)
        self._reading.saw(None if fields.brief else job.started)
        if earlier := self._heterogeneous.get((fields.leader, job.started)):
            assert isinstance(earlier.fact, Job)
            earlier.fact = _joined(earlier.fact, job)
            return
        times = filter(None, (job.started, job.ended, fields.reported))
        observation = self._reading.observe(job, max(times) if fields.reported or job.ended else None)
        if fields.leader:
            self._heterogeneous[fields.leader, job.started] = observation

    def _add_waiting(self, fields: Fields) -> None:
        if not _WAITING.search(" ".join(fields.states)):
            raise BadInput(f"the job's state, {'+'.join(sorted(fields.states))!r:.60}, is missing or unknown")
        wants_gpus = fields.gpus or fields.gpus_per_node or fields.partitions
        if "PENDING" not in fields.states or not wants_gpus:
            return
        waiting, requeued, sizes = self._waiting, self._requeued, self._sizes
        before = len(waiting) + len(requeued) + len(sizes)
        if _WAITS_FOR_NODES.match(fields.reason) and len(waiting) < _MOST_WAITING:
            waiting.add(_constraints(fields).model_copy(update={"required": "", "excluded": ""}))
        if fields.requeued and _WILL_RESTART.match(fields.reason) and len(requeued) < _MOST_WAITING:
            requeued.add(plain(fields.id, 253))
        if (
            _IS_NEXT.match(fields.reason)
            and 1 < (fields.size or 0) < _MOST_NODES
            and len(sizes) < _MOST_WAITING
        ):
            sizes.add(fields.size or 0)
        if len(waiting) + len(requeued) + len(sizes) > before:
            queue = Queue(
                source="scheduler",
                waiting=tuple(sorted(waiting, key=repr)),
                requeued=tuple(sorted(requeued)),
                next_sizes=tuple(sorted(sizes)),
            )
            self._queue = self._queue or self._reading.observe(queue)
            self._queue.fact = queue


def ensure_queue(reading: Reading) -> None:
    """Add an empty queue to a full listing with no pending job, or the owner would keep the old queue."""
    if not any(isinstance(one.fact, Queue) for one in reading.observations):
        reading.observe(Queue(source="scheduler"))


def _is_between_runs(fields: Fields, now: datetime) -> bool:
    """Whether it has been requeued, and its last run is still being cleared away.

    Slurm then lists the nodes that are not yet clear, with the present moment as the job's start.
    """
    if "COMPLETING" not in fields.states or not fields.requeued or fields.states & _ENDED:
        return False
    has_not_run = fields.end is None or fields.end > now or fields.start == fields.reported
    return "PENDING" in fields.states or has_not_run


def _job(fields: Fields, start: datetime, reading: Reading, where: int | str) -> Job:
    nodes, ended = plain(fields.nodes, len(fields.nodes)), bool(fields.states & _ENDED)
    count, asked = _counted(nodes, reading), _constraints(fields)
    if fields.leader:
        asked = asked.model_copy(update={"nodes": nodes})
    given = dict(_HINT.findall(fields.comment.partition("heeler:")[2]))
    return Job(
        id=plain(fields.leader or fields.id),
        alias=plain(fields.alias, 253) or None,
        nodes=nodes,
        gpus=fields.gpus or (fields.gpus_per_node * count if fields.gpus_per_node else None),
        holds=_holds(nodes, count, fields.details),
        started=start,
        ended=(fields.end or start) if ended else None,
        ending=_ENDINGS[min(fields.states & _ENDED)] if ended else None,
        deadline=None if ended else fields.end,
        requeued=fields.requeued,
        lost_if_stopped=why_not_requeued(fields.batch, fields.may_requeue),
        tenant=plain(fields.tenant, 253) or None,
        hints=job_hints.checked(given, reading, where),
        constraints=(asked,) if asked != Constraints() else (),
        brief=fields.brief,
    )


def why_not_requeued(batch: bool, may_requeue: bool) -> str | None:
    if not batch:
        return "it is interactive"
    return None if may_requeue else "Slurm may not requeue it"


def _constraints(fields: Fields) -> Constraints:
    for nodes in (fields.required, fields.excluded):
        if hostlist.count(nodes) > hostlist.MOST_NAMES:
            raise BadInput(f"it requires or excludes over {hostlist.MOST_NAMES:,} nodes")
    return Constraints(
        partitions=slurm_fields.names(fields.partitions),
        reservation=plain(fields.reservation, 253) or None,
        required=plain(fields.required, len(fields.required)),
        excluded=plain(fields.excluded, len(fields.excluded)),
        same_labels=slurm_fields.names(map(slurm_fields.feature_name, _FEATURE.findall(fields.features))),
    )


def _joined(job: Job, part: Job) -> Job:
    hinted = {name: value for name, value in job.hints if value is not None}
    return job.model_copy(
        update={
            "nodes": hostlist.compress(hostlist.expand(f"{job.nodes},{part.nodes}")),
            "gpus": (job.gpus or 0) + (part.gpus or 0) or None,
            "holds": job.holds | part.holds,
            "ended": job.ended and part.ended and max(job.ended, part.ended),
            "deadline": max(filter(None, (job.deadline, part.deadline)), default=None),
            "lost_if_stopped": job.lost_if_stopped or part.lost_if_stopped,
            "hints": part.hints.model_copy(update=hinted),
            "constraints": (*job.constraints, *part.constraints),
        }
    )


def _counted(nodes: str, reading: Reading) -> int:
    """The number of names in a host list, within the limits.

    A few bytes can stand for a million names, each of which the owner will hold.
    """
    count, limits = hostlist.count(nodes), reading.context.limits
    if not count:
        raise BadInput("its host list names no node")
    if count > limits.host_list:
        raise BadInput(str(limits.passed("host_list", f"its host list has {count:,} names")))
    reading.job_nodes += count
    if reading.job_nodes > limits.job_nodes:
        raise limits.passed("job_nodes", "its jobs' host lists add up to too many names")
    return count


def _holds(
    nodes: str, count: int, details: Sequence[tuple[str, str]] | Sequence[str]
) -> dict[str, tuple[int, ...]]:
    pairs = [detail for detail in details if isinstance(detail, tuple)]
    if not pairs and len(details) == count:
        pairs = list(zip(hostlist.expand(nodes), map(str, details), strict=True))
    if sum(hostlist.count(names) for names, _ in pairs) > count:
        return {}
    alike: dict[str, list[str]] = defaultdict(list)
    for names, gres in pairs:
        alike[",".join(_INDEXES.findall(gres))] += hostlist.expand(names)
    return {
        hostlist.compress(names): tuple(map(int, hostlist.expand(f"[{indexes}]")))
        for indexes, names in alike.items()
        if indexes and hostlist.count(f"[{indexes}]") <= _MOST_GPUS
    }
