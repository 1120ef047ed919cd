"""Which job held which node's GPUs, and when."""

from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from functools import cached_property

from heeler.events.constraints import Constraints
from heeler.events.duration import hours
from heeler.events.facts import Checkpoint, Job, Queue
from heeler.topology import hostlist
from heeler.topology.nodes import MachineIndex

# A job's processes are still being torn down, and still logging, after the scheduler has ended it.
_TEARDOWN = timedelta(minutes=2)
_NEARBY = timedelta(hours=1)
_NEVER = datetime.max.replace(tzinfo=UTC)
_LATEST_FIRST = 5  # usual intervals, for a job's first checkpoint


@dataclass(frozen=True, eq=False)
class Run:
    job: Job
    nodes: tuple[str, ...]
    seen: datetime  # when the scheduler last spoke of it

    @cached_property
    def holds(self) -> dict[str, tuple[int, ...]]:
        """Its GPUs on each node, by index, where the scheduler says."""
        return {node: gpus for nodes, gpus in self.job.holds.items() for node in hostlist.expand(nodes)}

    @cached_property
    def members(self) -> frozenset[str]:
        return frozenset(self.nodes)

    @cached_property
    def in_order(self) -> tuple[str, ...]:
        return tuple(sorted(self.nodes))

    @cached_property
    def habits(self) -> tuple[float | None, float | None]:
        """The hours that it takes to restart and those between its checkpoints, where it says."""
        hints = self.job.hints
        restart = None if hints.restart is None else hours(hints.restart)
        every = hours(hints.checkpoint_every) if hints.checkpoint_every else None
        return restart, 0 if hints.kind == "inference" else every

    @cached_property
    def id(self) -> str:
        return self.job.run


class Schedule:
    def __init__(self, machines: MachineIndex) -> None:
        self._machines = machines
        self._runs: dict[str, dict[str, Run]] = {}  # by job, then by run
        self._on: dict[str, list[tuple[str, str]]] = defaultdict(list)  # node -> job and run
        self._checkpoints: dict[tuple[str, str | None], set[datetime]] = defaultdict(set)  # by job, tenant
        self._spans: dict[Run, tuple[datetime, datetime]] = {}  # each worked out when it is first wanted
        self._aliased: dict[str, dict[str, str]] = {}  # an array task's other name -> run -> the task's id
        self._queues: dict[str, tuple[datetime, Queue]] = {}  # by source

    def learn(self, job: Job, time: datetime) -> None:
        runs = self._runs.setdefault(job.id, {})
        if before := runs.get(job.run):
            self._drop_alias(before.job)
        if job.alias:
            self._aliased.setdefault(job.alias, {})[job.run] = job.id
        self._unsettle(job)
        if before and before.job.nodes == job.nodes:
            runs[job.run] = Run(job, before.nodes, time)
            return
        run = runs[job.run] = Run(job, tuple(dict.fromkeys(hostlist.expand(job.nodes))), time)
        self._machines.employ(run.nodes)
        key = (job.id, run.id)
        for node in run.nodes:
            self._on[node].append(key)
        if before:
            self._vacate(before)

    def forget(self, job: Job) -> None:
        self._drop_alias(job)
        self._vacate(self._runs[job.id].pop(job.run))
        if not self._runs[job.id]:
            del self._runs[job.id]

    def learn_queue(self, queue: Queue, time: datetime) -> None:
        self._queues[queue.source] = time, queue

    def waiting(self, since: datetime) -> list[Constraints]:
        """What pending work asks of nodes, by the queues that have been listed since a given time."""
        return [asked for time, queue in self._queues.values() if time >= since for asked in queue.waiting]

    def awaiting_nodes(self, since: datetime, now: datetime) -> list[Run]:
        """The runs whose nodes a pending job needs again, by the same queues.

        These are the last run of each requeued job. They are also the runs that have ended since `since` on a
        node that is now out of service, if a job of the same size is first in line, as in a chain of jobs.
        """
        queues = [queue for time, queue in self._queues.values() if time >= since]
        requeued = sorted({job for queue in queues for job in queue.requeued})
        runs = [run for job in requeued for run in self.runs_of(job, now)]
        sizes = {size for queue in queues for size in queue.next_sizes}
        for node in sorted(self._machines.in_state["out"]) if sizes else ():
            for run in _latest(self._ever_on(node)):
                if run.job.ended and run.job.ended >= since and len(run.nodes) in sizes:
                    runs.append(run)
        return [run for run in dict.fromkeys(runs) if run in self.runs_of(run.job.id, now)]

    def checkpoint_interval(self, run: Run, until: datetime, usual: timedelta) -> timedelta:
        """The interval in the job's hint, or else between its checkpoints, or else `usual`."""
        if run.job.hints.checkpoint_every:
            return run.job.hints.checkpoint_every
        saved = self.checkpoints(run, until)
        if len(saved) > 1:
            return saved[-1] - saved[-2]
        # A first checkpoint that is much later only shows that the earlier checkpoints were not reported.
        first = saved[0] - run.job.started if saved else usual
        return first if usual < first <= _LATEST_FIRST * usual else usual

    def learn_checkpoint(self, checkpoint: Checkpoint, time: datetime) -> None:
        self._checkpoints[checkpoint.job, checkpoint.tenant].add(time)

    def forget_checkpoint(self, checkpoint: Checkpoint, time: datetime) -> None:
        key = checkpoint.job, checkpoint.tenant
        self._checkpoints[key].discard(time)
        if not self._checkpoints[key]:
            del self._checkpoints[key]

    @property
    def knows_jobs(self) -> bool:
        return bool(self._runs)

    def running(self, at: datetime) -> list[Run]:
        return self._running((run for runs in self._runs.values() for run in runs.values()), at)

    def is_running(self, run: Run, at: datetime) -> bool:
        return bool(self._running([run], at))

    def end_of(self, job: Job) -> datetime:
        """When a known run ends at the latest. The start of the job's next run also ends it."""
        return self._span(self._runs[job.id][job.run])[1]

    def latest_runs(self) -> list[Run]:
        """Each job's."""
        runs = (max(own.values(), key=lambda run: run.job.started) for own in self._runs.values())
        return [run for run in runs if not self._is_duplicate(run)]

    def runs_on(self, node: str, at: datetime) -> tuple[Run, ...]:
        """The runs that held a node's GPUs at a given time."""
        machine, runs = self._machines[node], self._running(self._ever_on(node), at)
        # A job can end between two reports without our hearing of it.
        if machine.state == "idle" and (idle_at := machine.reported):
            runs = [run for run in runs if run.job.ended or not run.seen < idle_at <= at]
        if len(runs) < 2:
            return tuple(runs)
        held: list[Run] = []
        room = self._slices(node) or machine.gpus
        for run in sorted(runs, key=lambda run: (run.seen, run.id), reverse=True):
            newer = sum(self._share(other) for other in held if other.seen > run.seen)
            if not (room and newer and newer + self._share(run) > room + 1e-6):  # or it was displaced
                held.append(run)
        # A job that asked for no GPU may have the node to itself, or may be using just its CPUs.
        return tuple([run for run in held if run.job.gpus or run.job.uncounted] or held)

    def gpus_held(self, run: Run, at: datetime, node_gpus: Callable[[str], int]) -> float:
        """How many real GPUs a run holds. A slice is a part of a GPU.

        Runs whose GPUs are uncounted share equally those that the other runs on their nodes leave.
        """
        job = run.job
        if job.uncounted:
            return sum(self._uncounted_gpus(node, at, node_gpus(node)) for node in run.nodes)
        if not job.gpus:
            return sum(map(node_gpus, run.nodes))
        return job.mig_gpus or job.gpus * self._slice_size(run.nodes[0])

    def runs_logging(self, node: str, at: datetime, from_a_process: bool) -> tuple[Run, ...]:
        """The runs that something which a node logged belongs to. A process always belongs to some job."""
        held = self.runs_on(node, at) or self.runs_on(node, at - _TEARDOWN)
        if held or not from_a_process:
            return held
        runs = self._ever_on(node)
        ended = [run for run in runs if run.job.ended and timedelta() <= at - run.job.ended <= _NEARBY]
        return _latest(ended or _requeued(runs, at))

    def runs_of(self, job: str, at: datetime) -> tuple[Run, ...]:
        """The run that something which a job logged belongs to."""
        ids = sorted({job, *self._aliased.get(job, {}).values()})
        runs = [run for id in ids for run in self._runs.get(id, {}).values() if not self._is_duplicate(run)]
        return _latest([run for run in runs if run.job.started <= at] or _requeued(runs, at))

    def hides_work(self, node: str) -> bool:
        """Whether a node with no known job may be running one that no scheduler has named."""
        machine = self._machines[node]
        if machine.reported is None:
            # Kubernetes never calls a node idle. Once its pods are known, one that has none is.
            return self.last_heard(node) is None and not (machine.seen and self._runs)
        # A job that ended after the node was last reported, or just before, explains why it was busy.
        ends = (run.job.ended for run in self._ever_on(node) if run.job.ended)
        return machine.state == "busy" and all(end < machine.reported - _TEARDOWN for end in ends)

    def last_heard(self, node: str) -> datetime | None:
        """When the scheduler last spoke of any job on a node."""
        return max((run.seen for run in self._ever_on(node)), default=None)

    def checkpoints(self, run: Run, until: datetime) -> list[datetime]:
        """Those that the site reported, or the job's own tenant."""
        job = run.job
        keys = ((id, tenant) for id in (job.id, job.alias) if id for tenant in (None, job.tenant))
        times = {at for key in keys for at in self._checkpoints.get(key, ())}
        return sorted(at for at in times if job.started <= at <= until)

    def _slices(self, node: str) -> int | None:
        return next((account.slices for account in self._machines.accounts(node) if account.slices), None)

    def _slice_size(self, node: str) -> float:
        """The GPUs that one `nvidia.com/gpu` stands for on a node."""
        gpus, slices = self._machines[node].gpus, self._slices(node)
        return min(gpus / slices, 1) if gpus and slices else 1

    @staticmethod
    def _share(run: Run) -> float:
        """What a run takes of each of its nodes, in the unit in which the node offers GPUs."""
        job, nodes = run.job, len(run.nodes)
        return job.mig_gpus / nodes if job.mig_gpus else (job.gpus or 0) // nodes

    def _uncounted_gpus(self, node: str, at: datetime, gpus: int) -> float:
        runs = self.runs_on(node, at)
        left = gpus - sum(map(self._share, runs)) * self._slice_size(node)
        return max(left, 1) / max(sum(run.job.uncounted for run in runs), 1)

    def _is_duplicate(self, run: Run) -> bool:
        """Whether this is the accounting's row for a run that the controller lists under another id."""
        own = self._aliased.get(run.job.id)
        return own is not None and any(
            self._runs[id][key].job.started == run.job.started for key, id in own.items()
        )

    def _drop_alias(self, job: Job) -> None:
        self._unsettle(job)
        if job.alias:
            del self._aliased[job.alias][job.run]
            if not self._aliased[job.alias]:
                del self._aliased[job.alias]

    def _running(self, runs: Iterable[Run], at: datetime) -> list[Run]:
        spans = self._spans
        return [run for run in runs if (span := spans.get(run) or self._span(run))[1] > at >= span[0]]

    def _span(self, run: Run) -> tuple[datetime, datetime]:
        """When it started, and the first moment at which it no longer ran."""
        job = run.job
        ends = [job.ended or (max(job.deadline, run.seen) + timedelta.resolution if job.deadline else _NEVER)]
        if self._is_duplicate(run):
            ends.append(job.started)
        for other in self._runs_of_any_name(job):
            # The start of a job of pods moves as they come and go, so its end may be told of another run.
            told = other.job.ended if other.seen > run.seen else None
            ends += (time for time in (told, other.job.started) if time and time > job.started)
        span = self._spans[run] = job.started, min(ends)
        return span

    def _unsettle(self, job: Job) -> None:
        """Drop what was worked out about a job's runs. News of one run of a job may end another."""
        for run in self._runs_of_any_name(job):
            self._spans.pop(run, None)

    def _runs_of_any_name(self, job: Job) -> list[Run]:
        ids = {job.id, job.alias or job.id, *self._aliased.get(job.id, {}).values()}
        return [run for id in ids for run in self._runs.get(id, {}).values()]

    def _ever_on(self, node: str) -> list[Run]:
        runs = [self._runs[job][run] for job, run in self._on.get(node, ())]
        return [run for run in runs if not self._is_duplicate(run)] if self._aliased else runs

    def _vacate(self, run: Run) -> None:
        for node in run.nodes:
            self._on[node].remove((run.job.id, run.id))
            if not self._on[node]:
                del self._on[node]
        self._machines.release(run.nodes)


def _requeued(runs: list[Run], at: datetime) -> list[Run]:
    """The scheduler shows only a requeued job's latest run, which then stands for the one before."""
    return [run for run in runs if run.job.requeued and timedelta() < run.job.started - at <= _NEARBY]


def _latest(runs: list[Run]) -> tuple[Run, ...]:
    return tuple(sorted(runs, key=lambda run: (run.job.started, run.job.id))[-1:])
